"""The findings that only a Mach-O file's load graph can have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from portwright.ecosystem.symbols import list_symbols
from portwright.loader.clean_macos import PYTHON_LIBRARY, package_manager_of
from portwright.loader.files import BinaryFile
from portwright.loader.graph import LoadEdge
from portwright.model.findings import Finding, Severity
from portwright.model.wording import join_words, truncated_list

_SYSTEMS = {"PE": "Windows", "ELF": "Linux"}
# By whether the code is for arm64, and the state of its signature.
_SIGNATURE_FAULTS = {
    (True, "missing"): "is not signed, so macOS refuses to load it.",
    (True, "broken"): (
        "doesn't match its signature, so macOS refuses to load it, or kills the process that uses "
        "the changed part."
    ),
    (False, "broken"): (
        "doesn't match its signature. A process that checks signatures, as one with the hardened "
        "runtime does, will reject it."
    ),
}
_UNLINK_PYTHON = (
    "Don't link to Python's library: each Python keeps it in another place, or has none, and a "
    "second copy crashes the process. Link with -undefined dynamic_lookup."
)


def built_for(file: BinaryFile) -> str:
    """Name a file's processors, and its system if that is not macOS."""
    names = []
    for _, binary in file.slices:
        system = _SYSTEMS.get(binary.format, binary.apple_system)
        names.append(binary.machine if system == "macOS" else f"{system} {binary.machine}")
    return join_words(names)


def _where_it_leads(edge: LoadEdge) -> str:
    """Explain why a library's path finds nothing on a clean Mac."""
    name = edge.need.name
    if name.startswith("/"):
        if manager := package_manager_of(name):
            return f"which is not part of macOS. That path belongs to {manager.name}."
        return "which is not part of macOS. Only a Mac with a file at that very path has it."
    if name.startswith("@executable_path") and not edge.chain[0].is_program:
        return "which is not in the package. That path starts at the program that loads it."
    if edge.searched_outside:
        folders = list(dict.fromkeys(edge.searched_outside))
        managers = [each.name for each in map(package_manager_of, folders) if each]
        owner = f", where {join_words(managers, 'or')} may have it" if managers else ""
        return f"which is not in the package. It looks in {truncated_list(folders)}{owner}."
    return "which is not in the package."


def missing_dylib(edge: LoadEdge, *, on_this_machine: bool, in_wheel: bool) -> Finding:
    """Report a library that dyld doesn't find, on this machine or on a clean one."""
    name, parent = edge.need.name, edge.parent
    start = f"{parent.name} needs {name},"
    if PYTHON_LIBRARY.search(name) and not edge.chain[0].is_program:
        message = f"{start} so it is tied to one installation of Python."
        hint = "Reinstall it with this Python's pip." if on_this_machine else _UNLINK_PYTHON
        return Finding("missing-library", "error", message, hint, parent.path)
    if on_this_machine:
        managers = filter(None, map(package_manager_of, (name, *edge.searched_outside)))
        manager = next((each for each in managers if each.shared), None)
        hint = "Install the package that provides it, or reinstall this one if it should have it."
        if manager:
            hint = f"It expects {manager.name}'s copy. Install that, for this Python's processor."
        message = f"{start} which was not found."
        return Finding("missing-library", "error", message, hint, parent.path)
    message = f"{start} {_where_it_leads(edge)}"
    if not in_wheel or PYTHON_LIBRARY.search(name):
        hint = "Ship it, and name it by a path from @loader_path."
        return Finding("missing-library", "error", message, hint, parent.path)
    hint = "Bundle it with `portwright repair --add-path DIR`, or declare it with --external."
    return Finding("missing-library", "error", message, hint, parent.path, remedy="bundle")


def second_python(edge: LoadEdge) -> Finding:
    """Report an extension module that brings its own copy of Python's library."""
    assert edge.file
    message = (
        f"{edge.parent.name} loads {edge.file.path}, a second Python that nothing has initialised."
    )
    return Finding(
        "wrong-python", "error", message, _UNLINK_PYTHON, edge.parent.path, chain=edge.names
    )


def unbound_symbols(
    chain: Sequence[BinaryFile], symbols: Sequence[str], *, on_this_machine: bool
) -> Finding:
    """Report flat lookups that nothing known satisfies.

    An unread system library still may, so only a real failure `on_this_machine` is an error.
    """
    file = chain[-1]
    start = f"{file.name} needs {list_symbols(symbols)}, which"
    hint = (
        "Link the library or framework that defines it, in the version that the headers came from. "
        "-undefined dynamic_lookup hides such a mistake from the linker."
    )
    names = tuple(each.name for each in chain)
    if not on_this_machine:
        message = (
            f"{start} is in none of the package's own libraries. It loads only if something else "
            "in the process has it."
        )
        return Finding("missing-symbol", "warning", message, hint, file.path, chain=names)
    if all(symbol.startswith(("Py", "_Py")) for symbol in symbols):
        hint = "It was built for another Python. Reinstall it with this one's pip."
    message = f"{start} nothing in the process defines."
    return Finding("missing-symbol", "error", message, hint, file.path, chain=names)


def signature_findings(files: Iterable[BinaryFile], hint: str) -> Iterator[Finding]:
    """Report code that Apple silicon would refuse, and other signatures that no longer hold."""
    groups: dict[tuple[bool, str], dict[str, str]] = {}
    for file in files:
        if file.is_mach_o and (binary := file.binary):
            kind = binary.machine.startswith("arm64"), binary.signature
            groups.setdefault(kind, {})[file.path] = file.name
    for (is_arm, state), outcome in _SIGNATURE_FAULTS.items():
        if names := groups.get((is_arm, state)):
            listed = truncated_list(list(names.values()))
            message = f"The {'arm64' if is_arm else 'Intel'} code of {listed} {outcome}"
            severity: Severity = "error" if is_arm else "warning"
            yield Finding("bad-signature", severity, message, hint, next(iter(names)))
