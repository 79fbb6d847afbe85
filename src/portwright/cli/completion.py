"""`portwright completion`, and the values that a shell offers for each parameter."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COMPLETION_VARIABLE = "_PORTWRIGHT_COMPLETE"
"""The shell's script sets this when it calls Portwright for completions."""


def _known_values(parameter_name: str | None) -> Iterable[object]:
    """Return the values that a parameter accepts, or none if it takes a path or free text."""
    from portwright.cuda.toolkits import cuda_tables
    from portwright.host.cache import KINDS
    from portwright.model.platform_table import PLATFORM_TABLE
    from portwright.model.target import PLATFORMS, PYTHONS
    from portwright.workflows.shared.codes import explanations

    match parameter_name:
        case "code" | "ignore" | "select":
            return explanations()
        case "target" | "targets":
            return {*PLATFORM_TABLE, *PLATFORMS}
        case "pythons":
            return PYTHONS
        case "cuda":
            return ("none", *cuda_tables()["builds"])
        case "kinds":
            return KINDS
    return ()


def _complete(
    parameter: click.Parameter, ctx: click.Context, incomplete: str
) -> list[CompletionItem]:
    """Complete a known value, or else let the shell complete a path."""
    from click.shell_completion import CompletionItem

    if values := sorted(map(str, _known_values(parameter.name))):
        return [CompletionItem(value) for value in values if value.startswith(incomplete)]
    return [CompletionItem(incomplete, "dir" if parameter.metavar == "DIR" else "file")]


def enable_value_completion(group: click.Group) -> None:
    """Complete the values of string parameters. click completes only names and choices."""
    for command in group.commands.values():
        for parameter in command.params:
            if parameter.type is click.STRING:
                vars(parameter)["shell_complete"] = partial(_complete, parameter)


@click.command(short_help="Print a shell completion script.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options, targets and codes in a shell."""
    from click.shell_completion import get_completion_class

    completion_class = get_completion_class(shell)
    assert completion_class
    group = context.find_root().command
    click.echo(completion_class(group, {}, "portwright", COMPLETION_VARIABLE).source())
