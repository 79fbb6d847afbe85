"""The list of commands, and the click group that loads and runs them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, MutableMapping
from importlib import import_module
from typing import cast

import click

from portwright.cli.completion import COMPLETION_VARIABLE, enable_value_completion

COMMAND_SECTIONS = {
    "For maintainers: port and build": (
        "check",
        "build",
        "dev",
        "shell",
        "test",
        "run",
        "env",
        "audit",
        "repair",
    ),
    "For maintainers: release": ("init", "plan", "guard", "stub", "publish", "symbols"),
    "For people installing packages": ("why", "support", "install", "doctor"),
    "General": ("explain", "cache", "completion"),
}
"""The commands under each heading of --help. Command NAME is the function NAME in cli/NAME.py."""
_COMMAND_NAMES = [name for names in COMMAND_SECTIONS.values() for name in names]


class _LazyCommands(Mapping[str, click.Command]):
    """The commands by name. A command's module is imported when it is looked up."""

    def __getitem__(self, name: str) -> click.Command:
        if name not in _COMMAND_NAMES:
            raise KeyError(name)
        command: click.Command = getattr(import_module(f"portwright.cli.{name}"), name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMAND_NAMES)

    def __len__(self) -> int:
        return len(_COMMAND_NAMES)


class _SectionedGroup(click.Group):
    """A group whose help lists the commands by who uses them."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))  # click would align each section separately
        for heading, names in COMMAND_SECTIONS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str()) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)


@click.group(
    cls=_SectionedGroup,
    # click changes this mapping only in add_command, which is never called.
    commands=cast(MutableMapping[str, click.Command], _LazyCommands()),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="portwright", message="portwright %(version)s")
def portwright() -> None:
    """Cross-compile and test wheels for Windows, ARM and CUDA on Linux, and find out why native
    code fails to install or load.
    """


def dispatch() -> None:
    """Run the command in `sys.argv`, and report any exception as a finding."""
    if COMPLETION_VARIABLE in os.environ:
        enable_value_completion(portwright)
    try:
        portwright.main(prog_name="portwright", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except Exception as error:
        from portwright.cli.errors import exit_with_error

        exit_with_error(error)
