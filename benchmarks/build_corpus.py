"""Build and import the corpus: `python benchmarks/build_corpus.py [NAME]...`."""

import argparse
import tempfile
import time

from corpus import CORPUS, fetch_sdist

import portwright


def measure(requirement, settings, out):
    sdist = fetch_sdist(requirement)
    start = time.monotonic()
    report = portwright.build_wheels(sdist, out=out, settings=settings)
    seconds = time.monotonic() - start
    codes = sorted({finding.code for finding in report.findings})
    # A wheel with nothing native in it is not what is being measured.
    passed = any(a.tested for a in report.artifacts) and "nothing-compiled" not in codes
    size = sum(artifact.path.stat().st_size for artifact in report.artifacts)
    result = "imports" if passed else "FAILS"
    row = f"| {requirement} | {result} | {seconds:.0f} | {size / 1000:,.0f} | {', '.join(codes)} |"
    print(row, flush=True)
    return passed, [finding for finding in report.findings if finding.severity == "error"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these packages or lists")
    parser.add_argument("--python", default="3.12")
    parser.add_argument("--out", help="keep the wheels here")
    args = parser.parse_args()
    print("| Package | win_amd64 | Seconds | kB | Findings |\n|---|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        results = [
            measure(
                requirement,
                {"pythons": [args.python], **CORPUS["settings"].get(kind, {})},
                args.out or scratch,
            )
            for kind, listed in CORPUS["build"].items()
            for requirement in listed
            if not args.names or {kind, requirement.partition("==")[0]} & set(args.names)
        ]
    print(f"\n{sum(passed for passed, _ in results)} of {len(results)} build and import.")
    for finding in (finding for _, errors in results for finding in errors):
        print(f"\n{finding.job}: {finding.message}\n{finding.excerpt or ''}\n{finding.log}")


if __name__ == "__main__":
    main()
