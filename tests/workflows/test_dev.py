"""`dev` follows each kind of edit, with as little work as is safe, and never runs stale code."""

import os
import signal
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from run_cli import COMMAND, process_folders, wait_until
from sample_projects import module_source, write_files

from portwright import Failure, Streams, watch_project

SETUP = """
    import glob, re
    from setuptools import Extension, setup
    level = re.search(r"LEVEL (\\d+)", open("native/level.h").read())[1]
    sources = sorted(glob.glob("native/*.c"))
    extension = Extension("demo._core", sources, define_macros=[("READ_LEVEL", level)])
    setup(name="demo", version="1.0", packages=["demo"], ext_modules=[extension])
"""
CMAKE = {
    "pyproject.toml": """
        build-system = {requires = ["scikit-build-core"], build-backend = "scikit_build_core.build"}
        project = {name = "demo", version = "1.0"}
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(demo C)
        find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
        file(STRINGS native/level.h line REGEX LEVEL)
        string(REGEX MATCH "[0-9]+" level "${line}")
        set(LEVEL ${level} CACHE STRING "")
        add_library(part STATIC native/part.c)
        set_target_properties(part PROPERTIES POSITION_INDEPENDENT_CODE ON)
        Python_add_library(_core MODULE native/core.c WITH_SOABI)
        target_compile_definitions(_core PRIVATE READ_LEVEL=${LEVEL})
        target_link_libraries(_core PRIVATE part)
        install(TARGETS _core DESTINATION demo)
    """,
}
SOURCES = {
    "native/core.c": module_source(
        "_core",
        top='#include "level.h"\nint part(void);',
        result='Py_BuildValue("ii", part(), READ_LEVEL)',
    ),
    "native/part.c": '#include "part.h"\nint part(void) { return PART; }',
    "native/part.h": "#define PART 1",
    "native/level.h": "#define LEVEL 1",
    "demo/__init__.py": "from demo._core import answer\nWORD = 'a'",
    "tests/show.py": "import demo; print(*demo.answer(), demo.WORD)",
}


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


@contextmanager
def watching(project, *command, **settings):
    """Yield a function that saves some files, and returns the next round's work and output."""
    printed = bytearray()
    streams = Streams(stdout=printed.extend, stderr=printed.extend)
    with closing(watch_project(command, project, settings=settings, streams=streams)) as rounds:

        def save(files):
            printed.clear()
            for name, text in files.items():
                if text is None:
                    (project / name).unlink()
                else:  # as editors do, and with a time that a build system would take for old
                    write_files(project, {f"{name}.new": text})
                    os.utime(project / f"{name}.new", (1e9, 1e9))
                    (project / f"{name}.new").replace(project / name)
            save.report = next(rounds)
            return save.report.details["round"]["rebuilt"], printed.decode().strip()

        yield save


@pytest.mark.wine
def test_setuptools_for_windows():
    project = write_files(Path("p"), {"setup.py": SETUP, **SOURCES})
    before = listing(project)
    with watching(project, "python", "tests/show.py") as save:
        assert save({}) == ("everything", "1 1 a")
        assert save({"native/part.h": "#define PART 2"}) == ("files", "2 1 a")
        python = SOURCES["demo/__init__.py"].replace("'a'", "'b'")
        assert save({"demo/__init__.py": python}) == ("nothing", "2 1 b")

        assert save({"native/part.c": "int part(void) {\nreturn oops; }"}) == ("files", "")
        (error,) = save.report.findings
        assert (error.code, error.path, error.line) == ("compile-error", "native/part.c", 2)
        assert save({"tests/show.py": SOURCES["tests/show.py"] + "; exit(3)"})[1] == ""
        assert save.report.details["round"]["result"] == "not built"
        assert save({"native/part.c": SOURCES["native/part.c"]}) == ("files", "2 1 b")
        assert (save.report.exit_code, save.report.details["round"]["result"]) == (3, "failed")

        # setup.py reads this header, which is also compiled.
        assert save({"native/level.h": "#define LEVEL 2"}) == ("backend", "2 2 b")
        renamed = {"native/part.c": None, "native/other.c": "int part(void) { return 3; }"}
        added = {
            "demo/more.py": "",
            "tests/show.py": "import demo.more\n" + SOURCES["tests/show.py"],
        }
        assert save(renamed | added) == ("backend", "3 2 b")
        assert save({"native/other.c": "int part(void) { return 4; }"}) == ("files", "4 2 b")
        assert "No module named 'demo.more'" in save({"demo/more.py": None})[1]
    assert listing(project) == sorted({*before, "native/other.c"} - {"native/part.c"})


@pytest.mark.wine
def test_pytest_is_installed_beside_what_the_tests_settings_give_and_sees_each_edit():
    test = "import demo, helper, six\ndef test_it(): assert demo.WORD == '{}'"
    files = {
        "setup.py": SETUP.replace("packages=", 'extras_require={"test": ["six"]}, packages='),
        "pyproject.toml": """
            [tool.cibuildwheel]
            test-extras = ["test"]
            test-environment = {PYTHONPATH = "/project/tools"}
        """,
        "tools/helper.py": "",
        "tests/test_it.py": test.format("a"),
    }
    project = write_files(Path("p"), {**SOURCES, **files})
    settings = {"targets": ["manylinux_x86_64"], "cibuildwheel": True}
    with watching(project, "pytest", "tests", **settings) as save:
        results = []
        for edit in (
            {},
            {"tests/test_it.py": test.format("b")},
            {"tests/test_it.py": "def f(): 1"},
        ):
            save(edit)
            results.append(save.report.exit_code)
    assert results == [0, 1, 5]


@pytest.mark.wine
def test_an_edit_to_a_file_that_was_patched_for_clang_ahead_of_its_turn():
    # Only cl takes the extra argument.
    part = "int same(int n) {{ return n; }}\nint part(void) {{ return same({}, 0); }}"
    part += "// the largest file is precompiled first\n" * 100
    core = SOURCES["native/core.c"]
    project = write_files(Path("p"), {"setup.py": SETUP, **SOURCES})
    with watching(project, "python", "tests/show.py") as save:
        assert save({}) == ("everything", "1 1 a")
        # The backend stops at core.c, and never asks for the new file.
        renamed = {"native/part.c": None, "native/new.c": part.format(2)}
        assert save(renamed | {"native/core.c": core + "oops"}) == ("backend", "")
        assert save({"native/core.c": core, "native/new.c": part.format(3)})[1] == "3 1 a"


@pytest.mark.wine
def test_what_a_backend_overlooks():
    setup = """
        import os
        from setuptools import Extension, setup
        if not os.path.exists("made.c"):
            open("made.c", "w").write(open("made.in").read())
        extension = Extension("core", ["core.c", "made.c"], libraries=["hooked"])
        options = {"build": {"build_base": "elsewhere"}}
        setup(name="demo", version="1", packages=["demo"], ext_modules=[extension], options=options)
    """
    result = "PyLong_FromLong(10 * made() + hooked())"
    files = {
        "setup.py": setup,
        "core.c": module_source("core", top="int made(void), hooked(void);", result=result),
        "made.in": "int made(void) { return 1; }",
        "hooked.c": "int hooked(void) { return 1; }",
        "demo/__init__.py": "",
        "demo/old.py": "",
    }
    hook = "cc -fPIC -c h*.c -o h.o && cc -shared h.o -o {prefix}/lib/libhooked.so"
    show = "import core, importlib.util as u; print(core.answer(), bool(u.find_spec('demo.old')))"
    settings = {"targets": ["manylinux_x86_64"], "before-build": hook}
    with watching(write_files(Path("p"), files), "python", "-c", show, **settings) as save:
        assert save({}) == ("everything", "11 True")
        assert save({"hooked.c": "int hooked(void) { return 2; }"}) == ("backend", "12 True")
        assert save({"made.in": "int made(void) { return 2; }"}) == ("everything", "22 True")
        assert save({"demo/old.py": None}) == ("everything", "22 False")


@pytest.mark.wine
def test_cmake_for_linux():
    project = write_files(Path("p"), CMAKE | SOURCES)
    with watching(project, "python", "tests/show.py", targets=["manylinux_x86_64"]) as save:
        assert save({}) == ("everything", "1 1 a")
        assert save({"native/part.h": "#define PART 2"}) == ("files", "2 1 a")
        assert save({"native/level.h": "#define LEVEL 2"}) == ("backend", "2 2 a")
        optional = '#if __has_include("new.h")\n#define PART 4\n#else\n#define PART 3\n#endif'
        assert save({"native/part.h": optional}) == ("files", "3 2 a")
        assert save({"native/new.h": ""}) == ("backend", "4 2 a")
        assert save({"pyproject.toml": "[project"}) == ("everything", "")
        assert save.report.exit_code
        assert save({"pyproject.toml": CMAKE["pyproject.toml"]}) == ("everything", "4 2 a")


@pytest.mark.wine
def test_programs_of_cargo():
    main = 'fn main() {{ println!("{}{{}}", env!("END")) }}'
    # It doesn't tell Cargo what it reads.
    script = """fn main() {
        let end = std::fs::read_to_string("end.py").unwrap();
        println!("cargo:rerun-if-changed=build.rs\\ncargo:rustc-env=END={end}");
    }"""
    manifest = '[package]\nname = "demo"\nversion = "1.0.0"\nedition = "2021"\n'
    files = {"Cargo.toml": manifest, "build.rs": script, "end.py": ""}
    project = write_files(Path("p"), files | {"src/main.rs": main.format("one")})
    with watching(project, "demo") as save:
        assert save({}) == ("everything", "one")
        assert save({"src/main.rs": "fn main() { oops }"}) == ("backend", "")
        assert save({"src/main.rs": main.format("two")}) == ("backend", "two")
        assert save({"end.py": "1"}) == ("backend", "two1")
    assert listing(project) == [*files, "src", "src/main.rs"]


@pytest.mark.wine
@pytest.mark.parametrize(
    ("target", "stop"), [("win_amd64", signal.SIGINT), ("manylinux_x86_64", signal.SIGKILL)]
)
def test_a_save_stops_the_command_and_nothing_outlives_dev(target, stop, tmp_path):
    script = """
        import subprocess, sys
        waiting = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(999) # {0}"])
        print("started {1}")
        waiting.wait()
    """
    first, second = (f"{tmp_path.name}-{os.getpid()}-{n}" for n in ("first", "second"))
    files = {"setup.py": SETUP, **SOURCES, "tests/wait.py": script.format(first, 1)}
    project = write_files(Path("p"), files)
    command = ["dev", "p", "--target", target, "--", "python", "tests/wait.py"]
    output = project / "output.txt"  # which must not count as a change
    with output.open("wb") as file:
        # A shell's background jobs inherit an ignored SIGINT.
        dev = subprocess.Popen(["env", "--default-signal=INT", *COMMAND, *command], stdout=file)
    try:
        wait_until(
            lambda: output.read_text().split() == ["started", "1"] and process_folders(first)
        )
        write_files(project, {"tests/wait.py": script.format(second, 2)})
        wait_until(lambda: output.read_text().split() == ["started", "1", "started", "2"])
        wait_until(lambda: process_folders(second) and not process_folders(first))
    finally:
        dev.send_signal(stop)
    assert dev.wait() == (130 if stop == signal.SIGINT else -stop)
    wait_until(lambda: not process_folders(second))


@pytest.mark.parametrize(
    ("command", "source", "settings", "code"),
    [
        ([], ".", {}, "no-command"),
        (["pytest"], "absent", {}, "no-project"),
        (["pytest"], ".", {}, "no-project"),
        (["pytest"], ".", {"pythons": ["3.12", "3.13"]}, "bad-setting"),
    ],
)
def test_bad_requests(command, source, settings, code):
    with pytest.raises(Failure) as failure:
        next(watch_project(command, source, settings=settings))
    assert failure.value.finding.code == code
