"""The rules against real compilers and real Windows CPython."""

import shutil
import subprocess
from pathlib import Path

import pytest
from run_cli import portwright, report
from sample_projects import EXAMPLES, c_project, write_files

from portwright import build_wheels, check_source
from portwright.check import posix_table, unix_only_table

EXCHANGE = """
import sys, minitensor
values = [2**40 + 1, -(2**35), 0x1A0A0D, 10]
minitensor.tensor(values).save(sys.argv[1])
assert all(minitensor.load(name).tolist() == values for name in sys.argv[2:])
"""


def passes_on_linux(project, out):
    """Build it, run its tests, and return a way to run Python beside it."""
    (wheel,) = build_wheels(project, out=out, settings={"targets": ["linux_x86_64"]}).artifacts
    assert wheel.tested and wheel.trials[0].command == "pytest tests"

    def python(*args):
        result = portwright("run", "--target=linux_x86_64", "--with", wheel.path, "python", *args)
        assert result.returncode == 0, result

    return python


@pytest.mark.wine
def test_a_linux_only_project_is_ported_by_its_fixes():
    project = Path(shutil.copytree(EXAMPLES / "linux-only", "project"))
    passes_on_linux(project, "before")("-c", EXCHANGE, "old.data")
    (failure,) = [f for f in build_wheels(project).findings if f.severity == "error"]
    assert failure.code == "posix-header"
    assert portwright("check", project).returncode == 1

    fixed = report("check", project, "--fix", "--unsafe-fixes", "--compiler", "msvc")
    assert (fixed["exit"], fixed["findings"]) == (0, [])
    assert not check_source(project, diff=True, unsafe_fixes=True).details["diff"]

    linux = passes_on_linux(project, "after")
    linux("-c", EXCHANGE, "linux.data", "old.data")
    (wheel,) = build_wheels(project).artifacts
    assert wheel.tested and wheel.trials[0].command == "pytest tests"
    command = ["python", "-c", EXCHANGE, "windows.data", "linux.data"]
    assert portwright("run", "--with", wheel.path, "--", *command).returncode == 0
    linux("-c", EXCHANGE, "again.data", "windows.data")
    assert Path("windows.data").read_bytes() == Path("old.data").read_bytes()


@pytest.mark.wine
def test_a_patch_from_diff_fixes_a_build_and_the_hint_is_the_rules():
    top = "#include <dlfcn.h>\n"
    top += 'static int found(void) { return !!dlsym(dlopen("kernel32", RTLD_NOW), "Sleep"); }'
    project = c_project(
        Path("p"), top=top, result="PyLong_FromLong(found())", extension='libraries=["dl"]'
    )
    (failure,) = build_wheels(project).findings
    assert failure.hint.startswith(check_source(project).findings[0].hint)
    Path("fix.patch").write_text(portwright("check", project, "--diff", "--unsafe-fixes").stdout)
    test = 'python -c "import demo; assert demo.answer() == 1"'
    built = build_wheels(project, settings={"patches": ["fix.patch"], "test-command": test})
    assert built.artifacts[0].tested


@pytest.mark.wine
def test_windows_python_is_missing_what_the_table_says():
    names = [
        *unix_only_table.unix_only_names("python", "modules"),
        *unix_only_table.unix_only_attributes(),
        *unix_only_table.unix_only_names("python", "config-variables"),
        "EXT_SUFFIX",
    ]
    script = """
        import pkgutil, sys, sysconfig
        for name in sys.argv[1:]:
            if name.isupper():
                if name in sysconfig.get_config_vars():
                    print(name)
                continue
            try:
                print(pkgutil.resolve_name(name), name)
            except (ImportError, AttributeError):
                pass
    """
    write_files(Path(), {"present.py": script})
    result = portwright("run", "--with", "numpy", "--", "python", "present.py", "os.open", *names)
    assert result.stdout.splitlines() == ["<built-in function open> os.open", "EXT_SUFFIX"]


@pytest.mark.compiled
def test_mingw_has_just_what_the_table_says(toolchain):
    include = toolchain.sysroot / "include"
    headers = [name for name in posix_table._table()["header"] if (include / name).exists()]
    for name in (
        *posix_table._table()["header"],
        *(f"sys/{p.name}" for p in include.glob("sys/*.h")),
    ):
        entry = posix_table.posix_header(name)
        assert (include / name).exists() != bool(entry and entry.is_missing(msvc=False)), name
    source = "".join(f"#include <{name}>\n" for name in ("unistd.h", *headers))
    source += "".join(
        f"#ifndef {f}\nvoid *p_{f} = {f};\n#endif\n" for f in posix_table.posix_functions()
    )
    flags = [
        *toolchain.flags.target,
        "-D_GNU_SOURCE",
        "-D_POSIX_C_SOURCE",
        "-fsyntax-only",
        "-ferror-limit=0",
        "-xc",
        "-",
    ]
    command = [toolchain.program("clang"), *flags]
    errors = subprocess.run(
        command, input=source, text=True, capture_output=True, check=False
    ).stderr
    missing = {f for f in posix_table.posix_functions() if f"void *p_{f} = " in errors}
    assert missing == {f for f, msvc_only in posix_table.posix_functions().items() if not msvc_only}
