"""Write the reference pages and `--help` from the code: `python scripts/write_reference.py`."""

import inspect
from itertools import groupby
from pathlib import Path

import click

from portwright import explain_code
from portwright.cli.commands import portwright

DOCS = Path(__file__).parents[1] / "docs"
HEAD = "# {}\n\n`{}` prints the same. `scripts/write_reference.py` writes this page.\n"


def row(*cells):
    return f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in cells)} |"


def findings():
    yield HEAD.format("Findings", "portwright explain CODE")
    for topic, entries in groupby(explain_code().details["explanations"], lambda e: e["topic"]):
        yield from (f"## {topic}", "", "| Code | Means |", "|---|---|")
        yield from (row(f"`{e['code']}`", f"**{e['summary']}** {e['detail']}") for e in entries)
        yield ""


def options():
    yield HEAD.format("Options", "portwright COMMAND --help")
    for name, command in portwright.commands.items():
        context = click.Context(command, info_name=name)
        usage = " ".join(["portwright", name, *command.collect_usage_pieces(context)])
        yield from (f"## {name}", "", f"`{usage}`", "", inspect.cleandoc(command.help), "")
        listed = (p for p in command.params if isinstance(p, click.Option))
        if records := [option.get_help_record(context) for option in listed]:
            yield from ("| Option | Does |", "|---|---|")
            yield from (row(f"`{option}`", text) for option, text in records)
            yield ""


def overview():
    settings = {**portwright.context_settings, "terminal_width": 78}
    text = click.Context(portwright, info_name="portwright", **settings).get_help()
    title = "What `portwright --help` prints. scripts/write_reference.py writes this file."
    return f'"""{title}"""\n\nOVERVIEW = """\\\n{text}\n"""\n'


def reference():
    pages = {DOCS / f"{page.__name__}.md": "\n".join(page()) for page in (findings, options)}
    return {**pages, DOCS.parent / "src/portwright/cli/overview.py": overview()}


if __name__ == "__main__":
    for path, text in reference().items():
        path.write_text(text, encoding="utf-8")
