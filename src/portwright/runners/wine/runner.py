"""Running Windows commands in a private Wine prefix."""

from __future__ import annotations

import re
import struct
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from portwright.host.context import Context
from portwright.host.encoding import as_typed
from portwright.host.process import relay, spawn
from portwright.host.winpaths import Drives, match_case
from portwright.loader.clean_windows import absent_group
from portwright.model.findings import Failure, Finding
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.target import Target
from portwright.runners.base import Command, CompletedRun, inherited_variables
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
from portwright.runners.wine.strictness import (
    SHELL,
    SWITCH,
    install_helpers,
    linux_paths,
    shell_doubt,
)

_SYSTEM_PATH = (r"C:\windows\system32", r"C:\windows", r"C:\windows\system32\wbem")
_UNIMPLEMENTED = re.compile(
    rb"wine: .*nimplemented function ([\w.-]+?\.(?:dll|exe))\.([^\s,]+)[\s,]"
)
_NOT_FOUND = (2, 3)
_NOT_A_PROGRAM = 193
_NO_STRICT_DLL = 126
"""The launcher's own exit code."""


class WineRunner:
    def __init__(
        self,
        wine: Wine,
        prefix: Path,
        booted: Callable[[], None],
        overrides: str,
        cpu: int | None,
        *,
        testing: bool,
    ) -> None:
        self.wine, self._testing = wine, testing
        self.drives = Drives(prefix / "drive_c")
        self._prefix, self._cpu = prefix, cpu
        self._booted, self._overrides = booted, overrides

    @property
    def home(self) -> Path:
        return self.drives.c

    def describe(self, what: str) -> str:
        under_wine = f"{what} under Wine {self.wine.version}"
        return (
            f"{under_wine} and QEMU" if PLATFORM_TABLE[self.wine.platform].emulator else under_wine
        )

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

    def run(self, command: Command) -> CompletedRun:
        """Run a command to its end."""
        self._booted()
        command = replace(command, args=[self._program(command), *command.args[1:]])
        dll, doubt = "strict.dll", None
        if self._testing and command.env.get(SWITCH) == "0":
            doubt = f"{SWITCH}=0 let Wine accept what Windows would refuse."
        elif self._testing:
            dll, doubt = "testing.dll", shell_doubt(self.wine, command, self._batch_file(command))
            hidden = linux_paths(command, self.drives.to_windows(command.cwd))
            (self.drives.c / "portwright/linux-paths").write_bytes(hidden)
        request = self.drives.c / "portwright/request"
        request.write_bytes(self._request(command))
        variables = wine_variables(self.wine, self._prefix) | {"WINEDLLOVERRIDES": self._overrides}
        if command.trace_loader:
            variables["WINEDEBUG"] = "-all,err+module"
        recent, gaps = b"", list[tuple[bytes, bytes]]()

        def watch(data: bytes) -> None:
            nonlocal recent
            recent = recent[-500:] + data
            gaps.extend(_UNIMPLEMENTED.findall(recent)[: 1 - len(gaps)])
            command.stderr(data)

        files = (rf"C:\portwright\{name}" for name in ("launch.exe", "request", dll))
        start = [*self.wine.command, *files]
        with ExitStack() as stack:
            with starting_on(self._cpu if command.one_cpu else None):
                process = stack.enter_context(spawn(start, cwd=self.drives.c, env=variables))
            ended = relay(
                process, command.stdout, watch, stdin=command.stdin, timeout=command.timeout
            )
        if ended is None:
            raise command.timed_out()
        if ended == _NO_STRICT_DLL:
            raise Failure(
                "wine-failed",
                f"Portwright's checks can't be loaded into Wine {self.wine.version}.",
                "Set PORTWRIGHT_WINE to a 64-bit Wine of version 8 to 10.",
            )
        code = self._exit_code(request.read_bytes(), command)
        gap = self._gap(*(part.decode() for part in gaps[0])) if gaps else None
        return CompletedRun(code, gap, doubt)

    def _batch_file(self, command: Command) -> Path | None:
        """Find the batch file that a command runs, directly or through cmd.exe."""
        words = command.args if command.args[0] == SHELL else command.args[:1]
        named = (word for word in words if word.lower().endswith((".bat", ".cmd")))
        files = (command.cwd / self.drives.to_host(word, command.cwd) for word in named)
        return next(filter(Path.is_file, files), None)

    def _request(self, command: Command) -> bytes:
        env = command.env
        search = ";".join([*map(self.drives.to_windows, command.path), *_SYSTEM_PATH])
        inherited = inherited_variables()
        if self._testing:  # a user's Windows opens files in its ANSI code page
            inherited.pop("PYTHONUTF8", None)
        variables = {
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
        line = subprocess.list2cmdline(map(as_typed, command.args))
        texts = [self.drives.to_windows(command.cwd), line]
        texts += [as_typed(f"{name}={value}") for name, value in variables.items()]
        return "".join(f"{text}\0" for text in texts).encode("utf-16-le", "surrogatepass")

    def _exit_code(self, answer: bytes, command: Command) -> int:
        program = command.args[0]
        if len(answer) != 8:
            raise Failure(
                "wine-failed",
                f"Wine {self.wine.version} ended before {program} did.",
                "Try again. If it stays so, run `portwright cache clear wine`.",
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
    context: Context, target: Target, *, vc_redist: bool, testing: bool
) -> Iterator[WineRunner]:
    """A new Windows, with or without the Visual C++ Redistributable.

    For `testing`, it is as strict as Windows. Otherwise it has no services, and so no network
    adapters or volumes, and files open faster.
    """
    is_emulated = target.spec.is_cross
    wine = find_emulated_wine(context, target.spec) if is_emulated else find_wine(context)
    kept = (None, "unhideable", "vc-redist" if vc_redist else None)
    # Under QEMU, services would take longer to start than all else.
    overrides = OVERRIDES if testing and not is_emulated else f"services.exe=;{OVERRIDES}"
    dlls = (fetch_template(context, wine) / SYSTEM32).glob("*.dll")
    hidden = [dll.name for dll in dlls if absent_group(dll.name) not in kept]
    if is_emulated:  # CPython needs it, and Microsoft's own is not at hand
        hidden = [name for name in hidden if name != "vcruntime140.dll"]
    with (
        claim_cpu(context.cache) as cpu,
        private_prefix(context, wine, cpu, overrides, hidden) as (prefix, booted),
    ):
        (prefix / "drive_c/portwright").mkdir()
        install_helpers(context, wine, prefix / "drive_c/portwright", testing=testing)
        # Wine would still find its own copies of what is hidden, but for an override.
        names = ",".join(name.removesuffix(".dll") for name in hidden)
        # Microsoft's UCRT lies beside python.exe; Wine's lacks parts that NumPy calls.
        overrides = f"{overrides};ucrtbase=n,b;{names}=n"
        yield WineRunner(wine, prefix, booted, overrides, cpu, testing=testing)
