from dataclasses import fields

import pytest
from sample_projects import write_files

from portwright import Failure
from portwright.host.setting_values import PARSERS
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.model.settings import Settings


def resolve(options=None, name="demo", project=None):
    return SettingsStack(options, SettingsFile.of_current_folder()).resolve(name, project)


def test_every_setting_has_a_parser():
    names = {field.name.replace("_", "-") for field in fields(Settings)}
    assert names - {"given", "why-untested"} == PARSERS.keys()


def test_format_1_reads_whole(tmp_path):
    text = """
        format = 1
        targets = ["win_amd64"]
        pythons = ["3.11", "cp314t"]
        libraries = ["yaml"]
        build-tools = ["nasm"]
        build-requires = ["cython<4"]
        dialect = "msvc"
        allow-pure = true
        external-dlls = ["nvcuda.dll"]
        test-requires = ["pytest"]
        test-command = "pytest tests"
        vc-redist = true
        timeout = 90
        environment = { JOBS = 2 }
        config-settings = { cmake.define.FAST = true, setup-args = ["-Da=1", "-Db=2"] }

        [package.De_Mo]
        patches = ["fix.patch"]
    """
    write_files(tmp_path, {"portwright.toml": text})
    assert resolve(name="de-mo") == Settings(
        targets=("win_amd64",),
        pythons=("3.11", "3.14t"),
        libraries=("yaml",),
        build_tools=("nasm",),
        build_requires=("cython<4",),
        patches=(tmp_path / "fix.patch",),
        environment={"JOBS": "2"},
        config_settings={"cmake.define.FAST": "true", "setup-args": ["-Da=1", "-Db=2"]},
        dialect="msvc",
        allow_pure=True,
        external_dlls=("nvcuda.dll",),
        test_requires=("pytest",),
        test_command="pytest tests",
        vc_redist=True,
        timeout=90,
    )


def test_options_beat_variables_which_beat_files(tmp_path, monkeypatch):
    own = (
        '[tool.portwright]\ntimeout = 1\nallow-pure = true\nenvironment = { A = "own", B = "own" }'
    )
    write_files(tmp_path, {"p/pyproject.toml": own, "portwright.toml": "timeout = 2"})
    assert resolve(project=tmp_path / "p").timeout == 2
    monkeypatch.setenv("PORTWRIGHT_TIMEOUT", "3")
    monkeypatch.setenv("PORTWRIGHT_ENVIRONMENT", "B='two words'")
    assert resolve(project=tmp_path / "p").timeout == 3
    settings = resolve({"timeout": 4}, project=tmp_path / "p")
    assert (settings.timeout, settings.allow_pure) == (4, True)
    assert settings.environment == {"A": "own", "B": "two words"}


def test_a_projects_settings_stay_its_own(tmp_path):
    text = '[tool.portwright]\ntest-command = "mine"\npackage.other.libraries = ["zlib"]'
    write_files(tmp_path, {"pyproject.toml": text})
    assert resolve(name="other") == Settings(libraries=("zlib",))
    assert resolve(project=tmp_path).test_command == "mine"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "portwright.toml").write_bytes('test-command = "é"\r\n'.encode(encoding))
    assert resolve().test_command == "é"


@pytest.mark.parametrize(
    ("content", "code", "mention"),
    [
        (b'librarys = ["x"]', "unknown-setting", "Did you mean libraries?"),
        (b'test_command = "x"', "unknown-setting", "Did you mean test-command?"),
        (b"pythons = [3.10]", "bad-setting", "list of strings"),
        (b'pythons = ["3.4"]', "unknown-python", "3.10"),
        (b'targets = ["amiga"]', "unknown-target", "win_amd64"),
        (b"timeout = -1", "bad-setting", "seconds"),
        (b'test-command = "echo \'x"', "bad-setting", "quotation"),
        (b'test-requires = ["a b"]', "bad-setting", "'a b'"),
        (b"package = 1", "bad-setting", "table"),
        (b"format = 2", "settings-format", "Upgrade"),
        (b"\n[x", "bad-toml", "TOML"),
        (b"\n# caf\xe9", "bad-encoding", "line 2"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, content, code, mention):
    (tmp_path / "portwright.toml").write_bytes(content)
    with pytest.raises(Failure) as caught:
        resolve()
    finding = caught.value.finding
    assert finding.code == code
    assert mention in finding.message + finding.hint


def test_a_format_in_quotes_is_not_taken_for_a_later_one(tmp_path):
    (tmp_path / "portwright.toml").write_text('format = "1"')
    with pytest.raises(Failure) as caught:
        SettingsFile.find(tmp_path)
    assert caught.value.finding.hint == "Write format = 1, with no quotes."
