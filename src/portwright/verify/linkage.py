"""Faults that Windows' loader refuses and Wine's lets pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from portwright.loader.clean_windows import absent_group
from portwright.loader.faults import distinct, link_fault, missing
from portwright.loader.files import File, OnDisk
from portwright.loader.windows import WindowsLoader
from portwright.model.findings import Finding
from portwright.runners.environment import Environment


def missing_dll(dll: str, needed_by: str, path: str | None) -> Finding:
    return missing(dll, needed_by, path, windows=True, here=False)


def check_linkage(env: Environment, files: OnDisk, roots: Iterable[File]) -> Iterator[Finding]:
    """`files` are those of site-packages. Unlike an audit, this has Python's own DLLs at hand."""
    base = OnDisk(env.base)
    pythons = (base.find(path.name, any_case=True) for path in env.base.glob("python*.dll"))
    loaded = {file.name.lower(): file for file in pythons if file}
    installed = {path.name.lower(): path for path in env.site_packages.rglob("*.[dD][lL][lL]")}

    def elsewhere(name: str, parent: File) -> File | None:
        if not (path := installed.get(name.lower())):
            return None
        return files.find(path.relative_to(env.site_packages).as_posix(), any_case=True)

    loader = WindowsLoader(files, loaded=loaded, elsewhere=elsewhere)
    for link, _ in distinct(map(loader.load, roots)):
        noticed = link.missing and absent_group(link.need.name) != "unhideable"
        if not link.delayed and not noticed and (finding := link_fault(link, here=False)):
            if link.file in loaded.values():
                hint = "For an abi3 wheel, use only the API of the oldest Python in its tag."
                finding = replace(finding, hint=hint)
            yield finding
