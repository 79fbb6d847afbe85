"""Checks for file names that can't be unpacked on the package's platforms."""

from __future__ import annotations

from portwright.audit.package import AuditedPackage
from portwright.audit.results import AuditResults
from portwright.loader.windows_names import RENAME, check_windows_names, folders_of
from portwright.model.wording import truncated_list


def _may_be_for_windows(package: AuditedPackage) -> bool:
    if package.platforms and all(platform.system != "Windows" for platform in package.platforms):
        return False
    if package.kind not in ("archive", "folder"):
        return True
    # Programs for other systems may be only launchers, so libraries decide where there are any.
    libraries = {binary.format for _, binary in package.binaries() if not binary.is_program}
    formats = libraries or {binary.format for _, binary in package.binaries()}
    return not formats or "PE" in formats


def check_names(package: AuditedPackage, results: AuditResults) -> None:
    """Report names that no system can unpack, and those that Windows can't where it matters."""
    both = sorted(folders_of(package.names).intersection(package.names) - package.symlinks.keys())
    if both:
        message = (
            f"{truncated_list(both)} is both a file and a folder, so it can't be unpacked anywhere."
        )
        results.add("illegal-name", "error", message, RENAME, both[0])
    if _may_be_for_windows(package):
        results.findings += check_windows_names(
            {name: package.install_path(name) for name in package.names}
        )
