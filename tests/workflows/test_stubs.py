import subprocess
import sys
from pathlib import Path

import pytest
from run_cli import report
from sample_projects import make_tar, make_wheel

MESSAGE = 'Windows comes in 2.0, "soon" %s {x} \\ é'


@pytest.fixture
def wheelhouse():
    make_wheel(Path("wheelhouse"), tag="cp310-abi3-macosx_14_0_arm64")
    make_wheel(Path("wheelhouse"), version="1.0+cu129", tag="cp312-cp312-win_amd64")
    made = report("stub", "--message", MESSAGE, "--no-index")
    assert [a["path"] for a in made["artifacts"]] == ["wheelhouse/demo-1.0.tar.gz"]
    return ["--no-index", "--find-links", "wheelhouse"]


@pytest.mark.installer
@pytest.mark.parametrize("installer", [["pip"], ["uv", "pip"]])
def test_an_installer_stops_with_the_explanation_unless_a_wheel_fits(wheelhouse, installer):
    command = [sys.executable, "-m", *installer, "install", "--target=site", *wheelhouse, "demo"]
    stopped = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert stopped.returncode and MESSAGE in stopped.stderr
    assert "macosx_14_0_arm64: Python 3.10 and later" in stopped.stderr
    assert "win_amd64 (+cu129): Python 3.12" in stopped.stderr
    make_wheel(Path("wheelhouse"))
    subprocess.check_call(command)
    assert Path("site/demo.py").exists()


@pytest.mark.parametrize("command", [["why"], ["build"], ["install", "--dry-run"]])
@pytest.mark.slow
def test_portwright_knows_a_stub(wheelhouse, command):
    python = ["--python", sys.executable] * (command != ["build"])
    answer = report(*command, "demo", *wheelhouse, *python)
    assert answer["exit"] and answer["codes"][0] == "stub-sdist"
    assert MESSAGE in answer["findings"][0]["message"]


@pytest.mark.slow
def test_a_stub_replaces_only_a_stub(wheelhouse, server):
    assert report("stub", "--no-index")["exit"] == 0
    Path("wheelhouse/demo-1.0.tar.gz").unlink()
    real = make_tar(Path("real/demo-1.0.tar.gz"), {"demo-1.0/setup.py": "pass"})
    server.publish(real)
    assert report("stub", "--index-url", server.url)["codes"] == ["real-sdist"]
    before = real.replace("wheelhouse/demo-1.0.tar.gz").read_bytes()
    assert report("stub", "--no-index")["codes"] == ["real-sdist"]
    assert Path("wheelhouse/demo-1.0.tar.gz").read_bytes() == before
