"""Code that assumes that NumPy's default integer has 64 bits."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from portwright.check.file_types import is_auxiliary
from portwright.check.languages.python import PythonSource, call_argument
from portwright.check.languages.python_conditions import string_value
from portwright.check.languages.python_edits import append_argument, make_fix, replace_node
from portwright.check.rule import Diagnostic, Fix, Rule, checks
from portwright.check.rules.ctypes_calls import foreign_calls

NUMPY_DEFAULT_INT = Rule(
    code="numpy-default-int",
    summary="NumPy's default integer is assumed to have 64 bits.",
    detail="On Windows it has 32 bits in NumPy 1. `np.long`, and the default of "
    "`np.random.randint`, still do in NumPy 2.",
    hint="Specify the dtype, such as np.int64.",
    effect="silent",
)
# A quick test for whether a file passes anything to native code.
_USES_NATIVE_CODE = re.compile(
    rb"int64_t|ctypes|\.to(bytes|file|string)|from_numpy|import.*\b_[A-Za-z]"
)
_RAW_ACCESS = {"ctypes", "tobytes", "tofile", "tostring"}
_CONSTRUCTORS = (
    "arange",
    "array",
    "asarray",
    "zeros",
    "ones",
    "empty",
    "full",
    "astype",
    "randint",
)
_DEFAULT_DTYPES = ("int", "numpy.int", "numpy.int_", "numpy.long")
# A function of a private module, such as `package._core.run`, which may be an extension module.
_PRIVATE_FUNCTION = re.compile(r"(?<!^self)\.(_[A-Za-z]\w*)\.\w+$")


def _integer(node: ast.AST) -> int | None:
    """Evaluate an integer constant such as `2**32 - 1`."""
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return value
        case ast.BinOp(left, ast.Pow() | ast.LShift() | ast.Sub() as operator, right):
            a, b = _integer(left), _integer(right)
            if a is None or b is None or abs(a) >= 2**65 or not 0 <= b < 65:
                return None
            if isinstance(operator, ast.Pow):
                return int(a**b)
            return a - b if isinstance(operator, ast.Sub) else a << b
    return None


def _infers_integers(name: str, call: ast.Call) -> bool:
    """Return whether a call with no dtype makes an array of integers."""
    if name.endswith("array"):
        items = getattr(call.args[0], "elts", None)
        return len(call.args) == 1 and bool(items) and None not in map(_integer, items or ())
    if name.endswith(("arange", "randint")) and len(call.args) <= 3:  # a fourth is the dtype
        return not any(isinstance(getattr(node, "value", 0), float) for node in ast.walk(call))
    return False


def _default_integer_arrays(doc: PythonSource) -> Iterator[tuple[ast.Call, ast.expr | None]]:
    """Yield the calls that make an array of the default integer, with their dtype if any."""
    for call in doc.calls_named(*_CONSTRUCTORS):
        name = doc.qualified_name(call.func)
        if not name.startswith("numpy.") and not name.endswith(".astype"):
            continue
        dtype = call_argument(call, "dtype", 0 if name.endswith("astype") else None)
        if dtype:
            if doc.qualified_name(dtype) in _DEFAULT_DTYPES or string_value(dtype) in ("int", "l"):
                yield call, dtype
        elif call.args and _infers_integers(name, call):
            yield call, None


def _dtype_fix(doc: PythonSource, call: ast.Call, dtype: ast.expr | None) -> Fix | None:
    numpy = next((alias for alias, origin in doc.imports.items() if origin == "numpy"), None)
    if not numpy:
        return None
    if dtype:
        return make_fix(doc, replace_node(doc, dtype, f"{numpy}.int64"), safe=True)
    # If an argument turns out to be a float, arange() returns floats today.
    values = map(_integer, getattr(call.args[0], "elts", call.args))
    is_safe = all(value is not None and abs(value) < 2**63 for value in values)
    return make_fix(doc, append_argument(doc, call, f"dtype={numpy}.int64"), safe=is_safe)


def _passed_to_native_code(
    doc: PythonSource, call: ast.Call, foreign: Collection[ast.Call]
) -> Diagnostic | None:
    """Report an array that goes to a typed Cython variable, to ctypes or to an extension module."""
    message = "This array goes to native code, but has 32-bit elements on Windows with NumPy 1."
    is_typed = "int64" in (string_value(getattr(doc.parents[call], "annotation", None)) or "")
    uses: list[ast.expr] = [call]
    if not isinstance(doc.target_of(call), ast.Attribute):
        uses += doc.value_uses(call)
    for use in uses:
        receiver = doc.receiving_call(use)
        function = doc.qualified_name(receiver.func) if receiver else ""
        is_raw = getattr(doc.parents[use], "attr", "") in _RAW_ACCESS
        if is_typed or is_raw or receiver in foreign or function.endswith("from_numpy"):
            return NUMPY_DEFAULT_INT.at(doc.start(call), message)
        private = _PRIVATE_FUNCTION.search(function)
        if private and not function.startswith("numpy") and not is_auxiliary(doc.path):
            return NUMPY_DEFAULT_INT.at(doc.start(call), message, unless=(f"python:{private[1]}",))
    return None


def _large_arguments(doc: PythonSource) -> Iterator[Diagnostic]:
    for call in doc.calls_named("randint", "bitwise_and", "bitwise_or", "bitwise_xor"):
        name = doc.qualified_name(call.func)
        largest = 2**31 if name.endswith("randint") else 2**31 - 1  # randint's bound is exclusive
        large = [node for node in call.args[:2] if (_integer(node) or 0) > largest]
        if large and "numpy." in name and not call_argument(call, "dtype", 3):
            message = f"{doc.source_of(large[0])} does not fit the default integer on Windows."
            yield NUMPY_DEFAULT_INT.at(doc.start(call), message, effect="run")


@checks("python", "cython")
def numpy_integers(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report default-integer arrays that go to native code, and constants that overflow them."""
    if doc.language == "python":
        # A private module or package that is written in Python is not native code.
        for name in doc.path.split("/")[-2:]:
            if name.startswith("_"):
                doc.facts.add(f"python:{name.removesuffix('.py')}")
    if not any("numpy" in origin for origin in doc.imports.values()):
        return
    if _USES_NATIVE_CODE.search(doc.data):
        foreign = foreign_calls(doc)
        for call, dtype in _default_integer_arrays(doc):
            if diagnostic := _passed_to_native_code(doc, call, foreign):
                still_narrow = ast.unparse(dtype or call.func).endswith(("long", "'l'", "randint"))
                yield diagnostic.with_fix(_dtype_fix(doc, call, dtype)).as_note(not still_narrow)
    yield from _large_arguments(doc)
