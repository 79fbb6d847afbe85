"""`doctor` on this machine. tests/loader runs it on each load fault, and on Windows."""

import os
import sys

import pytest
from run_cli import portwright, report
from sample_projects import make_wheel, unpack_release, write_files
from tiny_binaries import contents, runpath

from portwright import diagnose_load
from portwright.formats.archive import unpack
from portwright.host.cpu import cpu_features
from portwright.index.conda import conda_environment
from portwright.workflows.shared.context import open_context

# numpy 2.0.2 and cftime 1.6.2, for CPython 3.11 on x86-64 Linux.
NUMPY_MISMATCH = {
    "numpy": "13e689d772146140a252c3a28501da66dfecd77490b498b168b501835041f951",
    "cftime": "455cec3627e6ca8694b0d9201da6581eb4381b58389f1fbcb51a14fa0e2b3d94",
}


def doctor(subject, *arguments, python=sys.executable, **options):
    return diagnose_load(subject, arguments, python=python, **options)


def only(result, code):
    (finding,) = result.findings
    assert finding.code == code
    return f"{finding.message} {finding.hint}"


@pytest.mark.slow
def test_a_module_that_imports_and_one_that_is_absent(releases):
    answer = report("doctor", "json", "--python", sys.prefix)
    assert (answer["exit"], answer["codes"]) == (0, [])
    assert answer["outcome"].startswith("json imports in Python 3.")
    assert "no module nothing_here" in only(doctor("nothing_here"), "missing-module")


@pytest.mark.slow
def test_a_missing_package_gets_the_answer_of_why(releases, tmp_path, monkeypatch):
    source = "try:\n  import inner\nexcept ImportError:\n  raise ImportError('outer needs more')"
    unpack(
        make_wheel(tmp_path, "outer", requires=["inner>=2"], files={"outer.py": source}),
        tmp_path / "packages",
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    releases.wheel("inner", "2.0", "py3-none-win_amd64")
    result = doctor("outer")
    assert [finding.code for finding in result.findings] == ["missing-module", "no-wheel-for-os"]
    releases.wheel("inner", "3.0")
    assert 'pip install "inner>=2"' in only(doctor("outer"), "missing-module")


@pytest.mark.parametrize(
    ("files", "code", "mention"),
    [
        ({"demo.py": "import winreg"}, "missing-module", "on this system"),
        ({"demo.py": "print('{'); 1 / 0"}, "import-failed", "ZeroDivisionError"),
        ({"demo.py": "import os; os.abort()"}, "import-crashed", "signal 6"),
        ({"demo.py": "import ctypes; ctypes.CDLL('libcudnn.so.7')"}, "missing-library", "cuDNN 7"),
        (
            {"demo/__init__.py": "import demo.m", "demo/m.cpython-37m-x86_64-linux-gnu.so": ""},
            "wrong-python",
            "m.cpython-37m",
        ),
    ],
)
def test_causes_that_need_no_binary(tmp_path, files, code, mention):
    write_files(tmp_path, files)
    assert mention in only(doctor("demo"), code)


def test_an_import_that_hangs_is_stopped(tmp_path):
    write_files(tmp_path, {"demo.py": "import time; time.sleep(99)"})
    assert "--timeout" in only(doctor("demo", settings={"timeout": 1}), "timeout")


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("0xc0000135", "DLL that was not found"),
        ("-1073741511", "function missing"),
        ("3221225595", "not a program for this machine"),
        ("C000001D", "illegal instruction"),
        ("126", "DLL that was not found"),
        ("WinError 127", "function missing"),
        ("193", "not a program for this machine"),
        ("[WinError 1114]", "failed to initialise"),
    ],
)
def test_error_numbers_are_decoded(text, mention):
    assert mention in portwright("doctor", text).stdout


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["absent.exe"], "missing-file"),
        (["scikit-learn"], "missing-file"),
        (["json", "--python", "/bin/true"], "unknown-python"),
        (["json", "--python", "3.2"], "unknown-python"),
        (["0xc0ffee00"], "unknown-code"),
        (["--nonsense"], "usage"),
    ],
)
def test_bad_input(args, code):
    answer = report("doctor", *args)
    assert (answer["exit"], answer["codes"]) == (2, [code])


def test_the_machines_facts_include_what_nvidia_smi_says(tmp_path, monkeypatch):
    script = '#!/bin/sh\necho "551.61, NVIDIA GeForce RTX 3060, 8.6"'
    (write_files(tmp_path, {"nvidia-smi": script}) / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr("portwright.cuda.detect._NVML", "absent")
    facts = doctor(None).details["machine"]
    assert facts["nvidia_driver"] == "551.61"
    assert facts["gpus"] == ["NVIDIA GeForce RTX 3060, compute capability 8.6"]
    assert facts["c_library"].startswith("glibc 2.")
    assert "SSE3" in portwright("doctor").stdout


@pytest.mark.compiled
def test_a_wrong_copy_that_shadows_the_right_one(linux, tmp_path, monkeypatch):
    good = linux.library("liba.so", ["f"])
    files = {"m.so": linux.module(good, runpath("$ORIGIN/libs"), calls=["f"]), "libs/liba.so": good}
    write_files(tmp_path, contents({**files, "old/liba.so": linux.library("liba.so", ["other"])}))
    assert not doctor("m").findings
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "old"))
    text = only(doctor("m"), "shadowed-library")
    assert f"shadows {tmp_path}/libs/liba.so" in text
    assert f"Remove or update {tmp_path}/old/liba.so" in text


@pytest.mark.compiled
def test_a_failure_that_the_package_hides_or_swallows(linux, tmp_path):
    module = linux.module(linux.library("libgone.so.1", ["f"]), calls=["f"])
    hiding = "try:\n  import m\nexcept ImportError:\n  raise RuntimeError('Reinstall')"
    write_files(
        tmp_path,
        {
            "m.so": module.bytes,
            "hides.py": hiding,
            "goes_on.py": "try:\n  import m\nexcept ImportError:\n  pass",
        },
    )
    assert "libgone.so.1" in only(doctor("hides"), "missing-library")
    assert "libgone.so.1" in only(doctor("m.so"), "missing-library")
    assert "went on without m.so" in only(doctor("goes_on"), "missing-library")
    assert doctor("goes_on").exit_code == 0


@pytest.mark.compiled
def test_a_library_that_is_cut_off_or_asked_for_by_name(linux, tmp_path, monkeypatch):
    inner = linux.library("libb.so", ["g"], top="const char filler[99999] = {1};")
    write_files(tmp_path, {"liba.so": linux.library("liba.so", ["f"], inner, calls=["g"]).bytes})
    write_files(tmp_path, {"demo.py": "import ctypes; ctypes.CDLL('liba.so')"})
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert "liba.so needs libb.so" in only(doctor("demo"), "missing-library")
    write_files(tmp_path, {"libb.so": inner.bytes[:1000]})
    inner.path.unlink()
    assert "libb.so" in only(doctor("demo"), "bad-binary")


@pytest.mark.compiled
def test_an_instruction_that_this_cpu_lacks(linux, tmp_path):
    # No CPU has both.
    name, code = (
        ("AVX-512", "vaddps %zmm0,%zmm1,%zmm2")
        if "XOP" in cpu_features()
        else ("XOP", "vprotb $1,%xmm0,%xmm1")
    )
    library = linux.library("liba.so", [], top=f'void f(void) {{ __asm__("{code}"); }}')
    write_files(
        tmp_path,
        contents(
            {"liba.so": library, "m.so": linux.module(library, runpath("$ORIGIN"), calls=["f"])}
        ),
    )
    assert f"liba.so uses {name}, which this CPU doesn't support" in only(
        doctor("m"), "illegal-instruction"
    )
    assert "trap" in only(
        doctor(linux.program(body="__builtin_trap()").path), "illegal-instruction"
    )


@pytest.mark.compiled
def test_programs(linux, windows):
    cublas = linux.library("libcublas.so.9.0", ["f"])
    assert "CUDA 9.0" in only(doctor(linux.program(cublas, calls=["f"]).path), "missing-library")
    assert "musl" in only(
        doctor(linux.program(loader="/absent/ld-musl-x86_64.so.1").path), "missing-library"
    )
    silent = doctor(
        linux.program(body='const char *volatile name = "libcublas.so.9.0"', status=1).path
    )
    assert [finding.code for finding in silent.findings] == ["command-failed", "missing-library"]
    server = doctor(linux.program(body="for (;;)").path, settings={"timeout": 0.5})
    assert (server.findings, server.details["exit_code"]) == ((), None)
    foreign = doctor(windows.program(windows.library("a.dll", ["f"]), calls=["f"]).path)
    assert "a.dll" in only(foreign, "missing-dll")
    assert "another system" in foreign.skipped[0].reason


@pytest.mark.compiled
def test_python_3_6(linux, tmp_path, old_python):
    write_files(
        tmp_path, {"m.so": linux.module(linux.library("libgone.so", ["f"]), calls=["f"]).bytes}
    )
    assert "libgone.so" in only(doctor("m", python=old_python), "missing-library")
    assert doctor(None, python=old_python).details["machine"]["pip"] == "9.0.1"


@pytest.mark.compiled
def test_a_numpy_1_build_under_numpy_2(tmp_path, monkeypatch):
    abi = f"cp3{sys.version_info.minor}"
    with open_context(None) as context:
        python = (
            conda_environment(context, ["python=3.11"], "linux-64", None)
            if abi != "cp311"
            else sys.executable
        )
    for name, sha256 in NUMPY_MISMATCH.items():
        unpack_release(name, sha256, tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    text = only(doctor("cftime", python=python), "numpy-abi")
    assert "_cftime.cpython-311-x86_64-linux-gnu.so was built against NumPy 1" in text
    assert "Upgrade cftime" in text
