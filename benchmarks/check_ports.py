"""How much of three real ports `check` predicts: `python benchmarks/check_ports.py FOLDER`.

FOLDER has a clone for each table of ports.toml, under its name, with `before` checked out.
"""

import re
import subprocess
import sys
import tomllib
from pathlib import Path
from statistics import mean

import portwright

PORTS = tomllib.loads(Path(__file__).with_name("ports.toml").read_text(encoding="utf-8"))
KINDS = PORTS.pop("kinds")


def files_that_lost_a_long(clone, port):
    """Yield the source files from which the port removed more `long`s than it added."""
    command = ["git", "diff", "-U0", port["before"], port["after"]]
    diff = subprocess.check_output(command, cwd=clone, text=True, errors="replace")
    for part in diff.split("\ndiff --git a/")[1:]:
        code = re.sub(r"(//|/\*).*|long long|long double", "", part)
        gone, new = (
            len(re.findall(r"\blong\b", "".join(re.findall(rf"(?m)^\{s}.*", code)))) for s in "-+"
        )
        if gone > new and not part.split()[0].endswith((".md", ".rst")):
            yield part.split()[0]


def missed_places(findings, kind, places):
    paths = {f.path for f in findings if f.code in KINDS[kind].split()}
    return [p for p in places if not any(f"{path}/".startswith(f"{p}/") for path in paths)]


def measure(clone, port):
    """Print a row for each kind of problem. Yield the share found, with and without the notes."""
    findings = portwright.check_source(clone).findings
    without_notes = [finding for finding in findings if finding.severity != "note"]
    fixed = dict(port["fixed"])
    if port.get("long-by-file"):
        fixed["32-bit long"] = list(files_that_lost_a_long(clone, port))
    for kind, places in fixed.items():
        missed = missed_places(findings, kind, places)
        found = len(places) - len(missed)
        warned = len(places) - len(missed_places(without_notes, kind, places))
        names = ", ".join(Path(place).name or "in a dependency" for place in missed[:4])
        print(f"| {clone.name} | {kind} | {found} of {len(places)} | {warned} | {names} |")
        yield found / len(places), warned / len(places)


if __name__ == "__main__":
    print("| Tree | Kind | Found | Without notes | Missed |\n|---|---|--:|--:|---|")
    shares = {name: list(measure(Path(sys.argv[1], name), port)) for name, port in PORTS.items()}
    print("\nAveraged over kinds:")
    for name, pairs in shares.items():
        found, warned = map(mean, zip(*pairs, strict=True))
        print(f"{name} {found:.0%}, or {warned:.0%} without notes")
