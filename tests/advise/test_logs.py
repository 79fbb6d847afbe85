"""Pasted output. Where the installer is at hand, it writes the log itself."""

import subprocess
import sys
from pathlib import Path

import pytest
from indexes import LINUX, WIN
from run_cli import report

from portwright import explain_install
from portwright.advise.logs.installer_output import read_log

PIP = [sys.executable, "-m", "pip", "install", "--dry-run", "--no-cache-dir", "--retries=0"]
UV = [
    str(Path(sys.executable).with_name("uv")),
    "pip",
    "install",
    "--dry-run",
    "--no-cache",
    "--python",
    sys.executable,
]


def output(installer, *args):
    pipe = subprocess.PIPE
    return subprocess.run(
        [*installer, *args], stdout=pipe, stderr=subprocess.STDOUT, text=True, check=False
    ).stdout


@pytest.mark.parametrize("installer", [PIP, UV], ids=["pip", "uv"])
@pytest.mark.parametrize(
    ("asked", "code"),
    [
        (["leaf>=1"], "no-wheel-for-os"),
        (["app"], "no-wheel-for-os"),
        (["leef"], "unknown-package"),
        (["one", "base==2"], "version-conflict"),
    ],
)
@pytest.mark.installer
def test_what_the_installers_print(releases, installer, asked, code):
    releases.wheel("leaf", "1.0", "py3-none-win_amd64")
    releases.wheel("app", "1.0", requires=["leaf"])
    releases.wheel("one", "1.0", requires=["base==1"])
    for version in "12":
        releases.wheel("base", version)
    result = explain_install(log=output(installer, *asked))
    assert [finding.code for finding in result.findings] == ["machine-guessed", code]


@pytest.mark.installer
def test_a_log_of_an_index_that_was_down(releases, server):
    releases.wheel("lib", "1.0")
    with type(server)(server.folder) as closed:
        url = closed.url
    result = explain_install(log=output([*PIP, "--retries=1"], "lib", "-i", url))
    assert [finding.code for finding in result.findings] == ["machine-guessed", "unreachable"]
    assert any(url in skipped.what for skipped in result.skipped)


@pytest.mark.slow
def test_a_log_from_powershell_tells_the_machine(releases, tmp_path):
    releases.wheel("lib", "1.0", WIN, LINUX)
    log = (
        "PS C:\\Users\\me> pip install --upgrade 'lib>=1'\r\n"
        "\x1b[31mERROR: No matching distribution found for lib>=1\x1b[0m\r\n"
        "[notice] A new release of pip is available: 23.2.1 -> 25.0\r\n"
        "[notice] To update, run: C:\\Python312-32\\python.exe -m pip install --upgrade pip\r\n"
    )
    (tmp_path / "log.txt").write_bytes(log.encode("utf-16"))
    answer = report("why", "--log", "log.txt")
    assert answer["codes"] == ["machine-guessed", "needs-64-bit"]
    assert answer["target"] == {"platform": "win32", "python": "3.12", "pip": "23.2.1"}
    _, finding = report("why", "--target", "win_amd64", input=log)["findings"]
    assert finding["code"] == "log-unexplained"
    assert "Python 3.12 on 32-bit Windows" in finding["message"]


def test_a_wheel_that_pip_rejected(releases):
    releases.wheel("lib", "1.0", WIN, "cp311-cp311-win_amd64")
    log = "ERROR: lib-1.0-cp311-cp311-win_amd64.whl is not a supported wheel on this platform."
    result = explain_install(log=log, target="win_amd64", python="3.12")
    assert [finding.code for finding in result.findings] == ["python-too-new"]
    assert result.details["packages"][0]["file"] == f"lib-1.0-{WIN}.whl"
    outcome = "Judging by the index alone, it installs for Python 3.12 on Windows x64: lib 1.0."
    assert result.details["outcome"] == outcome


@pytest.mark.parametrize(
    ("log", "requirements", "python", "platform"),
    [
        (
            "Collecting annoy\n  creating build\\lib.win-amd64-cpython-313\\annoy\n"
            "  error: Microsoft Visual C++ 14.0 or greater is required.\n"
            "  ERROR: Failed building wheel for annoy",
            ["annoy"],
            "3.13",
            "win_amd64",
        ),
        (
            "#7 1.2 $ python3.9 -m pip install -f https://example.org/x -q 'a[b]==1.0' c && true",
            ["a[b]==1.0", "c"],
            "3.9",
            None,
        ),
        (
            "error: Distribution `torch==2.5.1 @ registry+https://example.org` can't be installed\n"
            "hint: You're on macOS (`macosx_14_0_x86_64`), but `torch` (v2.5.1) only has wheels",
            ["torch==2.5.1"],
            None,
            "macosx_14_0_x86_64",
        ),
    ],
)
def test_the_request_and_machine_are_read_from_a_log(log, requirements, python, platform):
    logged = read_log(log)
    assert logged.requirements == requirements
    assert (logged.python, logged.platform) == (python, platform)
