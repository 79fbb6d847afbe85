"""Lists the imports from Windows' and Python's DLLs that the audit could not check."""

from __future__ import annotations

from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.loader.clean_windows import PYTHON_DLL
from portwright.model.findings import Skipped
from portwright.model.wording import truncated_list

_NO_PYTHON_LIST = (
    "Portwright has no list for this Python on this architecture, or no tag names the Python."
)
_NO_LIST = "Portwright has no list of them, so a missing function would go unnoticed."
_UNSETTLED = "Portwright's lists have no ordinals, and their sources disagree on some names."
_FIND_OUT = "Run `portwright doctor` on Windows to find out."


def check_export_coverage(simulation: LoadSimulation, results: AuditResults) -> None:
    """Record under `skipped` the DLLs that have no list, and the imports that are in doubt."""
    pythons = set[str]()
    others = set[str]()
    names = set[str]()
    by_ordinal = set[str]()
    for edge in simulation.edges:
        lookup = edge.lookup
        if not lookup:
            continue
        dll = edge.need.name.lower()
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
            results.skipped.append(
                Skipped(f"{start} {truncated_list(items)}", f"{reason} {_FIND_OUT}")
            )
