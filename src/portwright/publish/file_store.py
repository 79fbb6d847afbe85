"""A flat folder of files that are served from somewhere other than the site."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from portwright.host.hashes import sha256_of
from portwright.model.findings import Failure


@dataclass
class FileStore:
    """A folder that the user uploads, and the files that this run has for it."""

    folder: Path
    files: dict[str, Path] = field(default_factory=dict)
    """The source of each file, by its name in the folder."""

    def __post_init__(self) -> None:
        if os.path.isfile(self.folder):  # noqa: PTH113 - Path raises if it has no access
            hint = "Give a folder for the files to be copied into."
            raise Failure("file-error", f"{self.folder} is not a folder.", hint)

    def add(self, name: str, source: Path) -> None:
        """Note a file for `write`. Raise Failure if that would replace a different one."""
        for other in (self.folder / name, self.files.get(name)):
            if other and other.exists() and sha256_of(other) != sha256_of(source):
                message = f"{self.folder} would get two different files named {name}."
                hint = f"Remove {other} if it was never published, or else bump the version."
                raise Failure("already-published", message, hint)
        self.files[name] = source

    def write(self) -> None:
        """Copy the files. Each appears whole or not at all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, source in self.files.items():
            partial = self.folder / f".{name}.partial"
            try:
                shutil.copyfile(source, partial)
                with partial.open("rb+") as file:
                    os.fsync(file.fileno())
                partial.replace(self.folder / name)
            finally:
                partial.unlink(missing_ok=True)

    def describe(self) -> dict[str, object]:
        return {"folder": str(self.folder), "names": sorted(self.files)}
