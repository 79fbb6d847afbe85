"""Libraries and symbols that will not be found, and those that something else must bring."""

from __future__ import annotations

import re
from dataclasses import replace

from portwright.audit.loading import ON_EVERY_MACHINE, Loading
from portwright.audit.python_abi import breaks_stable_abi
from portwright.audit.subject import is_module
from portwright.audit.verdict import Verdict
from portwright.loader.clean_windows import PYTHON_DLL, comes_with_python
from portwright.loader.faults import distinct, link_fault, symbol_fault, undefined
from portwright.loader.files import File
from portwright.loader.graph import Link
from portwright.loader.origins import origin_of
from portwright.model.findings import Finding, Skipped
from portwright.model.wording import listing


def _weighed(loading: Loading, link: Link, finding: Finding, has_entries: bool) -> Finding:
    """Some libraries are absent from a clean machine through no fault of the package."""
    origin = origin_of(link.need.name) if link.missing else None
    if origin and origin.kind == "driver":
        message = f"{link.parent.name} loads only on a machine with {origin.source}."
        message += f" It needs {link.need.name}."
        if link.delayed:
            return replace(finding, code="needs-gpu-driver", severity="note")
        return replace(finding, code="needs-gpu-driver", severity="warning", message=message)
    if origin and loading.subject.wheel and comes_with_python(link.need.name, None):
        root = link.chain[0].binary
        if root and root.is_program:
            message = f"{finding.message} Python's copy serves only if its folder is on PATH."
            return replace(finding, severity="warning", message=message)
    if not loading.subject.wheel and "portwright repair" in finding.hint:
        hint = re.sub(r"Bundle it with `[^`]+`", "Ship it where the loader looks", finding.hint)
        finding = replace(finding, hint=hint.replace(", or require the wheel that has it", ""))
    if has_entries and not loading.is_entry(link.chain[0]) and finding.severity == "error":
        # Such a library is a plug-in or a spare, and the rest works without it.
        message = f"{finding.message} No module or program needs {link.chain[0].name} to load."
        return replace(finding, message=message)
    return finding


def _without_abi3_violations(loading: Loading, link: Link) -> Link:
    """Leave out the imports that the check of the stable ABI reports, unless that is ignored."""
    is_python = link.lookup and PYTHON_DLL.fullmatch(link.need.name)
    if not is_python or "abi3-violation" in loading.settings.ignore:
        return link
    rest = (name for name in link.lacking if not breaks_stable_abi(loading.subject, name))
    return replace(link, lacking=tuple(rest))


def _check_faults(loading: Loading, verdict: Verdict) -> None:
    has_entries = any(loading.is_entry(graph.root) for graph in loading.graphs)
    for link, others in distinct(loading.graphs):
        if finding := link_fault(_without_abi3_violations(loading, link), here=False):
            finding = _weighed(loading, link, finding, has_entries)
            also = f" {others} more {'file needs' if others == 1 else 'files need'} it."
            verdict.findings.append(replace(finding, message=finding.message + also * bool(others)))
    for chain, symbols in undefined(loading.graphs):
        finding = symbol_fault(chain, symbols)
        if not loading.is_entry(chain[0]) or not (
            loading.subject.wheel
            or is_module(chain[0])
            or (chain[0].binary and chain[0].binary.is_program)
        ):
            message = f"{finding.message} It loads only into a program that does."
            finding = replace(finding, severity="warning", message=message)
        verdict.findings.append(finding)


def _off_path(loading: Loading, link: Link, library: File, first: File | None) -> Finding:
    start = f"{link.parent.name} needs {link.need.name}. It is at {library.path}, where the loader"
    root, is_windows = link.chain[0], library.binary and library.binary.format == "PE"
    if not is_windows:
        hint = "Add that folder, starting from $ORIGIN, to its RUNPATH."
    elif root.binary and not root.binary.is_program:
        hint = "Call os.add_dll_directory on that folder in __init__.py, or move the DLL beside it."
        if loading.setup.sets_path:
            hint = f"{loading.setup.sets_path} sets PATH, which Python 3.8 and later ignore. {hint}"
    else:
        hint = f"Put the DLL beside {root.name}."
    finding = Finding("off-search-path", "error", f"{start} doesn't look.", hint, link.parent.path)
    if first:
        message = f"{start} finds it only if {first.name} has been imported first."
        finding = replace(finding, code="load-order", severity="warning", message=message)
    return replace(
        finding, chain=link.names, severity="warning" if link.delayed else finding.severity
    )


def _excuse(loading: Loading, link: Link, library: File, hosted: bool) -> str | None:
    """`hosted` says that some module or program of the package loads the library."""
    root, setup = link.chain[0], loading.setup
    is_entry, is_windows = loading.is_entry(root), root.binary and root.binary.format == "PE"
    if hosted and not is_entry:
        return "Only plug-ins miss them, and their host has loaded them by then."
    legacy = is_windows and ((loading.oldest_python or 8) < 8 or loading.subject.is_for_python_2)
    source = None if root.binary and root.binary.is_program else setup.may_reach(library)
    source = source or (setup.sets_path if legacy or not is_module(root) else None)
    if source and (is_entry or is_windows):
        return f"{source} seems to see to it, by a path that only running it would tell."
    return None


def _check_search(loading: Loading, verdict: Verdict) -> None:
    entries = [graph for graph in loading.graphs if loading.is_entry(graph.root)]
    direct = [g for g in entries if is_module(g.root) and not any(k.off_path for k in g.links)]
    brought_by = {file: graph.root for graph in reversed(direct) for file in graph.files}
    hosted = {file for graph in entries for file in graph.files}
    excused, reported, loose = dict[str, dict[str, None]](), set[File](), list[Finding]()
    for link in loading.links:
        if link.off_path and (library := link.file):
            if excuse := _excuse(loading, link, library, library in hosted):
                excused.setdefault(excuse, {})[library.name] = None
            elif library not in reported:
                reported.add(library)
                first = brought_by.get(library) if is_module(link.chain[0]) else None
                finding = _off_path(loading, link, library, first)
                (verdict.findings if loading.is_entry(link.chain[0]) else loose).append(finding)
    for finding in loose[:1]:
        more = f" The same goes for {len(loose) - 1} more libraries." * (len(loose) > 1)
        message = f"{finding.message} Whatever loads it must load that first.{more}"
        verdict.findings.append(replace(finding, severity="warning", message=message))
    for excuse, names in excused.items():
        verdict.skipped.append(Skipped(f"Whether {listing(list(names))} will be found", excuse))


def _list_needs(loading: Loading, verdict: Verdict) -> None:
    sources: dict[str, dict[str, str]] = {}
    trusted = set()
    for link in loading.links:
        name = link.need.name
        if link.missing and not link.unusable:
            origin = origin_of(name)
            sources.setdefault(origin.source if origin else "", {}).setdefault(name.lower(), name)
        elif link.supplier and link.supplier not in ON_EVERY_MACHINE:
            sources.setdefault(link.supplier, {}).setdefault(name.lower(), name)
            trusted.add(name)
    rows = [(source, sorted(names.values())) for source, names in sorted(sources.items())]
    verdict.need(
        "libraries",
        [{"name": name, "from": source or None} for source, names in rows for name in names],
        *(listing(names, 6) + (f", from {source}" if source else "") for source, names in rows),
    )
    if trusted:
        reason = "They come from outside the package, and were not read."
        what = f"The symbols of {listing(sorted(trusted))}, and whether they are loaded in time"
        verdict.skipped.append(Skipped(what, reason))


def check_dependencies(loading: Loading, verdict: Verdict) -> None:
    _check_faults(loading, verdict)
    _check_search(loading, verdict)
    _list_needs(loading, verdict)
