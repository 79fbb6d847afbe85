"""The jobs that a project's settings give, with nothing built."""

from pathlib import Path

from sample_projects import write_files

from portwright.build.fetch_source import Source
from portwright.build.project import read_project
from portwright.host.settings import SettingsStack
from portwright.model.selectors import identifier
from portwright.workflows.pipeline.batches import plan_source

PROJECT = '[project]\nname = "demo"\nversion = "1.0"\nrequires-python = ">=3.12,<3.15"\n'


def source_and_settings(files, options=None):
    folder = write_files(Path("project").absolute(), {"pyproject.toml": PROJECT, **files})
    source = Source("demo", folder, ".", read_project(folder, "demo"))
    return source, SettingsStack(options, None).resolve("demo", folder)


def planned(files, options=None, *, runs_commands=True):
    """Each job's settings by its name, and the report."""
    batches, report = plan_source(*source_and_settings(files, options), runs_commands=runs_commands)
    jobs = (job for batch in batches for job in batch.jobs())
    named = {f"{identifier(j.target)} {j.variant}".strip(): j.settings for j in jobs}
    return named, report
