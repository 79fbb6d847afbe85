"""Laying out a project's files on the target, for its test command."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.host.placeholders import project_root
from portwright.model.findings import Failure
from portwright.model.job import Job


@dataclass(frozen=True)
class SourceCopy:
    """The tests' copy of the source."""

    project: Path
    package: Path
    wheel: Path | None = None
    """A copy of the wheel, if a command names it."""

    @property
    def placeholders(self) -> dict[str, Path]:
        wheel = {"wheel": self.wheel} if self.wheel else {}
        return {"project": self.project, "package": self.package, **wheel}


def copy_source(job: Job, home: Path, wheel: Path | None) -> SourceCopy:
    """Copy the source onto the target, and the wheel too if a command names it."""
    settings = job.settings
    tree = shutil.copytree(job.tree, home / "src", symlinks=True)
    package = tree / job.project
    texts = [
        settings.test_command or "",
        *settings.before_test,
        *settings.test_environment.values(),
    ]
    project = project_root(tree, package, texts, settings.test_sources)
    if not wheel or not any("{wheel}" in text for text in texts):
        return SourceCopy(project, package)
    (home / "wheel").mkdir()
    return SourceCopy(project, package, Path(shutil.copy(wheel, home / "wheel")))


def make_working_folder(source: SourceCopy, names: Sequence[str], home: Path) -> Path:
    """Return the folder in which the tests start: one with only `names`, or else the project's."""
    if not names:
        return source.package
    folder = home / "test"
    folder.mkdir()
    for name in filter(None, names):
        relative = Path(os.path.normpath(name.replace("\\", "/")))
        if relative.is_absolute() or ".." in relative.parts:
            message = f"test-sources has {name}, which lies outside the project."
            raise Failure("bad-setting", message, "Give a path from the project's folder.")
        original, copy = source.project / relative, folder / relative
        if not original.exists():
            raise Failure(
                "missing-file",
                f"test-sources has {name}, which the source does not.",
                "Give a path from the project's folder. An sdist may have left it out, and a file "
                "that git ignores needs copy-ignored.",
            )
        copy.parent.mkdir(parents=True, exist_ok=True)
        if original.is_dir():
            shutil.copytree(original, copy, dirs_exist_ok=True, ignore_dangling_symlinks=True)
        else:
            shutil.copy(original, copy)
    return folder
