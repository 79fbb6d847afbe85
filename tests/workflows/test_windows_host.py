"""Portwright itself in Windows CPython, on a machine with no Visual Studio."""

import json
import subprocess
import sys

import pytest
from run_cli import portwright
from sample_projects import ROOT

from portwright.index.conda import channel_url
from portwright.workflows.shared.context import open_context

pytestmark = pytest.mark.wine

SCRIPT = """
import subprocess, sys
own = [sys.executable, "-m", "portwright"]
subprocess.run([*own, "build", "annoy", "--format", "json"])
subprocess.run([*own, "install", "annoy==1.17.3"], stdout=sys.stderr, check=True)
from annoy import AnnoyIndex
index = AnnoyIndex(2, "euclidean")
for number, point in enumerate([(0, 0), (9, 9), (1, 1)]):
    index.add_item(number, point)
index.build(1)
assert index.get_nns_by_item(0, 2) == [0, 2]
"""


def test_install_compiles_an_sdist_and_build_is_refused(tmp_path):
    subprocess.check_call([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT])
    (wheel,) = tmp_path.glob("portwright-*.whl")
    with open_context(None) as context:  # Windows has none of this machine's settings
        mirrors = {"PORTWRIGHT_CONDA_CHANNEL": channel_url(context)}
        mirrors |= {"PIP_INDEX_URL": context.network.config.index_url}
    options = [f"--env={name}={value}" for name, value in mirrors.items() if value]
    result = portwright("run", "--with", wheel, "--with=pip", *options, "python", "-c", SCRIPT)
    assert result.returncode == 0, result.stderr
    (refusal,) = json.loads(result.stdout)["findings"]
    assert refusal["code"] == "unsupported-host" and "x86-64 Linux" in refusal["hint"]
