"""The table of the platforms that Portwright builds for, read from platforms.toml."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from portwright.model.platform import Platform


@dataclass(frozen=True)
class Emulator:
    """How QEMU runs a platform's programs on the build machine."""

    arch: str
    """The end of the name of conda-forge's package, as in qemu-execve-aarch64."""
    cpu: str
    """The processor to emulate, for QEMU's -cpu."""
    elf_machine: int
    """The `e_machine` by which an ELF file shows that it needs the emulator."""
    debian_arch: str
    """Debian's name for the processor, under which Wine is fetched."""


@dataclass(frozen=True)
class PlatformSpec:
    """One row of the table."""

    name: str
    """What users give to --target. It also ends the names of the platform's pins."""
    title: str
    """What pages and messages call it."""
    module: str
    """The module of `portwright.platforms` that gives its toolchain, runner and Python."""
    tags: Sequence[str]
    """The wheel platform tags that can be built. The first is the default."""
    builds_on: str
    """The row whose CPython runs a project's build. If it is another row, this is a cross build."""
    binary_format: str
    triple: str
    """clang's --target."""
    rust_triple: str
    rust_cfg: Mapping[str, str]
    """The values of Rust's `target_os`, `target_family`, `target_env` and `target_arch`."""
    meson_cpu_family: str
    bazel_cpu: str
    conda_subdir: str | None = None
    """None if conda-forge has no packages for it."""
    glibc_row: str | None = None
    """For musl: the row of the same processor, whose CPython has the headers for a build."""
    endian: str = "little"
    long_double: str | None = None
    """Meson's property `longdouble_format`, for a build that can't run a program to find it out."""
    github_runner: str | None = None
    """Where the generated release workflow tests the wheels again, on the real system."""
    cuda: bool = False
    """Whether CUDA variants can be built."""
    oldest_python: int = 0
    """The minor version of the first CPython for the platform."""
    default_python: int = 12
    """The minor version that is built for when none is asked for."""
    missing_modules: Sequence[str] = ()
    """The modules of the standard library that Portwright's CPython lacks there."""
    emulator: Emulator | None = None
    toolchain: Mapping[str, Any] = field(default_factory=dict)
    """Facts that only the platform's own toolchain reads."""

    @property
    def is_cross(self) -> bool:
        """Whether the Python that runs a build is for another platform."""
        return self.builds_on != self.name

    @property
    def system_name(self) -> str:
        """The operating system as `uname` and CMake name it, such as Darwin."""
        return self.default_platform.markers["platform_system"]

    @property
    def default_platform(self) -> Platform:
        return Platform.parse(self.tags[0])


def _read_table() -> dict[str, PlatformSpec]:
    rows = tomllib.loads(Path(__file__).with_name("platforms.toml").read_text(encoding="utf-8"))
    for row in rows.values():
        if "emulator" in row:
            row["emulator"] = Emulator(**row["emulator"])
    return {name: PlatformSpec(name, **row) for name, row in rows.items()}


PLATFORM_TABLE = _read_table()
BUILD_MACHINE = PLATFORM_TABLE["linux_x86_64"]
"""The platform of the machine that Portwright builds on."""


def find_spec(platform: Platform) -> PlatformSpec | None:
    """Return a platform's row, whatever its version, or None if it can't be built for."""
    return PLATFORM_TABLE.get(str(replace(platform, version=None)))


def spec_of(platform: Platform) -> PlatformSpec:
    """Return the row of a platform that is known to be a build target."""
    return PLATFORM_TABLE[str(replace(platform, version=None))]
