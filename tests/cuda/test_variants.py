"""Recognizing CUDA variants, and the hardware that runs them."""

import pytest
from packaging.requirements import Requirement

from portwright.cuda.hardware import GpuHardware
from portwright.cuda.variants import (
    CPU,
    OTHER_VENDOR,
    implied_toolkit,
    parse_toolkit,
    toolkit_in,
    toolkits_match,
)


@pytest.mark.parametrize(
    ("label", "toolkit"),
    [
        ("cu128", (12, 8)),
        ("cu92", (9, 2)),
        ("cuda102", (10, 2)),
        ("cuda-12.4", (12, 4)),
        ("cuda12.cudnn89", (12,)),
        ("pt20cu118", (11, 8)),
        ("cu12torch2.4", (12,)),
        ("cupy-cuda12x", (12,)),
        ("cpu.cxx11.abi", CPU),
        ("rocm6.2", OTHER_VENDOR),
        ("cudnn89", None),
        ("vacuum12", None),
    ],
)
def test_labels(label, toolkit):
    assert toolkit_in(label) == toolkit


@pytest.mark.parametrize(
    ("text", "toolkit"),
    [("12.8", (12, 8)), ("12.8.1", (12, 8)), ("12.x", (12,)), ("cu118", (11, 8)), ("None", CPU)],
)
def test_values_of_the_cuda_option(text, toolkit):
    assert parse_toolkit(text) == toolkit


@pytest.mark.parametrize(
    ("requirements", "toolkit"),
    [
        (["nvidia-cublas-cu12", "nvidia-cuda-runtime-cu12==12.4.127"], (12, 4)),
        (["nvidia-cuda-runtime-cu11"], (11,)),
        (["cuda-toolkit~=13.0"], (13,)),
        (["cuda-toolkit>=12", "nvidia-ml-py"], None),
    ],
)
def test_the_toolkit_that_dependencies_imply(requirements, toolkit):
    assert implied_toolkit(map(Requirement, requirements)) == toolkit


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [((12,), (12, 4), True), ((12, 1), (12, 4), False), (CPU, (12,), False), (CPU, CPU, True)],
)
def test_matching_toolkits(one, other, expected):
    assert toolkits_match(one, other) == toolkits_match(other, one) == expected


@pytest.mark.parametrize(
    ("driver", "capability", "windows", "toolkit", "code"),
    [
        ("527.00", (8, 6), True, (12, 1), "driver-too-old"),
        ("527.00", (8, 6), False, (12, 1), None),
        ("525", (8, 6), False, (12, 1), None),
        ("580", (6, 1), False, (13, 0), "gpu-unsupported"),
        ("580", (12, 0), False, (12, 6), "gpu-unsupported"),
        ("580", (8, 6), False, (99,), "driver-too-old"),
        ("580", (8, 6), False, OTHER_VENDOR, "gpu-unsupported"),
        ("390", (2, 0), False, CPU, None),
    ],
)
def test_what_hardware_can_run(driver, capability, windows, toolkit, code):
    problem = GpuHardware(driver, (capability,), windows).incompatibility(toolkit)
    assert (problem.code if problem else None) == code
