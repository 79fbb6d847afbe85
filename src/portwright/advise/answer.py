"""The answer to why: the cause first, then what would work."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from portwright.advise.catalogue import Choice, Release, by_name
from portwright.advise.causes import explain_blocker, explain_compiling, explain_passing_over
from portwright.advise.question import Question, clean
from portwright.advise.remedies import (
    GO_BACK,
    Remedy,
    find_remedies,
    prepare_remedies,
    remedy,
    root_of,
)
from portwright.advise.solver import Solver
from portwright.advise.terms import Blocker, Pin, Solution, extras_of, restated
from portwright.advise.wheel_causes import yanked
from portwright.model.findings import Finding, Report, Skipped
from portwright.model.wording import dotted, series

_MAX_CAUSES = 8
_ORDINARY = ("requires-python", "version-conflict", "no-cuda-build")
"""Reasons for which a dependency is held back every day."""


@dataclass
class Answer:
    question: Question
    solution: Solution | None = None
    findings: list[Finding] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    variants: list[dict[str, object]] = field(default_factory=list)
    of_compiling: list[Finding] = field(default_factory=list)
    """The findings that say no more than that something must be compiled."""

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def report(self) -> Report:
        site, pins = self.question.site, self.solution or {}
        roots = [name for name in by_name(self.question.roots) if name in pins]
        got = series(str(pins[name].choice.release) for name in roots[:5])
        compiles = any(pin.compiles for pin in pins.values())
        more = len(pins) - len(roots[:5])
        outcome = f"It installs for {site}: {got}" + (f", with {more} more." if more else ".")
        if self.errors:
            outcome = f"As it is, it does not install{' from wheels' * compiles} for {site}."
        if any(finding.code in ("driver-too-old", "gpu-unsupported") for finding in self.errors):
            outcome = f"It installs for {site}, but can't use the GPU."
        details: dict[str, object] = {
            "target": {
                "platform": str(site.platform),
                "python": str(site.python),
                "pip": site.pip and dotted(site.pip),
            },
            "variants": self.variants,
            "remedies": list(map(asdict, self.remedies)),
            "packages": [
                {
                    "name": name,
                    "version": str(pin.version),
                    "file": pin.choice.file.filename,
                    "uploaded": pin.choice.file.link.uploaded,
                }
                for name, pin in pins.items()
            ],
            "outcome": outcome,
        }
        refusals = (
            replace(f, severity="warning") for f in self.question.catalogue.index.refusals.values()
        )
        return Report((*self.findings, *refusals), (), tuple(self.skipped), details)


def newest_allowed(solver: Solver, requirement: Requirement) -> Release | None:
    specifier, pre = solver.constrained(requirement), solver.rules.pre
    releases = solver.catalogue.releases(requirement.name)
    listed = (r for r in releases if any(file.link.yanked is None for file in r.files))
    return next((r for r in listed if specifier.contains(r.version, prereleases=pre)), None)


def _is_older(version: Version, newest: Release) -> bool:
    return Version(version.public) < Version(newest.version.public)


def dated(choice: Choice) -> str:
    uploaded = choice.file.link.uploaded
    return f"{choice.release} of {uploaded}" if uploaded else str(choice.release)


def fallbacks(solver: Solver, solution: Solution) -> Iterator[tuple[Finding, Finding | None]]:
    """A warning for each package that gets an older release than it might, with its cause."""
    roots = by_name(solver.roots)
    for name, pin in solution.items():
        requirement = restated(Requirement(name), pin.specifier, pin.extras)
        newest = newest_allowed(solver, requirement)
        kept = name not in roots and solver.rules.installed.get(name) == str(pin.version)
        if kept or not newest or not _is_older(pin.version, newest):
            continue
        cause = explain_passing_over(solver, requirement, newest)
        if name in roots or (cause and cause.code not in _ORDINARY):
            message = f"An installer falls back to {dated(pin.choice)}, "
            message += f"though {newest.version.public} is out: "
            message += cause.message if cause else "the other requirements hold it back."
            hint = f'Ask for "{name}>={newest.version.public}" to make that an error.'
            chain = (*pin.chain, *(cause.chain if cause else [name]))
            yield Finding("old-release", "warning", message, hint, chain=chain), cause


def _lacking_extras(solver: Solver, pin: Pin) -> Iterator[Finding]:
    release, metadata = pin.choice.release, solver.catalogue.metadata(pin.choice)
    for extra in sorted(pin.extras - metadata.extras) if metadata.complete else ():
        close = difflib.get_close_matches(extra, metadata.extras, n=1)
        hint = (
            f"Did you mean {close[0]}?" if close else f"It has {series(sorted(metadata.extras))}."
        )
        message = f"{release} has no extra {extra}, so an installer drops it with a warning."
        newest = next(solver.options(release.name, pin.specifier))
        if extra in solver.catalogue.metadata(newest).extras:
            hint = (
                f'Ask for "{release.name}>={newest.release.version.public}" to make that an error.'
            )
            yield Finding(
                "extra-dropped", "warning", message, hint, chain=(*pin.chain, release.name)
            )
        elif not pin.chain:  # that a dependency has given up an extra is common, and harmless
            yield Finding("unknown-extra", "warning", message, hint)


def _oddities(solver: Solver, solution: Solution) -> Iterator[Finding]:
    for pin in solution.values():
        release = pin.choice.release
        yield from _lacking_extras(solver, pin)
        if pin.version.is_prerelease and not (solver.rules.pre or pin.specifier.prereleases):
            message = f"Only a pre-release of {release.name} suits {solver.site}: {pin.version}."
            hint = "Pin it, or add --pre: before version 26, pip may refuse it."
            yield Finding("pre-release-only", "warning", message, hint)
        if pin.choice.file.link.yanked is not None:
            cause = yanked([pin.choice.file])
            yield Finding(cause.code, "warning", f"{release} {cause.words}.", cause.hint)


def _unread(solver: Solver, solution: Solution) -> Iterator[Skipped]:
    reason = "Only a build would tell them."
    for name in solver.unread:
        yield Skipped(f"The requirements of {name}", reason)
    for pin in solution.values():
        if not pin.choice.is_wheel and not solver.catalogue.metadata(pin.choice).complete:
            yield Skipped(f"The requirements of {pin.choice.release}", reason)
        elif not pin.choice.is_wheel and not pin.compiles:
            yield Skipped(
                f"Building {pin.choice.release}", "It has no wheel, but seems to be pure Python."
            )


def _dropped_extras(question: Question) -> Iterator[Finding]:
    """What pip and uv do instead of failing."""
    if not any(root.extras for root in question.roots):
        return
    solver = question.solver(keep_extras=False)
    if isinstance(solution := solver.solve(), Blocker):
        return
    for root in (root for root in solver.roots if canonicalize_name(root.name) in solution):
        choice = solution[canonicalize_name(root.name)].choice
        if lost := sorted(extras_of(root) - solver.catalogue.metadata(choice).extras):
            others = series(name for name in solution if name != choice.release.name)
            message = (
                f"pip and uv still report success: they fall back to {dated(choice)}, "
                f"which has no extra {lost[0]}, and install it with only {others}."
            )
            newest = newest_allowed(solver, root) or choice.release
            hint = (
                f'Ask for "{restated(root, f">={newest.version.public}")}" to make that an error.'
            )
            yield Finding("extra-dropped", "warning", message, hint)


def _wheels_only(question: Question, solution: Solution) -> Iterator[Finding]:
    wheels = clean(question, sources=False) or {}
    for name in (name for name in by_name(question.roots) if name in wheels):
        if not solution[name].compiles and wheels[name].version < solution[name].version:
            message = f"With --only-binary, pip falls back to {dated(wheels[name].choice)}."
            yield Finding("old-release", "warning", message, "That is seldom what is wanted.")


def _without_extras(question: Question) -> Iterator[Remedy | None]:
    for root in (root for root in question.roots if root.extras):
        change = f"Do without [{','.join(sorted(root.extras))}]"
        yield remedy(change, question.having(restated(root, extras=())))


def examine(question: Question, *, guess: bool = True, remedies: bool = True) -> Answer:
    solver, answer = question.solver(), Answer(question)
    cause, stricter = None, question
    if remedies:
        prepare_remedies(question)
    if isinstance(found := solver.solve(), Blocker):
        shown = solver.every_blocker(found)[:_MAX_CAUSES]
        answer.findings += dict.fromkeys(explain_blocker(solver, b, guess=guess) for b in shown)
        answer.findings += _dropped_extras(question)
    else:
        answer.solution = found
        answer.findings += (
            explain_compiling(solver, pin) for pin in found.values() if pin.compiles
        )
        answer.findings += _wheels_only(question, found) if answer.findings else ()
        answer.of_compiling = [f for f in answer.findings if f.code != "stub-sdist"]
        for warning, reason in fallbacks(solver, found):
            answer.findings.append(warning)
            own = by_name(solver.roots).get(root_of(reason)) if reason else None
            if (
                own
                and reason
                and reason.code != "version-conflict"
                and not cause
                and (newest := newest_allowed(solver, own[0]))
            ):
                cause = reason
                stricter = question.having(restated(own[0], f">={newest.version.public}"))
        answer.findings += _oddities(solver, found)
        answer.skipped += _unread(solver, found)
    if remedies and answer.errors:
        answer.remedies = find_remedies(question, answer.errors[0])
        answer.remedies += filter(
            None, _without_extras(question) if answer.errors[0].chain[1:] else ()
        )
        answer.remedies = list({found.commands: found for found in answer.remedies}.values())
        answer.remedies.sort(key=lambda found: (not found.verified, found.change == GO_BACK))
    elif remedies and cause:
        answer.remedies = find_remedies(stricter, cause, versions=False)
    return answer
