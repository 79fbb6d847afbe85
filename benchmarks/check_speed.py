"""The speed and memory of `check`, and at ten times the size: `python benchmarks/check_speed.py`.

The reference is just parsing the same files, with tree-sitter and `ast`, on one core.
"""

import ast
import json
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

from check_corpus import unpack_sdist

from portwright.check.file_types import language_of
from portwright.check.languages.trees import parse

# C, C++, Cython and Python, with CMake and Meson.
SAMPLE = ("ml-dtypes==0.7.0", "contourpy==1.4.0", "h3==4.5.1", "cffi==2.1.1", "tornado==6.6.2")


def memory_of(pid):
    """Return the resident megabytes of a process and its children together."""
    with suppress(OSError):
        listed = (task.read_text() for task in Path(f"/proc/{pid}/task").glob("*/children"))
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * 4096 / 10**6 + sum(map(memory_of, " ".join(listed).split()))
    return 0


def measure(tree):
    """Check a tree, and return its lines, the seconds taken and the peak megabytes."""
    command = [sys.executable, "-m", "portwright", "check", "--quiet", "--format", "json", tree]
    with tempfile.TemporaryFile() as output:
        start = time.monotonic()
        peak = 0
        process = subprocess.Popen(command, stdout=output)
        while process.poll() is None:
            peak = max(peak, memory_of(process.pid))
            time.sleep(0.05)
        seconds = time.monotonic() - start
        output.seek(0)
        return json.load(output)["check"]["lines"], seconds, peak


def parsing_rate(tree):
    """Return the lines a second at which the parsers alone read a tree."""
    start = time.monotonic()
    lines = 0
    for path in (
        p for p in tree.rglob("*") if language_of(p.name) in ("c", "python") and p.is_file()
    ):
        data = path.read_bytes()
        lines += data.count(b"\n")
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
            ast.parse(data) if path.suffix == ".py" else parse("cuda", data)
    return lines / (time.monotonic() - start)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        once = Path(scratch, "copy0")
        for requirement in SAMPLE:
            unpack_sdist(requirement, once / requirement.partition("==")[0])
        reference = parsing_rate(once)
        rows = [measure(once)]
        for number in range(1, 10):
            shutil.copytree(once, once.with_name(f"copy{number}"), symlinks=True)
        rows.append(measure(scratch))
    print("| Lines | Seconds | Lines a second | Of bare parsing | Peak MB |\n|--:|--:|--:|--:|--:|")
    for lines, seconds, peak in rows:
        rate = lines / seconds
        print(f"| {lines:,} | {seconds:.1f} | {rate:,.0f} | {rate / reference:.2f} | {peak:.0f} |")
    print(f"\nTen times the size took {rows[1][1] / rows[0][1]:.1f} times as long.")


if __name__ == "__main__":
    main()
