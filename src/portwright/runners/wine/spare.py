"""Booting the Wine prefix of a test while the build that comes before it is still running."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from portwright.host.context import Context
from portwright.model.target import Target
from portwright.runners.wine.runner import WineRunner, open_wine


@dataclass
class _Spare:
    """The prefix that a test will ask for. It serves one test, so that each starts clean."""

    target: Target
    vc_redist: bool
    stack: ExitStack = field(default_factory=ExitStack)
    runner: WineRunner | None = None


# Only the thread that expects a test boots for it. Builds on other threads already fill the CPUs.
_spare: ContextVar[_Spare | None] = ContextVar("spare", default=None)


@contextmanager
def expect_test(target: Target, *, vc_redist: bool) -> Iterator[None]:
    """Say that the block will build for a target, and then probably test."""
    spare = _Spare(target, vc_redist)
    token = _spare.set(spare)
    try:
        with spare.stack:
            yield
    finally:
        _spare.reset(token)


def boot_spare(context: Context, target: Target) -> None:
    """Start to boot the prefix of the expected test, unless that would need an emulator."""
    spare = _spare.get()
    if spare and not spare.runner and spare.target == target and not target.spec.is_cross:
        opening = open_wine(context, target, vc_redist=spare.vc_redist, testing=True, idle=True)
        spare.runner = spare.stack.enter_context(opening)


@contextmanager
def open_test_wine(context: Context, target: Target, *, vc_redist: bool) -> Iterator[WineRunner]:
    """Yield the spare prefix if it fits, or else a new one."""
    spare = _spare.get()
    if spare and spare.runner and (spare.target, spare.vc_redist) == (target, vc_redist):
        _spare.set(None)
        with spare.stack:
            yield spare.runner
    else:
        with open_wine(context, target, vc_redist=vc_redist, testing=True) as runner:
            yield runner
