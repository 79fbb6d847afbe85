import pytest

from portwright import Failure
from portwright.runners import wine_install
from portwright.runners.wine_install import find_wine, install_hint


@pytest.mark.parametrize(
    ("release", "command"),
    [
        ({"ID": "fedora"}, "dnf install wine"),
        ({"ID": "manjaro", "ID_LIKE": "arch"}, "pacman -S wine"),
        ({"ID": "opensuse-leap", "ID_LIKE": "suse opensuse"}, "zypper install wine"),
        ({"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, "epel-release"),
        ({}, "package manager"),
    ],
)
def test_each_distribution_gets_its_command(release, command):
    assert command in install_hint(release)


def test_without_apt_the_error_says_how_to_install(host, tmp_path, monkeypatch):
    monkeypatch.delenv("PORTWRIGHT_WINE", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(wine_install, "_DEBIAN_FOLDER", tmp_path)
    with pytest.raises(Failure, match="only on Debian") as caught:
        find_wine(host)
    assert "Install it with" in caught.value.finding.hint


def test_a_setting_that_names_no_wine_is_refused(host, monkeypatch):
    monkeypatch.setenv("PORTWRIGHT_WINE", "true")
    with pytest.raises(Failure, match="PORTWRIGHT_WINE is 'true'"):
        find_wine(host)
