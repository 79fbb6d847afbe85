"""`publish`: audit what was built, add it to a site, and hand it to a package index."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from portwright.audit.examine import examine
from portwright.audit.intake import read_subject
from portwright.formats.wheel import Wheel
from portwright.host.context import Context, file_errors
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.model.events import Progress
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped, no_such
from portwright.publish.conda import conda_path, depends_of, write_package
from portwright.publish.entries import archive_entry, is_publishable, wheel_entry
from portwright.publish.holes import find_holes
from portwright.publish.record import Entry, SiteRecord
from portwright.publish.site import Site, open_site
from portwright.publish.upload import upload, uploader, why_not_uploaded
from portwright.publish.variant_wheels import variant_path, write_variant_wheel
from portwright.workflows.audit import caller_settings, provider_search
from portwright.workflows.steps.access import Access, StrPath, open_context
from portwright.workflows.steps.publishable import judge_records

_ADDRESS = re.compile(r"(https?|file)://[\w.~:/%+-]*", re.ASCII)


@dataclass(frozen=True)
class _Item:
    file: Path
    entry: Entry
    wheel: Wheel | None


@dataclass
class _Run:
    context: Context
    stack: SettingsStack
    access: Access | None
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def _files(self, places: Sequence[Path]) -> Iterator[Path]:
        for place in places:
            if not place.exists():
                raise no_such("folder or file", place)
            for file in sorted(place.glob("[!.]*")) if place.is_dir() else [place]:
                if file.is_file() and is_publishable(file):
                    yield file
                else:
                    self.skipped.append(Skipped(str(file), "It is not a wheel, sdist or archive."))

    def examine(self, places: Sequence[Path]) -> Iterator[_Item]:
        find = provider_search(self.access, self.context.progress)
        for file in self._files(places):
            self.context.step(f"Auditing {file}")
            subject = read_subject(file)
            wheel = subject.wheel
            audit = examine(subject, self.stack.resolve(wheel.name if wheel else ""), find)
            self.findings += audit.errors
            needs = audit.verdict.needs
            if entry := wheel_entry(wheel, needs) if wheel else archive_entry(file, needs):
                yield _Item(file, entry, wheel)
            else:
                self.skipped.append(Skipped(str(file), "It is named as no sdist or programs are."))

    def check_records(self, items: Sequence[_Item]) -> None:
        built = [item.file for item in items if item.wheel or item.entry.kind == "programs"]
        ignored = self.stack.resolve().ignore
        self.findings += (f for f in judge_records(built) if f.code not in ignored)

    def add(self, site: Site, item: _Item) -> None:
        if (known := site.find(item.entry.path)) and known.sha256 != item.entry.sha256:
            message = f"The site has {known.filename} already, with other bytes."
            hint = "Users' lock files hold its hash. Raise the version, and --yank the old one."
            self.findings.append(Finding("already-published", "error", message, hint))
        else:
            site.add(item.entry, item.file, item.wheel.raw_metadata if item.wheel else None)

    def add_conda(self, site: Site, wheel: Wheel, entry: Entry) -> None:
        names = self.stack.resolve(wheel.name).conda_names
        if not (path := conda_path(entry)):
            reason = "It is not for CPython on Windows or glibc."
            self.skipped.append(Skipped(f"A conda package of {wheel.path.name}", reason))
        elif (known := site.find(path)) and known.conda:  # clients go by the channel's index
            known.conda["depends"] = depends_of(wheel, entry, names)
        else:
            self.context.step(f"Making {path}")
            with self.context.cache.scratch() as scratch:
                site.add(*write_package(wheel, entry, names, scratch))

    def add_variant_wheel(self, site: Site, wheel: Wheel, entry: Entry) -> None:
        if re.fullmatch(r"cu\d+", entry.variant) and not site.find(variant_path(entry)):
            with self.context.cache.scratch() as scratch:
                site.add(*write_variant_wheel(wheel, entry, scratch))

    def upload(self, items: Sequence[_Item], command: list[str]) -> Iterator[str]:
        """Wheels go first, or a stub would for a moment be all that there is."""
        index = Index(self.context)
        for item in sorted(items, key=lambda item: not item.wheel):
            name, reason = item.file.name, why_not_uploaded(item.entry)
            listed = () if reason else index.files(item.entry.project)
            remote = (f for f in listed if f.link.url.startswith("http"))
            if any((f.filename, f.sha256) == (name, item.entry.sha256) for f in remote):
                reason = f"{index} has it already."
            if reason:
                self.skipped.append(Skipped(f"Uploading {name}", reason))
                continue
            self.context.step(f"Uploading {name}")
            if fault := upload(command, item.file):
                self.findings.append(fault)
                return
            yield name


def _mark(record: SiteRecord, texts: Sequence[str], reason: str | None) -> None:
    for text in texts:
        try:
            wanted = Requirement(text)
        except InvalidRequirement as error:
            raise Failure(
                "bad-requirement", f"{text!r} names no release.", "Write NAME==1.0."
            ) from error
        own = (e for e in record.entries if e.project == canonicalize_name(wanted.name))
        chosen = [e for e in own if wanted.specifier and wanted.specifier.contains(e.version, True)]
        if not chosen:
            hint = "Write NAME==1.0 for every build of a release, or NAME==1.0+cu129 for one."
            raise Failure("no-such-release", f"The site has no release {text}.", hint)
        for entry in chosen:
            entry.yanked = reason


def publish_site(
    *places: StrPath,
    to: StrPath | None = None,
    url: str | None = None,
    conda: bool = False,
    variant_wheels: bool = False,
    yank: Sequence[str] = (),
    unyank: Sequence[str] = (),
    reason: str = "",
    upload: bool = False,
    repository_url: str | None = None,
    settings: Mapping[str, object] | None = None,
    config: StrPath | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Add wheels, sdists and archives of programs, or folders of them, to the site in `to`.

    If one is refused, nothing is published. The artifacts are the site's new files, and `details`
    has `published`.
    """
    if not to and (not upload or conda or variant_wheels or yank or unyank):
        raise Failure("usage", "No site was named.", "Give --to the site's folder.")
    if not places and (conda or variant_wheels or upload):
        hint = "Give a folder of wheels. Those that are published are in the site's files/NAME."
        raise Failure("usage", "No wheels were named.", hint)
    if "://" in str(to or ""):
        hint = "Give it a folder, and give the address to --url or --repository-url."
        raise Failure("usage", "--to is an address, but a site is written to a folder.", hint)
    if url and not _ADDRESS.fullmatch(url):
        raise Failure(
            "bad-address", "--url is not a plain address.", "Write it as https://HOST/PATH."
        )
    command, stack = upload and uploader(repository_url), caller_settings(settings, config)
    with open_context(access, progress, builds=False) as context, file_errors(Path(to or ".")):
        run = _Run(context, stack, access)
        items, uploaded = list(run.examine([*map(Path, places)])), list[str]()
        if not items and (places or not (to and SiteRecord.read(Path(to)).entries)):
            raise Failure(
                "missing-file", "There is nothing to publish.", "Give a folder of wheels."
            )
        run.check_records(items)
        if to and not run.failed:
            with open_site(Path(to)) as site:
                for item in items:
                    run.add(site, item)
                for item in () if run.failed else items:
                    entry = site.find(item.entry.path) or item.entry  # it may have been yanked
                    if item.wheel and conda:
                        run.add_conda(site, item.wheel, entry)
                    if item.wheel and variant_wheels:
                        run.add_variant_wheel(site, item.wheel, entry)
                _mark(site.record, yank, reason)
                _mark(site.record, unyank, None)
                site.record.url = url.rstrip("/") if url else site.record.url
                if not run.failed:
                    site.commit()
                    run.artifacts += (Artifact(site.folder / entry.path) for entry in site.added)
                    releases = {(item.entry.project, item.entry.release) for item in items}
                    ignored = stack.resolve().ignore
                    run.findings += (
                        f for f in find_holes(site.record, releases) if f.code not in ignored
                    )
        if run.failed:
            run.skipped.append(Skipped("Publishing", "A file was refused, so nothing was changed."))
            return Report(tuple(run.findings), (), tuple(run.skipped))
        if command:
            uploaded += run.upload(items, command)
    published = {"site": to and str(to), "added": len(run.artifacts), "uploaded": uploaded}
    return Report(
        tuple(run.findings), tuple(run.artifacts), tuple(run.skipped), {"published": published}
    )
