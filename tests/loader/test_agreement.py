"""The audit's verdict and the doctor's, beside what a real loader does with the same files."""

import json
import subprocess
import sys
import tomllib

import pytest
from faults import linux_cases, windows_cases
from sample_projects import ROOT, make_wheel, write_files
from tiny_binaries import contents

from portwright import audit_files, diagnose_load, run_command

# The doctor sees a machine, not a package, so a library that it doesn't find is just missing.
AS_THE_DOCTOR_SAYS = {
    "PE": {"off-search-path": "missing-dll"},
    "ELF": {"off-search-path": "missing-library"},
}
ON_WINDOWS = """
import json, os, subprocess, sys
from portwright import diagnose_load

answers = {}
for name in os.listdir("cases"):
    os.chdir(f"cases/{name}")
    if os.path.exists("app.exe"):
        code, report = None, diagnose_load("app.exe")
    else:
        command = [sys.executable, "-c", "import demo.m"]
        code = subprocess.run(command, capture_output=True).returncode
        report = diagnose_load("demo.m")
    os.chdir("../..")
    found = [[f.code, f"{f.message} {f.hint}"] for f in report.findings if f.severity == "error"]
    answers[name] = {"loads": code == 0, "errors": found}
command = [sys.executable, "-m", "portwright", "doctor", "--format=json"]
answers["machine"] = json.loads(subprocess.check_output(command))["machine"]
with open("answers.json", "w") as file:
    json.dump(answers, file)
"""


def errors(report):
    return sorted({finding.code for finding in report.findings if finding.severity == "error"})


def audited(tmp_path, cases, tag):
    wheels = {
        name: make_wheel(tmp_path / name, tag=tag, files=case[0]) for name, case in cases.items()
    }
    return {name: errors(audit_files(wheel)) for name, wheel in wheels.items()}


def expected(cases, renamed=None):
    return {
        name: [(renamed or {}).get(code, code)] * bool(code) for name, (_, code) in cases.items()
    }


def on_windows(tmp_path, folders):
    """Run Portwright itself in Windows CPython, on each folder."""
    for name, files in folders.items():
        write_files(tmp_path / "cases" / name, files)
    source, project = ROOT / "src", tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    paths = (path for path in source.rglob("*.*") if path.suffix != ".pyc")
    files = {path.relative_to(source).as_posix(): path.read_bytes() for path in paths}
    wheel = make_wheel(tmp_path, "portwright", requires=project["dependencies"], files=files)
    write_files(tmp_path, {"ask.py": ON_WINDOWS})
    assert not run_command(["ask.py"], settings={"test-requires": [wheel]}).exit_code
    return json.loads((tmp_path / "answers.json").read_text())


@pytest.mark.compiled
def test_linux(linux, tmp_path, monkeypatch):
    cases = linux_cases(linux)
    loads, diagnosed = {}, {}
    for name, (files, _) in cases.items():
        monkeypatch.chdir(write_files(tmp_path / "cases" / name, files))
        command = [sys.executable, "-c", "import demo.m"]
        loads[name] = not subprocess.run(command, capture_output=True, check=False).returncode
        diagnosed[name] = errors(diagnose_load("demo.m", python=sys.executable))
    assert loads == {name: code is None for name, (_, code) in cases.items()}
    assert audited(tmp_path, cases, "cp311-abi3-manylinux_2_17_x86_64") == expected(cases)
    assert diagnosed == expected(cases, AS_THE_DOCTOR_SAYS["ELF"])


@pytest.mark.wine
def test_windows(windows, tmp_path):
    cases = windows_cases(windows, tmp_path)
    assert audited(tmp_path, cases, "cp312-cp312-win_amd64") == expected(cases)
    answers = on_windows(tmp_path, {name: files for name, (files, _) in cases.items()})
    assert "under Wine" in answers.pop("machine")["system"]
    assert {name: a["loads"] for name, a in answers.items()} == {
        n: not c[1] for n, c in cases.items()
    }
    diagnosed = {name: sorted({code for code, _ in a["errors"]}) for name, a in answers.items()}
    assert diagnosed == expected(cases, AS_THE_DOCTOR_SAYS["PE"])
    assert "os.add_dll_directory" in answers["only on PATH"]["errors"][0][1]
    assert "a.dll needs b.dll" in answers["absent further down"]["errors"][0][1]


@pytest.mark.wine
def test_the_doctor_on_windows_explains_programs_crashes_and_shadowing(windows, tmp_path):
    a, wrong = windows.library("a.dll", ["f"]), windows.library("a.dll", ["other"])
    app, cublas = windows.program(a, calls=["f"]), windows.library("cublas64_11.dll", ["f"])
    refusing = windows.library(
        "a.dll", ["f"], top="int DllMainCRTStartup(void) { return 0; }", entry=True
    )
    preload = "import ctypes, os\nctypes.CDLL(os.path.abspath('old/a.dll'))"
    module = {"demo/m.pyd": windows.module(a, calls=["f"])}
    cases = {
        "starts": ({"app.exe": app, "a.dll": a}, None, None),
        "no CUDA": ({"app.exe": windows.program(cublas, calls=["f"])}, "missing-dll", "CUDA 11"),
        "late": (
            {"app.exe": windows.program(cublas, *windows.delayed("cublas64_11.dll"), calls=["f"])},
            "missing-dll",
            "delay-loaded",
        ),
        "no function": ({"app.exe": app, "a.dll": wrong}, "missing-symbol", "needs f from a.dll"),
        "foreign": (
            {"app.exe": app, "a.dll": windows.library("a.dll", ["f"], arch="i686")},
            "wrong-architecture",
            "x86, not x86_64",
        ),
        "trap": (
            {"app.exe": windows.program(body="__builtin_trap()")},
            "illegal-instruction",
            "0xc000001d",
        ),
        "null": (
            {"demo/m.pyd": windows.module(on_import="*(volatile int *)0 = 1")},
            "import-crashed",
            "access violation",
        ),
        "refuses": ({**module, "demo/a.dll": refusing}, "import-failed", "WinError 1114"),
        "shadowed": (
            {**module, "demo/a.dll": a, "old/a.dll": wrong, "demo/__init__.py": preload},
            "shadowed-library",
            "old/a.dll",
        ),
    }
    answers = on_windows(tmp_path, {name: contents(case[0]) for name, case in cases.items()})
    for name, (_, code, mention) in cases.items():
        found = answers[name]["errors"]
        assert [code for code, _ in found] == [code] * bool(code), (name, found)
        assert all(mention in text for _, text in found), (name, found)
