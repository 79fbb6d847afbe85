"""`init`: settings and a release workflow for a project."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path

from portwright.build.project import Project, read_project
from portwright.cuda.builds import buildable
from portwright.host.context import file_errors
from portwright.host.credentials import redact
from portwright.host.settings import FORMAT, SettingsFile, SettingsStack, read_layer
from portwright.host.textfile import read_toml, write_whole
from portwright.index.pages import allows_python
from portwright.model.findings import Artifact, Failure, Report, Skipped
from portwright.model.settings import Settings
from portwright.model.target import PYTHONS
from portwright.publish.cibuildwheel import take_over
from portwright.publish.workflow import PATH, needs_secret, release_workflow
from portwright.workflows.steps.access import StrPath

_NOT_SOURCE = ("build", "dist", "node_modules", "site-packages", "wheelhouse")


def _has_cuda(folder: Path) -> bool:
    for _, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_SOURCE]
        if any(name.endswith(".cu") for name in names):
            return True
    return False


def _has_content(path: Path) -> bool:
    """An empty file, as a full disk leaves one, is not worth keeping."""
    return path.exists() and path.stat().st_size > 0


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _proposed(folder: Path, project: Project, skipped: list[Skipped]) -> dict[str, object]:
    settings: dict[str, object] = {"targets": ["win_amd64", "linux_x86_64", "linux_aarch64"]}
    if not project.makes_programs:
        settings["pythons"] = [str(python) for python in PYTHONS if not python.free_threaded]
    if _has_cuda(folder):
        settings |= {"cuda": ["none", "12.9", "13.0"], "guard": not project.makes_programs}
    document = read_toml(folder / "pyproject.toml") if (folder / "pyproject.toml").is_file() else {}
    try:
        table = document.get("tool", {}).get("cibuildwheel")
        taken, left = take_over(table, document, folder) if table else ({}, [])
    except (AttributeError, TypeError, ValueError) as error:
        message = f"[tool.cibuildwheel] is not laid out as cibuildwheel wants it: {error}."
        raise Failure("bad-setting", message, "Mend it, or remove it.") from error
    skipped += left
    for key, value in taken.items():
        try:
            read_layer({key: value}, "pyproject.toml", folder)
            settings[key] = value
        except Failure as failure:
            skipped.append(Skipped(f"cibuildwheel's {key}", failure.finding.message))
    if isinstance(pythons := settings.get("pythons"), list):
        allowed = project.requires_python
        settings["pythons"] = [p for p in pythons if allows_python(allowed, f"{p.rstrip('t')}.99")]
    return settings


def _check_no_new_secret(chosen: Settings, of_file: Settings) -> None:
    """Refuse to copy a password from a PORTWRIGHT_ variable into the workflow."""

    def texts(each: Settings) -> set[str]:
        return {each.test_command or "", *each.test_requires, *each.environment.values()}

    for text in sorted(texts(chosen) - texts(of_file)):
        if redact(text) != text:
            message = f"{redact(text)!r} has a password, which would be written into {PATH}."
            hint = "Unset the PORTWRIGHT_ variable that has it, and use a repository secret."
            raise Failure("bad-setting", message, hint)


def start_project(
    folder: StrPath = ".",
    *,
    settings: Mapping[str, object] | None = None,
    install_from: str | None = None,
    force: bool = False,
) -> Report:
    """Write portwright.toml and a release workflow. Without `force`, what is there is kept."""
    root, skipped, texts = Path(folder), list[Skipped](), {}
    with file_errors(root):
        project, file = read_project(root, str(folder)), SettingsFile.find(root)
        # It would hide [tool.portwright], so that table is never replaced.
        in_pyproject = file != SettingsFile() and not (root / "portwright.toml").exists()
        if in_pyproject or (_has_content(root / "portwright.toml") and not force):
            advice = "Edit [tool.portwright]." if in_pyproject else "--force replaces them."
            skipped.append(
                Skipped("Writing portwright.toml", f"The project has settings. {advice}")
            )
        else:
            table = {**_proposed(root, project, skipped), **(settings or {})}
            file = SettingsFile(read_layer(table, "the options", root))
            lines = (
                f"{key} = {_toml(value)}\n" for key, value in {"format": FORMAT, **table}.items()
            )
            texts["portwright.toml"] = "".join(lines)
        chosen = SettingsStack(None, file).resolve(project.name or "")
        for text in chosen.cuda:
            buildable(text)
        if _has_content(root / PATH) and not force:
            skipped.append(Skipped(f"Writing {PATH}", "It is there already. --force replaces it."))
        else:
            _check_no_new_secret(chosen, file.resolve(project.name or ""))
            texts[PATH] = release_workflow(root, chosen, install_from)
        for name, text in texts.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            write_whole(root / name, text)
    steps = ["`portwright plan` lists the jobs, and a tag that starts with v releases them."]
    if not install_from:
        steps.append(
            "First set the repository variable PORTWRIGHT_SOURCE to where pip gets Portwright."
        )
    elif needs_secret(install_from):
        steps.append(
            "--install-from has a password, so it was not written down. First set the repository "
            "secret PORTWRIGHT_SOURCE to it."
        )
    artifacts = tuple(Artifact(root / name) for name in texts)
    return Report((), artifacts, tuple(skipped), {"outcome": " ".join(steps)})
