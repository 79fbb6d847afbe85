"""Cargo and CMake projects with no Python packaging, and the toolchain for other build systems."""

import os
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
from run_cli import portwright, report
from sample_projects import EXAMPLES, members, write_files

from portwright import build_wheels, export_toolchain
from portwright.index.conda import conda_environment
from portwright.workflows.shared.context import open_context

pytestmark = pytest.mark.wine

TOOL = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(tool VERSION 2.1 LANGUAGES C)
        add_library(core SHARED core.c)
        add_executable(tool tool.c)
        target_link_libraries(tool core)
    """,
    "core.c": "int answer(void) { return 42; }",
    "tool.c": "int answer(void);\nint main(void) { return answer() != 42; }",
}


@pytest.mark.parametrize(
    ("target", "profile", "name"),
    [
        ("win_amd64", "release", "server-1.0.0-win_amd64.zip"),
        ("win_amd64", "debug", "server-1.0.0-win_amd64-debug.zip"),
        ("linux_aarch64", "release", "server-1.0.0-manylinux_2_28_aarch64.tar.gz"),
    ],
)
def test_a_cargo_server_with_a_cmake_library_runs(target, profile, name):
    result = build_wheels(EXAMPLES / "server", settings={"targets": [target], "profile": profile})
    assert {finding.code for finding in result.findings} <= {"build-script-rewritten"}
    (archive,) = result.artifacts
    assert (archive.path.name, archive.tested) == (name, True)
    assert archive.trials[0].command == "server --self-test"
    if target == "win_amd64":
        assert any(name.endswith(".pdb") for name in members(archive.path)) == (profile == "debug")


def test_of_other_crates_in_a_repository_only_those_that_are_built_are_reported():
    script = 'fn main() { if cfg!(windows) { println!("cargo:rustc-link-lib=ws2_32"); } }'
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    files = {
        "app/Cargo.toml": manifest.format("app") + '[dependencies]\nused = { path = "../used" }\n',
        "app/src/main.rs": "fn main() {}",
        "template/Cargo.toml": "[package]\nname = {{name}}\n",
        "template/build.rs": script,
    }
    for name in ("used", "unused"):
        files |= {
            f"{name}/Cargo.toml": manifest.format(name),
            f"{name}/build.rs": script,
            f"{name}/src/lib.rs": "",
        }
    repository = write_files(Path("repository"), files)
    subprocess.run(["git", "init", "--quiet", repository], check=True)
    subprocess.run(["git", "add", "."], cwd=repository, check=True)
    result = build_wheels(repository / "app", settings={"targets": ["win_amd64"]}, test=False)
    assert [(finding.code, finding.path) for finding in result.findings] == [
        ("build-script-rewritten", "../used/build.rs")
    ]


def test_programs_are_shipped_with_their_libraries():
    settings = {"targets": ["win_amd64", "linux_x86_64"], "test-command": "tool"}
    result = build_wheels(write_files(Path("p"), TOOL), settings=settings)
    windows, linux = result.artifacts
    assert windows.tested and linux.tested
    notices = {"licenses", "sboms"}
    tops = {Path(name).parts[1] for name in members(windows.path)}
    assert tops == {"core.dll", "tool.exe", *notices}
    with tarfile.open(linux.path) as tar:
        assert {Path(m.name).parts[1] for m in tar} == {"libcore.so", "tool", *notices}


@pytest.mark.parametrize("target", ["win_amd64", "linux_x86_64"])
def test_programs_are_treated_as_wheels_are(target):
    files = {
        **TOOL,
        "CMakeLists.txt": TOOL["CMakeLists.txt"]
        + "target_compile_options(core PRIVATE -march=native)",
        "tool.c": '#include <stdio.h>\nint main(int n, char **a) { return !fopen(a[1], "r"); }',
    }
    settings = {"targets": [target], "test-command": "tool {project}/core.c"}
    for profile in ("release", "debug"):
        result = build_wheels(
            write_files(Path("p"), files), settings={**settings, "profile": profile}
        )
        assert [finding.code for finding in result.findings] == ["march-native"]
        assert result.artifacts[0].tested
        shutil.unpack_archive(result.artifacts[0].path, profile)
        (program,) = Path(profile).glob("*/tool*")
        assert (b".debug_info" in program.read_bytes()) == (profile == "debug")


def test_a_program_that_dies_at_start_is_not_delivered():
    files = {**TOOL, "core.c": "int answer(void) { return *(volatile int *)0; }"}
    answer = report("build", write_files(Path("p"), files))
    assert (answer["exit"], answer["codes"], answer["artifacts"]) == (1, ["program-died"], [])


@pytest.mark.parametrize(
    ("body", "codes", "tested"),
    [
        ("assert(0);", ["program-died"], []),
        ("abort();", ["program-died"], []),
        ("return 3;", [], [False]),
        ("return 2;", [], [True]),
    ],
)
def test_an_abort_on_windows_is_not_an_ordinary_exit_code(body, codes, tested):
    source = f"#undef NDEBUG\n#include <assert.h>\n#include <stdlib.h>\nint main() {{ {body} }}"
    result = build_wheels(write_files(Path("p"), {**TOOL, "tool.c": source}))
    assert [finding.code for finding in result.findings] == codes
    assert [artifact.tested for artifact in result.artifacts] == tested


def test_a_program_for_another_machine_is_not_delivered(windows):
    stray = windows.program().path
    cmake = (
        "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\ninstall(PROGRAMS a.exe TYPE BIN)"
    )
    project = write_files(Path("p"), {"CMakeLists.txt": cmake, "a.exe": stray.read_bytes()})
    answer = report("build", project, "--target", "linux_aarch64")
    assert ("wrong-architecture" in answer["codes"], answer["artifacts"]) == (True, [])


def test_the_printed_variables_serve_a_shell_and_cmake():
    write_files(Path("p"), TOOL)
    lines = portwright("env", "--target", "linux_aarch64", "--out", "with space").stdout
    script = f'{lines}\ncmake -S p -B out -G Ninja && ninja -C out && "$CC" p/*.c -o plain'
    subprocess.check_call(["sh", "-ec", script])
    for program in ("out/tool", "./plain"):
        assert portwright("run", "--target", "linux_aarch64", program).returncode == 0


def offline_rules():
    """Bazel would download these two, which only pass on to rules that are built into it."""
    kinds = {
        "cc": "binary import library proto_library test toolchain toolchain_suite",
        "java": "binary import library plugin proto_library runtime test toolchain",
    }
    for language, names in kinds.items():
        rules = [f"{language}_{name}" for name in names.split()]
        defs = "".join(f"def {rule}(**k):\n    native.{rule}(**k)\n" for rule in rules)
        files = {"WORKSPACE": "", f"{language}/BUILD": "", f"{language}/defs.bzl": defs}
        folder = write_files(Path(f"rules_{language}").absolute(), files)
        yield f"--override_repository={folder.name}={folder}"


def test_bazel_builds_an_extension_for_windows(tmp_path):
    with open_context(None) as context:
        bazel = conda_environment(context, ["bazel 6.5.*"], None, None)
    options = export_toolchain(out="kit").details["toolchain"]["files"]["bazel"]
    workspace = shutil.copytree(EXAMPLES / "with-bazel", tmp_path / "workspace")
    start = [bazel / "bin/bazel", "--batch", f"--output_base={tmp_path / 'bazel'}"]
    # Bazel trusts its own files only if they are dated in the future, which unpacking loses.
    for file in (bazel / "share/bazel/install").rglob("*"):
        os.utime(file, (time.time() + 10 * 365 * 86400,) * 2)
    env = {**os.environ, "CONDA_PREFIX": str(bazel), "JAVA_HOME": str(bazel / "lib/jvm")}
    subprocess.check_call(
        [*start, f"--bazelrc={options}", "build", *offline_rules(), "//:module"],
        cwd=workspace,
        env=env,
    )
    shutil.copyfile(workspace / "bazel-bin/greeting.pyd", "greeting.pyd")
    greeted = portwright("run", "python", "-c", "import greeting; print(greeting.greet('Bazel'))")
    assert greeted.stdout.strip() == "Hello, Bazel"
