"""The shell wrappers, run on a clang that only prints its arguments."""

import shlex
import subprocess

import pytest

from portwright.model.platform import Platform
from portwright.toolchain.base import Flags
from portwright.toolchain.glibc import GlibcToolchain
from portwright.toolchain.mingw.toolchain import MingwToolchain
from portwright.toolchain.wrappers.compile_log import ScriptCompileLog
from portwright.toolchain.wrappers.cross_files import cmake_toolchain_file, meson_cross_file
from portwright.toolchain.wrappers.script_file import write_script
from portwright.toolchain.wrappers.scripts import CallLogging, write_tools


@pytest.fixture
def toolchain(tmp_path):
    (tmp_path / "a llvm/bin").mkdir(parents=True)
    write_script(tmp_path / "a llvm/bin/clang", 'printf "%s\\n" "$@"\n', {})

    def make(tag):
        kind = MingwToolchain if tag.startswith("win") else GlibcToolchain
        return kind(Platform.parse(tag), tmp_path / "a llvm", tmp_path / "sysroot")

    return make


def cc(folder, *args):
    return subprocess.check_output([folder / "bin/cc", *args], text=True).splitlines()


@pytest.mark.parametrize("tag", ["win_amd64", "win_arm64", "manylinux_2_17_aarch64"])
def test_every_flag_of_the_toolchain_is_delivered(tmp_path, toolchain, tag):
    flags = toolchain(tag).flags
    write_tools(tmp_path / "bin", toolchain(tag), Flags(link=["-extra"]))
    args = cc(tmp_path, "a.c")
    before, after = args[: args.index("a.c")], args[args.index("a.c") :]
    assert {*flags.target, *flags.compile, *flags.link, "-extra"} <= set(before)
    assert set(flags.libraries) <= set(after)
    assert set(flags.libraries).isdisjoint(cc(tmp_path, "--version"))


@pytest.mark.parametrize(
    "given", ["-march=native", "-I/usr/include", "-L /usr/lib", "-target x", "-fopenmp", "-lgomp"]
)
def test_what_describes_this_machine_or_is_absent_is_dropped(tmp_path, toolchain, given):
    write_tools(tmp_path / "bin", toolchain("manylinux_2_28_aarch64"))
    assert cc(tmp_path, *given.split(), "a.c") == cc(tmp_path, "a.c")


def test_each_call_is_logged(tmp_path, toolchain):
    (tmp_path / "log").mkdir()
    write_tools(
        tmp_path / "bin", toolchain("manylinux_2_28_x86_64"), logging=CallLogging(tmp_path / "log")
    )
    dropped = ["-march=native", "-fopenmp", "--target=riscv64-linux", "--portwright-dropped=/a b"]
    ran = cc(tmp_path, *dropped, "--target=x86_64-linux-gnu", "-c", "a.c", "-o", "a.o")
    shown = []
    compile_log = ScriptCompileLog(
        frozenset({tmp_path / "a.c"}), folder=tmp_path / "log", show=shown.append
    )
    compile_log.update()
    assert shlex.split(shown[0].splitlines()[0]) == ["+", str(tmp_path / "a llvm/bin/clang"), *ran]
    assert list(compile_log.dropped_options) == ["--target=riscv64-linux", "/a b"]
    assert (compile_log.native_options, compile_log.serial_openmp) == ({"-march=native"}, True)
    assert compile_log.outputs == {tmp_path / "a.o"}


@pytest.mark.parametrize(
    ("tag", "processor", "family"),
    [
        ("manylinux_2_28_x86_64", None, "x86_64"),
        ("manylinux_2_28_aarch64", "aarch64", "aarch64"),
        ("win_amd64", "AMD64", "x86_64"),
        ("win_arm64", "ARM64", "aarch64"),
    ],
)
def test_cmake_and_meson_are_told_of_a_cross_build(tmp_path, toolchain, tag, processor, family):
    cmake = cmake_toolchain_file(tmp_path, toolchain(tag), [], None)
    meson = meson_cross_file(tmp_path, toolchain(tag).spec, None)
    assert (f"CMAKE_SYSTEM_PROCESSOR [=[{processor}]=]" in cmake) == bool(processor)
    assert ("CMAKE_SYSTEM_NAME" in cmake) == bool(processor)
    assert ("needs_exe_wrapper = true" in meson) == bool(processor)
    assert f"cpu_family = '{family}'" in meson
