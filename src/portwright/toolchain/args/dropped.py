"""The options that a translator leaves out, and what follows from leaving each one out.

One translator often feeds another, perhaps in another process, as when nvcc calls cc. So it puts a
marker in place of the option, and the last wrapper takes the markers out and logs them.
"""

from __future__ import annotations

import re
import tomllib
from functools import cache
from pathlib import Path

MARKER = "--portwright-dropped="
"""cc.sh knows this too."""
UNKNOWN = "Portwright doesn't know what it does"


def dropped(option: str) -> str:
    """Return the marker for an option that is left out."""
    return MARKER + option


@cache
def _table() -> list[tuple[re.Pattern[str], str | None]]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [
        (re.compile(pattern, re.DOTALL), group.get("effect"))
        for group in table["options"]
        for pattern in group["patterns"]
    ]


def effect_of_dropping(option: str) -> str | None:
    """Say what is different without an option. Return None if that is known to be harmless."""
    return next((effect for pattern, effect in _table() if pattern.fullmatch(option)), UNKNOWN)
