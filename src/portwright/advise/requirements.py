"""Group and rewrite PEP 508 requirements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version


def by_project(requirements: Iterable[Requirement]) -> Mapping[str, list[Requirement]]:
    """Group requirements by their normalized names."""
    grouped: dict[str, list[Requirement]] = {}
    for requirement in requirements:
        grouped.setdefault(canonicalize_name(requirement.name), []).append(requirement)
    return grouped


def rewrite(
    requirement: Requirement,
    specifier: SpecifierSet | str | None = None,
    extras: Iterable[str] | None = None,
) -> Requirement:
    """Copy a requirement without its marker and URL, optionally with other versions or extras."""
    if specifier is None:
        specifier = requirement.specifier
    if extras is None:
        extras = requirement.extras
    return Requirement(f"{requirement.name}[{','.join(extras)}]{specifier}")


def versions_in(specifier: SpecifierSet) -> Iterator[Version]:
    """Yield the versions that a specifier's clauses mention."""
    for clause in specifier:
        with suppress(InvalidVersion):  # === takes any string
            yield Version(clause.version.removesuffix(".*"))


def public_version(version: Version) -> Version:
    """Drop a version's local part, such as +cu128."""
    return Version(version.public)
