"""Where the workloads of code_speed.py spend their time: `code_profile.py [NAME...]`.

It needs Linux's `perf`, and the right to sample the kernel.
"""

import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from code_speed import RUN, chosen_requirements, module_of, unpack_both

PARTS = {
    "Extension": r"\\(ours|official)\\",
    "CPython": r"python\d*\.(dll|exe)$|\\DLLs\\",
    "C runtime, Wine, kernel": r"",
}


def profile(module, folder, scratch):
    """Return each part's share of the samples, as a percentage."""
    record = ["perf", "record", "-q", "-e", "cpu-clock", "-k", "realtime", "-o", "perf.data"]
    command = [*record, "--", sys.executable, *RUN, "profiled_workload.py", module, folder]
    start, end, modules = json.loads(subprocess.check_output(command, cwd=scratch))
    listing = ["perf", "script", "-i", "perf.data", "-F", "comm,time,ip"]
    script = subprocess.check_output(listing, cwd=scratch)
    counts = Counter()
    for when, ip in re.findall(rb"python\.exe +([\d.]+): +(\w+)", script):
        if start <= float(when) <= end:
            path = next(
                (path for path, base, size in modules if 0 <= int(ip, 16) - base < size), ""
            )
            counts[next(part for part, paths in PARTS.items() if re.search(paths, path))] += 1
    return [100 * counts[part] / counts.total() for part in PARTS]


def row(label, shares):
    cells = (f"{ours:.0f} / {theirs:.0f}" for ours, theirs in zip(*shares, strict=True))
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main():
    print(f"| % of time, ours / official | {' | '.join(PARTS)} |")
    print("|---|" + "--:|" * len(PARTS))
    rows = []
    for requirement in chosen_requirements():
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copy(Path(__file__).with_name("profiled_workload.py"), scratch)
            folders = unpack_both(requirement, Path(scratch))
            rows.append([profile(module_of(requirement), folder, scratch) for folder in folders])
        row(requirement, rows[-1])
    sides = zip(*rows, strict=True)
    row("Mean", [map(statistics.mean, zip(*side, strict=True)) for side in sides])


if __name__ == "__main__":
    main()
