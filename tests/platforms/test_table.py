"""Every row of the table of platforms is complete, and has its pins."""

import pytest

from portwright.model.platform import Platform
from portwright.model.platform_table import PLATFORM_TABLE, find_spec
from portwright.model.target import PYTHONS, Target, parse_platform
from portwright.platforms.base import support_for
from portwright.pythons.availability import can_run
from portwright.toolchain.pins import is_pinned


@pytest.mark.parametrize("spec", PLATFORM_TABLE.values(), ids=PLATFORM_TABLE)
def test_a_row_has_all_that_a_build_needs(spec):
    assert parse_platform(spec.name) == spec.tags[0]
    assert all(find_spec(Platform.parse(tag)) is spec for tag in spec.tags)
    assert set(spec.rust_cfg) == {"os", "family", "env", "arch"}
    targets = [Target(spec.tags[0], python) for python in PYTHONS]
    assert any(map(can_run, targets))
    assert all(can_run(target.build_target) for target in targets)
    assert not targets[0].build_target.spec.is_cross
    assert support_for(targets[0]).archive_suffix in (".zip", ".tar.gz")
    assert spec.module != "linux" or all(is_pinned(f"sysroot-{tag}") for tag in spec.tags)
    assert spec.module != "macos" or is_pinned(f"libcxx-{spec.name}")
    assert not spec.emulator or is_pinned(f"qemu-{spec.emulator.arch}")


@pytest.mark.parametrize("tag", ["win32", "musllinux_1_2_i686", "macosx_11_0_universal2"])
def test_another_platform_has_no_row(tag):
    assert find_spec(Platform.parse(tag)) is None
