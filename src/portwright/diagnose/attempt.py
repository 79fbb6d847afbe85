"""Running an import in a child process, and reading back what happened in it."""

from __future__ import annotations

import ast
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from portwright.diagnose.child import ChildResult, run_child
from portwright.diagnose.interpreter import SCRIPTS, Interpreter
from portwright.diagnose.process_model import ProcessModel
from portwright.loader.clean_windows import PYTHON_DLL
from portwright.model.findings import Finding

AttemptEvent = dict[str, Any]


@dataclass
class ImportAttempt:
    """One run of on_target/attempt.py, with the events that it logged."""

    name: str
    python: Interpreter
    events: list[AttemptEvent]
    result: ChildResult

    def of(self, kind: str) -> list[AttemptEvent]:
        return [event for event in self.events if event["event"] == kind]

    def process(self, event: AttemptEvent) -> ProcessModel:
        """Model the process as it was at an event."""
        python = self.python
        added = [added["path"] for added in self.of("added")]
        if Path(python.prefix, "conda-meta").is_dir():
            added.append(f"{python.prefix}/Library/bin")
        sites = [
            *Path(python.prefix).glob("[lL]ib/site-packages"),
            *Path(python.prefix).glob("lib/python*/site-packages"),
        ]
        return ProcessModel(
            python.base_executable,
            event.get("mapped") or [python.base_executable],
            added if python.version >= (3, 8) else None,
            event.get("search", os.environ.get("PATH", "")),
            [*map(str, sites), *map(str, Path(python.prefix).glob("Library/bin"))],
            event.get("error", ""),
            machine=python.machine,
        )

    def faults(self, event: AttemptEvent, path: str) -> list[Finding]:
        """Return the errors that the loader model finds for a file, as of an event."""
        found = [f for f in self.process(event).faults(path) if f.severity == "error"]
        for finding in found:
            if finding.code == "missing-dll" and PYTHON_DLL.fullmatch(finding.chain[-1]):
                message = (
                    f"{finding.chain[-2]} needs {finding.chain[-1]}, but this is {self.python}."
                )
                hint = "It was built for another Python. Reinstall it with this one's pip."
                return [replace(finding, code="wrong-python", message=message, hint=hint)]
        return found


def _read_events(path: Path) -> Iterator[AttemptEvent]:
    with suppress(OSError, ValueError, SyntaxError):  # a crash may cut the last line short
        yield from map(ast.literal_eval, path.read_text().splitlines())


def try_import(
    kind: Literal["module", "library"], name: str, python: Interpreter, seconds: float
) -> ImportAttempt:
    """Import a module or load a library in a child process."""
    with tempfile.TemporaryDirectory(prefix="portwright-", ignore_cleanup_errors=True) as scratch:
        trail = Path(scratch, "trail")
        command = [python.executable, str(SCRIPTS / "attempt.py"), kind, name, str(trail)]
        result = run_child(command, seconds)
        return ImportAttempt(name, python, list(_read_events(trail)), result)
