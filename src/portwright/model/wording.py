"""Format versions and lists for messages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

_MAX_NAME_LENGTH = 200  # names come from untrusted files, and C++ symbols can be very long


def dotted(numbers: Iterable[int]) -> str:
    """Format a version, such as "2.28"."""
    return ".".join(map(str, numbers))


def truncated_list(names: Sequence[str], shown: int = 3) -> str:
    """List the first names and count the rest, as in "a, b, c and 2 more"."""
    text = ", ".join(name[:_MAX_NAME_LENGTH] for name in names[:shown])
    if len(names) > shown:
        text += f" and {len(names) - shown} more"
    return text


def join_words(words: Iterable[str], last: str = "and") -> str:
    """Join distinct words as in "a, b and c", with the conjunction `last`."""
    *others, final = list(dict.fromkeys(words)) or ["nothing"]
    return f"{', '.join(others)} {last} {final}" if others else final
