"""Auditing and repairing wheels for musl, on a machine with glibc."""

import pytest
from sample_projects import make_wheel, members, write_files
from tiny_binaries import contents, runpath

from portwright import audit_files, repair_wheel
from portwright.audit.reader import read_package
from portwright.audit.simulation import LoadSimulation
from portwright.formats.wheel import ZIP_EPOCH, read_wheel
from portwright.model.platform import Platform
from portwright.model.settings import Settings
from portwright.repair.bundle import bundle
from portwright.workflows.shared.repair_plan import plan_wheel_repair

pytestmark = pytest.mark.compiled
MUSL = "musllinux_1_2_x86_64"
GLIBC = "manylinux_2_28_x86_64"


def libc(linux, tag, arch="x86_64"):
    name = f"libc.musl-{arch}.so.1" if "musl" in tag else "libc.so.6"
    return linux.library(name, ["puts"], arch=arch)


def wheel_of(folder, tag, files, python="cp312"):
    return make_wheel(folder, tag=f"{python}-{python}-{tag}", files=contents(files))


def errors(report):
    return [finding.code for finding in report.findings if finding.severity == "error"]


def with_two_copies(linux, folder, arch):
    """Write a library for glibc and one for musl, and return a module for musl that needs it."""
    for tag in (GLIBC, MUSL):
        a = linux.library("liba.so.1", ["f"], libc(linux, tag, arch), arch=arch)
        write_files(folder / tag, {"liba.so.1": a.bytes})
    return linux.module(a, libc(linux, MUSL, arch), calls=["f"], arch=arch)


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_repair_bundles_only_a_library_for_musl(linux, tmp_path, arch):
    tag = f"musllinux_1_2_{arch}"
    wheel = wheel_of(tmp_path, tag, {"demo/m.so": with_two_copies(linux, tmp_path, arch)})
    refused = repair_wheel(wheel, add_paths=[GLIBC])
    assert (errors(refused), refused.artifacts) == (["missing-library"], ())
    result = repair_wheel(wheel, add_paths=[GLIBC, MUSL])
    assert result.findings == ()
    assert result.details["bundled"] == [str(tmp_path / MUSL / "liba.so.1")]
    assert result.artifacts[0].path.name == wheel.name


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_a_new_wheel_is_bundled_and_tagged_for_musl(linux, tmp_path, arch):
    module = with_two_copies(linux, tmp_path, arch)
    path = wheel_of(tmp_path, f"linux_{arch}", {"demo/m.so": module})
    simulation = LoadSimulation(read_package(path), Settings())
    plan = plan_wheel_repair(simulation, [tmp_path / GLIBC, tmp_path / MUSL], ambient=False)
    platform = Platform("Linux", arch, "musl", (1, 2))
    (tmp_path / "scratch").mkdir()
    wheel, _ = bundle(
        read_wheel(path), plan, tmp_path / "scratch", epoch=ZIP_EPOCH, log=print, platform=platform
    )
    assert wheel.path.name.endswith(f"-musllinux_1_2_{arch}.whl")
    assert len([name for name in members(wheel.path) if name.startswith("demo.libs/lib")]) == 1
    assert audit_files(wheel.path).findings == ()


def test_this_machines_own_library_is_not_bundled_for_a_module_that_links_no_libc(linux, tmp_path):
    module = linux.module(linux.library("libgcc_s.so.1", ["f"]))
    result = repair_wheel(wheel_of(tmp_path, MUSL, {"demo/m.so": module}))
    assert (errors(result), result.artifacts) == (["missing-library"], ())


@pytest.mark.parametrize(("tag", "other"), [(MUSL, GLIBC), (GLIBC, MUSL)])
def test_a_binary_for_the_other_c_library_is_an_error(linux, tmp_path, tag, other):
    own, foreign = libc(linux, tag), libc(linux, other)
    a = linux.library("liba.so", ["f"], foreign)
    good = linux.module(own)
    cases = {
        "module": {"demo/m.so": linux.module(foreign)},
        "bundled": {"demo/m.so": linux.module(a, own, runpath("$ORIGIN")), "demo/liba.so": a},
        "for-ctypes": {"demo/m.so": good, "demo/liba.so": a},
    }
    for name, files in cases.items():
        assert "wrong-architecture" in errors(audit_files(wheel_of(tmp_path / name, tag, files)))
    spare = {"demo/own/liba.so": linux.library("liba.so", ["f"], own), "demo/other/liba.so": a}
    assert errors(audit_files(wheel_of(tmp_path, tag, spare))) == []


@pytest.mark.parametrize(
    ("tag", "python", "suffix", "expected"),
    [
        (MUSL, "312", "musl", []),
        (MUSL, "312", "gnu", ["wrong-python"]),
        (MUSL, "310", "gnu", []),
        (GLIBC, "312", "musl", ["wrong-python"]),
    ],
)
def test_a_modules_suffix_must_name_the_c_library(linux, tmp_path, tag, python, suffix, expected):
    files = {f"demo/m.cpython-{python}-x86_64-linux-{suffix}.so": linux.module(libc(linux, tag))}
    assert errors(audit_files(wheel_of(tmp_path, tag, files, f"cp{python}"))) == expected
