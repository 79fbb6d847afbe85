"""What the compiler was asked during one build, kept for explaining the result."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from pathlib import Path

PROBE_BYTES = 4096
_PROBE_FOLDERS = frozenset({"CMakeFiles", "CMakeTmp", "meson-private"})


@dataclass(frozen=True)
class Refusal:
    """A compile or link that failed."""

    errors: str
    cwd: Path
    sources: tuple[Path, ...]
    libraries: tuple[Path, ...]
    through_cl: bool


@dataclass
class Journal:
    original: frozenset[Path]
    """The project's files before the build began."""
    refusals: list[Refusal] = field(default_factory=list)
    """Those of the project's own code; a feature probe is meant to fail."""
    survived: int = 0
    """How many of the first refusals the build went on from."""
    native_options: set[str] = field(default_factory=set)
    added_features: dict[Path, list[str]] = field(default_factory=dict)
    _real_objects: set[Path] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def is_probe(self, cwd: Path, sources: tuple[Path, ...], objects: tuple[Path, ...]) -> bool:
        """A probe is a check of CMake or Meson, a tiny generated source, or a link of such."""
        if not _PROBE_FOLDERS.isdisjoint(cwd.parts):
            return True
        return self._real_objects.isdisjoint(objects) and not any(
            source in self.original or (source.is_file() and source.stat().st_size > PROBE_BYTES)
            for source in sources
        )

    def succeeded(self, output: Path | None, refusals_at_start: int) -> None:
        with self._lock:
            self.survived = max(self.survived, refusals_at_start)
            if output:
                self._real_objects.add(output)
