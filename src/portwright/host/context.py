"""The context that every part of one API call shares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from portwright.host.credentials import redact
from portwright.model.events import Progress, Step

if TYPE_CHECKING:
    from portwright.host.cache import Cache
    from portwright.host.network import Network
    from portwright.model.settings import Settings


@dataclass(frozen=True)
class Context:
    """One call's cache, network client and progress callback."""

    cache: Cache
    network: Network
    progress: Progress
    compile_namespace: str = ""
    """Objects in the compile cache are shared only between calls with the same namespace."""
    home_name: str = ""
    """The name that a runner's private folder is to have, for `Cache.scratch`."""
    windows_pythons: tuple[Path, ...] = ()
    musl_pythons: tuple[Path, ...] = ()
    """The CPythons that the user supplies, which are used before any other."""

    def with_pythons_of(self, settings: Settings) -> Context:
        return replace(
            self, windows_pythons=settings.windows_pythons, musl_pythons=settings.musl_pythons
        )

    def step(self, text: str) -> None:
        """Report that a new stage has begun."""
        self.progress(Step(redact(text)))
