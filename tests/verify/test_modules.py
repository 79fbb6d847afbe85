"""Whose a missing module is decides between failed and not verified."""

import pytest
from sample_projects import make_wheel, write_files

from portwright.formats.wheel import read_wheel
from portwright.verify.modules import is_stray, namespace_modules, owner_of


@pytest.mark.parametrize(
    ("absent", "owner"),
    [
        ("demo.sub", "project"),
        ("space.demo.sub", "project"),
        ("_demo_fast", "project"),
        ("helper", "project"),  # in the source, and not packaged
        ("speedups", "project"),
        ("numpy.gone", "dependency"),
        ("space.other", "undeclared"),
        ("requests", "undeclared"),
        ("_cffi_backend", "undeclared"),
        ("yaml", "undeclared"),  # the source has demo/yaml.py
        ("mock", "undeclared"),  # and tests/mock.py
    ],
)
def test_owners(tmp_path, absent, owner):
    installed = {"demo/__init__.py": "", "space/demo/__init__.py": ""}
    wheel = read_wheel(make_wheel(tmp_path, files=installed))
    site = write_files(tmp_path / "site", {**installed, "numpy/__init__.py": ""})
    names = ["helper.py", "src/speedups.c", "demo/__init__.py", "demo/yaml.py", "tests/mock.py"]
    source = write_files(tmp_path / "source", dict.fromkeys(names, ""))
    write_files(source, {"src/speedups.c": "PyInit_speedups()", "src/requests.c": "int f();"})
    assert owner_of(absent, wheel, site, source) == owner


def test_a_package_is_stray_only_beside_a_real_one(tmp_path):
    both = read_wheel(make_wheel(tmp_path, files={"demo.py": "", "tools/__init__.py": ""}))
    alone = read_wheel(make_wheel(tmp_path, "other", files={"tools/__init__.py": ""}))
    assert is_stray("tools", both)
    assert not is_stray("demo", both)
    assert not is_stray("tools", alone)


def test_the_public_modules_of_a_namespace_are_listed(tmp_path):
    names = ["space/api.py", "space/_own.py", "space/setup.py", "demo/__init__.py", "demo/a.py"]
    wheel = read_wheel(make_wheel(tmp_path, files=dict.fromkeys([*names, "scripts/x.py"], "")))
    assert namespace_modules(wheel) == ["space.api"]
