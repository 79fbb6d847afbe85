"""What {project}, {package} and {wheel} stand for in commands and variables."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

# As in cibuildwheel, #{project} stands for the text {project}.
PLACEHOLDER = r"(?P<escaped>#?)\{(?P<placeholder>project|package|wheel|prefix)\}"
_IN_PROJECT = re.compile(r"\{project\}[/\\]([\w./\\-]+)")


def project_root(
    tree: Path, package: Path, texts: Sequence[str], paths: Sequence[str] = ()
) -> Path:
    """Return what {project} means in `texts`, and where `paths` start.

    That is the package's folder. For cibuildwheel it is the folder that it was started in, which
    may be the top of a repository: the paths tell if so.
    """
    named = [*paths, *(path for text in texts for path in _IN_PROJECT.findall(text))]
    named = [path.replace("\\", "/") for path in named]
    is_top = any(os.path.lexists(tree / p) and not os.path.lexists(package / p) for p in named)
    return tree if is_top else package


def fill_placeholders(
    text: str, paths: Mapping[str, str], quote: Callable[[str], str] = str
) -> str:
    """Fill in the placeholders that `paths` has, and leave the others."""

    def value(match: re.Match[str]) -> str:
        if match["escaped"] or match["placeholder"] not in paths:
            return match[0].removeprefix("#")
        return quote(paths[match["placeholder"]])

    return re.sub(PLACEHOLDER, value, text)
