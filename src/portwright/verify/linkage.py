"""Faults that Windows' loader refuses and Wine's lets pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from portwright.loader.clean_windows import absent_group, comes_with_python
from portwright.loader.export_faults import PYTHON_HINT
from portwright.loader.faults import distinct, link_fault, missing
from portwright.loader.files import File, OnDisk
from portwright.loader.windows import PYTHON, WindowsLoader
from portwright.model.findings import Finding
from portwright.pythons.venv import VirtualEnv


def missing_dll(dll: str, needed_by: str, path: str | None) -> Finding:
    return missing(dll, needed_by, path, windows=True, here=False)


def check_linkage(env: VirtualEnv, files: OnDisk, roots: Iterable[File]) -> Iterator[Finding]:
    """Find the imports of `roots` that Windows would not bind. `files` are those of site-packages.

    Python's own DLLs are at hand and are read. Wine's are not Windows', so lists stand for those.
    """
    base = OnDisk(env.base)
    pythons = (base.find(path.name, any_case=True) for path in env.base.glob("python*.dll"))
    loaded = {file.name.lower(): file for file in pythons if file}
    installed = {path.name.lower(): path for path in env.site_packages.rglob("*.[dD][lL][lL]")}

    def elsewhere(name: str, parent: File) -> File | None:
        if not (path := installed.get(name.lower())):
            return None
        return files.find(path.relative_to(env.site_packages).as_posix(), any_case=True)

    def supplier(name: str) -> str | None:
        return PYTHON if comes_with_python(name, env.target.python.minor) else None

    loader = WindowsLoader(files, loaded=loaded, supplier=supplier, elsewhere=elsewhere)
    for link, _ in distinct(map(loader.load, roots)):
        noticed = link.missing and absent_group(link.need.name) != "unhideable"
        if not link.delayed and not noticed and (finding := link_fault(link, here=False)):
            if link.file in loaded.values():
                finding = replace(finding, hint=PYTHON_HINT)
            yield finding
