"""What deserves saying about a build that ended well."""

from __future__ import annotations

import os
from dataclasses import replace

from portwright.build.diagnosis import explain_configuration, explain_refusal
from portwright.build.workshop import Workshop
from portwright.formats.wheel import Wheel
from portwright.model.findings import Finding
from portwright.model.settings import Job

_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".pyx")
# Every CPU that runs Windows 11 has these.
_UNIVERSAL = {"-msse3", "-mssse3", "-msse4.1", "-msse4.2", "-mcrc32", "-mpopcnt", "-mcx16"}


def _lost_extensions(job: Job, workshop: Workshop, wheel: Wheel, output: str) -> list[Finding]:
    journal = workshop.journal
    cause = explain_refusal(workshop, journal.refusals[0]) if journal.refusals else None
    if cause := cause or (None if wheel.is_native else explain_configuration(output)):
        if wheel.is_native:
            message = f"The build went on without a part that did not compile. {cause.message}"
            return [
                replace(cause, code="optional-part-failed", severity="warning", message=message)
            ]
        return [
            replace(
                cause,
                code="pure-fallback",
                severity="warning" if job.settings.allow_pure else "error",
                message=f"The build fell back to pure Python. {cause.message}",
                hint=f"{cause.hint} --allow-pure accepts the wheel as it is.",
            )
        ]
    if wheel.is_native or job.settings.allow_pure:
        return []
    own = (path for path in journal.original if path.is_relative_to(workshop.project))
    if source := min((path for path in own if path.suffix in _NATIVE_SOURCES), default=None):
        return [
            Finding(
                "nothing-compiled",
                "warning",
                "The project has native sources, but its wheel is pure Python.",
                "It may turn its extensions off on Windows, or need a variable to turn them on.",
                source.relative_to(workshop.project).as_posix(),
            )
        ]
    return []


def review_build(job: Job, workshop: Workshop, wheel: Wheel, output: str) -> list[Finding]:
    findings = _lost_extensions(job, workshop, wheel, output)
    if options := workshop.journal.native_options:
        findings.append(
            Finding(
                "march-native",
                "warning",
                f"{', '.join(sorted(options))} was ignored, so that the wheel does not depend on "
                "this machine's CPU.",
                "To require newer CPUs on purpose, set CFLAGS and CXXFLAGS to -march=x86-64-v3.",
            )
        )
    for source, features in sorted(workshop.journal.added_features.items()):
        if rare := [feature for feature in features if feature not in _UNIVERSAL]:
            findings.append(
                Finding(
                    "cpu-features",
                    "warning",
                    f"This file uses intrinsics that need {' '.join(rare)}. Unlike cl, clang may "
                    "then use those instructions anywhere in it.",
                    "For older CPUs, keep the code that checks the CPU in another file, or mark "
                    'the functions with __attribute__((target("..."))).',
                    os.path.relpath(source, workshop.project),
                )
            )
    return findings
