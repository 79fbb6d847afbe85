"""Running whichever build system a project has, and judging what comes out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from portwright.build.apple_errors import SDK_CODES, with_apple_cause
from portwright.build.builders.cargo import build_with_cargo
from portwright.build.builders.cmake import build_with_cmake
from portwright.build.builders.pep517 import build_sdist_with_backend, build_with_backend
from portwright.build.cargo_errors import explain_every_rust_error
from portwright.build.cargo_scripts import SEES_LINUX, without_unused_scripts
from portwright.build.compile_errors import explain_every_error
from portwright.build.diagnosis import diagnose
from portwright.build.environment import BuildEnv, StepFailedError
from portwright.build.instrumentation import review_instrumentation
from portwright.build.libraries.prefix import Dependencies
from portwright.build.libraries.variables import entries_in
from portwright.build.outputs import folders_with_libraries, programs_in
from portwright.build.project import Project
from portwright.build.review import left_out_for, review_compiles, review_wheel
from portwright.ecosystem.catalogue import Need
from portwright.ecosystem.needs import Lacks, optional_needs
from portwright.formats.wheel import Wheel
from portwright.host.folders import remove_tree
from portwright.host.hook_commands import Hook
from portwright.model.findings import Finding, has_errors
from portwright.toolchain.debug_info import symbols_folder
from portwright.toolchain.wrappers.compile_log import CompileLog

_PROGRAM_BUILDERS = {"cargo": build_with_cargo, "cmake": build_with_cmake}


@dataclass(frozen=True)
class BackendResult:
    """What one run of a build system gave. Its files last as long as its BuildEnv."""

    output: Wheel | Path | None
    """A wheel, a folder of programs, or None if a step failed."""
    findings: list[Finding]
    library_folders: list[Path]
    """Where the shared libraries that the output needs may be."""
    dependencies: Dependencies
    compile_log: CompileLog
    lacks: Lacks
    symbols: Path
    """The folder in which its links left their symbols."""


def _no_program(name: str) -> Finding:
    return Finding(
        "no-program",
        "error",
        f"{name} was built, but has no program.",
        "A library is built as a wheel. In a workspace, name a package: -C args=--package=NAME.",
    )


def _result(
    env: BuildEnv, output: Wheel | Path | None, findings: list[Finding], lacks: Lacks
) -> BackendResult:
    roots = (env.home / "out", env.home / "build", env.source.tree) if output else ()
    built = [folder for root in roots for folder in folders_with_libraries(root)]
    if env.job.target.is_macos:
        findings = [with_apple_cause(finding, env.job) for finding in findings]
        if any(finding.code in SDK_CODES for finding in findings):
            lacks = Lacks()  # no package of conda-forge would help
    present = [entry.name for entry in entries_in(env.dependencies.prefix)]
    return BackendResult(
        output,
        [*findings, *without_unused_scripts(env.findings, env.source)],
        [*built, *env.compilers.library_folders],
        env.dependencies,
        env.compilers.compile_log,
        replace(lacks, present=present),
        symbols_folder(env.home),
    )


def _failed(env: BuildEnv, project: Project, failed: StepFailedError) -> BackendResult:
    output = env.log.tail
    cause = diagnose(
        env.source,
        env.compilers.compile_log,
        failed.result,
        output,
        is_cargo=project.backend == "cargo",
        hook=failed.hook,
    )
    finding = cause.finding
    changes = without_unused_scripts(env.findings, env.source)
    if finding.code == "link-error" and any(f.code == SEES_LINUX for f in changes):
        hint = "A build script may have chosen Linux's libraries: see the warning about it."
        finding = replace(finding, hint=hint)
    return _result(
        env, None, [finding], Lacks(cause.needs, cause.variables, optional_needs(output))
    )


def _every_error(env: BuildEnv) -> list[Finding]:
    """List the errors of a build that was made to go on past them."""
    if not env.job.settings.keep_going:
        return []
    failures = env.compilers.compile_log.real_failures
    return [*explain_every_error(env.source, failures), *explain_every_rust_error(env.log.tail)]


def run_build_system(env: BuildEnv, project: Project, *, again: bool = False) -> BackendResult:
    """Run the project's build system, and explain its failure or review its output.

    `again` says that it has already succeeded in this environment.
    """
    out = env.home / "out"
    compile_log = env.compilers.compile_log
    remove_tree(out)
    out.mkdir()
    output: Wheel | Path = out
    try:
        if env.venv:
            output = build_with_backend(env, env.venv, project, out, again=again)
        else:
            env.run_hook(Hook("before-build", env.job.settings.before_build))
            if not again:
                env.restore_crates()
            _PROGRAM_BUILDERS[project.backend](env, env.home / "build", out)
    except StepFailedError as failed:
        if not (errors := _every_error(env)):
            return _failed(env, project, failed)
        return _result(env, None, errors, Lacks())
    if errors := _every_error(env):
        return _result(env, None, errors, Lacks())
    needs: list[Need] = []
    if isinstance(output, Wheel):
        findings = review_wheel(env.source, compile_log, output, env.log.tail, env.job.settings)
        needs += left_out_for(env.source, compile_log, output, env.log.tail)
    else:
        findings = [] if any(programs_in(out)) else [_no_program(env.job.name)]
    if compile_log.asked_for_openmp:
        needs.append(Need("name", "OpenMP"))
    if not has_errors(findings) or compile_log.instrumenting_options:
        findings[:0] = review_instrumentation(env.job, compile_log, output)
    findings += review_compiles(env.source, compile_log)
    return _result(env, output, findings, Lacks(needs))


def run_sdist_build(env: BuildEnv, project: Project, out: Path) -> Path | Finding:
    """Have the project's backend make an sdist. Return the file, or the cause of its failure."""
    assert env.venv, "a Python project's build has a Python"
    try:
        return build_sdist_with_backend(env, env.venv, project, out)
    except StepFailedError as failed:
        return _failed(env, project, failed).findings[0]
