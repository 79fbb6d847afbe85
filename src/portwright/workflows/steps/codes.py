"""Every finding's code: those of the catalogue, and those that `check`'s rules bring."""

from __future__ import annotations

import difflib
from functools import cache

from portwright.model.codes import Explanation, catalogue
from portwright.model.findings import Failure
from portwright.model.settings import Settings


def explanations() -> dict[str, Explanation]:
    from portwright.check.rules import all_rules  # slow, and most commands never need it

    return {**{code: rule.explanation for code, rule in all_rules().items()}, **catalogue()}


def look_up(code: str) -> Explanation:
    name = code.strip().lower()
    if found := catalogue().get(name) or explanations().get(name):
        return found
    close = difflib.get_close_matches(name, explanations(), n=1)
    hint = f"Did you mean {close[0]}?" if close else "`portwright explain` lists them all."
    raise Failure("unknown-code", f"{code!r} is not the code of any finding.", hint)


@cache
def family(name: str) -> frozenset[str]:
    """A code, or for a word such as `long` or `long-*` all of `check`'s that start with it."""
    if name in catalogue():
        return frozenset([name])
    start = name.removesuffix("-*") + "-"
    rules = (e.code for e in explanations().values() if e.code not in catalogue())
    return frozenset([code for code in rules if code.startswith(start)] or [look_up(name).code])


def with_known_codes(settings: Settings) -> Settings:
    """The same settings, once it is clear that the codes in them exist."""
    for code in (*settings.ignore, *settings.select):
        family(code)
    return settings
