"""Turn the counts that instrumented code wrote into an lcov file and a summary."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from portwright.host.context import Context
from portwright.host.process import Argv, capture
from portwright.model.findings import Finding
from portwright.toolchain.llvm import fetch_llvm_readers
from portwright.verify.sanitizers.sources import SourceFiles

_ROWS_SHOWN = 15
_NO_DATA = Finding(
    "no-coverage",
    "error",
    "The instrumented code wrote no counts that can be read.",
    "They are written when a process that has loaded it ends normally, and not by os._exit.",
)
_NOT_OWN = Finding(
    "no-coverage",
    "error",
    "The counts are for no file of the project, only for generated ones or other packages'.",
    "For Cython, use its own line tracing. With `portwright test`, run in the project's folder.",
)


def _export(context: Context, counts: Sequence[Path], binaries: Sequence[Path]) -> str | None:
    """Merge the counts, and return them as lcov's text."""
    tools = fetch_llvm_readers(context)
    merged = counts[0].with_name("merged.profdata")
    # A process that was killed leaves an empty file, which must not spoil the others.
    merge: Argv = [tools / "llvm-profdata", "merge", "--failure-mode=all", "-o", merged, *counts]
    objects = [f"-object={binary}" for binary in binaries]
    export: Argv = [
        tools / "llvm-cov",
        "export",
        "-format=lcov",
        f"-instr-profile={merged}",
        *objects,
    ]
    if capture(merge).code:
        return None
    exported = capture(export)
    return None if exported.code else exported.stdout.decode(errors="replace")


def _own_records(lcov: str, sources: SourceFiles) -> Iterator[tuple[str, str]]:
    """Yield the path and the record of each of the project's own files."""
    for path, record in re.findall(r"(?ms)^SF:(.*?)\n(.*?^end_of_record\n)", lcov):
        if name := sources.find(path):
            yield name, record


def _share(hit: int, total: int) -> str:
    return f"{hit * 100 // total}%"  # rounded down, so that 100% means every line


def report_coverage(
    context: Context,
    counts: Sequence[Path],
    binaries: Sequence[Path],
    sources: SourceFiles,
    output: Path,
    shown_as: str,
) -> Finding:
    """Write the lcov file `output`, and return its summary or why there is none."""
    lcov = _export(context, counts, binaries) if counts and binaries else None
    records = sorted(_own_records(lcov or "", sources))
    lines: dict[str, dict[str, bool]] = {}
    for name, record in records:
        for line, count in re.findall(r"(?m)^DA:(\d+),(\d+)", record):
            ran = lines.setdefault(name, {})
            ran[line] = ran.get(line, False) or count != "0"
    if not lines:
        return _NOT_OWN if lcov else _NO_DATA
    output.write_text("".join(f"SF:{name}\n{record}" for name, record in records), "utf-8")
    totals = {name: (sum(ran.values()), len(ran)) for name, ran in lines.items()}
    by_missed = sorted(totals.items(), key=lambda item: item[1][0] - item[1][1])
    rows = [f"{_share(*n):>4}  {name} ({n[0]} of {n[1]})" for name, n in by_missed[:_ROWS_SHOWN]]
    if len(totals) > _ROWS_SHOWN:
        rows.append(f"and {len(totals) - _ROWS_SHOWN} more files")
    hit, total = map(sum, zip(*totals.values(), strict=True))
    return Finding(
        "coverage",
        "note",
        f"{hit} of {total} lines of C and C++ ran ({_share(hit, total)}).",
        f"For genhtml or a coverage service, each line and branch is in {shown_as}.",
        excerpt="\n".join(rows),
    )
