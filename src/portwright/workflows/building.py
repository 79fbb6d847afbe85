"""`build` and `plan`: every source for every target, but for what is there already."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from pathlib import Path

from portwright.build.inputs import Inputs
from portwright.build.records import read_records, record_rejection, write_record
from portwright.build.source import Source, fetch_source
from portwright.cuda.builds import buildable
from portwright.host.context import Host, file_errors
from portwright.host.credentials import redact
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.index.client import Index
from portwright.model.events import Progress
from portwright.model.findings import Failure, Report, Skipped
from portwright.model.settings import Settings
from portwright.model.target import Target
from portwright.runners.cpython import full_version
from portwright.toolchain.cuda_sdk import LICENCE
from portwright.workflows.backfill import every_version, needing_a_build, wheel_on_index
from portwright.workflows.batches import Batch, plan_batches, supported_targets
from portwright.workflows.cluster import Cluster, open_cluster
from portwright.workflows.codes import with_known_codes
from portwright.workflows.delivery import check_out
from portwright.workflows.jobs import STOPS_EVERY_JOB, Result, failed, run_batch
from portwright.workflows.options import Access, Place, open_host
from portwright.workflows.tally import Tally
from portwright.workflows.wheels import WheelMaker


@dataclass(frozen=True, kw_only=True)
class _Wishes:
    out: Path
    access: Access | None
    missing: bool
    test: bool = True
    rebuild: bool = False
    only_plan: bool = False


def _asked_targets(settings: Settings) -> list[Target]:
    platforms = dict.fromkeys(settings.targets)
    return [t for platform in platforms for t in supported_targets(settings, platform, None)]


@dataclass
class _Run:
    host: Host
    maker: WheelMaker
    wishes: _Wishes
    cluster: Cluster | None
    tally: Tally = field(default_factory=Tally)
    _inputs: dict[Path, Inputs] = field(default_factory=dict)

    @contextmanager
    def _contained(self, label: str) -> Iterator[None]:
        """Record a failure and let the other sources go on, unless none of them could succeed."""
        try:
            with file_errors(self.host.cache.home):
                yield
        except Failure as failure:
            if failure.finding.code in STOPS_EVERY_JOB:
                raise
            self.tally.add(failed(failure, label))

    def _still_needed(self, batch: Batch) -> Batch:
        wishes, source = self.wishes, batch.source
        records = list(read_records(wishes.out))
        # A wheel of our own counts only while its record holds.
        own = {record.artifact.path.absolute() for record in records}
        if wishes.rebuild:
            records, own = [], set(wishes.out.absolute().glob("*.whl"))
        version = source.project.release if wishes.missing else None
        for job in batch.jobs():
            key = self._inputs[source.tree].key(job)
            if record := next((r for r in records if r.serves(key, test=wishes.test)), None):
                self.tally.settle(source, Result([job], record.report), "unchanged")
            elif wishes.only_plan and (
                record := next((r for r in records if r.serves(key, test=False)), None)
            ):
                self.tally.settle_untested(source, Result([job], record.report))
            elif version and wheel_on_index(self.maker.index, job, version, but=own):
                self.tally.settle(source, Result([job], Report()), "exists")
            else:
                continue
            batch = batch.without(job)
        return batch

    def _finish(self, batch: Batch, result: Result) -> None:
        self.tally.settle(batch.source, result)
        inputs = self._inputs[batch.source.tree]
        if result.report.artifacts:
            write_record(result.report, result.jobs, inputs, test=self.wishes.test)
        elif result.rejected:
            record_rejection(self.wishes.out, result.rejected, inputs, result.report.findings)

    def _start(self, batch: Batch) -> None:
        wishes = self.wishes
        if not batch.source.project.makes_programs:
            self.tally.add(Report(skipped=tuple(batch.unsupported())))
        if not (batch := self._still_needed(batch)).jobs():
            return
        if wishes.only_plan:
            self.tally.settle(batch.source, Result(batch.jobs(), Report()), "planned")
            return
        if batch.cuda and LICENCE.code not in batch.settings.ignore:
            self.tally.add(Report((LICENCE,)))
        if self.cluster:
            self.cluster.submit(batch, self.maker.settings, wishes.access, test=wishes.test)
        else:
            for result in run_batch(self.maker, batch, wishes.out, test=wishes.test):
                self._finish(batch, result)

    def _read(self, text: str, scratch: Path, targets: Sequence[Target]) -> tuple[Source, Settings]:
        self.host.step(f"Reading {redact(text)}")
        pythons, index = list(map(full_version, targets)), self.maker.index
        source = fetch_source(
            self.host,
            index,
            text,
            scratch,
            pythons=pythons,
            out=self.wishes.out,
            settings=self.maker.settings,
        )
        self.tally.add(Report(skipped=source.skipped()))
        settings = with_known_codes(self.maker.settings.resolve(source.name, source.path))
        source = replace(source.patched(settings.patches), given=redact(text))
        inputs = Inputs.of(source.tree)  # workers don't get this machine's variables
        self._inputs[source.tree] = replace(inputs, variables=[]) if self.cluster else inputs
        return source, settings

    def build_source(
        self, text: str, only: Sequence[Target] = (), *, all_versions: bool = False
    ) -> None:
        """`only` has the targets, all of one platform, where they are not those of the settings."""
        with self._contained(redact(text)):
            for each in every_version(self.maker.index, text) if all_versions else ():
                self.build_source(each)
        if all_versions:
            return
        with self._contained(redact(text)), self.host.cache.scratch() as scratch:
            source, settings = self._read(
                text, scratch, only or _asked_targets(self.maker.settings.resolve())
            )
            if only:
                pythons = tuple(str(target.python) for target in only)
                settings = replace(settings, targets=(only[0].platform,), pythons=pythons)
            if self.wishes.missing and not source.project.release:
                reason = "Only building it tells its version, so every job was taken to be missing."
                self.tally.add(
                    Report(skipped=(Skipped(f"Looking for wheels of {source.name}", reason),))
                )
            for batch in plan_batches(source, settings):
                with self._contained(source.name):
                    if isinstance(batch, Skipped):
                        self.tally.add(Report(skipped=(batch,)))
                    else:
                        self._start(batch)

    def wait(self) -> None:
        for batch, result in self.cluster.results(self.wishes.out) if self.cluster else ():
            self._finish(batch, result)

    def build_tree(self, files: Sequence[Path]) -> None:
        """In rounds, since an sdist's own requirements may be known only once it is built."""
        targets, tried = _asked_targets(self.maker.settings.resolve()), set[tuple[str, Target]]()
        # The first round doesn't see what was built before, so that its records are checked.
        for built in chain([None], repeat(self.wishes.out)):
            due: dict[tuple[str, str], list[Target]] = {}
            answers = []
            for target in targets:
                self.host.step(f"Resolving the requirements for {target}")
                pins, answer = needing_a_build(files, target, built, self.wishes.access)
                answers += [] if pins else [(target, answer)]
                for pin in (pin for pin in pins if (pin, target) not in tried):
                    due.setdefault((pin, target.platform), []).append(target)
                    tried.add((pin, target))
            # Last first, so that a package's test finds its dependencies built.
            for (pin, _), lacking in reversed(due.items()):
                self.build_source(pin, lacking)
            self.wait()
            if built and not due:
                break
        for target, answer in answers:  # what no build can mend
            errors = (replace(f, job=str(target)) for f in answer.findings if f.severity == "error")
            self.tally.add(Report(tuple(errors)))


def _run(
    sources: Sequence[Place],
    files: Sequence[Place],
    wishes: _Wishes,
    stack: SettingsStack,
    progress: Progress | None,
    *,
    all_versions: bool,
    scheduler: str | None = None,
) -> Tally:
    for text in with_known_codes(stack.resolve()).cuda:
        buildable(text)
    check_out(wishes.out)
    with ExitStack() as opened:
        builds = not (scheduler or wishes.only_plan)
        host = opened.enter_context(open_host(wishes.access, progress, builds=builds))
        if wishes.rebuild:
            host = replace(host, compile_namespace=uuid.uuid4().hex)
        # A wheel that was built a moment ago may be what the next one depends on.
        maker = WheelMaker(
            host, Index(host, wishes.out), stack, opened.enter_context(host.cache.scratch())
        )
        cluster = opened.enter_context(open_cluster(host, scheduler)) if scheduler else None
        run = _Run(host, maker, wishes, cluster)
        try:
            for source in sources or (() if files else (".",)):
                run.build_source(str(source), all_versions=all_versions)
            run.wait()
            if files:
                run.build_tree(list(map(Path, files)))
        except Failure as failure:
            run.tally.add(Report((failure.finding,), status=failure.exit_code))
    return run.tally


def _stack(settings: Mapping[str, object] | None, config: Place | None) -> SettingsStack:
    with file_errors(Path(config or ".")):
        return SettingsStack(
            settings, SettingsFile.read(Path(config)) if config else SettingsFile.of_caller()
        )


def build_wheels(
    *sources: Place,
    out: Place = "wheelhouse",
    settings: Mapping[str, object] | None = None,
    config: Place | None = None,
    test: bool = True,
    files: Sequence[Place] = (),
    all_versions: bool = False,
    missing: bool = False,
    rebuild: bool = False,
    scheduler: str | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Build wheels from folders, sdists, git URLs or requirements, and test them on the target.

    `settings` has the keys of a settings file, and beats the environment and the files. For the
    requirements in `files`, what has no wheel is built. A job that fails becomes a finding, and the
    others go on. Failure is raised when none can start. The report's `details` have `jobs`.
    """
    wishes = _Wishes(out=Path(out), access=access, missing=missing, test=test, rebuild=rebuild)
    stack = _stack(settings, config)
    return _run(
        sources, files, wishes, stack, progress, all_versions=all_versions, scheduler=scheduler
    ).report()


def plan_builds(
    *sources: Place,
    out: Place = "wheelhouse",
    settings: Mapping[str, object] | None = None,
    config: Place | None = None,
    files: Sequence[Place] = (),
    all_versions: bool = False,
    missing: bool = False,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """List the jobs of `build_wheels`, and build none. `details` have `jobs` and `matrix`."""
    wishes = _Wishes(out=Path(out), access=access, missing=missing, only_plan=True)
    tally = _run(
        sources, files, wishes, _stack(settings, config), progress, all_versions=all_versions
    )
    report = tally.report()
    return replace(report, details={**report.details, "matrix": tally.matrix()})
