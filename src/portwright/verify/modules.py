"""List a wheel's packages, and tell who should have provided a module that is missing."""

from __future__ import annotations

import re
from pathlib import Path, PurePosixPath
from typing import Literal

from packaging.utils import canonicalize_name

from portwright.formats.wheel import Wheel

Owner = Literal["project", "dependency", "undeclared"]

# Folders and scripts of a source tree that find_packages() takes into a wheel by mistake.
_STRAY = re.compile(
    r"(unit|integration)?_?tests?(_\w+)?|testing|docs?|examples?|samples?|bench(marks?)?|scripts?"
    r"|tools|build|ci|setup|conftest|noxfile|versioneer"
)
# Modules of other projects whose names look private. Each is listed in its own wheel's RECORD.
_PRIVATE_ELSEWHERE = ("_cffi_backend", "_distutils_hack", "_pytest", "_yaml")
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".rs")
_DEFINES_MODULE = r"PyInit_{0}\b|_(MODULE|PLUGIN|INIT)\w*\(\s*{0}\b|pymodule\b[^{{]*\b{0}\b"


def packages(wheel: Wheel) -> list[str]:
    """List a wheel's top-level names, with each namespace replaced by the packages in it."""
    inits = (PurePosixPath(path) for path in wheel.installed if path.endswith("/__init__.py"))
    folders = {path.parent for path in inits if all(map(str.isidentifier, path.parent.parts))}
    outermost = sorted(".".join(f.parts) for f in folders if folders.isdisjoint(f.parents))
    names = []
    for top in wheel.top_level:
        in_namespace = [name for name in outermost if name.startswith(f"{top}.")]
        names += in_namespace or [top]
    return names


def namespace_modules(wheel: Wheel) -> list[str]:
    """List the public modules that lie directly in a top-level folder with no __init__.py.

    Importing such a folder runs no code, so it shows nothing by itself.
    """
    names = []
    for path in map(PurePosixPath, wheel.installed):
        folder = str(path.parent)
        is_namespace = folder in wheel.top_level and f"{folder}/__init__.py" not in wheel.installed
        is_public = path.stem.isidentifier() and not path.stem.startswith("_")
        is_wanted = not _STRAY.fullmatch(path.stem) and not is_stray(folder, wheel)
        if path.suffix == ".py" and is_namespace and is_public and is_wanted:
            names.append(f"{folder}.{path.stem}")
    return sorted(names)


def is_stray(name: str, wheel: Wheel) -> bool:
    """Return whether a package is the project's tests or the like, which users don't import."""
    top = name.partition(".")[0]
    has_others = any(not _STRAY.fullmatch(other) for other in wheel.top_level)
    return bool(_STRAY.fullmatch(top)) and has_others and canonicalize_name(top) != wheel.name


def _is_in_source(name: str, project: Path) -> bool:
    """Return whether the source tree has a top-level module of this name."""
    for folder in (project, *(child for child in project.iterdir() if child.is_dir())):
        if _STRAY.fullmatch(folder.name) and folder != project:
            continue
        # A package's own helper may be named after the library that it wraps.
        if folder != project and (folder / "__init__.py").exists():
            continue
        if any((folder / f"{name}{end}").exists() for end in ("/__init__.py", ".py", ".pyx")):
            return True
        # So may a file of bindings, which defines no module of that name.
        for source in filter(Path.is_file, (folder / f"{name}{end}" for end in _NATIVE_SOURCES)):
            if re.search(_DEFINES_MODULE.format(re.escape(name)).encode(), source.read_bytes()):
                return True
    return False


def owner_of(absent: str, wheel: Wheel, site_packages: Path, project: Path | None) -> Owner:
    """Tell who should have provided a missing module that is not in the standard library.

    `project` is the folder of the source, if it is available.
    """
    top, _, inner = absent.partition(".")
    if any(absent == name or absent.startswith(f"{name}.") for name in packages(wheel)):
        return "project"
    if inner:  # its parent was found: anyone may add to a namespace, but not to a package
        is_package = (site_packages / top / "__init__.py").exists()
        return "dependency" if is_package else "undeclared"
    if canonicalize_name(top) == wheel.name or (top[0] == "_" and top not in _PRIVATE_ELSEWHERE):
        return "project"
    return "project" if project and _is_in_source(top, project) else "undeclared"
