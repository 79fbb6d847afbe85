"""Trying to import a module or load a library, and explaining the result."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from portwright.diagnose.attempt import AttemptEvent, ImportAttempt, try_import
from portwright.diagnose.crashes import explain_crash, old_msvcp
from portwright.diagnose.environment import around_import
from portwright.diagnose.error_text import explain_message
from portwright.diagnose.interpreter import Interpreter
from portwright.diagnose.loader_messages import ErrorText
from portwright.diagnose.machine import wine_version
from portwright.diagnose.openmp import ABORT_MESSAGE, explain_abort, possible_clash
from portwright.diagnose.python_errors import changed_name, module_not_found, numpy_mismatch
from portwright.diagnose.swallowed import failed_loads, failed_searches, package_warnings
from portwright.ecosystem.system_packages import LINUX_MANAGERS
from portwright.loader.clean_windows import decode_status
from portwright.loader.findings import missing_library
from portwright.loader.search_paths import loader_path
from portwright.model.findings import Finding, Report
from portwright.model.platform import Platform

# The absolute path of a library, in an error message.
_FILE_IN_TEXT = re.compile(
    r"""(?:[A-Za-z]:[\\/]|(?<![\w.])/)[^"':\n]+?\.(?:dll|pyd|dylib|so[.\d]*)\b"""
)
# What ctypes raises for a missing library: the first group on Windows, the second on Linux.
_NOT_OPENED = re.compile(r"Could not find module '(.+?)'|^(\S+): cannot open shared object file")
_CAN_CRASH_LOADER = ("bad-binary", "bad-signature", "shadowed-library")
_DLL_INIT_FAILED = 1114
# Hints, by words in the error from the loader or from Python.
_ADVICE = {
    "executable stack": "glibc 2.41 rejects that. Run `patchelf --clear-execstack` on it.",
    "static TLS block": "Import it before other libraries, or put the library in LD_PRELOAD.",
    "module export function": "The file's name and its PyInit function differ. Was it renamed?",
}


def _crashed(attempt: ImportAttempt) -> list[Finding]:
    """Explain an attempt that crashed or timed out."""
    open_: list[str] = []  # the modules that had started to load and not finished
    history: list[str] = []
    for event in attempt.events:
        if event["event"] in ("loading", "opening"):
            history.append(event["path"])
        if event["event"] == "loading":
            open_.append(event["path"])
        elif event["event"] == "left":
            open_.remove(event["path"])
    inner = open_[-1:] or history[-1:]
    where = f", while it loaded {Path(open_[-1]).name}," if open_ else ""
    if attempt.result.code is None:
        message = f"Importing {attempt.name}{where} did not finish in time."
        hint = "If it only needs longer, raise --timeout."
        return [Finding("timeout", "error", message, hint, inner[0] if inner else None)]
    process = attempt.process({})
    if ABORT_MESSAGE in attempt.result.output:
        located = filter(None, map(process.locate, dict.fromkeys(history)))
        loaded = (file.path for path in located for file in process.files(path))
        return [explain_abort("Python", process, loaded)]
    # glibc crashes on a library that is cut off, and Wine on a call of a missing function. macOS
    # kills a process for a page that doesn't match its signature.
    earlier = {"mapped": [path for path in history if path not in inner]}
    faults = attempt.faults(earlier, process.locate(inner[0]) or "") if inner else []
    if faults := [fault for fault in faults if wine_version() or fault.code in _CAN_CRASH_LOADER]:
        return faults
    own = [path for path in reversed(history) if "lib-dynload" not in path and "DLLs" not in path]
    suspects = dict.fromkeys(file for path in [*inner, *own] for file in process.files(path))
    libraries = [file for file in suspects if not re.match(r"(lib)?python\d", file.name)]
    return explain_crash(f"Python{where}", attempt.result, libraries, "import-crashed")


def _from_loader(attempt: ImportAttempt, raised: AttemptEvent) -> list[Finding]:
    """Return the loader model's explanation of an exception, if it has one."""
    failed = [e for e in attempt.of("failed") if e["path"] in raised["blamed"]]
    named = [
        *raised["opened"],
        *(p for text in raised["texts"] for p in _FILE_IN_TEXT.findall(text)),
    ]
    tried = [(event, event["path"]) for event in failed if event["step"] == "create_module"]
    located = filter(None, map(attempt.process(raised).locate, named))
    for event, path in [*tried, *((raised, path) for path in located)]:
        if faults := attempt.faults(event, path):
            return faults
    for match in filter(None, map(_NOT_OPENED.search, raised["texts"])):
        name = match[1] or match[2]
        importer = raised["place"][0] if raised["place"] else None
        if not Path(name).is_file():
            return [
                missing_library(
                    name, attempt.name, importer, windows=bool(match[1]), on_this_machine=True
                )
            ]
    return []


def _winerror(text: str) -> int:
    """Return the WinError in an error's text, or 0. An ImportError has only its description."""
    if number := re.search(r"WinError (\d+)", text):
        return int(number[1])
    return _DLL_INIT_FAILED if "initializ" in text and "DLL" in text else 0


def _unexplained(attempt: ImportAttempt, raised: AttemptEvent) -> list[Finding]:
    """Report an exception with no known cause, with the best hint that its text allows."""
    path, line = raised["place"] or (None, None)
    text = " ".join(raised["texts"])
    hint = "No library was seen to fail to load, and the cause is not known."
    code = _winerror(text)
    files = []
    if decoded := decode_status(code):
        hint = f"WinError {code} stands for {decoded[0]}. {decoded[1]}"
        culprits = [*raised["blamed"], *raised["opened"], *_FILE_IN_TEXT.findall(text)]
        files = attempt.process(raised).files(culprits[0]) if culprits else []
    elif known := next((advice for words, advice in _ADVICE.items() if words in text), None):
        hint = known
    elif raised["blamed"] or raised["opened"]:
        hint = "Its libraries' tables show no problem. Report it to the package's maintainers."
    message = (
        f"Importing {attempt.name} raised {' '.join(raised['error'].split())[:500].rstrip('.')}."
    )
    path, line = (files[0].path, None) if files else (path, line)
    return [
        Finding("import-failed", "error", message, hint, path, line),
        *filter(None, [old_msvcp(files)]),
    ]


def _raised(attempt: ImportAttempt, raised: AttemptEvent) -> list[Finding]:
    """Explain an attempt that raised an exception."""
    text = "\n".join([attempt.result.output, *raised["texts"]])
    culprits = [path for path in raised["blamed"] if "/numpy/" not in loader_path(path)]
    numpy = raised["numpy"] or attempt.python.installed.get("numpy", "")
    if faults := _from_loader(attempt, raised):
        return faults
    if raised["absent"]:
        return [
            module_not_found(raised["absent"], raised["sys_path"], attempt.python, raised["place"])
        ]
    if mismatch := numpy_mismatch(text, numpy, culprits[0] if culprits else None):
        return [mismatch]
    first, *others = _unexplained(attempt, raised)
    system = {"win32": "win_amd64", "darwin": "macosx_arm64"}.get(sys.platform, "linux_x86_64")
    error = ErrorText("\n".join(raised["texts"]), "`portwright doctor --all`", LINUX_MANAGERS)
    known = changed_name(raised["error"])
    if not _winerror(error.text):
        known = known or explain_message(error, Platform.parse(system))
    # A package may hide a failed load, and then raise an error of its own.
    is_hidden = not (raised["blamed"] or raised["opened"])
    swallowed = [*failed_loads(attempt), *failed_searches(attempt)] if is_hidden else []
    if known:
        first = replace(first, hint=f"{known.message} {known.hint}")
    elif swallowed:
        first = replace(first, hint="What failed before it, below, may be the cause.")
    return [first, *others, *swallowed]


def _only_in_wine(attempt: ImportAttempt) -> Iterator[Finding]:
    """Report the load failures that only Wine tolerates."""
    events = (*attempt.of("loading"), *attempt.of("opening"))
    process = attempt.process({})
    for path in dict.fromkeys(event["path"] for event in events):
        for fault in process.faults(path):
            if fault.code in ("missing-symbol", "shadowed-library"):
                message = f"{fault.message} Wine tolerates that; Windows does not."
                yield replace(fault, message=message)


def _source_of(done: AttemptEvent) -> str | None:
    """Describe where a module was imported from. A built-in module has no such place."""
    if done["path"]:
        return str(done["path"])
    return f"the bare folder {', '.join(done['folders'])}" if done["folders"] else None


def diagnose_import(
    kind: Literal["module", "library"], name: str, python: Interpreter, seconds: float
) -> Report:
    """Import a module or load a library in a child process, and explain any failure."""
    attempt = try_import(kind, name, python, seconds)
    missing_module = None
    outcome = f"{name} fails in {python} ({python.executable})."
    if done := attempt.of("done"):
        findings = [*failed_loads(attempt), *failed_searches(attempt)]
        findings += _only_in_wine(attempt) if wine_version() else ()
        if clash := possible_clash(attempt.process(done[0]), python.prefix):
            findings.append(clash)
        if kind == "library":
            outcome = f"{name} loads in {python}."
        elif source := _source_of(done[0]):
            outcome = f"{name} imports in {python}, from {source}."
        else:
            outcome = f"{name} imports in {python}."
    elif raised := attempt.of("raised"):
        findings = _raised(attempt, raised[0])
        missing_module = raised[0]["absent"]
    else:
        findings = _crashed(attempt)
    findings += package_warnings(attempt)
    findings = around_import(attempt, findings)
    return Report(
        tuple(dict.fromkeys(findings)),
        details={"outcome": outcome, "missing_module": missing_module},
    )
