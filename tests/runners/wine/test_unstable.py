"""The real Wine of Debian unstable, which has the layout of Ubuntu 26.04."""

import shutil
import subprocess

import pytest

from portwright.host.apt import _KEYS, Apt, _debian_mirror
from portwright.runners.wine import debian as wine_debian
from portwright.runners.wine.install import examine_unpacked_wine, find_wine
from portwright.runners.wine.prefix import (
    OVERRIDES,
    SYSTEM32,
    fetch_template,
    private_prefix,
    wine_variables,
)
from portwright.toolchain.llvm import patch_elf
from portwright.toolchain.wrappers.script_file import write_script
from portwright.workflows.shared.context import open_context

pytestmark = pytest.mark.unstable

LIBRARIES = "usr/lib/x86_64-linux-gnu"


def unstable_apt(folder):
    """apt for Debian unstable, from the machine's mirror and verified with its keys."""
    mirror = _debian_mirror(folder / "own")
    apt = Apt(folder / "apt", f"deb [signed-by={_KEYS}] {mirror} sid main\n", "amd64")
    update = apt.run("apt-get", "update")
    assert wine_debian.offered_release(apt), update.text
    return apt


def use_own_libc(context, root):
    """Link Wine's programs to unstable's glibc, which is newer than this machine's may be.

    It moves out of the folder on Wine's LD_LIBRARY_PATH, where the machine's shell would find it.
    """
    own = root / "own-libraries"
    own.mkdir()
    for library in (root / LIBRARIES).glob("*.so*"):
        library.rename(own / library.name)
    change = ("--set-interpreter", f"{own}/ld-linux-x86-64.so.2")
    for name in ("wine", "wineserver"):
        program = root / LIBRARIES / "wine" / name
        patch_elf(context, program, *change)
        patch_elf(context, program, "--force-rpath", "--set-rpath", str(own))


@pytest.fixture
def unstable(tmp_path):
    """A host with the real cache, and the folder of the unpacked Wine."""
    folder = tmp_path / "unstable"
    with open_context(None) as context:
        try:
            root = folder / "root"
            wine_debian.unpack_wine(context, unstable_apt(folder), root, "x86_64", with_libc=True)
            use_own_libc(context, root)
            yield context, root
        finally:
            shutil.rmtree(folder, ignore_errors=True)  # pytest would keep its gigabyte


def test_the_new_layout_runs_programs(unstable, tmp_path, monkeypatch):
    context, root = unstable
    fetched = examine_unpacked_wine(root)
    assert fetched.loader == root / LIBRARIES / "wine/wine"
    assert fetched.server == root / LIBRARIES / "wine/wineserver"

    script = write_script(tmp_path / "wine", 'exec "$loader" "$@"\n', {"loader": fetched.loader})
    monkeypatch.setenv("PORTWRIGHT_WINE", str(script))
    wrapped = find_wine(context)
    assert (wrapped.loader, wrapped.server) == (fetched.loader, fetched.server)

    template = fetch_template(context, fetched)
    try:
        assert (template / SYSTEM32 / "kernel32.dll").resolve().is_relative_to(root)
        for wine in (fetched, wrapped):
            with private_prefix(context, wine, None, OVERRIDES, ()) as (prefix, booted):
                booted()
                command = [*wine.command, "cmd", "/c", "exit", "42"]
                assert subprocess.call(command, env=wine_variables(wine, prefix)) == 42
    finally:
        shutil.rmtree(template)  # its links lead into this test's folder
