"""The guard: how it is put into a package, and what it says in real interpreters."""

import ast
from pathlib import Path

import pytest
from run_cli import portwright, report
from sample_projects import make_wheel, members, module_source

from portwright import guard_wheel
from portwright.formats.archive import unpack
from portwright.repair.guard import insert_guard_hook

WINDOWS, LINUX = "cp312-cp312-win_amd64", "cp312-cp312-manylinux_2_28_x86_64"
CATCH = """
try:
    import {}
except (ImportError, OSError) as error:
    print(type(error).__name__, error, "FROM", error.__cause__)
"""


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    "source",
    [
        b"",
        b"x = 1",
        b'#!/bin/python\n# coding: latin-1\nx = "\xe9"\r\n',
        b'\xef\xbb\xbf"""Doc."""\nfrom __future__ import annotations\n'
        b'\n@d\ndef f():\n\treturn """a\n b"""\n',
        b"if a:\n    x = (1,\n2)\n# end\nelse: \\\n  pass\n",
    ],
)
def test_the_code_of_a_package_keeps_its_meaning(source, whole):
    before, after = ast.parse(source), ast.parse(insert_guard_hook(source, whole=whole))
    assert ast.get_docstring(after) == ast.get_docstring(before)
    assert sum("_portwright_guard" in ast.unparse(node) for node in after.body) >= 1
    dumped = {ast.dump(node) for node in ast.walk(after)}
    assert all(ast.dump(node) in dumped for node in before.body)


def test_a_pure_wheel_is_refused():
    answer = report("guard", make_wheel(Path("in")))
    assert (answer["exit"], answer["codes"]) == (2, ["not-guarded"])


def importing(wheel, script, target="win_amd64", *, without=None):
    (artifact,) = guard_wheel(wheel).artifacts
    unpack(artifact.path, site := Path("site").absolute())
    if without:
        (site / without).unlink()
    return portwright("run", "--target", target, "--cwd", site, "python", "-c", script)


@pytest.mark.wine
@pytest.mark.parametrize("member", ["demo/sub/m.pyd", "m.pyd", "space/m.pyd"])
def test_a_missing_library_is_named_wherever_the_module_is(windows, member):
    module = windows.module(windows.library("cublas64_12.dll", ["f"]), calls=["f"])
    files = {member: module.path.read_bytes(), "demo/__init__.py": '"""Empty."""'}
    wheel = make_wheel(Path("in"), tag=WINDOWS, files=files)
    said = importing(wheel, CATCH.format(member[:-4].replace("/", "."))).stdout
    assert said.startswith("ImportError demo 1.0 can't be loaded.")
    assert "cublas64_12.dll is missing. Install the CUDA 12 toolkit" in said
    assert "FROM DLL load failed" in said


@pytest.mark.wine
def test_a_file_that_has_gone_is_named_when_ctypes_loads(windows):
    helper = windows.library("helper.dll", ["f"])
    core = windows.library("core.dll", ["g"], helper, calls=["f"])
    load = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'core.dll'))"
    files = {f"demo/{d.path.name}": d.path.read_bytes() for d in (helper, core)}
    wheel = make_wheel(Path("in"), tag=WINDOWS, files={**files, "demo/__init__.py": load})
    said = importing(wheel, CATCH.format("demo"), without="demo/helper.dll").stdout
    assert said.startswith("OSError") and "demo/helper.dll is missing. Reinstall demo." in said


@pytest.mark.wine
def test_on_linux_and_twice(linux):
    module = linux.module(linux.library("libgone.so.2", ["f"]), calls=["f"])
    files = {"demo/m.so": module.path.read_bytes(), "demo/__init__.py": "from . import m"}
    (once,) = guard_wheel(make_wheel(Path("in"), tag=LINUX, files=files), out="once").artifacts
    said = importing(once.path, CATCH.format("demo"), "linux_x86_64").stdout
    assert "libgone.so.2 is missing." in said and "FROM libgone.so.2: cannot open" in said
    assert members(Path("wheelhouse", once.path.name)) == members(once.path)


@pytest.mark.wine
def test_a_driver_that_is_too_old_is_named(compile_dll, windows):
    runtime = windows.library("cudart64_13.dll", ["f"])
    fails = 'f(); return PyErr_Format(PyExc_ImportError, "CUDA error 35")'
    source = module_source("m", top="void f(void);", on_import=fails)
    driver = "int cuDriverGetVersion(int *version) { *version = 12040; return 0; }"
    files = {
        "demo/__init__.py": "",
        "demo/m.pyd": compile_dll("m.pyd", source, runtime.path).read_bytes(),
        "demo/cudart64_13.dll": runtime.path.read_bytes(),
    }
    wheel = make_wheel(Path("in"), tag=WINDOWS, files=files)
    assert "there is no NVIDIA driver" in importing(wheel, CATCH.format("demo.m")).stdout
    stand_in = f"import ctypes; ctypes.CDLL('Z:{compile_dll('nvcuda.dll', driver)}')"
    said = importing(wheel, stand_in + CATCH.format("demo.m")).stdout
    assert "too old: it supports CUDA 12.4" in said and "driver 580 or later" in said


@pytest.mark.wine
def test_a_sound_module_and_other_errors_are_left_as_they_are(compile_dll):
    files = {"m.pyd": compile_dll("m.pyd", module_source("m")).read_bytes(), "m.pyi": "x: int"}
    wheel = make_wheel(Path("in"), tag=WINDOWS, files=files)
    script = "import m, pickle as p, importlib; p.dumps(m.__spec__); again = importlib.reload(m)\n"
    script += "print(m.answer(), m.__file__[-5:], p.loads(p.dumps(m.answer))(), int(again is m))"
    assert importing(wheel, script).stdout.split() == ["42", "m.pyd", "42", "1"]
    assert report("audit", Path("wheelhouse", wheel.name))["findings"] == []
    assert Path("site/m/__init__.pyi").read_text() == "x: int"
