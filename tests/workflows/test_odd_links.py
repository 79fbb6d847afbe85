"""The step that moves symbols out of every link leaves unusual builds as they should be."""

import subprocess
import tarfile
from pathlib import Path

import pytest
from sample_projects import write_files

from portwright import build_wheels
from portwright.toolchain.llvm import fetch_llvm
from portwright.workflows.shared.context import open_context

RAW = "-nostdlib -static -Wl,--oformat=binary,-e,main ${CMAKE_SOURCE_DIR}/sub/a.c -o raw"
FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(demo VERSION 1.0 LANGUAGES C)
        add_subdirectory(sub)
        install(FILES data.o DESTINATION share)
    """,
    # A name that starts with a digit looks like the folder of CMake's own probes.
    "sub/CMakeLists.txt": f"""
        add_executable(7z a.c)
        install(TARGETS 7z)
        add_custom_command(TARGET 7z POST_BUILD COMMAND ${{CMAKE_C_COMPILER}} {RAW})
    """,
    "sub/a.c": "int main(void) { return 0; }\n",
}


@pytest.mark.compiled
def test_a_program_is_stripped_and_bare_code_and_a_ready_made_object_are_not():
    source = write_files(Path("demo"), FILES)
    with open_context(None) as context:
        clang = fetch_llvm(context) / "bin/clang"
    subprocess.run([clang, "-g", "-c", "sub/a.c", "-o", "data.o"], cwd=source, check=True)
    (archive,) = build_wheels(source, settings={"targets": "linux_x86_64"}, test=False).artifacts
    with tarfile.open(archive.path) as tar:
        packed = {Path(m.name).name: tar.extractfile(m).read() for m in tar if m.isfile()}
    assert b".debug_line" not in packed["7z"]
    assert packed["data.o"] == (source / "data.o").read_bytes()
