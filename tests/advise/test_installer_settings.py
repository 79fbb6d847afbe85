"""pip's and uv's settings are read by those tools' own rules."""

import sys
from pathlib import Path

import pytest
from sample_projects import write_files

from portwright.advise.installer import installer_variables
from portwright.host.installer_config import read_installer_config


@pytest.fixture(autouse=True)
def machine(isolated, tmp_path, monkeypatch):
    for name in ("PIP_CONFIG_FILE", "UV_NO_CONFIG", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    for name in ("XDG_CONFIG_DIRS", "PROGRAMDATA"):
        monkeypatch.setenv(name, str(tmp_path / "system"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "site"))
    real = Path.is_file  # the files in /etc are this machine's own
    monkeypatch.setattr(Path, "is_file", lambda p: p.parts[1:2] != ("etc",) and real(p))


def default_index(name):
    return f'[[index]]\nurl = "http://{name}.invalid"\ndefault = true\n'


@pytest.mark.parametrize(
    ("platform", "files"),
    [
        ("linux", "system/pip/pip.conf home/.pip/pip.conf user/pip/pip.conf site/pip.conf"),
        ("win32", "system/pip/pip.ini home/pip/pip.ini user/pip/pip.ini site/pip.ini"),
        ("darwin", "home/.pip/pip.conf home/.config/pip/pip.conf site/pip.conf"),
    ],
)
def test_each_of_pips_files_beats_those_before_it(tmp_path, monkeypatch, platform, files):
    monkeypatch.setattr(sys, "platform", platform)
    spellings = ["index-url", "index_url", "--index-url", "pypi-url"]
    for name, key in zip(files.split(), spellings, strict=False):
        write_files(tmp_path, {name: f"[global]\n{key} = {name}"})
        assert read_installer_config().index_url == name


def test_a_chosen_file_of_pips_stands_in_for_the_users(tmp_path, monkeypatch):
    write_files(tmp_path, {"user/pip/pip.conf": "[global]\nno-index = y"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "chosen.conf"))
    assert read_installer_config().no_index
    (tmp_path / "chosen.conf").write_bytes(b"# caf\xe9\n[global]\npre = t")
    assert (read_installer_config().no_index, read_installer_config().pre) == (False, True)


def test_an_empty_value_and_an_options_other_name(tmp_path, monkeypatch):
    text = "[global]\ntimeout = 5\nfind-links = a b\n[install]\nfind-links ="
    write_files(tmp_path, {"user/pip/pip.conf": text})
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "90")
    monkeypatch.setenv("CURL_CA_BUNDLE", "ca.pem")
    config = read_installer_config()
    assert (config.timeout, config.find_links, config.cert) == (90, ("a", "b"), "ca.pem")


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_uvs_lists_add_up_and_its_first_default_wins(tmp_path, monkeypatch, platform):
    own = f'find-links = ["near"]\n{default_index("first")}{default_index("second")}'
    files = {
        "project/uv.toml": f'{own}[pip]\nfind-links = ["pips"]',
        "project/inner/file": "",
        "user/uv/uv.toml": f'find-links = ["mine"]\n{default_index("user")}',
        "system/uv/uv.toml": 'find-links = ["ours"]',
    }
    write_files(tmp_path, files)
    monkeypatch.chdir(tmp_path / "project/inner")
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "given"))
    config = read_installer_config()
    assert config.index_url == "http://first.invalid"
    places = ("given", "project/pips", "project/near", "user/uv/mine", "system/uv/ours")
    assert config.find_links == tuple(str(tmp_path / place) for place in places)


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"UV_NO_CONFIG": "0"}, "system"),
        ({"UV_NO_CONFIG": "1"}, None),
        ({"UV_NO_SYSTEM_CONFIG": "1"}, None),
        ({"UV_NO_CONFIG": "1", "UV_CONFIG_FILE": "chosen.toml"}, "chosen"),
    ],
)
def test_uvs_variables_choose_its_files(tmp_path, monkeypatch, variables, name):
    files = {"system/uv/uv.toml": default_index("system"), "chosen.toml": default_index("chosen")}
    write_files(tmp_path, files)
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert read_installer_config().index_url == (name and f"http://{name}.invalid")


def test_the_installer_gets_the_proxy_and_the_clients_certificate(monkeypatch):
    monkeypatch.setenv("PORTWRIGHT_PROXY", "http://proxy.invalid")
    monkeypatch.setenv("PORTWRIGHT_CLIENT_CERT", "me.pem")
    variables = installer_variables(read_installer_config(), ())
    assert variables["PIP_PROXY"] == "http://proxy.invalid"
    assert variables["PIP_CLIENT_CERT"] == variables["SSL_CLIENT_CERT"] == "me.pem"
