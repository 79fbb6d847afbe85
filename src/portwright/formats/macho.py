"""macOS programs, libraries and bundles, read as dyld reads them.

The tests compare this with llvm-objdump and llvm-nm. macholib and LIEF are not used here because
each takes over a gigabyte of memory for the exports of PyTorch's main library.
"""

from __future__ import annotations

from collections.abc import Iterator

from portwright.formats.binary import Binary, CorruptBinaryError, Data, NeededLibrary
from portwright.formats.macho_image import (
    LC_DYLD_CHAINED_FIXUPS,
    LC_ID_DYLIB,
    LC_LOAD_WEAK_DYLIB,
    LC_REEXPORT_DYLIB,
    LC_RPATH,
    LIBRARY_COMMANDS,
    LoadCommand,
    MachOImage,
    read_images,
)
from portwright.formats.macho_signature import check_signature
from portwright.formats.macho_symbols import read_exports, read_imports

_MH_EXECUTE, _MH_DYLIB, _MH_BUNDLE = 2, 6, 8
# Object files, core dumps, linker stubs, debug information, kernel extensions and the like.
_NOT_LOADED = (1, 3, 4, 5, 7, 9, 10, 11, 12, 13, 14)
_MH_TWOLEVEL = 0x80
_WEAK_LOOKUP = -3
_LC_BUILD_VERSION = 0x32
_VERSION_MIN = {0x24: "macOS", 0x25: "iOS", 0x2F: "tvOS", 0x30: "watchOS"}
_PLATFORMS = {
    1: "macOS",
    2: "iOS",
    3: "tvOS",
    4: "watchOS",
    6: "Mac Catalyst",
    7: "iOS Simulator",
    8: "tvOS Simulator",
    9: "watchOS Simulator",
    11: "visionOS",
    12: "visionOS Simulator",
}
_S_ATTR_PURE_INSTRUCTIONS = 0x80000000
# From macOS 15, a library's command may have this in place of its time stamp, and then flags.
_DYLIB_USE_MARKER = 0x1A741800
_DYLIB_USE_WEAK_LINK, _DYLIB_USE_REEXPORT = 1, 2


def _version(packed: int) -> tuple[int, int]:
    return packed >> 16, packed >> 8 & 0xFF


def _platforms(image: MachOImage) -> Iterator[tuple[str, tuple[int, int], tuple[int, int]]]:
    """Yield each system that an image is for, with its oldest version and that of the SDK."""
    for command in image.of_kind(_LC_BUILD_VERSION, *_VERSION_MIN):
        if command.kind == _LC_BUILD_VERSION:
            number, oldest, sdk = image.fields(command, 3)
            name = _PLATFORMS.get(number, f"Apple's platform {number}")
        else:
            name = _VERSION_MIN[command.kind]
            oldest, sdk = image.fields(command, 2)
        # Old tools know macOS 11 as 10.16.
        is_eleven = (name, _version(oldest)) == ("macOS", (10, 16))
        yield name, (11, 0) if is_eleven else _version(oldest), _version(sdk)


def _needed(image: MachOImage, command: LoadCommand, symbols: set[str]) -> NeededLibrary:
    _, marker, _, _ = image.fields(command, 4)
    flags = image.fields(command, 5)[4] if marker == _DYLIB_USE_MARKER else 0
    return NeededLibrary(
        image.path_in(command),
        frozenset(symbols),
        weak=command.kind == LC_LOAD_WEAK_DYLIB or bool(flags & _DYLIB_USE_WEAK_LINK),
        reexported=command.kind == LC_REEXPORT_DYLIB or bool(flags & _DYLIB_USE_REEXPORT),
    )


def _read_image(image: MachOImage) -> Binary:
    if image.file_type not in (_MH_EXECUTE, _MH_DYLIB, _MH_BUNDLE):
        raise CorruptBinaryError("its header is of an unknown kind")
    sections = image.read_sections()
    libraries = image.of_kind(*LIBRARY_COMMANDS)
    exports = read_exports(image)
    is_two_level = bool(image.flags & _MH_TWOLEVEL)
    by_library = [set[str]() for _ in libraries]
    anywhere = set[str]()
    for name, ordinal, weak in read_imports(image):
        if is_two_level and not _WEAK_LOOKUP <= ordinal <= len(libraries):
            raise CorruptBinaryError("it imports a symbol from a library that it doesn't name")
        if weak:
            continue
        if is_two_level and ordinal > 0:
            by_library[ordinal - 1].add(name)
        elif name not in exports and (ordinal or not is_two_level):
            # Old linkers leave every ordinal of a flat image at 0, which otherwise means itself.
            anywhere.add(name)
    platforms = {name: (oldest, sdk) for name, oldest, sdk in _platforms(image)}
    # A library for both macOS and Mac Catalyst names the two. A very old one names none.
    system = "macOS" if "macOS" in platforms else next(iter(platforms), "macOS")
    oldest, sdk = platforms.get(system, (None, (0, 0)))
    return Binary(
        "Mach-O",
        image.machine,
        is_program=image.file_type == _MH_EXECUTE,
        needs=tuple(_needed(image, *pair) for pair in zip(libraries, by_library, strict=True)),
        exports=exports,
        code=tuple(s.span for s in sections if s.flags & _S_ATTR_PURE_INSTRUCTIONS),
        soname=next(map(image.path_in, image.of_kind(LC_ID_DYLIB)), None),
        rpath=tuple(map(image.path_in, image.of_kind(LC_RPATH))),
        undefined=dict.fromkeys(sorted(anywhere)),
        apple_system=system,
        oldest_system=oldest,
        sdk=sdk,
        flat_namespace=not is_two_level,
        chained_fixups=bool(image.of_kind(LC_DYLD_CHAINED_FIXUPS)),
        signature=check_signature(image),
    )


def read_mach_o(data: Data) -> list[Binary]:
    """Read each slice of a Mach-O file, except those that dyld never loads, such as objects."""
    return [_read_image(each) for each in read_images(data) if each.file_type not in _NOT_LOADED]
