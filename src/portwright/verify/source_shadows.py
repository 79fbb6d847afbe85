"""Keeping a project's tests from importing its source in place of the wheel."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from portwright.formats.wheel import Wheel
from portwright.model.findings import Finding
from portwright.pythons.venv import VirtualEnv
from portwright.verify.evidence import Evidence
from portwright.verify.modules import is_stray, packages

_SCRIPT = Path(__file__).parent / "on_target/installed_first.py"
_MODULE = "_portwright_installed_first"
_REPORT = "portwright/imported.txt"
_MARKER = "portwright/wheel-was-imported"
# These run with no import.
_PROGRAM = re.compile(r"[^/]+\.data/(scripts|data/bin|data/Scripts)/")
_TEST_PATH = re.compile(r"(^|/)(\w*_?tests?|testing|test_\w+|conftest)(/|\.py$)")


def shadows(folder: Path, wheel: Wheel) -> list[Path]:
    """List what in `folder` has the name of one of the wheel's packages or modules."""
    names = [name for name in wheel.top_level if not is_stray(name, wheel)]
    folders = [folder / name for name in names if (folder / name / "__init__.py").exists()]
    return folders + [path for name in names if (path := folder / f"{name}.py").exists()]


def remove_shadows(folder: Path, wheel: Wheel) -> None:
    """Remove the `shadows` from a copy of the source, so that pytest collects no tests in them."""
    for path in shadows(folder, wheel):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _own_packages(wheel: Wheel) -> list[str]:
    return [name for name in packages(wheel) if not is_stray(name, wheel)]


def put_wheel_first(venv: VirtualEnv, wheel: Wheel) -> None:
    """Make every Python of the venv import the wheel's packages, whatever is on sys.path."""
    report = venv.home / _REPORT
    report.write_bytes(b"")
    shutil.rmtree(venv.home / _MARKER, ignore_errors=True)
    paths = [venv.runner.target_path(venv.home / name) for name in (_REPORT, _MARKER)]
    call = f"{_MODULE}.start({_own_packages(wheel)!a}, *{paths!a})"
    script = _SCRIPT.read_text(encoding="utf-8")
    venv.add_files({f"{_MODULE}.py": script, f"{_MODULE}.pth": f"import {_MODULE}; {call}\n"})


def python_was_started(venv: VirtualEnv) -> bool:
    """Return whether a Python of the venv has run since `put_wheel_first`."""
    return (venv.home / _REPORT).stat().st_size > 0


def doubt_unused_wheel(venv: VirtualEnv, wheel: Wheel, evidence: Evidence) -> None:
    """Leave a wheel not verified if a command passed with no use of it since `put_wheel_first`."""
    if evidence.failed or evidence.unverified_reasons or (venv.home / _MARKER).exists():
        return
    if _own_packages(wheel) and not any(map(_PROGRAM.match, wheel.members)):
        evidence.unverified_reasons.append(
            "The test command never imported the installed wheel. If it starts a tool that makes "
            "its own environment, such as tox or `uv run`, name the test runner itself."
        )


def _imported_sources(venv: VirtualEnv, wheel: Wheel, cwd: Path) -> Iterator[str]:
    """Yield the source files that were imported in place of the wheel's, by name or by content."""
    own = _own_packages(wheel)
    installed: dict[str, list[Path]] = {}
    for member in wheel.installed:
        is_own = not is_stray(member.partition("/")[0], wheel) and not _TEST_PATH.search(member)
        if member.endswith(".py") and is_own:
            installed.setdefault(member.rpartition("/")[2], []).append(venv.site_packages / member)
    for line in sorted(set((venv.home / _REPORT).read_text("utf-8", "replace").splitlines())):
        name, _, target_path = line.partition("\t")
        file = cwd / venv.runner.host_path(target_path, cwd)
        if not file.is_file() or file.resolve().is_relative_to(venv.root.resolve()):
            continue
        code = file.read_bytes()
        # A file with only comments may well be the same in a package and its tests.
        has_code = re.search(rb"(?m)^(import|from|def|class|\w+ ?=)", code)
        is_copy = any(code == other.read_bytes() for other in installed.get(file.name, ()))
        if name in own or (has_code and is_copy):
            yield str(file.relative_to(cwd) if file.is_relative_to(cwd) else file)


def source_imported(venv: VirtualEnv, wheel: Wheel, cwd: Path) -> Finding | None:
    """Report a way around `put_wheel_first`, such as `from src.demo import x`."""
    if not (path := next(_imported_sources(venv, wheel, cwd), None)):
        return None
    return Finding(
        "source-shadows-wheel",
        "warning",
        f"The tests imported {path} from the source, in place of the wheel's copy.",
        "Have them import the package by its installed name. For tests inside the package, use "
        "`pytest --pyargs NAME`.",
        path,
    )
