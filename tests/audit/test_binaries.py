"""What the audit says of binaries that were compiled to be faulty, beyond whether they load."""

import json
import struct
import subprocess
import zipfile

import pytest
from conda_package_streaming.transmute import transmute
from run_cli import portwright, report
from sample_projects import make_tar, make_wheel, make_zip, write_files
from tiny_binaries import contents, runpath

from portwright import Access, audit_files

pytestmark = pytest.mark.compiled
WINDOWS, LINUX = "cp312-cp312-win_amd64", "cp312-cp312-manylinux_2_17_x86_64"


@pytest.fixture
def audit(tmp_path):
    def run(files, tag=WINDOWS, requires=(), **options):
        wheel = make_wheel(tmp_path / "wheels", tag=tag, requires=requires, files=contents(files))
        return audit_files(wheel, **{"access": Access(no_index=True), **options})

    return run


def found(result):
    return [(finding.code, finding.severity) for finding in result.findings]


def needs(result):
    return result.details["needs"][0]


def needing(forge, name, function="f", **options):
    return forge.module(forge.library(name, [function], **options), calls=[function])


def test_a_missing_dll_has_its_chain_and_origin(audit, windows):
    inner = windows.library("a.dll", ["f"], windows.library("MSVCP140.dll", ["g"]), calls=["g"])
    files = {"demo-1.0.data/platlib/p/a.dll": inner, "p/m.pyd": windows.module(inner, calls=["f"])}
    (finding,) = audit(files).findings
    assert finding.chain == ("m.pyd", "a.dll", "MSVCP140.dll")
    assert finding.path == "demo-1.0.data/platlib/p/a.dll"
    assert "Visual C++ Redistributable" in finding.message
    for allowed in (
        {"vc-redist": True},
        {"external-dlls": ["msvcp*.dll"]},
        {"ignore": "missing-dll"},
    ):
        result = audit(files, settings=allowed)
        assert not result.findings
        assert needs(result)["libraries"][0]["name"] == "MSVCP140.dll"


@pytest.mark.parametrize("ranges", [True, False])
def test_a_library_of_a_required_wheel_is_not_missing(audit, windows, server, tmp_path, ranges):
    server.ranges = ranges
    server.publish(make_wheel(tmp_path, "outer", requires=["inner; os_name == 'nt'"]))
    padding = {f"inner/{n}.txt": "" for n in range(3000)}  # more than one ranged read
    server.publish(
        make_wheel(tmp_path, "inner", tag=WINDOWS, files={"inner/core.dll": "", **padding})
    )
    files, access = {"m.pyd": needing(windows, "core.dll")}, Access(index_url=server.url)
    result = audit(files, requires=["outer"], access=access)
    assert not result.findings
    assert needs(result)["libraries"] == [
        {"name": "core.dll", "from": "inner 1.0, which it requires"}
    ]
    assert found(audit(files, requires=["outer; extra == 'x'"], access=access)) == [
        ("missing-dll", "error")
    ]


def test_an_index_that_is_down_is_said_to_be(audit, windows, server):
    server.faults += [403]
    result = audit(
        {"m.pyd": needing(windows, "core.dll")},
        requires=["inner"],
        access=Access(index_url=server.url),
    )
    assert found(result) == [("missing-dll", "error")]
    assert "403" in result.skipped[0].reason


def test_the_tag_is_held_against_the_binaries(audit, windows, linux):
    module, arm = windows.module(), windows.library("x.dll", ["f"], arch="aarch64")
    musl = linux.module(linux.library("libc.musl-x86_64.so.1", ["getpid"]), calls=["getpid"])
    assert found(audit({"m.pyd": module, "arm/x.dll": arm})) == [("wrong-architecture", "warning")]
    assert found(audit({"x.dll": arm})) == [("wrong-architecture", "error")]
    assert found(audit({"m.so": linux.module()})) == [("wrong-architecture", "error")]
    assert found(audit({"m.so": musl}, LINUX)) == [("wrong-architecture", "error")]
    assert not found(audit({"m.so": musl}, "cp312-cp312-musllinux_1_2_x86_64"))
    assert found(audit({"x.dll": arm}, "py3-none-any")) == [("native-in-any", "error")]
    assert found(audit({"t.exe": windows.program()}, "py3-none-any")) == [
        ("native-in-any", "warning")
    ]
    assert found(audit({"m.cp311-win_amd64.pyd": module})) == [("wrong-python", "error")]
    assert found(audit({"m.pyd": module}, "py3-none-win_amd64")) == [("wrong-python", "error")]
    assert found(audit({"m.pyd": module}, "cp313-cp313t-win_amd64")) == [("wrong-python", "error")]


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"python": "python3.dll", "calls": ["PyLong_FromLong"]}, None),
        ({"python": "python3.dll", "calls": ["PyType_GetName"]}, "only from 3.11"),
        ({"python": "python3.dll", "calls": ["PyFrame_GetBack"]}, "does not have"),
        ({"python": "python310.dll"}, "needs python310.dll"),
    ],
)
def test_abi3(audit, windows, options, mention):
    result = audit({"m.pyd": windows.module(**options)}, "cp310-abi3-win_amd64")
    assert found(result) == [("abi3-violation", "error")] * bool(mention)
    assert all(mention in finding.message for finding in result.findings)


def test_a_module_that_python_would_not_import(audit, windows, linux):
    assert found(audit({"m.pyd": windows.module(python="python27.dll")})) == [
        ("wrong-python", "error")
    ]
    for name in ("m.cp312-win_arm64.pyd", "m.so"):
        assert found(audit({name: windows.module()})) == [("wrong-python", "error")]
    foreign = {"m.cpython-312-aarch64-linux-gnu.so": linux.module()}
    assert found(audit(foreign, LINUX)) == [("wrong-python", "error")]
    assert found(audit({"n.cp312-win_amd64.pyd": windows.module()})) == [
        ("no-entry-point", "warning")
    ]


def test_look_alikes_are_no_faults(audit, windows, linux):
    musl = linux.module(linux.library("libc.musl-x86_64.so.1", ["atexit"]), calls=["atexit"])
    assert not found(audit({"m.so": musl}, "cp312-cp312-musllinux_1_2_x86_64"))
    other = windows.library("other.dll", ["PyOwn_Thing"])
    module = windows.module(
        other, python="python3.dll", on_import="void PyOwn_Thing(); PyOwn_Thing()"
    )
    assert not found(
        audit({"m.pyd": module}, "cp310-abi3-win_amd64", settings={"external-dlls": "other.dll"})
    )


def test_a_plain_library_whose_own_is_off_the_path(audit, linux):
    inner = linux.library("libb.so", ["g"])
    files = {"p/liba.so": linux.library("liba.so", ["f"], inner, calls=["g"]), "p/libb.so": inner}
    assert found(audit(files, LINUX)) == [("off-search-path", "warning")]


def test_runtimes_editions_and_versions_of_windows(audit, windows):
    assert found(audit({"m.pyd": needing(windows, "msvcrt.dll", "puts")})) == [
        ("mixed-runtimes", "warning")
    ]
    result = audit({"m.pyd": needing(windows, "MFPlat.DLL")})
    assert (found(result), needs(result)["windows"]) == (
        [("optional-windows-feature", "warning")],
        "7",
    )
    result = audit({"m.pyd": needing(windows, "kernel32.dll", "SetThreadDescription")})
    assert (found(result), needs(result)["windows"]) == ([("minimum-windows", "note")], "10")


@pytest.mark.parametrize(
    "name", ["ucrtbased.dll", "libomp140.x86_64.dll", "nvcuda.dll", "kernel32.dll"]
)
def test_what_may_not_be_shipped(audit, windows, name):
    assert found(audit({name: windows.library(name, ["f"])})) == [("not-redistributable", "error")]


@pytest.mark.parametrize(("minor", "expected"), [(26, [("old-msvcp", "warning")]), (40, [])])
def test_an_old_msvcp(audit, windows, tmp_path, minor, expected):
    write_files(tmp_path, {"v.rc": f"1 VERSIONINFO\nFILEVERSION 14,{minor},1,0\nBEGIN\nEND\n"})
    subprocess.check_call(
        [windows.toolchain.program("llvm-windres"), "--no-preprocess", "v.rc", "v.res"]
    )
    result = audit({"p/msvcp140.dll": windows.library("msvcp140.dll", ["f"], tmp_path / "v.res")})
    assert found(result) == expected
    assert all("14.26" in finding.message for finding in result.findings)


@pytest.mark.parametrize(
    ("library", "version", "tag"),
    [
        ("libc.so.6", "GLIBC_2.17", None),
        ("libc.so.6", "GLIBC_2.34", "manylinux_2_34_x86_64"),
        ("libstdc++.so.6", "GLIBCXX_3.4.19", None),
        ("libstdc++.so.6", "GLIBCXX_3.4.26", "manylinux_2_31_x86_64"),
    ],
)
def test_symbol_versions_newer_than_the_tag(audit, linux, library, version, tag):
    result = audit({"m.so": needing(linux, library, version=version)}, LINUX)
    assert found(result) == [("too-new-for-tag", "error")] * bool(tag)
    assert all(version in f.message and tag in f.hint for f in result.findings)


def test_the_stack_and_search_paths(audit, linux):
    assert found(audit({"m.so": linux.module("-Wl,-z,execstack")}, LINUX)) == [
        ("executable-stack", "error")
    ]
    result = audit({"m.so": linux.module(runpath("$ORIGIN:/home/me/build"))}, LINUX)
    assert found(result) == [("absolute-search-path", "warning")]
    assert "/home/me/build" in result.findings[0].message


def fatbin(section, *entries):
    """C for a section with a container of these (kind, capability, PTX major, PTX minor)."""
    body = b"".join(
        struct.pack("<HHIQ8xHHI32x", kind, 0x101, 64, 8, minor, major, capability) + bytes(8)
        for kind, capability, major, minor in entries
    )
    data = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body
    listed = ",".join(map(str, data))
    return f'EXPORT __attribute__((section("{section}"))) char code[] = {{{listed}}};'


def test_cuda_in_strings_and_fatbins(audit, windows):
    top = fatbin(".nv_fatb", (2, 75, 1, 7), (2, 86, 1, 7), (1, 86, 8, 4))
    top += 'EXPORT const void *names[] = {"cublas64_12.dll", L"cudnn64_9.dll", "nvcuda.dll"};'
    result = audit({"x.dll": windows.library("x.dll", ["f"], top=top)})
    assert found(result) == [("cuda-at-run-time", "note")]
    assert needs(result)["cuda"] == {
        "toolkits": ["12"],
        "cudnn": [9],
        "architectures": ["sm_75", "sm_86"],
        "ptx": ["compute_86"],
        "oldest_driver": "528.33",
        "oldest_driver_for_ptx": "551.61",
        "loaded_by_name": ["cublas64_12.dll", "cudnn64_9.dll"],
        "starts_without_gpu": True,
    }


def test_cuda_that_is_linked(audit, linux):
    libraries = [linux.library(name, ["f"]) for name in ("libcuda.so.1", "libcudart.so.11.0")]
    files = {"m.so": linux.module(*libraries, calls=["f"])}
    result = audit(files, LINUX, requires=["nvidia-cuda-runtime-cu11"])
    assert found(result) == [("needs-gpu-driver", "warning")]
    cuda = needs(result)["cuda"]
    assert (cuda["oldest_driver"], cuda["starts_without_gpu"]) == ("450.80.02", False)
    wrong = audit(files, LINUX, requires=["nvidia-cuda-runtime-cu12"])
    assert "nvidia-cuda-runtime-cu11" in wrong.findings[0].hint


def test_instruction_sets_and_dispatch(audit, linux):
    wide = 'void wide(void) { __asm__("vaddps %zmm0, %zmm1, %zmm2"); }'
    asking = 'void ask(void) { __asm__("cpuid" ::: "rax", "rbx", "rcx", "rdx"); }'
    for top, warned, key in ((wide, True, "required"), (wide + asking, False, "optional")):
        result = audit({"x.so": linux.library("x.so", ["f"], top=top)}, LINUX, cpu=True)
        assert found(result) == [("cpu-specific", "warning")] * warned
        assert needs(result)["cpu"][key] == ["AVX-512"]
    assert "AVX" not in json.dumps(audit({"m.so": linux.module()}, LINUX, cpu=True).details)


def test_a_program_in_every_kind_of_container(windows, tmp_path):
    a = windows.library("a.dll", ["f"], windows.library("cublas64_11.dll", ["g"]), calls=["g"])
    files = contents({"bin/app.exe": windows.program(a, calls=["f"]), "bin/a.dll": a})
    folder = write_files(tmp_path / "folder", files)
    for path in (
        folder,
        folder / "bin/app.exe",
        make_zip(tmp_path / "a.zip", files),
        make_tar(tmp_path / "a.tgz", files),
    ):
        (finding,) = audit_files(path).findings
        assert (finding.code, finding.chain) == (
            "missing-dll",
            ("app.exe", "a.dll", "cublas64_11.dll"),
        )
        assert finding.path == ("a.dll" if path.suffix == ".exe" else "bin/a.dll")
    sdist = make_tar(tmp_path / "a-1.tar.gz", {"a-1/PKG-INFO": "", **files})
    assert found(audit_files(sdist)) == [("missing-dll", "warning"), ("prebuilt-binary", "note")]
    write_files(folder, {"bin/x.dll": windows.library("x.dll", ["f"], arch="aarch64").bytes})
    assert ("mixed-architectures", "warning") in found(audit_files(folder))


def test_links_in_a_tar_are_followed(linux, tmp_path):
    library = linux.library("liba.so.1", ["f"])
    app = linux.program(library, runpath("$ORIGIN/../lib64"), calls=["f"])
    files = contents({"bin/app": app, "lib/liba.so.1.2": library})
    links = {"lib/liba.so.1": "liba.so.1.2", "lib64": "lib", "loop": "loop"}
    assert not audit_files(make_tar(tmp_path / "a.tar.gz", files, links)).findings


@pytest.mark.parametrize(
    ("depends", "expected"), [(["zlib"], []), ([], [("missing-dll", "error")])]
)
def test_a_conda_package(windows, tmp_path, depends, expected):
    a = windows.library("a.dll", ["f"], windows.library("zlib.dll", ["g"]), calls=["g"])
    files = {"Lib/site-packages/m.pyd": windows.module(a, calls=["f"]), "Library/bin/a.dll": a}
    files["info/index.json"] = json.dumps({"subdir": "win-64", "depends": depends})
    old = make_tar(tmp_path / "a-1-0.tar.bz2", contents(files), mode="w:bz2")
    new = transmute(str(old), tmp_path)
    assert found(audit_files(old)) == found(audit_files(new)) == expected
    with zipfile.ZipFile(new) as zip_:
        spoilt = {name: zip_.read(name)[:40] + b"x" * 99 for name in zip_.namelist()}
    assert found(audit_files(make_zip(new, spoilt))) == [("bad-archive", "error")]


def test_the_command_draws_the_tree_and_ends_with_the_needs(windows, tmp_path):
    a = windows.library("a.dll", ["f"], windows.library("b.dll", ["g"]), calls=["g"])
    files = contents({"p/m.pyd": windows.module(a, calls=["f"]), "p/a.dll": a})
    make_wheel(tmp_path / "dist", tag=WINDOWS, files=files)
    result = portwright("audit", "dist", "--tree")
    assert result.returncode == 1
    assert (
        "  |-- p/a.dll\n  |   `-- b.dll MISSING\n  `-- from Python: python312.dll\n"
        in result.stdout
    )
    assert result.stdout.endswith("  - Python 3.12\n  - Windows 7 or later\n  - b.dll\n")
    write_files(tmp_path, {"pyproject.toml": '[tool.portwright]\nignore = ["missing-dll"]'})
    answer = report("audit", "dist")
    assert (answer["exit"], answer["codes"]) == (0, [])
    assert any("missing-dll" in skipped["what"] for skipped in answer["skipped"])
