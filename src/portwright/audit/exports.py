"""The imports from Windows' and Python's DLLs that the audit could not judge."""

from __future__ import annotations

from portwright.audit.loading import Loading
from portwright.audit.verdict import Verdict
from portwright.loader.clean_windows import PYTHON_DLL
from portwright.model.findings import Skipped
from portwright.model.wording import listing

_NO_PYTHON_LIST = (
    "Portwright has no list for this Python on this architecture, or no tag names the Python."
)
_NO_LIST = "Portwright has no list of them, so a function that they lack would go unnoticed."
_UNSETTLED = "Portwright's lists have no ordinals, and their sources disagree on some names."
_FIND_OUT = "`portwright doctor` on Windows will tell."


def check_export_coverage(loading: Loading, verdict: Verdict) -> None:
    """Say under `skipped` which DLLs have no list, and which imports the lists leave open."""
    pythons, others, names, by_ordinal = set[str](), set[str](), set[str](), set[str]()
    for link in loading.links:
        if not (lookup := link.lookup):
            continue
        dll = link.need.name.lower()
        if not lookup.has_list:
            (pythons if PYTHON_DLL.fullmatch(dll) else others).add(dll)
        for name in lookup.unsettled:
            if name.startswith("#"):
                by_ordinal.add(f"the ordinals from {dll}")
            else:
                names.add(f"{name} from {dll}")
    for start, items, reason in (
        ("The exports of", sorted(pythons), _NO_PYTHON_LIST),
        ("The exports of", sorted(others), _NO_LIST),
        ("Looking up", [*sorted(names), *sorted(by_ordinal)], _UNSETTLED),
    ):
        if items:
            verdict.skipped.append(Skipped(f"{start} {listing(items)}", f"{reason} {_FIND_OUT}"))
