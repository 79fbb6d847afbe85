"""Time real work in our wheels and in the official ones, in the same Windows CPython."""

import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import workloads
from corpus import CORPUS, fetch, fetch_sdist
from measuring import cost

import portwright
from portwright.formats.archive import unpack


def module_of(name):
    return name.removeprefix("python-")


def compare(requirement, scratch):
    name = requirement.partition("==")[0]
    (ours,) = portwright.build_wheels(fetch_sdist(requirement), out=scratch, test=False).artifacts
    wheels = {"ours": ours.path, "official": fetch(name, CORPUS["official"][requirement])}
    for folder, wheel in wheels.items():
        unpack(wheel, scratch / folder)
        for path in list((scratch / folder).glob("*.data/platlib/*")):
            shutil.move(path, scratch / folder)
    shutil.copy(Path(__file__).with_name("workloads.py"), scratch)
    command = ["run", "-q", "--vc-redist", "--", "python", "workloads.py", module_of(name), *wheels]
    if (run := cost("-m", "portwright", *command, cwd=scratch)).code:
        raise SystemExit(run.output)
    return json.loads(run.output), [wheel.stat().st_size for wheel in wheels.values()]


def main():
    print("| Package | Ours, ms | Official, ms | Ratio | Ours, kB | Official, kB |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for requirement in CORPUS["official"]:
        name = requirement.partition("==")[0]
        if hasattr(workloads, module_of(name)) and name in (sys.argv[1:] or [name]):
            with tempfile.TemporaryDirectory() as scratch:
                (ours, theirs), sizes = compare(requirement, Path(scratch))
            ratios.append(ours / theirs)
            cells = [f"{ours * 1000:.2f}", f"{theirs * 1000:.2f}", f"{ratios[-1]:.2f}"]
            cells += [f"{size / 1000:,.0f}" for size in sizes]
            print(f"| {requirement} | {' | '.join(cells)} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} | | |")


if __name__ == "__main__":
    main()
