"""Wall time of builds for win_amd64, beside `uv build --wheel` with gcc.

Both sides get the same unpacked sdist, have their tools and build requirements downloaded, and
leave out the import test. A first build has an empty compile cache. For the rebuild, a function is
added to the file of median size among the C and C++ files that the first build compiled.
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from corpus import HASHES, fetch_sdist
from measuring import cost

import portwright
from portwright.formats.archive import unpack

NAMES = (
    *("markupsafe", "mmh3", "regex", "kiwisolver", "ujson", "bitarray", "lz4"),
    *("hiredis", "zopfli", "multidict", "tree-sitter", "msgpack"),
)
FIVE = [f"--python={python}" for python in ("3.11", "3.12", "3.13", "3.14", "3.14t")]


def run(*command):
    with tempfile.TemporaryDirectory() as out:
        result = cost("-m", *command, "-o", out)
    if result.code:
        raise SystemExit(result.output)
    return result


def cross(project, *options, fresh=True):
    if fresh:
        portwright.clear_cache("compiled")
    return run("portwright", "build", project, "--no-test", *options)


def unpacked(sdist, folder):
    unpack(sdist, folder)
    return next(folder.iterdir())


def one_round(sdist, scratch):
    """Seconds for the native build, a first build and a rebuild."""
    native = run(
        "uv", "build", "--wheel", "--python", sys.executable, unpacked(sdist, scratch / "a")
    )
    first = cross(project := unpacked(sdist, scratch / "b"), "-v")
    named = (name.replace("\\", "/") for name in re.findall(r"/T[cp](\S+)", first.output))
    files = {file for name in named if (file := project / name).is_file()}
    changed = sorted(files, key=lambda file: (file.stat().st_size, file))[(len(files) - 1) // 2]
    with changed.open("a") as file:
        file.write("\nint added_for_the_benchmark(void) { return 1; }\n")
    return [each.seconds for each in (native, first, cross(project, fresh=False))]


def start_up():
    commands = (["-m", "portwright", "--help"], ["-c", "import click"], ["-m", "pip", "--help"])
    rounds = [[cost(*command).seconds for command in commands] for _ in range(15)]
    for command, seconds in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"python {' '.join(command)}: {statistics.median(seconds) * 1000:.0f} ms")


def beside_native(sdist):
    rounds = []
    for _ in range(2):  # the better of them counts, so the first may download
        with tempfile.TemporaryDirectory() as scratch:
            rounds.append(one_round(sdist, Path(scratch)))
    return list(map(min, zip(*rounds, strict=True)))


def beside_one(sdist):
    # the better of two rounds counts, so the first may download
    rounds = [[cross(sdist).seconds, cross(sdist, *FIVE).seconds] for _ in range(2)]
    return list(map(min, zip(*rounds, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--five", action="store_true", help="five Pythons beside one")
    args, rows = parser.parse_args(), []
    start_up()
    columns = ["One", "Five"] if args.five else ["Native", "First", "Rebuild"]
    print(f"| Package | {columns[0]}, s | {' | '.join(f'{c}, s | Ratio' for c in columns[1:])} |")
    print("|---|--:|" + "--:|--:|" * len(columns[1:]))
    for requirement in (r for r in HASHES if r.partition("==")[0] in args.names):
        base, *others = (beside_one if args.five else beside_native)(fetch_sdist(requirement))
        rows.append([seconds / base for seconds in others])
        cells = " | ".join(f"{seconds:.1f} | {seconds / base:.2f}" for seconds in others)
        print(f"| {requirement} | {base:.1f} | {cells} |", flush=True)
    means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*rows, strict=True))
    print(f"| Geometric mean | | | {' | | '.join(means)} |")


if __name__ == "__main__":
    main()
