"""How builds for different CUDA versions are told apart, and which of them a machine can run."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from portwright.cuda.toolkits import Toolkit, capability_range, numbers, oldest_driver
from portwright.model.findings import Failure
from portwright.model.wording import dotted

CPU: Toolkit = ()
"""The toolkit of a build that needs none."""
OTHER: Toolkit = (0,)
"""That of a build for another maker's GPUs."""
_CUDA = re.compile(r"(?:^|[-_.\d])cu(?:da)?[-_.]?(\d{2,3})(?:[-_.](\d)(?!\d))?x?(?=$|[-_.a-z])")
_RUNTIME = re.compile(r"nvidia-cuda-runtime(?:-cu(\d\d))?|cuda-toolkit")


def toolkit_in(label: str) -> Toolkit | None:
    """From a local version, an extra or a project's name: cu128, cuda102, cuda12x, cpu."""
    if match := _CUDA.search(label.lower()):
        digits = match[1]
        if len(digits) == 3 or int(digits) >= 70:  # 92 is 9.2, but 12 is 12
            return int(digits[:-1]), int(digits[-1])
        return (int(digits), int(match[2])) if match[2] else (int(digits),)
    if re.search(r"(^|[-_.\d])cpu($|[-_.])", label):
        return CPU
    return OTHER if re.search(r"(^|[-_.\d])(rocm|xpu)", label) else None


def is_runtime(name: str) -> bool:
    return bool(_RUNTIME.fullmatch(name))


def implied_toolkit(requirements: Iterable[Requirement]) -> Toolkit | None:
    """The toolkit whose runtime a release brings along as a dependency."""
    found: list[Toolkit] = []
    for requirement in requirements:
        name = canonicalize_name(requirement.name)
        pins = [s.version for s in requirement.specifier if s.operator == "=="]
        pins += (s.version.rpartition(".")[0] for s in requirement.specifier if s.operator == "~=")
        if _RUNTIME.fullmatch(name) and pins and (pin := re.match(r"\d+(\.\d+)?", pins[0])):
            found.append(numbers(pin[0]))
        elif suffix := re.fullmatch(r"nvidia-[a-z-]+-cu(\d\d)", name):
            found.append((int(suffix[1]),))
    return max(found, key=len, default=None)


def agree(one: Toolkit, other: Toolkit) -> bool:
    """12 agrees with 12.4, but neither with the CPU."""
    return bool(one) == bool(other) and all(a == b for a, b in zip(one, other, strict=False))


def describe(toolkit: Toolkit) -> str:
    named = {CPU: "the CPU", OTHER: "another maker's GPUs"}
    return named.get(toolkit) or f"CUDA {dotted(toolkit)}"


def _refuse(option: str, text: str, example: str) -> Failure:
    return Failure(
        "bad-setting", f"{text!r} is not a value for {option}.", f"Write it as {example}."
    )


def parse_toolkit(text: str) -> Toolkit:
    word = text.strip().lower()
    if word in ("none", "cpu"):
        return CPU
    if match := re.fullmatch(r"(\d\d?(?:\.\d)?)(\.\d+|\.?x)?", word):
        return numbers(match[1])
    if toolkit := toolkit_in(word):
        return toolkit
    raise _refuse("--cuda", text, "12.8, 12 or none")


def parse_capability(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(?:sm_?|compute_)?(\d\d?)\.?(\d)[af]?", text.strip().lower()):
        return int(match[1]), int(match[2])
    raise _refuse("--gpu", text, "a compute capability, such as 8.6 or sm_86")


def parse_driver(text: str) -> str:
    if re.fullmatch(r"\d{3}(\.\d+){0,2}", text.strip()):
        return text.strip()
    raise _refuse("--driver", text, "the Driver Version that nvidia-smi shows, such as 550.54")


@dataclass(frozen=True)
class Hardware:
    """What is known of a machine's NVIDIA driver and GPUs."""

    driver: str | None
    capabilities: tuple[tuple[int, int], ...]
    windows: bool

    def obstacle(self, toolkit: Toolkit) -> tuple[str, str] | None:
        """Why builds with a toolkit can't run here: a finding's code, and words."""
        if toolkit == CPU:
            return None
        if toolkit == OTHER:
            return "gpu-unsupported", "is not for NVIDIA's GPUs"
        needed = oldest_driver(toolkit, windows=self.windows)
        if not needed and toolkit[0] > 9:
            return "driver-too-old", "is newer than any toolkit whose needs Portwright knows"
        have = numbers(self.driver) if self.driver else None
        # A driver given as just 525 is taken for the last of its branch.
        if have and needed and have < numbers(needed)[: len(have)]:
            return "driver-too-old", f"needs driver {needed} or later, not {self.driver}"
        for capability in self.capabilities:
            first, last = capability_range(capability)
            name = "compute capability {}.{}".format(*capability)
            if last and toolkit[0] > last:
                return "gpu-unsupported", f"no longer supports {name}"
            if not first or toolkit < first[: len(toolkit)]:
                return "gpu-unsupported", f"is older than GPUs of {name}"
        return None

    def __str__(self) -> str:
        gpus = ", ".join(dotted(capability) for capability in self.capabilities)
        parts = [f"driver {self.driver}"] * bool(self.driver)
        return " and ".join(parts + [f"a GPU of compute capability {gpus}"] * bool(gpus))
