"""Running batches on Dask's workers. Sources and artifacts travel as bytes: no disk is shared."""

from __future__ import annotations

import io
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from portwright.build.inputs import own_code
from portwright.formats.archive import unpack
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.model.findings import Failure
from portwright.model.settings import WHEEL_PATH
from portwright.workflows.pipeline.batches import Batch
from portwright.workflows.pipeline.builder import ArtifactBuilder
from portwright.workflows.pipeline.jobs import JobResult, failure_report, run_batch
from portwright.workflows.steps.access import Access, open_context
from portwright.workflows.steps.delivery import deliver

MAX_SOURCE_BYTES = 10**9
_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class _Order:
    batch: Batch
    tree: bytes
    wheels: Mapping[str, bytes]
    """Those that the settings name by their paths."""
    stack: SettingsStack
    access: Access
    test: bool
    compile_namespace: str


def _unpacked(order: _Order, scratch: Path) -> Batch:
    (archive := scratch / "source.tar").write_bytes(order.tree)
    unpack(archive, scratch / "source")
    (scratch / "wheels").mkdir()
    for path, content in order.wheels.items():
        (scratch / "wheels" / Path(path).name).write_bytes(content)

    def moved(texts: tuple[str, ...]) -> tuple[str, ...]:
        here = scratch / "wheels"
        return tuple(str(here / Path(t).name) if WHEEL_PATH.fullmatch(t) else t for t in texts)

    old = order.batch.settings
    settings = replace(
        old, build_requires=moved(old.build_requires), test_requires=moved(old.test_requires)
    )
    source = replace(order.batch.source, tree=scratch / "source/tree")
    return replace(order.batch, source=source, settings=settings)


def work(code: str, order: _Order) -> tuple[list[JobResult], dict[Path, bytes]]:
    """What a worker does. The files are the artifacts and logs that the results name."""
    try:
        if code != own_code():
            hint = "Install the same Portwright on every machine."
            raise Failure("worker-failed", "The worker has another Portwright than this.", hint)
        with open_context(order.access) as opened, opened.cache.scratch() as scratch:
            context = replace(opened, compile_namespace=order.compile_namespace)
            builder = ArtifactBuilder(context, Index(context), order.stack, scratch)
            results = list(
                run_batch(builder, _unpacked(order, scratch), scratch / "out", test=order.test)
            )
            paths = [artifact.path for result in results for artifact in result.report.artifacts]
            paths += (f.log for result in results for f in result.report.findings if f.log)
            return results, {path: path.read_bytes() for path in paths}
    except Failure as failure:
        return [JobResult(order.batch.jobs(), failure_report(failure, order.batch.source.name))], {}


def _packed(tree: Path) -> bytes:
    if sum(path.lstat().st_size for path in tree.rglob("*")) > MAX_SOURCE_BYTES:
        hint = "Build it without --scheduler, or from an sdist."
        raise Failure("too-large", "A source for the cluster may have 1 GB.", hint)
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        tar.add(tree, "tree")
    return buffer.getvalue()


@dataclass
class Cluster:
    client: Any
    context: Context
    _pending: dict[Any, Batch] = field(default_factory=dict)

    def submit(
        self, batch: Batch, stack: SettingsStack, access: Access | None, *, test: bool
    ) -> None:
        named = map(
            WHEEL_PATH.fullmatch, (*batch.settings.build_requires, *batch.settings.test_requires)
        )
        wheels = {match[1]: Path(match[1]).read_bytes() for match in named if match}
        tree, namespace = _packed(batch.source.tree), self.context.compile_namespace
        order = _Order(batch, tree, wheels, stack, access or Access(), test, namespace)
        # As part of the task, the source stays with the scheduler if the worker dies.
        self._pending[self.client.submit(work, own_code(), order, pure=False)] = batch

    def _at_home(
        self, batch: Batch, result: JobResult, files: Mapping[Path, bytes], out: Path
    ) -> JobResult:
        report, logs = result.report, {}
        for log in {finding.log for finding in report.findings if finding.log}:
            logs[log] = self.context.cache.new_log(batch.source.name)
            logs[log].write_bytes(files[log])
        artifacts = []
        for artifact in report.artifacts:
            with self.context.cache.scratch() as scratch:
                (copy := scratch / artifact.path.name).write_bytes(files[artifact.path])
                artifacts.append(replace(artifact, path=deliver(copy, out)))
        findings = tuple(replace(f, log=f.log and logs[f.log]) for f in report.findings)
        jobs = [replace(job, settings=batch.settings) for job in result.jobs]
        report = replace(report, findings=findings, artifacts=tuple(artifacts))
        return replace(result, jobs=jobs, report=report)

    def results(self, out: Path) -> Iterator[tuple[Batch, JobResult]]:
        """In the order in which they end."""
        from distributed import as_completed

        if self._pending and not self.client.nthreads():
            self.context.step("Waiting for a worker. Start one with `dask worker ADDRESS`")
        for future in as_completed(list(self._pending), loop=self.client.loop):
            batch = self._pending.pop(future)
            try:
                results, files = future.result()
            except Exception as error:  # whatever a worker raised, or Dask's word that it died
                message = f"The cluster could not run it: {type(error).__name__}: {error}"
                fault = Failure(
                    "worker-failed", redact(message), "See the workers' logs.", exit_code=1
                )
                results, files = (
                    [JobResult(batch.jobs(), failure_report(fault, batch.source.name))],
                    {},
                )
            self.context.step(f"A worker has finished {batch.source.name} for {batch.platform}")
            yield from ((batch, self._at_home(batch, result, files, out)) for result in results)


@contextmanager
def open_cluster(context: Context, address: str) -> Iterator[Cluster]:
    """Dask's own configuration supplies the certificates for a tls:// address."""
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
