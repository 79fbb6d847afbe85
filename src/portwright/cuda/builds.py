"""The CUDA variants that can be built: their toolkits, GPUs, libraries and labels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from portwright.cuda.toolkits import Toolkit, capability_range, facts, numbers
from portwright.cuda.variants import CPU, agree, describe, parse_toolkit
from portwright.model.findings import Failure
from portwright.model.wording import dotted

_ARCHITECTURE = re.compile(r"(?:sm_?)?(\d\d?)\.?(\d)([af]?)")
_EVERY = "5.0 5.2 6.0 6.1 7.0 7.5 8.0 8.6 8.9 9.0 10.0 12.0"
"""Those of desktops and servers."""
_SOURCES = re.compile(r".*\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|pyx|pxd|rs)")


def buildable(text: str) -> Toolkit:
    """The toolkit that a value of --cuda means. 12 is the one 12.x there is."""
    wanted, known = parse_toolkit(text), facts()["builds"]
    found = next((v for v in (CPU, *map(numbers, known)) if agree(v, wanted)), None)
    if found is None:
        message = f"Portwright can't build with {describe(wanted)}."
        hint = f"Use --cuda {', '.join(known)} or none. Code from 12.9 runs on any driver for 12."
        raise Failure("no-cuda-build", message, hint)
    return found


def architectures(toolkit: Toolkit, asked: Sequence[str]) -> list[str]:
    """As nvcc numbers them, such as 86 or 90a. Those that the toolkit lacks are left out."""
    kept = {}
    for text in asked or facts()["builds"][dotted(toolkit)]:
        if not (match := _ARCHITECTURE.fullmatch(text.strip().lower())):
            message = f"{text!r} is not a GPU architecture."
            raise Failure("bad-setting", message, "Write it as 8.6, sm_86 or 9.0a.")
        name, capability = "".join(match.groups()), (int(match[1]), int(match[2]))
        own = facts()["targets"].get(name)
        first, last = (numbers(own[0]), own[1]) if own else capability_range(capability)
        if first and first <= toolkit and not 0 < last < toolkit[0]:
            kept[name] = capability
    if not kept:
        message = f"{describe(toolkit)} can't compile for {', '.join(asked)}."
        raise Failure("gpu-unsupported", message, "Choose another --cuda or --cuda-arch.")
    return sorted(kept, key=kept.__getitem__)


def every_architecture(toolkit: Toolkit) -> list[str]:
    return architectures(toolkit, _EVERY.split())


def with_needs(parts: Iterable[str]) -> list[str]:
    known = facts()["parts"]
    names = [f"cuda-{part}" if f"cuda-{part}" in known else part for part in parts]
    if unknown := [name for name in names if name not in known]:
        message = f"{unknown[0]!r} is not one of NVIDIA's libraries that Portwright has."
        raise Failure("bad-setting", message, f"In cuda-libraries, use {', '.join(known)}.")
    return sorted({need for name in names for need in (name, *known[name].get("needs", ()))})


def parts_used(files: Iterable[Path]) -> set[str]:
    """The libraries whose headers a project includes, or that its build.rs links."""
    patterns = {
        name: re.compile(
            rf'(include\s*[<"]|extern from "|link-lib=(\w+=)?)({row["headers"]})'.encode()
        )
        for name, row in facts()["parts"].items()
    }
    texts = (f.read_bytes() for f in files if _SOURCES.fullmatch(f.name) and f.is_file())
    return {name for text in texts for name, pattern in patterns.items() if pattern.search(text)}
