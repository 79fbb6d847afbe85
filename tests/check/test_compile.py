"""`check --compile`, with real builds for Windows and Linux."""

import json
import re
from pathlib import Path

import pytest
from run_cli import portwright
from sample_projects import write_files

from portwright import check_source

SETUP = """
import sys
from setuptools import Extension, setup
sources = ["demo.c", "vendor/lib.c", "only_win.c" if sys.platform == "win32" else "only_linux.c"]
setup(name="demo", version="1", py_modules=[],
      ext_modules=[Extension("demo", sources, extra_compile_args=["-w", "-Werror"])])
"""
# Macros hide each fault from the rules, which do not expand them.
DEMO = """\
#include <Python.h>
#include <stdio.h>
#define SAME(x) x
#define TYPE(sign) sign long
typedef TYPE(unsigned) count;
count narrowed(size_t n) { return n; }  // !narrowing
int narrowed_on_both(size_t n) { return n; }
count cast(void *p) { return (count)p; }  // !long-pointer
count shifted(count n) { return n << SAME(40); }  // !long-overflow
void printed(size_t n) { printf(SAME("%lu"), n); }  // !format-width
void known(void *p, long *out) { *out = (long)p; }  // !long-pointer
void named(size_t n, long *out) { long offset = n; *out = offset; }  // !long-size
count ignored(size_t n) { return n; }  // portwright: ignore[narrowing]
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo"};
PyMODINIT_FUNC PyInit_demo(void) { return PyModule_Create(&module); }
"""
FILES = {
    "setup.py": SETUP,
    "demo.c": DEMO,
    "vendor/lib.c": "#define L long\nL lib(long long n) { return n; }  // !narrowing\n",
    "only_win.c": "#define L long\nL one(long long n) { return n; }  // !narrowing\n"
    "int two(long long n) { return n; }\n",
    "only_linux.c": "int other;\n",
}


@pytest.mark.wine
def test_only_what_windows_warns_of_is_reported():
    write_files(Path("tree"), FILES)
    marked = [
        (name, number, code)
        for name, content in FILES.items()
        for number, line in enumerate(content.splitlines(), 1)
        for code in re.findall(r"!([a-z-]+)$", line)
    ]
    report = check_source("tree", compile=True, settings={"compiler": "mingw"})
    assert sorted((f.path, f.line, f.code) for f in report.findings) == sorted(marked)
    found = {(f.path, f.line): f for f in report.findings}
    assert found["demo.c", 6].excerpt.startswith("count narrowed(")
    assert found["demo.c", 12].severity == "warning", "the compiler confirms a note"
    assert found["vendor/lib.c", 2].vendored
    assert "No compile for Linux" in found["only_win.c", 2].message
    skipped = {item.what: item.reason for item in report.skipped}
    assert "nothing to compare with" in skipped["only_win.c"]
    assert "Windows did not compile" in skipped["only_linux.c"]
    assert report.details["check"]["suppressed"] == 1
    assert sorted(p.name for p in Path("tree").iterdir()) == sorted(
        name.partition("/")[0] for name in FILES
    )

    # Now ccache replays demo.c. Neither a baseline nor --select may hide a build that fails.
    check_source("tree", write_baseline=True)
    write_files(Path("tree"), {"only_win.c": "int a = nothing;\n", "only_linux.c": "#error no\n"})
    result = portwright("check", "tree", "--compile", "--select=narrowing", "--format=json")
    output = json.loads(result.stdout)
    assert result.returncode == 1
    assert {(f["path"], f["code"]) for f in output["findings"]} == {
        ("demo.c", "narrowing"),
        ("vendor/lib.c", "narrowing"),
        ("only_win.c", "compile-error"),
        ("only_linux.c", "compile-error"),
    }
    assert not any(build["built"] for build in output["check"]["compile"].values())
