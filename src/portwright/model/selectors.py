"""The names of builds, such as cp312-win_amd64, and the patterns that select them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache

from portwright.model.target import Target


@cache
def expand_braces(pattern: str) -> Sequence[str]:
    """Expand cp3{11,12}-* or cp3{9..15}-* as bash would. Raise ValueError if it is too much."""
    if "{" not in pattern:
        return (pattern,)
    import bracex  # seldom needed

    try:
        return tuple(bracex.expand(pattern))
    except (bracex.ExpansionLimitException, RecursionError) as error:
        raise ValueError(f"has {pattern[:80]!r}, which expands to too many patterns") from error


def matches(patterns: Iterable[str], *names: str) -> bool:
    """Return whether any pattern matches the whole of any name, as in cibuildwheel."""
    expanded = (each for pattern in patterns for each in expand_braces(pattern))
    return any(fnmatchcase(name, pattern) for pattern in expanded for name in names)


def identifier(target: Target) -> str:
    """Return cibuildwheel's name for a target, which leaves out the system's version."""
    return re.sub(r"(linux|macosx)_\d+_\d+", r"\1", str(target))


def job_names(target: Target, variant: str = "") -> list[str]:
    """List the names by which Portwright's own patterns can select a job.

    They are the identifier and the target as reports and --target spell it, each also with the
    variant, and with the variant's CUDA label alone.
    """
    plain = [identifier(target), str(target), f"{target.python.abi}-{target.spec.name}"]
    labels = [variant or "cpu", variant.partition("torch")[0] or "cpu"]
    return [*plain, *(f"{name}-{label}" for name in plain for label in labels)]
