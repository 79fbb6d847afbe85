"""What `run` and `test` share: a new environment on the target, and the user's command."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from portwright.host.context import Context
from portwright.host.process import Sink
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.model.findings import no_such
from portwright.model.settings import Settings
from portwright.model.target import Target
from portwright.platforms.base import support_for
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import Command
from portwright.workflows.pipeline.builder import ArtifactBuilder


def _discard(data: bytes) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Streams:
    """Where a command's output goes, and the file descriptor that it reads, if any."""

    stdout: Sink = _discard
    stderr: Sink = _discard
    stdin: int | None = None


@contextmanager
def open_venv_with(
    context: Context, stack: SettingsStack, target: Target, wheels: Sequence[Path]
) -> Iterator[VirtualEnv]:
    """Open a test environment that has these wheels, and those of `test-requires`."""
    settings = stack.resolve()
    with context.cache.scratch() as scratch:
        index = Index(context, *(wheel.parent for wheel in wheels))
        packages = ArtifactBuilder(context, index, stack, scratch).packages
        support = support_for(target)
        with support.open_test_venv(
            context.with_pythons_of(settings), target, packages, vc_redist=settings.vc_redist
        ) as venv:
            venv.install([*map(str, wheels), *settings.test_requires])
            yield venv


def user_command(
    command: Sequence[str], cwd: Path, settings: Settings, streams: Streams
) -> Command:
    """Make a `Command` of the user's arguments, with the settings' variables and timeout."""
    if not cwd.is_dir():
        raise no_such("folder", cwd)
    return Command(
        command,
        cwd=cwd.absolute(),
        stdout=streams.stdout,
        stderr=streams.stderr,
        stdin=streams.stdin,
        env=settings.environment,
        timeout=settings.timeout,
    )
