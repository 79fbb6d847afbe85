"""Changing the paths in a Mach-O file's load commands. Nothing else in the file moves."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from portwright.formats.binary import Data
from portwright.formats.macho_image import (
    LC_CODE_SIGNATURE,
    LC_ID_DYLIB,
    LC_RPATH,
    LIBRARY_COMMANDS,
    MachOImage,
    read_images,
)

_SIGNATURE_COMMAND_BYTES = 16
_COUNTS_OFFSET = 16  # of the header's number of commands, which their size follows


class NoHeaderRoomError(Exception):
    """The new load commands would overwrite the first section."""


@dataclass(frozen=True)
class PathChanges:
    """The changes to make in every slice of a file."""

    libraries: Mapping[str, str] = field(default_factory=dict)
    """By the present path of a library that it loads, the new one."""
    install_name: str | None = None
    dropped_rpaths: frozenset[str] = frozenset()
    added_rpaths: Sequence[str] = ()


def _command(image: MachOImage, kind: int, fields: bytes, path: str) -> bytes:
    """Make a command of some fields and then a path, padded to a whole number of words."""
    body = fields + path.encode() + b"\0"
    body += bytes(-len(body) % (8 if image.is_64_bit else 4))
    return struct.pack(f"{image.order}II", kind, 8 + len(body)) + body


def _new_commands(image: MachOImage, changes: PathChanges) -> Iterator[bytes]:
    rpaths = set[str]()
    for command in image.commands:
        old = bytes(image.data[command.at : command.at + command.size])
        path = None
        if command.kind == LC_RPATH:
            rpath = image.path_in(command)
            # Recent versions of dyld reject a file that has one path twice.
            if rpath in changes.dropped_rpaths or rpath in rpaths:
                continue
            rpaths.add(rpath)
        elif command.kind == LC_ID_DYLIB:
            path = changes.install_name
        elif command.kind in LIBRARY_COMMANDS:
            path = changes.libraries.get(image.path_in(command))
        if path is None or path == image.path_in(command):
            yield old
        else:
            yield _command(image, command.kind, old[8 : image.fields(command, 1)[0]], path)
    for rpath in changes.added_rpaths:
        if rpath not in rpaths:
            yield _command(image, LC_RPATH, struct.pack(f"{image.order}I", 12), rpath)


def header_patches(data: Data, changes: PathChanges, *, to_sign: bool) -> list[tuple[int, bytes]]:
    """Return the offsets and bytes to write for some changes, or nothing if they change nothing.

    With `to_sign`, room is left for the command of a signature.
    """
    patches = []
    for image in read_images(data):
        commands = list(_new_commands(image, changes))
        new = b"".join(commands)
        needed = len(new)
        if to_sign and not image.of_kind(LC_CODE_SIGNATURE):
            needed += _SIGNATURE_COMMAND_BYTES
        first = image.first_command
        starts = (section.span[0] for section in image.read_sections())
        if first + needed > min(starts, default=first + image.commands_size):
            raise NoHeaderRoomError
        if new != data[first : first + image.commands_size]:
            counts = struct.pack(f"{image.order}II", len(commands), len(new))
            patches.append((image.start + _COUNTS_OFFSET, counts))
            patches.append((first, new.ljust(image.commands_size, b"\0")))
    return patches
