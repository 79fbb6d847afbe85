"""The protocol of a toolchain, which is the only source of a target's compiler flags."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Protocol

from portwright.model.platform import Platform
from portwright.model.platform_table import PlatformSpec

GCC_COMPATIBILITY = (
    "-Wno-unknown-warning-option",
    "-Wno-ignored-optimization-argument",
    "-Wno-error=incompatible-pointer-types",
    "-Wno-error=incompatible-function-pointer-types",
    "-Wno-error=c++11-narrowing",
)
"""Flags that make clang accept what GCC accepts, or warns of under another name."""


@dataclass(frozen=True)
class Flags:
    """clang's arguments, by where they go in a command."""

    target: Sequence[str] = ()
    """Choose the target, its sysroot and its ABI."""
    compile: Sequence[str] = ()
    defines: Sequence[str] = ()
    """Macros as NAME=VALUE, which a project may define otherwise."""
    link: Sequence[str] = ()
    libraries: Sequence[str] = ()
    """These follow the build's own arguments, as libraries must."""
    overrides: Sequence[str] = ()
    """These follow the build's own arguments in every compile and link, so that they win."""
    strip: Sequence[str] = ()
    """Options for the build's own calls of strip."""

    @property
    def needs_warnings(self) -> bool:
        """Whether an override turns a warning on, so that a project's -w has to be left out."""
        return any(re.match(r"-W(?!no-|[alp],)", flag) for flag in self.overrides)

    def __add__(self, other: Flags) -> Flags:
        names = [each.name for each in fields(self)]
        return Flags(**{name: (*getattr(self, name), *getattr(other, name)) for name in names})


def without_unused_warnings(flags: Sequence[str]) -> list[str]:
    """Wrap Portwright's flags, so that a project's -Werror doesn't fail on one that is unused."""
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"]


class Toolchain(Protocol):
    """clang, and a sysroot for one platform.

    Builds reach it through `toolchain.wrappers`: the compile server, or shell scripts.
    """

    @property
    def platform(self) -> Platform: ...

    @property
    def spec(self) -> PlatformSpec: ...

    @property
    def llvm(self) -> Path:
        """The folder whose bin/ has clang, lld and LLVM's tools."""

    @property
    def sysroot(self) -> Path: ...

    @property
    def runtime_prefixes(self) -> Sequence[Path]:
        """Folders whose include/ and lib/ have runtimes that get bundled, such as OpenMP's."""

    @property
    def flags(self) -> Flags: ...

    def script_flags(self, folder: Path) -> Flags:
        """Return the extra flags for shell wrappers, which don't retry as the server does.

        Any file that the flags name is written into `folder`.
        """
