"""Names that are not ASCII, in a locale that is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from run_cli import report
from sample_projects import c_project, make_tar, write_files

from portwright.host.settings import SettingsStack

ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.mark.slow
def test_names_in_arguments_and_archives():
    files = {
        "demo/pyproject.toml": '[project]\nname = "demo"',
        "demo/日本.c": "#include <unistd.h>",
    }
    make_tar(Path("é/demo-1.0.tar.gz"), files)
    answer = report("check", "é/demo-1.0.tar.gz", env=os.environ | ASCII)
    assert [finding["path"] for finding in answer["findings"]] == ["日本.c"]


@pytest.mark.slow
def test_a_name_in_a_settings_file():
    patch = "--- /dev/null\n+++ b/a.c\n@@ -0,0 +1 @@\n+new\n"
    write_files(
        Path(), {"setup.py": "", "portwright.toml": 'patches = ["é.diff"]', "é.diff": patch}
    )
    answer = report("plan", "--offline", env=os.environ | ASCII)
    assert (answer["codes"], len(answer["jobs"])) == ([], 1)


@pytest.mark.slow
def test_the_api_blames_the_locale_and_not_the_archive():
    make_tar(Path("demo-1.0.tar.gz"), {"demo/setup.py": "", "demo/日本.c": ""})
    code = "import portwright; print(portwright.plan_builds('demo-1.0.tar.gz').findings)"
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | ASCII)
    assert b"bad-encoding" in output and b"-X utf8" in output


def test_values_typed_in_latin_1_keep_their_meaning(monkeypatch):
    monkeypatch.setenv("PORTWRIGHT_LOCALE_ENCODING", "iso8859-1")
    typed = os.fsdecode("café".encode("latin-1"))
    options = {"environment": {"A": typed, "B": "日本"}, "test-command": f"echo {typed}"}
    settings = SettingsStack(options, None).resolve()
    assert (settings.environment, settings.test_command) == (
        {"A": "café", "B": "日本"},
        "echo café",
    )


@pytest.mark.wine
def test_a_whole_build():
    test = "import demo, os; assert os.environ['WORD'] == 'caf' + chr(233)"
    c_project(Path("é"), files={"日本.txt": "", "tést.py": test})
    env = os.environ | ASCII | {"WORD": "café"}
    answer = report("build", "./é", "-o", "ü", "--test-command", "python tést.py", env=env)
    assert (answer["exit"], answer["artifacts"][0]["tested"]) == (0, True)
    assert len(list(Path("ü").glob("*.whl"))) == 1
