"""Choosing the PyTorch that an extension is built against."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from portwright.build.project import Project
from portwright.cuda.toolkits import Toolkit, version_numbers
from portwright.cuda.variants import CPU, describe_toolkit, toolkit_in
from portwright.ecosystem.gpu_projects import gpu_projects
from portwright.ecosystem.torch_labels import TORCH
from portwright.formats.archive import archive_errors
from portwright.index.client import Index
from portwright.index.pages import IndexFile, allows_python
from portwright.index.resolve import matching_files
from portwright.model.findings import Failure
from portwright.model.job import Job
from portwright.model.settings import WHEEL_PATH
from portwright.model.target import Target
from portwright.model.wording import dotted, truncated_list
from portwright.pythons.availability import full_version

_BUILT_FOR_CUDA = re.compile(rb"""(?m)^cuda\b.*= *['"](\d+\.\d+)""")


@dataclass(frozen=True)
class TorchWheels:
    """The wheels of PyTorch for one job."""

    for_target: IndexFile
    """The one that the extension links, and is tested with."""
    for_build: IndexFile
    """The one that the build imports. It differs in a cross build."""
    series: str
    """The releases that the extension is for: 2.16, or 2.14.1 if that was asked for."""

    def exists_for(self, index: Index, target: Target) -> bool:
        """Return whether the same build also has a wheel for another Python."""
        files = usable_wheels(index, TORCH, target)
        return any(file.version == self.for_target.version for file in files)


def usable_wheels(index: Index, name: str, target: Target) -> list[IndexFile]:
    """List a project's wheels that install on a target."""
    return [
        file
        for file in index.available_files(name)
        if target.accepts(file.tags)
        and allows_python(file.link.requires_python, full_version(target))
    ]


def exact_requirement(file: IndexFile) -> str:
    """Return a requirement on one build. With ==, 2.16.0 would also match 2.16.0+cpu."""
    return f"{TORCH}==={file.version}"


def series_specifier(series: str) -> str:
    """Return the specifier for a series, such as ==2.16.*."""
    return f"=={series}.*" if series.count(".") == 1 else f"=={series}"


def torch_requirements(texts: Iterable[str], target: Target) -> list[Requirement]:
    """Pick out the requirements on PyTorch that apply to a target."""
    markers = {**target.markers(full_version(target)), "extra": ""}
    found = []
    for text in texts:
        try:
            requirement = Requirement(text)
            is_torch = canonicalize_name(requirement.name) == TORCH
            if is_torch and (not requirement.marker or requirement.marker.evaluate(markers)):
                found.append(requirement)
        except (InvalidRequirement, ValueError, KeyError):
            continue  # a wheel's path, or an error that installing it will report
    return found


def declared_requirements(job: Job, project: Project) -> list[Requirement]:
    """List a job's build requirements on PyTorch."""
    return torch_requirements((*project.build_requires, *job.settings.build_requires), job.target)


def _refuse_direct_references(job: Job, declared: list[Requirement]) -> None:
    wheels = (Path(text).name for text in job.settings.build_requires if WHEEL_PATH.fullmatch(text))
    if any(each.url for each in declared) or any(name.startswith("torch-") for name in wheels):
        raise Failure(
            "bad-requirement",
            "The build requires torch by its path or URL, which its test can't follow.",
            "Require it by name, and give its folder with --find-links.",
        )


def _fit(file: IndexFile, wanted: Toolkit) -> int:
    """Rank a build of PyTorch for a variant, by its label. The higher is the better."""
    toolkit = toolkit_in(file.version.local or "")
    if toolkit == wanted:
        return 3
    if toolkit and toolkit[:1] == wanted[:1]:
        return 2
    return 1 if toolkit is None else 0


def _best_wheel(index: Index, target: Target, wanted: SpecifierSet, cuda: Toolkit) -> IndexFile:
    usable = usable_wheels(index, TORCH, target)
    if files := matching_files(usable, wanted):
        newest = (file for file in files if file.version.public == files[0].version.public)
        return max(newest, key=lambda file: _fit(file, cuda))
    hint = "Choose another --target or --python, or add an index that has it."
    if releases := sorted({file.version.release[:2] for file in usable}, reverse=True):
        listed = truncated_list([dotted(each) for each in releases], 6)
        hint = f"It has {listed}. Choose a --torch that the project's requirements allow."
    message = f"{index} has no wheel of torch{wanted} for {target}."
    raise Failure("unmet-requirement", message, hint, exit_code=1)


def _toolkit_of(index: Index, file: IndexFile) -> Toolkit:
    """Read the CUDA that a wheel was built with. Those of the main index have no label."""
    with (
        archive_errors(Path(file.filename)),
        index.open(file) as stream,
        zipfile.ZipFile(stream) as wheel,
    ):
        has_version = "torch/version.py" in wheel.namelist()
        found = _BUILT_FOR_CUDA.search(wheel.read("torch/version.py")) if has_version else None
    return version_numbers(found[1].decode()) if found else CPU


def _cuda_mismatch(job: Job, file: IndexFile, own: Toolkit) -> Failure:
    project = gpu_projects()[TORCH]
    builds = project.builds_for(job.target.platform_info, None, job.cuda[:1])
    if fitting := [each for each in builds if each.versions.contains(file.version.base_version)]:
        hint = f"Add PyTorch's own index: --extra-index-url {project.index_url(fitting[0])}"
    elif builds:
        newest = max(builds, key=lambda each: each.last_bound)
        hint = f"Choose a --torch in {newest.versions}, which has builds for CUDA {job.cuda[0]}"
        if not newest.is_default_on(job.target.platform_info):
            hint += f", and add --extra-index-url {project.index_url(newest)}"
    else:
        hint = f"Add an index that has a torch for CUDA {job.cuda[0]}"
    hint += f". Or build with --cuda {own[0] if own else 'none'}."
    message = (
        f"torch {file.version} for {job.target.platform} is built for {describe_toolkit(own)}, so "
        f"an extension for {describe_toolkit(job.cuda)} can't use it."
    )
    return Failure("no-torch-build", message, hint, exit_code=1)


def choose_torch(index: Index, job: Job, project: Project) -> TorchWheels:
    """Choose the newest PyTorch that the job and the project allow, in its variant's build."""
    if job.target.is_macos:
        raise Failure(
            "unknown-target",
            "Extensions of PyTorch can't be built for macOS: their builds import torch, and torch "
            "for Linux can't load where it is told that the system is macOS.",
            "Build this project for macOS on a Mac.",
        )
    declared = declared_requirements(job, project)
    _refuse_direct_references(job, declared)
    wanted = SpecifierSet(series_specifier(job.torch) if job.torch else "")
    for requirement in (*declared, *torch_requirements(project.dependencies, job.target)):
        wanted &= requirement.specifier
    for_target = for_build = _best_wheel(index, job.target, wanted, job.cuda)
    if job.cuda and (own := _toolkit_of(index, for_target))[:1] != job.cuda[:1]:
        raise _cuda_mismatch(job, for_target, own)
    if job.target.spec.is_cross:
        same = SpecifierSet(f"=={for_target.version.public}")
        for_build = _best_wheel(index, job.target.build_target, same, CPU)
    return TorchWheels(for_target, for_build, job.torch or dotted(for_target.version.release[:2]))
