"""Finding the modules of an installed wheel that import what only Unix has."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from portwright.check.unix_only import listed
from portwright.model.findings import Finding

_ROWS_SHOWN = 8


def unix_imports(root: Path, members: Sequence[str]) -> Finding | None:
    """`members` are paths in `root`. One that only other systems import is passed over."""
    names = "|".join(sorted(listed("python", "modules")))
    statement = rf"\b(from +_?({names})\b|import +([\w., ]*, *)?_?({names})\b)"
    modules = {path: (root / path).read_bytes() for path in members if path.endswith(".py")}
    if not any(re.search(statement.encode(), code) for code in modules.values()):
        return None
    # These are slow to import, and few wheels come this far.
    from portwright.check.engine import Checker
    from portwright.check.files import Tree
    from portwright.check.rules.unix_only import PYTHON
    from portwright.check.workers import Workers

    sizes = {path: len(code) for path, code in modules.items()}
    with closing(Workers(sum(sizes.values()))) as workers:
        hazards = Checker(Tree(root, list(sizes), sizes), "any", workers).check({}).hazards
    places = {
        (path, spot.line): spot.source
        for path, spot in sorted(hazards, key=lambda hazard: hazard.spot.severity != "error")
        if spot.code == PYTHON.code and re.search(statement, spot.source)
    }
    if not places:
        return None
    rows = [f"{path}:{line}: {source}" for (path, line), source in places.items()]
    if more := rows[_ROWS_SHOWN:]:
        rows[_ROWS_SHOWN:] = [f"and {len(more)} more"]
    return Finding(
        PYTHON.code,
        "warning",
        "The wheel has code that imports a module which Windows lacks, with no guard. It will "
        "raise ModuleNotFoundError when it is reached.",
        PYTHON.hint,
        *next(iter(places)),
        excerpt="\n".join(rows),
    )
