"""Running the Linux programs of another processor under QEMU."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from portwright.host.context import Context
from portwright.host.process import capture, last_lines
from portwright.model.findings import Failure
from portwright.model.platform_table import Emulator
from portwright.runners.native import NativeRunner
from portwright.toolchain.patching import patch_file
from portwright.toolchain.pins import entry_name, unpack_pinned
from portwright.toolchain.wrappers.script_file import write_script

STARTER = Path(__file__).parent / "on_target/start.sh"
# conda-forge's qemu-execve copies the program's path over the text of argv[0], which spoils the
# next arguments, or crashes `system`. It should store the pointer.
_COPIES_PATH = rb"\x49\x8b\x3c\x07\xff\x15[\x00-\xff]{4}"  # mov rdi, [r15+rax]; call strcpy
_STORES_POINTER = bytes.fromhex("49893407 660f1f440000")  # mov [r15+rax], rsi; nop


class QemuRunner(NativeRunner):
    """A `NativeRunner` whose `starter` is a script from `write_starter`."""

    def describe(self, what: str) -> str:
        return f"{what} under QEMU"

    def _preloading(self, library: Path, env: Mapping[str, str]) -> dict[str, str]:
        # LD_PRELOAD itself would also reach QEMU, and the shell that starts it.
        preload = f"LD_PRELOAD={super()._preloading(library, env)['LD_PRELOAD']}"
        return {"QEMU_SET_ENV": ",".join(filter(None, [preload, env.get("QEMU_SET_ENV")]))}


def fetch_qemu(context: Context, emulator: Emulator) -> Path:
    """Download and patch QEMU, and return the path of its program."""
    group = f"qemu-{emulator.arch}"

    def path_in_entry(member: str) -> str | None:
        if member == f"bin/qemu-execve-{emulator.arch}":
            return "bin/qemu"
        return member if re.fullmatch(r"lib/[^/]+\.so[\d.]*", member) else None

    def fill(folder: Path) -> None:
        unpack_pinned(context, group, folder, path_in_entry)
        program = folder / "bin/qemu"
        patch_file(program, _COPIES_PATH, _STORES_POINTER, "fix its execve", once=True)
        answer = capture([program, "--version"])
        if answer.code:
            raise Failure(
                "no-emulator",
                "QEMU does not start on this machine.",
                "It needs glibc 2.28 or later. --no-test builds without it.",
                excerpt=last_lines(answer.text),
            )

    return context.cache.ensure("tools", entry_name(group, _STORES_POINTER), fill) / "bin/qemu"


def write_starter(context: Context, emulator: Emulator, path: Path, sysroot: Path) -> Path:
    """Write a script that starts a program, under QEMU if it is for the emulated processor.

    The program's children are started in the same way.
    """
    values = {
        "qemu": fetch_qemu(context, emulator),
        "cpu": emulator.cpu,
        "sysroot": sysroot,
        "machine": emulator.elf_machine,
    }
    return write_script(path, STARTER.read_text(encoding="utf-8"), values)
