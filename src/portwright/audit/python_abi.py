"""Checks that extension modules are for the Python that the wheel is tagged for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from packaging.tags import Tag

from portwright.audit.package import AuditedPackage, is_extension_module
from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.formats.binary import Binary
from portwright.loader import linux, macos
from portwright.loader.clean_linux import libc_of
from portwright.loader.clean_macos import PYTHON_LIBRARY
from portwright.loader.clean_windows import PYTHON_DLL
from portwright.loader.exports import only_in_other_pythons
from portwright.loader.files import BinaryFile
from portwright.loader.windows import PYTHON
from portwright.model.findings import Skipped
from portwright.model.platform import Platform
from portwright.model.wording import truncated_list

# As in .cp312-win_amd64.pyd or .cpython-312-x86_64-linux-gnu.so. The groups are the major version,
# the minor version, and the platform.
_SUFFIX = re.compile(r"\.(?:cp|cpython-)(\d)(\d+t?)[dm]*-([\w-]+)\.(pyd|so)$")
_TRIPLE = re.compile(r"(\w+)-linux-(gnu|musl)\w*")
# CPython's triples name these processors otherwise than wheel tags do.
_TRIPLE_ARCHES = {"i386": "i686", "powerpc64le": "ppc64le", "powerpc64": "ppc64"}
_SYSTEMS = (linux.SYSTEM, macos.SYSTEM)
_FIRST_COMPARED_ON_MACOS = 10
"""The oldest Python whose list of exports was compared with a build for macOS."""
_FIRST_WITH_MUSL_SUFFIX = 11
"""Before Python 3.11, the suffix said "gnu" on musl too."""


@cache
def _stable_abi() -> dict[str, int]:
    """Return the minor version in which each symbol joined the stable ABI."""
    import abi3info  # slow to import, and needed only for abi3 wheels

    entries = {**abi3info.FUNCTIONS, **abi3info.DATAS}
    return {symbol.name: entry.added.minor for symbol, entry in entries.items()}


def _oldest_minor(package: AuditedPackage) -> int:
    return package.pythons[0].minor if package.pythons else 2


def breaks_stable_abi(package: AuditedPackage, symbol: str) -> bool:
    """Return whether importing a symbol from Python's DLL is reported as an abi3-violation."""
    if not package.is_abi3:
        return False
    added = _stable_abi().get(symbol)
    return added is None or added > _oldest_minor(package)


def _tagged_pythons(tags: frozenset[Tag]) -> list[str]:
    """Return the versions of CPython that tags name, such as "3.13t", oldest first."""
    found = set()
    for tag in tags:
        if match := re.fullmatch(r"cp(\d)(\d+)", tag.interpreter):
            found.add((int(match[1]), int(match[2]), "t" if tag.abi.endswith("t") else ""))
    return [f"{major}.{minor}{suffix}" for major, minor, suffix in sorted(found)]


def _built_for(file: BinaryFile, binary: Binary) -> Iterator[tuple[str, str]]:
    """Yield each version of Python that a binary is tied to, with a description of the tie."""
    for need in binary.needs:
        if (dll := PYTHON_DLL.fullmatch(need.name)) and dll[2]:
            yield f"{dll[1]}.{dll[2]}{dll[3]}", f"needs {need.name}"
    if is_extension_module(file) and (suffix := _SUFFIX.search(file.name)):
        version = f"{suffix[1]}.{suffix[2]}"
        yield version, f"is named so that only Python {version} imports it"


def _check_version(package: AuditedPackage, tags: frozenset[Tag], results: AuditResults) -> None:
    """Report binaries that are tied to another Python than the wheel is tagged for."""
    claimed = [] if package.is_abi3 else _tagged_pythons(tags)
    # A wheel may hold the same module for several Pythons, and each takes its own.
    copies: dict[tuple[str, str], dict[BinaryFile, list[str]]] = {}
    for file, binary in package.matching_binaries():
        wrong = [words for python, words in _built_for(file, binary) if python not in claimed]
        copies.setdefault((file.folder, file.name.partition(".")[0]), {})[file] = wrong
    for files in copies.values():
        if not all(files.values()) or (len(files) > 1 and not _tagged_pythons(tags)):
            continue
        file, wrong = next(iter(files.items()))
        named = "/".join(sorted({f"{tag.interpreter}-{tag.abi}" for tag in tags}))
        message = f"The wheel is tagged {named}, but {file.name} {wrong[0]}."
        if package.is_abi3:
            linking = " and link python3.dll" if file.is_pe else ""
            hint = f"Define Py_LIMITED_API{linking}, or tag the wheel for one Python."
            results.add("abi3-violation", "error", message, hint, file.path)
        else:
            hint = "Build it with the Python that the tag names, in a clean build folder."
            results.add("wrong-python", "error", message, hint, file.path)


def _suffix_fits(package: AuditedPackage, name: str, binary: Binary) -> bool:
    """Return whether a module's file suffix is that of the platform it was built for."""
    if name.lower().endswith(".so" if binary.format == "PE" else ".pyd"):
        return False
    if not (suffix := _SUFFIX.search(name)):
        return True
    if triple := _TRIPLE.fullmatch(suffix[3]):
        arch = _TRIPLE_ARCHES.get(triple[1], triple[1])
        if binary.format != "ELF" or Platform("Linux", arch).machine != binary.machine:
            return False
        claimed = (platform.libc for platform in package.platforms if platform.version)
        libc = libc_of(binary) or next(claimed, None)
        if triple[2] == "musl":
            return libc != "glibc"
        return libc != "musl" or int(suffix[2].rstrip("t")) < _FIRST_WITH_MUSL_SUFFIX
    if suffix[3] == "darwin":
        return binary.format == "Mach-O"
    platform = Platform.of_tag(suffix[3])
    return not platform or platform.machine == binary.machine


def _check_names(package: AuditedPackage, results: AuditResults) -> None:
    """Report modules that Python would not import under their file names."""
    for file, binary in package.matching_binaries():
        entries = sorted(name for name in binary.exports if name.startswith("PyInit_"))
        if is_extension_module(file) and not _suffix_fits(package, file.name, binary):
            message = f"{file.name} has the suffix of another platform, so Python won't import it."
            hint = "The build took the build machine's suffix. Set EXT_SUFFIX for the target."
            results.add("wrong-python", "error", message, hint, file.path)
        elif entries and not is_extension_module(file) and _SUFFIX.search(file.name):
            message = (
                f"{file.name} can't be imported by that name: it has {truncated_list(entries)}."
            )
            hint = "Give the file and its PyInit function the same name."
            results.add("no-entry-point", "warning", message, hint, file.path)


def _taken_from_python(simulation: LoadSimulation, file: BinaryFile, binary: Binary) -> set[str]:
    """Return the symbols that a binary imports from Python."""
    if binary.format == "PE":
        dlls = (need for need in binary.needs if PYTHON_DLL.fullmatch(need.name))
        return {symbol for need in dlls for symbol in need.symbols if symbol[0] != "#"}
    own = [library.exports for _, library in simulation.package.matching_binaries()]
    used = (name for name in binary.undefined if name.startswith(("Py", "_Py")))
    linked = (need.symbols for need in binary.needs if PYTHON_LIBRARY.search(need.name))
    return {name for name in used if not any(name in exports for exports in own)}.union(*linked)


def _check_stable_abi(simulation: LoadSimulation, results: AuditResults) -> None:
    """Report imports that are outside the stable ABI, or newer than the wheel's tag."""
    package = simulation.package
    oldest = _oldest_minor(package)
    # Only PE says which symbols are Python's, and other libraries have names with Py too.
    unsure = set[BinaryFile]()
    for graph in simulation.graphs:
        if any(not edge.file and edge.supplier not in _SYSTEMS for edge in graph.edges):
            unsure.update(graph.files)
    for file, binary in package.matching_binaries():
        added = {
            n: _stable_abi().get(n) for n in sorted(_taken_from_python(simulation, file, binary))
        }
        outside = [name for name, minor in added.items() if minor is None]
        if outside and not file.is_pe and file in unsure:
            reason = "They may come from a library that was not read."
            results.skipped.append(Skipped("Whether unknown Py symbols break abi3", reason))
        elif outside:
            message = (
                f"{file.name} uses {truncated_list(outside)}, which the stable ABI does not have."
            )
            hint = "Define Py_LIMITED_API for every source file, or tag the wheel for one Python."
            results.add("abi3-violation", "error", message, hint, file.path)
        newer = {name: minor for name, minor in added.items() if minor and minor > oldest}
        if newer and (file.is_pe or file not in unsure or not outside):
            needed = max(newer.values())
            message = (
                f"The wheel is tagged for Python 3.{oldest} and later, but {file.name} uses "
                f"{truncated_list(list(newer))}, which the stable ABI has only from 3.{needed}."
            )
            hint = f"Tag it cp3{needed}-abi3, or set Py_LIMITED_API to 0x03{oldest:02X}0000."
            results.add("abi3-violation", "error", message, hint, file.path)


def _check_mach_o_symbols(simulation: LoadSimulation, version: str, results: AuditResults) -> None:
    """Report imports that only other versions of Python have. PE's are checked by their DLL."""
    for file, binary in simulation.package.matching_binaries("Mach-O"):
        if any(python != version for python, _ in _built_for(file, binary)):
            continue  # its name keeps this Python from importing it
        used = _taken_from_python(simulation, file, binary)
        if absent := only_in_other_pythons(used, version.replace(".", "")):
            message = f"{file.name} uses {truncated_list(absent)}, which Python {version} lacks."
            hint = "Build it with the headers of the Python that the tag names."
            results.add("missing-symbol", "error", message, hint, file.path)


def check_python(simulation: LoadSimulation, results: AuditResults) -> None:
    """Check extension modules against the wheel's tags, and record the Python that is needed."""
    package = simulation.package
    tags = package.wheel.tags if package.wheel else frozenset()
    if tags and all(tag.interpreter.startswith(("cp", "py")) for tag in tags):
        _check_version(package, tags, results)
    _check_names(package, results)
    if package.is_abi3:
        _check_stable_abi(simulation, results)
    elif len(package.pythons) == 1 and package.pythons[0].minor >= _FIRST_COMPARED_ON_MACOS:
        _check_mach_o_symbols(simulation, _tagged_pythons(tags)[-1], results)
    built = {python for pair in package.matching_binaries() for python, _ in _built_for(*pair)}
    if pythons := _tagged_pythons(tags) or sorted(built):
        words = f"{pythons[0]} or later" if package.is_abi3 else " or ".join(pythons)
        results.record_need("python", words, [f"{PYTHON} {words}"])
