"""Check `why`'s answers, and compare its cost with pip and uv: `python benchmarks/why_corpus.py`.

Every run has an empty cache. Traffic is all that this machine receives meanwhile, so keep it quiet.
"""

import os
import re
import statistics
import tempfile
from pathlib import Path

from corpus import CORPUS
from measuring import cost

REPEATS = 5
SINGLE = [
    {"args": f"{name} --target win_amd64 --python 3.12", "mentions": ["It installs"]}
    for name in ("numpy", "pillow")
]
JAX = "jax[cuda12]"
PIP = "-m pip download -q --no-cache-dir --only-binary :all: --platform win_amd64"
PIP += " --python-version 3.12"
UV = "-m uv pip compile -q --no-cache --python-platform windows --python-version 3.12 -"


def bytes_received():
    """Count the bytes that all network interfaces but the loopback have received."""
    rows = (line.split() for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return sum(int(row[1]) for row in rows if row[0] != "lo:")


def run(args, stdin=""):
    """Return a command's output, seconds, megabytes received and peak megabytes of memory."""
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "PORTWRIGHT_CACHE": folder}
        before = bytes_received()
        used = cost(*args.split(), stdin=stdin, cwd=folder, env=env)
        return used.output, used.seconds, (bytes_received() - before) / 10**6, used.peak_mb


def measure(args, stdin="", repeats=REPEATS):
    """Return the first run's output, and the median of each figure."""
    outputs, *figures = zip(*(run(args, stdin) for _ in range(repeats)), strict=True)
    return outputs[0], [statistics.median(column) for column in figures]


def cells(figures):
    return "{:.2f} | {:.1f} | {:.0f}".format(*figures)


def main():
    print("| why | True cause | Seconds | MB received | Peak MB |\n|---|---|--:|--:|--:|")
    for case in (*CORPUS["why"], *SINGLE):
        output, figures = measure(f"-m portwright why {case['args']}")
        correct = all(re.search(pattern, output, re.IGNORECASE) for pattern in case["mentions"])
        print(f"| `{case['args']}` | {'yes' if correct else 'NO'} | {cells(figures)} |", flush=True)
    print(f"\n| {JAX} for Windows | Seconds | MB received | Peak MB | Time, to why's |")
    print("|---|--:|--:|--:|--:|")
    ours = measure(f"-m portwright why {JAX} --target win_amd64 --python 3.12")[1]
    peers = {
        "uv pip compile": measure(UV, JAX)[1],
        "pip download": measure(f"{PIP} {JAX}", repeats=1)[1],
    }
    for name, figures in {"portwright why": ours, **peers}.items():
        print(f"| `{name}` | {cells(figures)} | {figures[0] / ours[0]:.1f} |")


if __name__ == "__main__":
    main()
