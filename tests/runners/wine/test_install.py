"""Choosing a Wine, on made-up installations whose loaders really load a library named ntdll.so."""

import os
import shutil
import subprocess
from dataclasses import dataclass

import pytest

from portwright import Access, Failure
from portwright.runners.wine import debian as wine_debian
from portwright.runners.wine import install as wine_install
from portwright.runners.wine.install import examine_unpacked_wine, find_wine, install_hint
from portwright.runners.wine.prefix import SYSTEM32, _check_booted, _link_duplicates
from portwright.workflows.shared.context import open_context

CC = shutil.which("cc")
needs_cc = pytest.mark.skipif(not CC, reason="the made-up loaders need a C compiler")
MACHINE_PATH = os.environ["PATH"]
MULTIARCH = "usr/lib/x86_64-linux-gnu/wine"
LOADER = """
#include <dlfcn.h>
#include <stdio.h>
int main(void) {
    if (dlopen(NTDLL, RTLD_NOW)) return puts("wine-" VERSION " (made up)") < 0;
    fprintf(stderr, "wine: could not load ntdll.so: %s\\n", dlerror());
    return 1;
}
"""


@dataclass
class Layout:
    loader: str
    server: str
    libraries: str
    script: str | None = None
    link: str | None = None


LAYOUTS = {
    "debian-13": Layout(
        "usr/lib/wine/wine64", "usr/lib/wine/wineserver64", MULTIARCH, script="usr/bin/wine"
    ),
    "debian-13-wine64-alone": Layout("usr/lib/wine/wine64", "usr/lib/wine/wineserver64", MULTIARCH),
    "ubuntu-26.04": Layout(
        f"{MULTIARCH}/wine", f"{MULTIARCH}/wineserver", MULTIARCH, script="usr/bin/wine"
    ),
    "ubuntu-26.04-wine64-alone": Layout(f"{MULTIARCH}/wine", f"{MULTIARCH}/wineserver", MULTIARCH),
    "fedora-42": Layout(
        "usr/bin/wine64", "usr/bin/wineserver64", "usr/lib64/wine", link="usr/bin/wine"
    ),
    "fedora-43": Layout(
        "usr/bin/wine64", "usr/bin/wineserver64", "usr/lib64/wine-wow64/wine", link="usr/bin/wine"
    ),
    "arch": Layout("usr/bin/wine", "usr/bin/wineserver", "usr/lib/wine"),
    "winehq": Layout(
        "opt/wine-stable/bin/wine",
        "opt/wine-stable/bin/wineserver",
        "opt/wine-stable/lib64/wine",
        link="usr/bin/wine",
    ),
    "winehq-off-path": Layout(
        "opt/wine-devel/bin/wine", "opt/wine-devel/bin/wineserver", "opt/wine-devel/lib/wine"
    ),
}


class Machine:
    """A root folder whose usr/bin is all of PATH, so it has no apt."""

    def __init__(self, root):
        self.root = root

    def place(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def script(self, name, body):
        self.place(name).write_text(f"#!/bin/sh\n{body}\n")
        (self.root / name).chmod(0o755)
        return self.root / name

    def compile(self, name, source, *flags):
        command = [CC, "-xc", "-", *flags, "-o", self.place(name)]
        subprocess.run(command, input=source.encode(), env={"PATH": MACHINE_PATH}, check=True)

    def loader(self, name, libraries, version="10.0", arch="x86_64"):
        ntdll = f"{libraries}/{arch}-unix/ntdll.so"
        self.compile(ntdll, "int ntdll;", "-shared")
        defined = (f'-DNTDLL="{self.root / ntdll}"', f'-DVERSION="{version}"')
        self.compile(name, LOADER, *defined, "-fPIE", "-pie", "-ldl")
        self.place(f"{libraries}/{arch}-windows/kernel32.dll").write_text(arch)

    def server(self, name, version="10.0"):
        return self.script(name, f"echo Wine {version} >&2")

    def install(self, name, version="10.0"):
        layout = LAYOUTS[name]
        self.loader(layout.loader, layout.libraries, version)
        self.server(layout.server, version)
        if layout.script:
            self.script(layout.script, f'exec "{self.root / layout.loader}" "$@"')
        if layout.link:
            self.place(layout.link).symlink_to(self.root / layout.loader)
        return layout


@pytest.fixture
def machine(tmp_path, monkeypatch):
    root = tmp_path / "a machine"
    monkeypatch.delenv("PORTWRIGHT_WINE", raising=False)
    monkeypatch.setenv("PATH", str(root / "usr/bin"))
    monkeypatch.setattr(wine_install, "_SYSTEM_ROOT", root)
    return Machine(root)


def failure_of(context):
    with pytest.raises(Failure) as caught:
        find_wine(context)
    assert caught.value.finding.code == "no-wine"
    return caught.value.finding


@pytest.mark.parametrize(
    ("release", "command"),
    [
        ({"ID": "fedora"}, "dnf install wine"),
        ({"ID": "manjaro", "ID_LIKE": "arch"}, "pacman -S wine"),
        ({"ID": "opensuse-leap", "ID_LIKE": "suse opensuse"}, "zypper install wine"),
        ({"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, "epel-release"),
        ({}, "package manager"),
    ],
)
def test_each_distribution_gets_its_command(release, command):
    assert command in install_hint(release)


def test_without_apt_the_error_says_how_to_install(context, machine):
    finding = failure_of(context)
    assert "only on Debian" in finding.message
    assert "Install it with" in finding.hint


@pytest.mark.parametrize(
    ("content", "mode", "cause"),
    [
        (None, 0, "does not exist"),
        ("#!/bin/sh\n", 0o644, "is not an executable file"),
        ("#!/bin/sh\necho hello\n", 0o755, "does not answer --version"),
        ("#!/no/such/shell\n", 0o755, "does not answer --version"),
        ("no shebang\n", 0o755, "does not answer --version"),
    ],
)
def test_a_setting_that_names_no_wine_is_rejected(
    context, tmp_path, monkeypatch, content, mode, cause
):
    if content:
        (tmp_path / "mine").write_text(content)
        (tmp_path / "mine").chmod(mode)
    monkeypatch.setenv("PORTWRIGHT_WINE", "./mine")
    finding = failure_of(context)
    assert "PORTWRIGHT_WINE is './mine'" in finding.message
    assert cause in finding.message
    assert "Install" not in finding.hint


@needs_cc
@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("wrapped", [False, True], ids=["found", "wrapped"])
def test_each_packaging_is_understood(context, machine, monkeypatch, name, wrapped):
    layout, root = machine.install(name), machine.root
    if wrapped:
        # The script hides what Wine prints to stderr, and doesn't use exec.
        wrapper = machine.script("home/my-wine", f'"{root / layout.loader}" "$@" 2>/dev/null')
        monkeypatch.setenv("PORTWRIGHT_WINE", str(wrapper))
    wine = find_wine(context)
    assert (wine.loader, wine.server) == (root / layout.loader, root / layout.server)
    assert wine.dll_folders == (root / layout.libraries / "x86_64-windows",)
    assert wine.version == "10.0"
    if wrapped:
        assert wine.command == (str(wrapper),)


@needs_cc
def test_a_script_that_needs_the_users_variables_is_passed_over(context, machine, monkeypatch):
    layout = machine.install("winehq-off-path")
    wrapper = machine.script("home/my-wine", f'exec "$HOME/{layout.loader}" "$@"')
    monkeypatch.setenv("HOME", str(machine.root))
    monkeypatch.setenv("PORTWRIGHT_WINE", str(wrapper))
    assert find_wine(context).command == (str(machine.root / layout.loader),)


@needs_cc
def test_a_server_of_another_version_is_passed_over(context, machine):
    layout = machine.install("ubuntu-26.04")
    machine.server("usr/bin/wineserver", "8.0")
    assert find_wine(context).server == machine.root / layout.server


@needs_cc
def test_the_loader_among_the_libraries_finds_its_server(context, machine, monkeypatch):
    loader = "home/wine/lib/wine/x86_64-unix/wine"
    machine.loader(loader, "home/wine/lib/wine", "10.20")
    server = machine.server("home/wine/bin/wineserver", "10.20")
    monkeypatch.setenv("PORTWRIGHT_WINE", str(machine.root / loader))
    assert find_wine(context).server == server


@needs_cc
def test_a_32_bit_loader_leads_to_the_64_bit_one(context, machine, monkeypatch):
    layout = machine.install("debian-13")
    machine.loader("usr/lib/wine/wine", "usr/lib/i386-linux-gnu/wine", arch="i386")
    machine.script("usr/bin/wine", f'exec "{machine.root}/usr/lib/wine/wine" "$@"')
    monkeypatch.setenv("PORTWRIGHT_WINE", "wine")
    assert find_wine(context).command == (str(machine.root / layout.loader),)


def test_a_wine_that_the_dynamic_linker_says_nothing_of_is_still_used(context, machine):
    program = machine.script("usr/bin/wine", "echo wine-9.0")
    server = machine.server("usr/bin/wineserver", "9.0")
    wine = find_wine(context)
    assert (wine.loader, wine.server, wine.dll_folders) == (program, server, ())


@needs_cc
def test_an_unusable_wine_does_not_hide_a_usable_one(context, machine):
    machine.install("arch", "6.0.3")
    layout = machine.install("winehq-off-path")
    assert find_wine(context).loader == machine.root / layout.loader


@needs_cc
@pytest.mark.parametrize(
    ("fault", "cause", "hint", "excerpt"),
    [
        ("old", "is only Wine 6.0.3", "Upgrade it", ""),
        ("32-bit", "is a 32-bit Wine", "64-bit part", ""),
        ("no server", "no wineserver of that version", "on PATH", ""),
        ("other server", "no wineserver of that version", "on PATH", "Wine 9.0"),
        ("no ntdll", "does not answer --version", "that it starts", "could not load ntdll.so"),
    ],
)
def test_an_unusable_wine_is_named_with_its_fault(context, machine, fault, cause, hint, excerpt):
    version = "6.0.3" if fault == "old" else "10.0"
    machine.loader(
        "usr/bin/wine", "usr/lib/wine", version, "i386" if fault == "32-bit" else "x86_64"
    )
    if fault != "no server":
        machine.server("usr/bin/wineserver", "9.0" if fault == "other server" else version)
    if fault == "no ntdll":
        shutil.rmtree(machine.root / "usr/lib/wine")
    finding = failure_of(context)
    assert str(machine.root / "usr/bin/wine") in finding.message
    assert cause in finding.message
    assert hint in finding.hint
    assert "install" not in finding.hint.lower()
    assert excerpt in (finding.excerpt or "")


@pytest.mark.skipif(not wine_install.has_apt(), reason="needs apt")
def test_offline_the_error_still_names_the_unusable_wine(machine, monkeypatch):
    program = machine.script("usr/bin/wine64", "echo wine-6.0.3")
    machine.script("usr/bin/wine", "echo wine-6.0.3")
    monkeypatch.setenv("PATH", f"{program.parent}:{MACHINE_PATH}")
    with open_context(Access(offline=True)) as context, pytest.raises(Failure) as caught:
        find_wine(context)
    assert caught.value.finding.code == "offline"
    assert f"{program} is only Wine 6.0.3" in caught.value.finding.message


@needs_cc
@pytest.mark.parametrize("name", ["debian-13-wine64-alone", "ubuntu-26.04-wine64-alone"])
def test_unpacked_packages_of_either_layout_are_understood(machine, name):
    layout, root = machine.install(name), machine.root
    machine.place(f"{MULTIARCH}/i386-windows/kernel32.dll").touch()
    wine_debian.relocate(root, "x86_64")
    wine = examine_unpacked_wine(root)
    assert (wine.loader, wine.server) == (root / layout.loader, root / layout.server)
    assert wine.dll_folders == (root / MULTIARCH / "x86_64-windows",)


@pytest.mark.parametrize("loader", ["usr/lib/wine/wine64", "usr/lib/aarch64-linux-gnu/wine/wine"])
def test_the_arm64_loader_is_found_in_either_layout(machine, loader):
    machine.place(loader).touch()
    assert wine_debian.find_loader(machine.root, "aarch64") == machine.root / loader


@needs_cc
@pytest.mark.parametrize("name", ["debian-13", "ubuntu-26.04", "fedora-43", "winehq"])
def test_a_prefixs_copies_of_wines_dlls_become_links(context, machine, tmp_path, name):
    libraries = machine.root / machine.install(name).libraries
    machine.place(libraries / "i386-windows/kernel32.dll").write_text("i386")
    machine.place(libraries / "x86_64-windows/explorer.exe").write_text("Wine's")
    windows = tmp_path / "prefix" / SYSTEM32.parent
    machine.place(windows / "system32/kernel32.dll").write_text("x86_64")
    machine.place(windows / "syswow64/kernel32.dll").write_text("i386")
    machine.place(windows / "system32/explorer.exe").write_text("ours")
    _link_duplicates(find_wine(context), tmp_path / "prefix")
    for folder, own in (("system32", "x86_64-windows"), ("syswow64", "i386-windows")):
        assert (windows / folder / "kernel32.dll").readlink() == libraries / own / "kernel32.dll"
    assert (windows / "system32/explorer.exe").read_text() == "ours"


def test_a_prefix_that_wine_left_empty_is_reported(context, machine, tmp_path):
    machine.script("usr/bin/wine", "echo wine-9.0")
    machine.server("usr/bin/wineserver", "9.0")
    (tmp_path / "wine.log").touch()
    with pytest.raises(Failure, match=r"usr/bin/wine left the prefix .* empty") as caught:
        _check_booted(find_wine(context), tmp_path / "prefix")
    assert "WINEPREFIX" in caught.value.finding.hint
