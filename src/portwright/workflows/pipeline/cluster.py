"""Running batches on Dask's workers. Sources and artifacts travel as bytes: no disk is shared."""

from __future__ import annotations

import io
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from portwright.build.inputs import portwright_hash
from portwright.build.local_inputs import local_inputs, with_moved_inputs
from portwright.build.symbol_files import symbols_file
from portwright.formats.archive import unpack
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.folders import disk_usage, files_through_links
from portwright.host.hashes import digest
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.model.findings import Failure, no_such
from portwright.workflows.pipeline.batches import Batch
from portwright.workflows.pipeline.builder import ArtifactBuilder
from portwright.workflows.pipeline.run_batch import JobResult, failure_report, run_batch
from portwright.workflows.shared.context import Access, open_context
from portwright.workflows.shared.delivery import deliver

MAX_SOURCE_BYTES = 10**9
_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class _WorkerTask:
    """Everything that a worker needs in order to run a batch."""

    batch: Batch
    files: bytes
    """A tar archive of the source, and of the other paths that the settings name."""
    stack: SettingsStack
    access: Access
    test: bool
    compile_namespace: str


def _member_name(path: Path) -> Path:
    return Path("inputs", digest(str(path)), path.name.lstrip(".") or "folder")


def _unpack_batch(task: _WorkerTask, scratch: Path) -> Batch:
    """Unpack a task's files, and return its batch with their new paths."""
    archive = scratch / "source.tar"
    archive.write_bytes(task.files)
    folder = scratch / "source"
    unpack(archive, folder)
    move = partial(with_moved_inputs, move=lambda path: folder / _member_name(path))
    source = replace(task.batch.source, tree=folder / "tree")
    return replace(task.batch.with_settings(move), source=source)


def run_on_worker(client_hash: str, task: _WorkerTask) -> tuple[list[JobResult], dict[Path, bytes]]:
    """Run a batch. Return its results, and the contents of the files that go with them."""
    try:
        if client_hash != portwright_hash():
            hint = "Install the same Portwright on every machine."
            raise Failure("worker-failed", "The worker has a different Portwright.", hint)
        with open_context(task.access) as opened, opened.cache.scratch() as scratch:
            context = replace(opened, compile_namespace=task.compile_namespace)
            builder = ArtifactBuilder(context, Index(context), task.stack, scratch)
            results = list(
                run_batch(builder, _unpack_batch(task, scratch), scratch / "out", test=task.test)
            )
            paths = [artifact.path for result in results for artifact in result.report.artifacts]
            paths += [file for file in map(symbols_file, paths) if file.exists()]
            paths += scratch.glob("out/*.lcov")
            paths += (f.log for result in results for f in result.report.findings if f.log)
            return results, {path: path.read_bytes() for path in paths}
    except Failure as failure:
        return [JobResult(task.batch.jobs(), failure_report(failure, task.batch.source.name))], {}


def _pack_files(batch: Batch) -> bytes:
    members = {"tree": batch.source.tree}
    for path in {path for job in batch.jobs() for path in local_inputs(job.settings)}:
        if not path.exists():
            raise no_such("file or folder", path)
        files = files_through_links(path) if path.is_dir() else [(Path(), path.resolve())]
        members |= {str(_member_name(path) / name): file for name, file in files}
    if sum(map(disk_usage, members.values())) > MAX_SOURCE_BYTES:
        hint = "Build it without --scheduler, or from an sdist."
        message = "A source for the cluster, with its local libraries, may be at most 1 GB."
        raise Failure("too-large", message, hint)
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, path in members.items():
            tar.add(path, name)
    return buffer.getvalue()


@dataclass
class Cluster:
    """A connection to a Dask scheduler, and the batches that were sent to it."""

    client: Any
    context: Context
    _pending: dict[Any, Batch] = field(default_factory=dict)

    def submit(
        self, batch: Batch, stack: SettingsStack, access: Access | None, *, test: bool
    ) -> None:
        """Send a batch to the scheduler, with its source and the local files that it needs."""
        if any(job.settings.abi == "msvc" for job in batch.jobs()):
            message = "--abi msvc can't run on a cluster: Portwright sends Microsoft's SDK nowhere."
            raise Failure("bad-setting", message, "Build its Windows targets without --scheduler.")
        namespace = self.context.compile_namespace
        task = _WorkerTask(batch, _pack_files(batch), stack, access or Access(), test, namespace)
        # As part of the task, the source stays with the scheduler if the worker dies.
        self._pending[self.client.submit(run_on_worker, portwright_hash(), task, pure=False)] = (
            batch
        )

    def _receive(
        self, batch: Batch, result: JobResult, files: Mapping[Path, bytes], out: Path
    ) -> JobResult:
        """Write a worker's artifacts and logs on this machine, and point its result at them."""
        report = result.report
        logs = {}
        for log in {finding.log for finding in report.findings if finding.log}:
            logs[log] = self.context.cache.new_log(batch.source.name)
            logs[log].write_bytes(files[log])
        artifacts = []
        for artifact in report.artifacts:
            with self.context.cache.scratch() as scratch:
                copy = scratch / artifact.path.name
                copy.write_bytes(files[artifact.path])
                if symbols := files.get(symbols_file(artifact.path)):
                    symbols_file(copy).parent.mkdir()
                    symbols_file(copy).write_bytes(symbols)
                artifacts.append(replace(artifact, path=deliver(copy, out)))
        for path in (path for path in files if path.suffix == ".lcov"):
            with self.context.cache.scratch() as scratch:
                (scratch / path.name).write_bytes(files[path])
                deliver(scratch / path.name, out)
        findings = tuple(replace(f, log=f.log and logs[f.log]) for f in report.findings)
        jobs = [replace(job, settings=batch.settings_of(job.target)) for job in result.jobs]
        report = replace(report, findings=findings, artifacts=tuple(artifacts))
        return replace(result, jobs=jobs, report=report)

    def results(self, out: Path) -> Iterator[tuple[Batch, JobResult]]:
        """Wait for the submitted batches, and yield their results as they finish."""
        from distributed import as_completed

        if self._pending and not self.client.nthreads():
            self.context.step("Waiting for a worker. Start one with `dask worker ADDRESS`")
        for future in as_completed(list(self._pending), loop=self.client.loop):
            batch = self._pending.pop(future)
            try:
                results, files = future.result()
            except Exception as error:  # whatever a worker raised, or Dask's error for its death
                message = f"The cluster could not run it: {type(error).__name__}: {error}"
                fault = Failure(
                    "worker-failed", redact(message), "See the workers' logs.", exit_code=1
                )
                results = [JobResult(batch.jobs(), failure_report(fault, batch.source.name))]
                files = {}
            self.context.step(f"A worker has finished {batch.source.name} for {batch.platform}")
            yield from ((batch, self._receive(batch, result, files, out)) for result in results)


@contextmanager
def open_cluster(context: Context, address: str) -> Iterator[Cluster]:
    """Connect to a Dask scheduler. Dask's own configuration has the certificates for tls://."""
    try:
        from distributed import Client
    except ImportError as error:
        hint = "Install Portwright with its dask extra, or run `pip install distributed`."
        raise Failure("missing-program", "--scheduler needs Dask.", hint) from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        message = f"The scheduler at {redact(address)} can't be reached: {error}"
        raise Failure("worker-failed", message, "Start one with `dask scheduler`.") from error
    with client:
        yield Cluster(client, context)
