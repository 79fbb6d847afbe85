"""A patch to a download either matches or fails."""

import pytest

from portwright import Failure
from portwright.toolchain.patching import patch_file


def test_every_match_is_replaced(tmp_path):
    (file := tmp_path / "a.h").write_bytes(b"x1 x2")
    patch_file(file, rb"x(\d)", rb"y\1", "rename")
    assert file.read_bytes() == b"y1 y2"


@pytest.mark.parametrize(("content", "once"), [(b"none", False), (b"x1 x2", True)])
def test_a_file_that_is_not_as_expected_is_named_and_left_alone(tmp_path, content, once):
    (file := tmp_path / "a.h").write_bytes(content)
    with pytest.raises(Failure, match=r"a\.h could not be patched to rename"):
        patch_file(file, rb"x\d", b"y", "rename", once=once)
    assert file.read_bytes() == content
