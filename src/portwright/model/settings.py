"""What a user can set."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from portwright.model.source_library import SourceLibrary

Dialect = Literal["gnu", "msvc", "msvc-strict"]
Abi = Literal["mingw", "msvc"]
Compiler = Literal["any", "msvc", "mingw"]
WORKAROUNDS = (
    "build-scripts",
    "compiled-crates",
    "direct-calls",
    "head-start",
    "import-cache",
    "precompile",
    "shell-scripts",
)
"""What `disable-workarounds` may name."""
WHEEL_PATH = re.compile(r"(?!.*://)(.+\.whl)(\[[\w,. -]*\])?", re.DOTALL)
"""In a list of requirements: the path of a wheel, and perhaps its extras."""


@dataclass(frozen=True)
class Override:
    """Settings for the jobs that some patterns match."""

    select: tuple[str, ...]
    values: Mapping[str, Any]
    """Parsed settings, by their names in files."""
    inherit: Mapping[str, str] = field(default_factory=dict)
    """For some of them: "append", "prepend" or "none"."""


@dataclass(frozen=True)
class Settings:
    """The settings of one project. In files, each name has hyphens for underscores."""

    targets: tuple[str, ...] = ("win_amd64",)
    pythons: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    build_tools: tuple[str, ...] = ()
    build_requires: tuple[str, ...] = ()
    patches: tuple[Path, ...] = ()
    copy_ignored: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    config_settings: Mapping[str, str | list[str]] = field(default_factory=dict)
    dialect: Dialect | Literal["auto"] = "auto"
    profile: Literal["release", "debug"] = "release"
    cuda: tuple[str, ...] = ("none",)
    cuda_architectures: tuple[str, ...] = ()
    cuda_libraries: tuple[str, ...] = ()
    cuda_environment: Mapping[str, str] = field(default_factory=dict)
    cuda_config_settings: Mapping[str, str | list[str]] = field(default_factory=dict)
    bundle_cuda: bool = False
    guard: bool = False
    disable_workarounds: tuple[str, ...] = ()
    allow_pure: bool = False
    external_dlls: tuple[str, ...] = ()
    test_requires: tuple[str, ...] = ()
    test_command: str | None = None
    vc_redist: bool = False
    timeout: float | None = None
    variant_indexes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    conda_names: Mapping[str, str] = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    vendored: tuple[str, ...] = ()
    compiler: Compiler = "any"
    baseline: Path | None = None
    auto_libraries: bool = True
    library_prefixes: tuple[Path, ...] = ()
    source_libraries: Mapping[str, SourceLibrary] = field(default_factory=dict)
    bundle_libraries: tuple[str, ...] = ()
    before_all: tuple[str, ...] = ()
    before_build: tuple[str, ...] = ()
    before_test: tuple[str, ...] = ()
    keep_going: bool = False
    rust_toolchain: str | None = None
    torch: tuple[str, ...] = ()
    abi: Abi = "mingw"
    sdk: Path | None = None
    debug: bool = False
    sanitize: tuple[str, ...] = ()
    sdist: bool = False
    windows_pythons: tuple[Path, ...] = ()
    musl_pythons: tuple[Path, ...] = ()
    macos_sdk: Path | None = None
    test_sources: tuple[str, ...] = ()
    test_environment: Mapping[str, str] = field(default_factory=dict)
    cibuildwheel: bool = False
    build: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    test_skip: tuple[str, ...] = ()
    test_extras: tuple[str, ...] = ()
    overrides: tuple[Override, ...] = ()

    # These two are worked out, and can't be set.
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """The names of the settings that have not been left at their defaults."""
    why_untested: str = ""
    """For one job: why its tests are not to be run."""

    @property
    def conda_requirements(self) -> list[str]:
        """What the source libraries require, other than one another."""
        required = (name for each in self.source_libraries.values() for name in each.requires)
        return sorted(set(required) - self.source_libraries.keys())
