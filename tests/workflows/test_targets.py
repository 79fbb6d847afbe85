"""Wheels for Linux and ARM64, through real compilers, QEMU and each target's CPython."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from run_cli import portwright, report
from sample_projects import EXAMPLES, c_project, members, module_source, write_files

from portwright import build_wheels
from portwright.formats.native import read_binary

pytestmark = pytest.mark.wine

FACTS = """
import os, platform, subprocess, sys
ask = [sys.executable, "-c", "import platform; print(platform.machine())"]
child = subprocess.check_output(ask, text=True).strip()
through_sh = subprocess.check_output(subprocess.list2cmdline(ask), shell=True, text=True).strip()
assert os.system("exit 3") == 3 << 8
assert subprocess.check_output(["e", "a", "b"], executable="/" * 99 + "bin/echo") == b"a b\\n"
print(platform.machine(), child, through_sh, os.confstr("CS_GNU_LIBC_VERSION"))
"""
THROWS = """
#include <stdexcept>
#include <string>
#include <thread>
static long caught() {
    thread_local std::string own = "seven";
    std::string word = own;
    long size = 0;
    std::thread([&] {
        try { throw std::runtime_error(word); }
        catch (const std::exception &error) { size = std::string(error.what()).size(); }
    }).join();
    return size;
}
"""


def only_wheel(source, target, **settings):
    result = build_wheels(source, settings={"targets": [target], **settings})
    assert result.exit_code == 0, result.findings
    (artifact,) = result.artifacts
    return artifact, result


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("glibc", ["2.17", "2.28"])
def test_a_manylinux_wheel_is_tested_on_the_glibc_of_its_tag(arch, glibc):
    tag = f"manylinux_{glibc.replace('.', '_')}_{arch}"
    project = c_project(Path("p"), suffix="cpp", top=THROWS, result="PyLong_FromLong(caught())")
    test = {"test-command": 'python -c "import demo; assert demo.answer() == 5"'}
    wheel, _ = only_wheel(project, tag, **test)
    assert wheel.tested and wheel.path.name.endswith(f"{tag}.whl")
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel.path])
    minor, machine = re.search(rb'tag:\s+"manylinux_2_(\d+)_(\w+)"', shown).groups()
    assert int(minor) <= int(glibc[2:]) and machine.decode() == arch
    facts = portwright("run", "--target", tag, "--", "python", "-c", FACTS)
    assert facts.stdout.split() == [arch, arch, arch, "glibc", glibc]


@pytest.mark.parametrize("example", ["with-meson", "with-ctypes"])
def test_the_examples_build_for_linux_on_arm(example):
    wheel, _ = only_wheel(EXAMPLES / example, "linux_aarch64")
    assert wheel.tested and wheel.trials[0].ran_on.endswith("under QEMU")


def test_the_build_sees_the_targets_platform_and_numpy():
    setup = """
        import platform, sysconfig, numpy
        from setuptools import Extension, setup
        assert (platform.machine(), sysconfig.get_platform()) == ("aarch64", "linux-aarch64")
        extension = Extension("demo", ["demo.c"], include_dirs=[numpy.get_include()])
        extension.extra_objects = [numpy.get_include() + "/../lib/libnpymath.a"]
        setup(name="demo", version="1.0", py_modules=[], ext_modules=[extension])
    """
    source = module_source(
        top="#include <numpy/npy_math.h>", result="PyFloat_FromDouble(npy_spacing(1.0))"
    )
    project = write_files(Path("p"), {"setup.py": setup, "demo.c": source})
    test = 'python -c "import demo; assert demo.answer() == 2**-52"'
    settings = {"build-requires": ["numpy"], "test-command": test, "pythons": ["3.14t"]}
    assert only_wheel(project, "linux_aarch64", **settings)[0].tested


def test_win_arm64_runs_where_it_has_a_python_and_says_so_elsewhere():
    top = f"#include <winsock2.h>\n#include <ws2tcpip.h>\n{THROWS}"
    result = 'PyLong_FromLong(caught() + inet_pton(AF_INET, "10.0.0.1", new in_addr))'
    project = c_project(
        Path("p"), suffix="cpp", top=top, result=result, extension='libraries=["ws2_32"]'
    )
    test = (
        "python -c \"import demo, sys; assert (demo.answer(), 'ARM64' in sys.version) == (6, 1)\""
    )
    options = ["--target=win_arm64", "--python=3.11", "--python=3.14", "--test-command", test]
    answer = report("build", project, *options)
    old, new = answer["artifacts"]
    assert (answer["exit"], old["tested"], new["tested"]) == (0, False, True)
    assert answer["skipped"][0]["reason"].startswith("Audited, not run. ")
    module = read_binary(members(old["path"])["demo.cp311-win_arm64.pyd"])
    assert module.machine == "arm64"


def test_cmake_builds_for_win_arm64():
    settings = {"targets": ["win_arm64"]}
    cmake = """
        cmake_minimum_required(VERSION 3.20)
        project(demo C)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        python_add_library(demo MODULE WITH_SOABI demo.c)
        install(TARGETS demo DESTINATION .)
    """
    pyproject = """
        project = { name = "demo", version = "1.0" }
        [build-system]
        requires = ["scikit-build-core"]
        build-backend = "scikit_build_core.build"
    """
    files = {"CMakeLists.txt": cmake, "pyproject.toml": pyproject, "demo.c": module_source()}
    (wheel,) = build_wheels(write_files(Path("p"), files), settings=settings, test=False).artifacts
    (module,) = [data for name, data in members(wheel.path).items() if name.endswith(".pyd")]
    assert read_binary(module).machine == "arm64"
    assert not any(":" in name for name in members(wheel.path))


@pytest.mark.parametrize("target", ["linux_aarch64", "win_arm64"])
def test_a_binary_for_another_machine_is_not_delivered(target, compile_dll, linux):
    if target == "win_arm64":
        name, built = "demo/core.pyd", compile_dll("core.pyd", module_source("core"))
    else:
        name, built = "demo/core.so", linux.module(name="core").path
    setup = """
        from setuptools import Distribution, setup
        class Native(Distribution):
            def has_ext_modules(self): return True
        setup(name="demo", packages=["demo"], package_data={"": ["core.*"]}, distclass=Native)
    """
    files = {"setup.py": setup, "demo/__init__.py": "", name: built.read_bytes()}
    answer = report("build", write_files(Path("p"), files), "--target", target, "--no-test")
    assert (answer["exit"], answer["artifacts"]) == (1, [])
    assert "wrong-architecture" in answer["codes"]


@pytest.mark.parametrize("target", ["win_amd64", "linux_aarch64"])
def test_setuptools_rust_with_abi3_and_a_crate_that_compiles_c(target):
    wheel, _ = only_wheel(EXAMPLES / "with-rust", target)
    assert wheel.tested and "-cp310-abi3-" in wheel.path.name


def test_maturin_for_linux_on_arm():
    files = {
        name: (EXAMPLES / "with-rust" / name).read_text()
        for name in ("Cargo.toml", "build.rs", "src/lib.rs", "src/hash.c")
    }
    files["Cargo.toml"] = re.sub(r',? ?"abi3-py\d+"', "", files["Cargo.toml"])
    files["pyproject.toml"] = '[build-system]\nrequires = ["maturin"]\nbuild-backend = "maturin"'
    wheel, _ = only_wheel(write_files(Path("p"), files), "linux_aarch64")
    assert wheel.tested and "-cp312-cp312-" in wheel.path.name


def test_setuptools_compiles_in_parallel_only_where_the_project_cant_mind():
    setup = """
        import multiprocessing
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext
        class Forks(build_ext):
            def run(self):
                super().run()
                child = multiprocessing.get_context("fork").Process(
                    target=self.compiler.compile, args=(["slow.c"],)
                )
                child.start()
                child.join()
        first = Extension("first", ["first.c", "slow.c"])
        built = "build/lib.linux-x86_64-cpython-312/first.cpython-312-x86_64-linux-gnu.so"
        demo = Extension("demo", ["demo.c"], extra_link_args=["-Wl,--as-needed", built])
        setup(name="demo", py_modules=[], ext_modules=[first, demo], cmdclass={"build_ext": Forks})
    """
    slow = "".join(f"int slow{n}(int x) {{ return x % {n + 2}; }}\n" for n in range(2000))
    files = {"setup.py": setup, "slow.c": slow}
    files |= {f"{name}.c": module_source(name) for name in ("first", "demo")}
    assert only_wheel(write_files(Path("p"), files), "linux_x86_64", timeout=120)[0].tested
