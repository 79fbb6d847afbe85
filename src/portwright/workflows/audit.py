"""`audit`: whether packages and binaries will load on a clean machine."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.audit.examine import examine
from portwright.audit.intake import ARCHIVE_NAME, read_subject
from portwright.audit.subject import Subject
from portwright.audit.suppliers import FindProviders
from portwright.audit.tree import trees
from portwright.formats.wheel import Wheel
from portwright.formats.x86 import can_decode
from portwright.host.context import file_errors
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.model.events import Progress, Step, unwatched
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped
from portwright.model.settings import Settings
from portwright.model.target import Target
from portwright.model.wording import listing
from portwright.workflows.steps.access import Access, StrPath, open_context
from portwright.workflows.steps.codes import with_known_codes


def provider_search(access: Access | None, progress: Progress | None) -> FindProviders:
    """Looks on the index and in the wheel's own folder. Nothing is opened until it is asked."""

    def find(wheel: Wheel, target: Target, wanted: Collection[str]) -> Mapping[str, str]:
        from portwright.index.client import Index
        from portwright.index.providers import find_providers

        with open_context(access, progress, builds=False) as context:
            context.step(f"Looking for {listing(sorted(wanted))} in the wheels that it requires")
            return find_providers(Index(context, wheel.path.parent), wheel.requires, target, wanted)

    return find


def caller_settings(options: Mapping[str, object] | None, config: StrPath | None) -> SettingsStack:
    """A project's own file counts here: what it audits from its folder is what it made."""
    with file_errors(Path(config or ".")):
        file = SettingsFile.read(Path(config)) if config else SettingsFile.find(Path.cwd())
    stack = SettingsStack(options, file)
    with_known_codes(stack.resolve())
    return stack


@dataclass
class _Run:
    stack: SettingsStack
    find: FindProviders
    progress: Progress
    cpu: bool
    findings: list[Finding] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    needs: list[dict[str, object]] = field(default_factory=list)
    trees: list[dict[str, object]] | None = None
    status: int = 0

    def _settings(self, subject: Subject) -> Settings:
        return self.stack.resolve(subject.wheel.name if subject.wheel else "")

    def _inner(self, subject: Subject) -> Iterator[Path]:
        """The packages in a folder are audited too. Deeper in, a zip file is likely data."""
        unopened = []
        for name in filter(ARCHIVE_NAME.search, subject.names):
            package = name.lower().endswith((".whl", ".conda"))
            if subject.kind == "folder" and (package or "/" not in name):
                yield subject.path / name
            else:
                unopened.append(name)
        if unopened:
            self.skipped.append(Skipped(listing(unopened), "Archives inside were not opened."))

    def audit(self, path: Path) -> None:
        self.progress(Step(f"Auditing {path}"))
        try:
            with file_errors(path):
                subject = read_subject(path, cpu=self.cpu)
                result = examine(subject, self._settings(subject), self.find, cpu=self.cpu)
        except Failure as failure:
            self.findings.append(replace(failure.finding, subject=str(path)))
            self.status = failure.exit_code
            return
        verdict, inner = result.verdict, list(self._inner(subject))
        self.findings += verdict.findings
        self.skipped += verdict.skipped
        if subject.files or verdict.findings or not inner:
            self.artifacts.append(Artifact(path))
            named = {"subject": str(path), "kind": subject.kind}
            self.needs.append({**named, **verdict.needs, "summary": verdict.summary})
            if self.trees is not None:
                self.trees.append({**named, "roots": trees(result.loading.graphs)})
        for package in inner:
            self.audit(package)


def audit_files(
    *paths: StrPath,
    cpu: bool = False,
    tree: bool = False,
    settings: Mapping[str, object] | None = None,
    config: StrPath | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Audit wheels, sdists, conda packages, archives, folders and binaries. None is run.

    The report's `details` have `needs`, and with `tree` also `trees`: one entry for each subject.
    """
    stack, find = caller_settings(settings, config), provider_search(access, progress)
    run = _Run(stack, find, progress or unwatched, cpu and can_decode())
    run.trees = [] if tree else None
    if cpu and not run.cpu:
        reason = "That takes the iced-x86 package. Install it into Portwright's environment."
        run.skipped.append(Skipped("Decoding instructions", reason))
    if "" in paths:
        raise Failure("missing-file", "An empty path was given.", "Check the shell's variables.")
    for path in dict.fromkeys(map(Path, paths)):
        run.audit(path)
    details: dict[str, object] = {"needs": run.needs, **({"trees": run.trees} if tree else {})}
    skipped = tuple(dict.fromkeys(run.skipped))
    return Report(tuple(run.findings), tuple(run.artifacts), skipped, details, run.status)
