"""What stands in the way, as a finding."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from portwright.advise.catalogue import Release
from portwright.advise.site import KNOWS_EVERY_TAG
from portwright.advise.solver import Solver
from portwright.advise.terms import Blocker, Pin, restated
from portwright.advise.well_known import Suggestion, suggest_project
from portwright.advise.wheel_causes import Cause, requires_python, why_no_wheel
from portwright.cuda.variants import describe
from portwright.model.findings import Failure, Finding
from portwright.model.wording import series

_LOOSEN = "Loosen one of those requirements, or use separate environments."


def versions_named(specifier: SpecifierSet) -> Iterator[Version]:
    for clause in specifier:
        with suppress(InvalidVersion):
            yield Version(clause.version.removesuffix(".*"))


def likely_meant(solver: Solver, name: str) -> Suggestion | None:
    """Find the well-known project that a name may stand for, if the index has that one."""
    suggestion = suggest_project(name)
    with suppress(Failure):  # a guess that can't be looked up must not hide the real cause
        if suggestion and solver.catalogue.releases(suggestion.project):
            return suggestion
    return None


def _unknown(solver: Solver, name: str, *, guess: bool) -> Cause:
    index = solver.catalogue.index
    if absent := index.absent_places():
        message = f"There is nothing at {absent[0]}, and no other place has {name}."
        raise Failure("bad-index", message, "Check the address.")
    if name.lower() in sys.stdlib_module_names:
        hint = "It is part of Python itself, so there is nothing for pip to install."
        return Cause("unknown-package", f"is not on {index}", hint)
    caution = "The name that you import is not always the one that you install."
    if meant := likely_meant(solver, name) if guess else None:
        hint = f"Did you mean {meant.project}?"
        hint = hint if meant.is_strong else f"{hint} {caution}"
    elif index.context.network.config.index_url:
        hint = f"Check the spelling, and the index's address. {caution}"
    else:
        hint = f"Check the spelling. {caution}"
    return Cause("unknown-package", f"is not on {index}", hint)


def _no_release(requirement: Requirement, releases: Sequence[Release]) -> Cause:
    versions = [release.version for release in releases if not release.version.is_prerelease]
    versions = versions or [release.version for release in releases]
    asked = list(versions_named(requirement.specifier))
    hint = "Ask for a version that exists."
    if local := next((version for version in asked if version.local), None):
        labels = sorted({v.local for v in versions if v.local and v.public == local.public})
        if labels or not any(version.local for version in versions):
            words = f"is not there. {local.public} has the builds +{', +'.join(labels)}"
            words = words if labels else "is not there, nor is any build with a + in its version"
            hint = (
                "Such builds are on their makers' own index: add it with --extra-index-url or -f."
            )
            return Cause("no-such-release", words, hint)
    around = [
        max((v for v in versions if asked and v < min(asked)), default=None),
        min((v for v in versions if asked and v > max(asked)), default=None),
    ]
    near = series(str(version) for version in around if version)
    words = f"matches no release on the index, which has {versions[-1]}"
    words += f" to {versions[0]}" * (len(versions) > 1)
    return Cause("no-such-release", words + f"; nearest: {near}" * all(around), hint)


def _availability(solver: Solver, name: str, matching: Sequence[Release]) -> str:
    fitting = solver.in_variant(solver.catalogue.with_wheels(name, solver.site))
    if not fitting:
        return ""
    first, last = fitting[-1].version, fitting[0].version
    old_pip = not solver.site.has_pip(KNOWS_EVERY_TAG)
    start = " The wheels that this pip sees" if old_pip else f" Wheels for {solver.site}"
    if matching and matching[0].version < first:
        return f"{start} start at {first}."
    if matching and matching[-1].version > last:
        return f"{start} end at {last}."
    return f"{start} exist " + (f"from {first} to {last}." if first != last else f"for {last}.")


def _no_variant(solver: Solver, requirement: Requirement) -> Cause:
    options = solver.catalogue.releases(requirement.name)
    have = sorted({release.toolkit for release in options if release.toolkit is not None})
    words = f"has no build for {describe(solver.site.cuda or ())} that suits {solver.site}"
    words += f". Its builds are for {series(map(describe, have))}" * bool(have)
    return Cause("no-cuda-build", words, "Choose another --cuda, or add the index that has it.")


def _no_file(solver: Solver, requirement: Requirement, *, guess: bool) -> tuple[Cause, str]:
    """The cause, and a sentence on the releases that do have wheels."""
    name, specifier = requirement.name, requirement.specifier
    if not (releases := solver.catalogue.releases(name)):
        return _unknown(solver, name, guess=guess), ""
    allowed = [r for r in releases if specifier.contains(r.version, prereleases=True)]
    if not allowed:
        return _no_release(requirement, releases), _availability(solver, name, ())
    if not (matching := solver.in_variant(allowed)):
        return _no_variant(solver, requirement), ""
    pre = solver.rules.pre or specifier.prereleases
    finals = [release for release in matching if pre or not release.version.is_prerelease]
    cause = why_no_wheel(finals, solver.site) if finals else None
    unhashed = Solver(solver.catalogue, solver.site, (), replace(solver.rules, hashes={}))
    if solver.rules.hashes and (other := next(unhashed.options(name, specifier), None)):
        words = f"has no file with a hash that was listed: {other.file.filename} has another"
        hint = "List the hashes of all its files. If they were, the index serves other bytes."
        return Cause("hash-mismatch", words, hint), ""
    any_pre = Solver(solver.catalogue, solver.site, (), replace(solver.rules, pre=True))
    if early := next(
        (c for c in any_pre.options(name, specifier) if c.release not in finals), None
    ):
        words = f"is met only by the pre-release {early.release.version}"
        return Cause("pre-release-only", words, "Add --pre, or pin that version."), ""
    cause = cause or why_no_wheel(matching, solver.site) or _no_variant(solver, requirement)
    return cause, _availability(solver, name, finals or matching)


def _finding(subject: str, cause: Cause, more: str, chain: Sequence[str], name: str) -> Finding:
    message = f"{subject} {cause.words}.{more}"
    if chain:
        message = f"{chain[-1]} needs {subject}, which {cause.words}.{more}"
    return Finding(cause.code, "error", message, cause.hint, chain=(*chain, name))


def explain_blocker(solver: Solver, blocker: Blocker, *, guess: bool = True) -> Finding:
    """With `guess`, a name that was asked for and isn't there is taken to be misspelt."""
    requirement, more = blocker.requirement, ""
    subject = str(blocker.choice.release if blocker.choice else restated(requirement, extras=()))
    match blocker.kind:
        case "no-file":
            cause, more = _no_file(solver, requirement, guess=guess and not blocker.chain)
        case "python":
            cause = requires_python(solver.site, blocker.detail)
        case "metadata":
            hint = "Use another release, and tell its makers."
            cause = Cause("bad-metadata", f"has {blocker.detail}, so pip rejects it", hint)
        case "extra":
            cause = Cause("unknown-extra", f"has no extra {blocker.detail}", "Use a newer release.")
        case "cuda":
            subject, cause = requirement.name, _no_variant(solver, requirement)
        case "too-deep":
            message = f"The search for versions of {requirement.name} that work was given up."
            return Finding("version-conflict", "error", message, "Narrow the versions asked for.")
        case "limited":
            own = [f"{blocker.chain[-1]} needs {restated(requirement)}"] if blocker.chain else []
            demands = ", and ".join([*own, blocker.detail])
            message = f"The versions of {requirement.name} conflict: {demands}."
            chain = (*blocker.chain, requirement.name)
            return Finding("version-conflict", "error", message, _LOOSEN, chain=chain)
        case "conflict":
            message = f"The versions of {requirement.name} conflict: {blocker.detail}."
            releases = solver.catalogue.releases(requirement.name)
            allowed = [r for r in releases if requirement.specifier.contains(r.version)]
            if allowed and (lack := why_no_wheel(allowed, solver.site)):
                message += f" What would suit all {lack.words}."
            return Finding("version-conflict", "error", message, _LOOSEN, chain=(requirement.name,))
    return _finding(subject, cause, more, blocker.chain, requirement.name)


def explain_compiling(solver: Solver, pin: Pin) -> Finding:
    release = pin.choice.release
    # An old sdist that is left over says nothing about why the later releases won't do.
    later = [r for r in solver.catalogue.releases(release.name) if r.version >= release.version]
    allowed = [
        r
        for r in later
        if r is release or (not r.version.is_prerelease and pin.specifier.contains(r.version))
    ]
    judged = [release] if release.wheels else allowed
    cause = why_no_wheel(judged, solver.site) or why_no_wheel([release], solver.site)
    assert cause
    subject = str(release) if len(judged) == 1 else f"{release.name}{pin.specifier}"
    more = _availability(solver, release.name, judged)
    if stub := solver.catalogue.stub(pin.choice):
        hint = "No compiler can help. Use one of the platforms and Pythons that it has wheels for."
        cause, more = Cause("stub-sdist", cause.words, hint), f" Its sdist is a stub. {stub.words}"
    else:
        more += f" pip would build {release.version} from source, which takes a compiler."
    return _finding(subject, cause, more, pin.chain, release.name)


def explain_passing_over(
    solver: Solver, requirement: Requirement, newest: Release
) -> Finding | None:
    """Why the newest release was not taken. None if it was only outvoted by other requirements."""
    public = newest.version.public
    exact = restated(requirement, f"=={public}")
    alike = [r for r in solver.catalogue.releases(newest.name) if r.version.public == public]
    if not (blocker := solver.blocker(exact)):
        return None
    if blocker.chain or blocker.kind not in ("no-file", "cuda"):
        return explain_blocker(solver, blocker, guess=False)
    own = solver.in_variant(alike) if blocker.kind == "no-file" else ()
    cause = why_no_wheel(own, solver.site) if own else None
    cause = cause or Cause(
        "no-cuda-build", f"has no build for {describe(solver.site.cuda or ())}", ""
    )
    return _finding(f"{newest.name} {public}", cause, "", (), newest.name)
