"""What a source tree says of itself, read without running it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from portwright.host.credentials import redact
from portwright.host.textfile import read_text, read_toml
from portwright.model.findings import Failure
from portwright.model.settings import Job

_PROGRAM_FILES = {"Cargo.toml": "cargo", "CMakeLists.txt": "cmake"}
PROJECT_FILES = ("pyproject.toml", "setup.py", *_PROGRAM_FILES)
_LEGACY_BACKEND = "setuptools.build_meta:__legacy__"


@dataclass(frozen=True)
class Project:
    name: str | None
    requires_python: str | None
    build_requires: tuple[str, ...]
    backend: str
    backend_path: tuple[str, ...]
    version: str | None = None

    @property
    def release(self) -> Version | None:
        """The version, if it is known without a build, and is one that a wheel can have."""
        try:
            return None if self.makes_programs else Version(self.version or "")
        except InvalidVersion:
            return None

    @property
    def makes_programs(self) -> bool:
        return self.backend in _PROGRAM_FILES.values()

    def label(self, job: Job) -> str:
        """Name a job of this project. That of programs has no Python."""
        if self.makes_programs:
            return f"{job.name} {job.target.platform} {job.variant}".rstrip()
        return str(job)


def _broken(cause: str) -> Failure:
    return Failure(
        "bad-pyproject",
        f"In pyproject.toml, {cause}.",
        'A minimal [build-system] has requires = ["setuptools"] and '
        'build-backend = "setuptools.build_meta".',
        path="pyproject.toml",
    )


def _texts(system: dict[str, Any], key: str, default: list[str] | None) -> tuple[str, ...]:
    value = system.get(key, default)
    if not isinstance(value, list) or not all(isinstance(i, str) and "\0" not in i for i in value):
        raise _broken(f"build-system.{key} must be a list of texts")
    return tuple(value)


def _of_setuptools(folder: Path, section: str, key: str, value: str) -> str | None:
    """What setup.cfg or setup.py says, where it is written out. `value` is its pattern."""
    patterns = {
        "setup.cfg": rf"(?ms)^\[{section}\](?:(?!^\[).)*?^{key}\s*=\s*({value})",
        "setup.py": rf"""(?s)\bsetup\((?:[^()]|\([^()]*\))*?\b{key}\s*=\s*["']({value})["']""",
    }
    for name, pattern in patterns.items():
        path = folder / name
        if path.is_file() and (found := re.search(pattern, read_text(path, errors="replace"))):
            return found[1]
    return None


def _of_programs(folder: Path) -> Project | None:
    name = next((name for name in _PROGRAM_FILES if (folder / name).is_file()), None)
    if not name:
        return None
    if name == "Cargo.toml":
        package = read_toml(folder / name).get("package")
        words = [
            package.get(key) if isinstance(package, dict) else None for key in ("name", "version")
        ]
    else:
        text = read_text(folder / name, errors="replace")
        found = re.search(
            r"(?im)^[ \t]*project\s*\(\s*\"?([\w.+-]+)(?:[^)]*?\bVERSION\s+([\d.]+))?", text
        )
        words = list(found.groups()) if found else [None, None]
    # They become a file's name.
    own, version = (
        w if isinstance(w, str) and re.fullmatch(r"\w[\w.+-]*", w) else None for w in words
    )
    return Project(own, None, (), _PROGRAM_FILES[name], (), version)


def read_project(folder: Path, shown_as: str) -> Project:
    pyproject = folder / "pyproject.toml"
    table = read_toml(pyproject) if pyproject.is_file() else {}
    is_packaged = {"project", "build-system"} & table.keys() or (folder / "setup.py").is_file()
    if not is_packaged and (programs := _of_programs(folder)):
        return programs
    if not (pyproject.is_file() or is_packaged):
        raise Failure(
            "no-project",
            f"{shown_as} has no pyproject.toml, setup.py, Cargo.toml or CMakeLists.txt.",
            "Give the project's folder, an sdist, git+URL@REF or a requirement such as NAME==1.0.",
        )
    system = table.get("build-system", {"requires": ["setuptools>=40.8"]})
    declared = table.get("project", {})
    if not isinstance(system, dict) or not isinstance(declared, dict):
        raise _broken("build-system and project must be tables")
    requires = _texts(system, "requires", None)
    for text in requires:
        try:
            Requirement(text)
        except InvalidRequirement as error:
            raise _broken(
                f"build-system.requires has the malformed entry {redact(text)!r}"
            ) from error
    backend = system.get("build-backend", _LEGACY_BACKEND)
    if not isinstance(backend, str):
        raise _broken("build-system.build-backend must be a text")
    if "build-backend" not in system:
        requires += ("setuptools>=40.8",)
    backend_path = _texts(system, "backend-path", [])
    if not all((folder / path).resolve().is_relative_to(folder.resolve()) for path in backend_path):
        raise _broken("build-system.backend-path leads out of the project")
    info = folder / "PKG-INFO"
    metadata = HeaderParser().parsestr(info.read_text("utf-8", "replace") if info.is_file() else "")
    name = (
        declared.get("name")
        or metadata["Name"]
        or _of_setuptools(folder, "metadata", "name", r"[\w.-]+")
    )
    python = declared.get("requires-python") or metadata["Requires-Python"]
    python = python or _of_setuptools(
        folder, "options", "python_requires", r"[<>=!~][<>=!~\d.*, ]+"
    )
    version = declared.get("version") or metadata["Version"]
    own = name and str(name), python and str(python)
    return Project(*own, requires, backend, backend_path, version and str(version))
