"""Our macosx_arm64 wheels beside the official ones: files, exports, libraries and oldest macOS.

`python benchmarks/macos_against_official.py [NAME]... [--out DIR]`. macos_against_official.toml
has the official wheels, and the reason for each difference. One with no reason fails the run.
The binaries are read with llvm-objdump, and not with Portwright's own reader.
"""

import argparse
import re
import subprocess
import tempfile
import tomllib
import zipfile
from collections import Counter
from pathlib import Path

from corpus import HASHES, fetch_sdist, fetch_wheel
from packaging.utils import canonicalize_name

import portwright
from portwright.toolchain.llvm import fetch_llvm
from portwright.workflows.shared.context import open_context

TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
MACH_O = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def binary_facts(objdump, file):
    def shown(option):
        command = [objdump, "--macho", "--arch=arm64", option, file]
        return subprocess.check_output(command, text=True)

    headers = shown("--private-headers")
    exports = re.findall(r"(?m)^0x\w+ +(\S+)( \[weak_def\])?", shown("--exports-trie"))
    return {
        *(("weak export" if weak else "export", name) for name, weak in exports),
        *(("library", name) for name in re.findall(r"LOAD\w*_DYLIB\n.*\n +name (\S+)", headers)),
        *(("floor", version) for version in re.findall(r"minos (\S+)", headers)),
    }


def facts(objdump, wheel):
    """Each fact about a wheel, as a kind, a member and a value."""
    found = {("tag", "", tag) for tag in wheel.stem.rpartition("-")[2].split(".")}
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as scratch:
        for member in archive.namelist():
            if member.endswith("/"):
                continue
            found.add(("file", member, ""))
            if archive.read(member).startswith(MACH_O):
                file = archive.extract(member, scratch)
                found |= {(kind, member, value) for kind, value in binary_facts(objdump, file)}
    return found


def differences(ours, theirs):
    """Each as a line. A binary that only one side has is one difference."""
    for side, own, other in (("ours", ours, theirs), ("official", theirs, ours)):
        for kind, member, value in sorted(own - other):
            if kind in ("file", "tag") or ("file", member, "") in other:
                yield " ".join(filter(None, [f"{side}: {kind}", member, value]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--out", help="keep our wheels here, and use those that are up to date")
    args = parser.parse_args()
    with open_context(None) as context:
        objdump = fetch_llvm(context) / "bin/llvm-objdump"
    requirements = {canonicalize_name(text.partition("==")[0]): text for text in HASHES}
    print("| Package | Facts in common | Differences, by reason |\n|---|--:|---|")
    unexplained = []
    for filename, sha256 in TABLE["official"].items():
        name = canonicalize_name(filename.partition("-")[0])
        if args.names and name not in args.names:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            sdist, settings = fetch_sdist(requirements[name]), {"targets": ["macosx_arm64"]}
            report = portwright.build_wheels(sdist, out=args.out or scratch, settings=settings)
            ours = facts(objdump, report.artifacts[0].path)
        theirs = facts(objdump, fetch_wheel(filename, sha256))
        reasons = Counter()
        for line in differences(ours, theirs):
            fitting = (
                key
                for key, reason in TABLE["reasons"].items()
                if name in reason.get("packages", [name]) and re.fullmatch(reason["pattern"], line)
            )
            reasons[key := next(fitting, "UNEXPLAINED")] += 1
            unexplained += [f"{name}: {line}"] if key == "UNEXPLAINED" else []
        listed = ", ".join(f"{key} {count}" for key, count in reasons.items())
        print(f"| {requirements[name]} | {len(ours & theirs)} | {listed} |", flush=True)
    for key, reason in TABLE["reasons"].items():
        print(f"\n{key}: {reason['why']}")
    if unexplained:
        raise SystemExit("\n".join(unexplained))


if __name__ == "__main__":
    main()
