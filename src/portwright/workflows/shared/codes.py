"""Look up finding codes, both those in the catalogue and those of `check`'s rules."""

from __future__ import annotations

import difflib
from functools import cache

from portwright.model.codes import Explanation, catalogue
from portwright.model.findings import Failure
from portwright.model.settings import Settings


def explanations() -> dict[str, Explanation]:
    """Return the explanation of every code."""
    from portwright.check.rules import all_rules  # slow, and most commands never need it

    return {**{code: rule.explanation for code, rule in all_rules().items()}, **catalogue()}


def find_explanation(code: str) -> Explanation:
    """Return a code's explanation, or fail with a suggestion of a similar code."""
    name = code.strip().lower()
    if found := catalogue().get(name) or explanations().get(name):
        return found
    close = difflib.get_close_matches(name, explanations(), n=1)
    hint = f"Did you mean {close[0]}?" if close else "`portwright explain` lists them all."
    raise Failure("unknown-code", f"{code!r} is not the code of any finding.", hint)


@cache
def expand_code(name: str) -> frozenset[str]:
    """Expand a prefix such as `long` or `long-*` to the codes of its rules, or validate a code."""
    if name in catalogue():
        return frozenset([name])
    prefix = name.removesuffix("-*") + "-"
    rule_codes = explanations().keys() - catalogue().keys()
    matching = [code for code in rule_codes if code.startswith(prefix)]
    return frozenset(matching or [find_explanation(name).code])


def validate_codes(settings: Settings) -> Settings:
    """Check that the codes in `select` and `ignore` exist, and return the settings."""
    for code in (*settings.ignore, *settings.select):
        expand_code(code)
    return settings
