"""Planning the imports of an installed wheel, and trying them in one process on the target."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from portwright.formats.binary import Binary
from portwright.formats.wheel import Wheel
from portwright.host.context import Log
from portwright.loader.files import OnDisk
from portwright.model.findings import Skipped
from portwright.model.settings import Settings
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import Command, CompletedRun
from portwright.verify.evidence import Evidence
from portwright.verify.linkage import check_linkage
from portwright.verify.modules import packages

DEFAULT_SECONDS = 300
_SECONDS_TO_EXIT, _SECONDS_TO_EXIT_EMULATED = 20, 90
_SCRIPT = Path(__file__).parent / "on_target/probe.py"


@dataclass(frozen=True)
class Import:
    kind: Literal["module", "dll", "extension"]
    """An `extension` is a module that is imported even if the packages around it can't be."""
    name: str
    """A module's name, or a DLL's path in site-packages."""
    binary: str | None = None


@dataclass(frozen=True)
class Raised:
    """The exception of an import."""

    error: str
    absent: str | None
    """The module that was not found."""
    standard: bool
    """Whether that belongs to the standard library."""
    file: str | None
    line: int | None


@dataclass(frozen=True)
class Probe:
    results: list[Raised | None]
    """One for each import that came to an end."""
    outcome: CompletedRun
    stacks: str
    """Where each thread was, if Python did not exit afterwards."""


def _import_of(member: str, binary: Binary | None) -> Import:
    path = PurePosixPath(member)
    parts = [*path.parent.parts, path.name.partition(".")[0]]
    if parts[-1] == "__init__":
        parts.pop()
    # A .pyd may be a plain DLL for ctypes, at most with an empty PyInit to satisfy the linker.
    # One that can't be read should fail as a module.
    is_module = not binary or (
        any(name.startswith(("PyInit", "PyModExport")) for name in binary.exports)
        and (
            binary.format == "ELF" or any(n.name.lower().startswith("python") for n in binary.needs)
        )
    )
    if path.suffix.lower() in (".pyd", ".so") and is_module and all(map(str.isidentifier, parts)):
        return Import("module", ".".join(parts), member)
    return Import("dll", member, member)


def plan_imports(env: VirtualEnv, wheel: Wheel, evidence: Evidence) -> list[Import]:
    """List the packages, then the extension modules, then the plain DLLs."""
    suffix = r"(?i)\.(pyd|dll)$" if env.target.is_windows else r"^(?![^/]*\.libs/).*\.so$"
    loadable = [path for path in wheel.installed if re.search(suffix, path)]
    disk, machine = OnDisk(env.site_packages), env.target.platform_info.machine
    files = {path: file for path in loadable if (file := disk.find(path, any_case=False))}
    binaries = {path: file.binary for path, file in files.items() if file.binary}
    fitting = [files[path] for path, binary in binaries.items() if binary.machine == machine]
    evidence.findings += check_linkage(env, disk, fitting) if env.target.is_windows else ()
    native = []
    for member in loadable:
        binary = binaries.get(member)
        if binary and binary.machine != machine and member.lower().endswith(".dll"):
            evidence.skipped.append(Skipped(member, "It is for another architecture."))
        else:
            native.append(_import_of(member, binary))
    for member in wheel.members:
        if member.lower().endswith(".exe"):
            evidence.skipped.append(Skipped(member, "Only a test command starts programs."))
        elif member.lower().endswith(".dll") and not member.endswith(tuple(loadable)):
            evidence.skipped.append(Skipped(member, "It is installed outside site-packages."))
    names = [name for name in packages(wheel) if all(name != each.name for each in native)]
    pure = [Import("module", name) for name in names]
    return pure + sorted(native, key=lambda each: each.kind == "dll")


def run_probe(
    env: VirtualEnv, wheel: Wheel, imports: list[Import], settings: Settings, log: Log
) -> Probe:
    plan, results, stacks = (env.home / "portwright" / n for n in ("plan", "results", "stacks"))
    dlls = (env.site_packages / name for name in wheel.installed if name.lower().endswith(".dll"))
    request = {
        "steps": [
            (
                each.kind,
                each.name,
                each.binary and env.runner.target_path(env.site_packages / each.binary),
            )
            for each in imports
        ],
        "dll_folders": sorted({env.runner.target_path(dll.parent) for dll in dlls}),
        "results": env.runner.target_path(results),
        "stacks": env.runner.target_path(stacks),
        "seconds_to_exit": _SECONDS_TO_EXIT_EMULATED
        if env.target.spec.is_cross
        else _SECONDS_TO_EXIT,
    }
    plan.write_text(json.dumps(request), encoding="utf-8")
    for file in (results, stacks):
        file.write_bytes(b"")
    log.section(f"Importing on {env.description}")
    launch = Command(
        ["python", env.add_script(_SCRIPT), env.runner.target_path(plan)],
        cwd=env.home / "temp",
        stdout=log.write,
        stderr=log.write,
        trace_loader=True,
        one_cpu=True,
        env=settings.environment,
        timeout=settings.timeout or DEFAULT_SECONDS,
    )
    outcome = env.run(launch)
    log.flush()
    answers = map(json.loads, results.read_bytes().splitlines())
    raised = [Raised(**answer) if answer else None for answer in answers]
    return Probe(raised, outcome, stacks.read_text("utf-8", "replace"))
