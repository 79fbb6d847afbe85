"""The place where something is to be installed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from packaging.requirements import Requirement
from packaging.tags import Tag, compatible_tags, generic_tags

from portwright.cuda.toolkits import Toolkit
from portwright.model.pips import Pip, first_pip
from portwright.model.platform import Platform
from portwright.model.target import Python, Target
from portwright.model.wording import dotted

READS_REQUIRES_PYTHON, READS_YANKED, CHECKS_METADATA = (9, 0), (19, 2), (20, 3)
YANKED_NEEDS_PIN, REFUSES_MALFORMED, TAKES_LONE_PRERELEASE = (22, 0), (24, 1), (26, 0)
KNOWS_EVERY_TAG = (21, 2)
_SYSTEMS = {"win32": "32-bit Windows", "win_amd64": "Windows x64", "win_arm64": "Windows ARM64"}


@dataclass(frozen=True)
class Machine:
    platform: Platform
    python: Python
    patch: int = 99
    """A described Python is taken to be up to date."""
    pip: Pip | None = None
    """None for a current installer."""
    cuda: Toolkit | None = None
    """Of a project with variants, only this one counts."""
    pypy_abi: str | None = None
    only_binary: frozenset[str] = frozenset()
    """The projects whose sdists pip is told to pass over, or ":all:"."""
    _ranks: dict[frozenset[Tag], int | None] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )
    _truths: dict[tuple[int, frozenset[str]], tuple[bool, object]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def has_pip(self, version: Pip) -> bool:
        return self.pip is None or self.pip >= version

    @property
    def version(self) -> str:
        return f"{self.python.version}.{self.patch}"

    @cached_property
    def tags(self) -> Mapping[Tag, int]:
        ranks = Target(str(self.platform), self.python).tags
        tags: Iterable[Tag] = sorted(ranks, key=ranks.__getitem__)
        if self.pypy_abi:
            name, platforms = f"pp3{self.python.minor}", self.platform.tags
            portable = compatible_tags((3, self.python.minor), "pp3", platforms)
            tags = dict.fromkeys([*generic_tags(name, [self.pypy_abi], platforms), *portable])
        known = (tag for tag in tags if not self.pip or self.has_pip(self.first_pip(tag)[0]))
        return {tag: rank for rank, tag in enumerate(known)}

    def first_pip(self, tag: Tag) -> tuple[Pip, str]:
        return first_pip(tag, self.python, self.platform.arch)

    def rank(self, tags: frozenset[Tag]) -> int | None:
        """How well a wheel fits, where 0 is best, or None if it doesn't."""
        if tags not in self._ranks:
            self._ranks[tags] = min((self.tags[t] for t in tags if t in self.tags), default=None)
        return self._ranks[tags]

    @cached_property
    def _markers(self) -> dict[str, str]:
        markers = Target(str(self.platform), self.python).markers(self.version)
        pypy = {"implementation_name": "pypy", "platform_python_implementation": "PyPy"}
        return markers | pypy if self.pypy_abi else markers

    def applies(self, requirement: Requirement, extras: frozenset[str] = frozenset()) -> bool:
        """Releases share their parsed requirements, so each marker is worked out once."""
        if not (marker := requirement.marker):
            return True
        if (key := (id(marker), extras)) not in self._truths:
            try:
                true = any(marker.evaluate({**self._markers, "extra": e}) for e in ("", *extras))
            except (ValueError, KeyError):
                true = False
            self._truths[key] = true, marker  # it must live on for its id to stay its own
        return self._truths[key][0]

    @property
    def system(self) -> str:
        platform = self.platform
        version = dotted(platform.version) if platform.version else ""
        if platform.system == "Linux":
            libc = (
                f" with {platform.libc} {version}".rstrip()
                if version or platform.libc == "musl"
                else ""
            )
            return f"Linux {platform.arch}{libc}"
        return _SYSTEMS.get(platform.arch) or f"macOS {version} {platform.arch}".replace("  ", " ")

    def __str__(self) -> str:
        return f"{'PyPy' if self.pypy_abi else 'Python'} {self.python} on {self.system}"
