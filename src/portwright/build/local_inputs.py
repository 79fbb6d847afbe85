"""The files and folders of this machine, outside the source, that a build's settings name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from portwright.model.settings import WHEEL_PATH, Settings
from portwright.model.source_library import SourceLibrary


def with_moved_inputs(settings: Settings, move: Callable[[Path], Path]) -> Settings:
    """Return the settings with each such path replaced by what `move` gives for it."""

    def requirement(text: str) -> str:
        wheel = WHEEL_PATH.fullmatch(text)
        return f"{move(Path(wheel[1]))}{wheel[2] or ''}" if wheel else text

    def library(each: SourceLibrary) -> SourceLibrary:
        source = move(each.source) if isinstance(each.source, Path) else each.source
        return replace(each, source=source, patches=tuple(map(move, each.patches)))

    return replace(
        settings,
        build_requires=tuple(map(requirement, settings.build_requires)),
        test_requires=tuple(map(requirement, settings.test_requires)),
        library_prefixes=tuple(map(move, settings.library_prefixes)),
        windows_pythons=tuple(map(move, settings.windows_pythons)),
        source_libraries={name: library(each) for name, each in settings.source_libraries.items()},
    )


def local_inputs(settings: Settings) -> list[Path]:
    """List the wheels, Pythons, library prefixes, and source libraries' files and folders."""
    paths: list[Path] = []

    def note(path: Path) -> Path:
        paths.append(path)
        return path

    with_moved_inputs(settings, note)
    return list(dict.fromkeys(paths))
