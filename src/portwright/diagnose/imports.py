"""Trying an import, or the loading of a library, and explaining how it went."""

from __future__ import annotations

import ast
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from portwright.diagnose.child import Ending, start
from portwright.diagnose.crashes import explain_crash, old_msvcp
from portwright.diagnose.interpreter import SCRIPTS, Interpreter
from portwright.diagnose.machine import wine_version
from portwright.diagnose.process import Process
from portwright.diagnose.python_causes import not_found, numpy_mismatch
from portwright.loader.clean_windows import PYTHON_DLL, decode_status
from portwright.loader.faults import missing
from portwright.loader.this_machine import portable
from portwright.model.findings import Finding, Report

_Event = dict[str, Any]
_FILE_IN_TEXT = re.compile(r"""(?:[A-Za-z]:[\\/]|(?<![\w.])/)[^"':\n]+?\.(?:dll|pyd|so[.\d]*)\b""")
_NOT_OPENED = re.compile(r"Could not find module '(.+?)'|^(\S+): cannot open shared object file")
_OF_DAMAGE = ("bad-binary", "shadowed-library")
_ADVICE = {
    "executable stack": "glibc 2.41 refuses that. Run `patchelf --clear-execstack` on it.",
    "static TLS block": "Import it before other libraries, or put the library in LD_PRELOAD.",
    "module export function": "The file's name and its PyInit function differ. Was it renamed?",
}


@dataclass
class _Attempt:
    name: str
    python: Interpreter
    events: list[_Event]
    ending: Ending

    def of(self, kind: str) -> list[_Event]:
        return [event for event in self.events if event["event"] == kind]

    def process(self, event: _Event) -> Process:
        python, added = self.python, [added["path"] for added in self.of("added")]
        if Path(python.prefix, "conda-meta").is_dir():
            added.append(f"{python.prefix}/Library/bin")
        sites = [
            *Path(python.prefix).glob("[lL]ib/site-packages"),
            *Path(python.prefix).glob("lib/python*/site-packages"),
        ]
        return Process(
            python.base_executable,
            event.get("mapped") or [python.base_executable],
            added if python.version >= (3, 8) else None,
            event.get("search", os.environ.get("PATH", "")),
            [*map(str, sites), *map(str, Path(python.prefix).glob("Library/bin"))],
            event.get("error", ""),
        )

    def faults(self, event: _Event, path: str) -> list[Finding]:
        found = [f for f in self.process(event).faults(path) if f.severity == "error"]
        for finding in found:
            if finding.code == "missing-dll" and PYTHON_DLL.fullmatch(finding.chain[-1]):
                message = (
                    f"{finding.chain[-2]} needs {finding.chain[-1]}, but this is {self.python}."
                )
                hint = "It was built for another Python. Install it again with this one's pip."
                return [replace(finding, code="wrong-python", message=message, hint=hint)]
        return found


def _read_events(path: Path) -> Iterator[_Event]:
    with suppress(OSError, ValueError, SyntaxError):  # a crash may cut the last line short
        yield from map(ast.literal_eval, path.read_text().splitlines())


def _crashed(attempt: _Attempt) -> list[Finding]:
    open_, history = list[str](), list[str]()
    for event in attempt.events:
        if event["event"] in ("loading", "opening"):
            history.append(event["path"])
        if event["event"] == "loading":
            open_.append(event["path"])
        elif event["event"] == "left":
            open_.remove(event["path"])
    inner = open_[-1:] or history[-1:]
    where = f", while it loaded {Path(open_[-1]).name}," if open_ else ""
    if attempt.ending.code is None:
        message = f"Importing {attempt.name}{where} did not finish in time."
        hint = "If it only needs longer, raise --timeout."
        return [Finding("timeout", "error", message, hint, inner[0] if inner else None)]
    process = attempt.process({})
    # glibc crashes on a library that is cut off, and Wine on a call of a missing function.
    earlier = {"mapped": [path for path in history if path not in inner]}
    faults = attempt.faults(earlier, process.locate(inner[0]) or "") if inner else []
    if faults := [fault for fault in faults if wine_version() or fault.code in _OF_DAMAGE]:
        return faults
    own = [path for path in reversed(history) if "lib-dynload" not in path and "DLLs" not in path]
    suspects = dict.fromkeys(file for path in [*inner, *own] for file in process.files(path))
    libraries = [file for file in suspects if not re.match(r"(lib)?python\d", file.name)]
    return explain_crash(f"Python{where}", attempt.ending, libraries, "import-crashed")


def _from_loader(attempt: _Attempt, raised: _Event) -> list[Finding]:
    refused = [e for e in attempt.of("failed") if e["path"] in raised["blamed"]]
    named = [
        *raised["opened"],
        *(p for text in raised["texts"] for p in _FILE_IN_TEXT.findall(text)),
    ]
    tried = [(event, event["path"]) for event in refused if event["step"] == "create_module"]
    located = filter(None, map(attempt.process(raised).locate, named))
    for event, path in [*tried, *((raised, path) for path in located)]:
        if faults := attempt.faults(event, path):
            return faults
    for match in filter(None, map(_NOT_OPENED.search, raised["texts"])):
        name, place = match[1] or match[2], raised["place"]
        if not Path(name).is_file():
            return [
                missing(name, attempt.name, place and place[0], windows=bool(match[1]), here=True)
            ]
    return []


def _unexplained(attempt: _Attempt, raised: _Event) -> list[Finding]:
    path, line = raised["place"] or (None, None)
    text, hint = " ".join(raised["texts"]), "It is not a fault of a library's loading."
    number = re.search(r"WinError (\d+)", text)
    code = int(number[1]) if number else 1114 if "initializ" in text and "DLL" in text else 0
    files = []
    if decoded := decode_status(code):
        hint = f"WinError {code} stands for {decoded[0]}. {decoded[1]}"
        culprits = [*raised["blamed"], *raised["opened"], *_FILE_IN_TEXT.findall(text)]
        files = attempt.process(raised).files(culprits[0]) if culprits else []
    elif known := next((advice for words, advice in _ADVICE.items() if words in text), None):
        hint = known
    elif raised["blamed"] or raised["opened"]:
        hint = "The tables of its libraries show no fault. Report it to the package's makers."
    message = (
        f"Importing {attempt.name} raised {' '.join(raised['error'].split())[:500].rstrip('.')}."
    )
    path, line = (files[0].path, None) if files else (path, line)
    return [
        Finding("import-failed", "error", message, hint, path, line),
        *filter(None, [old_msvcp(files)]),
    ]


def _raised(attempt: _Attempt, raised: _Event) -> list[Finding]:
    text = "\n".join([attempt.ending.output, *raised["texts"]])
    culprits = [path for path in raised["blamed"] if "/numpy/" not in portable(path)]
    numpy = raised["numpy"] or attempt.python.installed.get("numpy", "")
    if faults := _from_loader(attempt, raised):
        return faults
    if raised["absent"]:
        return [not_found(raised["absent"], raised["sys_path"], attempt.python, raised["place"])]
    if mismatch := numpy_mismatch(text, numpy, culprits[0] if culprits else None):
        return [mismatch]
    return _unexplained(attempt, raised)


def _despite_success(attempt: _Attempt) -> Iterator[Finding]:
    for event in attempt.of("failed"):
        for fault in (
            attempt.faults(event, event["path"]) if event["step"] == "create_module" else ()
        ):
            message = f"{fault.message} The import went on without {Path(event['path']).name}."
            yield replace(fault, severity="warning", message=message)
    if wine_version():
        paths = [
            *dict.fromkeys(
                event["path"] for event in (*attempt.of("loading"), *attempt.of("opening"))
            )
        ]
        process = attempt.process({})
        for fault in (fault for path in paths for fault in process.faults(path)):
            if fault.code in ("missing-symbol", "shadowed-library"):
                yield replace(
                    fault, message=f"{fault.message} Wine lets that pass; Windows does not."
                )


def diagnose_import(
    kind: Literal["module", "library"], name: str, python: Interpreter, seconds: float
) -> Report:
    with tempfile.TemporaryDirectory(prefix="portwright-", ignore_cleanup_errors=True) as scratch:
        trail = Path(scratch, "trail")
        ending = start(
            [python.executable, str(SCRIPTS / "attempt.py"), kind, name, str(trail)], seconds
        )
        attempt = _Attempt(name, python, list(_read_events(trail)), ending)
    verb, absent = "imports" if kind == "module" else "loads", None
    outcome = f"{name} fails in {python} ({python.executable})."
    if done := attempt.of("done"):
        findings = list(dict.fromkeys(_despite_success(attempt)))
        place = done[0]["path"] or f"the bare folder {', '.join(done[0]['folders'])}"
        source = (
            f", from {place}"
            if kind == "module" and (done[0]["path"] or done[0]["folders"])
            else ""
        )
        outcome = f"{name} {verb} in {python}{source}."
    elif raised := attempt.of("raised"):
        findings, absent = _raised(attempt, raised[0]), raised[0]["absent"]
    else:
        findings = _crashed(attempt)
    return Report(tuple(findings), details={"outcome": outcome, "missing_module": absent})
