import re
import subprocess
import sys
import zipfile

import pytest
from run_cli import report
from sample_projects import make_wheel, make_zip, members, write_files
from tiny_binaries import contents

from portwright import Failure, repair_wheel, verify_wheel

pytestmark = pytest.mark.compiled
WINDOWS = "cp312-cp312-win_amd64"


def libraries(result):
    names = (
        name.rpartition("/")[2]
        for name in members(result.artifacts[0].path)
        if re.search(r"-[0-9a-f]{8,}\.", name)
    )
    return sorted(re.sub(r"-[0-9a-f]{8,}", "-HASH", name) for name in names)


@pytest.mark.wine
def test_a_windows_wheel_gets_its_dlls_under_new_names_and_then_imports(windows, tmp_path):
    b = windows.library("b.dll", ["g"])
    a = windows.library("a.dll", ["e"], b, calls=["g"])
    own = windows.library("own.dll", ["f"], a, calls=["e"])
    files = {
        "demo/__init__.py": "",
        "demo/own.dll": own,
        "demo/m.pyd": windows.module(own, calls=["f"]),
    }
    wheel = make_wheel(tmp_path, tag=WINDOWS, files=contents(files))
    before = wheel.read_bytes()
    write_files(tmp_path / "arm", {"a.dll": windows.library("a.dll", ["e"], arch="aarch64").bytes})
    write_files(tmp_path / "x:64", {"A.dll": a.bytes, "b.dll": b.bytes})
    result = repair_wheel(wheel, add_paths=["arm", "x:64"])
    assert (result.findings, libraries(result)) == ((), ["a-HASH.dll", "b-HASH.dll"])
    assert wheel.read_bytes() == before
    # Only the wheel's own DLL needs them, so they are found wherever that is.
    assert not [
        name for name in members(result.artifacts[0].path) if ".libs/" in name and ".dll" in name
    ]
    assert verify_wheel(result.artifacts[0].path).artifacts[0].tested
    again = repair_wheel(wheel, add_paths=["x:64"], out="again")
    assert again.artifacts[0].path.read_bytes() == result.artifacts[0].path.read_bytes()


@pytest.mark.parametrize(
    ("name", "codes", "exit_code"),
    [
        ("nvcuda.dll", ["needs-gpu-driver"], 0),
        ("uxtheme.dll", [], 0),
        ("ucrtbased.dll", ["debug-runtime"], 1),
    ],
)
def test_drivers_and_system_and_debug_libraries_are_never_bundled(
    windows, tmp_path, name, codes, exit_code
):
    forbidden = windows.library(name, ["g"])
    a = windows.library("a.dll", ["f"], forbidden, calls=["g"])
    files = {"demo/__init__.py": "", "demo/m.pyd": windows.module(a, calls=["f"]).bytes}
    write_files(tmp_path / "libs", {"a.dll": a.bytes, name: forbidden.bytes})
    answer = report("repair", make_wheel(tmp_path, tag=WINDOWS, files=files), "--add-path", "libs")
    assert (answer["codes"], answer["exit"]) == (codes, exit_code)
    delivered = [member for wheel in tmp_path.glob("wheelhouse/*") for member in members(wheel)]
    assert len([member for member in delivered if member.endswith(".dll")]) == (not exit_code)


def test_a_linux_wheel_gets_its_libraries_and_a_manylinux_tag(linux, tmp_path):
    b = linux.library("libb.so.1", ["g"], linux.libc, calls=["getpid"])
    a = linux.library("liba.so.1", ["f"], b, calls=["g"])
    driver = linux.library("libcuda.so.1", ["h"])
    files = {
        "demo/__init__.py": "",
        "demo/m.so": linux.module(a, linux.libc, calls=["f", "getpid"]),
        "demo/gpu.so": linux.module(driver, name="gpu", calls=["h"]),
    }
    write_files(
        tmp_path / "libs", contents({"liba.so.1": a, "libb.so.1": b, "libcuda.so.1": driver})
    )
    result = repair_wheel(
        make_wheel(tmp_path, tag="cp311-abi3-linux_x86_64", files=contents(files)),
        add_paths=["libs"],
    )
    assert [finding.code for finding in result.findings] == ["needs-gpu-driver"]
    assert libraries(result) == ["liba-HASH.so.1", "libb-HASH.so.1"]
    assert "manylinux" in result.artifacts[0].path.name
    with zipfile.ZipFile(result.artifacts[0].path) as zip_:
        zip_.extractall("site")
    subprocess.check_call([sys.executable, "-c", "import demo.m"], cwd="site")


def test_a_tag_that_no_longer_holds_is_dropped(linux, tmp_path):
    libc = linux.library("libc.so.6", ["getpid"], version="GLIBC_2.28")
    old, new = (linux.library("liba.so.1", [name], libc, calls=["getpid"]) for name in ("e", "f"))
    write_files(tmp_path, {"old/liba.so.1": old.bytes, "new/liba.so.1": new.bytes})
    files = {"m.so": linux.module(new, libc, calls=["f", "getpid"]).bytes}
    wheel = make_wheel(tmp_path, tag="cp311-abi3-manylinux_2_17_x86_64", files=files)
    result = repair_wheel(wheel, add_paths=["old", "new"])
    assert [finding.code for finding in result.findings] == ["retagged"]
    assert result.artifacts[0].path.name == "demo-1.0-cp311-abi3-manylinux_2_28_x86_64.whl"
    assert result.details["bundled"] == [str(tmp_path / "new/liba.so.1")]


def test_a_spare_binary_for_another_machine_does_not_stop_it(windows, tmp_path):
    a, spare = windows.library("a.dll", ["f"]), windows.library("x.dll", ["f"], arch="i686")
    files = {
        "demo/__init__.py": "",
        "demo/m.pyd": windows.module(a, calls=["f"]),
        "demo/x.dll": spare,
    }
    result = repair_wheel(
        make_wheel(tmp_path, tag=WINDOWS, files=contents(files)), add_paths=[a.path.parent]
    )
    assert libraries(result) == ["a-HASH.dll"]
    assert members(result.artifacts[0].path)["demo/x.dll"] == spare.bytes


def test_what_cannot_be_found_is_all_named_and_nothing_is_delivered(windows, tmp_path):
    module = windows.module(
        windows.library("a.dll", ["f"]), windows.library("b.dll", ["g"]), calls=["f", "g"]
    )
    result = repair_wheel(make_wheel(tmp_path, tag=WINDOWS, files={"m.pyd": module.bytes}))
    assert [finding.chain[-1] for finding in result.findings] == ["a.dll", "b.dll"]
    assert all("No suitable copy" in f.hint and not f.remedy for f in result.findings)
    assert (result.exit_code, result.artifacts) == (1, ())
    assert not (tmp_path / "wheelhouse").exists()


def test_the_original_is_never_replaced_nor_its_changes_hidden(tmp_path):
    wheel = make_wheel(tmp_path / "wheelhouse")
    with pytest.raises(Failure, match="take the place of"):
        repair_wheel(wheel)
    make_zip(wheel, {**members(wheel), "demo.py": "changed"})
    assert [finding.code for finding in repair_wheel(wheel, out="out").findings] == ["bad-record"]
