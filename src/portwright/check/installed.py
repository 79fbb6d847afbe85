"""Find unguarded imports of Unix-only modules in an installed wheel."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from portwright.check.unix_only_table import unix_only_names
from portwright.model.findings import Finding

_MAX_ROWS_SHOWN = 8


def find_unix_imports(root: Path, members: Sequence[str]) -> Finding | None:
    """Return a warning if a wheel's Python files import modules that Windows does not have.

    `members` are paths in `root`. Files that only other systems import are skipped.
    """
    names = "|".join(sorted(unix_only_names("python", "modules")))
    # `from pwd import ...`, or `import os, pwd`. Some modules also have a form like `_curses`.
    statement = rf"\b(from +_?({names})\b|import +([\w., ]*, *)?_?({names})\b)"
    modules = {path: (root / path).read_bytes() for path in members if path.endswith(".py")}
    if not any(re.search(statement.encode(), code) for code in modules.values()):
        return None
    # These are slow to import, and few wheels get this far.
    from portwright.check.engine import Checker
    from portwright.check.files import SourceTree
    from portwright.check.rules.unix_only import UNIX_ONLY_PYTHON
    from portwright.check.workers import WorkerPool

    sizes = {path: len(code) for path, code in modules.items()}
    tree = SourceTree(root, names=list(sizes), sources=sizes)
    with closing(WorkerPool(sum(sizes.values()))) as workers:
        diagnostics = Checker(tree, "any", workers).check({}).diagnostics
    errors_first = sorted(diagnostics, key=lambda each: each.diagnostic.severity != "error")
    imports = {
        (path, diagnostic.line): diagnostic.source
        for path, diagnostic in errors_first
        if diagnostic.code == UNIX_ONLY_PYTHON.code and re.search(statement, diagnostic.source)
    }
    if not imports:
        return None
    rows = [f"{path}:{line}: {source}" for (path, line), source in imports.items()]
    if len(rows) > _MAX_ROWS_SHOWN:
        rows[_MAX_ROWS_SHOWN:] = [f"and {len(rows) - _MAX_ROWS_SHOWN} more"]
    first_path, first_line = next(iter(imports))
    return Finding(
        UNIX_ONLY_PYTHON.code,
        "warning",
        "The wheel has an unguarded import of a module that is not available on Windows. It will "
        "raise ModuleNotFoundError when it runs.",
        UNIX_ONLY_PYTHON.hint,
        path=first_path,
        line=first_line,
        excerpt="\n".join(rows),
    )
