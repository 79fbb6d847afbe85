"""Building a Cargo or CMake project that has no Python packaging, on this machine."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.build.diagnosis import explain_failure
from portwright.build.kit import make_kit
from portwright.build.project import Project
from portwright.build.review import truncated_pointers
from portwright.build.workshop import Workshop, copy_source, source_date
from portwright.formats.native import mapped
from portwright.host.context import Host, Log
from portwright.host.process import Sink, last_lines
from portwright.loader.files import File
from portwright.model.findings import Finding
from portwright.model.settings import Job
from portwright.runners.launch import Launch, Outcome
from portwright.runners.linux import LinuxRunner
from portwright.toolchain.cuda_sdk import Sdk
from portwright.toolchain.journal import ScriptJournal

_RUST_ERROR = re.compile(
    r"(?m)^error(?:\[\w+\])?: (?!could not compile)(.+)(?:\n +--> (.+?):(\d+):\d+)?"
)


@dataclass(frozen=True)
class BuiltPrograms:
    folder: Path
    """What is to be shipped. It is empty if a finding is an error."""
    findings: list[Finding]
    search: list[Path]
    """Where the libraries that it needs may be."""


class _Failed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def programs_in(folder: Path) -> Iterator[Path]:
    for path in sorted(p for p in folder.rglob("*") if p.is_file() and not p.is_symlink()):
        if "CMakeFiles" not in path.parts and (path.suffix == ".exe" or os.access(path, os.X_OK)):
            with mapped(path) as data:
                binary = File.read(path.name, data).binary
            if binary and binary.is_program:
                yield path


@dataclass(frozen=True)
class _Build:
    job: Job
    workshop: Workshop
    home: Path
    log: Log

    def _run(self, command: Sequence[str | Path], stdout: Sink | None = None) -> None:
        self.log.section(shlex.join(words := list(map(str, command))))
        launch = Launch(
            words,
            cwd=self.workshop.project,
            stdout=stdout or self.log.write,
            stderr=self.log.write,
            env=self.workshop.variables,
            path=self.workshop.path,
            timeout=self.job.settings.timeout,
        )
        outcome = LinuxRunner(self.home).run(launch)
        self.log.flush()
        self.workshop.journal.catch_up()
        if outcome.code:
            raise _Failed(outcome)

    @property
    def _own_arguments(self) -> list[str]:
        given = self.job.settings.config_settings.get("args", [])
        return [given] if isinstance(given, str) else given

    def cargo(self, build: Path, out: Path) -> None:
        printed = bytearray()
        release = ["--release"] * (self.job.settings.profile == "release")
        options = ["--message-format=json-render-diagnostics", "--target-dir", str(build)]
        self._run(["cargo", "build", *release, *options, *self._own_arguments], printed.extend)
        messages = (json.loads(line) for line in printed.splitlines() if line.startswith(b"{"))
        for program in filter(None, (message.get("executable") for message in messages)):
            shutil.copy(program, out)

    def cmake(self, build: Path, out: Path) -> None:
        kind = self.job.settings.profile.capitalize()
        options = [f"-DCMAKE_BUILD_TYPE={kind}", f"-DCMAKE_INSTALL_PREFIX={out}", "-GNinja"]
        self._run(["cmake", "-S.", f"-B{build}", *options, *self._own_arguments])
        self._run(["cmake", "--build", build])
        self._run(["cmake", "--install", build])
        if not any(programs_in(out)):  # a project need not say what to install
            for program in programs_in(build):
                shutil.copy(program, out)


def _explain(workshop: Workshop, outcome: Outcome, output: str) -> Finding:
    error = _RUST_ERROR.search(output)
    if not error or workshop.journal.last_refusal or re.search("CMake Error|nvcc: error", output):
        return explain_failure(workshop, outcome, output)
    return Finding(
        "compile-error" if error[2] else "build-failed",
        "error",
        f"Cargo stopped: {error[1][:300].rstrip('.')}.",
        "The log has the rest. For Windows, `portwright check` lists what only Unix has.",
        error[2],
        int(error[3]) if error[3] else None,
        last_lines(output[error.start() :][:1500].split("\n\n")[0], 8),
    )


def build_programs(
    host: Host, job: Job, project: Project, sdk: Sdk | None, home: Path, log: Log
) -> BuiltPrograms:
    """Everything is made inside `home`."""
    tree, files = copy_source(job, home)
    kit = make_kit(
        host,
        job.target,
        job.settings,
        home / "tools",
        {f.name for f in files},
        hiding=home,
        sdk=sdk,
        lazy=True,
    )
    variables = {
        **kit.variables,
        "SOURCE_DATE_EPOCH": str(source_date(job)),
        **job.settings.environment,
    }
    journal = ScriptJournal(files, folder=kit.folder / "journal")
    workshop = Workshop(
        tree, tree / job.project, variables, [*kit.path], kit.library_folders, journal
    )
    build, out = home / "build", home / "out"
    for folder in (out, home / "temp"):
        folder.mkdir()
    steps = _Build(job, workshop, home, log)
    try:
        (steps.cargo if project.backend == "cargo" else steps.cmake)(build, out)
    except _Failed as failed:
        return BuiltPrograms(out, [_explain(workshop, failed.outcome, log.tail)], [])
    if not any(programs_in(out)):
        message = f"{job.name} was built, but has no program."
        hint = (
            "A library is built as a wheel. In a workspace, name a package: -C args=--package=NAME."
        )
        return BuiltPrograms(out, [Finding("no-program", "error", message, hint)], [])
    folders = (Path(folder) for root in (out, build) for folder, _, _ in os.walk(root))
    return BuiltPrograms(out, list(truncated_pointers(workshop)), [*folders, *kit.library_folders])
