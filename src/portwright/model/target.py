"""The platform and Python that a wheel is for."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from packaging.tags import Tag, compatible_tags, cpython_tags

from portwright.model.findings import Failure
from portwright.model.platform import Platform
from portwright.model.platform_table import PLATFORM_TABLE, PlatformSpec, find_spec, spec_of
from portwright.model.wording import join_words

PLATFORMS = tuple(tag for spec in PLATFORM_TABLE.values() for tag in spec.tags)
"""The platform tags that can be built."""


@dataclass(frozen=True, order=True)
class Python:
    """A CPython 3 ABI."""

    minor: int
    free_threaded: bool = False

    @classmethod
    def parse(cls, text: str) -> Python:
        """Parse a version such as 3.12, 3.14t or cp312, or raise Failure."""
        match = re.fullmatch(r"(?:3\.|cp3)(\d{1,2})(t?)", text.strip().lower())
        python = cls(int(match[1]), bool(match[2])) if match else None
        if python is None or python not in possible_pythons():
            raise Failure(
                "unknown-python",
                f"{text!r} is not a Python version that Portwright supports.",
                f"Use one of {', '.join(map(str, PYTHONS))}.",
            )
        return python

    @property
    def version(self) -> str:
        return f"3.{self.minor}"

    @property
    def suffix(self) -> str:
        return "t" if self.free_threaded else ""

    @property
    def abi(self) -> str:
        return f"cp3{self.minor}{'m' if self.minor < 8 else self.suffix}"

    @property
    def library(self) -> str:
        """The name of its DLL and import library, without extension."""
        return f"python3{self.minor}{self.suffix}"

    def __str__(self) -> str:
        return self.version + self.suffix


PYTHONS = (
    Python(10),
    Python(11),
    Python(12),
    Python(13),
    Python(13, free_threaded=True),
    Python(14),
    Python(14, free_threaded=True),
    Python(15),
    Python(15, free_threaded=True),
)
"""The CPythons that Portwright knows, oldest first. CONTRIBUTING.md says how to add one."""
_YEAR_OF_3_0 = 2011
"""As if it too had come one October before the next, as each has since 3.8 (PEP 602)."""
DEFAULT_PYTHON = Python(12)
# The order in which to choose when the user names none and the default may not fit.
PREFERRED_PYTHONS = tuple(
    sorted(PYTHONS, key=lambda p: (p.free_threaded, abs(p.minor - DEFAULT_PYTHON.minor), -p.minor))
)


def preferred_pythons(platform: str) -> list[Python]:
    """Return the known CPythons for a platform, best first."""
    default = Python(spec_of(Platform.parse(platform)).default_python)
    return sorted(PREFERRED_PYTHONS, key=lambda python: python != default)


def possible_pythons() -> tuple[Python, ...]:
    """Return the known CPythons, best first, and then any that may have been begun since."""
    in_development = datetime.now(UTC).year - _YEAR_OF_3_0 + 1
    newer = range(max(PYTHONS).minor + 1, in_development + 1)
    return (*PREFERRED_PYTHONS, *(Python(minor, t) for t in (False, True) for minor in newer))


def parse_platform(text: str) -> str:
    """Return the full platform tag of a --target."""
    platform = Platform.of_tag(re.sub(r"[-.]", "_", text.strip().lower()))
    spec = find_spec(platform) if platform else None
    if platform and spec and not platform.version:
        return spec.tags[0]
    if str(platform) not in PLATFORMS:
        hint = (
            f"Use --target {join_words(PLATFORM_TABLE, 'or')}. A full tag, such as "
            "manylinux_2_17_x86_64 or macosx_14_0_arm64, names the oldest system."
        )
        message = f"{text!r} is not a target that Portwright can build for or run."
        if spec:
            hint = f"For {spec.title}, use --target {join_words(spec.tags, 'or')}."
        raise Failure("unknown-target", message, hint)
    return str(platform)


@dataclass(frozen=True)
class Target:
    """A wheel platform tag and a Python."""

    platform: str
    python: Python

    @cached_property
    def platform_info(self) -> Platform:
        return Platform.parse(self.platform)

    @property
    def is_windows(self) -> bool:
        return self.platform_info.system == "Windows"

    @property
    def is_macos(self) -> bool:
        return self.platform_info.system == "macOS"

    @property
    def is_musl(self) -> bool:
        return self.platform_info.libc == "musl"

    @property
    def spec(self) -> PlatformSpec:
        """The platform's row in the table of build targets."""
        return spec_of(self.platform_info)

    @property
    def build_target(self) -> Target:
        """The target of the Python that runs a build for this one."""
        return Target(PLATFORM_TABLE[self.spec.builds_on].tags[0], self.python)

    @property
    def with_glibc(self) -> Target:
        """For musl, the target of the same processor and Python with glibc. Otherwise this one."""
        row = self.spec.glibc_row
        return Target(PLATFORM_TABLE[row].tags[0], self.python) if row else self

    @property
    def cpython_pin_name(self) -> str:
        """The name of its CPython's pins, which are the same for every Linux C library."""
        return f"{self.python.abi}-{self.spec.glibc_row or self.spec.name}"

    @cached_property
    def tags(self) -> dict[Tag, int]:
        """The wheel tags that install here, each with its rank; 0 is the best."""
        version, platforms = (3, self.python.minor), self.platform_info.tags
        ordered = [
            *cpython_tags(version, [self.python.abi], platforms),
            *compatible_tags(version, f"cp3{self.python.minor}", platforms),
        ]
        return {tag: rank for rank, tag in reversed(list(enumerate(ordered)))}

    def accepts(self, wheel_tags: frozenset[Tag]) -> bool:
        """Return whether a wheel with these tags installs on this target."""
        return any(tag in self.tags for tag in wheel_tags)

    def is_served_by(self, wheel_tags: frozenset[Tag]) -> bool:
        """Return whether a wheel built for one Python is the result for this target too.

        Its project may have raised the oldest macOS.
        """
        widest = Target(self.spec.name, self.python) if self.is_macos else self
        return widest.accepts(wheel_tags)

    def markers(self, full_version: str) -> dict[str, str]:
        """Return every PEP 508 marker, so that none is taken from this machine."""
        return {
            "implementation_name": "cpython",
            "implementation_version": full_version,
            "platform_python_implementation": "CPython",
            "python_full_version": full_version,
            "python_version": self.python.version,
            **self.platform_info.markers,
        }

    def __str__(self) -> str:
        return f"{self.python.abi}-{self.platform}"
