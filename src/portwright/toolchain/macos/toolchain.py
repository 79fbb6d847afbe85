"""The flags with which clang compiles and links for macOS."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.model.platform import Platform
from portwright.model.platform_table import PlatformSpec, spec_of
from portwright.model.wording import dotted
from portwright.toolchain.base import GCC_COMPATIBILITY, Flags

BUILTINS = "portwright_builtins"
"""The library of the compiler's helper functions that macOS lacks."""
LINKER = "ld64.lld"
DEPLOYMENT_TARGET = "MACOSX_DEPLOYMENT_TARGET"


@dataclass(frozen=True)
class MacosToolchain:
    """The `Toolchain` for macOS. Its wrappers choose the oldest macOS, in arguments.sh."""

    platform: Platform
    llvm: Path
    sysroot: Path
    """The SDK, which may be the user's."""
    support: Path
    """Has bin/, with the linker and LLVM's tools for Mach-O, and builtins/, with BUILTINS."""
    runtime_prefixes: Sequence[Path] = ()

    @property
    def spec(self) -> PlatformSpec:
        return spec_of(self.platform)

    @property
    def floor(self) -> str:
        """The oldest macOS that is built for, such as 11.0."""
        return dotted(self.platform.version or ())

    @property
    def flags(self) -> Flags:
        sdk = self.sysroot
        return Flags(
            target=["--no-default-config", f"--target={self.spec.triple}", f"-isysroot{sdk}"],
            compile=[
                *GCC_COMPATIBILITY,
                "-nostdlibinc",
                f"-stdlib++-isystem{sdk}/usr/include/c++/v1",
                f"-iframework{sdk}/System/Library/Frameworks",
            ],
            link=[
                "-fuse-ld=lld",
                f"--ld-path={self.support / 'bin' / LINKER}",
                "-Wl,-headerpad_max_install_names",  # room for the names that bundling changes
                "-Wl,-S",  # no map of the object files, whose paths are this machine's
            ],
            # The SDK's headers come last, as its libraries do, so that a build's own zlib or
            # libiconv is used with its own header.
            libraries=[
                f"-idirafter{sdk}/usr/include",
                "-lSystem",
                f"-L{self.support / 'builtins'}",
                f"-l{BUILTINS}",
            ],
            overrides=[
                # `-undefined dynamic_lookup` would hide a missing function until it is called.
                "-Wl,-undefined,error",
                # The SDK has newer functions than the tag's macOS, on which they would be null.
                "-Werror=unguarded-availability",
            ],
        )

    def script_flags(self, folder: Path) -> Flags:
        return Flags()
