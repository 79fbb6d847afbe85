"""The warnings about a build that succeeded."""

from pathlib import Path

import pytest
from sample_projects import make_wheel

from portwright.build.review import review_compiles, review_wheel
from portwright.build.working_copy import WorkingCopy
from portwright.formats.wheel import read_wheel
from portwright.model.settings import Settings
from portwright.toolchain.wrappers.compile_log import CompileFailure, CompileLog

TREE = Path("/c/src")
SOURCE = WorkingCopy(TREE, TREE, frozenset({TREE / "a.c"}))
FAILED = CompileFailure("a.c:1:1: error: no", TREE, (), (), True, False)
PROBE = CompileFailure("t.c:1:1: error: no", TREE, (), (), True, True)


def verdicts(findings):
    return [(finding.code, finding.severity) for finding in findings]


@pytest.mark.parametrize(
    ("facts", "code"),
    [
        ({}, None),
        ({"native_options": {"-march=native"}}, "march-native"),
        ({"serial_openmp": True}, "no-openmp"),
        ({"merged_symbols": {"f"}}, "duplicate-symbols"),
        ({"added_features": {TREE / "a.c": ["-mavx2"]}}, "cpu-features"),
        ({"added_features": {TREE / "a.c": ["-msse4.2"]}}, None),
        ({"narrow_casts": {(TREE / "a.c", 3): "cast"}}, "pointer-truncated"),
        ({"narrow_casts": {(Path("/c/env/a.h"), 3): "cast"}}, None),
    ],
)
def test_what_the_compiler_changed_or_doubted_is_a_warning(facts, code):
    found = review_compiles(SOURCE, CompileLog(SOURCE.files, **facts))
    assert verdicts(found) == ([(code, "warning")] if code else [])


@pytest.mark.parametrize(
    ("member", "failures", "allow_pure", "expected"),
    [
        ("a.pyd", [], False, []),
        ("a.pyd", [PROBE], False, []),
        ("a.pyd", [FAILED], False, [("optional-part-failed", "warning")]),
        ("a.py", [FAILED], False, [("pure-fallback", "error")]),
        ("a.py", [FAILED], True, [("pure-fallback", "warning")]),
        ("a.py", [], False, [("nothing-compiled", "warning")]),
        ("a.py", [], True, [("nothing-compiled", "note")]),
    ],
)
def test_native_code_that_was_left_out_is_reported(
    tmp_path, member, failures, allow_pure, expected
):
    wheel = read_wheel(make_wheel(tmp_path, tag="cp312-cp312-win_amd64", files={member: ""}))
    compile_log = CompileLog(SOURCE.files, failures, linked=member == "a.pyd")
    found = review_wheel(SOURCE, compile_log, wheel, "", Settings(allow_pure=allow_pure))
    assert verdicts(found) == expected
