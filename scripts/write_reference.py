"""Generate docs/findings.md and docs/options.md: `python scripts/write_reference.py`."""

import inspect
from itertools import groupby
from pathlib import Path

import click

from portwright import explain_code
from portwright.cli.commands import portwright

DOCS = Path(__file__).parents[1] / "docs"
HEADER = "# {}\n\n`{}` prints the same. `scripts/write_reference.py` generates this page.\n"


def table_row(*cells):
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def findings_page():
    """Yield the lines of a table of codes for each topic."""
    yield HEADER.format("Findings", "portwright explain CODE")
    explanations = explain_code().details["explanations"]
    for topic, entries in groupby(explanations, lambda entry: entry["topic"]):
        yield from (f"## {topic}", "", "| Code | Meaning |", "|---|---|")
        for entry in entries:
            yield table_row(f"`{entry['code']}`", f"**{entry['summary']}** {entry['detail']}")
        yield ""


def options_page():
    """Yield the lines of each command's usage, description and table of options."""
    yield HEADER.format("Options", "portwright COMMAND --help")
    for name, command in portwright.commands.items():
        context = click.Context(command, info_name=name)
        usage = " ".join(["portwright", name, *command.collect_usage_pieces(context)])
        yield from (f"## {name}", "", f"`{usage}`", "", inspect.cleandoc(command.help), "")
        options = [each for each in command.params if isinstance(each, click.Option)]
        if options:
            yield from ("| Option | Description |", "|---|---|")
            for option in options:
                spelling, description = option.get_help_record(context)
                yield table_row(f"`{spelling}`", description)
            yield ""


def reference():
    """Return the text of each generated page, by its path."""
    return {
        DOCS / "findings.md": "\n".join(findings_page()),
        DOCS / "options.md": "\n".join(options_page()),
    }


if __name__ == "__main__":
    for path, text in reference().items():
        path.write_text(text, encoding="utf-8")
