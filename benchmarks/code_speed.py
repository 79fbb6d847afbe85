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

RUN = ["-m", "portwright", "run", "-q", "--vc-redist", "--", "python"]


def module_of(requirement):
    return requirement.partition("==")[0].removeprefix("python-")


def chosen_requirements():
    """Yield those that have a workload, or only those named on the command line."""
    for requirement in CORPUS["official"]:
        name = requirement.partition("==")[0]
        if hasattr(workloads, module_of(name)) and name in (sys.argv[1:] or [name]):
            yield requirement


def unpack_both(requirement, scratch):
    """Unpack our wheel and the official one beside workloads.py. Return them by folder."""
    name = requirement.partition("==")[0]
    (ours,) = portwright.build_wheels(fetch_sdist(requirement), out=scratch, test=False).artifacts
    wheels = {"ours": ours.path, "official": fetch(name, CORPUS["official"][requirement])}
    for folder, wheel in wheels.items():
        unpack(wheel, scratch / folder)
        for path in list((scratch / folder).glob("*.data/platlib/*")):
            shutil.move(path, scratch / folder)
    shutil.copy(Path(__file__).with_name("workloads.py"), scratch)
    return wheels


def compare(requirement, scratch):
    wheels = unpack_both(requirement, scratch)
    if (run := cost(*RUN, "workloads.py", module_of(requirement), *wheels, cwd=scratch)).code:
        raise SystemExit(run.output)
    return json.loads(run.output), [wheel.stat().st_size for wheel in wheels.values()]


def main():
    print("| Package | Ours, ms | Official, ms | Ratio | Ours, kB | Official, kB |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for requirement in chosen_requirements():
        with tempfile.TemporaryDirectory() as scratch:
            (ours, theirs), sizes = compare(requirement, Path(scratch))
        ratios.append(ours / theirs)
        cells = [f"{ours * 1000:.2f}", f"{theirs * 1000:.2f}", f"{ratios[-1]:.2f}"]
        cells += [f"{size / 1000:,.0f}" for size in sizes]
        print(f"| {requirement} | {' | '.join(cells)} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} | | |")


if __name__ == "__main__":
    main()
