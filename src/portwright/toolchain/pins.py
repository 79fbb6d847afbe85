"""Fetching the tools that pins.toml names."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from urllib.parse import quote

from portwright.formats.archive import open_zip
from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.host.network import offline_failure
from portwright.index.client import Index
from portwright.index.conda import CHANNEL, channel_url
from portwright.model.component import Component
from portwright.model.findings import Failure

_LICENCE_FILE = r"(info|share)/licenses/|(?!info/).*/(LICENSE|COPYING|COPYRIGHT)(\.TXT)?$"


@cache
def _pins() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("pins.toml").read_text(encoding="utf-8"))


def pinned(group: str) -> dict[str, str]:
    """Return the files of a group in pins.toml, each with its SHA-256."""
    return _pins()[group]


def is_pinned(group: str) -> bool:
    return group in _pins()


def entry_name(group: str, *recipe: str | bytes) -> str:
    """Return a name for a cache entry, which changes with the group's pins and with `recipe`."""
    return f"{group}-{digest(*pinned(group).values(), *recipe)}"


def unpack_pinned(
    context: Context,
    group: str,
    folder: Path,
    destination: Callable[[str], str | None],
    *,
    only: str = "",
) -> None:
    """Download a group of conda packages, and unpack them into `folder`.

    `destination` returns each member's path there, or None to skip it. `only` is the start of the
    wanted packages' names.
    """
    files = {k: v for k, v in pinned(group).items() if k.partition("/")[2].startswith(only)}
    unpack_packages(context, only.rstrip("-") or group, files, folder, destination)


def unpack_packages(
    context: Context,
    title: str,
    files: Mapping[str, str],
    folder: Path,
    destination: Callable[[str], str | None],
) -> None:
    """Like `unpack_pinned`, for any conda packages, each given with its SHA-256."""
    from portwright.formats.conda import unpack_conda

    if context.network.offline:
        raise offline_failure(title)
    context.step(f"Fetching {title}")
    channel = channel_url(context)
    for name, sha256 in files.items():
        package = folder.with_name(name.partition("/")[2])
        context.network.download(f"{channel}/{name}", package, sha256)
        unpack_conda(package, folder, destination)
        package.unlink()


def _unpack_wheel(
    context: Context, index: Index, filename: str, sha256: str, folder: Path, wanted: str
) -> None:
    listed = index.files(filename.partition("-")[0])
    file = next((file for file in listed if file.filename == filename), None)
    if file is None:
        raise Failure(
            "unmet-requirement",
            f"This build needs {filename}, which is not on {index}.",
            "Add an index or a --find-links folder that has it.",
        )
    context.network.download(file.link.url, folder.with_name(filename), sha256)
    with open_zip(folder.with_name(filename)) as zip_:
        zip_.extractall(folder, [name for name in zip_.namelist() if re.match(wanted, name)])


def unpack_pinned_wheels(context: Context, group: str, folder: Path, wanted: str = "") -> None:
    """Download a group of wheels from the package index, and unpack what matches `wanted`."""
    index = Index(context)
    for filename, sha256 in pinned(group).items():
        _unpack_wheel(context, index, filename, sha256, folder, wanted)


def pinned_file(group: str, start: str) -> str:
    """Return the first of a group's files whose name, without its folder, has this start."""
    return next(name for name in pinned(group) if name.rpartition("/")[2].startswith(start))


def pinned_release(filename: str) -> Component:
    """Return the name, version and package URL that a pinned file's name shows."""
    if filename.endswith(".whl"):
        name, version = filename.split("-")[:2]
        name = name.replace("_", "-")
        return Component(name, version, None, f"pkg:pypi/{name}@{quote(version)}")
    subdir, _, file = filename.partition("/")
    name, version, build = file.removesuffix(".conda").rsplit("-", 2)
    qualifiers = f"build={build}&channel={CHANNEL}&subdir={subdir}"
    return Component(name, version, None, f"pkg:conda/{name}@{quote(version)}?{qualifiers}")


def fetch_licence_files(context: Context, group: str, start: str) -> Path:
    """Return a folder with the licence files of one pinned file, at their paths in it."""
    filename = pinned_file(group, start)
    sha256 = pinned(group)[filename]
    name = pinned_release(filename).name

    def wanted(member: str) -> str | None:
        return member if re.match(_LICENCE_FILE, member) else None

    def fill(folder: Path) -> None:
        if context.network.offline:
            raise offline_failure(f"The licence of {name}")
        context.step(f"Fetching the licence of {name}")
        if filename.endswith(".whl"):
            _unpack_wheel(context, Index(context), filename, sha256, folder, _LICENCE_FILE)
            return
        from portwright.formats.conda import unpack_conda

        package = folder.with_name(filename.partition("/")[2])
        context.network.download(f"{channel_url(context)}/{filename}", package, sha256)
        # conda-build puts info/licenses with the files to install, and rattler-build doesn't.
        unpack_conda(package, folder, wanted, "pkg")
        unpack_conda(package, folder, wanted, "info")

    return context.cache.ensure("tools", f"licence-{name}-{digest(sha256, _LICENCE_FILE)}", fill)
