"""Applying patches to the build's copy of a source."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from portwright.build.git import git
from portwright.host.process import last_lines
from portwright.host.textfile import byte_order_mark, read_text
from portwright.model.findings import Failure


def _variants(patch: Path) -> list[bytes]:
    """Return the patch as it is and with LF line endings, the likelier first.

    An editor or PowerShell may have saved it with CRLF line endings or as UTF-16.
    """
    data = patch.read_bytes()
    if byte_order_mark(data)[0]:
        data = read_text(patch).encode()
    if not data.endswith(b"\n"):
        data += b"\n"
    variants = [data, data.replace(b"\r\n", b"\n")]
    # If even the patch's header ends in CRLF, that came from an editor and not from the source.
    return variants[::-1] if data.partition(b"\n")[0].endswith(b"\r") else variants


def _strip_option(patch: bytes, folder: Path) -> str:
    """Return -p0 if a patch's paths are relative to `folder`, or -p1 if they have a prefix."""
    paths = re.findall(rb'^(?:\+\+\+|---) "?(?!/dev/null)([^/\s]+)(/?)', patch, re.MULTILINE)
    are_relative = all(not slash or (folder / os.fsdecode(top)).is_dir() for top, slash in paths)
    return (
        "-p0" if paths and are_relative and not re.search(rb"(?m)^diff --git a/", patch) else "-p1"
    )


def apply_patches(patches: Sequence[Path], folder: Path) -> None:
    """Apply unified diffs, whose paths are relative to the project with or without a/ and b/."""
    for patch in patches:
        if not patch.is_file():
            raise Failure(
                "missing-file",
                f"There is no patch {patch}.",
                "Paths in `patches` are relative to the file that lists them.",
            )
        errors = []
        for data in _variants(patch):
            # With no repository in sight, git takes paths from the current folder.
            strip = _strip_option(data, folder)
            args = ("apply", strip, "--ignore-whitespace", "--whitespace=nowarn", "-")
            result = git(*args, cwd=folder, stdin=data, GIT_DIR=os.devnull)
            if not result.code:
                break
            errors.append(result.text)
        else:
            raise Failure(
                "patch-failed",
                f"{patch.name} does not apply to this source.",
                "Regenerate it against this version, with `git diff` in the project's folder.",
                excerpt=last_lines(errors[0], 4),
            )
