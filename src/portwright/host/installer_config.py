"""The index, proxy and certificate settings that the machine has for pip and uv."""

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
_LISTS = ("extra-index-url", "find-links", "trusted-host", "constraint")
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
_YES = ("1", "true", "t", "yes", "y", "on")
_Values = dict[str, list[str]]


@dataclass(frozen=True)
class InstallerConfig:
    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = None
    timeout: float = 30
    constraints: tuple[str, ...] = ()
    only_binary: tuple[str, ...] = ()
    pre: bool = False


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in _YES


def _config_folders() -> tuple[list[Path], Path]:
    """The system's, and the user's."""
    if sys.platform == "win32":
        shared = os.environ.get("PROGRAMDATA") or "C:/ProgramData"
        return [Path(shared)], Path(os.environ.get("APPDATA") or Path.home() / "AppData/Roaming")
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    user = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return list(map(Path, system)), Path(user)


def _words(key: str, text: str) -> list[str]:
    return text.split() if key in _LISTS else [text]


def _pip_paths(chosen: str | None) -> list[Path]:
    """Least important first."""
    (system, user), home = _config_folders(), Path.home()
    name, legacy = ("pip.ini", "pip") if sys.platform == "win32" else ("pip.conf", ".pip")
    shared, own = [folder / "pip" for folder in system], user / "pip"
    if sys.platform == "darwin":
        support = "Library/Application Support/pip"
        shared = [Path("/", support)]
        own = home / (support if (home / support).is_dir() else ".config/pip")
    elif sys.platform != "win32":
        shared.append(Path("/etc"))
    users = [] if chosen and Path(chosen).exists() else [home / legacy, own]
    paths = [folder / name for folder in (*shared, *users, Path(sys.prefix))]
    return [*paths, Path(chosen)] if chosen else paths


class _PipParser(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        key = optionstr.lower().replace("_", "-").removeprefix("--")
        return _ALIASES.get(key, key)


def _pip_files() -> _Values:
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
                "bad-setting", f"{path} is not a valid pip configuration.", "Mend or remove it."
            ) from error
    return {
        key: _words(key, text)
        for section in ("global", "install")
        if parser.has_section(section)
        for key, text in parser.items(section)
        if text
    }


def _uv_paths() -> list[Path]:
    """Most important first: the project's, the user's and the system's."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if _is_set("UV_NO_CONFIG"):
        return []
    system, user = _config_folders()
    system += [Path("/etc")] * (sys.platform != "win32")
    levels = (
        [folder / "uv.toml" for folder in (Path.cwd(), *Path.cwd().parents)],
        [user / "uv/uv.toml"],
        [] if _is_set("UV_NO_SYSTEM_CONFIG") else [folder / "uv/uv.toml" for folder in system],
    )
    return [path for level in levels for path in [*filter(os.path.isfile, level)][:1]]


def _uv_settings(table: dict[str, Any], folder: Path) -> Iterator[tuple[str, str]]:
    """Each value with its key, most important first. Paths start from the file's folder."""

    def place(text: str) -> str:
        return text if "://" in text or text.startswith("file:") else str(folder / text)

    for part in (table.get("pip", {}), table):
        for index in part.get("index", []):
            if index.get("default"):
                yield "default-index", place(index["url"])
            elif not index.get("explicit"):
                key = "find-links" if index.get("format") == "flat" else "extra-index-url"
                yield key, place(index["url"])
        for name, value in part.items():
            key = "trusted-host" if name == "allow-insecure-host" else name
            is_place = key in ("index-url", "extra-index-url", "find-links")
            for item in map(str, value if isinstance(value, list) else [value]):
                if key in _KEYS:
                    yield key, place(item) if is_place else item


def _uv_files() -> _Values:
    values: _Values = {}
    for path in filter(Path.is_file, _uv_paths()):
        try:
            for key, text in _uv_settings(read_toml(path), path.absolute().parent):
                values.setdefault(key, []).append(text)
        except (KeyError, TypeError, AttributeError) as error:
            raise Failure(
                "bad-setting", f"{path} is not a valid uv configuration.", "Mend or remove it."
            ) from error
    if default := values.pop("default-index", None):
        values["index-url"] = default
    return values


def _variables(of_uv: _Values) -> _Values:
    """uv's add to the lists in its files, where pip's replace them."""
    values: _Values = {}
    for name, key in _UV_VARIABLES.items():
        if text := os.environ.get(name):
            words = text.split(",") if key == "find-links" else text.split()
            # uv lets an index have a name: NAME=URL.
            words = [w.partition("=")[2] if "=" in w.partition(":")[0] else w for w in words]
            values[key] = [*words, *values.get(key, of_uv.get(key, ()))]
    for name in (*_ALIASES, *_KEYS):
        key = _ALIASES.get(name, name)
        # PORTWRIGHT_TIMEOUT is the setting for steps on the target.
        for tool in ("PIP_",) if name in (*_ALIASES, "timeout") else ("PIP_", "PORTWRIGHT_"):
            if text := os.environ.get(tool + name.upper().replace("-", "_")):
                values[key] = _words(key, text)
    return values


def read_installer_config() -> InstallerConfig:
    """Variables beat files, and within each pip's beat uv's."""
    of_uv = _uv_files()
    values = of_uv | _pip_files() | _variables(of_uv)
    one = {key: words[0] for key, words in values.items() if words}
    timeout, proxy = one.get("timeout", ""), one.get("proxy")
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return InstallerConfig(
        index_url=one.get("index-url"),
        extra_index_urls=tuple(values.get("extra-index-url", ())),
        find_links=tuple(values.get("find-links", ())),
        no_index=one.get("no-index", "").lower() in _YES,
        constraints=tuple(values.get("constraint", ())),
        only_binary=tuple(
            name for text in values.get("only-binary", ()) for name in text.split(",")
        ),
        pre=one.get("pre", "").lower() in _YES,
        trusted_hosts=tuple(values.get("trusted-host", ())),
        cert=one.get("cert") or bundle,
        client_cert=one.get("client-cert"),
        # pip lets a proxy's scheme be left out.
        proxy=f"http://{proxy}" if proxy and "://" not in proxy else proxy,
        timeout=float(timeout) if timeout.replace(".", "", 1).isdecimal() else 30,
    )
