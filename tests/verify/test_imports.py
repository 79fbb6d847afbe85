"""`test`, on wheels compiled to be faulty."""

import pytest
from run_cli import report
from sample_projects import make_wheel, module_source, write_files

from portwright import verify_wheel

TAG = "cp312-cp312-win_amd64"
pytestmark = pytest.mark.wine


@pytest.fixture
def wheel_needing(tmp_path, compile_dll):
    """A wheel whose module imports `function` from `dll`, and calls it on import if asked."""

    def make(dll, function, *, call=False, files=None):
        library = compile_dll(
            dll,
            f"__declspec(dllexport) void {function}(void) {{}}",
            "-nostdlib",
            f"-Wl,--entry={function}",
        )
        top = f'void needed(void) __asm__("{function}"); volatile int go = {int(call)};'
        module = compile_dll(
            "m.pyd", module_source("m", top, on_import="if (go) needed()"), library
        )
        files = {"demo/__init__.py": "", "demo/m.pyd": module.read_bytes(), **(files or {})}
        return make_wheel(tmp_path, tag=TAG, files=files)

    return make


@pytest.mark.parametrize(
    ("dll", "function"),
    [
        ("msvcp140.dll", "_Thrd_id"),  # Wine has it, and so has conda's Python
        ("vcomp140.dll", "omp_get_wtime"),
        ("msvcr120.dll", "_getdrive"),
        ("zlib.dll", "zlibVersion"),  # conda's Python has it loaded
        ("zlib1.dll", "zlibVersion"),  # Debian's Wine has it
    ],
)
def test_a_dll_that_only_wine_or_conda_has_does_not_count(wheel_needing, dll, function):
    result = verify_wheel(wheel_needing(dll, function))
    assert not result.artifacts[0].tested
    (finding,) = result.findings
    assert (finding.code, finding.path) == ("missing-dll", "demo/m.pyd")
    assert f"needs {dll}" in finding.message


def test_the_redistributable_can_be_asked_for(wheel_needing):
    wheel = wheel_needing("msvcp140.dll", "_Thrd_id", call=True)
    assert verify_wheel(wheel, settings={"vc-redist": True}).artifacts[0].tested


def test_a_function_that_wine_lacks_is_wines_gap(wheel_needing):
    result = verify_wheel(wheel_needing("kernel32.dll", "CreateEnclave", call=True))
    (finding,) = result.findings
    assert finding.code == "wine-gap"
    assert "CreateEnclave" in finding.message


def test_a_function_that_the_packages_own_dll_lacks_is_not(wheel_needing, compile_dll):
    own = compile_dll("other.dll", "__declspec(dllexport) int other;").read_bytes()
    wheel = wheel_needing("own.dll", "gone", call=True, files={"demo/own.dll": own})
    assert [finding.code for finding in verify_wheel(wheel).findings] == ["missing-symbol"]


def test_nor_is_one_that_windows_lacks_too(wheel_needing):
    result = verify_wheel(wheel_needing("kernel32.dll", "GetTickCount128", call=True))
    assert [finding.code for finding in result.findings] == ["missing-symbol"]


def test_plain_dlls_load_and_an_undeclared_import_is_not_verified(tmp_path, compile_dll):
    files = {
        "demo/__init__.py": "",
        "demo/plain.pyd": compile_dll("plain.pyd", "int f;").read_bytes(),
        "demo/stub.pyd": compile_dll("stub.pyd", "void *PyInit_stub() { return 0; }").read_bytes(),
        "demo/tests/__init__.py": "import not_required",
        "demo/tests/m.pyd": compile_dll("m.pyd", module_source("m")).read_bytes(),
    }
    result = verify_wheel(make_wheel(tmp_path, tag=TAG, files=files))
    assert [(f.code, f.severity) for f in result.findings] == [("undeclared-import", "warning")]
    assert result.artifacts[0].trials[0].loaded == (
        "demo",
        "demo/plain.pyd",
        "demo/stub.pyd",
        "demo/tests/m.pyd",
    )
    assert (result.exit_code, result.artifacts[0].tested) == (0, False)
    assert result.skipped[0].reason == "demo.tests.m could not be imported without not_required."


def test_an_extension_still_gets_the_packages_that_do_import(tmp_path, compile_dll):
    needs_parent = 'Py_DECREF(PyObject_GetAttrString(PyImport_ImportModule("demo"), "API"))'
    module = compile_dll("m.pyd", module_source("m", on_import=needs_parent))
    files = {
        "demo/__init__.py": "API = []",
        "demo/tests/__init__.py": "import not_required",
        "demo/tests/m.pyd": module.read_bytes(),
    }
    result = verify_wheel(make_wheel(tmp_path, tag=TAG, files=files))
    assert [finding.code for finding in result.findings] == ["undeclared-import"]
    assert "demo/tests/m.pyd" in result.artifacts[0].trials[0].loaded


def test_an_undeclared_import_hides_no_crash(tmp_path, compile_dll):
    module = compile_dll("m.pyd", module_source("m", on_import="*(volatile int *)0 = 1"))
    files = {"demo/__init__.py": "import not_required", "demo/m.pyd": module.read_bytes()}
    result = verify_wheel(make_wheel(tmp_path, tag=TAG, files=files))
    assert [finding.code for finding in result.findings] == ["import-crashed", "undeclared-import"]
    assert result.artifacts[0].trials[0].failed


@pytest.mark.parametrize(
    "register",
    [
        "Py_AtExit(boom)",
        "atexit(boom)",  # which runs while the DLL is unloaded
    ],
)
def test_a_crash_at_exit_fails_and_names_the_binary(tmp_path, compile_dll, register):
    top = "static void boom(void) { *(volatile int *)0 = 1; }"
    module = compile_dll("demo.pyd", module_source(top=top, on_import=register))
    result = verify_wheel(make_wheel(tmp_path, tag=TAG, files={"demo.pyd": module.read_bytes()}))
    (finding,) = result.findings
    assert (finding.code, result.exit_code) == ("exit-crashed", 1)
    assert "0xc0000005 at demo.pyd+" in finding.excerpt


def test_a_python_that_never_exits_is_not_verified(tmp_path, monkeypatch):
    monkeypatch.setattr("portwright.verify.import_probe._SECONDS_TO_EXIT", 1)
    code = "import threading, time\nthreading.Thread(target=time.sleep, args=[999]).start()"
    result = verify_wheel(make_wheel(tmp_path, files={"demo.py": code}))
    assert ([f.code for f in result.findings], result.exit_code) == (["exit-hung"], 0)
    assert result.artifacts[0].trials[0].unverified == "Python did not exit after the imports."


def test_a_stray_package_warns_but_a_second_real_one_fails(tmp_path):
    files = {"demo/__init__.py": "", "docs/__init__.py": "1 / 0"}
    stray = verify_wheel(make_wheel(tmp_path, files=files))
    assert (stray.exit_code, stray.artifacts[0].tested) == (0, False)
    files = {"demo/__init__.py": "", "helpers/__init__.py": "1 / 0"}
    assert verify_wheel(make_wheel(tmp_path, files=files)).exit_code == 1


def test_unix_modules_that_no_import_reached_are_pointed_out(tmp_path):
    files = {
        "demo/__init__.py": "import sys\nif sys.platform != 'win32':\n    from . import locks\n",
        "demo/locks.py": "import fcntl",
        "demo/careful.py": "try:\n    import pwd\nexcept ImportError:\n    pass\n",
        "demo/cli.py": "import os\nimport termios\n",
    }
    result = verify_wheel(make_wheel(tmp_path, files=files))
    (finding,) = result.findings
    assert (finding.code, finding.severity) == ("unix-only-python", "warning")
    assert finding.excerpt == "demo/cli.py:2: import termios"


@pytest.mark.parametrize(
    ("files", "mention"),
    [
        ({"demo.py": "\nimport fcntl"}, "this platform has no fcntl"),
        ({"demo.py": "import _demo"}, "it was not built"),
        ({"space/demo/__init__.py": "1 / 0"}, "space.demo raised ZeroDivisionError"),
        ({"demo.pyd": "not a DLL"}, "DLL load failed"),
    ],
)
def test_a_module_that_does_not_import_fails_and_the_command_is_skipped(tmp_path, files, mention):
    result = verify_wheel(make_wheel(tmp_path, tag=TAG, files=files), ["python", "-V"])
    (finding,) = result.findings
    assert (finding.code, result.exit_code) == ("import-failed", 1)
    assert mention in finding.message + finding.hint
    assert [skipped.what for skipped in result.skipped] == ["python -V"]


def test_the_commands_code_is_passed_on_and_shadowing_is_pointed_out(tmp_path):
    wheel = make_wheel(write_files(tmp_path, {"demo.py": ""}))
    answer = report("test", wheel, "--", "python", "-c", "print('out'); exit(5)")
    assert (answer["exit"], answer["codes"]) == (5, ["command-failed", "source-shadows-wheel"])
    assert "out\n" in answer["stderr"]
    assert "under Wine" in answer["artifacts"][0]["trials"][0]["ran_on"]


def test_abi3_is_held_to_the_oldest_pythons_functions(tmp_path, compile_dll):
    source = module_source(result="PyType_GetName(Py_TYPE(self))")  # new in 3.11
    module = compile_dll("demo.pyd", source, "-DPy_LIMITED_API=0x030B0000")
    wheel = make_wheel(
        tmp_path, tag="cp310-abi3-win_amd64", files={"demo.pyd": module.read_bytes()}
    )
    result = verify_wheel(wheel, settings={"pythons": ["3.10", "3.12"]})
    assert [trial.passed for trial in result.artifacts[0].trials] == [False, True]
    assert "PyType_GetName from python3.dll" in result.findings[0].message


@pytest.mark.parametrize(
    ("body", "tested"), [("pass", True), ("pytest.skip()", False), ("os._exit(0)", False)]
)
def test_a_pytest_that_prints_no_summary_is_still_counted(tmp_path, body, tested):
    write_files(tmp_path, {"test_a.py": f"import demo, os, pytest\ndef test(): {body}"})
    settings = {"test-requires": ["pytest"], "targets": ["linux_x86_64"]}
    result = verify_wheel(make_wheel(tmp_path / "w"), ["pytest", "-qq"], settings=settings)
    assert (result.exit_code, result.artifacts[0].tested) == (0, tested)


def test_a_broken_module_in_a_namespace_is_not_verified(tmp_path):
    result = verify_wheel(make_wheel(tmp_path, files={"demo/api.py": "from .absent import x"}))
    assert result.artifacts[0].trials[0].unverified.startswith("demo.api could not be imported")
