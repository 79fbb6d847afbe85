"""Which jobs a project has, and the settings of each."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from portwright.build.cibuildwheel.builds import Selection
from portwright.build.cibuildwheel.config import Config, find_table
from portwright.build.cibuildwheel.job_settings import HOOKS, with_cibuildwheel
from portwright.build.cibuildwheel.substitution import MachineShell, run_nothing
from portwright.build.cibuildwheel.workflow_variables import variables_only_in_ci
from portwright.build.project import Project
from portwright.index.pages import allows_python
from portwright.model.findings import Failure, Finding, Report, Skipped
from portwright.model.overrides import replaced_for, settings_for
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.selectors import job_names, matches
from portwright.model.settings import Settings
from portwright.model.target import PLATFORMS, PYTHONS, Python, Target, possible_pythons
from portwright.model.wording import join_words
from portwright.pythons.availability import full_version

_NAMES_HINT = (
    "Builds have names such as cp312-win_amd64, cp314t-manylinux_aarch64 and cp312-win_amd64-cu129."
)
_OF_A_VARIANT = ("cu", "torch")


def is_selected(settings: Settings, target: Target, variant: str) -> bool:
    """Return whether the settings `build` and `skip` select a job."""
    names = job_names(target, variant)
    return matches(settings.build or ["*"], *names) and not matches(settings.skip, *names)


def _named_by_build(
    settings: Settings, variants: Sequence[str], requires_python: str | None
) -> list[Target]:
    """List what `build` selects, of the platforms and Pythons that are given or else of all."""

    def selected(platform: str) -> list[Target]:
        targets = (Target(platform, p) for p in map(Python.parse, settings.pythons or all_pythons))
        return [
            target
            for target in targets
            if any(is_selected(settings, target, variant) for variant in variants)
            and (settings.pythons or allows_python(requires_python, full_version(target)))
        ]

    all_pythons = list(map(str, PYTHONS))
    if "targets" in settings.given:
        return [target for platform in settings.targets for target in selected(platform)]
    # An older glibc is taken only if a pattern spells it out.
    first = (next(filter(None, map(selected, spec.tags)), []) for spec in PLATFORM_TABLE.values())
    return [target for targets in first for target in targets]


def _scope(some: Sequence[Target], every: Sequence[Target]) -> str:
    """Say which of the targets something concerns, as in " for win_amd64"."""
    if len(some) == len(every):
        return ""
    others = {target.platform for target in every if target not in some}
    return " for " + join_words(str(t) if t.platform in others else t.platform for t in some)


@dataclass
class Matrix:
    """A project's platforms and Pythons, by its settings and perhaps cibuildwheel's."""

    settings: Settings
    variants: Sequence[str]
    pythons: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Those of each platform. An empty list stands for the one that suits best."""
    _config: Config | None = None
    _shell: MachineShell | None = None
    _left_out: dict[Target, list[Skipped]] = field(default_factory=dict)
    _hooks: list[str] = field(default_factory=list)
    _skipped: list[Skipped] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        settings: Settings,
        variants: Sequence[str],
        project: Project | None = None,
        folder: Path | None = None,
        *,
        runs_commands: bool = False,
    ) -> Matrix:
        """Choose the targets. cibuildwheel's settings are read only if `folder` is given."""
        matrix = cls(settings, variants)
        requires_python = project.requires_python if project else None
        targets = None
        if settings.cibuildwheel and project and folder:
            targets = matrix._read_cibuildwheel(project, folder)
            matrix._shell = MachineShell(folder) if runs_commands else None
        if settings.build:
            targets = _named_by_build(settings, variants, requires_python)
        if targets is None:
            matrix.pythons = dict.fromkeys(settings.targets, settings.pythons)
        for target in targets or ():
            earlier = matrix.pythons.get(target.platform, ())
            matrix.pythons[target.platform] = (*earlier, str(target.python))
        return matrix

    def _read_cibuildwheel(self, project: Project, folder: Path) -> list[Target] | None:
        what = "cibuildwheel's settings"
        if project.makes_programs:
            self._skipped.append(Skipped(what, "The project makes programs, and no wheel."))
            return None
        self._config = Config.read(folder, dict(os.environ))
        if not find_table(folder):
            reason = "The project has no [tool.cibuildwheel], so CIBW_* and its defaults were used."
            self._skipped.append(Skipped(what, reason))
        self._skipped += variables_only_in_ci(self._config)
        if self.settings.build:
            return None
        selection = Selection(self._config, self.settings, project.requires_python)
        self._skipped += selection.left_out()
        return selection.targets()

    def settings_of(self, target: Target, variant: str) -> Settings:
        """Return one job's settings."""
        settings = self.settings
        if self._config:
            own = replace(settings, given=settings.given | replaced_for(settings, target, variant))
            run = self._shell or run_nothing
            settings, left_out = with_cibuildwheel(own, self._config, target, run)
            self._left_out.setdefault(target, []).extend(left_out)
            hooks = (key for key in HOOKS if getattr(settings, key.replace("-", "_")))
            self._hooks += (key for key in hooks if key not in own.given)
        if variant.startswith("cu"):
            settings = replace(
                settings,
                environment={**settings.environment, **settings.cuda_environment},
                config_settings={**settings.config_settings, **settings.cuda_config_settings},
            )
        return settings_for(settings, target, variant)

    def no_jobs(self) -> Failure:
        """Make the error for patterns that leave nothing to build."""
        whose = "cibuildwheel's and Portwright's" if self._config else "The"
        message = f"{whose} `build` and `skip` leave no build that Portwright can make"
        given = [key for key in ("targets", "pythons") if key in self.settings.given]
        message += f", among the {join_words(given)} that were asked for." if given else "."
        return Failure("no-jobs", message, f"Change them, or --target and --python. {_NAMES_HINT}")

    def _unmatched_patterns(self) -> Iterator[Finding]:
        """Warn of each pattern that could select no job, whichever were asked for."""
        settings = self.settings
        lists: Mapping[str, Sequence[str]] = {
            "build": settings.build,
            "skip": settings.skip,
            "test-skip": settings.test_skip,
            "an override's select": [text for each in settings.overrides for text in each.select],
        }
        if not any(lists.values()):
            return
        targets = (Target(*each) for each in product(PLATFORMS, possible_pythons()))
        names = {name for target in targets for name in job_names(target)}
        for key, patterns in lists.items():
            for pattern in patterns:
                names_a_variant = any(word in pattern for word in _OF_A_VARIANT)
                if not (names_a_variant or matches([pattern], *names)):
                    message = f"In {key}, {pattern} matches no build that Portwright can make."
                    yield Finding("unmatched-pattern", "warning", message, _NAMES_HINT)

    def _commands_run_here(self) -> Iterator[Finding]:
        if self._shell and self._shell.commands:
            commands = join_words(f"`{command}`" for command in self._shell.commands)
            yield Finding(
                "runs-on-this-machine",
                "note",
                f"For cibuildwheel's environment, {commands} ran on this machine, before any hook.",
                "If the target would give another value, set that in Portwright's `environment`.",
            )
        if hooks := self._hooks:
            yield Finding(
                "runs-on-this-machine",
                "note",
                f"This machine's shell runs cibuildwheel's {join_words(hooks)}, with no container.",
                "Portwright's setting of the same name replaces a hook that would change too much.",
            )

    def report(self) -> Report:
        """Report what was left out of the jobs whose settings were asked for."""
        concerned: dict[Skipped, list[Target]] = {}
        for target, left_out in self._left_out.items():
            for each in dict.fromkeys(left_out):
                concerned.setdefault(each, []).append(target)
        every = list(self._left_out)
        of_jobs = (
            Skipped(each.what + _scope(targets, every), each.reason)
            for each, targets in concerned.items()
        )
        findings = (*self._unmatched_patterns(), *self._commands_run_here())
        shown = tuple(finding for finding in findings if finding.code not in self.settings.ignore)
        return Report(shown, skipped=(*self._skipped, *of_jobs))


def unread_table_notes(folder: Path, settings: Settings) -> tuple[Finding, ...]:
    """Point out a project's settings for cibuildwheel, unless the user has decided about them."""
    code = "cibuildwheel-not-read"
    if "cibuildwheel" in settings.given or code in settings.ignore:
        return ()
    try:
        found = find_table(folder)
    except Failure:  # a file that is not read can't stop the build
        return ()
    if not found or not found[1]:
        return ()
    message = f"{found[0]} has settings for cibuildwheel, which were not used."
    hint = "Pass --cibuildwheel to build and test by them. `cibuildwheel = false` ends this note."
    return (Finding(code, "note", message, hint),)
