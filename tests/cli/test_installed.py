"""Portwright as users get it: installed outside the checkout."""

import os
import subprocess
import sys

import pytest
from run_cli import report
from sample_projects import ROOT, c_project

pytestmark = pytest.mark.wine


def test_a_built_wheel_has_all_that_a_build_needs(tmp_path):
    python = [sys.executable, "-m"]
    subprocess.check_call([*python, "build", "--wheel", "--outdir", tmp_path, ROOT])
    (wheel,) = tmp_path.glob("portwright-*.whl")
    subprocess.check_call([*python, "zipfile", "--extract", wheel, tmp_path / "site"])
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    where = [sys.executable, "-c", "import portwright; print(portwright.__file__)"]
    assert subprocess.check_output(where, env=env, text=True).startswith(str(tmp_path))
    answer = report("build", c_project(tmp_path / "p"), env=env)
    assert (answer["exit"], answer["artifacts"][0]["tested"]) == (0, True)
