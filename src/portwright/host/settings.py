"""Read settings from files, environment variables and options, and merge them by priority."""

from __future__ import annotations

import difflib
import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from portwright.host.credentials import redact
from portwright.host.setting_values import (
    LIST_PARSERS,
    PARSERS,
    TABLE_PARSERS,
    parse_pairs,
    parse_selectors,
)
from portwright.host.textfile import read_toml
from portwright.model.findings import Failure, no_such
from portwright.model.overrides import COMMAND, INHERIT_RULES
from portwright.model.settings import WHEEL_PATH, Override, Settings

FORMAT = 1
Layer = dict[str, Any]
"""The parsed settings from one source, such as a file or the options."""
_PROJECT_FILES = ("pyproject.toml", "setup.py", "Cargo.toml", "CMakeLists.txt")
# These choose the jobs, make the source that they share, or belong to other commands.
_SAME_FOR_ALL_JOBS = frozenset(
    {"targets", "pythons", "cuda", "torch", "build", "skip", "test-skip", "overrides"}
    | {"cuda-environment", "cuda-config-settings", "cibuildwheel", "windows-pythons"}
    | {"sdist", "patches", "copy-ignored", "sdk", "macos-sdk", "musl-pythons"}
    | {"exclude", "vendored", "compiler", "baseline", "variant-indexes", "conda-names"}
)


def parse_layer(table: Mapping[str, object], origin: str, folder: Path) -> Layer:
    """Parse the settings from one source, named `origin` in errors. Paths start at `folder`."""
    layer: Layer = {}
    for key, value in table.items():
        if key not in PARSERS:
            close = difflib.get_close_matches(key.lower(), PARSERS, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Use {', '.join(PARSERS)}."
            raise Failure("unknown-setting", f"{origin} has the unknown setting {key!r}.", hint)
        try:
            layer[key] = PARSERS[key](value)
        except ValueError as error:
            raise Failure(
                "bad-setting",
                redact(f"In {origin}, {key} {error}."),
                redact(f"Change {key}: it is {value!r}."),
            ) from error
    for key in layer.keys() & {"patches", "library-prefixes", "windows-pythons", "musl-pythons"}:
        layer[key] = tuple(folder / name for name in layer[key])
    for name, library in layer.get("source-libraries", {}).items():
        source = folder / library.source if isinstance(library.source, Path) else library.source
        patches = tuple(folder / patch for patch in library.patches)
        layer["source-libraries"][name] = replace(library, source=source, patches=patches)
    for key in layer.keys() & {"baseline", "sdk", "macos-sdk"}:
        layer[key] = folder / layer[key]
    for key in layer.keys() & {"build-requires", "test-requires"}:
        layer[key] = tuple(
            str(folder / text) if WHEEL_PATH.fullmatch(text) else text for text in layer[key]
        )
    if "overrides" in layer:
        layer["overrides"] = tuple(
            _parse_override(each, f"override {number} of {origin}", folder)
            for number, each in enumerate(layer["overrides"], 1)
        )
    return layer


def _parse_override(table: Mapping[str, object], origin: str, folder: Path) -> Override:
    """Parse one [[overrides]] table."""
    values = dict(table)
    inherit = values.pop("inherit", {})
    try:
        select = parse_selectors(values.pop("select", ()))
        if not select:
            raise ValueError("is missing")
    except ValueError as error:
        hint = 'Name the builds that it is for, as in select = "cp312-win*".'
        raise Failure("bad-setting", f"In {origin}, select {error}.", hint) from error
    if shared := sorted(values.keys() & _SAME_FOR_ALL_JOBS):
        raise Failure(
            "bad-setting",
            f"In {origin}, {shared[0]} can't differ from one job to another.",
            "Move it above the first [[overrides]] heading.",
        )
    layer = parse_layer(values, origin, folder)
    if not isinstance(inherit, Mapping) or any(r not in INHERIT_RULES for r in inherit.values()):
        message = f'In {origin}, inherit must be a table of "append", "prepend" or "none".'
        raise Failure("bad-setting", message, 'Write it as inherit.test-requires = "append".')
    for key in inherit:
        if not isinstance(layer.get(key), tuple | dict) and key not in layer.keys() & {COMMAND}:
            message = f"In {origin}, inherit names {key}, which is no list, table or command there."
            raise Failure("bad-setting", message, f"Remove inherit.{key}.")
    return Override(select, layer, dict(inherit))


@dataclass(frozen=True)
class SettingsFile:
    """A settings file's top-level settings, and its [package.NAME] tables."""

    common: Layer = field(default_factory=dict)
    packages: Mapping[str, Layer] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> SettingsFile:
        """Read portwright.toml, or the [tool.portwright] table of pyproject.toml."""
        if not path.is_file():
            raise no_such("file", path)
        table: Any = read_toml(path)
        if path.name == "pyproject.toml" or "tool" in table:
            for key in ("tool", "portwright"):
                table = _subtable(table, key, path)
        version = table.pop("format", FORMAT)
        if version != FORMAT:
            is_newer = isinstance(version, int) and version > FORMAT
            raise Failure(
                "settings-format",
                f"{path.name} has format {version!r}, and this Portwright reads format {FORMAT}.",
                "Upgrade Portwright." if is_newer else f"Write format = {FORMAT}, with no quotes.",
            )
        folder = path.parent.absolute()
        packages = _subtable(table, "package", path)
        table.pop("package", None)
        return cls(
            parse_layer(table, path.name, folder),
            {
                canonicalize_name(name): parse_layer(
                    _subtable(packages, name, path), f"[package.{name}] of {path.name}", folder
                )
                for name in packages
            },
        )

    @classmethod
    def find(cls, folder: Path) -> SettingsFile:
        """Read a folder's settings file. If it has none, the result is empty."""
        for name in ("portwright.toml", "pyproject.toml"):
            if (folder / name).is_file():
                return cls.read(folder / name)
        return cls()

    @classmethod
    def of_current_folder(cls) -> SettingsFile:
        """Read those settings in the current folder that apply to any source."""
        here = Path.cwd()
        file = cls.find(here)
        if any((here / name).exists() for name in _PROJECT_FILES):
            # A project's patches and test command are its own, not those of whatever else is
            # built from its folder. When it is the source, they come in as the source's.
            return cls({}, file.packages)
        return file

    def resolve(self, name: str) -> Settings:
        """Return the settings that this file alone gives a project."""
        return _merge(self.layers(name))

    def layers(self, name: str) -> list[Layer]:
        """Return the top-level settings, and then the project's own table."""
        return [self.common, self.packages.get(canonicalize_name(name), {})]


def _subtable(table: Mapping[str, Any], key: str, path: Path) -> dict[str, Any]:
    value = table.get(key, {})
    if not isinstance(value, dict):
        raise Failure(
            "bad-setting", f"In {path.name}, {key} is not a table.", f"Write it as a [{key}] table."
        )
    return value


def _environment_layer() -> Layer:
    """Read the PORTWRIGHT_* variables. Lists and tables are split as a shell would split them."""
    layer: Layer = {}
    for key in PARSERS:
        name = "PORTWRIGHT_" + key.upper().replace("-", "_")
        if text := os.environ.get(name):
            value: object = text
            if key in LIST_PARSERS or key in TABLE_PARSERS:
                try:
                    words = shlex.split(text)
                except ValueError as error:
                    raise Failure("bad-setting", f"{name}: {error}.", "Fix its quoting.") from error
                value = words
                if key in TABLE_PARSERS:
                    value = parse_pairs(words, repeatable=not key.endswith("environment"))
            layer |= parse_layer({key: value}, name, Path.cwd())
    return layer


class SettingsStack:
    """The caller's options, variables and settings file, validated before any work begins."""

    def __init__(self, options: Mapping[str, object] | None, file: SettingsFile | None) -> None:
        self._file = file or SettingsFile()
        self._above_files = [
            _environment_layer(),
            parse_layer(options or {}, "the options", Path.cwd()),
        ]

    def resolve(self, name: str = "", project: Path | None = None) -> Settings:
        """Return a project's settings, with its own file at the lowest priority."""
        project_file = SettingsFile.find(project) if project else SettingsFile()
        return _merge([*project_file.layers(name), *self._file.layers(name), *self._above_files])

    def has_table_for(self, name: str) -> bool:
        """Return whether the caller's file has a [package.NAME] table."""
        return canonicalize_name(name) in self._file.packages

    def for_dependency(self, name: str, project: Path) -> Settings:
        """Return a dependency's settings: its own file's, and the caller's table that names it."""
        _, package_layer = self._file.layers(name)
        own = _merge([*SettingsFile.find(project).layers(name), package_layer])
        # An SDK is a fact about this machine, and not about one project.
        general = self.resolve(name)
        return replace(own, sdk=general.sdk, macos_sdk=general.macos_sdk)

    def check_sdk_is_used(self, settings: Settings) -> None:
        """Raise Failure if the option --sdk was given for nothing. A file or variable may be."""
        for_others = any(layer.get("abi") == "msvc" for layer in self._file.packages.values())
        for_others |= any(each.values.get("abi") == "msvc" for each in settings.overrides)
        if "sdk" in self._above_files[-1] and settings.abi != "msvc" and not for_others:
            message = "--sdk is used only with --abi msvc, and the ABI is mingw."
            raise Failure("bad-setting", message, "Add --abi msvc, or leave --sdk out.")


def _merge(layers: Iterable[Layer]) -> Settings:
    """Merge layers, lowest priority first. Tables merge by key; other values are replaced."""
    merged: Layer = {}
    overrides: list[Override] = []
    for layer in layers:
        # A layer also beats the overrides of those below it.
        overridden = {key for override in overrides for key in override.values}
        if beating := {key: value for key, value in layer.items() if key in overridden}:
            overrides.append(Override(("*",), beating))
        overrides += layer.get("overrides", ())
        for key, value in layer.items():
            merged[key] = {**merged.get(key, {}), **value} if key in TABLE_PARSERS else value
    merged |= {"given": frozenset(merged), "overrides": tuple(overrides)}
    return Settings(**{key.replace("-", "_"): value for key, value in merged.items()})
