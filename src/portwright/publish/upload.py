"""Upload files to a package index, with twine or uv."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from portwright.host.credentials import redact
from portwright.host.process import capture, last_lines
from portwright.model.findings import Failure, Finding
from portwright.publish.site_record import PublishedFile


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
    arguments = {"twine": ["upload", "--non-interactive"], "uv": ["publish"]}
    if repository_url:
        arguments["twine"] += ["--repository-url", repository_url]
        arguments["uv"] += ["--publish-url", repository_url]
    prefers_uv = any(name.startswith("UV_PUBLISH_") for name in os.environ)
    for name in ("uv", "twine") if prefers_uv else ("twine", "uv"):
        if tool := _find_tool(name):
            return [*tool, *arguments[name]]
    raise Failure("missing-program", "Uploading requires twine or uv.", "Run `pip install twine`.")


def upload_file(command: list[str], file: Path) -> Finding | None:
    """Upload one file, and return an error if that fails."""
    result = capture([*command, file.absolute()])
    if not result.code:
        return None
    message = f"{file.name} could not be uploaded."
    hint = "Credentials come from TWINE_* or UV_PUBLISH_* variables, or ~/.pypirc."
    excerpt = redact(last_lines(result.text, 6))
    return Finding("upload-failed", "error", message, hint, excerpt=excerpt)
