"""What a report says of the libraries and tools that were fetched, and of those that were not."""

from __future__ import annotations

import json
import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from portwright.build.libraries import openmp_source
from portwright.build.libraries.supply import Unavailable
from portwright.ecosystem.catalogue import CatalogueEntry, Need, library_named, spec_name
from portwright.model.findings import Failure, Finding
from portwright.model.job import Job
from portwright.model.platform_table import BUILD_MACHINE
from portwright.model.wording import join_words


def _pinned(spec: str, versions: Mapping[str, str]) -> str:
    name = spec_name(spec)
    if name not in versions or name == openmp_source.NAME:
        return spec
    entry = library_named(name)
    if entry and entry.wheel:
        return f"{name}=={versions[name]}"
    return " ".join([name, versions[name], *spec.split()[2:]])  # the last is a build string


def fetched_note(job: Job, reasons: Mapping[str, str], versions: Mapping[str, str]) -> Finding:
    """Say what was fetched and why, and give the settings that pin it."""
    found, settings = job.found, job.settings
    by_reason = defaultdict(list)
    for spec in (*found.libraries, *found.tools):
        name = spec_name(spec)
        by_reason[reasons[spec]].append(f"{name} {versions.get(name, '')}".strip())
    sentences = [f"Fetched {join_words(names)}, {why}." for why, names in by_reason.items()]
    lines = []
    for key, named, specs in (
        ("libraries", settings.libraries, found.libraries),
        ("build-tools", settings.build_tools, found.tools),
    ):
        if specs:
            lines.append(f"{key} = {json.dumps([*named, *(_pinned(s, versions) for s in specs)])}")
    if found.environment:
        sentences.append(f"Set {join_words(found.environment)}, which the build asked for.")
        lines += (f"environment.{k} = {json.dumps(v)}" for k, v in found.environment.items())
    return Finding(
        "dependencies-added",
        "note",
        " ".join(sentences),
        f"To pin that, set {join_words(lines)}.",
    )


def _option(entry: CatalogueEntry) -> str:
    return f"--{'build-tool' if entry.is_tool else 'library'} {shlex.quote(entry.specs[0])}"


def _why_not(entry: CatalogueEntry, unavailable: Unavailable | None, job: Job) -> tuple[str, str]:
    """Return the clause that says why an entry wasn't fetched, and the next step."""
    if not unavailable:
        return "which was not fetched, as auto-libraries is off", f"Add {_option(entry)}."
    if unavailable.reason == "gpl":
        return (
            f"which was not fetched unasked, because {unavailable.detail}",
            f"If you may distribute the result under the GPL, add {_option(entry)}.",
        )
    if unavailable.reason == "unreachable":
        return "which could not be fetched", f"{unavailable.detail} Build again when it can be."
    if unavailable.reason == "dropped":
        return "with which the build failed", f"To see how, add {_option(entry)}."
    spec = BUILD_MACHINE if entry.is_tool else job.target.spec
    clause = f"which the conda-forge channel in use can't supply for {spec.conda_subdir}"
    if not spec.conda_subdir:
        clause = "which conda-forge has only for glibc, and not for musl"
    if entry.is_tool:
        return clause, "Use a full mirror of conda-forge, or install it and call it through sh."
    return clause, (
        f"Build it from its source with a [source-libraries.{entry.name}] table, or name a build "
        "of it for the target with --library-prefix DIR."
    )


def name_package(
    finding: Finding, need: Need, entry: CatalogueEntry, unavailable: Unavailable | None, job: Job
) -> Finding:
    """Add to a finding the package that was lacking, and the next step."""
    clause, hint = _why_not(entry, unavailable, job)
    lacks = "It seems to need" if need.is_guess else "It needs"
    return replace(finding, message=f"{finding.message} {lacks} {entry.name}, {clause}.", hint=hint)


def still_not_found(finding: Finding, entry: CatalogueEntry) -> Finding:
    """Change the hint of a finding whose library is there, though the build doesn't find it."""
    hint = (
        f"With {entry.name} at hand it fails in the same way. The project may need another "
        "version, or to be told where it is: `{prefix}` in --env and -C is the libraries' folder."
    )
    return replace(finding, hint=hint)


def optional_notes(unavailable: Mapping[CatalogueEntry, Unavailable], job: Job) -> list[Finding]:
    """Warn of what the project declares or its own wheels have, and this build went without."""
    findings = []
    for entry, why in unavailable.items():
        clause, hint = _why_not(entry, why, job)
        message = f"The project can use {entry.name}, {clause}. The build went on without it."
        findings.append(Finding("optional-library-missing", "warning", message, hint))
    return findings


def optional_unknown(failure: Failure) -> Finding:
    """Warn that the release's own wheels could not be read."""
    message = (
        f"Optional libraries may be missing, as the project's own wheels were not read. {failure}"
    )
    return Finding("optional-library-missing", "warning", message, failure.finding.hint)
