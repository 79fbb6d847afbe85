"""The index, proxy and certificate settings that the machine has for pip and uv."""

from __future__ import annotations

import configparser
import os
import sys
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
    "default-timeout",
    "constraint",
    "only-binary",
    "pre",
)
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
_YES = ("1", "true", "yes", "on")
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


def _config_folders() -> list[Path]:
    """Least important first."""
    system = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    user = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return [*map(Path, system), Path("/etc"), Path(user)]


def _words(key: str, text: str) -> list[str]:
    return (
        text.split()
        if key in ("extra-index-url", "find-links", "trusted-host", "constraint")
        else [text]
    )


def _pip_files() -> _Values:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return {}
    *system, user = (folder / "pip/pip.conf" for folder in _config_folders())
    paths = [*system, Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf", user]
    paths += [Path(sys.prefix, "pip.conf"), *([Path(chosen)] if chosen else [])]
    parser = configparser.RawConfigParser(strict=False)
    for path in filter(Path.is_file, paths):
        try:
            parser.read_string(read_text(path))
        except configparser.Error as error:
            # The parser's own message quotes the line, which may hold a password.
            raise Failure(
                "bad-setting", f"{path} is not a valid pip configuration.", "Mend or remove it."
            ) from error
    return {
        key.replace("_", "-"): _words(key.replace("_", "-"), text)
        for section in ("global", "install")
        if parser.has_section(section)
        for key, text in parser.items(section)
    }


def _uv_table(table: dict[str, Any]) -> _Values:
    values: _Values = {}
    for key, value in {**table, **table.get("pip", {})}.items():
        key = "trusted-host" if key == "allow-insecure-host" else key
        if key in _KEYS:
            values[key] = list(map(str, value)) if isinstance(value, list) else [str(value)]
    for index in table.get("index", []):
        if index.get("default"):
            values["index-url"] = [index["url"]]
        elif not index.get("explicit"):
            key = "find-links" if index.get("format") == "flat" else "extra-index-url"
            values.setdefault(key, []).append(index["url"])
    return values


def _uv_files() -> _Values:
    if os.environ.get("UV_NO_CONFIG"):
        return {}
    paths = [*(folder / "uv/uv.toml" for folder in _config_folders()), Path("uv.toml")]
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        paths = [Path(chosen)]
    values: _Values = {}
    for path in filter(Path.is_file, paths):
        try:
            values |= _uv_table(read_toml(path))
        except (KeyError, TypeError, AttributeError) as error:
            raise Failure(
                "bad-setting", f"{path} is not a valid uv configuration.", "Mend or remove it."
            ) from error
    return values


def _variables() -> _Values:
    values: _Values = {}
    for name, key in _UV_VARIABLES.items():
        if text := os.environ.get(name):
            words = text.split(",") if key == "find-links" else text.split()
            # uv lets an index have a name: NAME=URL.
            values[key] = [w.partition("=")[2] if "=" in w.partition(":")[0] else w for w in words]
    for key in _KEYS:
        # PORTWRIGHT_TIMEOUT is the setting for steps on the target.
        for tool in ("PIP_",) if "timeout" in key else ("PIP_", "PORTWRIGHT_"):
            if text := os.environ.get(tool + key.upper().replace("-", "_")):
                values[key] = _words(key, text)
    return values


def read_installer_config() -> InstallerConfig:
    """Variables beat files, and within each pip's beat uv's."""
    values = _uv_files() | _pip_files() | _variables()
    one = {key: words[-1] for key, words in values.items() if words}
    timeout = one.get("timeout") or one.get("default-timeout") or ""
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
        cert=one.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE"),
        client_cert=one.get("client-cert"),
        proxy=one.get("proxy"),
        timeout=float(timeout) if timeout.replace(".", "", 1).isdecimal() else 30,
    )
