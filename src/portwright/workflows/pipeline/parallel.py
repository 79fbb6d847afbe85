"""Building a batch's wheels at the same time, while its results still come one by one, in order."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from portwright.build.fetch_source import Source
from portwright.host.background import Task, raise_if_cancelled
from portwright.host.log import Log
from portwright.host.process import usable_cpus
from portwright.model.events import Event, Output, Progress
from portwright.model.job import Job
from portwright.workflows.pipeline.artifacts import BuildResult
from portwright.workflows.pipeline.builder import ArtifactBuilder

MAX_AT_ONCE = 6
_SETTINGS_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "Cargo.toml", "meson.build")
_FOR_MANY_PYTHONS = re.compile(rb"(?i)abi3|limited.api|py.api|bdist_wheel|stable.abi")


def _asks_for_many(job: Job) -> bool:
    given = repr((job.settings.config_settings, job.settings.environment))
    return bool(_FOR_MANY_PYTHONS.search(given.encode()))


def _may_serve_many(source: Source, job: Job) -> bool:
    """Return whether the project may build an abi3 wheel, which would serve several Pythons."""
    files = filter(lambda file: file.is_file(), (source.path / name for name in _SETTINGS_FILES))
    return _asks_for_many(job) or any(_FOR_MANY_PYTHONS.search(f.read_bytes()) for f in files)


def _likely_needed(jobs: Sequence[Job]) -> Sequence[Job]:
    """Leave out the jobs after one whose override asks for an abi3 wheel, which may serve them."""
    for count, (job, following) in enumerate(pairwise(jobs), 1):
        if _asks_for_many(job) and not _asks_for_many(following):
            return jobs[:count]
    return jobs


class _HeldOutput:
    """Buffers one job's output until it is released, so that it doesn't mix with another's."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._lock = threading.Lock()
        self._held: list[Event] | None = []

    def __call__(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Output) and self._held is not None:
                self._held.append(event)
            else:
                self._progress(event)

    def release(self) -> None:
        """Pass on the buffered output, and stop buffering."""
        with self._lock:
            for event in self._held or ():
                self._progress(event)
            self._held = None


class ParallelBuilds:
    """Runs the builds of one batch in background threads."""

    def __init__(self, builder: ArtifactBuilder, source: Source) -> None:
        self._builder = builder
        self._source = source
        self._started: dict[str, tuple[Task[BuildResult], Log, _HeldOutput]] = {}
        # One more than the CPUs, or an odd job would run alone at the end.
        self._slots = threading.Semaphore(min(usable_cpus() + 1, MAX_AT_ONCE))
        self._is_first = True

    def _submit(self, job: Job) -> None:
        output = _HeldOutput(self._builder.context.progress)
        log = Log(replace(self._builder.context, progress=output), str(job))

        def build() -> BuildResult:
            with self._slots:
                raise_if_cancelled()
                return self._builder.build(job, self._source.project, log)

        self._started[str(job)] = Task(build), log, output

    def start(self, jobs: Sequence[Job]) -> Log:
        """Start the builds that are likely to be needed, and return the first job's log.

        A single job is left for `result` to run, as is the first if its wheel may serve the rest.
        """
        first = jobs[0]
        alone = len(jobs) == 1
        if self._is_first and not alone:
            alone = _may_serve_many(self._source, first)
        self._is_first = False
        if not alone:
            for job in _likely_needed(jobs):
                if str(job) not in self._started:
                    self._submit(job)
        if str(first) not in self._started:
            return Log(self._builder.context, self._source.project.label(first))
        _, log, output = self._started[str(first)]
        output.release()
        return log

    def result(self, job: Job, log: Log) -> BuildResult:
        """Wait for a job's build, or run it now if it was not started."""
        if started := self._started.get(str(job)):
            return started[0].result()
        return self._builder.build(job, self._source.project, log)

    def close(self) -> None:
        """Stop the builds that are still running."""
        Task.stop([task for task, _, _ in self._started.values()])
