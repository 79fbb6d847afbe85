"""Opening an environment for a target: to run it as it is, or to build for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from portwright.host.cache import link_tree
from portwright.host.context import Host
from portwright.model.target import Target
from portwright.runners.cpython import cpython_to_build_with, fetch_cpython
from portwright.runners.environment import Environment, Supply
from portwright.runners.linux import LinuxEnvironment, LinuxRunner
from portwright.runners.linux_cpython import fetch_linux_cpython, on_own_glibc
from portwright.runners.presenting import present
from portwright.runners.qemu import write_starter
from portwright.runners.shared_wheels import SharedWheels
from portwright.runners.windows import WindowsEnvironment
from portwright.runners.wine import open_wine
from portwright.toolchain.glibc import fetch_sysroot


@contextmanager
def open_environment(
    host: Host, target: Target, supply: Supply, *, vc_redist: bool
) -> Iterator[Environment]:
    """The target's own CPython, on a machine as bare as its tag allows."""
    if target.is_windows:
        cpython = fetch_cpython(host, target)
        with open_wine(host, target, vc_redist=vc_redist, testing=True) as runner:
            yield WindowsEnvironment(runner, target, cpython, supply)
        return
    with host.cache.scratch() as home:
        if not target.is_arm:
            yield LinuxEnvironment(LinuxRunner(home), target, on_own_glibc(host, target), supply)
            return
        starter = write_starter(host, home / "start", fetch_sysroot(host, target.described))
        cpython = fetch_linux_cpython(host, target)
        yield LinuxEnvironment(LinuxRunner(home, starter), target, cpython, supply)


@contextmanager
def open_build_environment(host: Host, target: Target, supply: Supply) -> Iterator[Environment]:
    """An x86-64 CPython of the target's system, which presents itself as the target's."""
    builder = target.builder
    if target.is_windows:
        cpython = cpython_to_build_with(host, target)
        with open_wine(host, builder, vc_redist=True, testing=False) as runner:
            env = WindowsEnvironment(runner, builder, cpython, supply)
            env.shared = SharedWheels(host.cache, env.root, f"{builder} {env.python}")
            yield present(env, target, None) if target.is_arm else env
            env.shared.keep_bytecode()
        return
    own, theirs = fetch_linux_cpython(host, builder), fetch_linux_cpython(host, target)
    with host.cache.scratch() as home:
        base = home / "python"
        link_tree(own, base, but="include", deep=False)
        (base / "include").symlink_to(theirs / "include")
        yield present(LinuxEnvironment(LinuxRunner(home), builder, base, supply), target, theirs)
