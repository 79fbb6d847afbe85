"""Faults that Windows' loader refuses and Wine's lets pass, read from import tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import PurePosixPath

from portwright.formats.pe import AMD64, Binary, read_binary
from portwright.model.findings import Finding
from portwright.runners.environment import Environment
from portwright.runners.windows import absent_group


def missing_dll(dll: str, needed_by: str, path: str | None) -> Finding:
    hint = "Bundle it in the wheel: `portwright build` does so for what `libraries` names."
    if absent_group(dll) == "vc-redist":
        hint = (
            "It is part of the Visual C++ Redistributable. Bundle it with delvewheel, or test "
            "with --vc-redist if your users are sure to have that installed."
        )
    message = f"{needed_by} needs {dll}, which a new Windows with Python does not have."
    return Finding("missing-dll", "error", message, hint, path)


def check_linkage(env: Environment, binaries: Mapping[str, Binary]) -> Iterator[Finding]:
    """`binaries` are a wheel's, by their paths in it."""
    binaries = {path: binary for path, binary in binaries.items() if binary.machine == AMD64}

    @cache
    def providers(dll: str) -> list[Binary]:
        own = [b for path, b in binaries.items() if PurePosixPath(path).name.lower() == dll]
        if dll.startswith("python") and (env.base / dll).is_file():
            return list(filter(None, [read_binary(env.base / dll)]))
        return own

    for path, binary in binaries.items():
        name = PurePosixPath(path).name
        for dll, wanted in binary.imports.items():
            if absent_group(dll) == "unhideable" and not any(env.root.rglob(dll)):
                yield missing_dll(dll, name, path)
            found = providers(dll)
            if not found or not all(provider.exports_complete for provider in found):
                continue
            if lacking := sorted(wanted.difference(*(provider.exports for provider in found))):
                yield Finding(
                    "missing-symbol",
                    "error",
                    f"{name} needs {', '.join(lacking[:3])} from {dll}, which has no such function "
                    f"under Python {env.target.python}. Windows would refuse to load it.",
                    "It was built against another version of that DLL. For an abi3 wheel, use "
                    "only the API of the oldest Python in its tag.",
                    path,
                )
