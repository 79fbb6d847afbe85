"""Tested code fails as it would on Windows, even where Wine is more lenient."""

import json
import textwrap

import pytest
from run_cli import portwright, report
from sample_projects import write_files

pytestmark = pytest.mark.wine

# Each line is evaluated on the target. One that raises gives its exception's name.
EVALUATE = """
import ctypes, json, os, subprocess, sys, threading
os.chdir("C:/temp")
def stack():
    low, high = ctypes.c_size_t(), ctypes.c_size_t()
    ctypes.windll.kernel32.GetCurrentThreadStackLimits(ctypes.byref(low), ctypes.byref(high))
    return low.value
def in_child(code):
    bare = {"SYSTEMROOT": os.environ["SYSTEMROOT"]}
    return int(subprocess.check_output([sys.executable, "-I", "-c", code], env=bare))
answers = {}
for line in json.load(sys.stdin):
    try:
        answers[line] = eval(line)
    except OSError as error:
        answers[line] = type(error).__name__
print(json.dumps(answers))
"""
AS_ON_WINDOWS = {
    "id(object()) > 2**32": True,
    "ctypes.addressof(ctypes.create_string_buffer(2000)) > 2**32": True,
    "stack() > 2**32": True,
    "in_child('print(id(object()))') > 2**32": True,
    "open('/dev/null').read()": "FileNotFoundError",
    "os.path.exists('/proc/cpuinfo')": False,
    "open('/tmp/portwright-test-lock', 'w').close()": "FileNotFoundError",
    "os.path.exists('Z:/proc/cpuinfo')": True,
    "open(os.environ['NAMED']).read()": "named",
    "open('x' * 251, 'w').close()": None,  # 259 in all
    "open('x' * 252, 'w').close()": "FileNotFoundError",
    r"open('\\\\?\\C:\\temp\\' + 'x' * 252, 'w').close()": None,
    "open('aux.txt', 'w').close()": "FileNotFoundError",
    "open(os.devnull, 'w').close()": None,
    "os.symlink('a', 'b')": "OSError",
    "[open('held', 'w'), os.remove('held')]": "PermissionError",
    "open('text', 'w').encoding": "cp1252",
    "subprocess.call('Z:/bin/false')": "OSError",
    "subprocess.call('python -c exit(3) && python -c pass', shell=True) != 0": True,
}


def test_addresses_paths_and_programs_are_as_on_windows(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONUTF8", "1")
    write_files(tmp_path, {"evaluate.py": EVALUATE, "named.txt": "named"})
    options = ["-q", f"--env=NAMED={tmp_path}/named.txt"]
    result = portwright("run", *options, "--", "evaluate.py", input=json.dumps([*AS_ON_WINDOWS]))
    assert json.loads(result.stdout) == AS_ON_WINDOWS


def test_the_checks_can_be_turned_off_at_the_price_of_the_verdict():
    code = "import os; os.stat('/' + 'proc')"
    answer = report("run", "--env=PORTWRIGHT_STRICT=0", "--", "python", "-c", code)
    assert answer["exit"] == 0
    assert "PORTWRIGHT_STRICT=0" in answer["skipped"][0]["reason"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("HeapLock(GetProcessHeap()); *(volatile int *)0 = 1", 0xC0000005),
        ("WaitForSingleObject(CreateThread(0, 0, deep, 0, 0, 0), INFINITE)", 0xC00000FD),
        ("void *volatile q = _aligned_malloc(100, 64); free(q)", 0xC0000374),
    ],
    ids=["with the heap locked", "overflow in a thread", "bad free"],
)
def test_a_crash_ends_the_process_and_is_reported(compile_dll, body, status):
    source = f"""
        #include <windows.h>
        DWORD WINAPI deep(void *p) {{ volatile char a[512]; return deep((void *)a) + a[0]; }}
        DWORD WINAPI run(void *p) {{ {body}; return 0; }}
        int main(void) {{ WaitForSingleObject(CreateThread(0, 0, run, 0, 0, 0), INFINITE); }}
    """
    answer = report("run", "--timeout=120", "--", compile_dll("app.exe", textwrap.dedent(source)))
    assert (answer["codes"], answer.get("exit_code")) == (["command-failed"], status)
    assert f"crashed with status {status:#x}" in answer["stderr"]


@pytest.mark.parametrize("program", ["./fails.sh", "/bin/false"])
def test_what_only_linux_can_run_is_rejected(tmp_path, program):
    write_files(tmp_path, {"fails.sh": "#!/bin/sh\ntouch ran\nexit 1\n"})
    (tmp_path / "fails.sh").chmod(0o755)
    answer = report("run", "--", program)
    assert (answer["exit"], answer["codes"]) == (2, ["cannot-start"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("target", ["win_amd64", "linux_x86_64"])
def test_a_script_for_this_machines_python_gets_the_targets(tmp_path, target):
    script = "#!/usr/bin/python3\nimport sys\nsys.exit(sys.version_info.minor)\n"
    write_files(tmp_path, {"runtests": script})
    assert report("run", "--target", target, "--python=3.14", "--", "./runtests")["exit"] == 14


def test_a_failure_in_a_chain_of_cmd_is_kept_or_doubted(tmp_path):
    chain = "python -c exit(3) && python -V"
    write_files(tmp_path, {"chain.bat": chain})
    assert report("run", "--", "cmd", "/c", chain)["exit"] != 0
    answer = report("run", "--", "chain.bat")
    assert answer["exit"] or "ignores the conditions" in answer["skipped"][0]["reason"]


def test_arm64_is_as_strict_and_takes_the_redistributable_too():
    is_strict = "id(object()) > 2**32 and not os.path.exists('/' + 'proc')"
    command = ["python", "-c", f"import os; exit(5 if {is_strict} else 6)"]
    assert report("run", "--target=win_arm64", "--vc-redist", "--", *command)["exit"] == 5
