"""Read .gitignore files, and match paths against them as git does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from portwright.host.textfile import decode
from portwright.model.findings import Failure


class IgnoreFile(NamedTuple):
    """The patterns of one file, and how to make a path in the tree relative to that file."""

    patterns: GitIgnoreSpec
    strip_prefix: str = ""
    """For a file inside the tree, its folder."""
    add_prefix: str = ""
    """For a file above the tree, the path from its folder to the tree."""


def compile_patterns(lines: Sequence[str], origin: str) -> GitIgnoreSpec:
    """Compile .gitignore patterns. `origin` names their source in an error."""
    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error) as error:
        hint = "Write patterns as in .gitignore."
        raise Failure("bad-setting", f"In {origin}: {error}.", hint) from error


def read_patterns(path: Path) -> GitIgnoreSpec:
    """Read an ignore file. Like git, skip what is invalid instead of failing."""
    valid: list[Any] = []
    # Undecodable bytes become surrogates, as they do in the file names to match.
    with suppress(UnicodeDecodeError):  # still raised by truncated UTF-16
        for line in decode(path.read_bytes(), errors="surrogateescape").splitlines():
            with suppress(Failure):
                valid += compile_patterns([line], path.name).patterns
    return GitIgnoreSpec(valid)


def outer_ignore_files(root: Path) -> list[IgnoreFile]:
    """Read the ignore files that apply to `root` from higher up in its repository."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    folders = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    candidates = [(top, top / ".git/info/exclude")]
    candidates += [(folder, folder / ".gitignore") for folder in folders]
    found = []
    for folder, file in candidates:
        if file.is_file():
            prefix = "".join(f"{part}/" for part in root.relative_to(folder).parts)
            found.append(IgnoreFile(read_patterns(file), add_prefix=prefix))
    # A user who names an ignored folder wants it checked.
    return [] if is_ignored("", found) else found


def is_ignored(path: str, ignore_files: Sequence[IgnoreFile]) -> bool:
    """Return whether git ignores a path. The innermost file with a matching pattern decides."""
    for patterns, strip_prefix, add_prefix in reversed(ignore_files):
        verdict = patterns.check_file(add_prefix + path[len(strip_prefix) :]).include
        if verdict is not None:
            return verdict
    return False
