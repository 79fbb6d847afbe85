"""`portwright completion`, and what a shell is offered for each parameter."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

VARIABLE = "_PORTWRIGHT_COMPLETE"


def _words(name: str | None) -> Iterable[object]:
    from portwright.cuda.toolkits import facts
    from portwright.host.cache import KINDS
    from portwright.model.target import PLATFORMS, PYTHONS
    from portwright.workflows.steps.codes import explanations

    if name in ("code", "ignore", "select"):
        return explanations()
    platforms = (*PLATFORMS, "linux_x86_64", "linux_aarch64")
    known: dict[str | None, Iterable[object]] = {
        "target": platforms,
        "targets": platforms,
        "pythons": PYTHONS,
        "cuda": ("none", *facts()["builds"]),
        "kinds": KINDS,
    }
    return known.get(name, ())


def _offer(parameter: click.Parameter, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    if words := sorted(map(str, _words(parameter.name))):
        return [CompletionItem(word) for word in words if word.startswith(incomplete)]
    return [CompletionItem(incomplete, "dir" if parameter.metavar == "DIR" else "file")]


def offer_values(group: click.Group) -> None:
    """click alone completes only commands, options and choices."""
    for parameter in (each for command in group.commands.values() for each in command.params):
        if parameter.type is click.STRING:
            vars(parameter)["shell_complete"] = partial(_offer, parameter)


@click.command(short_help="Print the script that gives a shell completion.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options, targets and codes in a shell."""
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(context.find_root().command, {}, "portwright", VARIABLE).source())
