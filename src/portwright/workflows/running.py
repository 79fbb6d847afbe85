"""`run` and `test`: commands and wheels on a target, in a fresh environment."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from portwright.formats.wheel import Wheel, read_wheel
from portwright.host.context import Host, Log
from portwright.host.process import Sink
from portwright.host.settings import SettingsStack
from portwright.index.client import Index, allows_python
from portwright.model.events import Progress
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped, Trial
from portwright.model.settings import Settings
from portwright.model.target import DEFAULT_PYTHON, PLATFORMS, PREFERRED_PYTHONS, Python, Target
from portwright.runners.cpython import full_version
from portwright.runners.environment import Environment, open_environment
from portwright.runners.wine import Outcome
from portwright.verify.commands import explain_command, shadows
from portwright.verify.imports import check_imports
from portwright.workflows.options import Access, open_host
from portwright.workflows.wheels import WheelMaker


def _discard(data: bytes) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Streams:
    """Where a command's output goes, and the file descriptor that it reads, if any."""

    stdout: Sink = _discard
    stderr: Sink = _discard
    stdin: int | None = None


@contextmanager
def _installed(
    host: Host, stack: SettingsStack, target: Target, wheels: Sequence[Path]
) -> Iterator[Environment]:
    settings = stack.resolve()
    with host.cache.scratch() as scratch:
        index = Index(host, *(wheel.parent for wheel in wheels))
        supply = WheelMaker(host, index, stack, scratch).supply
        with open_environment(host, target, supply, vc_redist=settings.vc_redist) as env:
            env.provide([*map(str, wheels), *settings.test_requires])
            yield env


def _start(
    env: Environment, command: Sequence[str], cwd: Path, settings: Settings, streams: Streams
) -> Outcome:
    if not cwd.is_dir():
        raise Failure("missing-file", f"There is no folder {cwd}.", "Check the path.")
    return env.run(
        command,
        cwd=cwd.absolute(),
        stdout=streams.stdout,
        stderr=streams.stderr,
        stdin=streams.stdin,
        env=settings.environment,
        timeout=settings.timeout,
    )


def run_command(
    command: Sequence[str],
    *,
    cwd: str | PathLike[str] = ".",
    settings: Mapping[str, object] | None = None,
    streams: Streams | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Run a command on a target. The report's exit code is the command's.

    The `test-requires` setting lists the requirements and wheels to install first.
    """
    if isinstance(command, str) or not command:
        raise Failure("no-command", "No command was given.", "Try `-- python -c 'print(1)'`.")
    with open_host(access, progress) as host:
        stack = SettingsStack(settings, None)
        chosen = stack.resolve()
        if len(chosen.pythons) > 1:
            raise Failure("bad-setting", "`run` takes one Python.", "Give one --python.")
        python = Python.parse(chosen.pythons[0]) if chosen.pythons else DEFAULT_PYTHON
        with _installed(host, stack, Target(chosen.targets[0], python), ()) as env:
            host.step(f"Running on {env.description}")
            outcome = _start(env, command, Path(cwd), chosen, streams or Streams())
        # An ordinary exit code speaks for itself; a crash or a gap in Wine does not.
        crashed = outcome.wine_gap or outcome.code != outcome.exit_code
        finding = explain_command(shlex.join(command), outcome) if crashed else None
        details = {"ran_on": env.description, "exit_code": outcome.code}
        return Report((finding,) if finding else (), details=details, status=outcome.exit_code)


def _targets(wheel: Wheel, pythons: Sequence[str]) -> list[Target]:
    """The Pythons asked for, or else the one that suits the wheel best."""
    fitting = [
        target
        for target in (Target(p, python) for p in PLATFORMS for python in PREFERRED_PYTHONS)
        if target.accepts(wheel.tags) and allows_python(wheel.requires_python, full_version(target))
    ]
    names = sorted(str(target.python) for target in fitting)
    if not fitting:
        raise Failure(
            "wrong-wheel",
            f"{wheel.path.name} is for no platform and Python that Portwright can run.",
            f"Give a wheel for {' or '.join(PLATFORMS)} and CPython {min(PREFERRED_PYTHONS)} to "
            f"{max(PREFERRED_PYTHONS)}.",
        )
    if unfit := [python for python in pythons if python not in names]:
        raise Failure(
            "wrong-wheel",
            f"{wheel.path.name} does not install on Python {unfit[0]}.",
            f"Use --python {' or '.join(names)}.",
        )
    asked = (target for target in fitting if str(target.python) in pythons)
    return sorted(asked, key=lambda target: target.python) or fitting[:1]


def _shadow_warning(path: Path) -> Finding:
    return Finding(
        "source-shadows-wheel",
        "warning",
        f"The command may have imported {path.name} from its own folder instead of the wheel.",
        "Run it from another folder, such as that of the tests, with --cwd.",
    )


def verify_wheel(
    wheel: str | PathLike[str],
    command: Sequence[str] = (),
    *,
    cwd: str | PathLike[str] = ".",
    settings: Mapping[str, object] | None = None,
    streams: Streams | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Install a wheel on its platform, import it, and then run `command` if there is one."""
    findings: list[Finding] = []
    skipped: list[Skipped] = []
    trials, status, shown = [], 0, shlex.join(command) or None
    with open_host(access, progress) as host:
        stack = SettingsStack(settings, None)
        chosen, tested = stack.resolve(), read_wheel(Path(wheel))
        for target in _targets(tested, chosen.pythons):
            label = f"{tested.name} {target}"
            host.step(f"Testing {tested.path.name} on Python {target.python}")
            log = Log(host, label)
            with _installed(host, stack, target, [tested.path]) as env:
                check = check_imports(env, tested, chosen, log)
                findings += [replace(f, job=label, log=log.path) for f in check.findings]
                skipped += check.skipped
                passed = check.passed
                if shown and passed:
                    host.step(f"Running on {env.description}")
                    outcome = _start(env, command, Path(cwd), chosen, streams or Streams())
                    if failed := explain_command(shown, outcome):
                        findings.append(replace(failed, job=label))
                    passed, status = not failed, status or outcome.exit_code
                elif shown:
                    skipped.append(Skipped(shown, "The wheel does not import."))
            trials.append(
                Trial(str(target.python), env.description, passed, tuple(check.loaded), shown)
            )
        findings += map(_shadow_warning, shadows(Path(cwd), tested) if shown else ())
    artifact = Artifact(tested.path, tuple(trials))
    return Report(tuple(findings), (artifact,), tuple(skipped), status=status)
