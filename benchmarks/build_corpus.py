"""Build and import the corpus: `python benchmarks/build_corpus.py [NAME]... [--target T]...`."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter

from corpus import CORPUS, SETS, fetch_sdist
from source_archives import example_config

import portwright
from portwright.model.platform_table import PLATFORM_TABLE


def auditwheel_agrees(wheel):
    """Whether auditwheel finds the same C library, and no newer a version than that of our tag."""
    pattern = r"(manylinux_2|musllinux_1)_(\d+)_(\w+)"
    if not (ours := re.search(pattern, wheel.name)):
        return True
    command = [sys.executable, "-m", "auditwheel", "show", wheel]
    shown = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    theirs = re.search(rf'platform\s+tag:\s+"{pattern}"', shown)
    return (
        bool(theirs) and int(theirs[2]) <= int(ours[2]) and theirs.group(1, 3) == ours.group(1, 3)
    )


def measure(requirement, settings, out, test):
    """The result in a word, a cell for the table, and the findings that stand in the way."""
    sdist = fetch_sdist(requirement)
    name = requirement.partition("==")[0]
    config, own_settings = example_config(name), CORPUS["settings"].get(name, {})
    settings = {**settings, **own_settings}
    start = time.monotonic()
    report = portwright.build_wheels(sdist, out=out, settings=settings, config=config, test=test)
    seconds = time.monotonic() - start
    codes = sorted({finding.code for finding in report.findings})
    # A wheel with nothing native in it is not what is being measured.
    if not report.artifacts or "nothing-compiled" in codes:
        result = "FAILS"
    elif not auditwheel_agrees(report.artifacts[0].path):
        result = "WRONG TAG"
    elif report.artifacts[0].tested:
        result = "tested"
    else:
        result = "not verified" if report.artifacts[0].trials else "audited"
    size = sum(artifact.path.stat().st_size for artifact in report.artifacts)
    cell = ", ".join([result, f"{seconds:.0f} s", f"{size / 1000:,.0f} kB", *codes])
    cell += ", with settings" if config or own_settings else ""
    shown = ("undeclared-import", "missing-extension", "optional-part-failed")
    return result, cell, [f for f in report.findings if f.severity == "error" or f.code in shown]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these packages or lists")
    parser.add_argument("--target", action="append", help="default: every target")
    parser.add_argument("--without", action="append", default=[], help="a package or list")
    parser.add_argument("--set", choices=SETS, default="build", help="a table of corpus.toml")
    parser.add_argument("--python", help="default: each target's own")
    parser.add_argument("--no-test", action="store_true")
    parser.add_argument("--out", help="keep the wheels here")
    args = parser.parse_args()
    targets = args.target or list(PLATFORM_TABLE)
    print(f"| Package | {' | '.join(targets)} |\n|---|{'---|' * len(targets)}")
    results, errors = {target: Counter() for target in targets}, []
    for kind, listed in CORPUS[args.set].items():
        for requirement in listed:
            names = {kind, requirement.partition("==")[0]}
            if names & set(args.without) or (args.names and not names & set(args.names)):
                continue
            print(f"| {requirement} |", end="")
            for target in targets:
                settings = {"pythons": [args.python] if args.python else [], "targets": [target]}
                with tempfile.TemporaryDirectory() as scratch:
                    result, cell, found = measure(
                        requirement, settings, args.out or scratch, not args.no_test
                    )
                results[target][result] += 1
                errors += found
                print(f" {cell} |", end="", flush=True)
            print(flush=True)
    for target, counts in results.items():
        print(f"\n{target}: {', '.join(f'{count} {result}' for result, count in counts.items())}")
    for finding in errors:
        print(f"\n{finding.job}: {finding.message}", finding.hint, sep="\n")
        print(finding.excerpt or "", finding.log, sep="\n")


if __name__ == "__main__":
    main()
