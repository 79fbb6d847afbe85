"""A source's jobs for one platform and variant, which one machine builds together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from portwright.build.abi import with_abi_for
from portwright.build.fetch_source import Source
from portwright.cuda.builds import toolkit_to_build
from portwright.cuda.toolkits import Toolkit
from portwright.cuda.variants import describe_toolkit
from portwright.index.pages import allows_python
from portwright.model.findings import Failure, Report, Skipped
from portwright.model.job import Job
from portwright.model.platform import Platform
from portwright.model.platform_table import spec_of
from portwright.model.settings import Settings
from portwright.model.target import (
    DEFAULT_PYTHON,
    PLATFORMS,
    PREFERRED_PYTHONS,
    Python,
    Target,
    possible_pythons,
    preferred_pythons,
)
from portwright.pythons.availability import full_version
from portwright.toolchain.cuda.sdk import CUDA_PLATFORMS_ONLY
from portwright.toolchain.sanitizers.kinds import with_instrumentation
from portwright.workflows.pipeline.matrix import Matrix, is_selected


def _fitting_targets(
    settings: Settings, platform: str, requires_python: str | None
) -> list[Target]:
    """List the requested Pythons that fit, oldest first, or else all that do, best first."""
    pythons = sorted(set(map(Python.parse, settings.pythons))) or preferred_pythons(platform)
    return [
        target
        for target in (Target(platform, python) for python in pythons)
        if allows_python(requires_python, full_version(target))
        and target.python.minor >= target.spec.oldest_python
    ]


def supported_targets(
    settings: Settings, platform: str, requires_python: str | None
) -> list[Target]:
    """List the requested Pythons that a project and platform support, oldest first.

    If none was requested, the list has only the one that suits best.
    """
    targets = _fitting_targets(settings, platform, requires_python)
    return targets if settings.pythons else targets[:1]


@dataclass(frozen=True)
class Batch:
    """The jobs of one source, platform and variant.

    They stay together because an abi3 wheel serves several Pythons, and only its build shows that.
    """

    source: Source
    settings: Settings
    """These name the batch's Pythons. For all else, see `settings_of`."""
    platform: str
    cuda: Toolkit
    torch: str = ""
    done: frozenset[Target] = frozenset()
    """The targets that need no build."""
    by_python: Mapping[Python, Settings] | None = None
    """The settings of each Python that may be built for. Without it, all have `settings`."""

    def _targets(self, requires_python: str | None) -> list[Target]:
        if self.source.project.makes_programs:
            return [Target(self.platform, DEFAULT_PYTHON)]
        targets = _fitting_targets(self.settings, self.platform, requires_python)
        if self.by_python is not None:
            targets = [target for target in targets if target.python in self.by_python]
        return targets if self.settings.pythons else targets[:1]

    def settings_of(self, target: Target) -> Settings:
        return self.by_python[target.python] if self.by_python else self.settings

    def jobs(self, requires_python: str | None = None) -> list[Job]:
        """List the jobs that are left. `requires_python` is given once a build has revealed it."""
        source = self.source
        targets = self._targets(requires_python or source.project.requires_python)
        left = (target for target in targets if target not in self.done)
        place = source.name, source.tree, source.folder
        return [Job(*place, t, self.settings_of(t), self.cuda, torch=self.torch) for t in left]

    def with_settings(self, change: Callable[[Settings], Settings]) -> Batch:
        """Return the batch with the settings of every job changed."""
        by_python = self.by_python and {p: change(each) for p, each in self.by_python.items()}
        return replace(self, settings=change(self.settings), by_python=by_python)

    def for_platform(self) -> Batch:
        """Return the batch with an ABI and sanitizers that its platform has, or raise Failure."""
        spec = spec_of(Platform.parse(self.platform))
        return self.with_settings(lambda each: with_instrumentation(with_abi_for(each, spec), spec))

    def without(self, *jobs: Job) -> Batch:
        """Return the batch with these jobs marked as done."""
        return replace(self, done=self.done | {job.target for job in jobs})

    def unsupported(self, requires_python: str | None = None) -> list[Skipped]:
        """List the requested Pythons that can't be built for. Raise Failure if none can."""
        requires = requires_python or self.source.project.requires_python
        fitting = [target.python for target in self._targets(requires)]
        skipped = []
        reason = f"{self.source.name} requires Python {requires}."
        for python in sorted(set(map(Python.parse, self.settings.pythons)) - set(fitting)):
            target = Target(self.platform, python)
            why = reason
            if allows_python(requires, full_version(target)):
                why = f"CPython for {self.platform} starts at 3.{target.spec.oldest_python}."
            skipped.append(Skipped(f"{self.source.name} {target}", why))
        if not fitting:
            reason = skipped[0].reason if skipped else reason
            raise Failure("unsupported-python", reason, "Choose a --python in that range.")
        return skipped


def _variants(settings: Settings) -> dict[tuple[Toolkit, str], str]:
    """Return the label of each toolkit and release of PyTorch that is asked for."""
    pairs = product(map(toolkit_to_build, settings.cuda), settings.torch or [""])
    anywhere = Target(PLATFORMS[0], DEFAULT_PYTHON)
    return {
        (cuda, torch): Job("", Path(), "", anywhere, settings, cuda, torch=torch).variant
        for cuda, torch in pairs
    }


def requested_targets(settings: Settings) -> list[Target]:
    """List the targets that some settings ask for, whatever the project."""
    variants = list(_variants(settings).values())
    return [
        target
        for platform, pythons in Matrix.of(settings, variants).pythons.items()
        for target in supported_targets(replace(settings, pythons=pythons), platform, None)
        if any(is_selected(settings, target, variant) for variant in variants)
    ]


def _batch(
    source: Source, matrix: Matrix, platform: str, cuda: Toolkit, torch: str, variant: str
) -> Batch | None:
    """Make a batch, unless `build` and `skip` leave it no job."""
    settings = matrix.settings
    asked = matrix.pythons[platform]
    pythons = list(map(Python.parse, asked)) or list(PREFERRED_PYTHONS)
    if source.project.makes_programs:
        asked, pythons = (), [DEFAULT_PYTHON]
    targets = [Target(platform, python) for python in pythons]
    targets = [target for target in targets if is_selected(settings, target, variant)]
    if not targets:
        return None
    if asked:
        asked = tuple(str(target.python) for target in targets)
    by_python = {target.python: matrix.settings_of(target, variant) for target in targets}
    first, *others = by_python.values()
    if len(targets) == len(pythons) and all(each == first for each in others):
        return Batch(source, replace(first, pythons=asked), platform, cuda, torch)
    settings = replace(settings, pythons=asked)
    return Batch(source, settings, platform, cuda, torch, by_python=by_python)


def plan_source(
    source: Source, settings: Settings, *, runs_commands: bool = True
) -> tuple[list[Batch], Report]:
    """Plan a batch for each variant and platform, and report what is left out.

    Without `runs_commands`, no command in cibuildwheel's `environment` is run.
    """
    variants = _variants(settings)
    matrix = Matrix.of(
        settings, list(variants.values()), source.project, source.path, runs_commands=runs_commands
    )
    toolkits = dict.fromkeys(cuda for cuda, _ in variants)
    platforms = {name: spec_of(Platform.parse(name)) for name in matrix.pythons}
    if platforms and all(toolkits) and not any(spec.cuda for spec in platforms.values()):
        raise Failure("no-cuda-build", CUDA_PLATFORMS_ONLY, "Choose one of them, or --cuda none.")
    planned = []
    skipped = []
    for cuda, platform in product(toolkits, platforms):
        if cuda and not platforms[platform].cuda:
            what = f"{source.name} {platform} with {describe_toolkit(cuda)}"
            skipped.append(Skipped(what, CUDA_PLATFORMS_ONLY))
            continue
        for torch in dict.fromkeys(settings.torch) or [""]:
            planned.append(_batch(source, matrix, platform, cuda, torch, variants[cuda, torch]))
    batches = list(filter(None, planned))
    if not batches:
        raise matrix.no_jobs()
    report = matrix.report()
    return batches, replace(report, skipped=(*skipped, *report.skipped))


def first_batch(
    source: Source, settings: Settings, platform: str | None = None
) -> tuple[Batch, Sequence[Skipped]]:
    """Plan the one job of a command that runs no matrix, and list what it leaves out.

    A `platform` is built for whatever `build` and `skip` say. Where patterns chose the Pythons, the
    job has the one that suits best.
    """
    if platform:
        given = settings.given | {"targets"}
        settings = replace(settings, targets=(platform,), build=(), skip=(), given=given)
    batch = plan_source(source, settings, runs_commands=False)[0][0]
    pythons = [job.target.python for job in batch.jobs()]
    if len(pythons) > 1 and not settings.pythons:
        pythons.sort(key=possible_pythons().index)
    settings = replace(
        settings,
        targets=(batch.platform,),
        pythons=tuple(map(str, pythons[:1])) or batch.settings.pythons,
        given=settings.given | {"targets"},
    )
    batches, report = plan_source(source, settings)
    return batches[0], report.skipped
