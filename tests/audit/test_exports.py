"""Imports that a DLL of Windows or Python does not export, in binaries that really have them."""

import pytest
from sample_projects import make_wheel, make_zip, module_source
from tiny_binaries import contents

from portwright import Access, audit_files

pytestmark = pytest.mark.compiled
MATH, HEAP = (f"api-ms-win-crt-{name}-l1-1-0.dll" for name in ("math", "heap"))
PLATFORMS = {"x86_64": "win_amd64", "aarch64": "win_arm64", "i686": "win32"}


@pytest.fixture
def importing(windows):
    """Compile a library that imports some functions from a DLL."""

    def compile_(dll, *names, arch="x86_64", args=()):
        exporter = windows.library(dll, names, arch=arch)
        calls = [f"_{name}" for name in names] if arch == "i686" else names
        return windows.library("user.dll", ["f"], exporter, *args, calls=calls, arch=arch)

    return compile_


@pytest.fixture
def audit(tmp_path, importing):
    """Audit a wheel whose one binary imports some functions from a DLL."""

    def run(dll, *names, python="cp312-cp312", arch="x86_64", args=(), **options):
        files = contents({"demo/user.dll": importing(dll, *names, arch=arch, args=args)})
        metadata = "Name: demo\nVersion: 1.0"
        if requires_python := options.pop("requires_python", None):
            metadata += f"\nRequires-Python: {requires_python}"
        tag = f"{python}-{PLATFORMS[arch]}"
        wheel = make_wheel(tmp_path, tag=tag, files=files, metadata=metadata)
        return audit_files(wheel, access=Access(no_index=True), **options)

    return run


def found(result):
    return [(finding.code, finding.severity) for finding in result.findings]


def skipped(result):
    return [entry.what for entry in result.skipped]


def test_a_misspelt_python_function_is_an_error(tmp_path, windows):
    module = windows.module(calls=["PyUnicode_New", "PyUnicode_Nex"])
    wheel = make_wheel(tmp_path, tag="cp312-cp312-win_amd64", files={"m.pyd": module.bytes})
    (finding,) = audit_files(wheel).findings
    assert (finding.code, finding.severity, finding.path) == ("missing-symbol", "error", "m.pyd")
    assert finding.chain == ("m.pyd", "python312.dll")
    assert finding.message.startswith(
        "m.pyd needs PyUnicode_Nex from python312.dll, which does not export it in Python 3.12.0 to"
    )
    assert found(audit_files(module.path)) == [("missing-symbol", "error")]


def test_an_ordinary_module_has_every_import_judged(tmp_path, compile_dll):
    source = module_source("m", "#include <windows.h>", on_import='Sleep(atoi(getenv("A")))')
    files = {"m.pyd": compile_dll("m.pyd", source).read_bytes()}
    result = audit_files(make_wheel(tmp_path, tag="cp312-cp312-win_amd64", files=files))
    assert (found(result), skipped(result)) == ([], [])


@pytest.mark.parametrize(
    ("dll", "python", "present", "absent"),
    [
        ("python311.dll", "cp311-cp311", "PyUnicode_FromUnicode", "PyType_GetDict"),
        ("python312.dll", "cp312-cp312", "PyType_GetDict", "PyUnicode_FromUnicode"),
        ("python313.dll", "cp313-cp313", "PyDict_GetItemRef", "_Py_DecRefShared"),
        ("python313t.dll", "cp313-cp313t", "_Py_DecRefShared", "PyLong_AsInt64"),
        ("python3.dll", "cp312-cp312", "PyObject_Vectorcall", "PyDict_GetItemRef"),
        # These are in the stable ABI, but not on Windows, or not in 3.9's python3.dll.
        ("python3.dll", "cp310-abi3", "PyThread_allocate_lock", "PyOS_AfterFork_Child"),
        ("python3.dll", "cp39-abi3", "PyLong_FromLong", "PyThread_allocate_lock"),
        ("KERNEL32.dll", "py3-none", "Sleep", "CreateFile"),
        ("ws2_32.dll", "py3-none", "WSAPoll", "poll"),
        ("ucrtbase.dll", "py3-none", "__stdio_common_vfprintf", "printf"),
        (MATH, "py3-none", "sin", "sincos"),
        ("msvcrt.dll", "py3-none", "printf", "__stdio_common_vfprintf"),
        ("vcruntime140.dll", "py3-none", "memcpy", "__CxxFrameHandler4"),
    ],
)
def test_each_dll_has_its_own_exports(audit, dll, python, present, absent):
    (finding,) = audit(dll, present, absent, python=python).findings
    assert (finding.code, finding.severity) == ("missing-symbol", "error")
    assert f"needs {absent} from {dll}," in finding.message


@pytest.mark.parametrize("arch", PLATFORMS)
@pytest.mark.parametrize(("dll", "present"), [("kernel32.dll", "Sleep"), (HEAP, "malloc")])
def test_windows_is_known_on_every_architecture(audit, arch, dll, present):
    (finding,) = audit(dll, present, "Nope", arch=arch).findings
    assert f"needs Nope from {dll}," in finding.message


@pytest.mark.parametrize(
    ("dll", "name", "hint"),
    [
        ("ntdll.dll", "wine_get_version", "Only Wine has it"),
        ("kernel32.dll", "wine_get_unix_file_name", "Only Wine has it"),
        ("kernelbase.dll", "__wine_dbg_output", "Only Wine has it"),
        ("kernel32.dll", "MessageBoxW", "MessageBoxW is in user32.dll"),
        ("user32.dll", "MessageBox", "Check its spelling"),
        (HEAP, "posix_memalign", "only in headers or static libraries"),
    ],
)
def test_the_hint_fits_the_cause(audit, dll, name, hint):
    (finding,) = audit(dll, name).findings
    assert finding.severity == "error"
    assert hint in finding.hint


def test_a_function_of_a_patch_release_warns_unless_earlier_ones_are_ruled_out(audit):
    need = ("python312.dll", "_PyErr_SetLocaleString")
    (finding,) = audit(*need).findings
    assert (finding.code, finding.severity) == ("missing-symbol", "warning")
    assert finding.message.endswith("in Python 3.12.0 to 3.12.8.")
    assert found(audit(*need, requires_python=">=3.12.9")) == []
    assert found(audit(*need, requires_python="<3.12.9")) == [("missing-symbol", "error")]
    assert found(audit(*need, requires_python="any")) == [("missing-symbol", "warning")]


@pytest.mark.parametrize("name", ["PyUnicode_Nex", "PyDict_GetItemRef"])
def test_what_breaks_abi3_is_reported_once(audit, name):
    assert found(audit("python3.dll", name, python="cp312-abi3")) == [("abi3-violation", "error")]
    ignoring = {"ignore": "abi3-violation"}
    assert found(audit("python3.dll", name, python="cp312-abi3", settings=ignoring)) == [
        ("missing-symbol", "error")
    ]


@pytest.mark.parametrize(
    ("dll", "options"),
    [
        ("python399.dll", {"python": "cp399-cp399"}),
        ("python312.dll", {"arch": "i686"}),
        ("python312.dll", {"requires_python": ">=3.12.99"}),
        ("python3.dll", {"python": "py3-none"}),
        ("dbghelp.dll", {}),
    ],
)
def test_what_has_no_list_is_said_to_be_unchecked(audit, dll, options):
    result = audit(dll, "PyNope", **options)
    assert (found(result), skipped(result)) == ([], [f"The exports of {dll}"])


@pytest.mark.parametrize(
    ("dll", "name", "arch"),
    [("kernel32.dll", "CreateProcessAsUserW", "x86_64"), ("ucrtbase.dll", "btowc", "aarch64")],
)
def test_a_name_that_an_incomplete_list_leaves_out_is_not_judged(audit, dll, name, arch):
    result = audit(dll, name, arch=arch)
    assert (found(result), skipped(result)) == ([], [f"Looking up {name} from {dll}"])


def test_another_architectures_name_is_absent_from_a_real_file(audit):
    assert found(audit("ucrtbase.dll", "_except_handler3")) == [("missing-symbol", "error")]
    assert found(audit("ucrtbase.dll", "_except_handler3", arch="i686")) == []


def test_ordinals_are_not_judged(tmp_path, windows):
    (definition := tmp_path / "ws2_32.def").write_text("EXPORTS\nf @115 NONAME")
    sockets = windows.library("ws2_32.dll", [], definition, top="void f(void) {}")
    result = audit_files(windows.module(sockets, calls=["f"]).path)
    assert (found(result), skipped(result)) == ([], ["Looking up the ordinals from ws2_32.dll"])


def test_a_delay_loaded_function_only_warns(audit, windows):
    (finding,) = audit("user32.dll", "Nope", args=windows.delayed("user32.dll")).findings
    assert (finding.code, finding.severity) == ("missing-symbol", "warning")
    assert "delay-loaded" in finding.message


def test_a_function_of_another_api_set_needs_windows_10(audit):
    (finding,) = audit(MATH, "malloc", "sin").findings
    assert (finding.code, finding.severity) == ("minimum-windows", "note")
    assert finding.message.endswith(f"Windows 10 or later, for malloc from {MATH}.")


@pytest.mark.parametrize(
    ("dll", "folder", "is_error"),
    [
        ("winhttp.dll", "app", False),
        ("winhttp.dll", "elsewhere", False),
        ("user32.dll", "app", True),  # Windows never takes a copy of a known DLL
    ],
)
def test_a_packages_own_copy_counts(tmp_path, windows, importing, dll, folder, is_error):
    files = {
        "app/user.dll": importing(dll, "Extra"),
        f"{folder}/{dll}": windows.library(dll, ["Extra"]),
    }
    result = audit_files(make_zip(tmp_path / "app.zip", contents(files)))
    assert (("missing-symbol", "error") in found(result)) == is_error
