"""A target with no Python, on which programs are started."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from portwright.host.context import Host
from portwright.model.target import Target
from portwright.runners.launch import Launch, Outcome
from portwright.runners.linux import LinuxRunner
from portwright.runners.qemu import write_starter
from portwright.runners.wine import open_wine
from portwright.toolchain.glibc import fetch_sysroot
from portwright.toolchain.scripts import write_script

_ON_OWN_GLIBC = """\
if [ "$(head -c 2 "$1")" = '#!' ]; then exec "$@"; fi
exec "$glibc/ld-linux-x86-64.so.2" --library-path "$glibc" "$@"
"""


@dataclass(frozen=True)
class Machine:
    description: str
    home: Path
    run: Callable[[Launch], Outcome]


@contextmanager
def open_machine(host: Host, target: Target, *, vc_redist: bool) -> Iterator[Machine]:
    platform = target.described
    if target.is_windows:
        with open_wine(host, target, vc_redist=vc_redist, testing=True) as wine:

            def run(launch: Launch) -> Outcome:
                program, *args = launch.command
                is_file = (launch.cwd / program).is_file()
                spelled = wine.drives.to_windows(launch.cwd / program) if is_file else program
                return wine.run(replace(launch, command=[spelled, *args]))

            name = (
                f"Windows ({platform.markers['platform_machine']}) under Wine {wine.wine.version}"
            )
            yield Machine(name + " and QEMU" * target.is_arm, wine.drives.c, run)
        return
    sysroot = fetch_sysroot(host, platform)
    with host.cache.scratch() as home:
        (home / "temp").mkdir()
        if target.is_arm:
            starter = write_starter(host, home / "start", sysroot)
        else:
            starter = write_script(home / "start", _ON_OWN_GLIBC, {"glibc": sysroot / "lib64"})
        name = f"Linux ({platform.arch}) with glibc {'.'.join(map(str, platform.version or ()))}"
        yield Machine(name + " under QEMU" * target.is_arm, home, LinuxRunner(home, starter).run)
