"""Running whichever build system a project has, and judging what comes out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from portwright.build.builders.cargo import build_with_cargo
from portwright.build.builders.cmake import build_with_cmake
from portwright.build.builders.pep517 import build_with_backend
from portwright.build.cargo_scripts import SEES_LINUX, without_unused_scripts
from portwright.build.diagnosis import explain_failure
from portwright.build.environment import BuildEnv, StepFailedError
from portwright.build.outputs import folders_with_libraries, programs_in
from portwright.build.project import Project
from portwright.build.review import review_compiles, review_wheel
from portwright.formats.wheel import Wheel
from portwright.model.findings import Finding

_PROGRAM_BUILDERS = {"cargo": build_with_cargo, "cmake": build_with_cmake}


@dataclass(frozen=True)
class BackendResult:
    """What one run of a build system gave. Its files last as long as its BuildEnv."""

    output: Wheel | Path | None
    """A wheel, a folder of programs, or None if a step failed."""
    findings: list[Finding]
    library_folders: list[Path]
    """Where the shared libraries that the output needs may be."""


def _no_program(name: str) -> Finding:
    return Finding(
        "no-program",
        "error",
        f"{name} was built, but has no program.",
        "A library is built as a wheel. In a workspace, name a package: -C args=--package=NAME.",
    )


def run_build_system(env: BuildEnv, project: Project) -> BackendResult:
    """Run the project's build system, and explain its failure or review its output."""
    build = env.home / "build"
    out = env.home / "out"
    compile_log = env.compilers.compile_log
    out.mkdir()
    output: Wheel | Path
    try:
        if env.venv:
            output = build_with_backend(env, env.venv, project, out)
            findings = review_wheel(env.source, compile_log, output, env.log.tail, env.job.settings)
        else:
            _PROGRAM_BUILDERS[project.backend](env, build, out)
            output = out
            findings = [] if any(programs_in(out)) else [_no_program(env.job.name)]
    except StepFailedError as failed:
        is_cargo = project.backend == "cargo"
        cause = explain_failure(
            env.source, compile_log, failed.result, env.log.tail, is_cargo=is_cargo
        )
        changes = without_unused_scripts(env.findings, env.source)
        if cause.code == "link-error" and any(f.code == SEES_LINUX for f in changes):
            hint = "A build script may have chosen Linux's libraries: see the warning about it."
            cause = replace(cause, hint=hint)
        return BackendResult(None, [cause, *changes], [])
    findings += review_compiles(env.source, compile_log)
    findings += without_unused_scripts(env.findings, env.source)
    built = [f for root in (out, build, env.source.tree) for f in folders_with_libraries(root)]
    return BackendResult(output, findings, [*built, *env.compilers.library_folders])
