"""CPU time and memory of the audit, beside its peers: `python benchmarks/audit_cost.py`.

The floor is a process that only inflates the wheel's binaries, with the standard library.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from corpus import CORPUS, fetch_wheel

REPEATS = 5
INFLATE = r"""
import re, sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    for name in wheel.namelist():
        if re.search(r"\.(dll|pyd|exe|so[.\d]*)$", name):
            with wheel.open(name) as member:
                while member.read(2**20):
                    pass
"""


def cost(*args):
    """Seconds of CPU and peak megabytes, children included."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([sys.executable, *args], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        if b"Traceback" in (text := output.read()) or process.returncode > 1:
            raise SystemExit(text.decode())
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def unrepaired(path, folder):
    """Without its bundled DLLs and delvewheel's marks, since delvewheel stops at those."""
    with (
        zipfile.ZipFile(path) as old,
        zipfile.ZipFile(folder / path.name, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            if not re.search(r"^[^/]+\.libs/|/DELVEWHEEL$", name):
                data = old.read(name)
                patch = rb"# start delvewheel patch.*?# end delvewheel patch"
                new.writestr(
                    name,
                    re.sub(patch, b"", data, flags=re.DOTALL) if name.endswith(".py") else data,
                )
    return folder / path.name


def row(label, path, peer):
    commands = [("-m", "portwright", "audit"), ("-m", peer, "show"), ("-c", INFLATE)]
    rounds = [[cost(*command, path) for command in commands] for _ in range(REPEATS)]
    ours, theirs, floor = (statistics.median(r[n][0] for r in rounds) for n in range(3))
    memory = (f"{max(r[n][1] for r in rounds):.0f}" for n in range(2))
    figures = (
        f"{ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} | {floor:.2f} | {' / '.join(memory)}"
    )
    print(f"| {label} | `{peer} show` | {figures} |", flush=True)


def main():
    wheels = CORPUS["sound"] | CORPUS["large"]

    def wheel(name, platform):
        return next(
            fetch_wheel(f, h) for f, h in wheels.items() if f.startswith(name) and platform in f
        )

    print("| Wheel | Peer | Audit, s | Peer, s | Ratio | Floor, s | Peak MB, audit / peer |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        row(
            "scipy, Windows, unrepaired",
            unrepaired(wheel("scipy", "win"), Path(folder)),
            "delvewheel",
        )
    for name in ("jaxlib", "torch"):
        row(f"{name}, Windows", wheel(name, "win"), "delvewheel")
    row("scipy, Linux", wheel("scipy", "linux"), "auditwheel")


if __name__ == "__main__":
    main()
