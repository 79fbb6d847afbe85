"""The guard module inside a wheel: its name, and the facts that are written into it."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from contextlib import suppress

GUARD = "_portwright_guard"
_FACTS = re.compile(rb"(?m)^FACTS.*? = (\{.*\})$")


def with_facts(source: bytes, facts: Mapping[str, object]) -> bytes:
    """Return the guard's source with its FACTS line filled in."""
    return _FACTS.sub(lambda _: f"FACTS = {facts!a}".encode(), source, count=1)


def preloaded_by(source: bytes) -> list[str]:
    """Return the libraries that a guard preloads, as paths from site-packages."""
    with suppress(ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
        if found := _FACTS.search(source):
            return list(map(str, ast.literal_eval(found[1].decode())["preload"]))
    return []
