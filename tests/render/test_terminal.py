"""Reports as text."""

from dataclasses import replace
from pathlib import Path

import pytest
from click import unstyle

from portwright import Artifact, Finding, Report, Skipped, Trial
from portwright.render.sanitize import one_line, sanitize
from portwright.render.sizes import format_size
from portwright.render.terminal import render_text

FINDING = Finding("missing-dll", "error", "Message.", "Hint.")
TRIAL = Trial("3.12", "Wine", passed=True)
JOB = {
    "name": "demo",
    "version": "1.0",
    "target": "win_amd64",
    "python": "3.12",
    "cuda": "none",
    "result": "tested",
    "seconds": 2.4,
}


def lines(**fields):
    return unstyle(render_text(Report(**fields))).splitlines()


@pytest.mark.parametrize(
    ("changes", "added"),
    [
        ({}, []),
        ({"job": "demo cp312"}, ["  job:  demo cp312"]),
        ({"path": "a.c"}, ["  at:   a.c"]),
        ({"path": "a.c", "line": 3}, ["  at:   a.c:3"]),
        ({"chain": ("a", "b")}, []),
        ({"chain": ("a", "b", "c")}, ["  via:  a -> b -> c"]),
        ({"excerpt": "one\n\x1btwo"}, ["  | one", "  | \\x1btwo"]),
        ({"subject": "a.whl"}, []),
    ],
)
def test_a_finding(changes, added):
    shown = lines(findings=(replace(FINDING, **changes),))
    assert shown == ["error[missing-dll] Message.", *added, "  hint: Hint."]


def test_subjects_are_shown_when_there_are_several():
    shown = lines(findings=(replace(FINDING, subject="a.whl"), replace(FINDING, subject="b.whl")))
    assert [line for line in shown if "in:" in line] == ["  in:   a.whl", "  in:   b.whl"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"command": "pytest"}, ["  passed on Wine", "    ran pytest"]),
        ({"passed": False, "command": "pytest"}, ["  failed on Wine"]),
        ({"passed": False, "unverified": "No GPU."}, ["  not verified on Wine", "    No GPU."]),
        ({"loaded": tuple("abcdef")}, ["  passed on Wine", "    loaded a, b, c, d and 2 more"]),
        ({"python": "", "loaded": ("a.exe",)}, ["  passed on Wine", "    started a.exe"]),
    ],
)
def test_a_trial(changes, expected):
    artifact = Artifact(Path("a.whl"), (replace(TRIAL, **changes),))
    assert lines(artifacts=(artifact,)) == ["a.whl", *expected]


def test_the_reason_for_an_unverified_trial_is_shown_once():
    artifact = Artifact(Path("a.whl"), (replace(TRIAL, passed=False, unverified="No GPU."),))
    skipped = (Skipped("Verifying", "No GPU."), Skipped("Python 3.10", "Too old."))
    shown = lines(artifacts=(artifact,), skipped=skipped)
    assert shown == [
        "skipped: Python 3.10. Too old.",
        "a.whl",
        "  not verified on Wine",
        "    No GPU.",
    ]


def library(name, provider=None, **changes):
    defaults = {"path": None, "missing": False, "lacks": [], "delayed": False, "needs": []}
    return {"name": name, "from": provider, **defaults, **changes}


LIBRARIES = [
    library("kernel32.dll", "Windows"),
    library("api-ms-win-crt-heap-l1-1-0.dll", "Windows"),
    library(
        "a.dll", path="p/a.dll", lacks=["run"], needs=[library("b.dll", missing=True, delayed=True)]
    ),
]
CACHE = [
    {"kind": "tools", "name": "clang", "bytes": 3 * 10**6},
    {"kind": "logs", "name": "one", "bytes": 1000},
    {"kind": "logs", "name": "two", "bytes": 2000},
]
VARIANT = {"package": "demo", "built_for": "CUDA 13", "runs": True, "versions": ["2", "1"]}
REMEDY = {"change": "Use 1.0", "installs": {"demo": "1.0"}, "verified": True, "commands": ["run"]}


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"jobs": [JOB]}, []),
        (
            {"jobs": [JOB, {**JOB, "python": None, "result": "failed", "seconds": None}]},
            [
                "Package   Target     Python  CUDA  Result  Seconds",
                "demo 1.0  win_amd64  3.12    none  tested  2",
                "demo 1.0  win_amd64          none  failed",
                "1 tested, 1 failed.",
            ],
        ),
        (
            {"trees": [{"roots": [{"path": "p/m.pyd", "needs": LIBRARIES}]}]},
            [
                "* p/m.pyd",
                "  |-- p/a.dll MISSING SYMBOL run",
                "  |   `-- b.dll (delay-loaded) MISSING",
                "  `-- from Windows: kernel32.dll, 1 API sets",
            ],
        ),
        (
            {"cache": {"folder": "c", "entries": CACHE}},
            ["tools         3 MB  clang", "logs          3 kB  2 entries", "3 MB in c"],
        ),
        ({"needs": [{"subject": "a", "summary": []}]}, ["a needs nothing native"]),
        ({"needs": [{"subject": "a", "summary": ["AVX"]}]}, ["a needs", "  - AVX"]),
        ({"variants": [VARIANT]}, ["Builds", "  demo for CUDA 13 runs here", "    2, 1"]),
        (
            {"variants": [{**VARIANT, "runs": False, "reason": "needs 580"}]},
            ["Builds", "  demo for CUDA 13 needs 580", "    2, 1"],
        ),
        ({"remedies": [REMEDY]}, ["What would work", "  Use 1.0 (gets demo 1.0):", "    run"]),
        (
            {"machine": {"gpu_names": ["a", "b"], "driver": None}},
            ["gpu names  a", "           b", "driver     none"],
        ),
        (
            {"published": {"site": "s", "added": 1, "uploaded": ["a.whl"]}},
            ["s is up to date, with 1 new file. Its front page is index.html.", "uploaded a.whl"],
        ),
    ],
)
def test_a_commands_own_section(details, expected):
    assert lines(details=details) == expected


@pytest.mark.parametrize(
    ("escape", "text", "expected"),
    [
        (sanitize, "é\ta\nb", "é\ta\nb"),
        (sanitize, "\x1b[2J\r", "\\x1b[2J\\r"),
        (sanitize, "\u202e\udcff", "\\u202e\\udcff"),
        (sanitize, "##[error]", "## [error]"),
        (one_line, "a\n::error::b", "a\\n::error::b"),
    ],
)
def test_escaping(escape, text, expected):
    assert escape(text) == expected


@pytest.mark.parametrize(("size", "text"), [(0, "0 kB"), (2400, "2 kB"), (12 * 10**8, "1,200 MB")])
def test_sizes(size, text):
    assert format_size(size) == text
