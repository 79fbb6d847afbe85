"""Whether extension modules are for the Python that the wheel claims."""

from __future__ import annotations

import re
from functools import cache

from portwright.audit.loading import PYTHON, Loading
from portwright.audit.subject import Subject, is_module
from portwright.audit.verdict import Verdict
from portwright.formats.binary import Binary
from portwright.loader.clean_windows import PYTHON_DLL
from portwright.loader.faults import listing
from portwright.loader.files import File
from portwright.model.target import Python

_SUFFIX = re.compile(r"\.(?:cp|cpython-)3(\d+)(t?)[dm]*-")


@cache
def _stable_abi() -> dict[str, int]:
    """The minor version from which each symbol is in it."""
    import abi3info

    entries = {**abi3info.FUNCTIONS, **abi3info.DATAS}
    return {symbol.name: entry.added.minor for symbol, entry in entries.items()}


def _built_for(file: File, binary: Binary) -> list[tuple[Python, str]]:
    """Each sign that ties a binary to one Python."""
    dlls = ((PYTHON_DLL.fullmatch(need.name), need.name) for need in binary.needs)
    signs = [
        (Python(int(m[2]), bool(m[3])), f"needs {name}")
        for m, name in dlls
        if m and m[2] and m[1] == "3"
    ]
    if is_module(file) and (suffix := _SUFFIX.search(file.name)):
        python = Python(int(suffix[1]), bool(suffix[2]))
        signs.append((python, f"is named so that only Python {python} imports it"))
    return signs


def _check_version(subject: Subject, verdict: Verdict) -> None:
    tags = (
        "/".join(sorted({f"{t.interpreter}-{t.abi}" for t in subject.wheel.tags}))
        if subject.wheel
        else ""
    )
    claimed = [] if subject.is_abi3 else subject.pythons
    signs = {file: _built_for(file, binary) for file, binary in subject.fitting()}
    fits = {file: all(python in claimed for python, _ in own) for file, own in signs.items()}
    # A wheel may hold the same module for several Pythons, and each takes its own.
    copies: dict[str, list[File]] = {}
    for file in signs:
        copies.setdefault(
            file.path.removesuffix(file.name) + file.name.partition(".")[0], []
        ).append(file)
    for files in copies.values():
        if any(map(fits.get, files)) or (len(files) > 1 and not subject.pythons):
            continue
        sign = next(words for python, words in signs[files[0]] if python not in claimed)
        message = f"The wheel is tagged {tags}, but {files[0].name} {sign}."
        if subject.is_abi3:
            hint = "Define Py_LIMITED_API and link python3.dll, or tag the wheel for one Python."
            verdict.add("abi3-violation", "error", message, hint, files[0].path)
        else:
            hint = "Build it with the Python that the tag names, in a clean build folder."
            verdict.add("wrong-python", "error", message, hint, files[0].path)


def _check_stable_abi(loading: Loading, verdict: Verdict) -> None:
    subject = loading.subject
    oldest = subject.pythons[0].minor if subject.pythons else 2
    own = [binary.exports for _, binary in subject.fitting()]
    for file, binary in subject.fitting():
        used = {name for name in binary.imported if name.startswith(("Py", "_Py"))}
        used = {name for name in used if not any(name in exports for exports in own)}
        added = {name: _stable_abi().get(name) for name in sorted(used)}
        if outside := [name for name, minor in added.items() if minor is None]:
            message = f"{file.name} uses {listing(outside)}, which the stable ABI does not have."
            hint = "Define Py_LIMITED_API for every source file, or tag the wheel for one Python."
            verdict.add("abi3-violation", "error", message, hint, file.path)
        if newer := {name: minor for name, minor in added.items() if minor and minor > oldest}:
            needed = max(newer.values())
            message = (
                f"The wheel is tagged for Python 3.{oldest} and later, but {file.name} uses "
                f"{listing(list(newer))}, which the stable ABI has only from 3.{needed}."
            )
            hint = f"Tag it cp3{needed}-abi3, or set Py_LIMITED_API to 0x03{oldest:02X}0000."
            verdict.add("abi3-violation", "error", message, hint, file.path)


def check_python(loading: Loading, verdict: Verdict) -> None:
    subject = loading.subject
    if subject.wheel and not any(
        tag.interpreter[:2] not in ("cp", "py") for tag in subject.wheel.tags
    ):
        _check_version(subject, verdict)
    if subject.is_abi3:
        _check_stable_abi(loading, verdict)
    built = {python for pair in subject.fitting() for python, _ in _built_for(*pair)}
    if pythons := [str(python) for python in subject.pythons or sorted(built)]:
        words = f"{pythons[0]} or later" if subject.is_abi3 else " or ".join(pythons)
        verdict.need("python", words, f"{PYTHON} {words}")
