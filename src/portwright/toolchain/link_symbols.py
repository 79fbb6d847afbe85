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


def _stamp_and_keep(binary: Path, symbols: Path, folder: Path, name: str) -> Path:
    """Give a binary and its symbols the same ID, and move those to NAME/ID/NAME in `folder`."""
    if not _write_id(binary, bytes(ID_BYTES)):  # as when a linker script drops the note
        return symbols
    with binary.open("r+b") as stream:
        build_id = hashlib.file_digest(stream, "sha256").digest()[:ID_BYTES]
        for file in (binary, symbols):
            _write_id(file, build_id)
        with mmap(stream.fileno(), 0) as data:
            kept = folder / name / str(read_build_id(data)) / name
    kept.parent.mkdir(parents=True, exist_ok=True)
    return symbols.replace(kept)


def _has_output(file: Path) -> bool:
    """Tell a link from a call that only asked for the linker's version, or wrote to /dev/null."""
    return file.is_file() and file.stat().st_size > 0


class _Link:
    """One call of the linker. Its `scratch` file is for the symbols."""

    def __init__(self, tools: Path, folder: Path, args: Sequence[str], *, strips: bool) -> None:
        self.tools = tools
        self.folder = folder
        self.strips = strips
        self.scratch = folder / f"{os.getpid()}.tmp"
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
            return subprocess.call([self.tools / "ld.lld", *args])
        file = self.scratch.with_suffix(".rsp")
        quoted = (arg.replace("\\", "\\\\").replace('"', '\\"') for arg in args)
        file.write_bytes(os.fsencode("".join(f'"{arg}"\n' for arg in quoted)))
        return subprocess.call([self.tools / "ld.lld", f"@{file}"])

    def _objcopy(self, *args: str | Path) -> int:
        return subprocess.call([self.tools / "llvm-objcopy", *args])

    def for_linux(self) -> int:
        if not _RELOCATABLE.isdisjoint(self.args):
            return self.run()
        code = self.run(f"--build-id=0x{bytes(ID_BYTES).hex()}")
        if code or not _has_output(self.output):
            return code
        if self.output.stat().st_size > _LARGE_BYTES:
            code = self._objcopy("--only-keep-debug", self.output, self.scratch)
        else:
            self.scratch.write_bytes(self.output.read_bytes())
        if self.strips and not code:
            code = self._objcopy("--strip-all" if self.strips_all else "--strip-debug", self.output)
        if not code:
            _stamp_and_keep(self.output, self.scratch, self.folder, f"{self.output.name}.debug")
        return code

    def for_windows(self, seen_from: str) -> int:
        """`seen_from` is the current folder, as the PDB is to name it."""
        asked = [arg.partition("=")[2] for arg in self.args if arg.startswith(("--pdb=", "-pdb="))]
        # The project's own PDB is made as well. By default it lies beside the binary.
        own = Path(asked[-1] or self.output.with_suffix(".pdb")) if asked else None
        name = own.name if own else f"{self.output.stem}.pdb"
        code = self.run(
            f"--pdb={self.scratch}",
            f"-Xlink=-pdbaltpath:{name}",
            f"-Xlink=-pdbsourcepath:{seen_from}",
            # Without an option to strip, lld would drop the DWARF in favour of the PDB.
            "-s" if self.strips else "-Xlink=-debug:full,dwarf",
        )
        if code or not _has_output(self.scratch) or not _has_output(self.output):
            return code
        kept = _stamp_and_keep(self.output, self.scratch, self.folder, name)
        if own:
            own.write_bytes(kept.read_bytes())
        return 0


def main(tools: str, folder: str, home: str, binary_format: str, mode: str, *args: str) -> int:
    """Run one link. `args` are clang's, and the others come from `debug_info_flags`."""
    link = _Link(Path(tools), Path(folder), args, strips=mode == "strip")
    try:
        if binary_format == "ELF":
            return link.for_linux()
        inside = str(Path.cwd()).removeprefix(os.path.realpath(home))
        return link.for_windows("C:" + inside.replace("/", "\\"))
    finally:
        link.scratch.unlink(missing_ok=True)
        link.scratch.with_suffix(".rsp").unlink(missing_ok=True)
