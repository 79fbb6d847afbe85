"""Keeping Wine and its server on one CPU.

Every file operation under Wine is a few round trips to its server. Waking another CPU for each
costs more than the operation: on one CPU, Python imports a package about three times as fast.
"""

from __future__ import annotations

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from portwright.host.cache import Cache


@contextmanager
def claim_cpu(cache: Cache, *, keep: bool = True) -> Iterator[int | None]:
    """Yield a CPU that no other prefix of this cache is using, or None if all are taken.

    Without `keep`, another prefix may claim it too.
    """
    allowed = sorted(os.sched_getaffinity(0))
    for cpu in random.SystemRandom().sample(allowed, len(allowed)):
        try:
            held = cache.lock("cpu", str(cpu)).acquire(blocking=False)
        except Timeout:
            continue
        with held as lock:
            if not keep:
                lock.release()
            yield cpu
        return
    yield None


@contextmanager
def starting_on(cpu: int | None) -> Iterator[None]:
    """Confine to `cpu` the processes that this thread starts within the block."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed if cpu is None else {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
