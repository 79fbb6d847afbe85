"""Group findings into a porting plan, in the order in which a port runs into them."""

from __future__ import annotations

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence

from portwright.check.rules import all_rules
from portwright.model.codes import catalogue
from portwright.model.findings import Finding

_ORDER = ("build", "run", "silent")
_FOLDER_DEPTH = 3


def _folder(finding: Finding) -> str:
    """Return the first few levels of a finding's folder."""
    parts = posixpath.dirname(finding.path or "").split("/")[:_FOLDER_DEPTH]
    return "/".join(parts) or "."


def _plan_entry(effect: str, code: str, findings: Sequence[Finding]) -> dict[str, object]:
    return {
        "effect": effect,
        "code": code,
        "summary": (all_rules().get(code) or catalogue()[code]).summary,
        "count": len(findings),
        "files": len({finding.path for finding in findings}),
        "msvc_only": sum(finding.compilers == "msvc" for finding in findings),
        "vendored": sum(finding.vendored for finding in findings),
        "safe_fixes": sum(finding.fix == "safe" for finding in findings),
        "unsafe_fixes": sum(finding.fix == "unsafe" for finding in findings),
        "folders": dict(Counter(map(_folder, findings)).most_common()),
    }


def make_plan(findings: Sequence[Finding]) -> list[dict[str, object]]:
    """Summarise the findings by effect and code, with the commonest code of each effect first."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.effect or "build", finding.code].append(finding)

    def rank(group: tuple[str, str]) -> tuple[int, int, str]:
        effect, code = group
        return _ORDER.index(effect), -len(groups[group]), code

    ordered = sorted(groups, key=rank)
    return [_plan_entry(effect, code, groups[effect, code]) for effect, code in ordered]
