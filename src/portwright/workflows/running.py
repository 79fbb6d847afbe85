"""`run` and `test`: commands and wheels on a target, in a fresh environment."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from portwright.build.records import record_trials
from portwright.formats.wheel import Wheel, read_wheel
from portwright.host.context import Host, Log
from portwright.host.credentials import redact
from portwright.host.process import Sink
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.index.pages import allows_python
from portwright.model.events import Progress
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped, no_such
from portwright.model.settings import Settings
from portwright.model.target import PLATFORMS, PREFERRED_PYTHONS, Python, Target
from portwright.runners.cpython import can_run, full_version
from portwright.runners.environment import Environment
from portwright.runners.launch import Launch
from portwright.runners.opening import open_environment
from portwright.verify.commands import explain_command, run_wheel_suite
from portwright.verify.evidence import Evidence, not_verified
from portwright.verify.shadowing import shadows
from portwright.workflows.options import Access, Place, open_host
from portwright.workflows.trials import examine_installed
from portwright.workflows.wheels import WheelMaker

# These say nothing of the wheel.
_NOT_STARTED = ("command-not-found", "cannot-start", "missing-file", "no-emulator", "wine-failed")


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


def _launch(command: Sequence[str], cwd: Path, settings: Settings, streams: Streams) -> Launch:
    if not cwd.is_dir():
        raise no_such("folder", cwd)
    return Launch(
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
    cwd: Place = ".",
    settings: Mapping[str, object] | None = None,
    streams: Streams | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Run a command on a target. The report's exit code is the command's.

    The `test-requires` setting lists the requirements and wheels to install first.
    """
    if isinstance(command, str) or not command or not command[0].strip():
        raise Failure("no-command", "No command was given.", "Try `-- python -c 'print(1)'`.")
    with open_host(access, progress) as host:
        stack = SettingsStack(settings, None)
        chosen = stack.resolve()
        if len(chosen.pythons) > 1:
            raise Failure("bad-setting", "`run` takes one Python.", "Give one --python.")
        pythons = map(Python.parse, chosen.pythons) if chosen.pythons else PREFERRED_PYTHONS
        targets = [Target(chosen.targets[0], python) for python in pythons]
        with _installed(host, stack, next(filter(can_run, targets), targets[0]), ()) as env:
            host.step(f"Running on {env.description}")
            outcome = env.run(_launch(command, Path(cwd), chosen, streams or Streams()))
        # An ordinary exit code speaks for itself; a crash or a gap in Wine does not.
        crashed = outcome.wine_gap or outcome.code != outcome.exit_code
        finding = explain_command(shlex.join(command), outcome) if crashed else None
        details = {"ran_on": env.description, "exit_code": outcome.code}
        doubts = [Skipped("Vouching for the exit code", outcome.doubt)] if outcome.doubt else []
        findings = (finding,) if finding else ()
        return Report(findings, (), tuple(doubts), details, outcome.exit_code)


def _targets(wheel: Wheel, settings: Settings) -> list[Target]:
    """The Pythons asked for, or else the one that suits the wheel best, on the oldest system."""
    pythons, platforms = settings.pythons, dict.fromkeys((*settings.targets, *sorted(PLATFORMS)))
    fitting = [
        target
        for target in (Target(p, python) for p in platforms for python in PREFERRED_PYTHONS)
        if target.accepts(wheel.tags) and allows_python(wheel.requires_python, full_version(target))
    ]
    names = sorted({str(target.python) for target in fitting})
    if not fitting:
        raise Failure(
            "wrong-wheel",
            f"{wheel.path.name} is for no platform and Python that Portwright can run.",
            "Give a wheel for Windows or manylinux, x86-64 or ARM64, and CPython "
            f"{min(PREFERRED_PYTHONS)} to "
            f"{max(PREFERRED_PYTHONS)}.",
        )
    if unfit := [python for python in pythons if python not in names]:
        raise Failure(
            "wrong-wheel",
            f"{wheel.path.name} does not install on Python {unfit[0]}.",
            f"Use --python {' or '.join(names)}.",
        )
    asked = (t for t in fitting if str(t.python) in pythons and t.platform == fitting[0].platform)
    return sorted(asked, key=lambda target: target.python) or fitting[:1]


def _shadow_warning(path: Path) -> Finding:
    return Finding(
        "source-shadows-wheel",
        "warning",
        f"This folder has the source of {path.name}, but the wheel was imported in its place.",
        "If the tests lie inside that package, run them with `pytest --pyargs NAME`.",
    )


def _try_wheel(
    host: Host,
    stack: SettingsStack,
    target: Target,
    wheel: Wheel,
    command: Sequence[str],
    cwd: Path,
    streams: Streams,
) -> Report:
    host.step(f"Testing {wheel.path.name} on Python {target.python}")
    label, shown, settings = f"{wheel.name} {target}", shlex.join(command), stack.resolve()
    log, evidence, status = Log(host, label), Evidence(), 0
    with _installed(host, stack, target, [wheel.path]) as env:
        try:
            evidence = examine_installed(env, wheel, settings, log, has_command=bool(command))
            evidence.findings = [replace(finding, log=log.path) for finding in evidence.findings]
            if command and not evidence.failed:
                host.step(f"Running on {env.description}")
                launch = _launch(command, cwd, settings, streams)
                commands = [command] if command[0].strip() else []
                status = run_wheel_suite(env, wheel, launch, commands, evidence, None)
                evidence.findings += map(_shadow_warning, shadows(cwd, wheel) if status else ())
            elif command:
                evidence.skipped.append(Skipped(redact(shown), "The wheel does not import."))
        except Failure as failure:
            evidence.findings.append(failure.finding)
            status = failure.exit_code
    trial = evidence.trial(str(target.python), env.description, shown)
    findings = tuple(replace(finding, job=label) for finding in evidence.findings)
    skipped = (*evidence.skipped, *not_verified(wheel.path.name, trial))
    return Report(findings, (Artifact(wheel.path, (trial,)),), skipped, status=status)


def verify_wheel(
    wheel: Place,
    command: Sequence[str] = (),
    *,
    cwd: Place = ".",
    settings: Mapping[str, object] | None = None,
    streams: Streams | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Install a wheel on its platform, import it, and then run `command` if there is one."""
    with open_host(access, progress) as host:
        stack, tested = SettingsStack(settings, None), read_wheel(Path(wheel))
        reports = [
            _try_wheel(host, stack, target, tested, command, Path(cwd), streams or Streams())
            for target in _targets(tested, stack.resolve())
        ]
    trials = tuple(trial for report in reports for trial in report.artifacts[0].trials)
    if not any(f.code in _NOT_STARTED for report in reports for f in report.findings):
        record_trials(tested.path, trials)
    return Report(
        tuple(finding for report in reports for finding in report.findings),
        (Artifact(tested.path, trials),),
        tuple(skipped for report in reports for skipped in report.skipped),
        status=next((report.status for report in reports if report.status), 0),
    )
