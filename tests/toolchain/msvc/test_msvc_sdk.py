"""Finding Microsoft's SDK in each tool's layout. Its files are empty here."""

import shutil
from pathlib import Path

import pytest
from run_cli import report
from sample_projects import c_project, write_files

from portwright.model.findings import Failure
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.toolchain.msvc.sdk import find_sdk

X64, ARM64 = PLATFORM_TABLE["win_amd64"], PLATFORM_TABLE["win_arm64"]
KIT = "Windows Kits/10/{}/10.0.26100.0"
# Where each has Visual C++, the Windows SDK's headers and its libraries, and its name for x64.
LAYOUTS = {
    "xwin": ("crt", "sdk/include", "sdk/lib", "x86_64"),
    "winsysroot": ("VC/Tools/MSVC/14.44.17.14", KIT.format("Include"), KIT.format("Lib"), "x86_64"),
    "conda": ("msvc-14.44.35207", "winsdk-10.0.22621.0/include", "winsdk-10.0.22621.0/lib", "x64"),
    "copy": (
        "Microsoft Visual Studio/2022/Community/VC/Tools/MSVC/14.44.35207",
        KIT.format("include"),
        KIT.format("LIB"),
        "x64",
    ),
}


def lay_out(root, visual_cpp, headers, libraries, arch):
    names = [f"{visual_cpp}/include/{name}" for name in ("vcruntime.h", "vector")]
    names += [
        f"{visual_cpp}/lib/{arch}/{n}.lib" for n in ("msvcrt", "msvcprt", "vcruntime", "OLDNAMES")
    ]
    names += [f"{headers}/{n}" for n in ("ucrt/corecrt.h", "um/Windows.h", "shared/winerror.h")]
    names += [f"{libraries}/ucrt/{arch}/ucrt.lib", f"{libraries}/um/{arch}/kernel32.Lib"]
    return write_files(root, dict.fromkeys(names, ""))


@pytest.fixture
def sdk(tmp_path):
    return lay_out(tmp_path / "sdk", *LAYOUTS["xwin"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_found(tmp_path, layout):
    visual_cpp, headers, libraries, arch = LAYOUTS[layout]
    found = find_sdk(lay_out(tmp_path, *LAYOUTS[layout]), X64)
    assert list(found.headers.values()) == [
        tmp_path / visual_cpp / "include",
        *(tmp_path / headers / name for name in ("ucrt", "um", "shared")),
    ]
    assert found.libraries == [
        tmp_path / visual_cpp / "lib" / arch,
        *(tmp_path / libraries / name / arch for name in ("ucrt", "um")),
    ]


def test_the_newest_whole_version_is_chosen(tmp_path):
    for visual_cpp, kit in [("14.9.1", "10.0.9.0"), ("14.38.1", "10.0.19041.0")]:
        folders = (f"Windows Kits/10/{half}/{kit}" for half in ("Include", "Lib"))
        lay_out(tmp_path, f"VC/Tools/MSVC/{visual_cpp}", *folders, "x64")
    version = "#define _VC_CRT_MINOR_VERSION 38\r\n"
    write_files(tmp_path, {"VC/Tools/MSVC/14.38.1/include/crtversion.h": version})
    write_files(tmp_path, {"Windows Kits/10/Include/10.0.99999.0/ucrt/corecrt.h": ""})
    found = find_sdk(tmp_path, X64)
    assert found.compiler_version == "19.38"
    assert found.headers["ucrt"].parent.name == "10.0.19041.0"


@pytest.mark.parametrize(
    ("removed", "named"),
    [
        ("crt", "lacks Visual C++ ("),
        ("sdk", "lacks the Windows SDK ("),
        ("sdk/include/um", "lacks the Windows API's headers (sdk/include/um/windows.h)."),
        ("sdk/lib/ucrt", "lacks the C runtime's libraries (sdk/lib/ucrt/x64/ucrt.lib)."),
    ],
)
def test_a_missing_part_is_named(sdk, removed, named):
    shutil.rmtree(sdk / removed)
    with pytest.raises(Failure) as raised:
        find_sdk(sdk, X64)
    assert raised.value.finding.code == "incomplete-sdk"
    assert named in raised.value.finding.message


def test_the_libraries_of_another_processor_are_not_taken(sdk):
    with pytest.raises(Failure, match=r"For win_arm64, .* the libraries of Visual C") as raised:
        find_sdk(sdk, ARM64)
    assert "xwin --arch aarch64" in raised.value.finding.hint
    lay_out(sdk, *LAYOUTS["xwin"][:3], "aarch64")
    assert {folder.name for folder in find_sdk(sdk, ARM64).libraries} == {"aarch64"}


def test_the_fingerprint_changes_with_any_file(sdk):
    before = find_sdk(sdk, X64).fingerprint()
    assert find_sdk(sdk, X64).fingerprint() == before
    (sdk / "crt/include/vector").write_text("newer")
    assert find_sdk(sdk, X64).fingerprint() != before


@pytest.mark.parametrize("command", ["build", "env"])
@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("--abi msvc", "no-sdk", "needs your copy"),
        ("--abi msvc --sdk absent", "no-sdk", "does not exist"),
        ("--abi msvc --sdk sdk/crt", "no-sdk", "is not a copy"),
        ("--abi msvc --sdk sdk --target win_arm64", "incomplete-sdk", "msvcrt.lib"),
        ("--sdk sdk", "bad-setting", "only with --abi msvc"),
        ("--abi gcc", "bad-setting", '"mingw" or "msvc"'),
    ],
)
@pytest.mark.slow
def test_unusable_options_are_refused_before_any_download(sdk, command, options, code, said):
    source = [c_project(Path("demo"))] if command == "build" else []
    result = report(command, *source, "--offline", *options.split())
    assert (result["exit"], result["codes"]) == (2, [code])
    assert said in result["findings"][0]["message"]


@pytest.mark.slow
def test_a_plan_needs_no_sdk_and_an_unused_one_in_a_variable_is_no_error(sdk, monkeypatch):
    project = c_project(Path("demo"))
    planned = report("plan", project, "--abi=msvc", "--target=win_amd64", "--target=linux_x86_64")
    assert [job["result"] for job in planned["jobs"]] == ["planned", "planned"]
    monkeypatch.setenv("PORTWRIGHT_SDK", str(sdk))
    assert report("plan", project)["exit"] == 0


@pytest.mark.slow
def test_a_cluster_is_refused(sdk):
    from distributed import LocalCluster

    options = ["--abi=msvc", "--sdk", sdk, "--offline", "--scheduler"]
    with LocalCluster(n_workers=0, processes=True, dashboard_address=None) as cluster:
        result = report("build", c_project(Path("demo")), *options, cluster.scheduler_address)
    assert (result["exit"], result["codes"][-1]) == (2, "bad-setting")
    assert "without --scheduler" in result["findings"][-1]["hint"]
