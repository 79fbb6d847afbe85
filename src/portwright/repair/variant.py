"""Making an unpacked wheel into a CUDA variant: its label, and its ties to NVIDIA's libraries."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from portwright.cuda.builds import with_needs
from portwright.cuda.toolkits import cuda_library
from portwright.formats.wheel import Wheel
from portwright.toolchain.cuda.sdk import RUNTIME, CudaSdk


@dataclass
class Ties:
    requires: list[str] = field(default_factory=list)
    preload: list[str] = field(default_factory=list)
    """Paths from site-packages, each after those that it needs."""
    advice: dict[str, str] = field(default_factory=dict)


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """cublasLt before cublas, and nvJitLink before what needs it."""
    order = ("nvjitlink", "cublaslt", "cublas", "cusparse", "")
    return sorted(paths, key=lambda p: [word in p.name.lower() for word in order].index(True))


def large_libraries(sdk: CudaSdk, names: Iterable[str]) -> dict[str, list[Path]]:
    """By part, the files that a binary which links `names` may come to load."""
    used = {library.component for name in names if (library := cuda_library(name))}
    parts = [p for p in with_needs((used & sdk.parts.keys()) - {RUNTIME}) if p in sdk.parts]
    return {part: sorted(sdk.shared_folder(part).iterdir()) for part in parts}


def tie_to_libraries(
    folder: Path, wheel: Wheel, sdk: CudaSdk, names: Sequence[str], *, bundle: bool
) -> Ties:
    ties, places = Ties(), dict[Path, str]()
    for part, files in large_libraries(sdk, names).items():
        place = f"{wheel.name.replace('-', '_')}.libs" if bundle else sdk.place_in_wheel(part)
        ties.requires += [] if bundle else [sdk.requirement(part)]
        for file in files:
            if bundle:
                (folder / place).mkdir(exist_ok=True)
                shutil.copyfile(file, folder / place / file.name)
            ties.advice[file.name] = f'Run `pip install "{sdk.requirement(part)}"`.'
            # cuDNN finds its own parts, some of which take seconds to load.
            if file.name in names or re.search("(?i)cublas|nvjitlink|cusparse", file.name):
                places[file] = f"{place}/{file.name}"
    ties.preload = [places[file] for file in _in_order(places)]
    return ties


def labelled(version: Version, label: str) -> Version:
    """A project may have put the label there itself."""
    if label in (version.local or "").split("."):
        return version
    return Version(f"{version}{'.' if version.local else '+'}{label}")
