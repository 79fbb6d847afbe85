"""Builds with sanitizers and coverage, and the options that a build drops."""

from pathlib import Path

import pytest
from sample_projects import c_project, write_files

from portwright import Output, build_wheels, run_command, verify_wheel

pytestmark = pytest.mark.wine

# Each fault is on the line that has its report's name.
FAULTS = """
#include <stdlib.h>
#include <string.h>
static volatile int big = 2147483647, nine = 9, sink;
static void undefined(void) {
    int few[3] = {0}, *volatile spare = few;
    sink = big + 1; /* signed-integer-overflow */
    sink = 1 << (nine * 4); /* invalid-shift-exponent */
    sink = &few[nine] != spare; /* out-of-bounds-index */
    sink = *(int *)((char *)spare + 1); /* misaligned-pointer-use */
    sink = (int)(big * 4.0); /* float-cast-overflow */
    sink = __builtin_clz(nine - 9); /* invalid-builtin-use */
}
static void overrun(void) {
    volatile char *bytes = malloc(9);
    bytes[nine] = 1; /* heap-buffer-overflow */
}
"""
UNDEFINED = [
    "signed-integer-overflow",
    "invalid-shift-exponent",
    "out-of-bounds-index",
    "misaligned-pointer-use",
    "float-cast-overflow",
    "invalid-builtin-use",
]
# The fault is in a child with no environment, whose output and end the test doesn't look at.
IN_A_CHILD = """
    import os, subprocess, sys
    env = {"SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    child = [sys.executable, "-c", "import demo; demo.answer()"]
    subprocess.run(child, env=env, capture_output=True)
"""


def reported(result, code, folder):
    """List the kinds of the findings, after checking that each is on the line that names it."""
    kinds = []
    for finding in (each for each in result.findings if each.code == code):
        kinds.append(finding.message.partition(":")[0])
        assert kinds[-1] in (folder / finding.path).read_text().splitlines()[finding.line - 1]
    return kinds


def project(**module):
    return c_project(Path("demo"), top=FAULTS, files={"child.py": IN_A_CHILD}, **module)


def test_cflags_instrument_a_wheel_and_its_reports_fail_a_test_that_exits_with_0():
    source = project(result="(undefined(), PyLong_FromLong(1))")
    settings = {
        "environment": {"CFLAGS": "-fsanitize=undefined /EHa /W4"},
        "test-command": "python child.py",
    }
    events = []
    result = build_wheels(source, settings=settings, progress=events.append)
    assert reported(result, "undefined-behaviour", source) == UNDEFINED
    assert (result.exit_code, result.artifacts) == (1, ())
    (ignored,) = (each for each in result.findings if each.code != "undefined-behaviour")
    assert (ignored.code, ignored.path) == ("option-ignored", "demo.c")
    assert "without /EHa," in ignored.message
    shown = [event.text for event in events if isinstance(event, Output)]
    compiled = next(text for text in shown if text.startswith("+ ") and "demo.c" in text)
    assert "-fsanitize=undefined" in compiled
    assert compiled.endswith("/EHa /W4\n")


def test_address_and_coverage_on_linux():
    source = project(result="(overrun(), PyLong_FromLong(1))", on_import='sink = !!strdup("leak")')
    settings = {"targets": "linux_x86_64", "sanitize": ["address", "coverage"]}
    result = build_wheels(source, out="out", settings=settings)
    (wheel,) = result.artifacts
    assert wheel.tested
    assert "sanitized" in wheel.path.name
    assert [finding.code for finding in result.findings] == ["coverage"]
    lcov = wheel.path.with_suffix(".lcov").read_text().splitlines()
    lines = (source / "demo.c").read_text().splitlines()
    assert [row for row in lcov if row.startswith("SF:")] == ["SF:demo.c"]
    assert f"DA:{len(lines)},1" in lcov
    assert f"DA:{lines.index('static void overrun(void) {') + 1},0" in lcov

    tested = verify_wheel(wheel.path, ["python", "child.py"], cwd=source)
    assert reported(tested, "memory-error", source) == ["heap-buffer-overflow"]
    assert tested.exit_code == 1

    settings = {"targets": "linux_x86_64", "test-requires": [str(wheel.path)]}
    ran = run_command(["python", "child.py"], cwd=source, settings=settings)
    assert reported(ran, "memory-error", source) == ["heap-buffer-overflow"]


def test_address_on_windows():
    source = project(on_import="overrun()")
    result = build_wheels(source, settings={"sanitize": "address"})
    assert reported(result, "memory-error", source) == ["heap-buffer-overflow"]


def program(body, cmake=""):
    lists = f"""
        cmake_minimum_required(VERSION 3.20)
        project(demo VERSION 1.0 LANGUAGES C)
        {cmake}
        add_executable(demo demo.c)
    """
    main = f"{FAULTS}int main(void) {{ {body}; return 0; }}\n"
    return write_files(Path("demo"), {"CMakeLists.txt": lists, "demo.c": main})


def test_undefined_in_a_program_for_arm64():
    source = program("undefined()")
    result = build_wheels(source, settings={"targets": "linux_aarch64", "sanitize": "undefined"})
    assert reported(result, "undefined-behaviour", source) == UNDEFINED


def test_address_in_a_program_that_starts_through_the_loader():
    source = program('if (getenv("TESTING")) overrun()')
    settings = {"targets": "linux_x86_64", "sanitize": "address", "test-command": "demo"}
    settings["test-environment"] = {"TESTING": "1", "ASAN_OPTIONS": "exitcode=0"}
    result = build_wheels(source, settings=settings)
    assert reported(result, "memory-error", source) == ["heap-buffer-overflow"]


def test_coverage_of_a_program_for_windows():
    result = build_wheels(program("sink = 1"), settings={"sanitize": "coverage"})
    (summary,) = result.findings
    assert summary.message.startswith("1 of 14 lines")
    assert result.artifacts[0].tested


@pytest.mark.parametrize(
    ("cmake", "sanitize", "code"),
    [
        ("add_compile_options(-fsanitize=address)", [], "no-sanitizer"),
        ("add_compile_options(-fno-sanitize=all)", ["undefined"], "nothing-instrumented"),
    ],
)
def test_a_sanitizer_that_would_check_nothing_is_an_error(cmake, sanitize, code):
    settings = {"targets": "linux_x86_64", "sanitize": sanitize}
    result = build_wheels(program("undefined()", cmake), settings=settings)
    assert [(each.code, each.severity) for each in result.findings] == [(code, "error")]
