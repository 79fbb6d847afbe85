"""Wheels and programs for macOS. Nothing here can run them, so the tests read what was made."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from run_cli import portwright, report
from sample_projects import EXAMPLES, c_project, members, module_source, write_files

from portwright import build_wheels
from portwright.formats.native import read_binary
from portwright.model.platform import Platform
from portwright.toolchain.macos.install import fetch_macos_toolchain
from portwright.toolchain.macos.stubs import write_stub
from portwright.workflows.shared.context import open_context

pytestmark = pytest.mark.compiled

ARM = "macosx_arm64"
MODULE = "demo.cpython-312-darwin.so"
SEES_DARWIN = """
import ctypes.util, multiprocessing, os, platform, subprocess, sys, sysconfig, urllib.request
from setuptools import Extension, setup
assert (sys.platform, platform.system(), os.uname().sysname) == ("darwin", "Darwin", "Darwin")
assert platform.mac_ver()[::2] == ("11.0", "{arch}") and platform.machine() == "{arch}"
assert sysconfig.get_platform() == "macosx-11.0-{arch}" and urllib.request.getproxies() is not None
assert subprocess.check_output(["uname", "-sm"]).split() == [b"Darwin", b"{arch}"]
assert os.path.isdir(subprocess.check_output(["xcrun", "--show-sdk-path"]).strip())
import six
universal = ["-arch", "arm64", "-arch", "x86_64", "-mmacosx-version-min=10.9"]
extension = Extension(
    "demo", ["demo.cpp"], libraries=["z"], extra_compile_args=universal, extra_link_args=universal
)
setup(name="demo", version="1.0", py_modules=[], ext_modules=[extension])
"""
NEEDS_HELPERS = """
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <zlib.h>
volatile _Complex double one = 1;
static long answer_of() {
    std::unordered_map<std::string, long> known{{zlibVersion(), (long)__real__(one / one)}};
    if (__builtin_available(macOS 13, *)) known["new"] = 1;
#ifdef __x86_64__
    known["avx2"] = __builtin_cpu_supports("avx2");
#endif
    try { return known.at("other"); } catch (const std::out_of_range &) { return 0; }
}
"""


def only_artifact(source, target=ARM, **settings):
    result = build_wheels(source, settings={"targets": [target], **settings})
    assert result.exit_code == 0, result.findings
    (artifact,) = result.artifacts
    assert not artifact.tested and "macOS" in artifact.trials[0].unverified
    return artifact.path, result


def the_error(*args):
    answer = report("build", *args, "--target", ARM)
    assert answer["exit"] and not answer["artifacts"]
    (error,) = (finding for finding in answer["findings"] if finding["severity"] == "error")
    return error


@pytest.mark.parametrize(("arch", "python"), [("arm64", "3.14t"), ("x86_64", "3.10")])
def test_the_build_sees_darwin_and_links_only_what_macos_has(arch, python):
    source = module_source(top=NEEDS_HELPERS, result="PyLong_FromLong(answer_of())")
    files = {"setup.py": SEES_DARWIN.format(arch=arch), "demo.cpp": source}
    requires = ["six; sys_platform == 'darwin'", "six < 0; sys_platform == 'linux'"]
    settings = {"pythons": [python], "build-requires": requires}
    wheel, result = only_artifact(write_files(Path("p"), files), f"macosx_{arch}", **settings)
    assert wheel.name.endswith(f"-macosx_11_0_{arch}.whl") and not result.findings
    module = read_binary(members(wheel)[f"demo.cpython-{python.replace('.', '')}-darwin.so"])
    assert module.machine == arch
    libraries = {need.name.removeprefix("/usr/lib/") for need in module.needs}
    assert libraries == {"libSystem.B.dylib", "libc++.1.dylib", "libz.1.dylib"}
    assert all(name.lstrip("_").startswith("Py") for name in module.undefined)
    # The libc++ of macOS 11 lacks it, though the headers' own has it.
    assert not any("__hash_memory" in name for name in module.imported)


def test_two_builds_give_the_same_bytes():
    project = c_project(Path("p"))
    first = only_artifact(project)[0].read_bytes()
    shutil.rmtree("wheelhouse")
    assert only_artifact(project.rename("elsewhere"))[0].read_bytes() == first


@pytest.mark.parametrize("example", ["with-cmake", "with-meson", "with-ctypes", "with-rust"])
def test_each_build_system_gives_a_wheel(example):
    wheel, _ = only_artifact(EXAMPLES / example)
    native = [data for name, data in members(wheel).items() if name.endswith((".so", ".dylib"))]
    assert wheel.name.endswith("-macosx_11_0_arm64.whl")
    assert {(each.format, each.machine) for each in map(read_binary, native)} == {
        ("Mach-O", "arm64")
    }


@pytest.mark.parametrize("components", ["Interpreter Development.Module", "Development.Module"])
def test_cmake_names_a_module_for_the_targets_python(components):
    cmake = f"""
        cmake_minimum_required(VERSION 3.20)
        project(demo C)
        find_package(Python REQUIRED COMPONENTS {components})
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
    assert MODULE in members(only_artifact(write_files(Path("p"), files))[0])


def test_a_function_that_nothing_defines_fails_the_link():
    project = c_project(Path("p"), top="long absent(void);", result="PyLong_FromLong(absent())")
    error = the_error(project)
    assert error["code"] == "link-error" and "absent" in error["message"]


def test_a_newer_function_fails_until_the_floor_is_raised_and_then_the_tag_shows_it():
    top = "#include <sys/stat.h>"
    project = c_project(Path("p"), top=top, result='PyLong_FromLong(mkfifoat(0, "", 0))')
    error = the_error(project)
    assert error["code"] == "newer-macos-api" and "MACOSX_DEPLOYMENT_TARGET=13.0" in error["hint"]
    assert only_artifact(project, "macosx_13_0_arm64")[0].name.endswith("_13_0_arm64.whl")
    raised = only_artifact(project, environment={"MACOSX_DEPLOYMENT_TARGET": "14.0"})[0]
    assert raised.name.endswith("macosx_14_0_arm64.whl")


def test_a_later_macos_in_the_compile_flags_alone_raises_the_tag_of_the_one_abi3_wheel():
    setup = """
        from setuptools import Extension, setup
        flags = {"extra_compile_args": ["-mmacosx-version-min=13.0"], "extra_link_args": ["-Wl,-w"]}
        extension = Extension("demo", ["demo.c"], py_limited_api=True, **flags)
        options = {"bdist_wheel": {"py_limited_api": "cp311"}}
        setup(name="demo", version="1.0", py_modules=[], ext_modules=[extension], options=options)
    """
    top = "#include <sys/stat.h>"
    source = module_source(top=top, result='PyLong_FromLong(mkfifoat(0, "", 0))')
    project = write_files(Path("p"), {"setup.py": setup, "demo.c": source})
    for expected in ("unverified", "unchanged"):
        wheel, result = only_artifact(project, pythons=["3.11", "3.12"])
        assert wheel.name == "demo-1.0-cp311-abi3-macosx_13_0_arm64.whl"
        assert [row["result"] for row in result.details["jobs"]] == [expected] * 2


@pytest.mark.parametrize(
    ("top", "code", "said"),
    [
        ("#include <sys/epoll.h>", "compile-error", "header of Linux"),
        ("#include <sys/xattr.h>", "apple-sdk-needed", "sys/xattr.h"),
        ("void objc_msgSend(); void *p = objc_msgSend;", "apple-sdk-needed", "Objective-C"),
        ("void gzopen64(); void *p = gzopen64;", "link-error", "gzopen64"),
    ],
)
def test_apples_sdk_is_advised_only_where_it_may_help(top, code, said):
    error = the_error(c_project(Path("p"), top=top, extension='libraries=["z"]'))
    assert error["code"] == code and said in error["message"]


def test_a_build_that_runs_its_own_program_is_told_so():
    setup = """
        import subprocess
        subprocess.check_call(["cc", "main.c", "-o", "generator"])
        subprocess.check_call(["./generator"])
    """
    project = write_files(Path("p"), {"setup.py": setup, "main.c": "int main() {}"})
    assert "runs what it compiles" in the_error(project)["message"]


def test_a_framework_needs_an_sdk_and_the_users_own_is_used():
    top = "#include <CoreFoundation/CoreFoundation.h>"
    link = 'extra_link_args=["-framework", "CoreFoundation"]'
    project = c_project(Path("p"), top=top, result="PyLong_FromLong(CFStandIn())", extension=link)
    error = the_error(project)
    assert error["code"] == "apple-sdk-needed" and "--macos-sdk" in error["hint"]
    assert the_error(project, "--macos-sdk", "p")["code"] == "no-sdk"
    # A stand-in for Apple's: the usual SDK, with one made-up framework.
    with open_context(None) as context:
        usual = fetch_macos_toolchain(context, Platform.parse("macosx_11_0_arm64")).sysroot
    name = "/System/Library/Frameworks/CoreFoundation.framework"
    framework = Path(f"{shutil.copytree(usual, 'My.sdk', symlinks=True)}{name}")
    write_files(framework, {"Headers/CoreFoundation.h": "long CFStandIn(void);"})
    write_stub(framework / "CoreFoundation.tbd", "arm64", f"{name}/CoreFoundation", ["_CFStandIn"])
    wheel, _ = only_artifact(project, **{"macos-sdk": "My.sdk"})
    needs = [need.name for need in read_binary(members(wheel)[MODULE]).needs]
    assert f"{name}/CoreFoundation" in needs
    Path("My.sdk/SDKSettings.json").write_text("{")
    assert the_error(project, "--macos-sdk", "My.sdk")["code"] == "no-sdk"


def test_a_missing_library_is_fetched_bundled_and_credited():
    project = c_project(
        Path("p"),
        top="#include <openssl/crypto.h>",  # its library records its folder, so it is rewritten
        result="PyLong_FromLong(OpenSSL_version_num())",
        extension='libraries=["crypto"]',
    )
    wheel, result = only_artifact(project)
    assert [finding.code for finding in result.findings] == ["dependencies-added"]
    files = members(wheel)
    assert any(".dylibs/libcrypto" in name for name in files)
    assert any("licenses" in name and "openssl" in name for name in files)
    assert report("audit", wheel)["exit"] == 0


def test_a_program_is_built_with_its_library_and_an_unanswered_probe_is_reported():
    cmake = """
        cmake_minimum_required(VERSION 3.20)
        project(hello C)
        include(CheckCSourceRuns)
        check_c_source_runs("int main(void) { return 0; }" RUNS)
        add_library(greeting SHARED greeting.c)
        add_executable(hello hello.c)
        target_link_libraries(hello greeting)
        install(TARGETS hello greeting)
    """
    files = {
        "CMakeLists.txt": cmake,
        "greeting.c": "int greet(void) { return 0; }",
        "hello.c": "int greet(void); int main(void) { return greet(); }",
    }
    archive, result = only_artifact(write_files(Path("p"), files))
    assert [finding.code for finding in result.findings] == ["probe-not-run"]
    with tarfile.open(archive) as tar:
        program = next(name for name in tar.getnames() if name.endswith("bin/hello"))
        assert read_binary(tar.extractfile(program).read()).is_program
    assert report("audit", archive)["exit"] == 0


def test_a_binary_for_linux_is_not_delivered(linux):
    setup = """
        from setuptools import Distribution, setup
        class Native(Distribution):
            def has_ext_modules(self): return True
        setup(name="demo", packages=["demo"], package_data={"": ["core.*"]}, distclass=Native)
    """
    core = linux.module(name="core").path.read_bytes()
    files = {"setup.py": setup, "demo/__init__.py": "", "demo/core.so": core}
    assert the_error(write_files(Path("p"), files))["code"] == "wrong-architecture"


def test_what_would_have_to_run_there_is_refused():
    project = c_project(Path("p"))
    wheel, _ = only_artifact(project)
    assert report("test", wheel)["codes"] == ["wrong-wheel"]
    refused = portwright("run", "--target", ARM, "--", "python", "-V")
    assert refused.returncode == 2 and "Nothing on Linux can run" in refused.stderr
    assert the_error(project, "--sanitize", "undefined")["code"] == "no-sanitizer"
    assert the_error(project, "--debug")["code"] == "bad-setting"


def test_env_gives_a_compiler_that_links_an_extension():
    written = json.loads(portwright("env", "--target", ARM, "--format", "json").stdout)
    variables = written["toolchain"]["variables"]
    Path("demo.c").write_text(module_source())
    command = '$CC -bundle $PYTHON_CFLAGS demo.c -o "demo$PYTHON_EXT_SUFFIX"'
    subprocess.check_call(command, shell=True, env={**variables, "PATH": "/usr/bin:/bin"})
    assert "PyInit_demo" in {
        name.lstrip("_") for name in read_binary(Path(MODULE).read_bytes()).exports
    }
