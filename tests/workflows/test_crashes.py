"""Crashes are shown with their source lines, from symbols that the artifact doesn't have."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest
from crashing_project import crashing_project, line_of
from debian_gdb import write_gdbs
from run_cli import portwright, report
from sample_projects import members, write_files

from portwright import build_wheels, publish_site, read_symbols, run_command, verify_wheel
from portwright.formats.build_id import build_id_offset, read_build_id
from portwright.model.findings import Failure

pytestmark = pytest.mark.wine
TARGETS = ["win_amd64", "linux_aarch64"]
EACH_IN_A_CHILD = """
import subprocess, sys
for how in sys.argv[1:]:
    subprocess.run([sys.executable, "-c", f"import demo\\ndef f(): demo.crash({how!r})\\nf()"])
"""


def build(folder, target, **settings):
    project = crashing_project(folder / "project")
    settings = {"targets": [target], "pythons": ["3.12"], **settings}
    (artifact,) = build_wheels(project, out=folder / "out", settings=settings, test=False).artifacts
    return artifact.path


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return {target: build(tmp_path_factory.mktemp(target), target) for target in TARGETS}


def extension_of(wheel):
    return next(data for name, data in members(wheel).items() if name.endswith((".pyd", ".so")))


@pytest.mark.parametrize(
    ("target", "runner", "test"),
    [
        ("win_amd64", ["pytest"], "tests/test_faults.py::Faults::test_it"),
        ("linux_aarch64", ["unittest", "discover"], "test_it of tests/test_faults.py"),
    ],
)
def test_a_crash_in_a_test_has_its_file_and_line_and_both_stacks(wheels, target, runner, test):
    wheel = wheels[target]
    assert b"faults.c" not in extension_of(wheel)
    settings = {
        "test-requires": ["pytest"] if "pytest" in runner else [],
        "environment": {"HOW": "null"},
    }
    project = crashing_project(Path("project"))
    (crash,) = verify_wheel(
        wheel, ["python", "-m", *runner, "tests"], cwd=project, settings=settings
    ).findings
    assert (crash.code, crash.path) == ("command-failed", "src/faults.c")
    assert crash.line == line_of("store")
    # The test before it survived the same fault.
    assert crash.message.endswith(f"0x0. The test was {test}.")
    lines = [line.strip() for line in crash.excerpt.splitlines()]
    assert lines[1:3] == [
        f"store at src/faults.c:{line_of('store')}",
        f"write_null at src/faults.c:{line_of('null')}",
    ]
    assert "crash at module.c:4" in lines
    assert lines[-2:] == ["Python stack, innermost first:", "test_it at tests/test_faults.py:6"]


@pytest.mark.parametrize("target", TARGETS)
def test_every_kind_of_crash_is_traced_and_a_handled_one_is_not(wheels, target, monkeypatch):
    monkeypatch.setattr("portwright.verify.crashes._MAX_CHILDREN", 10)
    kinds = {"abort": "abort", "jump": "jump", "overflow": "overflow", "exit": "store"}
    kinds |= {"thread": "store", "thread overflow": "overflow"}
    settings = {"targets": [target], "pythons": ["3.12"], "test-requires": [str(wheels[target])]}
    result = run_command(["python", "-c", EACH_IN_A_CHILD, "handled", *kinds], settings=settings)
    assert result.exit_code == 0
    assert {finding.code for finding in result.findings} == {"child-crashed"}
    assert [finding.line for finding in result.findings] == list(map(line_of, kinds.values()))
    found = dict(zip(kinds, (finding.excerpt for finding in result.findings), strict=True))
    assert "abort in " in found["abort"]
    assert "The thread that crashed ran no Python" in found["thread"]
    assert [kind for kind in kinds if "f at <string>:2" not in found[kind]] == ["exit"]


def test_an_access_violation_that_ctypes_catches_has_its_line_only_if_it_is_shown(wheels):
    script = """if True:
        import ctypes, demo
        call = ctypes.PyDLL(demo.__file__).PyInit_demo
        try: ctypes.string_at(8)
        except OSError: ctypes.cdll.ucrtbase._putenv(b"ON_IMPORT=null")
        call()
    """
    result = verify_wheel(wheels["win_amd64"], ["python", "-c", script])
    assert [finding.code for finding in result.findings] == ["command-failed", "crash-in-ctypes"]
    assert result.findings[1].line == line_of("store")


def test_the_symbols_of_another_build_are_not_used(wheels):
    built = wheels["win_amd64"]
    shutil.copytree(built.parent, "out")
    wheel = Path("out", built.name)
    with zipfile.ZipFile(wheel, "w") as zip_:
        for name, data in members(built).items():
            changed = bytearray(data)
            if name.endswith(".pyd"):
                changed[build_id_offset(data)] ^= 1
            zip_.writestr(name, changed)
    (crash,) = verify_wheel(wheel, settings={"environment": {"ON_IMPORT": "null"}}).findings
    assert (crash.code, crash.line) == ("import-crashed", None)
    assert "No symbols were found for this build of demo.cp312-win_amd64.pyd." in crash.excerpt
    # This is all that a user of Windows has to report.
    address = re.search(r"demo\S+\.pyd\+0x\w+", crash.excerpt)[0]
    with pytest.raises(Failure, match="No symbols"):
        read_symbols(wheel, [address])
    places = report("symbols", built, address)["places"]
    assert [(place["function"], place["line"]) for place in places] == [
        ("store", line_of("store")),
        ("write_null", line_of("null")),
    ]
    assert report("symbols", built, "other.dll+0x10")["codes"] == ["bad-offset"]


def test_a_programs_uncaught_exception_is_traced_through_a_stripped_static_library():
    cmake = """
        cmake_minimum_required(VERSION 3.20)
        project(tool CXX)
        add_library(core STATIC core.cpp)
        add_executable(tool tool.cpp)
        target_link_libraries(tool core)
        foreach(i RANGE 1500)  # enough for clang to give its linker a response file
          target_link_options(tool PRIVATE "-L/a folder/with/a/name/that/is/rather/long/${i}")
        endforeach()
        install(TARGETS tool core)
    """
    files = {
        "CMakeLists.txt": cmake,
        "core.cpp": "void check(int count) {\n  if (count == 3) throw count;\n}",
        "tool.cpp": "void check(int);\nint main(int count, char **) { check(count); }",
    }
    (archive,) = build_wheels(write_files(Path("tool"), files)).artifacts
    shutil.unpack_archive(archive.path)
    assert b".debug$S" not in Path("tool-win_amd64/lib/libcore.a").read_bytes()
    (crash,) = run_command(["tool-win_amd64/bin/tool.exe", "a", "b"]).findings
    assert (crash.path, crash.line) == ("core.cpp", 2)
    assert "crashed with abort()" in crash.message
    assert "__cxa_throw in tool.exe+0x" in crash.excerpt


def test_a_debug_build_and_the_side_file_are_not_published(wheels, tmp_path):
    release = wheels["win_amd64"]
    debug = build(tmp_path, "win_amd64", debug=True)
    assert debug.name == "demo-1.0-0debug-cp312-cp312-win_amd64.whl"
    assert b"Build: 0debug\n" in members(debug)["demo-1.0.dist-info/WHEEL"]
    assert b".debug_info" in extension_of(debug)
    with pytest.raises(Failure, match="nothing to publish"):
        publish_site(debug.parent, to="site")

    shutil.copy(release, debug.parent)
    (side_file,) = read_symbols(release, out=debug.parent).artifacts
    pdb = "demo.cp312-win_amd64.pdb"
    assert f"{pdb}/{read_build_id(extension_of(release))}/{pdb}" in members(side_file.path)
    result = publish_site(debug.parent, to="site")
    assert [artifact.path.name for artifact in result.artifacts] == [release.name]
    assert "It is a debug build." in [skipped.reason for skipped in result.skipped]

    settings = {"environment": {"HOW": "abort"}}
    command = ["python", "-m", "unittest", "discover", "tests"]
    (crash,) = verify_wheel(debug, command, cwd="project", settings=settings).findings
    assert (crash.path, crash.line) == ("src/faults.c", line_of("abort"))
    assert crash.message.endswith("The test was test_it of tests/test_faults.py.")


@pytest.mark.parametrize("target", [*TARGETS, "linux_x86_64"])
def test_gdb_stops_at_a_source_line(tmp_path, monkeypatch, target):
    monkeypatch.setenv("PATH", str(write_gdbs(tmp_path / "gdb")), prepend=":")
    options = ["--target", target, "--python=3.12", "--cwd=project"]
    options += ["--with", build(tmp_path, target, debug=True)]
    script = "import demo; print('it' + ' started'); demo.crash('null')"
    typed = f"break faults.c:{line_of('null')}\ncontinue\nup\nprint how\n"
    printed = portwright("run", "--gdb", *options, "--", "python", "-c", script, input=typed).stdout
    assert "it started" in printed
    assert "store(nowhere); // null" in printed
    assert re.search(r'\$1 = .*"null"', printed)
