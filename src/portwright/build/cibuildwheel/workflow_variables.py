"""Find the CIBW_* variables that only a project's CI sets. Many keep their test command there."""

from __future__ import annotations

import re
from collections.abc import Iterator

from portwright.build.cibuildwheel.config import Config
from portwright.model.findings import Skipped
from portwright.model.wording import join_words

_CI_FILES = (
    ".github/workflows/*.y*ml",
    ".github/actions/*/action.y*ml",
    ".circleci/config.yml",
    ".gitlab-ci.yml",
    "azure-pipelines.yml",
)
_ASSIGNMENT = re.compile(r"(?m)^[^#\n]*?\b(CIBW_[A-Z0-9_]+) *[:=]")
_FOR_OTHER_SYSTEMS = ("_MACOS", "_IOS", "_ANDROID", "_PYODIDE")


def variables_only_in_ci(config: Config) -> Iterator[Skipped]:
    """List, for each file of a CI service, the variables that it sets and this process lacks."""
    for file in sorted(path for pattern in _CI_FILES for path in config.folder.glob(pattern)):
        try:
            assigned = _ASSIGNMENT.findall(file.read_text("utf-8", "replace"))
        except OSError:
            continue
        unset = (name for name in assigned if name not in config.variables)
        if names := [name for name in unset if not name.endswith(_FOR_OTHER_SYSTEMS)]:
            yield Skipped(
                f"{join_words(names)} in {file.relative_to(config.folder)}",
                "That file is not read. Set the variables here, or move them to the table.",
            )
