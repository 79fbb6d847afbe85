"""Running Windows commands in a private Wine prefix."""

from __future__ import annotations

import re
import shlex
import struct
import subprocess
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from portwright.host.context import Context
from portwright.host.encoding import decode_from_locale
from portwright.host.process import relay, spawn
from portwright.host.winpaths import Drives, match_case
from portwright.loader.clean_windows import absent_group
from portwright.model.findings import Failure, Finding
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.target import Target
from portwright.runners.base import Command, CompletedRun, inherited_variables
from portwright.runners.crash_reports import REPORT_FILE, read_crashes
from portwright.runners.wine.affinity import claim_cpu, starting_on
from portwright.runners.wine.emulated import find_emulated_wine
from portwright.runners.wine.install import Wine, find_wine
from portwright.runners.wine.prefix import (
    OVERRIDES,
    SYSTEM32,
    fetch_template,
    private_prefix,
    wine_variables,
)
from portwright.runners.wine.redistributable import fetch_microsoft_runtime
from portwright.runners.wine.strictness import (
    SHELL,
    STRICT_VARIABLE,
    install_helpers,
    linux_paths,
    why_shell_is_unreliable,
)
from portwright.toolchain.wrappers.script_file import write_script

_SYSTEM_PATH = (r"C:\windows\system32", r"C:\windows", r"C:\windows\system32\wbem")
_UNIMPLEMENTED = re.compile(
    rb"wine: .*nimplemented function ([\w.-]+?\.(?:dll|exe))\.([^\s,]+)[\s,]"
)
_NOT_FOUND = (2, 3)  # ERROR_FILE_NOT_FOUND, ERROR_PATH_NOT_FOUND
_NOT_A_PROGRAM = 193  # ERROR_BAD_EXE_FORMAT
_NO_STRICT_DLL = 126
"""The exit code of launch.exe when it can't load strict.dll."""


class WineRunner:
    """The `Runner` for Windows.

    Each command is written to a request file. launch.exe (on_target/launch.c) runs it, and then
    overwrites the file with the result, since a Linux exit code has only 8 bits.
    """

    def __init__(
        self,
        context: Context,
        wine: Wine,
        prefix: Path,
        wait_for_boot: Callable[[], None],
        overrides: str,
        hidden: Collection[str],
        cpu: int | None,
        *,
        testing: bool,
    ) -> None:
        """`hidden` are the DLLs of Wine's that the prefix doesn't have."""
        self.wine = wine
        self.has_redistributable = False
        self._context = context
        self._native_only = set(hidden)
        self._testing = testing
        self.drives = Drives(prefix / "drive_c")
        self._prefix = prefix
        self._cpu = cpu
        self._wait_for_boot = wait_for_boot
        self._base_overrides = overrides

    @property
    def _overrides(self) -> str:
        # Wine would still find its own copies of what is hidden, but for an override.
        names = ",".join(sorted(name.removesuffix(".dll") for name in self._native_only))
        # Microsoft's UCRT lies beside python.exe; Wine's lacks parts that NumPy calls.
        return f"{self._base_overrides};ucrtbase=n,b;{names}=n"

    def allow_debugger(self) -> None:
        """Let winedbg.exe start. It is turned off so that no crash waits for it."""
        self._base_overrides += ";winedbg.exe=b"

    def install_redistributable(self) -> None:
        """Add the Visual C++ Redistributable: Microsoft's files, and Wine's for the rest."""
        microsofts = fetch_microsoft_runtime(self._context, PLATFORM_TABLE[self.wine.platform])
        system32 = fetch_template(self._context, self.wine) / SYSTEM32
        wines = [system32 / n for n in self._native_only if absent_group(n) == "vc-redist"]
        for name, dll in {dll.name: dll for dll in (*wines, *microsofts)}.items():
            (self._prefix / SYSTEM32 / name).symlink_to(dll)
        self._native_only -= {dll.name for dll in wines}
        self._native_only |= {dll.name for dll in microsofts}
        self.has_redistributable = True

    @property
    def home(self) -> Path:
        return self.drives.c

    def describe(self, what: str) -> str:
        under_wine = f"{what} under Wine {self.wine.version}"
        is_emulated = PLATFORM_TABLE[self.wine.platform].emulator is not None
        how = f"{under_wine} and QEMU" if is_emulated else under_wine
        return f"{how}, with the Visual C++ Redistributable" if self.has_redistributable else how

    def target_path(self, path: Path) -> str:
        return self.drives.to_windows(path)

    def host_path(self, path: str, cwd: Path) -> str:
        return self.drives.to_host(path, cwd)

    def _program(self, command: Command) -> str:
        """Return a command's first word as Windows is to get it."""
        program = command.args[0]
        if program.lower() in ("cmd", "cmd.exe"):
            return SHELL
        file = command.cwd / program.replace("\\", "/")
        if file.suffix.lower() in (".exe", ".bat", ".cmd") and file.is_file():
            return self.target_path(file)
        return program

    def mount(self, folder: Path) -> Path:
        """Show a folder of the host at the top of drive C:.

        It keeps its name, because Wine gives a link's target's name when asked for a real path.
        """
        (self.drives.c / folder.name).symlink_to(folder)
        return self.drives.c / folder.name

    def write_starter(self, script: Path, path: Sequence[Path]) -> Path:
        """Write a script through which a Linux program starts a Windows one in this prefix."""
        self._wait_for_boot()
        variables = wine_variables(self.wine, self._prefix) | {
            "WINEDLLOVERRIDES": self._overrides,
            "WINEPATH": ";".join(map(self.target_path, path)),
            "PYTHONUTF8": "1",
        }
        del variables["PATH"]
        start = shlex.join([*(f"{k}={v}" for k, v in variables.items()), *self.wine.command])
        return write_script(script, f'exec env -u TMPDIR -u LD_PRELOAD {start} "$@"\n', {})

    def run(self, command: Command) -> CompletedRun:
        """Run a command to its end."""
        self._wait_for_boot()
        command = replace(command, args=[self._program(command), *command.args[1:]])
        dll = "strict.dll"
        unverified_reason = None
        if self._testing and command.env.get(STRICT_VARIABLE) == "0":
            unverified_reason = f"{STRICT_VARIABLE}=0 let Wine accept what Windows would reject."
        elif self._testing:
            dll = "testing.dll"
            unverified_reason = why_shell_is_unreliable(
                self.wine, command, self._batch_file(command)
            )
            hidden = linux_paths(command, self.drives.to_windows(command.cwd))
            (self.drives.c / "portwright/linux-paths").write_bytes(hidden)
        (self.home / REPORT_FILE).write_bytes(b"")
        request = self.drives.c / "portwright/request"
        request.write_bytes(self._request(command))
        variables = wine_variables(self.wine, self._prefix) | {"WINEDLLOVERRIDES": self._overrides}
        if command.trace_loader:
            variables["WINEDEBUG"] = "-all,err+module"
        recent = b""
        gaps: list[tuple[bytes, bytes]] = []

        def watch(data: bytes) -> None:
            nonlocal recent
            recent = recent[-500:] + data  # Wine's message may be split between two reads
            if not gaps:
                gaps.extend(_UNIMPLEMENTED.findall(recent))
            command.stderr(data)

        files = (rf"C:\portwright\{name}" for name in ("launch.exe", "request", dll))
        start = [*self.wine.command, *files]
        with ExitStack() as stack:
            with starting_on(self._cpu if command.one_cpu else None):
                process = stack.enter_context(spawn(start, cwd=self.drives.c, env=variables))
            launcher_code = relay(
                process, command.stdout, watch, stdin=command.stdin, timeout=command.timeout
            )
        if launcher_code is None:
            raise command.timed_out()
        if launcher_code == _NO_STRICT_DLL:
            raise Failure(
                "wine-failed",
                f"Portwright's checks can't be loaded into Wine {self.wine.version}.",
                "Set PORTWRIGHT_WINE to a 64-bit Wine of version 8 to 10.",
            )
        code = self._exit_code(request.read_bytes(), command)
        gap = self._gap(*(part.decode() for part in gaps[0])) if gaps else None
        reports = read_crashes(self.home, partial(self.host_path, cwd=self.home), windows=True)
        crashes = [report for report in reports if report.is_fatal]
        caught = tuple(report for report in reports if not report.is_fatal)
        # The program may be a launcher, which passes on the exit code of the one that crashed.
        own = crashes.pop() if crashes and crashes[-1].code == code else None
        return CompletedRun(code, gap, unverified_reason, own, tuple(crashes), caught)

    def _batch_file(self, command: Command) -> Path | None:
        """Find the batch file that a command runs, directly or through cmd.exe."""
        words = command.args if command.args[0] == SHELL else command.args[:1]
        named = (word for word in words if word.lower().endswith((".bat", ".cmd")))
        files = (command.cwd / self.drives.to_host(word, command.cwd) for word in named)
        return next(filter(Path.is_file, files), None)

    def _request(self, command: Command) -> bytes:
        """Encode the folder, command line and variables as launch.exe reads them."""
        env = command.env
        search = ";".join([*map(self.drives.to_windows, command.path), *_SYSTEM_PATH])
        inherited = inherited_variables()
        if self._testing:  # a user's Windows opens files in its ANSI code page
            inherited.pop("PYTHONUTF8", None)
        variables = {
            # Intel's OpenMP, which PyTorch loads, would call a NUMA function that Wine 8 lacks.
            "KMP_AFFINITY": "disabled",
            **inherited,
            "COMSPEC": SHELL,
            "TEMP": r"C:\temp",
            "TMP": r"C:\temp",
            # What a console would give; a pipe would otherwise get the ANSI code page.
            "PYTHONIOENCODING": "utf-8",
            "PYTHONUNBUFFERED": "1",
            **env,
            "PATH": f"{env['PATH']};{search}" if "PATH" in env else search,
        }
        line = subprocess.list2cmdline(map(decode_from_locale, command.args))
        fields = [self.drives.to_windows(command.cwd), line]
        fields += [decode_from_locale(f"{name}={value}") for name, value in variables.items()]
        return "".join(f"{field}\0" for field in fields).encode("utf-16-le", "surrogatepass")

    def _exit_code(self, answer: bytes, command: Command) -> int:
        """Read launch.exe's answer: the error of CreateProcess, and the program's exit code."""
        program = command.args[0]
        if len(answer) != 8:
            raise Failure(
                "wine-failed",
                f"Wine {self.wine.version} ended before {program} did.",
                "Try again. If it keeps happening, run `portwright cache clear wine`.",
                exit_code=1,
            )
        error, code = struct.unpack("<II", answer)
        if error in _NOT_FOUND:
            raise command.not_found()
        if error == _NOT_A_PROGRAM:
            raise Failure(
                "cannot-start",
                f"{program!r} is not a Windows program, and Windows runs no shell script or Linux "
                "program.",
                "Give `python` and a script, a batch file, or a 64-bit .exe. In a test command, "
                "join a script's steps with &&.",
            )
        if error:
            raise Failure(
                "cannot-start",
                f"{program!r} can't be started on Windows (WinError {error}).",
                "Give a 64-bit Windows program, or `python` and a script.",
            )
        return int(code)

    def _gap(self, dll: str, function: str) -> Finding | None:
        """Explain that Wine stopped at an unimplemented function, if the DLL is Wine's own."""
        # Wine says the same of a function that is missing from the package's own DLL.
        if not match_case(self._prefix / SYSTEM32, dll).exists():
            return None
        return Finding(
            "wine-gap",
            "error",
            f"Wine {self.wine.version} lacks {function} of {dll}, and stopped the program. This "
            "is a gap in Wine, not a fault of the package.",
            "Try a newer Wine (PORTWRIGHT_WINE), or check this part on real Windows.",
        )


@contextmanager
def open_wine(
    context: Context, target: Target, *, vc_redist: bool, testing: bool, idle: bool = False
) -> Iterator[WineRunner]:
    """Open a new Wine prefix, with or without the Visual C++ Redistributable.

    For `testing`, it is as strict as Windows. Otherwise it has no services, and so no network
    adapters or volumes, and files open faster. One that will be `idle` for long reserves no CPU.
    """
    is_emulated = target.spec.is_cross
    wine = find_emulated_wine(context, target.spec) if is_emulated else find_wine(context)
    # Under QEMU, services would take longer to start than all else.
    overrides = OVERRIDES if testing and not is_emulated else f"services.exe=;{OVERRIDES}"
    dlls = (fetch_template(context, wine) / SYSTEM32).glob("*.dll")
    hidden = [dll.name for dll in dlls if absent_group(dll.name) not in (None, "unhideable")]
    if is_emulated:  # CPython needs it, and Microsoft's own is not available
        hidden = [name for name in hidden if name != "vcruntime140.dll"]
    with (
        claim_cpu(context.cache, keep=not idle) as cpu,
        private_prefix(context, wine, cpu, overrides, hidden) as (prefix, wait_for_boot),
    ):
        (prefix / "drive_c/portwright").mkdir()
        install_helpers(context, wine, prefix / "drive_c/portwright", testing=testing)
        runner = WineRunner(
            context, wine, prefix, wait_for_boot, overrides, hidden, cpu, testing=testing
        )
        if vc_redist:
            runner.install_redistributable()
        yield runner
