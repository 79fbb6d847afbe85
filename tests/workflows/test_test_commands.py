"""Test commands as people write them, on the real targets."""

from pathlib import Path

import pytest
from sample_projects import write_files

from portwright import build_wheels

pytestmark = pytest.mark.wine

FILES = {
    "setup.py": "from setuptools import setup\n"
    "setup(name='demo', version='1', packages=['demo', 'demo.tests'])",
    "demo/__init__.py": "",
    "demo/tests/__init__.py": "",
    "demo/tests/test_inner.py": "def test_inner(): pass",
    "needs.txt": "six",
    "checks/where.py": """
        import os, sys, zipfile
        import demo, six, helper
        assert os.listdir("..") == ["checks"] and os.path.isfile(os.environ["MADE"])
        assert [os.environ[name] for name in "ABC"] == ["1", "1 2", "3"], os.environ
        assert zipfile.is_zipfile(sys.argv[1]) and sys.argv[2:] == ["1", "2", "a && b"]
    """,
    "tools/helper.py": "",
    "tools/run.sh": """
        set -e
        cd "$1/tools"
        export SEEN=$(python -c "import sys; print(sys.platform)")
        python -c "import demo, os, sys; assert os.environ['SEEN'] == sys.platform" > out.txt
        python -c "import os; assert os.path.isfile('out.txt') and id(object()) > 2**32"
    """,
}


def build(target, **settings):
    project = write_files(Path("p"), FILES)
    return build_wheels(project, settings={"targets": [target], "allow-pure": True, **settings})


@pytest.mark.parametrize("target", ["win_amd64", "linux_x86_64"])
def test_the_syntax_of_both_shells_works_on_each_target(target):
    settings = {
        "before-test": ["pip install -r {project}/needs.txt", "python -V > made.txt"],
        "test-sources": ["checks"],
        "test-environment": {"MADE": "{package}/made.txt"},
        "test-command": [
            "export A=1 PYTHONPATH={project}/absent:{project}/tools; set B=%A% 2",
            'cd /d checks && C=3 python where.py {wheel} $B "a && b"',
            "bash {project}/tools/run.sh {project}",
        ],
    }
    result = build(target, **settings)
    assert (result.findings, result.skipped, result.artifacts[0].tested) == ((), (), True)


def test_a_failure_that_a_script_hides_from_windows_is_seen():
    result = build("win_amd64", **{"test-command": "sh -c 'python -c \"exit(3)\" | cat'"})
    assert not result.artifacts[0].tested
    assert "ended with exit code 3" in result.skipped[0].reason


@pytest.mark.parametrize(
    ("command", "reason"),
    [("cd tools && echo ok", "starts no tests"), ("grep -q six needs.txt", "started neither")],
)
def test_a_command_that_never_uses_the_wheel_verifies_nothing(command, reason):
    result = build("linux_x86_64", **{"test-command": command})
    assert not result.artifacts[0].tested
    assert reason in result.skipped[0].reason


@pytest.mark.parametrize("target", ["win_amd64", "linux_x86_64"])
def test_tests_in_an_environment_of_their_own_verify_nothing(target):
    # As under tox: the target's Python starts another, which has the source and not the wheel.
    other = "import subprocess, sys; subprocess.check_call([sys.executable, '-Sc', 'import demo'])"
    settings = {"test-sources": ["tools"], "test-environment": {"PYTHONPATH": "{project}"}}
    result = build(target, **settings, **{"test-command": f'python -c "{other}"'})
    assert (result.exit_code, result.artifacts[0].tested) == (0, False)
    assert "never imported the installed wheel" in result.skipped[0].reason


def test_this_machines_pytest_is_not_used(monkeypatch):
    runner = write_files(Path("bin"), {"pytest": "#!/bin/sh\necho 1 passed in 0.1s"}) / "pytest"
    runner.chmod(0o755)
    monkeypatch.setenv("PATH", str(runner.parent.absolute()), prepend=":")
    (finding,) = build("linux_x86_64", **{"test-command": "pytest"}).findings
    assert finding.code == "command-not-found"


def test_tests_inside_the_package_need_pyargs():
    settings = {"test-requires": ["pytest"], "test-command": "pytest {project}/demo/tests"}
    (finding,) = build("linux_x86_64", **settings).findings
    assert "`pytest --pyargs demo`" in finding.hint
