"""`audit`: check whether packages and binaries will load on a clean machine."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.audit.checks import run_checks
from portwright.audit.package import AuditedPackage
from portwright.audit.providers import FindProviders
from portwright.audit.reader import ARCHIVE_NAME, read_package
from portwright.audit.tree import dependency_trees
from portwright.formats.wheel import Wheel
from portwright.formats.x86 import can_decode
from portwright.host.os_errors import file_errors
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.model.events import Progress, Step, ignore_progress
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped
from portwright.model.settings import Settings
from portwright.model.target import Target
from portwright.model.wording import truncated_list
from portwright.workflows.shared.codes import validate_codes
from portwright.workflows.shared.context import Access, StrPath, open_context
from portwright.workflows.shared.wheel_settings import settings_for_wheel


def provider_search(access: Access | None, progress: Progress | None) -> FindProviders:
    """Return a function that looks for libraries in the wheels that a wheel requires.

    It searches the index and the wheel's own folder. Nothing is opened until it is called.
    """

    def find(wheel: Wheel, target: Target, wanted: Collection[str]) -> Mapping[str, str]:
        # These are slow to import, and most audits never need them.
        from portwright.index.client import Index
        from portwright.index.dependency_libraries import find_dependency_libraries

        with open_context(access, progress, builds=False) as context:
            context.step(
                f"Looking for {truncated_list(sorted(wanted))} in the wheels that it requires"
            )
            return find_dependency_libraries(
                Index(context, wheel.path.parent), wheel.requires, target, wanted
            )

    return find


def load_audit_settings(
    options: Mapping[str, object] | None, config: StrPath | None
) -> SettingsStack:
    """Read and validate the settings in `config`, or else in the current folder's own file."""
    with file_errors(Path(config or ".")):
        file = SettingsFile.read(Path(config)) if config else SettingsFile.find(Path.cwd())
    stack = SettingsStack(options, file)
    validate_codes(stack.resolve())
    return stack


@dataclass
class _AuditRun:
    """Collects the results of auditing several paths."""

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

    def _settings(self, package: AuditedPackage) -> Settings:
        wheel = package.wheel
        return settings_for_wheel(self.stack.resolve(wheel.name if wheel else ""), wheel)

    def _inner(self, package: AuditedPackage) -> Iterator[Path]:
        """Yield the packages inside a folder, to audit too. A zip file deeper in is likely data."""
        unopened = []
        for name in filter(ARCHIVE_NAME.search, package.names):
            is_package = name.lower().endswith((".whl", ".conda"))
            if package.kind == "folder" and (is_package or "/" not in name):
                yield package.path / name
            else:
                unopened.append(name)
        if unopened:
            self.skipped.append(
                Skipped(truncated_list(unopened), "Archives inside were not opened.")
            )

    def audit(self, path: Path) -> None:
        """Audit one path. A path that can't be read is recorded, and doesn't stop the others."""
        self.progress(Step(f"Auditing {path}"))
        try:
            with file_errors(path):
                package = read_package(path, cpu=self.cpu)
                result = run_checks(package, self._settings(package), self.find, cpu=self.cpu)
        except Failure as failure:
            self.findings.append(replace(failure.finding, subject=str(path)))
            self.status = failure.exit_code
            return
        results = result.results
        inner = list(self._inner(package))
        self.findings += results.findings
        self.skipped += results.skipped
        if package.files or results.findings or not inner:
            self.artifacts.append(Artifact(path))
            named = {"subject": str(path), "kind": package.kind}
            self.needs.append({**named, **results.needs, "summary": results.summary})
            if self.trees is not None:
                self.trees.append({**named, "roots": dependency_trees(result.simulation.graphs)})
        for inner_path in inner:
            self.audit(inner_path)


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

    The report's `details` have `needs`, and with `tree` also `trees`: one entry for each package.
    """
    stack = load_audit_settings(settings, config)
    find = provider_search(access, progress)
    run = _AuditRun(stack, find, progress or ignore_progress, cpu and can_decode())
    run.trees = [] if tree else None
    if cpu and not run.cpu:
        reason = "That requires the iced-x86 package. Install it into Portwright's environment."
        run.skipped.append(Skipped("Decoding instructions", reason))
    if "" in paths:
        raise Failure("missing-file", "An empty path was given.", "Check the shell's variables.")
    for path in dict.fromkeys(map(Path, paths)):
        run.audit(path)
    details: dict[str, object] = {"needs": run.needs}
    if tree:
        details["trees"] = run.trees
    skipped = tuple(dict.fromkeys(run.skipped))
    return Report(tuple(run.findings), tuple(run.artifacts), skipped, details, run.status)
