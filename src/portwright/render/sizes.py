"""Format file sizes."""

from __future__ import annotations


def format_size(byte_count: int) -> str:
    """Format a size in whole kB or MB."""
    if byte_count >= 10**6:
        return f"{byte_count / 10**6:,.0f} MB"
    return f"{byte_count / 10**3:,.0f} kB"
