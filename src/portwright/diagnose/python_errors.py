"""Explaining import failures that come from Python or NumPy, not from the loader."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from portwright.diagnose.interpreter import Interpreter
from portwright.formats.metadata import parse_metadata
from portwright.model.findings import Finding
from portwright.model.wording import truncated_list

_NUMPY_ABI = re.compile(
    r"compiled using NumPy 1\.x|_ARRAY_API not found|numpy\.(dtype|ndarray|ufunc) size changed"
    r"|numpy\._?core\.\w+ failed to import|compiled against (NumPy )?(C-)?(ABI|API) version"
)
_POSIX_ONLY = {
    "fcntl",
    "grp",
    "pwd",
    "resource",
    "termios",
    "syslog",
    "posix",
    "readline",
    "_curses",
}
_WINDOWS_ONLY = {"msvcrt", "winreg", "winsound", "_winapi", "nt"}


def _dist_info(path: str) -> Path | None:
    """Return the .dist-info folder whose RECORD lists a file."""
    for site in Path(path).parents:
        entry = Path(path).relative_to(site).as_posix().encode(errors="replace")
        for record in site.glob("*.dist-info/RECORD"):
            with suppress(OSError):
                if re.search(rb'(?m)^"?%s"?,' % re.escape(entry), record.read_bytes()):
                    return record.parent
    return None


def owning_distribution(path: str) -> str | None:
    """Return the name of the distribution that installed a file."""
    folder = _dist_info(path)
    return folder.name.partition("-")[0].replace("_", "-") if folder else None


def declared_requirement(path: str | None, module: str) -> str | None:
    """Return the requirement named like `module` of the distribution that installed `path`."""
    with suppress(OSError):
        if path and (folder := _dist_info(path)):
            requires = parse_metadata((folder / "METADATA").read_bytes()).requires
            for requirement in sorted(requires, key=lambda r: bool(r.marker)):
                if canonicalize_name(requirement.name) == canonicalize_name(module):
                    return f"{requirement.name}{requirement.specifier}"
    return None


def numpy_mismatch(text: str, numpy: str, path: str | None) -> Finding | None:
    """Report a module that was built for another NumPy, if the error's `text` shows that."""
    if not numpy[:1].isdecimal() or not _NUMPY_ABI.search(text):
        return None
    name = Path(path).name if path else "An extension module"
    owner = owning_distribution(path) if path else None
    package = owner or "the package"
    # numpy.ndarray grew from 80 or 88 bytes to 96, which Cython's size check reports.
    newer = re.search(r"API version|Expected (9[6-9]|\d{3}) from C header, got 8\d\b", text)
    old = re.search(r"NumPy 1\.x|_ARRAY_API|dtype size changed|ABI version 0x1", text)
    if not numpy.startswith("1.") and (old or not newer):
        message = f"{name} was built against NumPy 1, and can't run with NumPy {numpy}."
        hint = f'Upgrade {package}, or go back with `pip install "numpy<2"`.'
    else:
        message = f"{name} was built against a newer NumPy than {numpy}."
        hint = f"Run `pip install --upgrade numpy`, or use an older release of {package}."
    return Finding("numpy-abi", "error", message, hint, path)


def _files_for(name: str, folders: Sequence[str]) -> Iterator[Path]:
    """Yield the extension modules for a name, whichever Python they were built for."""
    *packages, last = name.split(".")
    for folder in folders:
        with suppress(OSError, ValueError):
            beside = Path(folder, *packages).absolute().iterdir()
            yield from sorted(
                p for p in beside if re.fullmatch(rf"{re.escape(last)}\.(.*\.)?(so|pyd)", p.name)
            )


def module_not_found(
    name: str, folders: Sequence[str], python: Interpreter, place: tuple[str, int] | None
) -> Finding:
    """Explain a ModuleNotFoundError. `place` is the file and line of the import."""
    path, line = place or (None, None)
    here = Path(name.partition(".")[0])
    if files := list(_files_for(name, folders)):
        if "." in name and here.is_dir() and not files[0].is_relative_to(here.absolute()):
            message = (
                f"The folder {here} here was imported in place of the package that has {name}."
            )
            return Finding(
                "source-shadows-wheel", "error", message, "Run it from another folder.", path, line
            )
        names = truncated_list([file.name for file in files])
        message = (
            f"{name} exists only as {names}, which {python} for {python.platform} does not import."
        )
        package = owning_distribution(str(files[0])) or "the package"
        hint = f"It was installed for another Python. Reinstall {package} with this one's pip."
        return Finding("wrong-python", "error", message, hint, files[0].as_posix())
    message = f"{python} at {python.executable} has no module {name}."
    hint = "Install the package that has it, or choose another interpreter with --python."
    if name in (_POSIX_ONLY if python.platform.startswith("win") else _WINDOWS_ONLY):
        message = f"Python has no module {name} on this system."
        hint = "The package that imports it doesn't support this system. Tell its maintainers."
    elif "." in name:
        hint = "Its package is installed, but is incomplete or another version. Reinstall it."
    return Finding("missing-module", "error", message, hint, path, line)
