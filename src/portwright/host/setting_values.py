"""Validate and normalise the value of each setting.

A parser raises ValueError with a phrase that follows the setting's name, such as "must be a table".
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from portwright.host.commandline import split_commands
from portwright.host.credentials import redact
from portwright.host.encoding import decode_from_locale
from portwright.model.findings import Failure
from portwright.model.selectors import expand_braces
from portwright.model.settings import WHEEL_PATH, WORKAROUNDS
from portwright.model.source_library import SourceLibrary
from portwright.model.target import Python, parse_platform
from portwright.model.wording import join_words

_Parser = Callable[[object], object]
_MAX_SECONDS = 10**7


def _string(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("must be a string in quotes")
    return value


def _path(value: object) -> str:
    return _string(str(value) if isinstance(value, Path) else value)


def _folder(value: object) -> str:
    """Parse the path of a folder. No shell has expanded the ~ of a file or of --name=~/x."""
    if not _path(value).strip():
        raise ValueError("must name a folder")
    return os.path.expanduser(_path(value))  # noqa: PTH111 - Path raises for an unknown user


def _strings(value: object) -> tuple[str, ...]:
    """Parse a list of strings. A single string counts as a list of one."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(i, str | Path) for i in items):
        raise ValueError('must be a list of strings, such as ["a", "b"]')
    return tuple(_string(str(item)).strip() for item in items)


def _patterns(value: object) -> tuple[str, ...]:
    """Parse .gitignore patterns, also accepting paths written as ./a or a\\b."""
    # A backslash before a name is a separator. Before *, [ and the like it stays an escape.
    slashed = (re.sub(r"\\(?=[\w.]|$)", "/", text) for text in _strings(value))
    return tuple(re.sub(r"^(!?)\./", r"\1/", text) for text in slashed)


def _requirements(value: object) -> tuple[str, ...]:
    """Parse a list of requirements and paths of wheels."""
    from packaging.requirements import InvalidRequirement, Requirement  # slow, and seldom needed

    for text in _strings(value):
        try:
            if not WHEEL_PATH.fullmatch(text):
                Requirement(text)
        except InvalidRequirement as error:
            raise ValueError(f"has {text!r}, which is neither a requirement nor a wheel") from error
    return _strings(value)


def _scalar(value: object) -> str:
    """Convert a string, an integer or a boolean to a string."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    return decode_from_locale(_string(value))


def _table(value: object) -> Mapping[str, object]:
    if not isinstance(value, Mapping) or not all(key and "=" not in key for key in value):
        raise ValueError('must be a table, such as { NAME = "value" }')
    return value


def _environment(value: object) -> dict[str, str]:
    return {name: _scalar(item) for name, item in _table(value).items()}


def _config_settings(value: object) -> dict[str, str | list[str]]:
    """Parse settings for a build backend, flattening nested tables to dotted keys."""
    flat: dict[str, str | list[str]] = {}
    for key, item in _table(value).items():
        if isinstance(item, Mapping):  # TOML reads an unquoted cmake.define.X as nested tables
            flat |= {f"{key}.{inner}": v for inner, v in _config_settings(item).items()}
        else:
            flat[key] = list(map(_scalar, item)) if isinstance(item, list) else _scalar(item)
    return flat


def _boolean(value: object) -> bool:
    word = str(value).lower()
    if word not in ("true", "1", "yes", "false", "0", "no"):
        raise ValueError("must be true or false")
    return word in ("true", "1", "yes")


def _seconds(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = 0
    if not 0 < seconds < _MAX_SECONDS:
        raise ValueError("must be a number of seconds above 0")
    return seconds


def _one_of(*choices: str) -> Callable[[object], str]:
    """Return a parser that accepts only these strings."""

    def parse(value: object) -> str:
        if value not in choices:
            quoted = [f'"{choice}"' for choice in choices]
            raise ValueError(f"must be {join_words(quoted, 'or')}")
        return str(value)

    return parse


def _word_list(value: object) -> tuple[str, ...]:
    """Parse lower-case words, which may also be separated by commas or spaces."""
    return tuple(",".join(_strings(value)).lower().replace(",", " ").split())


def parse_selectors(value: object) -> tuple[str, ...]:
    """Parse patterns for the names of builds, which may also be separated by spaces."""
    patterns = tuple(" ".join(_strings(value)).split())
    for pattern in patterns:
        expand_braces(pattern)
    return patterns


def _extras(value: object) -> tuple[str, ...]:
    names = _word_list(value)
    if not all(re.fullmatch(r"[a-z\d]([\w.-]*[a-z\d])?", name) for name in names):
        raise ValueError('must list names of extras, such as ["test"]')
    return names


def _tables(value: object) -> Sequence[Mapping[str, object]]:
    if not isinstance(value, list | tuple) or not all(isinstance(i, Mapping) for i in value):
        raise ValueError("must be a list of tables, each under a heading with [[two brackets]]")
    return value


def _command(value: object) -> str:
    """Parse a command, or a list of them. A blank one becomes "", which is distinct from unset."""
    text = decode_from_locale(" && ".join(_strings(value)))
    try:
        return text if split_commands(text) else ""
    except ValueError as error:
        raise ValueError(f"can't be run: {error}") from error


def _script(value: object) -> tuple[str, ...]:
    """Parse a command for a shell, or a list of them."""
    return tuple(decode_from_locale(text).replace("\r\n", "\n") for text in _strings(value) if text)


def _rust_version(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"stable|1\.\d+(\.\d+)?", value):
        raise ValueError('must be "stable" or a version in quotes, such as "1.87"')
    return value


def _torch_versions(value: object) -> tuple[str, ...]:
    """Parse releases of PyTorch. TOML would read an unquoted 2.10 as 2.1."""
    items = value if isinstance(value, list | tuple) else [value]
    if all(isinstance(item, str) for item in items):
        versions = _word_list(items)
        if all(re.fullmatch(r"[1-9]\d?(\.(0|[1-9]\d?)){1,2}", text) for text in versions):
            return versions
    raise ValueError('must list releases in quotes, such as "2.16" or "2.14.1"')


def _sha256(value: object) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", _string(value).strip()):
        raise ValueError("must be 64 hexadecimal digits")
    return _string(value).strip().lower()


def _inner_folder(value: object) -> str:
    if Path(_string(value)).is_absolute() or ".." in Path(_string(value)).parts:
        raise ValueError("must be a folder within the source")
    return _string(value)


_SOURCE_LIBRARY_PARSERS: dict[str, _Parser] = {
    "source": lambda value: _path(value).strip(),
    "sha256": _sha256,
    "args": _strings,
    "patches": lambda value: tuple(map(Path, _strings(value))),
    "requires": _strings,
    "build-system": _one_of("cmake", "meson", "configure"),
    "subdirectory": _inner_folder,
    "make-in": lambda value: tuple(map(_inner_folder, _strings(value))),
    "environment": _environment,
    "license": _string,
    "version": _string,
}


def _source_library(name: str, table: object) -> SourceLibrary:
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise ValueError(f"has the name {name!r}, which is not one word")
    if not isinstance(table, Mapping) or not table.get("source"):
        raise ValueError(f"has no `source` for {name}")
    fields: dict[str, Any] = {}
    for key, item in table.items():
        if key not in _SOURCE_LIBRARY_PARSERS:
            known = join_words(_SOURCE_LIBRARY_PARSERS)
            raise ValueError(f"has the unknown key {key!r} for {name}; the keys are {known}")
        try:
            fields[key.replace("-", "_")] = _SOURCE_LIBRARY_PARSERS[key](item)
        except ValueError as error:
            raise ValueError(f"has {name}.{key}, which {error}") from error
    source = fields["source"]
    if source.startswith("git+"):
        if not re.search(r"@([0-9a-f]{40}|[0-9a-f]{64})$", source) or "sha256" in fields:
            raise ValueError(f"must pin {name} as git+URL@COMMIT, in full and with no sha256")
    elif "://" not in source:
        fields["source"] = Path(source)
    elif "sha256" not in fields:
        raise ValueError(f"has no `sha256` for {name}, which is downloaded")
    return SourceLibrary(**fields)


LIST_PARSERS: dict[str, _Parser] = {
    # An empty list is rejected as an unknown target.
    "targets": lambda value: tuple(map(parse_platform, _strings(value) or [""])),
    "pythons": lambda value: tuple(str(Python.parse(text)) for text in _strings(value)),
    "cuda": lambda value: _strings(value) or ("none",),
    "torch": _torch_versions,
    "cuda-architectures": _word_list,
    "cuda-libraries": _word_list,
    "libraries": _strings,
    "library-prefixes": _strings,
    "bundle-libraries": _strings,
    "build-tools": _strings,
    "build-requires": _requirements,
    "patches": _strings,
    "copy-ignored": _patterns,
    "disable-workarounds": lambda value: tuple(map(_one_of(*WORKAROUNDS), _word_list(value))),
    "external-dlls": _strings,
    "test-requires": _requirements,
    "ignore": _word_list,
    "select": _word_list,
    "exclude": _strings,
    "vendored": _strings,
    "sanitize": _word_list,
    "windows-pythons": lambda value: tuple(map(_folder, _strings(value))),
    "musl-pythons": lambda value: tuple(map(_folder, _strings(value))),
    "macos-sdk": _folder,
    "test-sources": _strings,
    "test-extras": _extras,
    "build": parse_selectors,
    "skip": parse_selectors,
    "test-skip": parse_selectors,
}
TABLE_PARSERS: dict[str, _Parser] = {
    "environment": _environment,
    "test-environment": _environment,
    "config-settings": _config_settings,
    "cuda-environment": _environment,
    "cuda-config-settings": _config_settings,
    "source-libraries": lambda value: {
        name: _source_library(name, table) for name, table in _table(value).items()
    },
    "conda-names": lambda value: {
        canonicalize_name(k): _string(v) for k, v in _table(value).items()
    },
    "variant-indexes": lambda value: {name: _strings(urls) for name, urls in _table(value).items()},
}
PARSERS: dict[str, _Parser] = {
    **LIST_PARSERS,
    **TABLE_PARSERS,
    "dialect": _one_of("auto", "gnu", "msvc", "msvc-strict"),
    "profile": _one_of("release", "debug"),
    "compiler": _one_of("any", "msvc", "mingw"),
    "baseline": _path,
    "abi": _one_of("mingw", "msvc"),
    "sdk": _folder,
    "allow-pure": _boolean,
    "auto-libraries": _boolean,
    "keep-going": _boolean,
    "debug": _boolean,
    "sdist": _boolean,
    "cibuildwheel": _boolean,
    "before-all": _script,
    "before-build": _script,
    "before-test": _script,
    "rust-toolchain": _rust_version,
    "bundle-cuda": _boolean,
    "guard": _boolean,
    "test-command": _command,
    "vc-redist": _boolean,
    "timeout": _seconds,
    "overrides": _tables,
}
"""The parser of every setting. Each key is also a field of `Settings`."""


def parse_pairs(pairs: Iterable[str], *, repeatable: bool) -> dict[str, str | list[str]]:
    """Parse KEY=VALUE arguments. With `repeatable`, a repeated key collects a list."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not key or not (equals or repeatable):
            raise Failure(
                "bad-setting", f"{redact(pair)!r} has no value.", "Write it as KEY=VALUE."
            )
        values.setdefault(key, []).append(value)
    return {
        key: given if repeatable and len(given) > 1 else given[-1] for key, given in values.items()
    }
