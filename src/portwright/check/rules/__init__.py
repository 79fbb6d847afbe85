"""The rules. Each module holds some rules with their checks and fixes, and is loaded from here."""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module

from portwright.check.rule import RULES, Rule


@cache
def all_rules() -> dict[str, Rule]:
    """Import every module of this package, and return the rules by code."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return dict(sorted(RULES.items()))
