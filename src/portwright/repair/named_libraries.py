"""Finding the shared libraries that the `bundle-libraries` setting names."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.loader.clean_linux import libc_of
from portwright.loader.files import BinaryFile
from portwright.model.findings import Failure
from portwright.model.target import Target
from portwright.model.wording import join_words
from portwright.repair.plan import may_bundle

_SUFFIXES = {
    "PE": re.compile(r"(?i)\.dll$"),
    "ELF": re.compile(r"\.so(\.\d+)*$"),
    "Mach-O": re.compile(r"(\.\d+)*\.dylib$"),
}
_PLAIN_SUFFIXES = {"PE": ".dll", "ELF": ".so", "Mach-O": ".dylib"}
_WITH_VERSION = {"ELF": re.compile(r"\.so\.\d"), "Mach-O": re.compile(r"\.\d+\.dylib$")}
# The version and processor that libtool and OpenSSL put in a name, as in libssl-3-x64.dll.
_VERSION = re.compile(r"(-[\d.]+)+(-(x64|arm64))?$")


@dataclass(frozen=True)
class NamedLibrary:
    """A library that is loaded by name, so that no binary's tables show the need for it."""

    file: BinaryFile
    name: str
    """The name by which the loader knows it: its soname, or else its file's."""
    aliases: frozenset[str]
    """The names by which code may ask for it."""


def _bare(name: str) -> str:
    """Reduce libssl-3-x64.dll to ssl-3-x64, and libssl.so.3 or libssl.3.dylib to ssl."""
    for suffix in _SUFFIXES.values():
        name = suffix.sub("", name)
    return name.removeprefix("lib")


def _stem(name: str) -> str:
    """Reduce any system's name for a library to one word, such as ssl."""
    return _VERSION.sub("", _bare(name.lower()))


def _libraries_in(folder: Path, format_: str) -> list[Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in files if _SUFFIXES[format_].search(path.name) and path.is_file()]


def _matches(wanted: str, listed: Sequence[list[Path]], format_: str) -> Iterator[list[Path]]:
    """Yield each folder's files that a name may stand for, the closest kind of match first."""
    low = wanted.lower()
    for paths in listed:
        yield [path for path in paths if path.name.lower() == low]
    if format_ in _WITH_VERSION and _WITH_VERSION[format_].search(wanted):
        return  # another version has another ABI
    for paths in listed:
        same = [path for path in paths if _bare(path.name.lower()) == _bare(low)]
        # The link with no version is the one that a build would use.
        yield [path for path in same if path.suffix == ".so" or path.suffixes == [".dylib"]]
        yield same
    other_system = any(_SUFFIXES[other].search(wanted) for other in _SUFFIXES.keys() - {format_})
    if other_system or _stem(low) == _bare(low):
        for paths in listed:
            yield [path for path in paths if _stem(path.name) == _stem(low)]


def _aliases(wanted: str, name: str, format_: str) -> frozenset[str]:
    suffix = _PLAIN_SUFFIXES[format_]
    words = {_bare(wanted), _bare(name), _VERSION.sub("", _bare(name))}
    names = {start + word + end for word in words for start in ("", "lib") for end in ("", suffix)}
    names.add(name)
    return frozenset(map(str.lower, names) if format_ == "PE" else names)


def _not_found(wanted: str, listed: Sequence[list[Path]], target: Target) -> Failure:
    names = {_stem(path.name): path.name for paths in listed for path in paths}
    similar = [names[stem] for stem in difflib.get_close_matches(_stem(wanted), names)]
    hint = (
        "Name the conda-forge package that has it with --library, or its folder in the "
        "library-prefixes setting."
    )
    if similar:
        hint = f"Did you mean {join_words(similar, 'or')}? {hint}"
    message = (
        f"bundle-libraries names {wanted}, but the build has no such shared library for "
        f"{target.platform}."
    )
    return Failure("missing-library", message, hint, exit_code=1)


def _find(wanted: str, listed: Sequence[list[Path]], target: Target) -> NamedLibrary:
    format_ = target.spec.binary_format
    platform = target.platform_info
    for paths in _matches(wanted, listed, format_):
        found = {
            binary.soname or file.name: file
            for path in paths
            for file, binary in BinaryFile.at(path).slices
            if (binary.format, binary.machine) == (format_, platform.machine)
            and (format_ != "ELF" or libc_of(binary) in (None, platform.libc))
        }
        if len(found) > 1:
            message = f"In bundle-libraries, {wanted} could be {join_words(found, 'or')}."
            raise Failure("bad-setting", message, "Give the file's whole name.")
        for name, file in found.items():
            assert file.binary
            if not may_bundle(name, file.binary):
                message = f"bundle-libraries names {name}, which is never bundled."
                hint = "It belongs to the system, to Python or to a driver. Take it off the list."
                raise Failure("bad-setting", message, hint)
            file_name = Path(name).name
            return NamedLibrary(file, file_name, _aliases(wanted, file_name, format_))
    raise _not_found(wanted, listed, target)


def find_named_libraries(
    names: Sequence[str], folders: Sequence[Path], target: Target
) -> list[NamedLibrary]:
    """Find each library in `folders`, by any system's name for it. Raise Failure if that fails."""
    if not names:
        return []
    listed = [_libraries_in(folder, target.spec.binary_format) for folder in folders]
    found: dict[str, NamedLibrary] = {}
    for wanted in names:
        if re.search(r"[\\/]", wanted):
            message = f"bundle-libraries takes names, and {wanted} is a path."
            hint = "Give the file's name, and the folder above lib/ or bin/ in library-prefixes."
            raise Failure("bad-setting", message, hint)
        library = _find(wanted, listed, target)
        earlier = found.get(library.name, library)
        aliases = library.aliases | earlier.aliases
        found[library.name] = NamedLibrary(library.file, library.name, aliases)
    return list(found.values())
