"""Describing a machine, and the wheels that don't fit it."""

import pytest

from portwright.advise.catalogue import Release
from portwright.advise.machine import Machine
from portwright.advise.wheel_mismatch import why_no_wheel
from portwright.index.pages import IndexLink, parse_link
from portwright.model.platform import Platform
from portwright.model.target import Python


def machine(platform):
    return Machine(Platform.parse(platform), Python(12))


@pytest.mark.parametrize(
    ("platform", "name"),
    [
        ("win32", "32-bit Windows"),
        ("win_amd64", "Windows x64"),
        ("win_arm64", "Windows ARM64"),
        ("linux_x86_64", "Linux x86_64"),
        ("manylinux2014_aarch64", "Linux aarch64 with glibc 2.17"),
        ("musllinux_x86_64", "Linux x86_64 with musl"),
        ("musllinux_1_2_x86_64", "Linux x86_64 with musl 1.2"),
        ("macosx_arm64", "macOS arm64"),
        ("macosx_14_0_arm64", "macOS 14.0 arm64"),
    ],
)
def test_a_machines_name(platform, name):
    assert str(machine(platform)) == f"Python 3.12 on {name}"


@pytest.mark.parametrize(
    ("platform", "tags", "code"),
    [
        ("win_amd64", ["py3-none-any"], None),
        ("musllinux_x86_64", ["cp312-cp312-linux_x86_64"], None),
        ("win_amd64", ["cp312-cp312-freebsd_14_amd64"], "no-wheel-for-os"),
        ("win_amd64", ["cp311-cp311-win_amd64", "cp313-cp313-win_amd64"], "no-wheel-for-abi"),
        ("win_amd64", ["pp310-pypy310_pp73-win_amd64"], "no-wheel-for-abi"),
        # The wheel that comes closest decides.
        ("win_amd64", ["cp312-cp312-win32", "cp311-cp311-win_amd64"], "python-too-new"),
    ],
)
def test_the_first_condition_that_no_wheel_meets_is_the_cause(platform, tags, code):
    files = tuple(parse_link(IndexLink(f"lib-1.0-{tag}.whl")) for tag in tags)
    problem = why_no_wheel([Release("lib", files[0].version, files)], machine(platform))
    assert (problem.code if problem else None) == code
