"""What a package needs of an x86 CPU."""

from __future__ import annotations

from portwright.audit.subject import Subject
from portwright.audit.verdict import Verdict
from portwright.model.findings import Skipped
from portwright.model.wording import listing

_ON_EVERY_CPU = 2
"""Windows 11 and RHEL 9 ask for this level themselves."""


def check_cpu(subject: Subject, verdict: Verdict) -> None:
    uses = {file: subject.cpu_use.get(file.path) for file, _ in subject.fitting()}
    if others := [file.name for file, use in uses.items() if not use]:
        verdict.skipped.append(Skipped(f"The instructions of {listing(others)}", "It is not x86."))
    decoded = {file: use for file, use in uses.items() if use}
    for file, use in decoded.items():
        if use.level > _ON_EVERY_CPU and not use.dispatch:
            verdict.add(
                "cpu-specific",
                "warning",
                f"{file.name} uses {', '.join(use.sets)}, with no sign of run-time dispatch. A CPU "
                "that lacks one of them will stop it with an illegal instruction.",
                "Build without -march=native or /arch, or choose the code at run time.",
                file.path,
            )
    if not decoded:
        return
    fixed = [use for use in decoded.values() if not use.dispatch]
    required = list(dict.fromkeys(name for use in fixed for name in use.sets))
    chosen = (name for use in decoded.values() if use.dispatch for name in use.sets)
    optional = [name for name in dict.fromkeys(chosen) if name not in required]
    level = max((use.level for use in fixed), default=1)
    files = [
        {"path": file.path, "sets": use.sets, "dispatch": use.dispatch}
        for file, use in decoded.items()
        if use.sets
    ]
    verdict.need(
        "cpu",
        {"level": level, "required": required, "optional": optional, "files": files},
        f"a CPU with {', '.join(required)} (x86-64-v{level})" if required else "any x86-64 CPU",
        *[f"and uses {', '.join(optional)} with signs of run-time dispatch"] * bool(optional),
    )
