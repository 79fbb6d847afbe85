"""The side file that has an artifact's symbols, which is kept beside its record."""

from __future__ import annotations

import zipfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from portwright.build.records import FOLDER
from portwright.formats.build_id import read_build_id
from portwright.formats.native import map_file
from portwright.toolchain.debug_info import SOURCES_FILE

SUFFIX = ".symbols.zip"


def symbols_file(artifact: Path) -> Path:
    """Return where a build keeps an artifact's symbols."""
    return artifact.parent / FOLDER / f"{artifact.name}{SUFFIX}"


def symbol_stores(*artifacts: Path) -> list[Path]:
    """List where the symbols of some artifacts may be: with their records, or beside them."""
    kept = map(symbols_file, artifacts)
    return [store for file in kept for store in (file, file.parents[1] / file.name)]


def symbol_stores_in(folder: Path) -> list[Path]:
    """List the symbols of all the artifacts in a folder."""
    with suppress(OSError):
        return [*folder.glob(f"*{SUFFIX}"), *folder.glob(f"{FOLDER}/*{SUFFIX}")]
    return []


def is_binary(file: Path) -> bool:
    """Return whether a file starts as a PE or an ELF file does."""
    with file.open("rb") as stream:
        return stream.read(4).startswith((b"MZ", b"\x7fELF"))


def build_ids_in(folder: Path) -> set[str]:
    """Return the build IDs of all the binaries under a folder."""
    found = set()
    for file in folder.rglob("*"):
        if file.is_file() and is_binary(file):
            with map_file(file) as data:
                found.add(read_build_id(data))
    return {build_id for build_id in found if build_id}


def write_symbols_file(artifact: Path, store: Path, build_ids: Collection[str]) -> None:
    """Pack the symbols of an artifact's binaries, if the build's folder `store` has any."""
    files = [file for file in sorted(store.glob("*/*/*")) if file.parent.name in build_ids]
    if not files:
        return
    path = symbols_file(artifact)
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_:
        for file in (store / SOURCES_FILE, *files):
            zip_.write(file, file.relative_to(store))
