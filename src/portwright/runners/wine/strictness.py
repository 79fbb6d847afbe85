"""Setting up strict.dll and cmd.exe, which make Wine reject what Windows rejects."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.runners.base import Command, inherited_variables
from portwright.runners.wine.install import Wine
from portwright.toolchain.mingw.install import compile_helper

SHELL = r"C:\portwright\cmd.exe"
STRICT_VARIABLE = "PORTWRIGHT_STRICT"
"""Set to 0 in a command's environment, it turns off the checks that only tested code gets."""
_ON_TARGET = Path(__file__).with_name("on_target")
_DLL_FLAGS = ("-shared", "-fms-extensions", "-lntdll")
_LINUX_FOLDERS = ("bin", "dev", "etc", "lib", "proc", "run", "sbin", "sys", "tmp", "usr", "var")
_LINUX_PATH = re.compile(rf"(?<![\w./\\-])/(?:{'|'.join(_LINUX_FOLDERS)})\b[^\s:;,'\"]*")
_FIRST_WITH_CONDITIONS = 10
"""Before this version, Wine's cmd.exe reads both && and || as &."""


def install_helpers(context: Context, wine: Wine, folder: Path, *, testing: bool) -> None:
    """Put the launcher, the shell and the DLLs into a prefix's folder for Portwright."""

    def install(source: str, name: str, *flags: str) -> None:
        built = compile_helper(context, _ON_TARGET / source, name, *flags, platform=wine.platform)
        shutil.copy(built, folder / name)

    install("launch.c", "launch.exe", "-municode")
    install("shell.c", "cmd.exe")
    install("strict.c", "strict.dll", *_DLL_FLAGS)
    if testing:
        # The headers' hash is in the flag so that a change to them is compiled.
        header = digest(*map(Path.read_bytes, sorted(_ON_TARGET.glob("*.h"))))
        install("strict.c", "testing.dll", *_DLL_FLAGS, f"-DTESTING={header}")


def linux_paths(command: Command, cwd: str) -> bytes:
    """List the folders to hide from tested code, and the paths in them that the user named.

    `cwd` is the command's folder as a Windows path.
    """
    texts = [*command.args, *command.env.values(), *inherited_variables().values()]
    named = {path.rstrip("/") for text in texts for path in _LINUX_PATH.findall(text)}
    # An argument may be a path with spaces.
    named |= {word.rstrip("/") for word in command.args if _LINUX_PATH.match(word)}
    if cwd.startswith("Z:"):
        named.add(str(command.cwd).rstrip("/"))
    lines = [*(f"-/{name}" for name in _LINUX_FOLDERS), *(f"+{p}" for p in sorted(named) if p)]
    return "".join(f"{line}\0" for line in lines).encode("utf-16-le", "surrogatepass")


def why_shell_is_unreliable(wine: Wine, command: Command, batch_file: Path | None) -> str | None:
    """Say why a command's exit code can't be trusted, if cmd.exe may have lost a failure."""
    if wine.major >= _FIRST_WITH_CONDITIONS:
        return None
    if batch_file:
        is_unsure = bool(re.search(rb"&&|\|\|", batch_file.read_bytes()))
    else:  # shell.c handles a plain chain of &&, with no parentheses and no single &
        line = " ".join(command.args[1:]) if command.args[0] == SHELL else ""
        is_plain = line.lower().startswith("/c ") and not re.search(
            r"(?<![^\W_])\(|(?<![&>])&(?!&)", line
        )
        is_unsure = "||" in line or ("&&" in line and not is_plain)
    if not is_unsure:
        return None
    return (
        f"The cmd.exe of Wine {wine.version} ignores the conditions && and ||, so a step that "
        f"failed may have gone unnoticed. Use `if errorlevel 1`, or Wine {_FIRST_WITH_CONDITIONS}."
    )
