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
    """The patch as it is and, in case an editor or PowerShell saved it, with plain line ends."""
    data = patch.read_bytes()
    if byte_order_mark(data)[0]:
        data = read_text(patch).encode()
    data += b"" if data.endswith(b"\n") else b"\n"
    variants = [data, data.replace(b"\r\n", b"\n")]
    # Where its own first line ends so, the line ends are the editor's and not the source's.
    return variants[::-1] if data.partition(b"\n")[0].endswith(b"\r") else variants


def _strip_option(patch: bytes, folder: Path) -> str:
    """Whether the paths are the project's own, or have a folder such as b/ in front."""
    paths = re.findall(rb'^(?:\+\+\+|---) "?(?!/dev/null)([^/\s]+)(/?)', patch, re.MULTILINE)
    own = all(not slash or (folder / os.fsdecode(top)).is_dir() for top, slash in paths)
    return "-p0" if paths and own and not re.search(rb"(?m)^diff --git a/", patch) else "-p1"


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
            args = (
                "apply",
                _strip_option(data, folder),
                "--ignore-whitespace",
                "--whitespace=nowarn",
                "-",
            )
            result = git(*args, cwd=folder, stdin=data, GIT_DIR=os.devnull)
            if not result.code:
                break
            errors.append(result.text)
        else:
            raise Failure(
                "patch-failed",
                f"{patch.name} does not apply to this source.",
                "Make it again against this version, with `git diff` in the project's folder.",
                excerpt=last_lines(errors[0], 4),
            )
