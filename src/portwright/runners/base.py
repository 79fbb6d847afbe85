"""The protocol of a runner, the commands that it runs, and their results."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from portwright.host.credentials import redact
from portwright.host.process import Sink
from portwright.model.findings import Failure, Finding
from portwright.runners.crash_reports import Crash

# Variables that describe this machine, and would mislead a program on the target.
_HOST_ONLY = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|(OLD)?PWD|_|TE?MP(DIR)?|LANG(UAGE)?|LC_.*|XDG_.*|DISPLAY|TZ"
    r"|WINE.*|LD_.*|PYTHON(HOME|PATH|USERBASE|PYCACHEPREFIX|DONTWRITEBYTECODE)|VIRTUAL_ENV|CONDA_.*"
    r"|PORTWRIGHT_.*|QEMU_.*|CC|CXX|CPP|FC|LD|LDSHARED|AR|RANLIB|NM|STRIP|(C_|CPLUS_)INCLUDE_PATH"
    r"|CPATH|LIBRARY_PATH|PKG_CONFIG.*|CMAKE_(PREFIX_PATH|GENERATOR.*|TOOLCHAIN_FILE)"
    r"|CARGO_(BUILD_TARGET|TARGET_DIR)|CUDA(_PATH|_HOME|_ROOT|Toolkit_ROOT|CXX|HOSTCXX)"
    r"|PYTEST_CURRENT_TEST"
)
_PYTHON_SHEBANG = re.compile(rb"#! ?\S*/(env +(-S +)?)?python[\d.t]*\s")


def inherited_variables() -> dict[str, str]:
    """Return the environment variables that are passed on to the target."""
    return {name: value for name, value in os.environ.items() if not _HOST_ONLY.fullmatch(name)}


def is_python_script(file: Path) -> bool:
    """Return whether a file is a Python script, by its extension or its shebang line."""
    if not os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises if the name is too long
        return False
    with file.open("rb") as stream:
        return file.suffix.lower() == ".py" or bool(_PYTHON_SHEBANG.match(stream.readline(200)))


@dataclass(frozen=True)
class Command:
    """A command, and how to start it."""

    args: Sequence[str]
    cwd: Path
    stdout: Sink
    stderr: Sink
    stdin: int | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[Path] = ()
    timeout: float | None = None
    trace_loader: bool = False
    """Have Wine print the names of the DLLs that it can't find."""
    one_cpu: bool = False
    """Speeds up a command that does one thing at a time under Wine."""

    @property
    def names_a_file(self) -> bool:
        """Whether the program is a path, and so is not to be looked for on PATH first."""
        return bool(re.search(r"(?i)[/\\]|\.(py|exe|bat|cmd)$", self.args[0]))

    def timed_out(self) -> Failure:
        """Make the error for a command that ran past its timeout."""
        return Failure(
            "timeout",
            f"It was stopped after {self.timeout:g} seconds.",
            "Its last output shows where it was. If it only needs longer, raise --timeout.",
            exit_code=1,
        )

    def not_found(self) -> Failure:
        """Make the error for a program that does not exist."""
        return Failure(
            "command-not-found",
            f"There is no command {redact(self.args[0])!r} on the target.",
            "Install the package that has it with --with (or test-requires), or give the path of "
            "a program.",
        )


@dataclass(frozen=True)
class CompletedRun:
    """How a command ended."""

    code: int
    """All 32 bits of the exit code on Windows. On Linux, minus a signal's number."""
    wine_gap: Finding | None = None
    """Set if Wine stopped the program at a function that it does not implement."""
    unverified_reason: str | None = None
    """Why a code of 0 doesn't show that the command would succeed on the real platform."""
    crash: Crash | None = None
    """The report of the crash that ended it. Only the runners of tests record these."""
    crashed_children: tuple[Crash, ...] = ()
    caught: tuple[Crash, ...] = ()
    """Access violations that ctypes may have turned into an OSError."""

    @property
    def exit_code(self) -> int:
        """The code as a Linux process can have it. A failure never becomes 0."""
        if self.code == 0:
            return 0
        if self.code < 0:
            return 128 - self.code  # as a shell reports a signal
        return self.code % 256 or 1


class Runner(Protocol):
    """Runs a target's programs on this machine: natively, under QEMU, or under Wine."""

    @property
    def home(self) -> Path:
        """A private folder with a subfolder temp/. Under Wine it is drive C:."""

    def describe(self, what: str) -> str:
        """Add to `what` how it is run, as in "... under QEMU"."""

    def target_path(self, path: Path) -> str:
        """Return a path of this machine as the target's programs name it."""

    def host_path(self, path: str, cwd: Path) -> str:
        """Return a path that the target's programs gave as this machine names it."""

    def run(self, command: Command) -> CompletedRun:
        """Run a command to its end. Raise Failure if it can't be started, or times out."""
