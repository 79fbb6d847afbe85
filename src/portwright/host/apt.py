"""Downloading and unpacking Debian's packages without root, verified by apt's signed index."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from portwright.host.context import Context
from portwright.host.os_errors import disk_full
from portwright.host.process import Completed, capture, spawn
from portwright.model.events import Transfer

SUITE = "trixie"
"""Debian 13. It has gfortran for the Universal C Runtime, and a Wine that runs ARM64 CPython."""
_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


class AptError(Exception):
    """An apt operation failed. The arguments are the cause and apt's output."""


def has_apt() -> bool:
    """Return whether this machine has the programs that `Apt` needs."""
    return all(map(shutil.which, ("apt-get", "apt-cache", "dpkg-deb")))


def _untranslated() -> dict[str, str]:
    """Return the environment in which apt and dpkg write English, as their output is parsed.

    They translate even field names such as "Depends". The locale has to be plain C, because
    under C.UTF-8 gettext may still follow LANGUAGE.
    """
    return {**os.environ, "LC_ALL": "C"}


class Apt:
    """apt with the machine's keys and proxies, but lists and hooks of its own."""

    def __init__(self, folder: Path, sources: str | None = None, arch: str | None = None) -> None:
        """Set apt up in `folder`. By default it uses the machine's sources and architecture."""
        self.folder = folder
        for name in ("lists/partial", "cache/archives/partial"):
            (folder / name).mkdir(parents=True)
        settings = (
            f'Dir::State::Lists "{folder}/lists"; Dir::Cache "{folder}/cache";\n'
            'Debug::NoLocking "true"; APT::Sandbox::User "root"; Acquire::Languages "none";\n'
            'Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";\n'
            "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
            "#clear APT::Update::Post-Invoke-Success;\n"
        )
        if sources:
            (folder / "sources.list").write_text(sources, encoding="utf-8")
            settings += (
                f'Dir::Etc::SourceList "{folder}/sources.list";\n'
                'Dir::Etc::SourceParts "/dev/null";\n'
                f'Dir::State::status "/dev/null"; APT::Architecture "{arch}";\n'
                f'#clear APT::Architectures;\nAPT::Architectures {{ "{arch}"; }};\n'
            )
        (folder / "apt.conf").write_bytes(os.fsencode(settings))

    def _command(self, program: str, *args: str) -> list[str]:
        return [program, "-c", str(self.folder / "apt.conf"), *args]

    def run(self, program: str, *args: str) -> Completed:
        """Run apt-get or apt-cache with these settings, and capture its output."""
        command = self._command(program, *args)
        return self._checked(capture(command, cwd=self.folder, env=_untranslated()))

    def _checked(self, result: Completed) -> Completed:
        if "No space left on device" in result.text:
            raise disk_full(self.folder)
        return result

    def dependencies_of(self, packages: Sequence[str], *, recurse: bool = False) -> set[str]:
        """Name the packages that these depend on."""
        options = ["--important", "--recurse"] if recurse else ["--important"]
        listed = self.run("apt-cache", "depends", *options, *packages).text
        return set(re.findall(r"^ +Depends: (\S+)", listed, re.MULTILINE))

    def libraries_of(self, packages: Sequence[str], *, recurse: bool = False) -> set[str]:
        """Name the library packages that these depend on."""
        names = self.dependencies_of(packages, recurse=recurse)
        return {name for name in names if name.startswith(("lib", "zlib"))}

    def unpack(self, context: Context, name: str, packages: Sequence[str], root: Path) -> None:
        """Download packages and extract them into `root`. `name` labels the progress bar."""
        shown = self.run("apt-cache", "show", "--no-all-versions", *packages).text
        size = sum(map(int, re.findall(r"^Size: (\d+)", shown, re.MULTILINE)))
        download = self._command("apt-get", "-q", "download", *packages)
        with spawn(download, cwd=self.folder, env=_untranslated()) as process:
            while True:
                try:
                    output = process.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired:
                    done = sum(path.stat().st_size for path in self.folder.glob("*.deb"))
                    context.progress(Transfer(name, min(done, size), size))
        context.progress(Transfer(name, size, size, finished=True))
        result = self._checked(Completed(process.returncode, *output))
        if result.code:
            raise AptError("apt could not download it", result.text)
        for package in self.folder.glob("*.deb"):
            result = capture(["dpkg-deb", "-x", package, root], env=_untranslated())
            if self._checked(result).code:
                raise AptError(f"{package.name} could not be unpacked", result.text)


def _debian_mirror(folder: Path) -> str:
    """Return the URL of the Debian mirror that this machine's apt uses."""
    apt = Apt(folder)
    update = apt.run("apt-get", "update")
    listed = apt.run("apt-get", "indextargets", "--format", "$(LABEL) $(REPO_URI)").text
    mirror = re.search(r"(?m)^Debian (\S+)$", listed)
    if not mirror:
        raise AptError("none of apt's sources is Debian's", update.text)
    return mirror[1]


def is_debian() -> bool:
    """Return whether this machine has apt, and the keys of Debian's archive."""
    return has_apt() and _KEYS.is_file()


def _open_suite(folder: Path, mirror: str, suite: str, arch: str, kinds: Sequence[str]) -> Apt:
    """Read a release's index, for `kinds` of deb and deb-src."""
    sources = "".join(f"{kind} [signed-by={_KEYS}] {mirror} {suite} main\n" for kind in kinds)
    apt = Apt(folder / suite, sources, arch)
    update = apt.run("apt-get", "update")
    if update.code:
        raise AptError(f"the index of Debian {suite} can't be read", update.text)
    return apt


def open_debian(folder: Path, arch: str) -> Apt:
    """Set apt up in a new folder for Debian SUITE's packages and sources, from the same mirror."""
    return _open_suite(folder, _debian_mirror(folder / "own"), SUITE, arch, ("deb", "deb-src"))


class DebianSources:
    """Downloads the makers' own archives of Debian's source packages, from any of its releases."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mirror = ""
        self._by_suite: dict[str, Apt] = {}

    def _apt(self, suite: str) -> Apt:
        if suite not in self._by_suite:
            self._mirror = self._mirror or _debian_mirror(self._folder / "own")
            apt = _open_suite(self._folder, self._mirror, suite, "amd64", ("deb-src",))
            self._by_suite[suite] = apt
        return self._by_suite[suite]

    def download(self, suite: str, package: str) -> Path:
        """Return a package's archive, without Debian's changes."""
        apt = self._apt(suite)
        options = ("--download-only", "--tar-only", "--only-source", package)
        result = apt.run("apt-get", "source", *options)
        if result.code:
            raise AptError("apt could not download it", result.text)
        return next(f for f in apt.folder.glob(f"{package}_*.orig.tar.*") if f.suffix != ".asc")
