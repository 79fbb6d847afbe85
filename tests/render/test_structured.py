"""Reports as JSON, Markdown, SARIF and GitHub's annotations."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from portwright import Artifact, Finding, Report, Skipped
from portwright.render.annotations import render_github, render_sarif
from portwright.render.as_json import render_json
from portwright.render.markdown import render_markdown

FINDING = Finding("missing-dll", "error", "Message.", "Hint.")


def report_of(**changes):
    return Report((replace(FINDING, **changes),))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "::error title=missing-dll::Message. Hint."),
        ({"severity": "note"}, "::notice title=missing-dll::Message. Hint."),
        ({"message": "5%\nof it."}, "::error title=missing-dll::5%25%0Aof it. Hint."),
        (
            {"path": "a,b:c", "line": 3, "column": 4},
            "::error file=a%2Cb%3Ac,line=3,title=missing-dll,col=4::Message. Hint.",
        ),
        (
            {"subject": "folder", "path": "a.c"},
            "::error file=folder/a.c,title=missing-dll::Message. Hint.",
        ),
        (
            {"subject": "a.whl", "path": "m.pyd"},
            "::error file=a.whl,title=missing-dll::m.pyd: Message. Hint.",
        ),
        (
            {"chain": ("a", "b", "c")},
            "::error title=missing-dll::Message. Hint. Chain: a -> b -> c.",
        ),
    ],
)
def test_github(changes, expected):
    Path("folder").mkdir()
    assert render_github(report_of(**changes)) == expected


@pytest.mark.parametrize(
    ("changes", "uri", "region"),
    [
        ({"path": "a b.c"}, "a%20b.c", {"startLine": 1}),
        ({"path": "a.c", "line": 3, "column": 4}, "a.c", {"startLine": 3, "startColumn": 4}),
        ({"path": "/elsewhere/a.c"}, "file:///elsewhere/a.c", {"startLine": 1}),
    ],
)
def test_sarif_locations(changes, uri, region):
    (result,) = json.loads(render_sarif(report_of(**changes)))["runs"][0]["results"]
    location = {"artifactLocation": {"uri": uri}, "region": region}
    assert result["locations"] == [{"physicalLocation": location}]


@pytest.mark.parametrize(("status", "successful"), [(0, True), (2, False)])
def test_a_sarif_run(status, successful):
    report = replace(report_of(message="[a](b)"), status=status)
    (run,) = json.loads(render_sarif(report))["runs"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["missing-dll"]
    assert run["results"][0]["message"] == {"text": "\\[a\\](b) Hint."}
    assert run["invocations"][0]["executionSuccessful"] is successful


def test_markdown():
    job = {
        "name": "a|b",
        "version": None,
        "target": "win_amd64",
        "python": "3.12",
        "cuda": "none",
        "result": "planned",
        "seconds": None,
    }
    report = replace(
        report_of(message="<b>@me</b>"), skipped=(Skipped("What", "Why."),), details={"jobs": [job]}
    )
    assert render_markdown(report).splitlines() == [
        "| Package | Target | Python | CUDA | Result | Seconds |",
        "|---|---|---|---|---|--:|",
        r"| a\|b | win\_amd64 | 3.12 | none | planned |  |",
        "",
        "1 planned.",
        "",
        r"- **error:** \<b\>\@me\</b\> Hint.",
        "- **skipped:** What. Why.",
    ]


def test_json():
    report = Report(artifacts=(Artifact(Path("a.whl")),), details={"bundled": ["z.dll"]})
    assert json.loads(render_json(report)) == {
        "schema": 1,
        "findings": [],
        "artifacts": [{"path": "a.whl", "trials": [], "tested": False}],
        "skipped": [],
        "bundled": ["z.dll"],
    }
