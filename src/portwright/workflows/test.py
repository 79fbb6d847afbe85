"""`test`: a wheel's imports and tests on its own platform, in a new environment."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.build.records import record_trials
from portwright.formats.wheel import Wheel, read_wheel
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.log import Log
from portwright.host.settings import SettingsStack
from portwright.index.pages import allows_python
from portwright.model.events import Progress
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped
from portwright.model.settings import Settings
from portwright.model.target import (
    PLATFORMS,
    PREFERRED_PYTHONS,
    Target,
    possible_pythons,
    preferred_pythons,
)
from portwright.pythons.availability import full_version
from portwright.verify.commands import run_wheel_suite
from portwright.verify.evidence import Evidence, not_verified
from portwright.verify.sanitizers.sources import SourceFiles
from portwright.verify.sanitizers.watch import watch_wheel
from portwright.verify.source_shadows import doubt_unused_wheel, shadows
from portwright.workflows.shared.context import Access, StrPath, open_context
from portwright.workflows.shared.crash_reader import watch_for_crashes
from portwright.workflows.shared.import_checks import check_installed_wheel
from portwright.workflows.shared.target_session import Streams, open_venv_with, user_command

# With these findings the test never ran, so it is not recorded against the wheel.
_NOT_STARTED = ("command-not-found", "cannot-start", "missing-file", "no-emulator", "wine-failed")


def _targets(wheel: Wheel, settings: Settings) -> list[Target]:
    """Return the targets to test a wheel on: the requested Pythons, or else the best one.

    Of the platforms that the wheel installs on, the first in the settings is used, or the oldest.
    """
    pythons = settings.pythons
    platforms = dict.fromkeys((*settings.targets, *sorted(PLATFORMS)))
    fitting = [
        target
        for platform in platforms
        for python in dict.fromkeys((*preferred_pythons(platform), *possible_pythons()))
        for target in [Target(platform, python)]
        if not target.is_macos
        and target.accepts(wheel.tags)
        and allows_python(wheel.requires_python, full_version(target))
    ]
    names = sorted({str(target.python) for target in fitting})
    if not fitting:
        raise Failure(
            "wrong-wheel",
            f"{wheel.path.name} is for no platform and Python that Portwright can run.",
            "Give a wheel for Windows, manylinux or musllinux, x86-64 or ARM64, and CPython "
            f"{min(PREFERRED_PYTHONS)} or later.",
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
    context: Context,
    stack: SettingsStack,
    target: Target,
    wheel: Wheel,
    command: Sequence[str],
    cwd: Path,
    streams: Streams,
) -> Report:
    """Install and import a wheel on one target, and then run the command."""
    context.step(f"Testing {wheel.path.name} on Python {target.python}")
    label = f"{wheel.name} {target}"
    shown = shlex.join(command)
    settings = stack.resolve()
    log = Log(context, label)
    evidence = Evidence()
    status = 0
    with open_venv_with(context, stack, target, [wheel.path]) as venv:
        crashes = watch_for_crashes(context, venv)
        watch = watch_wheel(context, venv, wheel, instrumented="sanitized-" in wheel.path.name)
        settings = watch.applied_to(settings)
        try:
            evidence = check_installed_wheel(
                venv, wheel, settings, log, crashes, has_command=bool(command)
            )
            evidence.findings = [replace(finding, log=log.path) for finding in evidence.findings]
            if command and not evidence.failed:
                context.step(f"Running on {venv.description}")
                template = user_command(command, cwd, settings, streams)
                template = replace(template, env={**template.env, **settings.test_environment})
                commands = [command] if command[0].strip() else []
                status = run_wheel_suite(venv, wheel, template, commands, evidence, None, crashes)
                doubt_unused_wheel(venv, wheel, evidence)
                if status:
                    evidence.findings += map(_shadow_warning, shadows(cwd, wheel))
            elif command:
                evidence.skipped.append(Skipped(redact(shown), "The wheel does not import."))
        except Failure as failure:
            evidence.findings.append(failure.finding)
            status = failure.exit_code
        watch.add_to(evidence, SourceFiles(cwd), wheel.path.with_suffix(".lcov"))
    trial = evidence.to_trial(str(target.python), venv.description, shown)
    findings = tuple(replace(finding, job=label) for finding in evidence.findings)
    skipped = (*evidence.skipped, *not_verified(wheel.path.name, trial))
    return Report(findings, (Artifact(wheel.path, (trial,)),), skipped, status=status)


def verify_wheel(
    wheel: StrPath,
    command: Sequence[str] = (),
    *,
    cwd: StrPath = ".",
    settings: Mapping[str, object] | None = None,
    streams: Streams | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Install a wheel on its platform, import it, and then run `command` if there is one."""
    with open_context(access, progress) as context:
        stack = SettingsStack(settings, None)
        tested = read_wheel(Path(wheel))
        reports = [
            _try_wheel(context, stack, target, tested, command, Path(cwd), streams or Streams())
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
