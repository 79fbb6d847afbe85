"""Requests that can't be used end with one clear message and exit code 2."""

import socket

import pytest
from run_cli import portwright, report
from sample_projects import commit_all, make_tar, make_wheel, write_files

CASES = [
    ("build", "no-project"),
    ("build ./missing", "no-project"),
    ("build missing-1.0.tar.gz", "no-project"),
    ("build unpublished", "no-project"),
    ("build broken", "bad-toml"),
    ("build no-requires", "bad-pyproject"),
    ("build misspelt", "unknown-setting"),
    ("build escaping-1.0.tar.gz", "unsafe-archive"),
    ("build junk-1.0.tar.gz", "bad-archive"),
    ("build git+file:///nowhere", "git-failed"),
    ("build git+fine@no-such-tag", "git-failed"),
    ("build git+http://[bad", "bad-address"),
    ("build fine --find-links file://other/x", "bad-address"),
    ("build fine --test-command a|b", "bad-setting"),
    ("build fine --target solaris", "unknown-target"),
    ("build fine --python 2.7", "unknown-python"),
    ("build fine --python 3.10", "unsupported-python"),
    ("build fine --patch missing.patch", "missing-file"),
    ("build fine --config missing.toml", "missing-file"),
    ("build fine --env NOVALUE", "bad-setting"),
    ("build fine --out junk-1.0.tar.gz", "file-error"),
    ("build fine --offline", "offline"),
    ("build --frobnicate", "usage"),
    ("test missing-1.0-py3-none-any.whl", "missing-file"),
    ("test junk-1.0.tar.gz", "bad-wheel"),
    ("test demo-1.0-cp312-cp312-macosx_14_0_arm64.whl", "wrong-wheel"),
    ("test demo-1.0-cp312-cp312-win_amd64.whl --python 3.13", "wrong-wheel"),
    ("run", "usage"),
    ("run --gdb --target musllinux_x86_64 -- python", "bad-setting"),
    ("cache clear everything", "unknown-kind"),
    ("cache prune --max-size 10", "bad-setting"),
    ("cache clear --max-size 1GB", "usage"),
]


@pytest.fixture(autouse=True)
def inputs(isolated, tmp_path, server, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    monkeypatch.setenv("PORTWRIGHT_CONDA_CHANNEL", server.url)
    files = {
        "fine/pyproject.toml": '[project]\nname = "fine"\nrequires-python = ">=3.11"',
        "broken/pyproject.toml": "[build-system\n",
        "no-requires/pyproject.toml": "[build-system]\n",
        "misspelt/pyproject.toml": '[tool.portwright]\n"\\u001b[2Jpatchs" = []',
        "junk-1.0.tar.gz": "junk",
    }
    commit_all(write_files(tmp_path, files) / "fine")
    make_tar(tmp_path / "escaping-1.0.tar.gz", {"p/setup.py": "", "p/../../x": ""})
    for platform in ("macosx_14_0_arm64", "win_amd64"):
        make_wheel(tmp_path, tag=f"cp312-cp312-{platform}")


@pytest.mark.parametrize(("command", "code"), CASES)
@pytest.mark.slow
def test_bad_input(tmp_path, command, code):
    answer = report(*command.split())
    assert (answer["exit"], answer["codes"], answer["artifacts"]) == (2, [code], [])
    assert answer["findings"][0]["hint"]
    assert not (tmp_path / "wheelhouse").exists()


@pytest.mark.slow
def test_an_unreachable_index_is_not_a_missing_project():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        answer = report("build", "demo", "-i", f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert (answer["exit"], answer["codes"]) == (2, ["unreachable"])


@pytest.mark.slow
def test_text_output_has_cause_and_hint_and_no_escapes():
    result = portwright("build", "misspelt", "./\x1b]0;title\x07")
    assert result.stdout.count("error[") == result.stdout.count("  hint: ") == 2
    assert "\x1b" not in result.stdout + result.stderr
