"""Starting Portwright as a user does, and seeing what it leaves running."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

COMMAND = [sys.executable, "-m", "portwright"]


def portwright(*args, **options):
    options.setdefault("input", "")
    result = subprocess.run(
        [*COMMAND, *map(str, args)], capture_output=True, encoding="utf-8", check=False, **options
    )
    for sign in ("Portwright did not expect", "Internal error"):
        assert sign not in result.stdout + result.stderr, result
    return result


def report(command, *args, **options):
    """The JSON report, with the exit code and the findings' codes added."""
    result = portwright(command, "--format", "json", *args, **options)
    document = json.loads(result.stdout)
    codes = [finding["code"] for finding in document["findings"]]
    return {**document, "exit": result.returncode, "codes": codes, "stderr": result.stderr}


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def process_folders(text):
    """The /proc folders of the living processes whose environment or command line has this text."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (folder / "cmdline").read_bytes()
            if str(text).encode() in command + (folder / "environ").read_bytes():
                found.append(folder)
    return found
