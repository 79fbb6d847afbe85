"""The value of each cibuildwheel option for a build, from a project's file and CIBW_* variables."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portwright.host.credentials import redact
from portwright.host.setting_values import parse_pairs, parse_selectors
from portwright.host.textfile import read_toml
from portwright.model.findings import Failure
from portwright.model.overrides import INHERIT_RULES
from portwright.model.selectors import matches

FILES = ("cibuildwheel.toml", ".cibuildwheel.toml", "pyproject.toml")
SYSTEMS = ("linux", "windows", "macos", "ios", "android", "pyodide")
_STRUCTURE = ("overrides", "inherit", "select", *SYSTEMS)
# These have no variable for one system, as in CIBW_SKIP_LINUX.
_FOR_ALL_SYSTEMS = ("build", "skip", "test-skip", "enable", "build-frontend")


def _scalar(value: object) -> str:
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise ValueError("has a value that is no string")
    return str(value)


def _items(value: object) -> list[str]:
    """Read a list. Anything else counts as a list of one."""
    return list(map(_scalar, value if isinstance(value, list) else [value]))


def _words(value: object) -> list[str]:
    return " ".join(_items(value)).replace(",", " ").split()


def _arguments(value: object) -> list[str]:
    return shlex.split(value) if isinstance(value, str) else _items(value)


def _commands(value: object) -> list[str]:
    return [text for text in _items(value) if text.strip()]


def _assignments(value: object) -> list[str]:
    """Read variables as a shell's text. A table's values are as if in double quotes."""
    if isinstance(value, Mapping):
        return [f'{name}="{_scalar(item)}"' for name, item in value.items()]
    return _items(value)


def _pairs(value: object) -> list[tuple[str, str | list[str]]]:
    """Read config settings. One that is repeated has a list."""
    if isinstance(value, Mapping):
        words = [f"{key}={item}" for key, items in value.items() for item in _items(items)]
    else:
        words = _arguments(value)
    return list(parse_pairs(words, repeatable=True).items())


_READERS: dict[str, Callable[[object], Sequence[Any]]] = {
    **dict.fromkeys(("build", "skip", "test-skip"), parse_selectors),
    **dict.fromkeys(("archs", "enable", "environment-pass", "test-extras", "test-groups"), _words),
    **dict.fromkeys(("test-requires", "test-sources"), _arguments),
    **dict.fromkeys(("before-all", "before-build", "before-test", "test-command"), _commands),
    **dict.fromkeys(("environment", "test-environment"), _assignments),
    "repair-wheel-command": _commands,
    "config-settings": _pairs,
}
FOLLOWED = frozenset(_READERS)
"""The options that are read as lists. Any other is given as it was written."""


def _invalid(origin: str, cause: str) -> Failure:
    hint = "Fix it as cibuildwheel's manual describes, or build without --cibuildwheel."
    return Failure("bad-setting", redact(f"In {origin}, {cause}."), hint)


def _inherit_rules(value: object, origin: str) -> Mapping[str, str]:
    """Read `inherit`: a table, or a string such as "before-all; environment: prepend"."""
    if isinstance(value, str):
        parts = (part.partition(":") for part in value.split(";") if part.strip())
        value = {name.strip(): rule.strip() or "append" for name, _, rule in parts}
    if not isinstance(value, Mapping) or any(rule not in INHERIT_RULES for rule in value.values()):
        raise _invalid(origin, 'inherit must give "append", "prepend" or "none" for each option')
    return value


@dataclass(frozen=True)
class _Level:
    """One table, or the variables that stand for one."""

    origin: str
    options: Mapping[str, object]
    inherit: Mapping[str, str]
    system: str | None = None
    select: Sequence[str] = ()

    @classmethod
    def of_table(cls, table: object, origin: str, system: str | None = None) -> _Level:
        if not isinstance(table, Mapping):
            raise _invalid(origin, "there must be a table")
        options = {key: value for key, value in table.items() if key not in _STRUCTURE}
        try:
            select = parse_selectors(table.get("select", ()))
        except ValueError as error:
            raise _invalid(origin, f"select {error}") from error
        inherit = _inherit_rules(table.get("inherit", {}), origin)
        return cls(origin, options, inherit, system, select)

    def applies_to(self, system: str, identifier: str) -> bool:
        is_selected = not self.select or (bool(identifier) and matches(self.select, identifier))
        return self.system in (None, system) and is_selected


def _file_levels(table: Any, name: str) -> Iterator[_Level]:
    yield _Level.of_table(table, f"[tool.cibuildwheel] of {name}")
    for system in SYSTEMS:
        if system in table:
            yield _Level.of_table(table[system], f"[tool.cibuildwheel.{system}] of {name}", system)
    overrides = table.get("overrides", [])
    if not isinstance(overrides, list):
        raise _invalid(name, "[[tool.cibuildwheel.overrides]] needs two brackets")
    for number, override in enumerate(overrides, 1):
        level = _Level.of_table(override, f"cibuildwheel's override {number} of {name}")
        if not level.select:
            raise _invalid(level.origin, "select is missing")
        yield level


def _variable_levels(variables: Mapping[str, str]) -> list[_Level]:
    """Return a level for each CIBW_* variable, with those for one system last."""
    rules = _inherit_rules(variables.get("CIBW_INHERIT", ""), "CIBW_INHERIT")
    levels = []
    for name in sorted(variables):
        if not name.startswith("CIBW_") or name == "CIBW_INHERIT":
            continue
        spelled = re.sub(r"(?<!x86)_|_(?!64)", "-", name.removeprefix("CIBW_").lower())
        key, _, suffix = spelled.rpartition("-")
        system = suffix if suffix in SYSTEMS and key not in _FOR_ALL_SYSTEMS else None
        key = key if system else spelled
        rule = rules.get(spelled, "append" if key == "enable" else "none")
        levels.append(_Level(name, {key: variables[name]}, {key: rule}, system))
    return sorted(levels, key=lambda level: level.system is not None)


def find_table(folder: Path) -> tuple[str, object] | None:
    """Return the name of the file that cibuildwheel would read, and its table, if it has one."""
    for name in FILES:
        if (folder / name).is_file():
            tool = read_toml(folder / name).get("tool")
            if isinstance(tool, dict) and "cibuildwheel" in tool:
                return name, tool["cibuildwheel"]
            if name != "pyproject.toml":
                raise _invalid(name, "there is no [tool.cibuildwheel] table")
    return None


@dataclass(frozen=True)
class Config:
    """A project's settings for cibuildwheel, lowest priority first."""

    folder: Path
    variables: Mapping[str, str]
    """Those of the process that cibuildwheel would run in."""
    levels: Sequence[_Level]

    @classmethod
    def read(cls, folder: Path, variables: Mapping[str, str]) -> Config:
        """Read a project's folder, or raise Failure."""
        found = find_table(folder)
        from_file = _file_levels(found[1], found[0]) if found else ()
        return cls(folder, variables, [*from_file, *_variable_levels(variables)])

    def mentions(self, system: str) -> bool:
        """Return whether a table or a variable is for this system alone."""
        return any(level.system == system for level in self.levels)

    def written(self, system: str, identifier: str = "") -> dict[str, object]:
        """Return the last value of each option that is set for a build, as it was written."""
        levels = (level for level in self.levels if level.applies_to(system, identifier))
        return {key: value for level in levels for key, value in level.options.items()}

    def get(self, key: str, system: str, identifier: str = "") -> list[Any]:
        """Return an option in `FOLLOWED`. Overrides apply only if `identifier` is given."""
        result: list[Any] = []
        for level in self.levels:
            if key not in level.options or not level.applies_to(system, identifier):
                continue
            try:
                value = list(_READERS[key](level.options[key]))
            except ValueError as error:
                raise _invalid(level.origin, f"{key} can't be read: {error}") from error
            rule = level.inherit.get(key)
            if rule == "append":
                result = result + value
            elif rule == "prepend":
                result = value + result
            elif value or key != "archs":  # workflows often set CIBW_ARCHS to nothing
                result = value
        return result
