"""`init`: create a project's settings file and release workflow."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from portwright.build.cibuildwheel.builds import Selection
from portwright.build.cibuildwheel.config import Config, find_table
from portwright.build.fetch_source import Source
from portwright.build.project import Project, read_project
from portwright.cuda.builds import toolkit_to_build
from portwright.host.os_errors import file_errors
from portwright.host.settings import FORMAT, SettingsFile, SettingsStack, parse_layer
from portwright.host.textfile import write_atomically
from portwright.index.pages import allows_python
from portwright.model.findings import Artifact, Report, Skipped
from portwright.model.settings import Settings
from portwright.model.target import PYTHONS
from portwright.model.wording import join_words
from portwright.publish.github_workflow import (
    WORKFLOW_PATH,
    needs_secret,
    release_workflow,
    setup_steps,
    uses_msvc,
)
from portwright.workflows.pipeline.batches import plan_source
from portwright.workflows.pipeline.matrix import unread_table_notes
from portwright.workflows.shared.context import StrPath

_SETTINGS_NAME = "portwright.toml"
_PROPOSED_TARGETS = ("win_amd64", "linux_x86_64", "linux_aarch64")
_PROPOSED_CUDA = ("none", "12.9", "13.0")
_NOT_SOURCE = ("build", "dist", "node_modules", "site-packages", "wheelhouse")


def _has_cuda(folder: Path) -> bool:
    """Return whether the project has a .cu file, outside hidden and generated folders."""
    for _, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_SOURCE]
        if any(name.endswith(".cu") for name in names):
            return True
    return False


def _has_content(path: Path) -> bool:
    """Return whether a file exists and is not empty. A full disk can leave an empty one behind."""
    return path.exists() and path.stat().st_size > 0


def _to_toml(value: object) -> str:
    """Format a value as inline TOML. The standard library can only read TOML."""
    if isinstance(value, Mapping):
        pairs = (f"{_to_toml(key)} = {_to_toml(item)}" for key, item in value.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_to_toml, value))}]"
    # JSON's scalars are valid TOML, except that TOML also requires DEL to be escaped.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _targets_beside_cibuildwheel(folder: Path, project: Project) -> dict[str, object]:
    """Add Windows if cibuildwheel's settings leave it out, as it is why most adopt Portwright."""
    selection = Selection(Config.read(folder, {}), Settings(), project.requires_python)
    targets = selection.targets()
    if any(target.is_windows for target in targets):
        return {}
    return {"targets": list(dict.fromkeys(["win_amd64", *(t.platform for t in targets)]))}


def _propose_settings(folder: Path, project: Project) -> dict[str, object]:
    """Choose settings from the project's sources, its metadata and its cibuildwheel table."""
    settings: dict[str, object] = {"targets": _PROPOSED_TARGETS}
    table = None if project.makes_programs else find_table(folder)
    if table and table[1]:
        settings = {"cibuildwheel": True, **_targets_beside_cibuildwheel(folder, project)}
    elif not project.makes_programs:
        # X.Y.99 stands for the latest patch release.
        settings["pythons"] = [
            str(python)
            for python in PYTHONS
            if not python.free_threaded and allows_python(project.requires_python, f"{python}.99")
        ]
    if _has_cuda(folder):
        settings |= {"cuda": _PROPOSED_CUDA, "guard": not project.makes_programs}
    return settings


def _left_out_of_cibuildwheel(root: Path, project: Project, settings: Settings) -> Report:
    """Report what a build will leave out of cibuildwheel's settings, if it reads them."""
    if not settings.cibuildwheel:
        return Report(unread_table_notes(root, settings))
    source = Source(project.name or root.resolve().name, root, ".", project)
    return plan_source(source, replace(settings, cuda=("none",)), runs_commands=False)[1]


def _why_settings_are_kept(root: Path, file: SettingsFile, *, force: bool) -> str | None:
    """Return why portwright.toml must not be written, or None if it may be."""
    # A new portwright.toml would hide [tool.portwright], so --force doesn't apply to that.
    if file != SettingsFile() and not (root / _SETTINGS_NAME).exists():
        return "The project already has settings. Edit [tool.portwright]."
    if _has_content(root / _SETTINGS_NAME) and not force:
        return "The project already has settings. --force replaces them."
    return None


def _next_steps(root: Path, project: Project, install_from: str | None, settings: Settings) -> str:
    steps = setup_steps(root, makes_programs=project.makes_programs)
    if not install_from:
        steps.append(
            "First set the repository variable PORTWRIGHT_SOURCE to where pip gets Portwright. "
            "Pull requests from forks don't get it: for those, give --install-from."
        )
    elif needs_secret(install_from):
        steps.append(
            "--install-from has a password, so it was not saved. First store it in the repository "
            "secret PORTWRIGHT_SOURCE."
        )
    if uses_msvc(settings):
        steps.append(
            "The workflow downloads Microsoft's SDK only once you have accepted its licence, by "
            "setting the repository variable ACCEPT_MICROSOFT_LICENSE to yes."
        )
    return " ".join(steps)


def start_project(
    folder: StrPath = ".",
    *,
    settings: Mapping[str, object] | None = None,
    install_from: str | None = None,
    force: bool = False,
) -> Report:
    """Write portwright.toml and a release workflow. Only `force` overwrites existing files."""
    root = Path(folder)
    skipped: list[Skipped] = []
    contents: dict[str, str] = {}  # nothing is written until all of it has been validated
    with file_errors(root):
        project = read_project(root, str(folder))
        file = SettingsFile.find(root)
        if reason := _why_settings_are_kept(root, file, force=force):
            skipped.append(Skipped(f"Writing {_SETTINGS_NAME}", reason))
            if settings:
                reason = "The existing settings were kept. Make the change there."
                skipped.append(Skipped(f"Setting {join_words(settings)}", reason))
        else:
            table = {**_propose_settings(root, project), **(settings or {})}
            file = SettingsFile(parse_layer(table, "the options", root))
            rows = {"format": FORMAT, **table}.items()
            contents[_SETTINGS_NAME] = "".join(
                f"{key} = {_to_toml(value)}\n" for key, value in rows
            )
        effective = SettingsStack(None, file).resolve(project.name or "")
        for version in effective.cuda:
            toolkit_to_build(version)  # raises Failure for an unknown CUDA version
        left_out = _left_out_of_cibuildwheel(root, project, effective)
        skipped += left_out.skipped
        if _has_content(root / WORKFLOW_PATH) and not force:
            skipped.append(
                Skipped(f"Writing {WORKFLOW_PATH}", "It already exists. --force replaces it.")
            )
        else:
            contents[WORKFLOW_PATH] = release_workflow(
                root, effective, install_from, makes_programs=project.makes_programs
            )
        for name, text in contents.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(root / name, text)
    artifacts = tuple(Artifact(root / name) for name in contents)
    return Report(
        left_out.findings,
        artifacts,
        tuple(skipped),
        {"outcome": _next_steps(root, project, install_from, effective)},
    )
