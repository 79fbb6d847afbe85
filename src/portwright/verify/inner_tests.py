"""Advice for a test command that looks for tests inside the source of a package."""

from __future__ import annotations

import re
from pathlib import Path

from portwright.formats.wheel import Wheel
from portwright.verify.modules import is_stray

_TEST_FILE = re.compile(r"(.*/)?(test_\w*|\w+_test)\.py")
_NOT_COLLECTED = re.compile(
    r"file or directory not found|no tests ran|collected 0 items|ImportPathMismatchError"
    r"|import file mismatch|Start directory is not importable|can't open file|Ran 0 tests"
    r"|no such folder|ran no tests|No module named '[\w.]*(test|conftest)"
)


def _test_files(folder: Path) -> list[str]:
    files = (str(file.relative_to(folder.parent)) for file in folder.rglob("*.py"))
    return list(filter(_TEST_FILE.fullmatch, files))


def inner_tests_hint(project: Path, wheel: Wheel, command: str, output: str) -> str | None:
    """Say how to run tests that lie inside a package, if `output` shows that none were found.

    `project` is the folder of the source, with its packages.
    """
    if not _NOT_COLLECTED.search(output):
        return None
    for name in (name for name in wheel.top_level if not is_stray(name, wheel)):
        inits = (*project.glob(f"{name}/__init__.py"), *project.glob(f"*/{name}/__init__.py"))
        if not (tests := [file for init in inits for file in _test_files(init.parent)]):
            continue
        if set(tests).isdisjoint(wheel.installed):
            folder = str(Path(min(tests, key=len)).parent)
            return (
                f"The tests in {folder} lie inside the package, but not in the wheel. Ship them "
                f"and run `pytest --pyargs {name}`, or name their folder in test-sources."
            )
        if "--pyargs" not in command:
            return (
                f"The tests lie inside the package {name}, which is imported from the wheel and "
                f"not from the source. Run the wheel's copy of them: `pytest --pyargs {name}`."
            )
    return None
