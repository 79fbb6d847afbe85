"""One source tree, to be built for one target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from portwright.model.settings import Settings
from portwright.model.target import Target


@dataclass(frozen=True)
class FoundDependencies:
    """What a build turned out to need, beyond what its settings name."""

    libraries: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """One source tree to build for one target."""

    name: str
    tree: Path
    """A private, patched copy of the source, which builds copy again and never change."""
    project: str
    """The project's folder within `tree`, with forward slashes."""
    target: Target
    settings: Settings
    cuda: tuple[int, ...] = ()
    """The CUDA toolkit's version. It is empty for a CPU build."""
    found: FoundDependencies = field(default_factory=FoundDependencies)
    torch: str = ""
    """The release of PyTorch that was asked for, such as 2.16."""
    uses_torch: bool = False
    """Whether the build is set up for PyTorch, as it may be with no release asked for."""
    warns_of_widths: bool = False
    """Whether the compiler gives the warnings that `check --compile` reads."""

    @property
    def cuda_label(self) -> str:
        """The toolkit as a label, such as cu129. It is empty for a CPU build."""
        return "".join(map(str, ["cu", *self.cuda])) if self.cuda else ""

    @property
    def variant(self) -> str:
        """The wheel's local version, such as cu129 or cputorch2.16. A plain build has none."""
        return f"{self.cuda_label or 'cpu'}torch{self.torch}" if self.torch else self.cuda_label

    def __str__(self) -> str:
        return f"{self.name} {self.target} {self.variant}".rstrip()
