"""`build --sdist`."""

from pathlib import Path

import pytest
from run_cli import report
from sample_projects import c_project, write_files

pytestmark = pytest.mark.wine
OPTIONS = ("--sdist", "--target=linux_x86_64", "--python=3.15")


def test_wheels_come_from_the_sdist_which_is_delivered_only_if_they_pass():
    project = c_project(Path("demo"), top='#include "own.h"', files={"own.h": ""})
    lacking = report("build", project, *OPTIONS)
    assert lacking["exit"] == 1 and "own.h" in lacking["findings"][0]["message"]
    assert any("MANIFEST.in" in each["reason"] for each in lacking["skipped"])
    assert not list(Path("wheelhouse").glob("*.tar.gz"))

    write_files(project, {"MANIFEST.in": "include own.h"})
    built = report("build", project, *OPTIONS)
    wheel, sdist = built["artifacts"]
    assert wheel["tested"] and "cp315" in wheel["path"]
    assert Path(sdist["path"]) == Path("wheelhouse/demo-1.0.tar.gz")

    content = Path(sdist["path"]).read_bytes()
    assert report("build", project, *OPTIONS)["jobs"][0]["result"] == "unchanged"
    assert Path(sdist["path"]).read_bytes() == content
