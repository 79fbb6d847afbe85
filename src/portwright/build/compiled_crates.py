"""Keeping Cargo's target folder from one build of a project to the next.

Cargo decides what is up to date by paths and by file times. So such builds get the same private
folder each time, and each source file gets back its earlier time if its contents are the same.
What Cargo can't see, such as a library or a variable that a build script reads, is in a key.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.build.inputs import Inputs, content_hash
from portwright.build.outputs import folders_with_libraries
from portwright.build.project import Project
from portwright.host.context import Context
from portwright.host.folders import remove_tree
from portwright.host.hashes import digest, sha256_of
from portwright.host.textfile import read_toml
from portwright.model.findings import Failure
from portwright.model.job import Job
from portwright.model.settings import Settings

WORKAROUND = "compiled-crates"
_FORMAT = 1
_KIND = "compiled"
_RECORD = "portwright.json"
_NOT_FOR_CARGO = ("test_requires", "test_command", "before_test", "ignore", "timeout", "keep_going")
# A crate outside the project is not copied, and so its files keep whatever times they have.
_ABSOLUTE_PATH = re.compile(rb"""\bpath\s*=\s*["']/""")


def builds_with_cargo(job: Job, project: Project) -> bool:
    """Return whether a build is known to run Cargo, and to let it choose its target folder."""
    has_plugin = any(re.match(r"(?i)setuptools[-_.]rust", r) for r in project.build_requires)
    is_known = project.backend in ("cargo", "maturin") or has_plugin
    return is_known and WORKAROUND not in job.settings.disable_workarounds


def lasting_name(job: Job) -> str:
    """Name both a job's private folder and its entry in the cache."""
    settings = job.settings
    kind = (settings.profile, settings.debug, settings.sanitize, settings.abi)
    return f"cargo-{digest(str(job), job.project, repr(kind))}"


def _source_files(tree: Path) -> Iterator[Path]:
    """Yield the files, and the links to folders."""
    for folder, children, names in os.walk(tree):
        children[:] = [name for name in children if name not in (".git", "__pycache__")]
        yield from filter(Path.is_file, (Path(folder, name) for name in names))
        yield from filter(Path.is_symlink, (Path(folder, name) for name in children))


def _hash_of(file: Path) -> str:
    return f"link {file.readlink()}" if file.is_dir() else sha256_of(file)


def own_crates(files: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    """Yield the name of each crate in the source, and where any build script of it would be."""
    for manifest in (file for file in files if file.name == "Cargo.toml"):
        with suppress(Failure, KeyError, TypeError):  # Cargo can't build it either
            package = read_toml(manifest)["package"]
            script = package.get("build") if isinstance(package, dict) else None
            name = script if isinstance(script, str) else "build.rs"
            yield str(package["name"]), manifest.parent / name


@dataclass
class CompiledCrates:
    """The target folder of one build, which is in the cache while no build has it."""

    context: Context
    job: Job
    tree: Path
    folder: Path
    _key: str = ""
    _files: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The hash and the time of each source file, as Cargo was to see them."""

    @property
    def _entry(self) -> Path:
        return self.context.cache.path(_KIND, lasting_name(self.job))

    def _make_key(self, hashes: Mapping[str, str], supplies: Sequence[str]) -> str:
        unused = {name: getattr(Settings, name) for name in _NOT_FOR_CARGO}
        job = replace(self.job, settings=replace(self.job.settings, **unused))
        inputs = replace(Inputs.of(self.tree), sha256="")
        # Cargo takes a vendored crate never to change.
        checksums = (name for name in hashes if name.endswith("/.cargo-checksum.json"))
        vendored = tuple(name.rpartition("/")[0] + "/" for name in checksums)
        fixed = sorted(f"{name} {sha}" for name, sha in hashes.items() if name.startswith(vendored))
        cargo_home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
        folders = (
            cargo_home,
            *(folder / ".cargo" for folder in (self.tree / job.project / "_").parents),
        )
        configs = [content_hash(f / name) for f in folders for name in ("config", "config.toml")]
        own = (str(_FORMAT), str(self.folder), repr(job.found), inputs.key(job))
        return digest(*own, *fixed, *configs, *supplies)

    def _take_entry(self) -> dict[str, list[object]] | None:
        """Move the entry into place if it fits this build, and return its list of files."""
        entry = self._entry
        try:
            record = json.loads((entry / _RECORD).read_bytes())
            # --rebuild gives a build a namespace of its own.
            if record["key"] == self._key and not self.context.compile_namespace:
                entry.rename(self.folder)
                (self.folder / _RECORD).unlink()
                return dict(record["files"])
        except (OSError, ValueError, KeyError, TypeError):
            remove_tree(self.folder)
        return None

    def _set_times(self, hashes: Mapping[str, str], earlier: Mapping[str, list[object]]) -> None:
        """Make Cargo see as changed all that is, and all that may depend on it unseen."""
        same = {name for name, (sha, _) in earlier.items() if hashes.get(name) == sha}
        changed = (hashes.keys() | earlier.keys()) - same
        crates = list(own_crates([self.tree / name for name in hashes]))
        # A build script may write into the source, or read git's history.
        renewed = {os.path.relpath(script, self.tree) for _, script in crates} | changed
        if any(not name.endswith((".rs", "Cargo.lock")) for name in changed):
            # A macro or a build script may read any such file, and not say so.
            renewed |= {name for name in hashes if name.endswith(".rs")}
            for name, _ in crates:
                self._remove_script_output(name)
        for name in same:
            before = int(str(earlier[name][1]))
            os.utime(self.tree / name, ns=(before, before))
        now = time.time_ns()
        for name in renewed & hashes.keys():  # last, since a link shares its target's time
            if name.endswith(".rs"):
                os.utime(self.tree / name, ns=(now, now))
        has_lock = any(name.endswith("Cargo.lock") for name in hashes)
        if not has_lock or any(not name.endswith(".rs") for name in changed):
            self._remove_outputs_with_libraries()

    def _script_outputs(self) -> list[Path]:
        """List the folders of build scripts, for this machine and for the target."""
        return [*self.folder.glob("*/build/*"), *self.folder.glob("*/*/build/*")]

    def _remove_outputs_with_libraries(self) -> None:
        """Keep a shared library of a crate's other version or features from being bundled."""
        for folder in self._script_outputs():
            if folders_with_libraries(folder):
                remove_tree(folder)

    def _remove_script_output(self, crate: str) -> None:
        own = re.compile(rf"{re.escape(crate)}-[\da-f]{{16}}")
        for folder in self._script_outputs():
            if own.fullmatch(folder.name):
                remove_tree(folder)

    def _remove_linked(self) -> None:
        """Have the programs and libraries linked again, for their symbols and licence notices."""
        for profile in self.folder.glob(f"{self.job.target.spec.rust_triple}/*/"):
            for file in (*profile.glob("*"), *profile.glob("deps/*")):
                if file.suffix in ("", ".exe", ".dll", ".so") and file.is_file():
                    file.unlink()

    def restore(self, supplies: Sequence[str]) -> None:
        """Bring back what the last such build compiled, just before Cargo runs.

        `supplies` describe the build's libraries, tools and Python packages.
        """
        files = list(_source_files(self.tree))
        manifests = (file for file in files if file.name == "Cargo.toml")
        if any(_ABSOLUTE_PATH.search(file.read_bytes()) for file in manifests):
            return
        hashes = {file.relative_to(self.tree).as_posix(): _hash_of(file) for file in files}
        self._key = self._make_key(hashes, supplies)
        if not self.folder.exists() and (earlier := self._take_entry()):
            self._set_times(hashes, earlier)
            self._remove_linked()
        self._files = {n: (sha, (self.tree / n).stat().st_mtime_ns) for n, sha in hashes.items()}

    def save(self) -> None:
        """Put the target folder into the cache. Nothing may be writing to it."""
        if not self._key or not self.folder.is_dir():
            return
        files = {}
        for name, (sha, modified) in self._files.items():
            file = self.tree / name
            is_as_it_was = file.exists() and file.stat().st_mtime_ns == modified
            files[name] = (sha if is_as_it_was else "", modified)
        with suppress(OSError):  # the next build only takes longer
            (self.folder / _RECORD).write_text(json.dumps({"key": self._key, "files": files}))
            remove_tree(self._entry)
            self.folder.rename(self._entry)
            self.context.cache.has_grown = True
