"""Generate the GitHub Actions workflow that releases a project."""

from __future__ import annotations

import json
import re
import tomllib
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from portwright.host.credentials import redact
from portwright.host.hashes import digest
from portwright.model.findings import Failure
from portwright.model.settings import Settings
from portwright.publish.tag_style import tag_filter, tag_prefix

WORKFLOW_PATH = ".github/workflows/portwright.yml"


def needs_secret(install_from: str | None) -> bool:
    """Return whether --install-from has a password, which must not be written to the workflow."""
    return install_from is not None and redact(install_from) != install_from


def uses_msvc(settings: Settings) -> bool:
    """Return whether any job may need Microsoft's SDK."""
    return "msvc" in (settings.abi, *(each.values.get("abi") for each in settings.overrides))


def _source_values(install_from: str | None) -> dict[str, str]:
    """Return the template's values for where Portwright is installed from."""
    if install_from and needs_secret(install_from):
        source = "${{ secrets.PORTWRIGHT_SOURCE }}"
        kind = "secret"
        # GitHub masks secrets in logs but not in cache keys, so the login and query are dropped.
        key = digest(re.sub(r"//[^/]*@", "//", install_from).partition("?")[0])
    else:
        source = json.dumps(install_from) if install_from else "${{ vars.PORTWRIGHT_SOURCE }}"
        kind = "variable"
        key = "${{ env.INSTALL_FROM }}"
    return {"install_from": source, "source_kind": kind, "source_key": key}


def _check_embeddable(install_from: str) -> None:
    """Reject a value that would break the YAML, or that GitHub would evaluate."""
    if re.search(r"\$\{\{|[\r\n]", install_from):
        cause = "it contains a newline or a GitHub expression"
        message = f"{redact(install_from)!r} can't be written into a workflow: {cause}."
        raise Failure("bad-setting", message, "Give --install-from a plain path or URL.")


def _repository_above(folder: Path) -> Path | None:
    """Return the top of the git repository that a folder is in, unless it is that folder."""
    folder = folder.resolve()
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    return None if top == folder else top


def setup_steps(folder: Path, *, makes_programs: bool = False) -> list[str]:
    """Say what starts a release, and what must be set up on GitHub and PyPI before the first."""
    example = f"{tag_prefix(folder)}1.2.3"
    steps = [f"`portwright plan` lists the jobs, and a tag such as {example} releases them."]
    if not makes_programs:
        name = Path(WORKFLOW_PATH).name
        steps.append(f"On PyPI, add {name} as a trusted publisher, with the environment pypi.")
    steps.append("For the site, let GitHub Pages serve the gh-pages branch.")
    if top := _repository_above(folder):
        steps.append(
            f"GitHub will not run this workflow, as it reads only those in {top / '.github'}. "
            "For a project in a subfolder, use Portwright's action there, with `source`."
        )
    return steps


def release_workflow(
    folder: Path, settings: Settings, install_from: str | None, *, makes_programs: bool = False
) -> str:
    """Render templates/release.yml."""
    _check_embeddable(install_from or "")
    # Jinja's usual braces are GitHub's too.
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<%=",
        variable_end_string="%>",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    actions = Path(__file__).with_name("actions.toml").read_text(encoding="utf-8")
    return environment.get_template("release.yml").render(
        _source_values(install_from),
        actions=tomllib.loads(actions),
        tags=json.dumps(tag_filter(tag_prefix(folder)), ensure_ascii=False),
        wheels=not makes_programs,
        msvc=uses_msvc(settings),
        large_files=any(version != "none" for version in settings.cuda),
    )
