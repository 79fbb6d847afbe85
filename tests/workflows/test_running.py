"""`run`, and what it leaves behind."""

import os
import re
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
from run_cli import COMMAND, portwright, process_folders, report, wait_until
from sample_projects import c_project, write_files

from portwright.model.target import PYTHONS
from portwright.toolchain.pins import is_pinned

pytestmark = pytest.mark.wine

# Starts a detached child, names its Wine prefix in a file, and hangs.
HANG = """
import os, subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], creationflags=8)
with open(os.environ["STARTED"], "w", encoding="utf-8") as file:
    file.write(os.environ["WINECONFIGDIR"] + "\\n")
time.sleep(600)
"""


def test_streams_arguments_and_exit_code():
    script = "import sys; print(sys.platform, input(), sys.argv[1:])"
    script += "; print('é', file=sys.stderr); exit(3)"
    result = portwright(
        "run", "-q", "--", "python", "-c", script, 'a "b" \\', "", "中", input="in\n"
    )
    assert result.stdout == "win32 in ['a \"b\" \\\\', '', '中']\n"
    assert (result.stderr, result.returncode) == ("é\n", 3)


def test_output_arrives_while_the_command_runs():
    command = [*COMMAND, "run", "--", "python", "-c", "print('ready'); print(input())"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\r\n"
        assert process.communicate(b"go\n")[0] == b"go\r\n"


def test_pytest_with_subprocesses_and_multiprocessing(tmp_path):
    tests = """
        import multiprocessing, platform, shutil, subprocess

        def test_it(tmp_path):
            assert platform.release() == "10"
            assert b"pytest" in subprocess.check_output(["pytest", "--version"])
            shutil.copy2(__file__, tmp_path)
            with multiprocessing.Pool(2) as pool:
                assert pool.map(abs, [-1, -2]) == [1, 2]
    """
    folder = write_files(tmp_path / "my tests é", {"test_a.py": tests})
    result = portwright("run", "--with", "pytest", "--", "pytest", cwd=folder)
    assert "1 passed" in result.stdout
    assert "under Wine" in result.stderr


@pytest.mark.parametrize("python", [p for p in PYTHONS if is_pinned(f"{p.abi}-win_amd64")], ids=str)
def test_the_standard_library_finds_its_dlls(python):
    script = (
        "import bz2, ctypes, decimal, lzma, pyexpat, sqlite3, ssl, sysconfig, tkinter, uuid, zlib;"
        "print(sysconfig.get_config_var('EXT_SUFFIX'))"
    )
    result = portwright("run", "--python", python, "--", "python", "-c", script)
    assert result.stdout == f".{python.abi}-win_amd64.pyd\n", result.stderr


def test_an_exe_runs_and_a_status_that_ends_in_zero_is_still_a_failure(compile_dll):
    program = compile_dll("app.exe", '#include <stdio.h>\nint main() { puts("hi"); return 256; }')
    answer = report("run", "--", program)
    assert (answer["exit"], answer.get("exit_code")) == (1, 256), answer
    assert answer["stderr"].endswith("hi\n")


def test_capturing_a_child_that_uses_com_does_not_hang():
    script = (
        "import ctypes, subprocess as s; exit(s.run('wmic os get Version', stderr=-1).returncode)"
    )
    assert (
        portwright(
            "run", "-q", "--timeout", "120", "--", "python", "-c", script, errors="replace"
        ).returncode
        == 0
    )


def test_no_process_can_have_its_heap_where_windows_needs_a_page():
    script = "print(flush=True); input()"
    command = [*COMMAND, "run", "--", "python", "-c", script, marker := uuid.uuid4().hex]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        maps = [(folder / "maps").read_text() for folder in process_folders(marker)]
        process.communicate(b"\n")
    assert len(maps) > 1
    heaps = [int(start, 16) for start in re.findall(r"(?m)^(\w+)-.*\[heap\]", "".join(maps))]
    # Either just after Wine's own code, or far above: never at a random place in between.
    assert all(heap < 0x7D100000 or heap > 2**32 for heap in heaps)


def test_an_unknown_command_is_named():
    answer = report("run", "--", "pytest")
    assert (answer["exit"], answer["codes"]) == (2, ["command-not-found"])


def started_prefix(path):
    wait_until(lambda: path.exists() and path.read_text().endswith("\n"))
    return path.read_text().strip().partition(":")[2].replace("\\", "/")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_build_leaves_no_process(tmp_path, number):
    project = c_project(tmp_path / "p", files={"setup.py": HANG})
    command = [*COMMAND, "build", project, "--env", f"STARTED=Z:{tmp_path}/started"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        prefix = started_prefix(tmp_path / "started")
        assert process_folders(prefix)
        os.kill(process.pid, number)
        errors = process.communicate()[1].decode()
    if number == signal.SIGKILL:
        wait_until(lambda: not process_folders(prefix), 60)
    else:
        assert (process.returncode, process_folders(prefix)) == (130, [])
        assert "Traceback" not in errors
        assert not Path(prefix).exists()


def test_a_time_out_leaves_no_process(tmp_path):
    options = ["--timeout", "15", "--env", f"STARTED=Z:{tmp_path}/started"]
    answer = report("run", *options, "--", "python", "-c", HANG)
    assert (answer["exit"], answer["codes"]) == (1, ["timeout"])
    assert process_folders(started_prefix(tmp_path / "started")) == []
