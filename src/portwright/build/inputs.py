"""Hash everything that may change what a job builds, to tell whether it needs building again."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from portwright.build.local_inputs import local_inputs, with_moved_inputs
from portwright.host.folders import files_through_links
from portwright.host.hashes import digest, sha256_of
from portwright.model.job import Job
from portwright.runners.base import inherited_variables
from portwright.toolchain.macos.install import check_sdk
from portwright.toolchain.msvc.sdk import find_sdk

# A build can read any variable, by a name that it computes or from a package that it imports. So
# all count but these, which tell one terminal, login or CI run from the next.
_SESSION_VARIABLE = re.compile(
    r"SHLVL|COLUMNS|LINES|COLORTERM|LS_COLORS|PS\d|HOSTNAME|STY|WINDOW(ID)?|GPG_TTY|MOTD_SHOWN"
    r"|(TERM|SSH|TMUX|DBUS|VSCODE|KITTY|ALACRITTY|KONSOLE|GNOME|WT|WSL|SUDO|SYSTEMD)(_.*)?"
    r"|XAUTHORITY|WAYLAND_DISPLAY|SESSION_MANAGER|INVOCATION_ID|JOURNAL_STREAM|PYTEST_.*"
    r"|(GITHUB|RUNNER|ACTIONS|CI|BUILDKITE|CIRCLE|JENKINS)_.*|BUILD_(ID|NUMBER|TAG|URL)|Image\w+"
)
_BUILD_FILE = re.compile(r".*\.(py|toml|cfg|cmake|rs|sh|mk)|CMakeLists\.txt|meson\.build|Makefile")
# Of .git, only these count: version plugins read them.
_GIT_REFS = re.compile(r"\.git/(HEAD|packed-refs|refs/(heads|tags)/.*)")


@cache
def portwright_hash() -> str:
    """Return a hash of Portwright's own files, including the pins of its tools."""
    contents: list[bytes] = []
    for folder, children, names in os.walk(Path(__file__).parents[1]):
        children[:] = sorted(set(children) - {"__pycache__"})
        contents += (Path(folder, name).read_bytes() for name in sorted(names))
    return digest(*contents)


def content_hash(path: Path) -> str:
    """Hash a file, or all that is in a folder. One that is missing has no hash."""
    if path.is_dir():
        files = (pair for pair in files_through_links(path) if ".git" not in pair[0].parts)
        return digest(*(f"{name} {sha256_of(file)}" for name, file in files))
    return sha256_of(path) if path.is_file() else ""


@dataclass(frozen=True)
class Inputs:
    """The hash of a source tree, and the environment variables that may affect its build."""

    sha256: str
    variables: Sequence[tuple[str, str]]

    @classmethod
    def of(cls, tree: Path) -> Inputs:
        """Hash a tree, and read this process's variables."""
        given = inherited_variables()
        total = hashlib.sha256()
        left_out = set(filter(_SESSION_VARIABLE.fullmatch, given))
        for file in sorted(Path(f, name) for f, _, names in os.walk(tree) for name in names):
            name = file.relative_to(tree).as_posix()
            if "/.git/" in f"/{name}" and not _GIT_REFS.search(name):
                continue
            content = str(file.readlink()) if file.is_symlink() else sha256_of(file)
            total.update(os.fsencode(f"{name}\0{content}\0{os.access(file, os.X_OK)}\0"))
            if _BUILD_FILE.fullmatch(file.name) and file.is_file():
                # A session variable does count if the project names it, as for a version number.
                text = file.read_bytes()
                left_out = {variable for variable in left_out if os.fsencode(variable) not in text}
        variables = sorted((name, value) for name, value in given.items() if name not in left_out)
        return cls(total.hexdigest(), variables)

    def key(self, job: Job) -> str:
        """Return a key that changes with anything that may change a job's result."""
        # Other jobs that were asked for don't affect this one, and patches are in the tree's hash.
        settings = replace(job.settings, targets=(), pythons=(), cuda=(), torch=(), patches=())
        contents = list(map(content_hash, local_inputs(settings)))
        if settings.abi == "msvc" and settings.sdk:
            contents.append(find_sdk(settings.sdk, job.target.spec).fingerprint())
        if settings.macos_sdk:
            contents.append(check_sdk(settings.macos_sdk))
        # A folder may be a whole system, so only its path counts.
        contents += map(sha256_of, filter(Path.is_file, settings.musl_pythons))
        # A source's own settings name paths in its copy, which is in a new place each time.
        settings = with_moved_inputs(settings, lambda path: Path(path.name))
        return digest(portwright_hash(), repr((self, str(job), job.project, settings, contents)))
