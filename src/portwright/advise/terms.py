"""What a resolution is given, and what comes of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from portwright.advise.catalogue import Choice

Key = tuple[str, frozenset[str]]
"""A project and extras."""


@dataclass(frozen=True)
class Rules:
    sources: bool = True
    """Whether an sdist that needs a compiler will do."""
    keep_extras: bool = True
    """pip itself takes a release that lacks an extra that was asked for."""
    pre: bool = False
    constraints: tuple[Requirement, ...] = ()
    installed: Mapping[str, str] = field(default_factory=dict)
    """A dependency stays at such a version if it can."""
    hashes: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For some projects, the SHA-256 of the only files that may be taken."""


@dataclass(frozen=True)
class Blocker:
    kind: Literal[
        "no-file", "python", "metadata", "extra", "cuda", "conflict", "limited", "too-deep"
    ]
    requirement: Requirement
    chain: tuple[str, ...] = ()
    """The releases that lead to the requirement."""
    choice: Choice | None = None
    detail: str = ""


@dataclass(frozen=True)
class Pin:
    choice: Choice
    specifier: SpecifierSet
    chain: tuple[str, ...]
    compiles: bool
    extras: frozenset[str] = frozenset()

    @property
    def version(self) -> Version:
        return self.choice.release.version


Solution = dict[str, Pin]


def extras_of(requirement: Requirement) -> frozenset[str]:
    return frozenset(map(canonicalize_name, requirement.extras))


def restated(
    requirement: Requirement, specifier: object = None, extras: Iterable[str] | None = None
) -> Requirement:
    """Without its marker and address, and perhaps with other versions or extras."""
    listed = ",".join(requirement.extras if extras is None else extras)
    return Requirement(
        f"{requirement.name}[{listed}]{requirement.specifier if specifier is None else specifier}"
    )


def label(choice: Choice, extras: Iterable[str]) -> str:
    listed = ",".join(sorted(extras))
    return f"{choice.release.name}{f'[{listed}]' if listed else ''} {choice.release.version}"
