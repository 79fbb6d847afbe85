"""The place of one build: its copy of the source, and what the backend is started with."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from portwright.build.cargo_scripts import retarget_build_scripts
from portwright.formats.wheel import epoch_from
from portwright.model.settings import Job
from portwright.toolchain.journal import Journal


@dataclass(frozen=True)
class Workshop:
    tree: Path
    project: Path
    variables: Mapping[str, str]
    path: list[Path]
    library_folders: list[Path]
    """Where the shared libraries that the build may link are."""
    journal: Journal
    cross_file: Path | None = None
    """For Meson, where the target's programs don't run as they are."""


def source_date(job: Job) -> int:
    """The time that everything in the wheel is given."""
    return epoch_from(job.settings.environment, os.environ)


def copy_source(job: Job, home: Path) -> tuple[Path, frozenset[Path]]:
    """The copy, and its files."""
    tree = shutil.copytree(job.tree, home / "src", symlinks=True)
    files = frozenset(Path(f, name) for f, _, names in os.walk(tree) for name in names)
    retarget_build_scripts(files, job.target)
    return tree, files
