"""Parse a wheel's platform tag, and derive compatible tags and markers from it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from packaging.tags import mac_platforms

from portwright.model.findings import Failure

System = Literal["Windows", "Linux", "macOS"]
_WINDOWS = {"win_amd64": "x86_64", "win32": "x86", "win_arm64": "arm64"}
_LINUX = {"i686": "x86", "aarch64": "arm64", "armv7l": "arm", "armv6l": "arm"} | {
    name: name for name in ("x86_64", "ppc64le", "ppc64", "s390x", "riscv64", "loongarch64")
}
LEGACY_MANYLINUX = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
# The version assumed when a tag has none: newer than any wheel requires. None is for macOS.
RECENT = {"glibc": (2, 42), "musl": (1, 2), None: (26, 0)}


def _darwin_version(major: int, minor: int) -> int:
    """Return the major version of the kernel in a release of macOS."""
    if major == 10:
        return minor + 4
    return major + 9 if major < 26 else major - 1  # macOS went from 15 straight to 26


@dataclass(frozen=True)
class Platform:
    """An operating system and architecture, with the oldest version that is supported."""

    system: System
    arch: str
    """As written in the tag."""
    libc: Literal["glibc", "musl"] | None = None
    version: tuple[int, int] | None = None
    """The version of the C library, or of macOS."""

    @classmethod
    def of_tag(cls, tag: str) -> Platform | None:
        """Parse a normalized platform tag. Return None if it is not recognised."""
        if tag in _WINDOWS:
            return cls("Windows", tag)
        legacy, _, arch = tag.partition("_")
        if legacy in LEGACY_MANYLINUX and arch in _LINUX:
            return cls("Linux", arch, "glibc", LEGACY_MANYLINUX[legacy])
        match = re.fullmatch(r"(manylinux|musllinux|linux|macosx)(?:_(\d\d?)_(\d\d?))?_(\w+)", tag)
        if not match:
            return None
        version = (int(match[2]), int(match[3])) if match[2] else None
        family, arch = match[1], match[4]
        if family == "macosx":
            # A leading digit is what is left of a malformed version.
            return None if arch[0].isdigit() else cls("macOS", arch, None, version)
        libc: Literal["glibc", "musl"] = "musl" if family == "musllinux" else "glibc"
        return cls("Linux", arch, libc, version) if arch in _LINUX else None

    @classmethod
    def parse(cls, text: str) -> Platform:
        """Parse a platform tag as a user may type it, or raise Failure."""
        if platform := cls.of_tag(re.sub(r"[-.]", "_", text.strip().lower())):
            return platform
        raise Failure(
            "unknown-target",
            f"{text!r} is not a wheel's platform tag.",
            "Use one such as win_amd64, win_arm64, win32, linux_x86_64, manylinux_2_17_aarch64, "
            "musllinux_1_2_x86_64 or macosx_14_0_arm64.",
        )

    @property
    def machine(self) -> str:
        """The architecture, by the same name on every system."""
        return {**_WINDOWS, **_LINUX, "i386": "x86"}.get(self.arch, self.arch)

    @property
    def with_libc(self) -> str:
        """The end of a description, such as " with glibc 2.28". It is empty without a libc."""
        if not (self.libc and self.version):
            return ""
        return f" with {self.libc} {self.version[0]}.{self.version[1]}"

    @property
    def tags(self) -> list[str]:
        """The platform tags that install here, best first."""
        if self.system == "Windows":
            return [self.arch]
        major, minor = self.version or RECENT[self.libc]
        if self.system == "macOS":
            return list(mac_platforms((major, minor), self.arch))
        if self.libc == "musl":
            names = [f"musllinux_{major}_{older}" for older in range(minor, -1, -1)]
        else:
            legacy = {version: name for name, version in LEGACY_MANYLINUX.items()}
            oldest = 5 if self.machine in ("x86", "x86_64") else 17  # manylinux1, manylinux2014
            names = [
                name
                for older in range(minor, oldest - 1, -1)
                for name in (f"manylinux_{major}_{older}", legacy.get((major, older)))
                if name
            ]
        return [f"{name}_{self.arch}" for name in (*names, "linux")]

    @property
    def markers(self) -> dict[str, str]:
        """The values of the PEP 508 markers that depend on the platform."""
        if self.system == "Windows":
            machine = "ARM64" if self.machine == "arm64" else "AMD64"  # 32-bit Python says so too
            values = ("nt", "win32", "Windows", machine, "10", "10.0.19041")
        elif self.system == "Linux":
            values = ("posix", "linux", "Linux", self.arch, "6.1.0", "")
        else:
            major, minor = self.version or RECENT[None]
            release = f"{_darwin_version(major, minor)}.0.0"
            values = ("posix", "darwin", "Darwin", self.arch, release, "")
        names = ("platform_system", "platform_machine", "platform_release", "platform_version")
        return dict(zip(("os_name", "sys_platform", *names), values, strict=True))

    def __str__(self) -> str:
        if self.system == "Windows":
            return self.arch
        version = "_{}_{}".format(*self.version) if self.version else ""
        if self.system == "macOS":
            family = "macosx"
        elif self.libc == "musl":
            family = "musllinux"
        else:
            family = "manylinux" if version else "linux"
        return f"{family}{version}_{self.arch}"
