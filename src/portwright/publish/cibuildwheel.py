"""Import a project's cibuildwheel configuration as Portwright settings."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from portwright.formats.projects import collect_requirements
from portwright.model.findings import Skipped
from portwright.model.platform_table import PLATFORM_TABLE, PlatformSpec
from portwright.model.target import PYTHONS, Python
from portwright.publish.tags import platform_family


def _system(spec: PlatformSpec) -> str:
    """Return the name of a platform's table, as in [tool.cibuildwheel.linux]."""
    return spec.default_platform.system.lower()


def _arch(spec: PlatformSpec) -> str:
    """Return a platform's name in `archs`, which is that of `platform.machine()`."""
    return spec.default_platform.markers["platform_machine"]


_SYSTEMS = sorted(set(map(_system, PLATFORM_TABLE.values())))
_SELECTION_KEYS = {"build", "skip", "archs", "enable"} | {
    f"manylinux-{_arch(spec)}-image" for spec in PLATFORM_TABLE.values()
}
# These concern cibuildwheel's own way of working, or systems that are not targets.
_IRRELEVANT_KEY = re.compile(
    r"build-(verbosity|frontend)|repair-wheel-command|macos|ios|android|pyodide|musllinux-.*"
)
_ADVICE = {
    "before-all": "List its C libraries in `libraries`, and its programs in `build-tools`.",
    "before-build": "List what it installs in `build-requires`, `libraries` or `build-tools`.",
    "before-test": "List what it installs in `test-requires`.",
}


def _words(value: object) -> list[str]:
    """Read an option that may be a list, or a string with spaces between the items."""
    if isinstance(value, str):
        return value.split()
    if isinstance(value, list):
        return list(map(str, value))
    return []


def _pairs(value: object) -> dict[str, Any]:
    """Read an option that may be a table, or a string of KEY=VALUE words."""
    if isinstance(value, dict):
        return value
    parts = (word.partition("=") for word in shlex.split(str(value)))
    return {key: item for key, _, item in parts}


def _expand_braces(pattern: str) -> list[str]:
    """Expand cp3{11,12}-* to cp311-* and cp312-*."""
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    before = pattern[: braces.start()]
    after = pattern[braces.end() :]
    return [each for part in braces[1].split(",") for each in _expand_braces(before + part + after)]


def _matches(identifier: str, selectors: object) -> bool:
    patterns = (pattern for word in _words(selectors) for pattern in _expand_braces(word))
    return any(fnmatchcase(identifier, pattern) for pattern in patterns)


def _is_selected(options: Mapping[str, Any], spec: PlatformSpec, python: Python) -> bool:
    """Return whether `build`, `skip` and `enable` select a build such as cp312-win_amd64."""
    # cibuildwheel builds free-threaded 3.13 only on request, and later versions by default.
    needs_enabling = python.free_threaded and python.minor <= 13
    if needs_enabling and "freethreading" not in str(options.get("enable")):
        return False
    identifier = f"{python.abi}-{platform_family(spec.tags[0])}"
    is_skipped = _matches(identifier, options.get("skip"))
    return _matches(identifier, options.get("build", "*")) and not is_skipped


def _selects_arch(options: Mapping[str, Any], spec: PlatformSpec) -> bool:
    """Return whether `archs` selects a platform, assuming that CI runs on x86-64."""
    archs = set(_words(options.get("archs", "auto")))
    if spec.default_platform.machine == "x86_64" and archs & {"auto", "auto64", "native"}:
        return True
    return bool(archs & {_arch(spec), "all"})


def _selected_builds(table: Mapping[str, Any]) -> dict[str, object]:
    """Return the `targets` and `pythons` settings that match what cibuildwheel would build."""
    # Windows is the usual reason to adopt Portwright, so it is built even if it was skipped.
    targets = ["win_amd64"]
    pythons: set[Python] = set()
    for spec in PLATFORM_TABLE.values():
        overrides = table.get(_system(spec))
        options = {**table, **overrides} if isinstance(overrides, dict) else table
        selected = [python for python in PYTHONS if _is_selected(options, spec, python)]
        if selected and _selects_arch(options, spec):
            manylinux2014 = f"manylinux_2_17_{_arch(spec)}"
            image = str(options.get(f"manylinux-{_arch(spec)}-image"))
            targets.append(
                manylinux2014 if "2014" in image and manylinux2014 in spec.tags else spec.name
            )
            pythons.update(selected)
    settings: dict[str, object] = {"targets": list(dict.fromkeys(targets))}
    if pythons:
        settings["pythons"] = list(map(str, sorted(pythons)))
    return settings


def _inline_requirement_files(items: Sequence[str], folder: Path) -> Iterator[str]:
    """Yield requirements, replacing each `-r FILE` with that file's."""
    words = (word for item in items for word in (item.split() if item.startswith("-") else [item]))
    for word in words:
        if word.startswith("-r"):
            filename = word.removeprefix("-r") or next(words, "")
            filename = re.sub(r"\{(project|package)\}", ".", filename)
            yield from map(str, collect_requirements((), [folder / filename]).requirements)
        else:
            yield word


@dataclass
class _OptionImporter:
    """Converts cibuildwheel's options one at a time, and notes those that it can't."""

    pyproject: Mapping[str, Any]
    folder: Path
    settings: dict[str, object]
    test_requires: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def skip(self, key: str, reason: str) -> None:
        self.skipped.append(Skipped(f"cibuildwheel's {key}", reason))

    def convert(self, key: str, value: object) -> None:
        """Convert one option that applies to every system."""
        if key == "test-command":
            command = " && ".join(value) if isinstance(value, list) else str(value)
            if command:
                self.settings[key] = command.replace("{package}", "{project}")
        elif key == "test-requires":
            items = shlex.split(value) if isinstance(value, str) else value
            if isinstance(items, list):
                self.test_requires += _inline_requirement_files(items, self.folder)
            elif items:
                self.settings[key] = items  # it is reported when the settings are validated
        elif key == "test-extras":
            extras = self.pyproject.get("project", {}).get("optional-dependencies", {})
            self._add_requirement_lists(key, _words(value), extras)
        elif key == "test-groups":
            groups = self.pyproject.get("dependency-groups", {})
            self._add_requirement_lists(key, _words(value), groups)
        elif key in ("environment", "config-settings"):
            self._add_literal_pairs(key, _pairs(value))
        else:
            self.skip(key, _ADVICE.get(key, "Portwright has no such setting."))

    def _add_requirement_lists(
        self, key: str, names: Sequence[str], lists: Mapping[str, Any]
    ) -> None:
        """Add the requirements of some extras or dependency groups to the tests'."""
        if unknown := [name for name in names if name not in lists]:
            self.skip(
                key, f"pyproject.toml doesn't list {unknown[0]}. Add its packages to test-requires."
            )
        for name in names:
            # A table in a dependency group includes another group.
            self.test_requires += (item for item in lists.get(name, ()) if isinstance(item, str))

    def _add_literal_pairs(self, key: str, pairs: Mapping[str, Any]) -> None:
        """Keep the values that need no shell expansion."""
        literal = {name: value for name, value in pairs.items() if "$" not in str(value)}
        if literal:
            self.settings[key] = literal
        if expanded := sorted(pairs.keys() - literal.keys()):
            self.skip(key, f"No shell expands {', '.join(expanded)} here. Write out the value.")


def _needs_conversion(key: str) -> bool:
    return key not in _SELECTION_KEYS and not _IRRELEVANT_KEY.fullmatch(key)


def import_cibuildwheel(
    table: Mapping[str, Any], pyproject: Mapping[str, Any], folder: Path
) -> tuple[dict[str, object], list[Skipped]]:
    """Convert [tool.cibuildwheel] to settings, and list the options that have no equivalent.

    `pyproject` is the whole file, which has the extras and groups that the tests name.
    """
    importer = _OptionImporter(pyproject, folder, _selected_builds(table))
    for key, value in table.items():
        if key not in _SYSTEMS and _needs_conversion(key):
            importer.convert(key, value)
    for system in _SYSTEMS:
        for key in filter(_needs_conversion, table.get(system, {}).keys()):
            reason = _ADVICE.get(key, "Portwright's settings apply to every system.")
            importer.skip(f"{system}.{key}", reason)
    if importer.test_requires:
        importer.settings["test-requires"] = importer.test_requires
    return importer.settings, importer.skipped
