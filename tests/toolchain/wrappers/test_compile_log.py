"""Telling a build's probes from its own code."""

from pathlib import Path

import pytest

from portwright.toolchain.wrappers.compile_log import CompileLog


@pytest.mark.parametrize(
    ("output", "expected"),
    [("/c/temp/tmpk3_x/output.obj", True), ("/c/src/build/output.obj", False), (None, False)],
)
def test_meson_may_probe_with_a_file_of_the_project(output, expected):
    source = Path("/c/src/check.c")
    assert CompileLog(frozenset({source})).is_probe(Path("/c"), (source,), (), output) is expected
