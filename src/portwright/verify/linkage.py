"""Find the unresolved imports that Windows' loader rejects and Wine's accepts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from portwright.loader.clean_windows import absent_group, comes_with_python
from portwright.loader.export_findings import PYTHON_HINT
from portwright.loader.files import BinaryFile, DiskFiles
from portwright.loader.findings import distinct_failures, edge_finding, missing_library
from portwright.loader.windows import PYTHON, WindowsLoader
from portwright.model.findings import Finding
from portwright.pythons.venv import VirtualEnv


def missing_dll(dll: str, needed_by: str, path: str | None) -> Finding:
    """Make the finding for a DLL that was not found."""
    return missing_library(dll, needed_by, path, windows=True, on_this_machine=False)


def check_linkage(
    venv: VirtualEnv, files: DiskFiles, roots: Iterable[BinaryFile]
) -> Iterator[Finding]:
    """Find the imports of `roots` that Windows would not bind. `files` are those of site-packages.

    Python's own DLLs are read. Wine's differ from Windows', so lists of exports are used for those.
    """
    base = DiskFiles(venv.base)
    pythons = (base.find(path.name, any_case=True) for path in venv.base.glob("python*.dll"))
    loaded = {file.name.lower(): file for file in pythons if file}
    installed = {path.name.lower(): path for path in venv.site_packages.rglob("*.[dD][lL][lL]")}

    def elsewhere(name: str, parent: BinaryFile) -> BinaryFile | None:
        path = installed.get(name.lower())
        if not path:
            return None
        return files.find(path.relative_to(venv.site_packages).as_posix(), any_case=True)

    def supplier(name: str) -> str | None:
        return PYTHON if comes_with_python(name, venv.target.python.minor) else None

    loader = WindowsLoader(files, loaded=loaded, supplier=supplier, elsewhere=elsewhere)
    for link, _ in distinct_failures(map(loader.load, roots)):
        # Wine itself reports a missing DLL, unless it is one that can't be hidden from Wine.
        noticed = link.missing and absent_group(link.need.name) != "unhideable"
        if (
            not link.delayed
            and not noticed
            and (finding := edge_finding(link, on_this_machine=False))
        ):
            if link.file in loaded.values():
                finding = replace(finding, hint=PYTHON_HINT)
            yield finding
