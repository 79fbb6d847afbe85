"""The toolchains' runtimes as components, with licence files from the pinned packages."""

from __future__ import annotations

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from portwright.host.context import Context
from portwright.host.process import capture
from portwright.model.component import Component
from portwright.model.target import Target
from portwright.toolchain.pins import fetch_licence_files, is_pinned, pinned_file, pinned_release
from portwright.toolchain.rust.install import find_rust


@dataclass(frozen=True)
class ToolchainRuntime:
    """A row of runtime_notices.toml, which describes the fields."""

    name: str
    when: Literal["always", "c++", "rust", "bundled"]
    license: str
    texts: Sequence[Sequence[str]]
    pin: Sequence[str] = ()
    part: str = ""
    platforms: Sequence[str] = ()
    systems: Sequence[str] = ()
    files: Sequence[str] = ()
    abi: str = ""


@cache
def _table() -> list[ToolchainRuntime]:
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    return [ToolchainRuntime(**row) for row in tomllib.loads(text)["runtime"]]


def _group(template: str, target: Target) -> str:
    return template.format(name=target.spec.name, tag=target.with_glibc.platform_info)


def runtimes_for(target: Target) -> list[ToolchainRuntime]:
    """Return the runtimes that the target's toolchain has."""
    return [
        row
        for row in _table()
        if (not row.platforms or target.spec.name in row.platforms)
        and (not row.systems or target.platform_info.system in row.systems)
        and (not row.pin or is_pinned(_group(row.pin[0], target)))
    ]


def _rust_release(context: Context, target: Target) -> Component:
    rustc = find_rust(context, target.spec.rust_triple) / "rustc"
    words = capture([rustc, "--version"]).text.split()
    version = words[1] if words[:1] == ["rustc"] else ""
    purl = f"pkg:generic/rust-std@{quote(version)}" if version else ""
    return Component("rust-std", version, None, purl)


def describe_runtime(context: Context, runtime: ToolchainRuntime, target: Target) -> Component:
    """Return a runtime as a component, downloading its licence files if they are not cached."""
    if runtime.when == "rust":
        release = _rust_release(context, target)
    else:
        release = pinned_release(pinned_file(_group(runtime.pin[0], target), runtime.pin[1]))
    if runtime.part:
        version = f"{release.name}-{release.version}"
        release = replace(release, version=version, purl=f"{release.purl}#{runtime.part}")
    notices = tuple(
        fetch_licence_files(context, _group(group, target), start) / member
        for group, start, member in runtime.texts
    )
    return replace(release, name=runtime.name, license=runtime.license, notices=notices)
