"""The description of a native binary in any format, and helpers for reading one safely."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Data = bytes | bytearray | mmap.mmap
Span = tuple[int, int]
"""An offset in the file, and a size."""
SignatureState = Literal["valid", "missing", "broken"]
MAX_ENTRIES = 2**21
"""The limit for any one table. The largest real libraries have a tenth as many symbols."""
_MAX_NAME = 2**16
_NAMES_PER_BATCH = 256
_MAX_NAME_BYTES = 2**28
_CHUNK = 2**18
_RELEASE_EVERY = 2**24
"""How many bytes of a mapped file are read before its pages are released."""


class CorruptBinaryError(Exception):
    """A binary's tables contradict each other or its length. The message says how."""


@dataclass(frozen=True)
class NeededLibrary:
    """A library that a binary asks the loader for: a PE import, DT_NEEDED or LC_LOAD_DYLIB."""

    name: str
    """In a Mach-O file this is a path, such as @rpath/libz.1.dylib."""
    symbols: frozenset[str] = frozenset()
    """In a PE or Mach-O file, the symbols that it must have. An ordinal is written #12."""
    versions: frozenset[str] = frozenset()
    """In an ELF file, the symbol versions that it must define."""
    delayed: bool = False
    weak: bool = False
    """In a Mach-O file: the library may be missing."""
    reexported: bool = False
    """In a Mach-O file: the library's exports count as the file's own."""

    @property
    def file_name(self) -> str:
        return self.name.rpartition("/")[2]


class GpuCode(NamedTuple):
    """One entry of a CUDA fatbin."""

    capability: int
    """86 for compute capability 8.6."""
    suffix: str
    """ "a" for code that runs only on this very capability, "f" for its family, or empty."""
    ptx: tuple[int, int] | None
    """The PTX version, or None for compiled code."""


@dataclass(frozen=True, eq=False)
class Binary:
    """What a loader needs to know about a program or a shared library."""

    format: Literal["PE", "ELF", "Mach-O"]
    machine: str
    is_program: bool = False
    needs: tuple[NeededLibrary, ...] = ()
    exports: frozenset[str] = frozenset()
    code: tuple[Span, ...] = ()
    constants: tuple[Span, ...] = ()
    fatbins: tuple[Span, ...] = ()
    names_in_strings: frozenset[str] = frozenset()
    """Libraries that its strings name, and that it may therefore load while it runs."""
    gpu_code: frozenset[GpuCode] = frozenset()
    openmp_registration: str | None = None
    """In LLVM's or Intel's OpenMP runtime, the name by which copies detect one another."""

    # PE only
    forwards: Mapping[str, str] = field(default_factory=dict)
    """Exports that are forwarded to another DLL, written DLL.SYMBOL."""
    portable: bool = False
    """It holds only resources or .NET bytecode, so its `machine` means nothing."""
    file_version: tuple[int, ...] = ()
    msvc: tuple[int, int] | None = None
    """The version of Microsoft's linker, if it was linked by that."""
    subsystem_version: tuple[int, int] = (0, 0)

    # ELF and Mach-O
    soname: str | None = None
    """In a Mach-O file, the install name."""
    rpath: tuple[str, ...] = ()
    undefined: Mapping[str, str | None] = field(default_factory=dict)
    """The symbols that are not weak and that any library of the process may define.

    In an ELF file, each has the library that its version names.
    """

    # ELF only
    runpath: tuple[str, ...] = ()
    interpreter: str | None = None
    versions: frozenset[str] = frozenset()
    executable_stack: bool = False
    has_ifuncs: bool = False

    # Mach-O only
    slices: tuple[Binary, ...] = ()
    """In a fat file, whose `machine` is "universal" and which has no tables of its own."""
    apple_system: str = "macOS"
    oldest_system: tuple[int, int] | None = None
    """The deployment target: the oldest version of `apple_system` that it was built for."""
    sdk: tuple[int, int] = (0, 0)
    """The version of the SDK that it was linked with, which decides how strict dyld is."""
    flat_namespace: bool = False
    """None of its imports names a library."""
    chained_fixups: bool = False
    signature: SignatureState = "missing"

    @property
    def imported(self) -> frozenset[str]:
        """The symbols that it takes from any library."""
        return frozenset(self.undefined).union(*(need.symbols for need in self.needs))


class BinaryReader:
    """Bounds-checked reads, so that no table can point outside the file or be endless."""

    def __init__(self, data: Data, order: str = "<") -> None:
        self.data = data
        self._order = order
        self._name_bytes = min(_MAX_NAME_BYTES, 16 * len(data))
        """The remaining budget for names. Overlapping tables could otherwise exhaust memory."""

    def require(self, offset: int, size: int, what: str) -> None:
        """Raise Corrupt unless a range is inside the file. `what` names it in the message."""
        if offset < 0 or offset + size > len(self.data):
            raise CorruptBinaryError(f"it ends before its {what} does")

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        """Read one record, whose `layout` is a struct format with no byte order."""
        layout = self._order + layout
        self.require(offset, struct.calcsize(layout), what)
        return struct.unpack_from(layout, self.data, offset)

    def table(self, layout: str, offset: int, count: int, what: str) -> Iterator[tuple[Any, ...]]:
        """Read `count` consecutive records."""
        layout = self._order + layout
        size = struct.calcsize(layout) * count
        if count > MAX_ENTRIES:
            raise CorruptBinaryError(f"its {what} has more than {MAX_ENTRIES:,} entries")
        self.require(offset, size, what)
        return struct.iter_unpack(layout, self.data[offset : offset + size])

    def names(self, offsets: Sequence[int]) -> list[str]:
        """Read NUL-terminated names, in batches because this is most of the work on a binary."""
        data = self.data
        found: list[str] = []
        for first in range(0, len(offsets), _NAMES_PER_BATCH):
            batch = offsets[first : first + _NAMES_PER_BATCH]
            if not 0 <= min(batch) <= max(batch) < len(data):
                raise CorruptBinaryError("a name in its tables lies outside it")
            ends = [data.find(b"\0", at, at + _MAX_NAME) for at in batch]
            # A Python string costs about 64 bytes besides its characters.
            self._name_bytes -= sum(ends) - sum(batch) + 64 * len(batch)
            if -1 in ends or self._name_bytes < 0:
                raise CorruptBinaryError("a name in its tables is not terminated")
            joined = b"\0".join([data[at:end] for at, end in zip(batch, ends, strict=True)])
            found += joined.decode("utf-8", "replace").split("\0")
        return found

    def name(self, offset: int) -> str:
        return self.names([offset])[0]


def release_pages(data: Data) -> None:
    """Release the memory of the pages of a mapped file that have been read."""
    if isinstance(data, mmap.mmap) and (advice := getattr(mmap, "MADV_DONTNEED", None)):
        data.madvise(advice)


def without_overlaps(spans: Iterable[Span]) -> Iterator[Span]:
    """Yield the spans in order, trimmed so that no byte is in two of them."""
    reached = 0
    for offset, size in sorted(spans):
        start = max(offset, reached)
        if start < offset + size:
            reached = offset + size
            yield start, reached - start


def read_chunks(data: Data, span: Span, overlap: int = 0) -> Iterator[bytes]:
    """Yield a span in chunks, so that reading a gigabyte takes a few megabytes of memory."""
    start, size = span
    end = min(start + size, len(data))
    for offset in range(start, end, _CHUNK):
        yield bytes(data[offset : min(offset + _CHUNK + overlap, end)])
        if (offset + _CHUNK - start) % _RELEASE_EVERY == 0:
            release_pages(data)
    release_pages(data)
