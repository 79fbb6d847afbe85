"""Time adding a release to a site of 10,000 files: `python benchmarks/publish_cost.py`.

The peer is dumb-pypi, which writes an index for the same file names and reads no file.
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import cost

import portwright

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sample_projects import make_wheel

PEER = "dumb-pypi==1.15.0"
TAGS = [f"cp3{n}-cp3{n}-{p}" for n in range(10, 15) for p in ("win_amd64", "manylinux_2_28_x86_64")]
LABELS = ("", "+cu118", "+cu129", "+cu130")


def make_release(folder, name, version):
    """Write the 40 wheels of one release."""
    for tag, label in itertools.product(TAGS, LABELS):
        make_wheel(folder, name, version + label, tag)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        old, new, site, peer = (Path(scratch, name) for name in ("old", "new", "site", "peer"))
        for project, version in itertools.product(range(10), range(25)):
            make_release(old, f"project{project}", f"1.{version}")
        portwright.publish_site(old, to=site)
        make_release(new, "project0", "2.0")
        names = Path(scratch, "names")
        names.write_text("".join(f"{p.name}\n" for p in (*old.iterdir(), *new.iterdir())))
        subprocess.check_call(
            [sys.executable, "-m", "pip", "install", "-q", "--target", peer, PEER]
        )
        peer_args = [
            "--package-list",
            names,
            "--packages-url",
            "files",
            "--output-dir",
            peer / "out",
        ]
        runs = {
            "portwright publish": cost("-m", "portwright", "publish", new, "--to", site),
            "dumb-pypi": cost("-m", "dumb_pypi.main", *peer_args, cwd=peer),
        }
    print("| Tool | Seconds | Ratio | Peak MB |\n|---|--:|--:|--:|")
    for name, run in runs.items():
        if run.code:
            raise SystemExit(run.output)
        ratio = run.seconds / runs["dumb-pypi"].seconds
        print(f"| {name} | {run.seconds:.1f} | {ratio:.2f} | {run.peak_mb:.0f} |")


if __name__ == "__main__":
    main()
