"""`publish`: audit built files, add them to a site, and upload them to a package index."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from portwright.audit.checks import run_checks
from portwright.audit.reader import read_package
from portwright.build.record_checks import check_build_records, why_not_for_release
from portwright.formats.wheel import Wheel
from portwright.host.context import Context
from portwright.host.os_errors import file_errors
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.model.events import Progress
from portwright.model.findings import (
    Artifact,
    Failure,
    Finding,
    Report,
    Skipped,
    has_errors,
    no_such,
)
from portwright.model.wording import truncated_list
from portwright.publish.conda_package import conda_dependencies, conda_path, write_conda_package
from portwright.publish.coverage import check_coverage
from portwright.publish.describe import describe_archive, describe_wheel, is_publishable
from portwright.publish.file_store import FileStore
from portwright.publish.hosts import (
    WebHost,
    check_file_limits,
    check_serves_files,
    check_site_limits,
    host_named,
)
from portwright.publish.site import SiteUpdate, open_site
from portwright.publish.site_record import PublishedFile, SiteRecord
from portwright.publish.torch_choices import build_of, choice_of
from portwright.publish.upload import upload_command, upload_file, why_not_uploaded
from portwright.publish.variant_wheels import variant_path, write_variant_wheel
from portwright.workflows.audit import load_audit_settings, provider_search
from portwright.workflows.shared.context import Access, StrPath, open_context
from portwright.workflows.shared.wheel_settings import settings_for_wheel

# The address is shown in shell commands on the front page, so it may have no login or query.
_SITE_URL = re.compile(r"(https?://(?=\w)|file://)[\w.~:/%+-]*", re.ASCII)
_FILES_URL = re.compile(
    r"(https?://[\w.:-]+|file://)(/[\w.~:/%+@-]*)?", re.ASCII
)  # a tag may have @


@dataclass(frozen=True)
class _InputFile:
    """A file to publish, and what the site would record for it."""

    path: Path
    entry: PublishedFile
    wheel: Wheel | None


@dataclass(frozen=True, kw_only=True)
class _SiteOptions:
    """The arguments of `publish_site` that say how to change the site."""

    url: str | None
    host: WebHost | None
    store: FileStore | None
    store_url: str | None
    conda: bool
    variant_wheels: bool
    yank: Sequence[str]
    unyank: Sequence[str]
    yank_reason: str


@dataclass
class _Publisher:
    """The steps of one `publish`, and what they have reported so far."""

    context: Context
    stack: SettingsStack
    access: Access | None
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return has_errors(self.findings)

    def _add_unless_ignored(self, findings: Iterable[Finding]) -> None:
        ignored = self.stack.resolve().ignore
        self.findings += (finding for finding in findings if finding.code not in ignored)

    def _list_files(self, places: Sequence[Path]) -> Iterator[Path]:
        for place in places:
            if not place.exists():
                raise no_such("folder or file", place)
            files = sorted(place.glob("[!.]*")) if place.is_dir() else [place]
            for file in files:
                if reason := why_not_for_release(file):
                    self.skipped.append(Skipped(str(file), reason))
                elif file.is_file() and is_publishable(file):
                    yield file
                else:
                    self.skipped.append(Skipped(str(file), "It is not a wheel, sdist or archive."))

    def audit_inputs(self, places: Sequence[Path]) -> Iterator[_InputFile]:
        """Audit and describe each file in some files and folders."""
        find = provider_search(self.access, self.context.progress)
        for file in self._list_files(places):
            self.context.step(f"Auditing {file}")
            subject = read_package(file)
            wheel = subject.wheel
            settings = settings_for_wheel(self.stack.resolve(wheel.name if wheel else ""), wheel)
            audit = run_checks(subject, settings, find)
            self.findings += audit.errors
            needs = audit.results.needs
            entry = describe_wheel(wheel, needs) if wheel else describe_archive(file, needs)
            if entry:
                yield _InputFile(file, entry, wheel)
            else:
                reason = "Its name is not that of an sdist or an archive of programs."
                self.skipped.append(Skipped(str(file), reason))

    def check_records(self, inputs: Sequence[_InputFile]) -> None:
        """Report the files whose build records show a failed test, or none."""
        built = [file.path for file in inputs if file.wheel or file.entry.kind == "programs"]
        self._add_unless_ignored(check_build_records(built))

    def update_site(
        self, folder: Path, inputs: Sequence[_InputFile], options: _SiteOptions
    ) -> None:
        """Add the files to the site and apply the options, or change nothing if one is rejected."""
        with open_site(folder, options.store, options.store_url) as site:
            for file in inputs:
                self._add_file(site, file)
            if not self.failed:
                self._add_derived_files(site, inputs, options)
            _set_yanked(site.record, options.yank, options.yank_reason)
            _set_yanked(site.record, options.unyank, None)
            if self.failed:
                return
            if options.url:
                site.record.url = options.url.rstrip("/")
            site.commit()
            self.artifacts += (Artifact(site.location(entry)) for entry in site.added)
            self.skipped += site.skipped
            releases = {(file.entry.project, file.entry.release) for file in inputs}
            self._add_unless_ignored(check_coverage(site.record, releases))
            self._add_unless_ignored(check_site_limits(folder, site.record.url, options.host))
            if url := options.store_url:
                self._add_unless_ignored(check_file_limits(url, site.record.sizes_under(url)))

    def _add_file(self, site: SiteUpdate, file: _InputFile) -> None:
        known = site.find(file.entry.path)
        if known and known.sha256 != file.entry.sha256:
            message = f"The site already has {known.filename}, with different contents."
            hint = "Users' lock files have its hash. Bump the version, and --yank the old one."
            self.findings.append(Finding("already-published", "error", message, hint))
        else:
            site.add(file.entry, file.path, file.wheel.raw_metadata if file.wheel else None)

    def _add_derived_files(
        self, site: SiteUpdate, inputs: Sequence[_InputFile], options: _SiteOptions
    ) -> None:
        """Add the conda packages and variant wheels that are made from the wheels."""
        for file in inputs:
            entry = site.find(file.entry.path) or file.entry  # the site's may have been yanked
            if file.wheel and options.conda:
                self._add_conda_package(site, file.wheel, entry)
            if file.wheel and options.variant_wheels:
                self._add_variant_wheel(site, file.wheel, entry)

    def _add_conda_package(self, site: SiteUpdate, wheel: Wheel, entry: PublishedFile) -> None:
        names = self.stack.resolve(wheel.name).conda_names
        path = conda_path(entry)
        if not path:
            reason = "It is not for CPython on Windows, glibc or one processor of macOS."
            if build_of(entry) and not choice_of(entry):
                reason = "Its label doesn't show which release of torch it needs."
            self.skipped.append(Skipped(f"A conda package of {wheel.path.name}", reason))
            return
        known = site.find(path)
        if known and known.conda:
            # Clients read dependencies from the channel's index, so the package needn't change.
            known.conda["depends"] = conda_dependencies(wheel, entry, names)
            return
        self.context.step(f"Creating {path}")
        with self.context.cache.scratch() as scratch:
            package_entry, package = write_conda_package(wheel, entry, names, scratch)
            site.add(package_entry, package)

    def _add_variant_wheel(self, site: SiteUpdate, wheel: Wheel, entry: PublishedFile) -> None:
        if not re.fullmatch(r"cu\d+", entry.variant):
            return
        if build_of(entry):
            reason = "It would lose its torch label, and installers would take it for any torch."
            self.skipped.append(Skipped(f"A variant wheel of {wheel.path.name}", reason))
        elif not site.find(variant_path(entry)):
            with self.context.cache.scratch() as scratch:
                copy_entry, copy, metadata = write_variant_wheel(wheel, entry, scratch)
                site.add(copy_entry, copy, metadata)

    def gather_for_index(self, inputs: Sequence[_InputFile], store: FileStore) -> None:
        """Choose the files that an index accepts, for a folder that another tool uploads whole."""
        for file in inputs:
            if reason := why_not_uploaded(file.entry):
                self.skipped.append(Skipped(f"Copying {file.path.name} to {store.folder}", reason))
            else:
                store.add(file.path.name, file.path)
        present = (path.name for path in store.folder.glob("[!.]*"))
        if others := sorted(name for name in present if name not in store.files):
            message = f"{store.folder} has other files, which would be uploaded too: "
            hint = "Give --upload-dir a new or empty folder."
            raise Failure("usage", f"{message}{truncated_list(others)}.", hint)

    def upload(self, inputs: Sequence[_InputFile], command: list[str]) -> Iterator[str]:
        """Upload the files that an index accepts, and yield their names. Stop at an error."""
        index = Index(self.context)
        # Wheels go first. Otherwise, for a moment, a stub sdist would be the release's only file.
        for file in sorted(inputs, key=lambda file: not file.wheel):
            name = file.path.name
            reason = why_not_uploaded(file.entry)
            if not reason and _is_on_index(index, file.entry):
                reason = f"{index} already has it."
            if reason:
                self.skipped.append(Skipped(f"Uploading {name}", reason))
                continue
            self.context.step(f"Uploading {name}")
            if error := upload_file(command, file.path):
                self.findings.append(error)
                return
            yield name


def _is_on_index(index: Index, entry: PublishedFile) -> bool:
    """Return whether a server lists the same file. A local --find-links folder doesn't count."""
    return any(
        file.link.url.startswith("http")
        and (file.filename, file.sha256) == (entry.filename, entry.sha256)
        for file in index.files(entry.project)
    )


def _set_yanked(record: SiteRecord, releases: Sequence[str], reason: str | None) -> None:
    """Yank the files that match each NAME==VERSION, or unyank them if `reason` is None."""
    for text in releases:
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            message = f"{text!r} does not name a release."
            raise Failure("bad-requirement", message, "Write NAME==1.0.") from error
        project = canonicalize_name(requirement.name)
        matching = [
            entry
            for entry in record.entries
            if entry.project == project
            and requirement.specifier.contains(entry.version, prereleases=True)
        ]
        if not matching or not requirement.specifier:  # a bare name would yank every release
            hint = "Write NAME==1.0 for every build of a release, or NAME==1.0+cu129 for one."
            raise Failure("no-such-release", f"The site has no release {text}.", hint)
        for entry in matching:
            entry.yanked = reason


def _check_file_options(
    files_to: StrPath | None, files_url: str | None, upload_dir: StrPath | None
) -> None:
    if bool(files_to) != bool(files_url) or "://" in str(files_to):
        hint = "Give --files-to a folder, and --files-url the address that will serve its files."
        raise Failure("usage", "Files outside the site need both a folder and a URL.", hint)
    if files_url and not _FILES_URL.fullmatch(files_url):
        hint = "Write it as https://HOST/PATH, with no login or query."
        raise Failure("bad-address", "--files-url is not a plain URL.", hint)
    if files_url:
        check_serves_files(files_url)
    if files_to and upload_dir and Path(files_to).absolute() == Path(upload_dir).absolute():
        message = "--files-to gets files that an index rejects, so it can't be --upload-dir too."
        raise Failure("usage", message, "Give each its own folder.")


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
    upload_dir: StrPath | None = None,
    files_to: StrPath | None = None,
    files_url: str | None = None,
    host: str | None = None,
    settings: Mapping[str, object] | None = None,
    config: StrPath | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Add wheels, sdists and archives of programs, or folders of them, to the site in `to`.

    If any file is rejected, nothing is published. The report's artifacts are the site's new files,
    and its `details` have the key `published`.
    """
    is_for_index = upload or upload_dir
    if not to and (not is_for_index or conda or variant_wheels or yank or unyank or files_to):
        raise Failure("usage", "No site was given.", "Pass the site's folder with --to.")
    if not places and (conda or variant_wheels or is_for_index or files_to):
        hint = "Give a folder of wheels. Published ones are in the site's files/NAME."
        raise Failure("usage", "No wheels were given.", hint)
    if "://" in str(to or ""):
        hint = "Give it a folder, and pass the URL with --url or --repository-url."
        raise Failure("usage", "--to is a URL, but a site is written to a folder.", hint)
    if url and not _SITE_URL.fullmatch(url):
        raise Failure("bad-address", "--url is not a plain URL.", "Write it as https://HOST/PATH.")
    _check_file_options(files_to, files_url, upload_dir)
    for_index = FileStore(Path(upload_dir)) if upload_dir else None
    options = _SiteOptions(
        url=url,
        host=host_named(host) if host else None,
        store=FileStore(Path(files_to)) if files_to else None,
        store_url=files_url.rstrip("/") if files_url else None,
        conda=conda,
        variant_wheels=variant_wheels,
        yank=yank,
        unyank=unyank,
        yank_reason=reason,
    )
    command = upload_command(repository_url) if upload else None
    stack = load_audit_settings(settings, config)
    with open_context(access, progress, builds=False) as context, file_errors(Path(to or ".")):
        publisher = _Publisher(context, stack, access)
        if repository_url and not upload:
            publisher.skipped.append(Skipped("Uploading", "--repository-url needs --upload."))
        inputs = list(publisher.audit_inputs([Path(place) for place in places]))
        # With no places, an existing site can still be changed, as by --yank or --url.
        changes_existing_site = not places and to and SiteRecord.read(Path(to)).entries
        if not inputs and not changes_existing_site:
            raise Failure(
                "missing-file",
                "There is nothing to publish.",
                "Give a folder of wheels.",
                excerpt="\n".join(f"{s.what}: {s.reason}" for s in publisher.skipped[:8]) or None,
            )
        publisher.check_records(inputs)
        if for_index and not publisher.failed:
            publisher.gather_for_index(inputs, for_index)
        if to and not publisher.failed:
            publisher.update_site(Path(to), inputs, options)
        if publisher.failed:
            stopped = Skipped("Publishing", "A file was rejected, so nothing was changed.")
            return Report(tuple(publisher.findings), skipped=(*publisher.skipped, stopped))
        if for_index:
            for_index.write()
        uploaded = list(publisher.upload(inputs, command)) if command else []
    published = {
        "site": str(to) if to else None,
        "added": len(publisher.artifacts),
        "uploaded": uploaded,
        "files": options.store.describe() if options.store else None,
        "for_index": for_index.describe() if for_index else None,
    }
    return Report(
        findings=tuple(publisher.findings),
        artifacts=tuple(publisher.artifacts),
        skipped=tuple(publisher.skipped),
        details={"published": published},
    )
