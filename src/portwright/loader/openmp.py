"""Which OpenMP runtimes would abort a process that has them both."""

from __future__ import annotations

import re
from collections.abc import Iterable

from portwright.formats.openmp import is_common_registration
from portwright.loader.files import BinaryFile

INTEL_RUNTIMES = {"PE": "libiomp5md.dll", "ELF": "libiomp5.so", "Mach-O": "libiomp5.dylib"}
"""By binary format, the runtime's name in Intel's intel-openmp wheels."""
MAY_BE_RUNTIME = re.compile(r"(?i)omp[^/\\]*\.(dll|dylib|so[.\d]*)$")
"""Matches the paths that are worth reading in a search for runtimes."""
ABORTS = 'the process aborts with "OMP: Error #15"'


def registration_of(file: BinaryFile) -> str | None:
    return file.binary.openmp_registration if file.binary else None


def is_exposed(file: BinaryFile) -> bool:
    """Return whether a file is a runtime that detects, and is detected by, unchanged ones."""
    return is_common_registration(registration_of(file) or "")


def loaded_name(file: BinaryFile) -> str:
    """Return the name by which the loader reuses a library that it has loaded."""
    return (file.binary and file.binary.soname) or file.name.lower()


def clashing(files: Iterable[BinaryFile]) -> list[BinaryFile]:
    """Return the first set of runtimes that detect one another, or an empty list.

    Each of the files is taken to be loaded separately.
    """
    groups: dict[tuple[str, str, str], list[BinaryFile]] = {}
    for file in files:
        if file.binary and (name := registration_of(file)):
            groups.setdefault((name, file.binary.format, file.binary.machine), []).append(file)
    return next((group for group in groups.values() if len(group) > 1), [])
