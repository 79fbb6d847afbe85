"""Checks which x86 instruction sets a package requires."""

from __future__ import annotations

from portwright.audit.package import AuditedPackage
from portwright.audit.results import AuditResults
from portwright.model.findings import Skipped
from portwright.model.wording import truncated_list

_ON_EVERY_CPU = 2
"""Windows 11 and RHEL 9 require this x86-64 level themselves."""


def check_cpu(package: AuditedPackage, results: AuditResults) -> None:
    """Warn of binaries that need a recent CPU, and record the instruction sets in use."""
    uses = {file: package.cpu_use.get(file) for file, _ in package.matching_binaries()}
    with_x86 = {file.path for file, use in uses.items() if use}
    if others := [file.name for file in uses if file.path not in with_x86]:
        results.skipped.append(
            Skipped(f"The instructions of {truncated_list(others)}", "It is not x86.")
        )
    decoded = {file: use for file, use in uses.items() if use}
    for file, use in decoded.items():
        if use.level > _ON_EVERY_CPU and not use.dispatch:
            results.add(
                "cpu-specific",
                "warning",
                f"{file.name} uses {', '.join(use.sets)}, with no sign of run-time dispatch. A CPU "
                "without one of them will stop it with an illegal instruction.",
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
    summary = [
        f"a CPU with {', '.join(required)} (x86-64-v{level})" if required else "any x86-64 CPU"
    ]
    if optional:
        summary.append(f"and uses {', '.join(optional)} with signs of run-time dispatch")
    details = {"level": level, "required": required, "optional": optional, "files": files}
    results.record_need("cpu", details, summary)
