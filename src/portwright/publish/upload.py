"""Upload files to a package index, with twine or uv."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

from portwright.host.credentials import redact
from portwright.host.process import capture, last_lines
from portwright.model.findings import Failure, Finding
from portwright.publish.site_record import PublishedFile

_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def why_not_uploaded(entry: PublishedFile) -> str | None:
    """Return why a package index would reject a file, or None if it can be uploaded."""
    if entry.kind == "programs":
        return "A package index accepts only wheels and sdists."
    if "+" in entry.version:
        return (
            "PEP 440 keeps local versions off public indexes, where pip would mistake one for the "
            "plain version. Variants stay on the site."
        )
    if entry.platform.startswith("linux_"):
        return "Indexes reject plain linux tags. `portwright repair` gives it a manylinux tag."
    return None


def _find_tool(name: str) -> list[str] | None:
    """Return the command that starts a tool, from Portwright's own environment or from PATH."""
    if importlib.util.find_spec(name):
        return [sys.executable, "-m", name]
    return [found] if (found := shutil.which(name)) else None


def upload_command(repository_url: str | None) -> list[str]:
    """Return the command that uploads a file. Each tool finds its own credentials.

    twine is preferred, unless a UV_PUBLISH_* variable is set.
    """
    # Without --verbose, twine leaves out the body of the answer, where PyPI gives its reason.
    twine = ["upload", "--non-interactive", "--disable-progress-bar", "--verbose"]
    arguments = {"twine": twine, "uv": ["publish"]}
    if repository_url:
        arguments["twine"] += ["--repository-url", repository_url]
        arguments["uv"] += ["--publish-url", repository_url]
    prefers_uv = any(name.startswith("UV_PUBLISH_") for name in os.environ)
    for name in ("uv", "twine") if prefers_uv else ("twine", "uv"):
        if tool := _find_tool(name):
            return [*tool, *arguments[name]]
    raise Failure("missing-program", "Uploading requires twine or uv.", "Run `pip install twine`.")


def _explain(filename: str, output: str) -> Finding:
    """Name the cause of a failed upload, if the tool's output shows one."""
    table = Path(__file__).with_name("upload_errors.toml").read_text(encoding="utf-8")
    # Both tools wrap their lines, and uv may draw a bar in front of each.
    text = " ".join(output.replace("\N{BOX DRAWINGS LIGHT VERTICAL}", " ").split())
    excerpt = redact(last_lines(output, 8))
    for row in tomllib.loads(table)["errors"]:
        if match := re.search(row["pattern"], text):
            message = f"{filename} could not be uploaded: {row['cause'].format(*match.groups())}."
            return Finding(row["code"], "error", message, row["hint"], excerpt=excerpt)
    hint = "Read the tool's output above. If the index did not answer, check --repository-url."
    message = f"{filename} could not be uploaded."
    return Finding("upload-failed", "error", message, hint, excerpt=excerpt)


def upload_file(command: list[str], file: Path) -> Finding | None:
    """Upload one file, and return an error if that fails."""
    result = capture([*command, file.absolute()])
    return _explain(file.name, _COLOUR.sub("", result.text)) if result.code else None
