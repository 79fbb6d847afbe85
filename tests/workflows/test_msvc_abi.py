"""Builds for MSVC's ABI, with the substitute for Microsoft's SDK."""

import shutil
import subprocess
from pathlib import Path

import pytest
from sample_projects import c_project, members, write_files
from substitute_sdk import fetch_substitute_sdk

from portwright import build_wheels, export_toolchain, plan_builds, read_symbols
from portwright.formats.native import read_binary
from portwright.workflows.shared.context import open_context

pytestmark = pytest.mark.wine

NOTE = "experimental-toolchain"
EXCEPTION_ACROSS_DLLS = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(catcher VERSION 1.0 LANGUAGES CXX)
        if(NOT MSVC)
          message(FATAL_ERROR "This is not for MSVC")
        endif()
        find_package(OpenMP REQUIRED)
        add_library(thrower SHARED thrower.cpp)
        add_executable(catcher catcher.cpp catcher.rc)
        target_link_libraries(catcher thrower OpenMP::OpenMP_CXX Ws2_32)
    """,
    "error.h": """
        #include <stdexcept>
        struct Refused : std::runtime_error { using runtime_error::runtime_error; };
    """,
    "thrower.cpp": """
        #include "error.h"
        __declspec(dllexport) void refuse(int &unwound) {
            struct Guard { int &flag; ~Guard() { flag = 1; } } guard{unwound};
            throw Refused("from afar");
        }
    """,
    "catcher.rc": '#include <WINDOWS.H>\nSTRINGTABLE { 1, "text" }\n',
    "catcher.cpp": """
        #include <cstring>
        #include <winsock2.h>
        #include "error.h"
        __declspec(dllimport) void refuse(int &unwound);
        bool catches_what_microsofts_code_throws() {
            auto name = "?_Xlength_error@std@@YAXPEBD@Z";
            auto thrower = GetProcAddress(LoadLibraryA("msvcp140"), name);
            try { ((void (*)(const char *))thrower)("long"); }
            catch (const std::exception &error) { return !strcmp(error.what(), "long"); }
            return false;
        }
        int main() {
            if (!catches_what_microsofts_code_throws()) return 4;
            int unwound = 0, team = 0;
        #pragma omp parallel num_threads(3) reduction(+ : team)
            team++;
            char text[9];
            if (team != 3 || htons(1) != 256 || !LoadStringA(nullptr, 1, text, 9)) return 2;
            try { refuse(unwound); }
            catch (const Refused &error) { return !unwound || strcmp(error.what(), "from afar"); }
            return 3;
        }
    """,
    "portwright.toml": 'test-command = "catcher"',
}


@pytest.fixture(scope="module")
def msvc():
    with open_context(None) as context:
        return {"abi": "msvc", "sdk": fetch_substitute_sdk(context)}


def codes(result):
    return [finding.code for finding in result.findings]


def test_an_exception_crosses_from_a_dll_into_a_program(msvc):
    result = build_wheels(write_files(Path("catcher"), EXCEPTION_ACROSS_DLLS), settings=msvc)
    assert codes(result) == [NOTE, "needs-vc-redist"]
    assert "vcruntime140.dll" in result.findings[1].message
    (archive,) = result.artifacts
    assert archive.tested
    assert archive.trials[0].command == "catcher"
    files = {Path(name).name: content for name, content in members(archive.path).items()}
    assert {name for name in files if name.endswith(".dll")} == {"thrower.dll", "libomp.dll"}
    assert "?refuse@@YAXAEAH@Z" in read_binary(files["thrower.dll"]).exports
    symbols = members(read_symbols(archive.path).artifacts[0].path)
    assert {Path(name).name for name in symbols} >= {"catcher.pdb", "thrower.pdb"}
    assert not any(b".debug_info" in content for content in files.values())
    assert not any(b"mingw-w64" in text for name, text in files.items() if name.endswith(".json"))


def test_a_wheel_is_built_again_only_when_the_sdk_changes(msvc):
    top = """
        #include <WinDows.h>
        #include "SUB\\\\Value.h"
        #if !defined(_MSC_VER) || defined(__MINGW32__) || defined(__GNUC__) || !defined(_DLL)
        #error This is not MSVC's ABI
        #endif
        #pragma comment(lib, "USER32.LIB")
        const char *file = __FILE__;
        static int team(void) {
            int size = 0;
        #pragma omp parallel num_threads(2) reduction(+ : size)
            size++;
            return size;
        }
    """.replace("\\\\", "\\")
    project = c_project(
        Path("demo"),
        top=top,
        result="PyLong_FromLong(IsCharUpperA('A') * VALUE * team())",
        extension="extra_compile_args=['/WX', '/openmp'], extra_link_args=['/UNHEARD-OF']",
        files={"sub/value.h": "#define VALUE 21"},
    )
    sdk = Path("my sdk")
    shutil.copytree(msvc["sdk"], sdk, symlinks=True)
    command = 'python -c "import demo; assert demo.answer() == 42"'
    settings = {"abi": "msvc", "sdk": sdk, "test-command": command}
    result = build_wheels(project, settings=settings)
    assert codes(result) == [NOTE]  # CPython brings vcruntime140.dll
    (wheel,) = result.artifacts
    assert wheel.tested
    assert not any(b"portwright/layout" in text for text in members(wheel.path).values())

    def planned(**changed):
        return plan_builds(project, settings=settings | changed).details["jobs"][0]["result"]

    assert planned() == "unchanged"
    (sdk / "crt/include/added.h").touch()
    assert planned() == "planned"


def test_a_missing_cxx_function_is_not_blamed_on_the_abi(msvc):
    top = "namespace other { int absent(int); }"
    project = c_project(Path("demo"), suffix="cpp", top=top, on_import="other::absent(1)")
    result = build_wheels(project, settings=msvc)
    assert codes(result) == [NOTE, "link-error"]
    assert "other::absent(int)" in result.findings[1].message


def test_keep_going_lists_the_errors_of_every_file(msvc):
    files = {
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.20)
            project(two C)
            add_library(one SHARED one.c)
            add_executable(two two.c)
            target_link_libraries(two one)
        """,
        "one.c": "int one(void) { return absent; }",
        "two.c": "#include <atlbase.h>",
    }
    result = build_wheels(write_files(Path("two"), files), settings={**msvc, "keep-going": True})
    places = {(finding.code, finding.path) for finding in result.findings[1:]}
    assert places == {("compile-error", "one.c"), ("incomplete-sdk", "two.c")}


def test_the_scripts_of_env_take_either_kind_of_options(msvc):
    report = export_toolchain(out="tools", settings=msvc)
    assert codes(report) == [NOTE]
    write_files(Path(), {"a.c": "#include <windows.h>\nint main(void) { return !_MSC_VER; }"})
    subprocess.check_call([report.details["toolchain"]["variables"]["CC"], "a.c", "-o", "a.exe"])
    subprocess.check_call(["tools/bin/clang-cl", "/WX", "/Feb.exe", Path("a.c").absolute()])
    for program in ("a.exe", "b.exe"):
        assert read_binary(Path(program).read_bytes()).format == "PE"


def test_a_linux_target_needs_no_sdk():
    settings = {"abi": "msvc", "targets": ["linux_x86_64"]}
    report = export_toolchain(out="tools", settings=settings)
    assert codes(report) == []
    assert not Path("tools/bin/clang-cl").exists()
