"""Tiny Mach-O files from the real compiler and linker. They need no SDK."""

import itertools
import struct
import subprocess

import pytest
from tiny_binaries import Forged

from portwright.formats.macho_image import read_images

ARM = "cp312-cp312-macosx_11_0_arm64"
INTEL = "cp312-cp312-macosx_11_0_x86_64"
UNIVERSAL = "cp312-cp312-macosx_11_0_universal2"
MODULE = "demo/m.cpython-312-darwin.so"
_STUB = """--- !tapi-tbd
tbd-version: 4
targets: [ {targets} ]
install-name: '{name}'
exports:
  - targets: [ {targets} ]
    symbols: [ {symbols} ]
...
"""
_TARGETS = "arm64-macos, x86_64-macos, arm64-ios"


class MacForge:
    """Builds libraries, extension modules and programs. Positional arguments go to the linker."""

    def __init__(self, toolchain, folder):
        self.toolchain, self._folders = toolchain, (folder / str(n) for n in itertools.count())
        self._system = self.stub("/usr/lib/libSystem.B.dylib", ["puts"], "dyld_stub_binder")

    def new_folder(self):
        folder = next(self._folders)
        folder.mkdir(parents=True)
        return folder

    def stub(self, install_name, defines, *raw):
        """Describe a library to link against, without building it."""
        path = self.new_folder() / "stub.tbd"
        symbols = ", ".join([*(f"_{name}" for name in defines), *raw])
        path.write_text(_STUB.format(targets=_TARGETS, name=install_name, symbols=symbols))
        return Forged(path)

    def _link(
        self, name, defines, args, *, calls=(), top="", arch="arm64", system="macos", floor="11.0",
        pad="0x400",
    ):  # fmt: skip
        folder = self.new_folder()
        declared = "".join(f"void {call}(void);" for call in calls)
        body = "".join(f"{call}();" for call in calls)
        functions = "".join(f"void {each}(void) {{ {body} }}" for each in defines)
        (folder / "a.c").write_text(top + declared + functions)
        clang = [self.toolchain.program("clang"), "--no-default-config", "-w", "-fno-builtin"]
        subprocess.check_call(
            [*clang, f"--target={arch}-apple-{system}{floor}", "-c", "a.c"], cwd=folder
        )
        command = [self.toolchain.program("lld"), "-flavor", "darwin", "-arch", arch, "a.o"]
        command += ["-platform_version", system, floor, floor, "-headerpad", pad, "-o", name]
        command += [arg.link if isinstance(arg, Forged) else arg for arg in (*args, self._system)]
        subprocess.check_call(command, cwd=folder)
        return Forged(folder / name)

    def library(self, install_name, defines, *args, **options):
        args = ("-dylib", "-install_name", install_name, *args)
        return self._link(install_name.rpartition("/")[2], defines, args, **options)

    def module(self, *args, name="m", **options):
        args = ("-bundle", "-undefined", "dynamic_lookup", *args)
        return self._link(f"{name}.so", [f"PyInit_{name}"], args, **options)

    def program(self, *args, **options):
        return self._link("app", ["main"], args, **options)

    def tool(self, name, *args):
        return subprocess.check_output([self.toolchain.program(name), *args], text=True)


@pytest.fixture
def mac(toolchain, tmp_path):
    return MacForge(toolchain, tmp_path / "forge-macos")


def fat(*slices):
    """Join thin files into a fat one."""
    header = struct.pack(">II", 0xCAFEBABE, len(slices))
    alignment = 2**14
    body = b""
    for data in (each.bytes if isinstance(each, Forged) else each for each in slices):
        body += bytes(-len(body) % alignment)
        cpu, subtype = struct.unpack_from("<II", data, 4)
        header += struct.pack(">5I", cpu, subtype, alignment + len(body), len(data), 14)
        body += data
    return header.ljust(alignment, b"\0") + body


def changed_after_signing(data):
    """Flip a bit in the first section of each slice."""
    changed = bytearray(data)
    for image in read_images(data):
        changed[image.read_sections()[0].span[0]] ^= 1
    return bytes(changed)
