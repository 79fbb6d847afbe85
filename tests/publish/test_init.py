import json
import resource
import tomllib
from pathlib import Path

import pytest
import yaml
from run_cli import portwright, report
from sample_projects import snapshot, write_files

from portwright import start_project

WORKFLOW = Path(".github/workflows/portwright.yml")
PYPROJECT = """
    [project]
    name = "demo"
    version = "1.0"
    requires-python = ">=3.11"
    optional-dependencies.test = ["hypothesis>=6"]

    [tool.cibuildwheel]
    build = "cp3{10,11,12}-*"
    skip = ["*-musllinux_*", "*-win*"]
    test-command = "pytest -k 'not slow' {package}/tests"
    test-requires = "-r tests.txt"
    test-extras = ["test"]
    environment = 'LEVEL="a b" PATH=$PATH:/opt'
    manylinux-aarch64-image = "manylinux2014"

    [tool.cibuildwheel.linux]
    archs = ["auto", "aarch64"]
    before-all = "yum install zlib-devel"
"""


@pytest.fixture
def project():
    write_files(Path(), {"pyproject.toml": PYPROJECT, "src/kernel.cu": "", "tests.txt": "pytest"})
    return report("init")


def test_cibuildwheels_settings_are_turned_on_and_not_copied(project):
    assert tomllib.loads(Path("portwright.toml").read_text()) == {
        "format": 1,
        "cibuildwheel": True,
        "targets": [
            "win_amd64",
            "manylinux_2_28_x86_64",
            "manylinux_2_17_aarch64",
            "macosx_11_0_arm64",
        ],
        "cuda": ["none", "12.9", "13.0"],
        "guard": True,
    }
    left = [skipped["what"].partition(" for ")[0] for skipped in project["skipped"]]
    assert left == ["cibuildwheel's environment", "cibuildwheel's before-all"]


@pytest.mark.slow
def test_what_is_there_is_kept(project):
    Path("portwright.toml").write_text('pythons = ["3.13"]')
    kept = report("init", "--abi", "msvc")
    assert kept["artifacts"] == [] and "Setting abi" in [each["what"] for each in kept["skipped"]]
    assert Path("portwright.toml").read_text() == 'pythons = ["3.13"]'
    assert len(report("init", "--force", "--install-from", "./vendor/portwright")["artifacts"]) == 2
    assert yaml.safe_load(WORKFLOW.read_text())["env"] == {"INSTALL_FROM": "./vendor/portwright"}


@pytest.mark.slow
def test_the_plan_feeds_the_workflow(project):
    assert len(report("plan")["jobs"]) == 16
    lines = portwright("plan", "--format", "matrix").stdout.splitlines()
    matrix = {name: json.loads(rows) for name, _, rows in (line.partition("=") for line in lines)}
    assert (len(matrix["build"]), len(matrix["windows"])) == (8, 6)
    for name, job in yaml.safe_load(WORKFLOW.read_text())["jobs"].items():
        used = {part.split()[0] for part in json.dumps(job).split("${{ matrix.")[1:]}
        assert used <= matrix.get(name, [{}])[0].keys()
    assert (
        "| demo 1.0 | win\\_amd64 | 3.11 | 12.9 | planned |"
        in portwright("plan", "--format=markdown").stdout
    )


@pytest.mark.slow
def test_macos_is_tested_on_a_mac_and_musl_in_alpine():
    write_files(Path(), {"setup.py": 'setup(name="demo")'})
    targets = ["--target=macosx_arm64", "--target=macosx_x86_64", "--target=musllinux_aarch64"]
    lines = portwright(
        "plan", *targets, "--python=3.12", "--python=3.14t", "--format=matrix"
    ).stdout
    rows = json.loads(lines.partition("\ntest=")[2])
    assert [(row["runner"], row["python"], row["image"]) for row in rows] == [
        *(
            (mac, python, "")
            for mac in ("macos-15", "macos-15-intel")
            for python in ("3.12", "3.14t")
        ),
        ("ubuntu-24.04-arm", "3.12", "python:3.12-alpine"),
    ]


def test_a_workflow_that_github_would_not_read_is_pointed_out():
    write_files(Path(), {".git/HEAD": "", "setup.py": "setup()", "python/setup.py": "setup()"})
    assert "will not run" in start_project("python").details["outcome"]
    assert "will not run" not in start_project(".").details["outcome"]


def test_a_setup_py_limits_the_pythons():
    write_files(Path(), {"setup.py": 'setup(name="demo", python_requires=">=3.13")'})
    report("init")
    assert tomllib.loads(Path("portwright.toml").read_text())["pythons"] == ["3.13", "3.14", "3.15"]


@pytest.mark.parametrize("login", ["me:hunter2", "hunter2"])
def test_a_source_with_a_password_becomes_a_secret(project, login):
    answer = report("init", "--force", "--install-from", f"git+https://{login}@git.invalid/p@v1")
    text = WORKFLOW.read_text()
    assert yaml.safe_load(text)["env"] == {"INSTALL_FROM": "${{ secrets.PORTWRIGHT_SOURCE }}"}
    assert "hunter2" not in text + str(answer) and "env.INSTALL_FROM" not in text
    assert "repository secret PORTWRIGHT_SOURCE" in answer["outcome"]


def test_the_user_git_is_no_password(project):
    report("init", "--force", "--install-from", source := "git+ssh://git@git.invalid/p@v1")
    assert yaml.safe_load(WORKFLOW.read_text())["env"] == {"INSTALL_FROM": source}


@pytest.mark.slow
def test_a_password_in_a_variable_is_not_copied(project, monkeypatch):
    monkeypatch.setenv("PORTWRIGHT_ENVIRONMENT", "DB=postgres://me:hunter2@db.invalid/x")
    answer = report("init", "--force")
    assert answer["exit"] == 0
    assert "hunter2" not in WORKFLOW.read_text() + str(answer)


@pytest.mark.slow
def test_a_write_that_fails_leaves_nothing_half_done(project, monkeypatch):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the limit would cut those files short too
    before = snapshot(Path())
    assert report("init", "--force", preexec_fn=no_room)["codes"] == ["file-error"]
    assert snapshot(Path()) == before
    Path("portwright.toml").unlink()
    assert report("init", preexec_fn=no_room)["codes"] == ["file-error"]
    assert not list(Path().glob("*portwright.toml*"))


@pytest.mark.slow
def test_an_empty_file_is_replaced(project):
    texts = {path: path.read_text() for path in (Path("portwright.toml"), WORKFLOW)}
    write_files(Path(), dict.fromkeys(texts, ""))
    report("init")
    assert {path: path.read_text() for path in texts} == texts
