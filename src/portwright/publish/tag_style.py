"""How a project names the git tags of its releases."""

from __future__ import annotations

import re
import shutil
from collections import Counter
from pathlib import Path

from portwright.host.process import capture

_RECENT_TAGS = 10  # a project may have changed its style
_DEFAULT_PREFIX = "v"
_VERSION_TAG = re.compile(r"([\w./@+-]*?)(?:\d+(?:[._]\d+)+[\w.+-]*|(?<![\w.])\d+|(?<=v)\d+)")


def tag_prefix(folder: Path) -> str:
    """Return what most of the recent tags have in front of their version, such as v or nothing."""
    if not shutil.which("git"):
        return _DEFAULT_PREFIX
    order = ("--sort=-version:refname", "--sort=-creatordate")  # the last key comes first
    listed = capture(
        ["git", "for-each-ref", *order, "--format=%(refname:strip=2)", "refs/tags"], cwd=folder
    )
    tags = listed.stdout.decode(errors="replace").splitlines()
    prefixes = [match[1] for match in map(_VERSION_TAG.fullmatch, tags) if match]
    counts = Counter(prefixes[:_RECENT_TAGS])
    return max(counts, key=counts.__getitem__, default=_DEFAULT_PREFIX)


def tag_filter(prefix: str) -> str:
    """Return the pattern for those tags, in the syntax of a workflow's filters."""
    return prefix.replace("+", "\\+") + "[0-9]*"
