import pytest
from packaging.markers import default_environment
from packaging.tags import parse_tag

from portwright import Failure
from portwright.model.target import PYTHONS, Python, Target
from portwright.pythons.availability import full_version


@pytest.mark.parametrize(
    ("text", "abi"),
    [("3.10", "cp310"), ("cp312", "cp312"), ("3.14t", "cp314t"), ("CP313t", "cp313t")],
)
def test_spellings_of_a_python(text, abi):
    assert Python.parse(text).abi == abi


@pytest.mark.parametrize("text", ["3.9", "3.1", "3.12t", "2.7", "", "python"])
def test_unknown_python_lists_the_known(text):
    with pytest.raises(Failure) as caught:
        Python.parse(text)
    assert "3.14t" in caught.value.finding.hint


@pytest.mark.parametrize(
    ("tag", "python", "fits"),
    [
        ("cp310-abi3-win_amd64", "3.14", True),
        ("cp310-abi3-win_amd64", "3.14t", False),
        ("cp312-abi3-win_amd64", "3.11", False),
        ("cp314-cp314-win_amd64", "3.14t", False),
        ("py3-none-win_amd64", "3.14t", True),
        ("py2.py3-none-any", "3.10", True),
        ("cp312-cp312-win32", "3.12", False),
        ("cp312-cp312-manylinux_2_17_x86_64", "3.12", False),
    ],
)
def test_which_wheels_fit(tag, python, fits):
    assert Target("win_amd64", Python.parse(python)).accepts(parse_tag(tag)) is fits


def test_no_marker_is_left_to_the_host():
    assert Target("win_amd64", Python(12)).markers("3.12.1").keys() == default_environment().keys()


@pytest.mark.parametrize("python", PYTHONS, ids=str)
def test_every_python_is_pinned(python):
    assert full_version(Target("win_amd64", python)).startswith(f"{python.version}.")
