"""Which of Portwright's own dependencies each machine gets."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement
from sample_projects import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = list(map(Requirement, PROJECT["dependencies"]))
NATIVE = {"conda-package-streaming", "isal", "patchelf", "tree-sitter"}


def installed(**environment):
    return {r.name for r in REQUIREMENTS if not r.marker or r.marker.evaluate(environment)}


def test_no_marker_matches_substrings():
    assert [str(r) for r in REQUIREMENTS if re.search(r"\bin\b", str(r.marker))] == []


@pytest.mark.parametrize(
    ("system", "machine", "expected"),
    [
        ("linux", "x86_64", NATIVE),
        ("linux", "aarch64", NATIVE),
        ("darwin", "arm64", NATIVE - {"patchelf"}),
        ("win32", "AMD64", {"conda-package-streaming"}),
        ("win32", "ARM64", {"conda-package-streaming", "tree-sitter"}),
        ("win32", "x86", set()),
        ("linux", "arm", set()),
        ("linux", "", set()),
        ("linux", "ppc64le", set()),
    ],
)
def test_native_dependencies_are_required_only_where_they_have_wheels(system, machine, expected):
    assert installed(sys_platform=system, platform_machine=machine) & NATIVE == expected


@pytest.mark.parametrize(("version", "needed"), [("3.11.2", True), ("3.11.5", False)])
def test_an_old_python_gets_the_backport_of_tarfile(version, needed):
    assert ("backports.tarfile" in installed(python_full_version=version)) == needed
