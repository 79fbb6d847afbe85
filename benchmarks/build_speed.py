"""Wall time of builds with any import test, beside `uv build --wheel` with gcc.

Both sides get the same unpacked sdist and Python. A first build reuses nothing that was
compiled before. For the rebuild, a function is added to the file of median size among those that
setuptools compiled. The best round counts, so that the first may download.
"""

import argparse
import re
import statistics
import tempfile
from pathlib import Path

from corpus import ALL_HASHES, fetch_sdist
from measuring import cost

import portwright
from portwright.formats.archive import unpack

NAMES = (
    *("markupsafe", "mmh3", "regex", "kiwisolver", "ujson", "bitarray", "lz4", "hiredis"),
    *("zopfli", "multidict", "tree-sitter", "msgpack", "psutil"),
    *("pybase64", "h3"),  # CMake, and h3 is in Cython
    *("contourpy", "pywavelets", "numpy", "pandas"),  # Meson, and all but contourpy use Cython
)
FIVE = [f"--python={python}" for python in ("3.11", "3.12", "3.13", "3.14", "3.14t")]


def run(*command):
    with tempfile.TemporaryDirectory() as out:
        result = cost("-m", *command, "-o", out)
    if result.code:
        raise SystemExit(result.output)
    return result


def cross(project, *options):
    return run("portwright", "build", project, *options)


def unpacked(sdist, folder):
    unpack(sdist, folder)
    return next(folder.iterdir())


def rebuild(project, output, *options):
    """Seconds for a build after one file has changed, or None if setuptools compiled none."""
    named = (name.replace("\\", "/") for name in re.findall(r"/T[cp](\S+)", output))
    files = {file for name in named if (file := project / name).is_file()}
    if not files:
        return None
    changed = sorted(files, key=lambda file: (file.stat().st_size, file))[(len(files) - 1) // 2]
    with changed.open("a") as file:
        file.write("\nint added_for_the_benchmark(void) { return 1; }\n")
    return cross(project, *options).seconds


def beside_native(sdist, args):
    """Seconds for the native build, a first build and a rebuild."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        native = run(
            "uv", "build", "--wheel", "--python", args.python, unpacked(sdist, scratch / "a")
        )
        portwright.clear_cache("compiled")
        seconds = [native.seconds]
        for target in args.target:
            options = [f"--target={target}", f"--python={args.python}"]
            first = cross(project := unpacked(sdist, scratch / target), "-v", *options)
            seconds.append(first.seconds)
            if target.startswith("win"):  # only these have a cache of compiled files
                seconds.append(rebuild(project, first.output, *options))
        return seconds


def beside_one(sdist, args):
    return [cross(sdist, "--rebuild", "--no-test", *more).seconds for more in ([], FIVE)]


def start_up():
    commands = (["-m", "portwright", "--help"], ["-c", "import click"], ["-m", "pip", "--help"])
    rounds = [[cost(*command).seconds for command in commands] for _ in range(15)]
    for command, seconds in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"python {' '.join(command)}: {statistics.median(seconds) * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--five", action="store_true", help="five Pythons beside one")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--python", default="3.12")
    parser.add_argument("--target", action="append", help="default: win_amd64")
    args = parser.parse_args()
    args.target = args.target or ["win_amd64"]
    start_up()
    measure = beside_one if args.five else beside_native
    base_title, titles = "Native", []
    for target in args.target:
        titles += [target, f"{target} again"] if target.startswith("win") else [target]
    if args.five:
        base_title, titles = "One", ["Five"]
    ratios = {title: [] for title in titles}
    print(f"| Package | {base_title}, s | {' | '.join(f'{t}, s | Ratio' for t in titles)} |")
    print("|---|--:|" + "--:|--:|" * len(titles))
    for name in args.names:
        requirement = min(each for each in ALL_HASHES if each.partition("==")[0] == name)
        rounds = [measure(fetch_sdist(requirement), args) for _ in range(args.rounds)]
        base, *others = (column[0] and min(column) for column in zip(*rounds, strict=True))
        cells = []
        for title, seconds in zip(titles, others, strict=True):
            cells.append(f"{seconds:.1f} | {seconds / base:.2f}" if seconds else " | ")
            if seconds:
                ratios[title].append(seconds / base)
        print(f"| {requirement} | {base:.1f} | {' | '.join(cells)} |", flush=True)
    means = (f"{statistics.geometric_mean(each):.2f}" if each else "" for each in ratios.values())
    print(f"| Geometric mean | | | {' | | '.join(means)} |")


if __name__ == "__main__":
    main()
