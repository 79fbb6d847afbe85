"""Everything that may change what a job builds, as one key."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from portwright.host.cache import digest, sha256_of
from portwright.model.settings import WHEEL_PATH, Job
from portwright.runners.base import inherited_variables

# A build can read any variable, by a name that it computes or from a package that it imports. So
# all count but these, which tell one terminal, login or CI run from the next.
_OF_THE_SESSION = re.compile(
    r"SHLVL|COLUMNS|LINES|COLORTERM|LS_COLORS|PS\d|HOSTNAME|STY|WINDOW(ID)?|GPG_TTY|MOTD_SHOWN"
    r"|(TERM|SSH|TMUX|DBUS|VSCODE|KITTY|ALACRITTY|KONSOLE|GNOME|WT|WSL|SUDO|SYSTEMD)(_.*)?"
    r"|XAUTHORITY|WAYLAND_DISPLAY|SESSION_MANAGER|INVOCATION_ID|JOURNAL_STREAM|PYTEST_.*"
    r"|(GITHUB|RUNNER|ACTIONS|CI|BUILDKITE|CIRCLE|JENKINS)_.*|BUILD_(ID|NUMBER|TAG|URL)|Image\w+"
)
_BUILD_FILE = re.compile(r".*\.(py|toml|cfg|cmake|rs|sh|mk)|CMakeLists\.txt|meson\.build|Makefile")
_OF_GIT_THAT_COUNTS = re.compile(r"\.git/(HEAD|packed-refs|refs/(heads|tags)/.*)")


@cache
def own_code() -> str:
    """A hash of Portwright itself, the pins of its tools included."""
    files = sorted(Path(__file__).parents[1].rglob("*.*"))
    return digest(
        *(file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc")
    )


@dataclass(frozen=True)
class Inputs:
    """What a source tree and this machine's variables bring to each job."""

    sha256: str
    variables: Sequence[tuple[str, str]]

    @classmethod
    def of(cls, tree: Path) -> Inputs:
        given = inherited_variables()
        total, left_out = hashlib.sha256(), set(filter(_OF_THE_SESSION.fullmatch, given))
        for file in sorted(Path(f, name) for f, _, names in os.walk(tree) for name in names):
            name = file.relative_to(tree).as_posix()
            if "/.git/" in f"/{name}" and not _OF_GIT_THAT_COUNTS.search(name):
                continue
            content = str(file.readlink()) if file.is_symlink() else sha256_of(file)
            total.update(os.fsencode(f"{name}\0{content}\0{os.access(file, os.X_OK)}\0"))
            if _BUILD_FILE.fullmatch(file.name) and file.is_file():
                # Even one of the session counts if the project names it, as for a version.
                text = file.read_bytes()
                left_out = {variable for variable in left_out if os.fsencode(variable) not in text}
        return cls(total.hexdigest(), sorted(i for i in given.items() if i[0] not in left_out))

    def key(self, job: Job) -> str:
        """Which other jobs were asked for makes no difference to this one."""
        settings = replace(job.settings, targets=(), pythons=(), cuda=(), patches=())
        named = map(WHEEL_PATH.fullmatch, (*settings.build_requires, *settings.test_requires))
        wheels = [sha256_of(Path(m[1])) for m in named if m and Path(m[1]).is_file()]
        return digest(own_code(), repr((self, str(job), job.project, settings, wheels)))
