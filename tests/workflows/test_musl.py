"""Wheels and programs for musl, run on musl's own loader in a CPython that is compiled for it."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest
from run_cli import portwright, report
from sample_projects import EXAMPLES, c_project, make_tar, members, module_source, write_files

from portwright import build_wheels
from portwright.formats.native import read_binary
from portwright.model.target import Python, Target
from portwright.pythons.musl.compiling import compile_cpython
from portwright.workflows.shared.context import open_context

pytestmark = pytest.mark.wine

MUSL = "musllinux_x86_64"
LIBRARY = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(thrower CXX)
        add_library(thrower thrower.cpp)
        install(TARGETS thrower)
    """,
    "thrower.cpp": """
        #include <stdexcept>
        void fail() { throw std::out_of_range("seven"); }
    """,
    "LICENSE": "Anyone may use this.",
}
CATCHES = """
#include <sstream>
#include <stdexcept>
#include <thread>
void fail();
static long caught() {
    std::ostringstream text;
    std::thread([&] {
        try { fail(); } catch (const std::exception &error) { text << error.what() << 1.5; }
    }).join();
    return text.str().size();
}
"""


def only_artifact(source, target=MUSL, **settings):
    result = build_wheels(source, settings={"targets": [target], **settings})
    assert result.exit_code == 0, result.findings
    (artifact,) = result.artifacts
    return artifact


def auditwheel_tag(wheel):
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    return shown.split('"')[1]


def test_an_exception_of_a_bundled_source_library_is_caught_by_its_base_class():
    write_files(Path("thrower"), LIBRARY)
    project = c_project(
        Path("p"),
        suffix="cpp",
        top=CATCHES,
        result="PyLong_FromLong(caught())",
        extension='libraries=["thrower"]',
    )
    settings = {
        "source-libraries": {"thrower": {"source": "thrower", "license": "MIT"}},
        "test-command": 'python -c "import demo; assert demo.answer() == 8"',
    }
    wheel = only_artifact(project, **settings)
    assert wheel.tested and "with musl" in wheel.trials[0].ran_on
    assert wheel.path.name == "demo-1.0-cp313-cp313-musllinux_1_2_x86_64.whl"
    assert auditwheel_tag(wheel.path) == "musllinux_1_2_x86_64"
    files = members(wheel.path)
    needs = {
        need.name for need in read_binary(files["demo.cpython-313-x86_64-linux-musl.so"]).needs
    }
    assert "libc.musl-x86_64.so.1" in needs and len(needs) == 2
    sbom = json.loads(files["demo-1.0.dist-info/sboms/portwright.cdx.json"])
    assert {"thrower", "libc++", "musl"} <= {each["name"] for each in sbom["components"]}


def test_the_python_is_musls_own_and_has_the_modules_that_need_libraries():
    code = (
        "import bz2, ctypes, lzma, sqlite3, ssl, subprocess, sys, sysconfig, zlib\n"
        "assert not hasattr(ctypes.CDLL(None), 'gnu_get_libc_version')\n"
        "assert subprocess.call([sys.executable, '-c', 'exit(3)']) == 3\n"
        "assert subprocess.call('exit 4', shell=True) == 4\n"
        "print(sysconfig.get_config_var('SOABI'))"
    )
    ran = portwright("run", "--target", MUSL, "--", "python", "-c", code)
    assert ran.stdout.strip() == "cpython-313-x86_64-linux-musl", ran.stderr


@pytest.mark.parametrize("example", ["with-cmake", "with-meson", "with-rust"])
def test_each_build_system_gives_a_tested_wheel(example):
    wheel = only_artifact(EXAMPLES / example)
    assert wheel.tested and auditwheel_tag(wheel.path) == "musllinux_1_2_x86_64"


@pytest.mark.parametrize(("python", "libc"), [("3.10", "gnu"), ("3.12", "musl")])
def test_the_build_sees_musl_and_a_python_that_cant_be_compiled_leaves_it_unverified(python, libc):
    checks = """
        import platform, subprocess
        assert platform.libc_ver()[0] != "glibc"
        assert b"musl" in subprocess.run(["ldd", "--version"], capture_output=True).stderr
    """
    project = c_project(Path("p"), top="#ifdef __GLIBC__\n#error glibc\n#endif")
    write_files(project, {"checks.py": checks})
    with (project / "setup.py").open("a") as setup:
        setup.write('exec(open("checks.py").read())\n')
    wheel = only_artifact(project, "musllinux_aarch64", pythons=[python])
    assert not wheel.tested and "--musl-python" in wheel.trials[0].unverified
    assert f"demo.cpython-3{python[2:]}-aarch64-linux-{libc}.so" in members(wheel.path)
    assert auditwheel_tag(wheel.path) == "musllinux_1_2_aarch64"


def test_a_function_that_only_glibc_has_fails_the_wheel():
    top = "const char *gnu_get_libc_version(void);"
    project = c_project(Path("p"), top=top, result="PyUnicode_FromString(gnu_get_libc_version())")
    answer = report("build", project, "--target", MUSL)
    assert (answer["exit"], answer["artifacts"]) == (1, [])
    assert "gnu_get_libc_version" in json.dumps(answer["findings"])


def test_a_crash_on_musl_comes_with_its_line():
    project = c_project(Path("p"), on_import="*(volatile int *)0 = 1")
    answer = report("build", project, "--target", MUSL)
    (crash,) = (finding for finding in answer["findings"] if finding["severity"] == "error")
    assert answer["exit"] == 1 and "demo.c:7" in json.dumps(crash)


def test_a_binary_that_the_machines_own_compiler_made_is_not_delivered():
    Path("core.c").write_text(module_source("core", "#include <stdio.h>", on_import='puts("")'))
    with open_context(None) as context:
        headers = compile_cpython(context, Target("musllinux_1_2_x86_64", Python(13))) / "include"
    eval_env = portwright("env", "--target", "linux_x86_64", "--out", "glibc")
    assert eval_env.returncode == 0
    compiler = ["glibc/bin/cc", "-shared", f"-I{headers}/python3.13", "core.c", "-o", "core.so"]
    subprocess.check_call(compiler)
    setup = """
        from setuptools import Distribution, setup
        class Native(Distribution):
            def has_ext_modules(self): return True
        setup(name="demo", packages=["demo"], package_data={"": ["core.*"]}, distclass=Native)
    """
    files = {
        "setup.py": setup,
        "demo/__init__.py": "",
        "demo/core.so": Path("core.so").read_bytes(),
    }
    answer = report("build", write_files(Path("p"), files), "--target", MUSL, "--no-test")
    assert (answer["exit"], answer["artifacts"]) == (1, [])
    assert "glibc" in json.dumps(answer["findings"])


def test_conda_forges_libraries_are_refused_with_the_reason():
    project = c_project(Path("p"), top="#include <sodium.h>")
    (asked,) = report("build", project, "--target", MUSL, "--library", "libsodium")["findings"]
    assert asked["code"] == "libraries-need-glibc" and "source-libraries" in asked["hint"]
    (found,) = report("build", project, "--target", MUSL)["findings"]
    assert "only for glibc" in found["message"] and "[source-libraries.libsodium]" in found["hint"]


def test_a_supplied_python_is_used_and_an_unusable_one_is_refused():
    with open_context(None) as context:
        cpython = compile_cpython(context, Target("musllinux_1_2_x86_64", Python(13)))
    shutil.copytree(cpython, "own/python/install", symlinks=True)
    Path("own/python/install/lib/python3.13/supplied.py").touch()
    Path("own/python/sh").symlink_to("/bin/busybox")  # as in an image of Alpine
    with tarfile.open("own.tar", "w") as archive:
        archive.add("own/python", "python")
    run = ["run", "--target", MUSL, "--musl-python"]
    for path in ("own", "own.tar"):
        assert portwright(*run, path, "--", "python", "-c", "import supplied").returncode == 0
    other = portwright(*run, "own", "--python", "3.12", "--", "python", "-V")
    assert "own has python3.13 for x86_64" in other.stderr
    glibc = Path("glibc/bin")
    glibc.mkdir(parents=True)
    shutil.copy(sys.executable, glibc / f"python{sysconfig.get_python_version()}")
    make_tar(Path("notes.tar.gz"), {"README": "nothing"})
    for path, cause in {
        "glibc": "not dynamically linked to musl",
        "notes.tar.gz": "no CPy",
    }.items():
        refused = portwright(*run, path, "--", "python", "-V")
        assert refused.returncode == 2 and cause in refused.stderr


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("link", ["", "-static"])
def test_a_program_runs_and_so_does_a_probe_of_its_build(arch, link):
    cmake = f"""
        cmake_minimum_required(VERSION 3.20)
        project(hello C CXX)
        include(CheckCSourceRuns)
        check_c_source_runs("int main(void) {{ return 0; }}" RUNS)
        if(NOT RUNS)
            message(FATAL_ERROR "the probe did not run")
        endif()
        add_executable(hello hello.cpp)
        target_link_options(hello PRIVATE {link})
    """
    source = """
        #include <iostream>
        int main() { try { throw 7; } catch (int seven) { std::cout << seven << std::endl; } }
    """
    project = write_files(Path("p"), {"CMakeLists.txt": cmake, "hello.cpp": source})
    assert only_artifact(project, f"musllinux_{arch}", **{"test-command": "hello"}).tested


def test_a_program_that_musls_loader_rejects_has_not_started():
    cmake = """
        cmake_minimum_required(VERSION 3.20)
        project(hello C)
        add_library(other SHARED hello.c)
        set_target_properties(other PROPERTIES NO_SONAME ON LINK_FLAGS -Wl,-soname,libabsent.so)
        add_executable(hello hello.c)
        target_link_libraries(hello other)
    """
    files = {"CMakeLists.txt": cmake, "hello.c": "int main() {}"}
    files["portwright.toml"] = 'external-dlls = ["libabsent.so"]'  # so that the audit passes
    answer = report("build", write_files(Path("p"), files), "--target", MUSL)
    assert (answer["exit"], answer["codes"]) == (1, ["program-died"])


@pytest.mark.parametrize(("folder", "exit_code"), [("lib", 0), ("demo", 1)])
def test_a_library_that_cant_find_its_sibling_fails_only_inside_a_package(folder, exit_code):
    setup = f"""
        import os
        from setuptools import Distribution, setup
        class Native(Distribution):
            def has_ext_modules(self): return True
        os.system("cc -shared one.c -Wl,-soname,libone.so -o {folder}/libone.so")
        os.system("cc -shared one.c {folder}/libone.so -o {folder}/libtwo.so")
        data = {{"": ["*.so"]}}
        setup(name="demo", packages=["demo", "lib"], package_data=data, distclass=Native)
    """
    files = {"setup.py": setup, "demo/__init__.py": "", "lib/notes.txt": "", "one.c": "int one;"}
    answer = report("build", write_files(Path("p"), files), "--target", MUSL)
    assert answer["exit"] == exit_code and "import-failed" in answer["codes"]
    assert not any(artifact["tested"] for artifact in answer["artifacts"])


def test_a_test_can_start_a_program_that_the_wheel_has():
    setup = """
        import subprocess
        from setuptools import Extension, setup
        subprocess.check_call(["cc", "main.c", "-o", "helper"])
        setup(name="demo", py_modules=[], ext_modules=[Extension("demo", ["demo.c"])],
              data_files=[("bin", ["helper"])])
    """
    files = {"setup.py": setup, "demo.c": module_source(), "main.c": "int main() { return 5; }"}
    test = "python -c \"import demo, subprocess; assert subprocess.call('helper') == 5\""
    assert only_artifact(write_files(Path("p"), files), **{"test-command": test}).tested
