"""Fetching the tools that pins.toml names."""

from __future__ import annotations

import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from portwright.host.cache import digest
from portwright.host.context import Host
from portwright.host.network import offline_failure
from portwright.index.conda import channel_url


@cache
def pinned(group: str) -> dict[str, str]:
    """The files of a group, with their SHA-256."""
    pins = tomllib.loads(Path(__file__).with_name("pins.toml").read_text(encoding="utf-8"))
    return dict(pins[group])


def entry_name(group: str, *recipe: str | bytes) -> str:
    """A cache name that changes with the pins, and with how they are laid out."""
    return f"{group}-{digest(*pinned(group).values(), *recipe)}"


def unpack_pinned(host: Host, group: str, folder: Path, place: Callable[[str], str | None]) -> None:
    """Download a group of conda packages, and unpack the members that `place` gives a path."""
    from portwright.formats.conda import unpack_conda

    if host.network.offline:
        raise offline_failure(group)
    host.step(f"Fetching {group}")
    channel = channel_url(host)
    for name, sha256 in pinned(group).items():
        package = folder.with_name(name.partition("/")[2])
        host.network.download(f"{channel}/{name}", package, sha256)
        unpack_conda(package, folder, place)
        package.unlink()
