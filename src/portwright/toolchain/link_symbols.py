"""The linker that clang calls in a build. `main` is run as a program.

It links with debug information, saves that in a folder of symbols, and leaves a stripped binary.
Doing so at the link makes it independent of how a build system strips, renames and packs its files.

A linker's own build ID is a hash of the debug information too, which names temporary folders. The
ID is therefore replaced by a hash of the finished binary, which keeps the build reproducible.
"""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
from collections.abc import Sequence
from itertools import pairwise
from mmap import mmap
from pathlib import Path

from portwright.formats.build_id import ID_BYTES, build_id_offset, read_build_id

_STRIP_ALL = {"-s", "--strip-all", "-strip-all"}
_STRIP_DEBUG = {"-S", "--strip-debug", "-strip-debug"}
_RELOCATABLE = {"-r", "--relocatable", "-relocatable"}
_LARGE_BYTES = 2**23
"""Above this size, it pays to leave the code out of an ELF file's symbols."""


def _write_id(file: Path, build_id: bytes) -> bool:
    """Overwrite a file's ID, and return whether it had one."""
    with file.open("r+b") as stream, mmap(stream.fileno(), 0) as data:
        offset = build_id_offset(data)
        if offset is not None:
            data[offset : offset + ID_BYTES] = build_id
        return offset is not None


def _stamp_and_keep(binary: Path, symbols: Path, name: str) -> Path:
    """Give a binary and its symbols the same ID, and move those down to NAME/ID/NAME."""
    if not _write_id(binary, bytes(ID_BYTES)):  # as when a linker script drops the note
        return symbols
    with binary.open("r+b") as stream:
        build_id = hashlib.file_digest(stream, "sha256").digest()[:ID_BYTES]
        for file in (binary, symbols):
            _write_id(file, build_id)
        with mmap(stream.fileno(), 0) as data:
            kept = symbols.parent / name / str(read_build_id(data)) / name
    kept.parent.mkdir(parents=True, exist_ok=True)
    return symbols.replace(kept)


def _has_output(file: Path) -> bool:
    """Tell a link from a call that only asked for the linker's version, or wrote to /dev/null."""
    return file.is_file() and file.stat().st_size > 0


def _is_elf(file: Path) -> bool:
    """Tell a binary from the bare code that --oformat=binary gives."""
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def _pdb_options(name: str, seen_from: str) -> list[str]:
    """Return lld-link's options that keep this machine's folders and time out of a binary."""
    return [f"-pdbaltpath:{name}", f"-pdbsourcepath:{seen_from}", "-timestamp:0"]


def _keep_pdb(binary: Path, pdb: Path, name: str, own: Path | None) -> None:
    """Keep a link's PDB. `own` is where the project wants it as well."""
    if _has_output(pdb) and _has_output(binary):
        kept = _stamp_and_keep(binary, pdb, name)
        if own:
            own.write_bytes(kept.read_bytes())


def _link_as_microsoft(linker: Path, scratch: Path, args: Sequence[str], seen_from: str) -> int:
    """Run lld-link, for MSVC's ABI."""
    from portwright.toolchain.args.windows_cmdline import expand_response_files  # slow

    given = (arg[1:].partition(":") for arg in expand_response_files(args, Path) if arg[:1] in "-/")
    options = {name.lower(): value for name, _, value in given}
    if "out" not in options:
        return subprocess.call([linker, *args])
    output = Path(options["out"])
    own = None
    if options.get("debug", "none").lower() != "none":
        own = Path(options.get("pdb") or output.with_suffix(".pdb"))
    name = own.name if own else f"{output.stem}.pdb"
    defaults = [] if own else ["-opt:ref,icf"]  # which -debug would turn off
    more = ["-debug:full,nodwarf,nosymtab", f"-pdb:{scratch}", *_pdb_options(name, seen_from)]
    code = subprocess.call([linker, *defaults, *args, *more])
    if not code:
        _keep_pdb(output, scratch, name, own)
    return code


class _GnuLink:
    """One call of ld.lld."""

    def __init__(self, linker: Path, scratch: Path, args: Sequence[str], *, strips: bool) -> None:
        self.linker = linker
        self.scratch = scratch
        self.strips = strips
        self.has_response_file = len(args) == 1 and args[0].startswith("@")
        if self.has_response_file:  # clang puts a command that is too long into a file
            args = shlex.split(os.fsdecode(Path(args[0][1:]).read_bytes()))
        self.strips_all = not _STRIP_ALL.isdisjoint(args)
        self.args = [arg for arg in args if arg not in _STRIP_ALL and arg not in _STRIP_DEBUG]
        outputs = [value for option, value in pairwise(args) if option == "-o"]
        self.output = Path(outputs[-1] if outputs else os.devnull)

    def run(self, *more: str) -> int:
        args = [*self.args, *more]
        if not self.has_response_file:
            return subprocess.call([self.linker, *args])
        file = self.scratch.with_suffix(".rsp")
        quoted = (arg.replace("\\", "\\\\").replace('"', '\\"') for arg in args)
        file.write_bytes(os.fsencode("".join(f'"{arg}"\n' for arg in quoted)))
        return subprocess.call([self.linker, f"@{file}"])

    def _objcopy(self, *args: str | Path) -> int:
        return subprocess.call([self.linker.with_name("llvm-objcopy"), *args])

    def for_linux(self) -> int:
        if not _RELOCATABLE.isdisjoint(self.args):
            return self.run()
        code = self.run(f"--build-id=0x{bytes(ID_BYTES).hex()}")
        if code or not _has_output(self.output) or not _is_elf(self.output):
            return code
        if self.output.stat().st_size > _LARGE_BYTES:
            code = self._objcopy("--only-keep-debug", self.output, self.scratch)
        else:
            self.scratch.write_bytes(self.output.read_bytes())
        if self.strips and not code:
            code = self._objcopy("--strip-all" if self.strips_all else "--strip-debug", self.output)
        if not code:
            _stamp_and_keep(self.output, self.scratch, f"{self.output.name}.debug")
        return code

    def for_windows(self, seen_from: str) -> int:
        asked = [arg.partition("=")[2] for arg in self.args if arg.startswith(("--pdb=", "-pdb="))]
        own = Path(asked[-1] or self.output.with_suffix(".pdb")) if asked else None
        name = own.name if own else f"{self.output.stem}.pdb"
        code = self.run(
            f"--pdb={self.scratch}",
            *(f"-Xlink={option}" for option in _pdb_options(name, seen_from)),
            # Without an option to strip, lld would drop the DWARF in favour of the PDB.
            "-s" if self.strips else "-Xlink=-debug:full,dwarf",
        )
        if not code:
            _keep_pdb(self.output, self.scratch, name, own)
        return code


def main(linker: str, folder: str, home: str, binary_format: str, mode: str, *args: str) -> int:
    """Run one link. `args` are the linker's, and the others come from `debug_info_flags`."""
    scratch = Path(folder, f"{os.getpid()}.tmp")
    # Objects name their sources from the current folder, and the PDB shows that as on drive C:.
    seen_from = "C:" + str(Path.cwd()).removeprefix(os.path.realpath(home)).replace("/", "\\")
    try:
        if linker.endswith("lld-link"):
            return _link_as_microsoft(Path(linker), scratch, args, seen_from)
        link = _GnuLink(Path(linker), scratch, args, strips=mode == "strip")
        return link.for_linux() if binary_format == "ELF" else link.for_windows(seen_from)
    finally:
        scratch.unlink(missing_ok=True)
        scratch.with_suffix(".rsp").unlink(missing_ok=True)
