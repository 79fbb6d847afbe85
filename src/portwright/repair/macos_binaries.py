"""Rewriting a Mach-O file's paths, and signing it again.

repairwheel signs, since it is pure Python and so needs no download on any machine.
"""

from __future__ import annotations

from pathlib import Path

from portwright.formats.binary import CorruptBinaryError
from portwright.formats.macho_edit import NoHeaderRoomError, PathChanges, header_patches
from portwright.formats.native import map_file
from portwright.loader.files import BinaryFile
from portwright.model.findings import Failure


def _cannot_sign(path: Path, cause: object) -> Failure:
    message = f"{path.name} could not be signed: {cause}."
    hint = "Link it again, or repair the wheel with delocate on a Mac."
    return Failure("repair-failed", message, hint, exit_code=1)


def _sign(path: Path) -> None:
    """Give every slice an ad hoc signature, which depends only on the file's name and bytes."""
    from repairwheel.macos.machosign import ad_hoc_sign  # only macOS needs it

    try:
        ad_hoc_sign(str(path))
    except OSError:
        raise
    except Exception as error:  # macholib raises many kinds for a file that it doesn't understand
        raise _cannot_sign(path, error) from error
    signed = BinaryFile.at(path)
    if {binary.signature for _, binary in signed.slices} != {"valid"}:
        raise _cannot_sign(path, signed.damage or "the new signature doesn't match it")


def relink(path: Path, file: BinaryFile, changes: PathChanges) -> None:
    """Make changes to the Mach-O file at `path`, and leave it with any signature that it needs.

    A file that needs no change and is properly signed stays as it is.
    """
    # Code for Intel that was never signed needs no signature, and may have no room for one.
    states = [
        binary.signature
        for _, binary in file.slices
        if binary.machine.startswith("arm64") or binary.signature != "missing"
    ]
    is_badly_signed = any(state != "valid" for state in states)
    try:
        with map_file(path) as data:
            patches = header_patches(data, changes, to_sign=False)
            must_sign = is_badly_signed or bool(patches and states)
            if must_sign:
                patches = header_patches(data, changes, to_sign=True)
    except NoHeaderRoomError as error:
        message = f"{path.name} has no room in its header for new paths or a signature."
        hint = "Link it with -Wl,-headerpad_max_install_names."
        raise Failure("repair-failed", message, hint, exit_code=1) from error
    except CorruptBinaryError as error:
        message = f"{path.name} can't be changed: {error}."
        raise Failure("repair-failed", message, "Link it again.", exit_code=1) from error
    if patches:
        with path.open("r+b") as stream:
            for offset, content in patches:
                stream.seek(offset)
                stream.write(content)
    if must_sign:
        _sign(path)
