"""Each target's CPython, and virtual environments of it."""
