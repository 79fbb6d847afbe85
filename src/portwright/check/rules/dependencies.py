"""Python requirements and Rust crates that do not support Windows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from portwright.check.document import Document, StringLiteral
from portwright.check.languages.manifests import Manifest
from portwright.check.languages.python import PythonSource
from portwright.check.languages.rust import cfg_truth
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, unsafe
from portwright.check.unix_only_table import unix_only_names
from portwright.check.visibility import Visibility
from portwright.model.platform import Platform

UNIX_DEPENDENCY = Rule(
    code="unix-dependency",
    summary="A dependency does not support Windows.",
    detail="A few are known by name. With --online, the index is queried for whether each "
    "requirement installs from wheels on win_amd64.",
    hint="Add a marker like ; sys_platform != 'win32', or use [target.'cfg(unix)'.dependencies].",
    effect="build",
    trusts_feature_tests=True,
)
# The keys in a manifest, and the keywords and variables in setup.py, that list requirements.
_REQUIREMENT_LIST = re.compile(
    r"(project\.dependencies|build-system\.requires|options\.(install|setup)_requires|lines)$"
    r"|(?i:(^| )(install|setup)_requires\b|^(requirements|requires|dependencies|reqs|deps)$)"
)
_REQUIRES_FACT = "requires:"


def recorded_requirements(facts: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the line and the text of each requirement among a file's facts."""
    for fact in sorted(facts):
        if fact.startswith(_REQUIRES_FACT):
            line, _, requirement = fact.removeprefix(_REQUIRES_FACT).partition(":")
            yield int(line), requirement


def _marker_fix(doc: Document, literal: StringLiteral, requirement: Requirement) -> Fix | None:
    if requirement.marker or requirement.url or re.search(r"\\| --", literal.text):
        return None
    # A Python literal's range includes its quotes.
    end = literal.end - 1 if isinstance(doc, PythonSource) else literal.end
    if not doc.source(literal.start, end).endswith(literal.text):
        return None
    quote = '"' if doc.data[end : end + 1] == b"'" else "'"
    return unsafe(Edit.insert(end, f"; sys_platform != {quote}win32{quote}"))


def _windows_requirements(doc: Document) -> Iterator[tuple[StringLiteral, Requirement]]:
    """Yield the requirements whose markers apply on Windows."""
    environment = {
        **Platform.parse("win_amd64").markers,
        "python_version": "3.12",
        "python_full_version": "3.12.0",
    }
    for literal in doc.literals(re.compile(r"^\w")):
        # The list in `install_requires.append("name")`.
        receiver = literal.call.lower().rpartition(".")[0].rpartition(" ")[2]
        if not _REQUIREMENT_LIST.search(literal.role) and not _REQUIREMENT_LIST.search(receiver):
            continue
        try:
            requirement = Requirement(literal.text.partition(" --")[0].rstrip(" \\"))
            applies = not requirement.marker or requirement.marker.evaluate(environment)
        except (InvalidRequirement, ValueError, KeyError):
            continue  # it is something else, such as an option or a file name
        if applies:
            yield literal, requirement


@checks("python", "toml", "requirements")
def unix_requirements(doc: Document) -> Iterator[Diagnostic]:
    """Report projects that are known not to run on Windows, and record the rest for --online."""
    if doc.name not in ("setup.py", "setup.cfg", "pyproject.toml", "requirements.txt"):
        return
    for literal, requirement in _windows_requirements(doc):
        is_file = literal.text.endswith((".txt", ".in"))
        if doc.visibility_at(literal.start) < Visibility.HIDDEN and not is_file:
            doc.facts.add(f"{_REQUIRES_FACT}{doc.line_of(literal.start)}:{requirement}")
        if canonicalize_name(requirement.name) in unix_only_names("dependencies", "projects"):
            yield UNIX_DEPENDENCY.at(
                literal.start,
                f"{requirement.name} does not run on Windows.",
                certain=doc.name != "requirements.txt",
                fix=_marker_fix(doc, literal, requirement),
                hint="Add the marker ; sys_platform != 'win32', and avoid using it on Windows.",
            )


def _as_table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _windows_crates(doc: Manifest) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the table of each dependency that applies on Windows."""
    sections = [doc.table]
    for target, section in _as_table(doc.table.get("target")).items():
        is_cfg = target.startswith("cfg(")
        if "windows" in target or (is_cfg and cfg_truth(target, msvc=doc.msvc).windows):
            sections.append(_as_table(section))
    for section in sections:
        for name, entry in _as_table(section.get("dependencies")).items():
            yield name, _as_table(entry)


@checks("toml")
def unix_crates(doc: Manifest) -> Iterator[Diagnostic]:
    """Report required crates that are known not to build on Windows."""
    if doc.name != "Cargo.toml":
        return
    for name, entry in _windows_crates(doc):
        crate = entry.get("package", name)
        is_unix_only = isinstance(crate, str) and crate in unix_only_names("dependencies", "crates")
        if is_unix_only and not entry.get("optional"):
            # It is either a key, or a table of its own.
            start = max(doc.find(name), doc.data.find(f"dependencies.{name}]".encode()), 0)
            hint = "Move it to [target.'cfg(unix)'.dependencies], and its uses under #[cfg(unix)]."
            yield UNIX_DEPENDENCY.at(start, f"The crate {name} supports only Unix.", hint=hint)
