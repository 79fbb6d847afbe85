"""What a CUDA variant can be built with: toolkits, GPU architectures and NVIDIA's libraries."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from portwright.cuda.toolkits import Toolkit, capability_range, cuda_tables, version_numbers
from portwright.cuda.variants import CPU, describe_toolkit, parse_toolkit, toolkits_match
from portwright.model.findings import Failure
from portwright.model.wording import dotted

# 8.6, 86 or sm_86. The suffixes a and f select architecture- and family-specific features.
_ARCHITECTURE = re.compile(r"(?:sm_?)?(\d\d?)\.?(\d)([af]?)")
_DESKTOP_AND_SERVER_GPUS = "5.0 5.2 6.0 6.1 7.0 7.5 8.0 8.6 8.9 9.0 10.0 12.0"
_SOURCE_FILE = re.compile(r".*\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|pyx|pxd|rs)")
# What precedes a library's name in C's #include, Cython's `extern from` and build.rs's output.
_BEFORE_LIBRARY_NAME = r'(include\s*[<"]|extern from "|link-lib=(\w+=)?)'


def toolkit_to_build(text: str) -> Toolkit:
    """Return the toolkit to build with for a value of --cuda. 12 means the supported 12.x."""
    wanted = parse_toolkit(text)
    supported = cuda_tables()["builds"]
    for toolkit in (CPU, *map(version_numbers, supported)):
        if toolkits_match(toolkit, wanted):
            return toolkit
    message = f"Portwright can't build with {describe_toolkit(wanted)}."
    hint = f"Use --cuda {', '.join(supported)} or none. Code from 12.9 runs on any driver for 12."
    raise Failure("no-cuda-build", message, hint)


def _can_compile(toolkit: Toolkit, architecture: str, capability: tuple[int, int]) -> bool:
    first, last_major = capability_range(capability)
    if exception := cuda_tables()["architectures"].get(architecture):
        first, last_major = version_numbers(exception[0]), exception[1]
    is_dropped = 0 < last_major < toolkit[0]
    return first is not None and first <= toolkit and not is_dropped


def architectures(toolkit: Toolkit, requested: Sequence[str]) -> list[str]:
    """Return the requested or default GPU architectures as nvcc numbers them, such as 86 or 90a.

    Those that the toolkit can't compile for are left out.
    """
    capabilities = {}
    for text in requested or cuda_tables()["builds"][dotted(toolkit)]:
        match = _ARCHITECTURE.fullmatch(text.strip().lower())
        if not match:
            message = f"{text!r} is not a GPU architecture."
            raise Failure("bad-setting", message, "Write it as 8.6, sm_86 or 9.0a.")
        architecture = "".join(match.groups())
        capability = int(match[1]), int(match[2])
        if _can_compile(toolkit, architecture, capability):
            capabilities[architecture] = capability
    if not capabilities:
        message = f"{describe_toolkit(toolkit)} can't compile for {', '.join(requested)}."
        raise Failure("gpu-unsupported", message, "Choose another --cuda or --cuda-arch.")
    return sorted(capabilities, key=lambda architecture: capabilities[architecture])


def every_architecture(toolkit: Toolkit) -> list[str]:
    """Return the desktop and server architectures that a toolkit can compile for."""
    return architectures(toolkit, _DESKTOP_AND_SERVER_GPUS.split())


def with_dependencies(libraries: Iterable[str]) -> list[str]:
    """Return NVIDIA's libraries together with those that they load. "cuda-" may be left off."""
    known = cuda_tables()["parts"]
    needed = set()
    for library in libraries:
        name = f"cuda-{library}" if f"cuda-{library}" in known else library
        if name not in known:
            message = f"{name!r} is not an NVIDIA library that Portwright can download."
            raise Failure("bad-setting", message, f"In cuda-libraries, use {', '.join(known)}.")
        needed |= {name, *known[name].get("needs", ())}
    return sorted(needed)


def libraries_used(files: Iterable[Path]) -> set[str]:
    """Return NVIDIA's libraries whose headers a project includes, or that its build.rs links."""
    patterns = {
        name: re.compile(f"{_BEFORE_LIBRARY_NAME}({row['headers']})".encode())
        for name, row in cuda_tables()["parts"].items()
    }
    used: set[str] = set()
    for file in files:
        if _SOURCE_FILE.fullmatch(file.name) and file.is_file():
            content = file.read_bytes()
            used.update(name for name, pattern in patterns.items() if pattern.search(content))
    return used
