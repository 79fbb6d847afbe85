"""Running Windows commands in a private Wine prefix."""

from __future__ import annotations

import re
import struct
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from portwright.host.context import Host
from portwright.host.encoding import as_typed
from portwright.host.process import relay, spawn
from portwright.host.winpaths import Drives, match_case
from portwright.loader.clean_windows import absent_group
from portwright.model.findings import Failure, Finding
from portwright.model.target import Target
from portwright.runners.affinity import claim_cpu, starting_on
from portwright.runners.launch import Launch, Outcome, inherited_variables
from portwright.runners.prefix import (
    OVERRIDES,
    SYSTEM32,
    fetch_template,
    private_prefix,
    wine_variables,
)
from portwright.runners.strictness import SHELL, SWITCH, install_helpers, linux_paths, shell_doubt
from portwright.runners.wine_arm64 import find_arm64_wine
from portwright.runners.wine_install import Wine, find_wine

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

    def mount(self, folder: Path) -> Path:
        """Show a folder of the host at the top of drive C:.

        It keeps its name, because Wine gives a link's target's name when asked for a real path.
        """
        (self.drives.c / folder.name).symlink_to(folder)
        return self.drives.c / folder.name

    def run(self, launch: Launch) -> Outcome:
        """Run a command to its end."""
        self._booted()
        if launch.command[0].lower() in ("cmd", "cmd.exe"):
            launch = replace(launch, command=[SHELL, *launch.command[1:]])
        dll, doubt = "strict.dll", None
        if self._testing and launch.env.get(SWITCH) == "0":
            doubt = f"{SWITCH}=0 let Wine accept what Windows would refuse."
        elif self._testing:
            dll, doubt = "testing.dll", shell_doubt(self.wine, launch, self._batch_file(launch))
            hidden = linux_paths(launch, self.drives.to_windows(launch.cwd))
            (self.drives.c / "portwright/linux-paths").write_bytes(hidden)
        request = self.drives.c / "portwright/request"
        request.write_bytes(self._request(launch))
        variables = wine_variables(self.wine, self._prefix) | {"WINEDLLOVERRIDES": self._overrides}
        if launch.trace_loader:
            variables["WINEDEBUG"] = "-all,err+module"
        recent, gaps = b"", list[tuple[bytes, bytes]]()

        def watch(data: bytes) -> None:
            nonlocal recent
            recent = recent[-500:] + data
            gaps.extend(_UNIMPLEMENTED.findall(recent)[: 1 - len(gaps)])
            launch.stderr(data)

        files = (rf"C:\portwright\{name}" for name in ("launch.exe", "request", dll))
        command = [*self.wine.command, *files]
        with ExitStack() as stack:
            with starting_on(self._cpu if launch.one_cpu else None):
                process = stack.enter_context(spawn(command, cwd=self.drives.c, env=variables))
            ended = relay(process, launch.stdout, watch, stdin=launch.stdin, timeout=launch.timeout)
        if ended is None:
            raise launch.timed_out()
        if ended == _NO_STRICT_DLL:
            raise Failure(
                "wine-failed",
                f"Portwright's checks can't be loaded into Wine {self.wine.version}.",
                "Set PORTWRIGHT_WINE to a 64-bit Wine of version 8 to 10.",
            )
        code = self._exit_code(request.read_bytes(), launch)
        gap = self._gap(*(part.decode() for part in gaps[0])) if gaps else None
        return Outcome(code, gap, doubt)

    def _batch_file(self, launch: Launch) -> Path | None:
        """Find the batch file that a command runs, directly or through cmd.exe."""
        words = launch.command if launch.command[0] == SHELL else launch.command[:1]
        named = (word for word in words if word.lower().endswith((".bat", ".cmd")))
        files = (launch.cwd / self.drives.to_host(word, launch.cwd) for word in named)
        return next(filter(Path.is_file, files), None)

    def _request(self, launch: Launch) -> bytes:
        env = launch.env
        search = ";".join([*map(self.drives.to_windows, launch.path), *_SYSTEM_PATH])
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
        line = subprocess.list2cmdline(map(as_typed, launch.command))
        texts = [self.drives.to_windows(launch.cwd), line]
        texts += [as_typed(f"{name}={value}") for name, value in variables.items()]
        return "".join(f"{text}\0" for text in texts).encode("utf-16-le", "surrogatepass")

    def _exit_code(self, answer: bytes, launch: Launch) -> int:
        program = launch.command[0]
        if len(answer) != 8:
            raise Failure(
                "wine-failed",
                f"Wine {self.wine.version} ended before {program} did.",
                "Try again. If it stays so, run `portwright cache clear wine`.",
                exit_code=1,
            )
        error, code = struct.unpack("<II", answer)
        if error in _NOT_FOUND:
            raise launch.not_found()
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
    host: Host, target: Target, *, vc_redist: bool, testing: bool
) -> Iterator[WineRunner]:
    """A new Windows, with or without the Visual C++ Redistributable.

    For `testing`, it is as strict as Windows. Otherwise it has no services, and so no network
    adapters or volumes, and files open faster.
    """
    wine = find_arm64_wine(host) if target.is_arm else find_wine(host)
    kept = (None, "unhideable", "vc-redist" if vc_redist else None)
    # Under QEMU, services would take longer to start than all else.
    overrides = OVERRIDES if testing and not target.is_arm else f"services.exe=;{OVERRIDES}"
    dlls = (fetch_template(host, wine) / SYSTEM32).glob("*.dll")
    hidden = [dll.name for dll in dlls if absent_group(dll.name) not in kept]
    if target.is_arm:  # CPython needs it, and Microsoft's own is not at hand
        hidden = [name for name in hidden if name != "vcruntime140.dll"]
    with (
        claim_cpu(host.cache) as cpu,
        private_prefix(host, wine, cpu, overrides, hidden) as (prefix, booted),
    ):
        (prefix / "drive_c/portwright").mkdir()
        install_helpers(host, wine, prefix / "drive_c/portwright", testing=testing)
        # Wine would still find its own copies of what is hidden, but for an override.
        names = ",".join(name.removesuffix(".dll") for name in hidden)
        # Microsoft's UCRT lies beside python.exe; Wine's lacks parts that NumPy calls.
        overrides = f"{overrides};ucrtbase=n,b;{names}=n"
        yield WineRunner(wine, prefix, booted, overrides, cpu, testing=testing)
