"""CPU time and memory of the audit, beside its peers: `python benchmarks/audit_cost.py`.

The floor is a process that only inflates the wheel's binaries, with the standard library.
"""

import re
import statistics
import tempfile
import zipfile
from pathlib import Path

from corpus import CORPUS, fetch_wheel
from measuring import cost

REPEATS = 9
INFLATE = r"""
import re, sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    for name in wheel.namelist():
        if re.search(r"\.(dll|pyd|exe|so[.\d]*)$", name):
            with wheel.open(name) as member:
                while member.read(2**20):
                    pass
"""


def checked_cost(*args):
    run = cost(*args)
    if "Traceback" in run.output or run.code > 1:
        raise SystemExit(run.output)
    return run.cpu_seconds, run.peak_mb


def unrepaired(path, folder):
    """Copy a wheel without its bundled DLLs and delvewheel's marks, which delvewheel rejects."""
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
    """Print the medians of alternating runs of the audit, its peer and the floor."""
    commands = [("-m", "portwright", "audit"), ("-m", peer, "show"), ("-c", INFLATE)]
    rounds = [[checked_cost(*command, path) for command in commands] for _ in range(REPEATS)]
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
