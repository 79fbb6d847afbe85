"""Turning the sources of `build` and `plan` into batches, and skipping what is already built."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, repeat
from pathlib import Path

from packaging.tags import parse_tag

from portwright.build.abi import abi_notes
from portwright.build.fetch_source import Source, fetch_source
from portwright.build.inputs import Inputs
from portwright.build.local_inputs import with_moved_inputs
from portwright.build.records import BuildRecord, read_records, record_rejection, write_record
from portwright.cuda.builds import toolkit_to_build
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.os_errors import file_errors
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.index.client import Index
from portwright.model.events import Progress
from portwright.model.findings import Failure, Report, Skipped
from portwright.model.job import Job
from portwright.model.settings import Settings
from portwright.model.target import Target
from portwright.pythons.availability import full_version
from portwright.pythons.musl.supplied import read_supplied
from portwright.toolchain.cuda.sdk import LICENCE
from portwright.toolchain.macos.install import check_sdk
from portwright.toolchain.msvc.sdk import find_sdk
from portwright.workflows.pipeline.backfill import every_version, needing_a_build, wheel_on_index
from portwright.workflows.pipeline.batches import Batch, plan_source, requested_targets
from portwright.workflows.pipeline.builder import ArtifactBuilder
from portwright.workflows.pipeline.cluster import Cluster, open_cluster
from portwright.workflows.pipeline.matrix import unread_table_notes
from portwright.workflows.pipeline.run_batch import (
    STOPS_EVERY_JOB,
    JobResult,
    failure_report,
    run_batch,
)
from portwright.workflows.pipeline.sdists import MadeSdist, make_sdist
from portwright.workflows.pipeline.summary import BuildSummary
from portwright.workflows.shared.codes import validate_codes
from portwright.workflows.shared.context import Access, StrPath, open_context
from portwright.workflows.shared.delivery import check_out


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The options of `build` and `plan` that are not settings of a project."""

    out: Path
    access: Access | None
    missing: bool
    test: bool = True
    rebuild: bool = False
    only_plan: bool = False


def _in_original(copy: Path, original: Path, path: Path) -> Path:
    """Find a file that a project's own settings name, if it lies outside the project's copy."""
    if path.is_relative_to(copy) and not path.exists():
        return Path(os.path.normpath(original.absolute() / path.relative_to(copy)))
    return path


def _outside_the_copy(copy: Path, original: Path, settings: Settings) -> Settings:
    """Point the settings of a folder's copy at the files that are to be used where they are."""
    settings = with_moved_inputs(settings, partial(_in_original, copy, original))

    def where_it_is(path: Path) -> Path:
        """An SDK or a Python is used where it is, even if it was copied with the project."""
        return original.absolute() / path.relative_to(copy) if path.is_relative_to(copy) else path

    return replace(
        settings,
        sdk=settings.sdk and where_it_is(settings.sdk),
        macos_sdk=settings.macos_sdk and where_it_is(settings.macos_sdk),
        musl_pythons=tuple(map(where_it_is, settings.musl_pythons)),
    )


def _is_shared_with(record: BuildRecord, jobs: Sequence[Job]) -> bool:
    """Return whether a record's wheel is compiled, and is also for one of some jobs."""
    name = record.artifact.path.name
    if not name.endswith(".whl") or name.endswith("-any.whl"):
        return False
    tags = parse_tag("-".join(name.removesuffix(".whl").split("-")[-3:]))
    return any(job.target.is_served_by(tags) for job in jobs)


@dataclass
class _BuildRun:
    """One run of `build` or `plan`, over any number of sources."""

    context: Context
    builder: ArtifactBuilder
    options: BuildOptions
    cluster: Cluster | None
    summary: BuildSummary = field(default_factory=BuildSummary)
    _inputs: dict[Path, Inputs] = field(default_factory=dict)
    _sdists: list[MadeSdist] = field(default_factory=list)
    _stopped: set[str] = field(default_factory=set)
    """The sources that had a failure outside any job."""

    @contextmanager
    def _recording_failure(self, label: str) -> Iterator[None]:
        """Record a failure and let the other sources go on, unless none of them could succeed."""
        try:
            with file_errors(self.context.cache.home):
                yield
        except Failure as failure:
            if failure.finding.code in STOPS_EVERY_JOB:
                raise
            self._stopped.add(label)
            self.summary.add(failure_report(failure, label))

    def _skip_up_to_date(self, batch: Batch) -> Batch:
        """Return a batch without the jobs that a record or the index shows to be done."""
        options = self.options
        source = batch.source
        records = list(read_records(options.out))
        # A wheel of our own counts only through its record, and not as a file of the index.
        own = {record.artifact.path.absolute() for record in records}
        if options.rebuild:
            records = []
            own = set(options.out.absolute().glob("*.whl"))
        version = source.project.release if options.missing else None
        keys = [(job, self._inputs[source.tree].key(job)) for job in batch.jobs()]
        # A job that is due will replace the abi3 wheel that others share, so they are due too.
        test = options.test and not options.only_plan
        due = [j for j, key in keys if not any(r.is_up_to_date(key, test=test) for r in records)]
        records = [record for record in records if not _is_shared_with(record, due)]
        for job, key in keys:
            if record := next(
                (r for r in records if r.is_up_to_date(key, test=options.test)), None
            ):
                self.summary.add_result(source, JobResult([job], record.report), "unchanged")
            elif options.only_plan and (
                record := next((r for r in records if r.is_up_to_date(key, test=False)), None)
            ):
                self.summary.add_untested(source, JobResult([job], record.report))
            elif version and wheel_on_index(self.builder.index, job, version, but=own):
                self.summary.add_result(source, JobResult([job], Report()), "exists")
            else:
                continue
            batch = batch.without(job)
        return batch

    def _finish(self, batch: Batch, result: JobResult) -> None:
        """Add a result to the summary, and write or update its build record."""
        self.summary.add_result(batch.source, result)
        inputs = self._inputs[batch.source.tree]
        if result.report.artifacts:
            write_record(result.report, result.jobs, inputs, test=self.options.test)
        elif result.rejected:
            record_rejection(self.options.out, result.rejected, inputs, result.report.findings)

    def _start(self, batch: Batch) -> None:
        """Plan a batch, send it to the cluster, or build it here."""
        options = self.options
        batch = batch.for_platform()
        # A plan may be made on a machine that will not build, and has no SDK.
        for job in () if options.only_plan else batch.jobs():
            if job.settings.abi == "msvc":
                find_sdk(job.settings.sdk, job.target.spec)
                self.summary.add(Report(abi_notes(job.settings)))
            if job.settings.macos_sdk:
                check_sdk(job.settings.macos_sdk)
            for path in job.settings.musl_pythons if job.target.is_musl else ():
                read_supplied(self.context, path)
        if not batch.source.project.makes_programs:
            self.summary.add(Report(skipped=tuple(batch.unsupported())))
        batch = self._skip_up_to_date(batch)
        if not batch.jobs():
            return
        if options.only_plan:
            self.summary.add_result(batch.source, JobResult(batch.jobs(), Report()), "planned")
            return
        if batch.cuda and LICENCE.code not in batch.settings.ignore:
            self.summary.add(Report((LICENCE,)))
        if self.cluster:
            self.cluster.submit(batch, self.builder.settings, options.access, test=options.test)
        else:
            for result in run_batch(self.builder, batch, options.out, test=options.test):
                self._finish(batch, result)

    def _read(self, text: str, scratch: Path, targets: Sequence[Target]) -> tuple[Source, Settings]:
        """Fetch and patch a source, and resolve its settings."""
        self.context.step(f"Reading {redact(text)}")
        pythons = list(map(full_version, targets))
        index = self.builder.index
        source = fetch_source(
            self.context,
            index,
            text,
            scratch,
            pythons=pythons,
            out=self.options.out,
            settings=self.builder.settings,
        )
        self.summary.add(Report(skipped=source.skipped()))
        settings = validate_codes(self.builder.settings.resolve(source.name, source.path))
        self.builder.settings.check_sdk_is_used(settings)
        return replace(source.patched(settings.patches), given=redact(text)), settings

    def _plan(self, text: str, source: Source, settings: Settings) -> list[Batch]:
        """Plan a source's batches, from its sdist if that is asked for, and hash their inputs."""
        only_plan = self.options.only_plan
        if Path(text).is_dir():
            self.summary.add(Report(unread_table_notes(source.path, settings)))
        batches, report = plan_source(source, settings, runs_commands=not only_plan)
        self.summary.add(report)
        if Path(text).is_dir():
            move = partial(_outside_the_copy, source.path, Path(text))
            settings = move(settings)
            batches = [batch.with_settings(move) for batch in batches]
        if settings.sdist and not only_plan:
            self._sdists.append(make_sdist(self.builder, source, settings, self.options.out))
            source = self._sdists[-1].source
        inputs = Inputs.of(source.tree)  # workers don't get this machine's variables
        self._inputs[source.tree] = replace(inputs, variables=[]) if self.cluster else inputs
        return [replace(batch, source=source) for batch in batches]

    def build_source(
        self, text: str, only: Sequence[Target] = (), *, all_versions: bool = False
    ) -> None:
        """Build one source. `only` replaces the settings' targets, and has a single platform."""
        if all_versions:
            with self._recording_failure(redact(text)):
                for each in every_version(self.builder.index, text):
                    self.build_source(each)
            return
        with self._recording_failure(redact(text)), self.context.cache.scratch() as scratch:
            source, settings = self._read(
                text, scratch, only or requested_targets(self.builder.settings.resolve())
            )
            if only:
                pythons = tuple(str(target.python) for target in only)
                settings = replace(
                    settings,
                    targets=(only[0].platform,),
                    pythons=pythons,
                    build=(),
                    sdist=False,
                    given=settings.given | {"targets"},
                )
            batches = self._plan(text, source, settings)
            if self.options.missing and not batches[0].source.project.release:
                reason = "Only building it tells its version, so every job was taken to be missing."
                self.summary.add(
                    Report(skipped=(Skipped(f"Looking for wheels of {source.name}", reason),))
                )
            for batch in batches:
                with self._recording_failure(source.name):
                    self._start(batch)

    def deliver_sdists(self) -> None:
        """Deliver each sdist whose wheels all came out."""
        for sdist in self._sdists:
            source = sdist.source
            results = [row.result for row in self.summary.rows if row.source == source.given]
            failed = "failed" in results or not self._stopped.isdisjoint(
                (source.name, source.given)
            )
            self.summary.add(sdist.deliver(self.options.out, failed=failed))

    def wait(self) -> None:
        """Wait for the batches that were sent to the cluster."""
        if self.cluster:
            for batch, result in self.cluster.results(self.options.out):
                self._finish(batch, result)

    def build_requirements(self, files: Sequence[Path]) -> None:
        """Build every dependency of some requirements files that has no wheel.

        This goes in rounds, since an sdist's own requirements may be known only once it is built.
        """
        targets = requested_targets(self.builder.settings.resolve())
        tried: set[tuple[str, Target]] = set()
        # The first round doesn't see what was built before, so that its records are checked.
        for built in chain([None], repeat(self.options.out)):
            due: dict[tuple[str, str], list[Target]] = {}
            answers = []
            for target in targets:
                self.context.step(f"Resolving the requirements for {target}")
                pins, answer = needing_a_build(files, target, built, self.options.access)
                if not pins:
                    answers.append((target, answer))
                for pin in (pin for pin in pins if (pin, target) not in tried):
                    due.setdefault((pin, target.platform), []).append(target)
                    tried.add((pin, target))
            # Last first, so that a package's test finds its dependencies built.
            for (pin, _), pin_targets in reversed(due.items()):
                self.build_source(pin, pin_targets)
            self.wait()
            if built and not due:
                break
        for target, answer in answers:  # what no build can fix
            errors = (replace(f, job=str(target)) for f in answer.findings if f.severity == "error")
            self.summary.add(Report(tuple(errors)))


def run_sources(
    sources: Sequence[StrPath],
    files: Sequence[StrPath],
    options: BuildOptions,
    stack: SettingsStack,
    progress: Progress | None,
    *,
    all_versions: bool,
    scheduler: str | None = None,
) -> BuildSummary:
    """Build or plan the sources and the requirements files, or else the current folder."""
    for text in validate_codes(stack.resolve()).cuda:
        toolkit_to_build(text)  # an unknown toolkit fails before any work
    check_out(options.out)
    with ExitStack() as opened:
        builds = not (scheduler or options.only_plan)
        context = opened.enter_context(open_context(options.access, progress, builds=builds))
        if options.rebuild:
            context = replace(context, compile_namespace=uuid.uuid4().hex)
        # A wheel that was built a moment ago may be what the next one depends on.
        builder = ArtifactBuilder(
            context,
            Index(context, options.out),
            stack,
            opened.enter_context(context.cache.scratch()),
        )
        cluster = opened.enter_context(open_cluster(context, scheduler)) if scheduler else None
        run = _BuildRun(context, builder, options, cluster)
        if not sources and not files:
            sources = ["."]
        try:
            for source in sources:
                run.build_source(str(source), all_versions=all_versions)
            run.wait()
            run.deliver_sdists()
            if files:
                run.build_requirements(list(map(Path, files)))
        except Failure as failure:
            run.summary.add(Report((failure.finding,), status=failure.exit_code))
    return run.summary


def read_settings(settings: Mapping[str, object] | None, config: StrPath | None) -> SettingsStack:
    """Combine the caller's settings with those of `config`, or of the current folder's file."""
    with file_errors(Path(config or ".")):
        return SettingsStack(
            settings,
            SettingsFile.read(Path(config)) if config else SettingsFile.of_current_folder(),
        )
