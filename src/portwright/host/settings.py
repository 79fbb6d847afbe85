"""Reading settings from files, variables and options, and deciding which wins."""

from __future__ import annotations

import difflib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from portwright.host.commandline import split_commands
from portwright.host.credentials import redact
from portwright.host.encoding import as_typed
from portwright.host.textfile import read_toml
from portwright.model.findings import Failure, no_such
from portwright.model.settings import WHEEL_PATH, WORKAROUNDS, Settings
from portwright.model.target import Python, parse_platform

FORMAT = 1
Layer = dict[str, Any]


def _text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("must be text in quotes")
    return value


def _texts(value: object) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(i, str | Path) for i in items):
        raise ValueError('must be a list of texts in quotes, such as ["a", "b"]')
    return tuple(_text(str(item)).strip() for item in items)


def _patterns(value: object) -> tuple[str, ...]:
    """Read patterns as in .gitignore, in which people also write paths as ./a or a\\b."""
    slashed = (re.sub(r"\\(?=[\w.]|$)", "/", text) for text in _texts(value))
    return tuple(re.sub(r"^(!?)\./", r"\1/", text) for text in slashed)


def _requirements(value: object) -> tuple[str, ...]:
    from packaging.requirements import InvalidRequirement, Requirement  # slow, and seldom needed

    for text in _texts(value):
        try:
            if not WHEEL_PATH.fullmatch(text):
                Requirement(text)
        except InvalidRequirement as error:
            raise ValueError(f"has {text!r}, which is neither requirement nor wheel") from error
    return _texts(value)


def _scalar(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    return as_typed(_text(value))


def _table(value: object) -> Mapping[str, object]:
    if not isinstance(value, Mapping) or not all(key and "=" not in key for key in value):
        raise ValueError('must be a table, such as { NAME = "value" }')
    return value


def _environment(value: object) -> dict[str, str]:
    return {name: _scalar(item) for name, item in _table(value).items()}


def _config_settings(value: object) -> dict[str, str | list[str]]:
    flat: dict[str, str | list[str]] = {}
    for key, item in _table(value).items():
        if isinstance(item, Mapping):  # TOML reads an unquoted cmake.define.X as nested tables
            flat |= {f"{key}.{inner}": v for inner, v in _config_settings(item).items()}
        else:
            flat[key] = list(map(_scalar, item)) if isinstance(item, list) else _scalar(item)
    return flat


def _switch(value: object) -> bool:
    word = str(value).lower()
    if word not in ("true", "1", "yes", "false", "0", "no"):
        raise ValueError("must be true or false")
    return word in ("true", "1", "yes")


def _seconds(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = 0
    if not 0 < seconds < 10**7:
        raise ValueError("must be a number of seconds above 0")
    return seconds


def _one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if value not in choices:
            quoted = [f'"{choice}"' for choice in choices]
            raise ValueError(f"must be {', '.join(quoted[:-1])} or {quoted[-1]}")
        return str(value)

    return read


def _codes(value: object) -> tuple[str, ...]:
    return tuple(",".join(_texts(value)).lower().replace(",", " ").split())


def _command(value: object) -> str:
    """A blank command is kept as "", since it must not pass for no command at all."""
    text = as_typed(" && ".join(_texts(value)))
    try:
        return text if split_commands(text) else ""
    except ValueError as error:
        raise ValueError(f"can't be run: {error}") from error


LISTS: dict[str, Callable[[object], object]] = {
    "targets": lambda value: tuple(map(parse_platform, _texts(value) or [""])),
    "pythons": lambda value: tuple(str(Python.parse(text)) for text in _texts(value)),
    "cuda": lambda value: _texts(value) or ("none",),
    "cuda-architectures": _codes,
    "cuda-libraries": _codes,
    "libraries": _texts,
    "build-tools": _texts,
    "build-requires": _requirements,
    "patches": _texts,
    "copy-ignored": _patterns,
    "disable-workarounds": lambda value: tuple(map(_one_of(*WORKAROUNDS), _codes(value))),
    "external-dlls": _texts,
    "test-requires": _requirements,
    "ignore": _codes,
    "select": _codes,
    "exclude": _texts,
    "vendored": _texts,
}
TABLES: dict[str, Callable[[object], object]] = {
    "environment": _environment,
    "config-settings": _config_settings,
    "cuda-environment": _environment,
    "cuda-config-settings": _config_settings,
    "conda-names": lambda value: {canonicalize_name(k): _text(v) for k, v in _table(value).items()},
    "variant-indexes": lambda value: {name: _texts(urls) for name, urls in _table(value).items()},
}
READERS: dict[str, Callable[[object], object]] = {
    **LISTS,
    **TABLES,
    "dialect": _one_of("auto", "gnu", "msvc"),
    "profile": _one_of("release", "debug"),
    "compiler": _one_of("any", "msvc", "mingw"),
    "baseline": lambda value: _text(str(value) if isinstance(value, Path) else value),
    "allow-pure": _switch,
    "bundle-cuda": _switch,
    "guard": _switch,
    "test-command": _command,
    "vc-redist": _switch,
    "timeout": _seconds,
}


def parse_pairs(pairs: Iterable[str], *, repeatable: bool) -> dict[str, str | list[str]]:
    """Read KEY=VALUE words. With `repeatable`, a key that is given again collects a list."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not key or not (equals or repeatable):
            raise Failure(
                "bad-setting", f"{redact(pair)!r} has no value.", "Write it as KEY=VALUE."
            )
        values.setdefault(key, []).append(value)
    return {key: v if repeatable and len(v) > 1 else v[-1] for key, v in values.items()}


def read_layer(table: Mapping[str, object], origin: str, folder: Path) -> Layer:
    """Check one source of settings. Paths in it are relative to `folder`."""
    layer: Layer = {}
    for key, value in table.items():
        if key not in READERS:
            close = difflib.get_close_matches(key.lower(), READERS, n=1)
            known = f"Did you mean {close[0]}?" if close else f"Use {', '.join(READERS)}."
            raise Failure("unknown-setting", f"{origin} has the unknown setting {key!r}.", known)
        try:
            layer[key] = READERS[key](value)
        except ValueError as error:
            raise Failure(
                "bad-setting",
                redact(f"In {origin}, {key} {error}."),
                redact(f"Change {key}: it is {value!r}."),
            ) from error
    if "patches" in layer:
        layer["patches"] = tuple(folder / name for name in layer["patches"])
    if "baseline" in layer:
        layer["baseline"] = folder / layer["baseline"]
    for key in layer.keys() & {"build-requires", "test-requires"}:
        layer[key] = tuple(
            str(folder / text) if WHEEL_PATH.fullmatch(text) else text for text in layer[key]
        )
    return layer


@dataclass(frozen=True)
class SettingsFile:
    common: Layer = field(default_factory=dict)
    packages: Mapping[str, Layer] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> SettingsFile:
        if not path.is_file():
            raise no_such("file", path)
        table: Any = read_toml(path)
        if path.name == "pyproject.toml" or "tool" in table:
            for key in ("tool", "portwright"):
                table = _subtable(table, key, path)
        version = table.pop("format", FORMAT)
        if version != FORMAT:
            is_later = isinstance(version, int) and version > FORMAT
            raise Failure(
                "settings-format",
                f"{path.name} has format {version!r}, and this Portwright reads format {FORMAT}.",
                "Upgrade Portwright." if is_later else f"Write format = {FORMAT}, with no quotes.",
            )
        folder, packages = path.parent.absolute(), _subtable(table, "package", path)
        table.pop("package", None)
        return cls(
            read_layer(table, path.name, folder),
            {
                canonicalize_name(name): read_layer(
                    _subtable(packages, name, path), f"[package.{name}] of {path.name}", folder
                )
                for name in packages
            },
        )

    @classmethod
    def find(cls, folder: Path) -> SettingsFile:
        for name in ("portwright.toml", "pyproject.toml"):
            if (folder / name).is_file():
                return cls.read(folder / name)
        return cls()

    @classmethod
    def of_caller(cls) -> SettingsFile:
        """The current folder's settings, as they apply to any source."""
        here = Path.cwd()
        file = cls.find(here)
        if any(
            (here / name).exists()
            for name in ("pyproject.toml", "setup.py", "Cargo.toml", "CMakeLists.txt")
        ):
            # A project's patches and test command are its own, not those of whatever else is
            # built from its folder. When it is the source, they come in as the source's.
            return cls({}, file.packages)
        return file

    def resolve(self, name: str) -> Settings:
        """The settings that this file alone gives a project."""
        return _merge(self.layers(name))

    def layers(self, name: str) -> list[Layer]:
        return [self.common, self.packages.get(canonicalize_name(name), {})]


def _subtable(table: Mapping[str, Any], key: str, path: Path) -> dict[str, Any]:
    value = table.get(key, {})
    if not isinstance(value, dict):
        raise Failure(
            "bad-setting", f"In {path.name}, {key} is not a table.", f"Write it as a [{key}] table."
        )
    return value


def _variables() -> Layer:
    layer: Layer = {}
    for key in READERS:
        name = "PORTWRIGHT_" + key.upper().replace("-", "_")
        if text := os.environ.get(name):
            value: object = text
            if key in LISTS or key in TABLES:
                try:
                    value = words = shlex.split(text)
                except ValueError as error:
                    raise Failure("bad-setting", f"{name}: {error}.", "Mend its quotes.") from error
                if key in TABLES:
                    value = parse_pairs(words, repeatable=not key.endswith("environment"))
            layer |= read_layer({key: value}, name, Path.cwd())
    return layer


class SettingsStack:
    """Everything that the caller has set. It is checked before any work begins."""

    def __init__(self, options: Mapping[str, object] | None, file: SettingsFile | None) -> None:
        self._file = file or SettingsFile()
        self._overrides = [_variables(), read_layer(options or {}, "the options", Path.cwd())]

    def resolve(self, name: str = "", project: Path | None = None) -> Settings:
        own = SettingsFile.find(project) if project else SettingsFile()
        return _merge([*own.layers(name), *self._file.layers(name), *self._overrides])

    def has_table_for(self, name: str) -> bool:
        return canonicalize_name(name) in self._file.packages

    def for_dependency(self, name: str, project: Path) -> Settings:
        """A package that was not asked for takes only the settings that name it."""
        return _merge([*SettingsFile.find(project).layers(name), self._file.layers(name)[1]])


def _merge(layers: Iterable[Layer]) -> Settings:
    merged: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            merged[key] = {**merged.get(key, {}), **value} if key in TABLES else value
    return Settings(**{key.replace("-", "_"): value for key, value in merged.items()})
