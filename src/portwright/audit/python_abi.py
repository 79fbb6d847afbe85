"""Whether extension modules are for the Python that the wheel claims."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from packaging.tags import Tag

from portwright.audit.loading import Loading
from portwright.audit.subject import Subject, is_module
from portwright.audit.verdict import Verdict
from portwright.formats.binary import Binary
from portwright.loader import linux
from portwright.loader.clean_windows import PYTHON_DLL
from portwright.loader.files import File
from portwright.loader.windows import PYTHON
from portwright.model.findings import Skipped
from portwright.model.platform import Platform
from portwright.model.wording import listing

_SUFFIX = re.compile(r"\.(?:cp|cpython-)(\d)(\d+t?)[dm]*-([\w-]+)\.(pyd|so)$")
_TRIPLE = re.compile(r"(\w+)-linux-(gnu|musl)\w*")
_TRIPLE_MACHINES = {"aarch64": "arm64", "i386": "x86", "powerpc64le": "ppc64le"}


@cache
def _stable_abi() -> dict[str, int]:
    """The minor version from which each symbol is in it."""
    import abi3info

    entries = {**abi3info.FUNCTIONS, **abi3info.DATAS}
    return {symbol.name: entry.added.minor for symbol, entry in entries.items()}


def _oldest_minor(subject: Subject) -> int:
    return subject.pythons[0].minor if subject.pythons else 2


def breaks_stable_abi(subject: Subject, symbol: str) -> bool:
    """Whether importing a symbol from Python's DLL is reported as an abi3-violation."""
    if not subject.is_abi3:
        return False
    added = _stable_abi().get(symbol)
    return added is None or added > _oldest_minor(subject)


def _claimed(tags: frozenset[Tag]) -> list[str]:
    named = ((re.fullmatch(r"cp(\d)(\d+)", tag.interpreter), tag.abi) for tag in tags)
    found = {(int(m[1]), int(m[2]), "t" * abi.endswith("t")) for m, abi in named if m}
    return [f"{major}.{minor}{suffix}" for major, minor, suffix in sorted(found)]


def _built_for(file: File, binary: Binary) -> Iterator[tuple[str, str]]:
    """Each sign that ties a binary to one Python: its version, and the sign in words."""
    for need in binary.needs:
        if (dll := PYTHON_DLL.fullmatch(need.name)) and dll[2]:
            yield f"{dll[1]}.{dll[2]}{dll[3]}", f"needs {need.name}"
    if is_module(file) and (suffix := _SUFFIX.search(file.name)):
        version = f"{suffix[1]}.{suffix[2]}"
        yield version, f"is named so that only Python {version} imports it"


def _check_version(subject: Subject, tags: frozenset[Tag], verdict: Verdict) -> None:
    claimed = [] if subject.is_abi3 else _claimed(tags)
    # A wheel may hold the same module for several Pythons, and each takes its own.
    copies: dict[tuple[str, str], dict[File, list[str]]] = {}
    for file, binary in subject.fitting():
        wrong = [words for python, words in _built_for(file, binary) if python not in claimed]
        copies.setdefault((file.folder, file.name.partition(".")[0]), {})[file] = wrong
    for files in copies.values():
        if not all(files.values()) or (len(files) > 1 and not _claimed(tags)):
            continue
        file, wrong = next(iter(files.items()))
        named = "/".join(sorted({f"{tag.interpreter}-{tag.abi}" for tag in tags}))
        message = f"The wheel is tagged {named}, but {file.name} {wrong[0]}."
        if subject.is_abi3:
            hint = "Define Py_LIMITED_API and link python3.dll, or tag the wheel for one Python."
            verdict.add("abi3-violation", "error", message, hint, file.path)
        else:
            hint = "Build it with the Python that the tag names, in a clean build folder."
            verdict.add("wrong-python", "error", message, hint, file.path)


def _suffix_fits(name: str, binary: Binary) -> bool:
    if name.lower().endswith(".so" if binary.format == "PE" else ".pyd"):
        return False
    if not (suffix := _SUFFIX.search(name)):
        return True
    if triple := _TRIPLE.fullmatch(suffix[3]):
        return _TRIPLE_MACHINES.get(triple[1], triple[1]) == binary.machine
    platform = Platform.of_tag(suffix[3])
    return not platform or platform.machine == binary.machine


def _check_names(subject: Subject, verdict: Verdict) -> None:
    for file, binary in subject.fitting():
        entries = sorted(name for name in binary.exports if name.startswith("PyInit_"))
        if is_module(file) and not _suffix_fits(file.name, binary):
            message = f"{file.name} has the suffix of another platform, so Python won't import it."
            hint = "The build took the build machine's suffix. Set EXT_SUFFIX for the target."
            verdict.add("wrong-python", "error", message, hint, file.path)
        elif entries and not is_module(file) and _SUFFIX.search(file.name):
            message = f"{file.name} can't be imported by that name: it has {listing(entries)}."
            hint = "Give the file and its PyInit function the same name."
            verdict.add("no-entry-point", "warning", message, hint, file.path)


def _taken_from_python(loading: Loading, file: File, binary: Binary) -> set[str]:
    if binary.format == "PE":
        dlls = (need for need in binary.needs if PYTHON_DLL.fullmatch(need.name))
        return {symbol for need in dlls for symbol in need.symbols if symbol[0] != "#"}
    own = [library.exports for _, library in loading.subject.fitting()]
    used = (name for name in binary.undefined if name.startswith(("Py", "_Py")))
    return {name for name in used if not any(name in exports for exports in own)}


def _check_stable_abi(loading: Loading, verdict: Verdict) -> None:
    subject = loading.subject
    oldest = _oldest_minor(subject)
    # ELF doesn't say where a symbol comes from, and other libraries have names with Py too.
    open_ = (
        g for g in loading.graphs if any(not k.file and k.supplier != linux.SYSTEM for k in g.links)
    )
    unsure = {file for graph in open_ for file in graph.files}
    for file, binary in subject.fitting():
        added = {n: _stable_abi().get(n) for n in sorted(_taken_from_python(loading, file, binary))}
        outside = [name for name, minor in added.items() if minor is None]
        if outside and binary.format == "ELF" and file in unsure:
            reason = "They may come from a library that was not read."
            verdict.skipped.append(Skipped("Whether unknown Py symbols break abi3", reason))
        elif outside:
            message = f"{file.name} uses {listing(outside)}, which the stable ABI does not have."
            hint = "Define Py_LIMITED_API for every source file, or tag the wheel for one Python."
            verdict.add("abi3-violation", "error", message, hint, file.path)
        newer = {name: minor for name, minor in added.items() if minor and minor > oldest}
        if newer and not (binary.format == "ELF" and file in unsure and outside):
            needed = max(newer.values())
            message = (
                f"The wheel is tagged for Python 3.{oldest} and later, but {file.name} uses "
                f"{listing(list(newer))}, which the stable ABI has only from 3.{needed}."
            )
            hint = f"Tag it cp3{needed}-abi3, or set Py_LIMITED_API to 0x03{oldest:02X}0000."
            verdict.add("abi3-violation", "error", message, hint, file.path)


def check_python(loading: Loading, verdict: Verdict) -> None:
    subject = loading.subject
    tags = subject.wheel.tags if subject.wheel else frozenset()
    if tags and all(tag.interpreter.startswith(("cp", "py")) for tag in tags):
        _check_version(subject, tags, verdict)
    _check_names(subject, verdict)
    if subject.is_abi3:
        _check_stable_abi(loading, verdict)
    built = {python for pair in subject.fitting() for python, _ in _built_for(*pair)}
    if pythons := _claimed(tags) or sorted(built):
        words = f"{pythons[0]} or later" if subject.is_abi3 else " or ".join(pythons)
        verdict.need("python", words, f"{PYTHON} {words}")
