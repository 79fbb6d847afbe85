"""`check` on real sdists: `python benchmarks/check_corpus.py [--build]`."""

import argparse
import random
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from corpus import CORPUS, fetch

import portwright
from portwright.formats.archive import unpack

WITHOUT_WINDOWS_WHEELS = ("annoy", "hnswlib", "fasttext", "llama-cpp-python")
NOT_BUILT_BEFORE = ("numpy-",)


def sdists(held_out):
    """Map each requirement to its sdist's SHA-256."""
    if held_out:
        lists = tomllib.loads(Path(__file__).with_name("check_held_out.toml").read_text("utf-8"))
        return {r: sha256 for listed in lists.values() for r, sha256 in listed.items()}
    listed = (pair for each in CORPUS["build"].values() for pair in each.items())
    return {r: sha256 for r, sha256 in listed if r.partition("==")[0] not in WITHOUT_WINDOWS_WHEELS}


def unpack_sdist(requirement, sha256, folder):
    unpack(fetch(requirement.partition("==")[0], sha256), folder)
    (tree,) = folder.iterdir()
    return tree


def fix_and_build(tree):
    """Apply the safe fixes, and say whether the project still builds."""
    fixed = portwright.check_source(tree, fix=True).details["check"]["fixed"]
    count = sum(sum(codes.values()) for codes in fixed.values())
    if not count or tree.name.startswith(NOT_BUILT_BEFORE):
        return f"{count} fixes"
    report = portwright.build_wheels(tree, out=tree / "out")
    return f"{count} fixes, {'builds' if any(a.tested for a in report.artifacts) else 'FAILS'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="any")
    parser.add_argument("--build", action="store_true", help="apply --fix, and build what changed")
    parser.add_argument("--sample", type=int, default=0, help="print this many random warnings")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--held-out", action="store_true", help="use check_held_out.toml")
    args = parser.parse_args()
    print(
        "| Package | Lines | Errors | Warnings | Notes | After --fix |\n|---|--:|--:|--:|--:|---|"
    )
    total = 0
    found = []
    for requirement, sha256 in sdists(args.held_out).items():
        with tempfile.TemporaryDirectory() as scratch:
            tree = unpack_sdist(requirement, sha256, Path(scratch))
            report = portwright.check_source(tree, settings={"compiler": args.compiler})
            after = fix_and_build(tree) if args.build else ""
        lines = report.details["check"]["lines"]
        counts = Counter(finding.severity for finding in report.findings)
        cells = (
            requirement,
            f"{lines:,}",
            counts["error"],
            counts["warning"],
            counts["note"],
            after,
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        total += lines
        found += [(requirement, finding) for finding in report.findings]
    errors = [pair for pair in found if pair[1].severity == "error"]
    warnings = [pair for pair in found if pair[1].severity == "warning"]
    notes = len(found) - len(errors) - len(warnings)
    print(f"\n{total:,} lines, {len(errors)} errors, {len(warnings)} warnings, {notes} notes.\n")
    sample = random.Random(args.seed).sample(warnings, min(args.sample, len(warnings)))
    for requirement, f in errors + sample:
        print(
            f"{f.severity}[{f.code}] {requirement} {f.path}:{f.line} {f.message}\n    {f.excerpt}"
        )


if __name__ == "__main__":
    main()
