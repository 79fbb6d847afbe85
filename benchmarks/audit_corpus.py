"""The audit on real wheels: `python benchmarks/audit_corpus.py`."""

import re
import subprocess
import sys
from collections import Counter

from corpus import CORPUS, fetch_wheel

import portwright


def matches(case, file, sha256):
    """Return whether the audit of a wheel mentions a case's known fault."""
    path = fetch_wheel(file, sha256)
    command = [sys.executable, "-m", "portwright", "audit", path.name, *case.get("options", [])]
    result = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=False)
    return bool(re.search(case["mentions"], result.stdout, re.IGNORECASE))


def main():
    print("| Wheel | Fault | Found | In its clean twin |\n|---|---|---|---|")
    for case in CORPUS["audit"]:
        found = "yes" if matches(case, case["file"], case["sha256"]) else "NO"
        twin = ""
        if "clean" in case:
            twin = "YES" if matches(case, **case["clean"]) else "no"
        print(f"| {case['file']} | {case['shows']} | {found} | {twin} |", flush=True)
    print("\n| Wheel | Errors | Warnings |\n|---|---|---|")
    for file, sha256 in (CORPUS["sound"] | CORPUS["large"]).items():
        findings = portwright.audit_files(fetch_wheel(file, sha256)).findings
        errors = [f.chain[-1] if f.chain else f.code for f in findings if f.severity == "error"]
        warnings = Counter(finding.code for finding in findings if finding.severity == "warning")
        print(f"| {file} | {', '.join(errors) or 'none'} | {', '.join(warnings) or 'none'} |")


if __name__ == "__main__":
    main()
