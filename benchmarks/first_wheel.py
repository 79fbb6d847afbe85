"""Time and memory for a tested wheel, beside pip: `python benchmarks/first_wheel.py`.

Memory is the peak of Portwright's own process, without Wine or the compiler.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SMALL, FIRST, REPEATS = "markupsafe==3.0.4", "hnswlib==0.8.0", 5
# The real command, which also writes down its peak memory as it exits.
PORTWRIGHT = """
import atexit, pathlib, re
from portwright.cli.main import main
status = pathlib.Path("/proc/self/status")
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]
atexit.register(lambda: pathlib.Path("peak").write_text(peak()))
main()
"""


def timed(folder, *args):
    env = {**os.environ, "PORTWRIGHT_CACHE": str(folder / "cache")}
    start = time.monotonic()
    subprocess.run([sys.executable, *args], cwd=folder, env=env, check=True, capture_output=True)
    return time.monotonic() - start


def measure(folder, requirement, name):
    shutil.rmtree(folder / "wheelhouse", ignore_errors=True)
    timed(folder, "-m", "portwright", "cache", "clear", "compiled")
    ours = timed(folder, "-c", PORTWRIGHT, "build", requirement)
    native = ["--no-deps", "--no-cache-dir", "--use-pep517", "--no-binary", name, requirement]
    return ours, timed(folder, "-m", "pip", "wheel", *native), int((folder / "peak").read_text())


def row(folder, requirement, cache, repeats):
    runs = [measure(folder, requirement, requirement.partition("==")[0]) for _ in range(repeats)]
    ours, native, peak = zip(*runs, strict=True)
    ours, native = statistics.median(ours), statistics.median(native)
    figures = f"{ours:.1f} | {native:.1f} | {ours / native:.1f} | {max(peak) / 1024:.0f}"
    print(f"| {requirement} | {cache} | {figures} |", flush=True)


def main():
    print("| Package | Cache | Build and test, s | pip wheel for Linux, s | Ratio | Peak MB |")
    print("|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        row(Path(first), FIRST, "empty", 1)
        row(Path(second), SMALL, "empty", 1)
        row(Path(second), SMALL, "warm", REPEATS)


if __name__ == "__main__":
    main()
