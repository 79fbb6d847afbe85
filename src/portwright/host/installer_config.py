"""Read the machine's index, proxy and certificate settings for pip and uv."""

from __future__ import annotations

import configparser
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portwright.host.textfile import read_text, read_toml
from portwright.model.findings import Failure

_KEYS = (
    "index-url",
    "extra-index-url",
    "find-links",
    "no-index",
    "trusted-host",
    "cert",
    "client-cert",
    "proxy",
    "timeout",
    "constraint",
    "only-binary",
    "pre",
)
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
_LIST_KEYS = ("extra-index-url", "find-links", "trusted-host", "constraint")
_UV_VARIABLES = {
    "UV_INDEX_URL": "index-url",
    "UV_DEFAULT_INDEX": "index-url",
    "UV_EXTRA_INDEX_URL": "extra-index-url",
    "UV_INDEX": "extra-index-url",
    "UV_FIND_LINKS": "find-links",
    "UV_INSECURE_HOST": "trusted-host",
    "UV_CONSTRAINT": "constraint",
    "UV_HTTP_TIMEOUT": "timeout",
}
_TRUE_WORDS = ("1", "true", "t", "yes", "y", "on")
_DEFAULT_TIMEOUT = 30
_Values = dict[str, list[str]]


@dataclass(frozen=True)
class InstallerConfig:
    """pip's and uv's settings, merged."""

    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = None
    timeout: float = _DEFAULT_TIMEOUT
    constraints: tuple[str, ...] = ()
    only_binary: tuple[str, ...] = ()
    pre: bool = False


def _is_enabled(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in _TRUE_WORDS


def _config_folders() -> tuple[list[Path], Path]:
    """Return the system's configuration folders, and the user's."""
    if sys.platform == "win32":
        shared = os.environ.get("PROGRAMDATA") or "C:/ProgramData"
        return [Path(shared)], Path(os.environ.get("APPDATA") or Path.home() / "AppData/Roaming")
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    user = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return list(map(Path, system)), Path(user)


def _split_value(key: str, text: str) -> list[str]:
    return text.split() if key in _LIST_KEYS else [text]


def _pip_paths(chosen: str | None) -> list[Path]:
    """List pip's configuration files, lowest priority first. `chosen` is PIP_CONFIG_FILE."""
    system_folders, user_folder = _config_folders()
    home = Path.home()
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    legacy = home / ("pip" if sys.platform == "win32" else ".pip")
    system = [folder / "pip" for folder in system_folders]
    user = user_folder / "pip"
    if sys.platform == "darwin":
        support = "Library/Application Support/pip"
        system = [Path("/", support)]
        user = home / (support if (home / support).is_dir() else ".config/pip")
    elif sys.platform != "win32":
        system.append(Path("/etc"))
    # pip skips the user's files if PIP_CONFIG_FILE names one that exists.
    users = [] if chosen and Path(chosen).exists() else [legacy, user]
    paths = [folder / name for folder in (*system, *users, Path(sys.prefix))]
    return [*paths, Path(chosen)] if chosen else paths


class _PipParser(configparser.RawConfigParser):
    """A parser that normalises option names as pip does."""

    def optionxform(self, optionstr: str) -> str:
        key = optionstr.lower().replace("_", "-").removeprefix("--")
        return _ALIASES.get(key, key)


def _read_pip_files() -> _Values:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return {}
    parser = _PipParser(strict=False)
    for path in filter(Path.is_file, _pip_paths(chosen)):
        try:
            parser.read_string(read_text(path, errors="replace"))  # pip reads the locale's encoding
        except configparser.Error as error:
            # The parser's own message quotes the line, which may hold a password.
            raise Failure(
                "bad-setting", f"{path} is not a valid pip configuration.", "Fix or remove it."
            ) from error
    return {
        key: _split_value(key, text)
        for section in ("global", "install")
        if parser.has_section(section)
        for key, text in parser.items(section)
        if text
    }


def _uv_paths() -> list[Path]:
    """List uv's configuration files, highest priority first: project, user, system."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if _is_enabled("UV_NO_CONFIG"):
        return []
    system, user = _config_folders()
    if sys.platform != "win32":
        system.append(Path("/etc"))
    levels = (
        [folder / "uv.toml" for folder in (Path.cwd(), *Path.cwd().parents)],
        [user / "uv/uv.toml"],
        [] if _is_enabled("UV_NO_SYSTEM_CONFIG") else [folder / "uv/uv.toml" for folder in system],
    )
    # uv reads only the first file that exists at each level.
    first_files = (next(filter(os.path.isfile, level), None) for level in levels)
    return [path for path in first_files if path]


def _uv_settings(table: dict[str, Any], folder: Path) -> Iterator[tuple[str, str]]:
    """Yield uv's settings under pip's keys, highest priority first. Paths start at `folder`."""

    def resolve(text: str) -> str:
        return text if "://" in text or text.startswith("file:") else str(folder / text)

    for part in (table.get("pip", {}), table):
        for index in part.get("index", []):
            if index.get("default"):
                yield "default-index", resolve(index["url"])
            elif not index.get("explicit"):
                key = "find-links" if index.get("format") == "flat" else "extra-index-url"
                yield key, resolve(index["url"])
        for name, value in part.items():
            key = "trusted-host" if name == "allow-insecure-host" else name
            is_location = key in ("index-url", "extra-index-url", "find-links")
            for item in map(str, value if isinstance(value, list) else [value]):
                if key in _KEYS:
                    yield key, resolve(item) if is_location else item


def _read_uv_files() -> _Values:
    values: _Values = {}
    for path in filter(Path.is_file, _uv_paths()):
        try:
            for key, text in _uv_settings(read_toml(path), path.absolute().parent):
                values.setdefault(key, []).append(text)
        except (KeyError, TypeError, AttributeError) as error:
            raise Failure(
                "bad-setting", f"{path} is not a valid uv configuration.", "Fix or remove it."
            ) from error
    if default := values.pop("default-index", None):
        values["index-url"] = default
    return values


def _strip_index_name(text: str) -> str:
    """Return the URL of uv's NAME=URL. An = after the scheme's colon is part of the URL."""
    has_name = "=" in text.partition(":")[0]
    return text.partition("=")[2] if has_name else text


def _read_variables(uv_values: _Values) -> _Values:
    """Read environment variables. uv's extend the lists in its files; pip's replace them."""
    values: _Values = {}
    for name, key in _UV_VARIABLES.items():
        if text := os.environ.get(name):
            words = text.split(",") if key == "find-links" else text.split()
            words = list(map(_strip_index_name, words))
            values[key] = [*words, *values.get(key, uv_values.get(key, ()))]
    for name in (*_ALIASES, *_KEYS):
        key = _ALIASES.get(name, name)
        # PORTWRIGHT_TIMEOUT is the setting for steps on the target.
        prefixes = ("PIP_",) if name in (*_ALIASES, "timeout") else ("PIP_", "PORTWRIGHT_")
        for prefix in prefixes:
            if text := os.environ.get(prefix + name.upper().replace("-", "_")):
                values[key] = _split_value(key, text)
    return values


def read_installer_config() -> InstallerConfig:
    """Read all settings. Variables override files, and within each, pip's override uv's."""
    uv_values = _read_uv_files()
    values = uv_values | _read_pip_files() | _read_variables(uv_values)
    first = {key: words[0] for key, words in values.items() if words}
    timeout = first.get("timeout", "")
    proxy = first.get("proxy")
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return InstallerConfig(
        index_url=first.get("index-url"),
        extra_index_urls=tuple(values.get("extra-index-url", ())),
        find_links=tuple(values.get("find-links", ())),
        no_index=first.get("no-index", "").lower() in _TRUE_WORDS,
        constraints=tuple(values.get("constraint", ())),
        only_binary=tuple(
            name for text in values.get("only-binary", ()) for name in text.split(",")
        ),
        pre=first.get("pre", "").lower() in _TRUE_WORDS,
        trusted_hosts=tuple(values.get("trusted-host", ())),
        cert=first.get("cert") or bundle,
        client_cert=first.get("client-cert"),
        # pip lets a proxy's scheme be left out.
        proxy=f"http://{proxy}" if proxy and "://" not in proxy else proxy,
        timeout=float(timeout) if timeout.replace(".", "", 1).isdecimal() else _DEFAULT_TIMEOUT,
    )
