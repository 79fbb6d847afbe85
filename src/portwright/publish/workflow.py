"""A GitHub Actions workflow that releases a project."""

from __future__ import annotations

import json
import os
import re
import shlex
from pathlib import Path

from portwright.host.cache import digest
from portwright.host.commandline import split_commands
from portwright.host.credentials import redact
from portwright.model.findings import Failure
from portwright.model.settings import Settings

PATH = ".github/workflows/portwright.yml"
_ACTIONS = {
    "CHECKOUT": "actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2",
    "DOWNLOAD": "actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0",
}
_NEXT_LINE = "\n" + " " * 10


def needs_secret(install_from: str | None) -> bool:
    """Whether Portwright's source has a password, which must not be written into the workflow."""
    return install_from is not None and redact(install_from) != install_from


def _source_values(install_from: str | None) -> dict[str, str]:
    """Fill in where the workflow gets Portwright, and that source's part of the cache's key."""
    if install_from and needs_secret(install_from):
        # GitHub hides a secret in logs, but lists the keys of caches as they are.
        source, kind = "${{ secrets.PORTWRIGHT_SOURCE }}", "secret"
        key = digest(re.sub(r"//[^/]*@", "//", install_from).partition("?")[0])
    else:
        source = json.dumps(install_from) if install_from else "${{ vars.PORTWRIGHT_SOURCE }}"
        kind, key = "variable", "${{ env.INSTALL_FROM }}"
    return {"INSTALL_FROM": source, "SOURCE_KIND": kind, "SOURCE_KEY": key}


def release_workflow(folder: Path, settings: Settings, install_from: str | None) -> str:
    commands = split_commands(re.sub(r"\{(project|package)\}", ".", settings.test_command or ""))
    variables = settings.environment.items() if commands else ()
    lines = [f"export {shlex.quote(f'{name}={value}')}" for name, value in variables]
    lines += map(shlex.join, commands)
    # Wheels are named from the project's folder, as the settings had them.
    named = (text.removeprefix(f"{folder.absolute()}{os.sep}") for text in settings.test_requires)
    requires = "".join(f" {shlex.quote(text)}" for text in named)
    if bad := next(
        (t for t in (*lines, requires, install_from or "") if re.search(r"\$\{\{|[\r\n]", t)), None
    ):
        cause = "it has a line end, or an expression of GitHub's"
        message = f"{redact(bad)!r} can't go into a workflow: {cause}."
        raise Failure("bad-setting", message, "Put it into a script, and run that.")
    values = {
        **_ACTIONS,
        **_source_values(install_from),
        "TEST_REQUIRES": requires,
        "TEST_COMMAND": "".join(_NEXT_LINE + line for line in lines),
    }
    template = (Path(__file__).with_name("templates") / "release.yml").read_text(encoding="utf-8")
    return re.sub(r"@([A-Z_]+)@", lambda found: values[found[1]], template)
