"""The copy of a project that one build works in."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from portwright.formats.wheel import epoch_from
from portwright.model.job import Job


@dataclass(frozen=True)
class WorkingCopy:
    """One build's copy of the source, which it may change."""

    tree: Path
    project: Path
    """The project's folder in `tree`."""
    files: frozenset[Path]
    """All that `tree` held before the build began."""

    @property
    def names(self) -> set[str]:
        return {file.name for file in self.files}

    def shorten_paths(self, text: str) -> str:
        """Make the paths in a tool's output relative to the project, or else to the build."""
        home = self.tree.parent
        shown = "C:/" if home.name == "drive_c" else ""
        return text.replace(f"{self.project}/", "").replace(f"{home}/", shown)


def make_working_copy(job: Job, home: Path) -> WorkingCopy:
    """Copy a job's source to src/ in a build's private folder."""
    tree = shutil.copytree(job.tree, home / "src", symlinks=True)
    files = frozenset(Path(folder, name) for folder, _, names in os.walk(tree) for name in names)
    return WorkingCopy(tree, tree / job.project, files)


def source_date(job: Job) -> int:
    """Return the time that every file of the artifact is given."""
    return epoch_from(job.settings.environment, os.environ)
