"""CUDA's versions, as file names and GPU code show them, and the drivers that they need."""

from __future__ import annotations

import re
import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from portwright.model.wording import dotted

Toolkit = tuple[int, ...]
"""A major, and the minor where it is known."""
# Repair tools add a hash to the name of what they bundle.
_LIBRARY = re.compile(
    r"(?:([a-z_]+?)(?:64)?_(\d+)(?:_0)?(?:-[0-9a-f]{8,32})?\.dll"
    r"|lib([a-z_]+)(?:[-.][0-9a-f]{8})?\.so\.(\d+(?:\.\d+)?)[.\d]*)"
)


@cache
def facts() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("cuda.toml").read_text(encoding="utf-8"))


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


@dataclass(frozen=True)
class CudaLibrary:
    component: str
    """The name of NVIDIA's wheel for it, without "nvidia-" and the CUDA major."""
    toolkits: tuple[Toolkit, ...] = ()
    """It is part of one of these."""
    cudnn: int | None = None

    @property
    def product(self) -> str:
        if self.cudnn:
            return f"cuDNN {self.cudnn}"
        return "CUDA " + " or ".join(dotted(toolkit) for toolkit in self.toolkits)

    @property
    def extra(self) -> str:
        return (
            "cudart" if self.component == "cuda-runtime" else self.component.removeprefix("cuda-")
        )

    @property
    def wheel(self) -> str | None:
        major = self.toolkits[-1][0] if self.toolkits else 12
        suffix = f"-cu{major}" if major < 13 else ""
        return f"nvidia-{self.component}{suffix}" if major >= 11 else None


def is_driver(name: str) -> bool:
    plain = re.sub(r"-[0-9a-f]{8,32}(?=\.)", "", name.lower())
    return any(fnmatchcase(plain, pattern) for pattern in facts()["driver"]["libraries"])


def cuda_library(name: str) -> CudaLibrary | None:
    if not (match := _LIBRARY.fullmatch(name.lower())):
        return None
    stem, number = match[1] or match[3], match[2] or match[4]
    if match[2] and int(number) >= 50:  # 102 is 10.2
        number = f"{number[:-1]}.{number[-1]}"
    version = numbers(number)
    if stem.startswith("cudnn"):
        return CudaLibrary("cudnn", cudnn=version[0])
    if not (entry := facts()["libraries"].get("npp" if stem.startswith("npp") else stem)):
        return None
    if majors := entry.get("majors", {}).get(str(version[0])):
        return CudaLibrary(entry["wheel"], tuple((major,) for major in majors))
    # Before 11, each minor had libraries of its own. Linux names may go on with a patch level.
    exact = version[0] < 11 and (len(version) > 1 and (stem == "cudart" or version < (10, 1)))
    return CudaLibrary(entry["wheel"], (version if exact else version[:1],))


def toolkit_of_ptx(version: tuple[int, int]) -> Toolkit | None:
    """The oldest toolkit, and so the oldest driver, that reads this version of PTX."""
    rows = facts()["toolkits"].items()
    return next((numbers(name) for name, row in rows if numbers(row[2]) >= version), None)


def oldest_driver(toolkit: Toolkit, *, windows: bool, for_ptx: bool = False) -> str | None:
    """None for a toolkit that the table doesn't have."""
    if not for_ptx and (floor := facts()["floors"].get(str(toolkit[0]))):
        # 11.0 and 12.0 came with drivers from before their major's floor.
        own = facts()["toolkits"].get(dotted(toolkit), floor)
        return str(min(floor[windows], own[windows], key=numbers))
    rows = ((numbers(name), row) for name, row in facts()["toolkits"].items())
    return next((row[windows] for v, row in rows if v[0] == toolkit[0] and v >= toolkit), None)


def known_majors() -> list[int]:
    return sorted({numbers(name)[0] for name in facts()["toolkits"]})


def capability_range(capability: tuple[int, int]) -> tuple[Toolkit | None, int]:
    """The first toolkit whose code runs on a GPU, and the last major that supports it, or 0."""
    rows = ((numbers(name), row) for name, row in facts()["capabilities"].items())
    own = [row for since, row in rows if since[0] == capability[0] and since <= capability]
    return (numbers(own[-1][0]), own[-1][1]) if own else (None, 0)
