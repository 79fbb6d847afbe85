"""Ask a `wine` program for its version and for where the rest of its installation is.

Every packaging puts Wine's parts elsewhere, and the `wine` on PATH is often a script:

| Packaging            | Loader and server             | Libraries                                 |
|----------------------|-------------------------------|-------------------------------------------|
| Debian 12 and 13     | /usr/lib/wine                 | /usr/lib/x86_64-linux-gnu/wine            |
| From 10.0~repack-12  | beside the libraries          | /usr/lib/x86_64-linux-gnu/wine            |
| Fedora               | /usr/bin, named with a 64     | /usr/lib64/wine, or wine-wow64/wine there |
| Arch                 | /usr/bin                      | /usr/lib/wine                             |
| WineHQ               | /opt/wine-stable/bin          | lib/wine or lib64/wine beside that        |

Wine has no option that prints these, but glibc's dynamic linker can report which program loads
ntdll.so, and from where, through any number of scripts and links.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from portwright.host.process import capture
from portwright.model.findings import Failure

# A line of LD_DEBUG=files, with the path of ntdll.so and the program that loaded it.
_NTDLL_LOADED = re.compile(r"file=(/.*/ntdll\.so) \[\d+\]; +dynamically loaded by (.+) \[\d+\]")


class UnusableWineError(Exception):
    """A Wine that is present but can't be used. `reason` continues a sentence about `program`."""

    def __init__(self, program: Path, reason: str, remedy: str, output: str = "") -> None:
        super().__init__(f"{program} {reason}")
        self.remedy = remedy
        self.output = output


@dataclass(frozen=True)
class WineLayout:
    """Where the parts of one Wine installation are."""

    program: Path
    """What to run: the loader, or a link or script that leads to it."""
    loader: Path
    version: str
    unix_folder: Path | None
    """The folder of ntdll.so, such as x86_64-unix. None if the dynamic linker did not tell."""

    @property
    def dll_folders(self) -> tuple[Path, ...]:
        return dll_folders_beside(self.unix_folder) if self.unix_folder else ()


def dll_folders_beside(unix_folder: Path) -> tuple[Path, ...]:
    """List the folders of Wine's own DLLs, one for each architecture that it runs."""
    return tuple(sorted(filter(Path.is_dir, unix_folder.parent.glob("*-windows"))))


def parse_version(output: str) -> str | None:
    """Read the version from the output of `wine --version`."""
    match = re.search(r"^wine-(\d+\.[\w.-]+)", output, re.MULTILINE)
    return match[1] if match else None


def _is_program(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()


def _version_output(program: Path, env: Mapping[str, str]) -> str:
    """Return what `program --version` prints, or why it could not be run."""
    try:
        answer = capture([program, "--version"], env=env)
    except OSError as error:
        return str(error)
    except Failure:  # for a file that exists, the kernel's "not found" means its interpreter
        return f"The interpreter that {program} names was not found."
    return answer.text


def _trace(program: Path, env: Mapping[str, str]) -> WineLayout:
    """Run `program --version` with the dynamic linker's log on."""
    with tempfile.TemporaryDirectory() as folder:
        # The linker writes a file for each process, so a script's redirections don't matter.
        logging = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{folder}/linker"}
        # Without WINEDEBUG, Debian's script complains when 32-bit Wine is absent.
        output = _version_output(program, {"HOME": folder, **env, "WINEDEBUG": "-all", **logging})
        logs = [os.fsdecode(path.read_bytes()) for path in sorted(Path(folder).glob("linker.*"))]
    version = parse_version(output)
    if not version:
        raise UnusableWineError(
            program,
            "does not answer --version as Wine does",
            "Check that it is Wine's `wine` program and that it starts",
            output,
        )
    loaded = _NTDLL_LOADED.search("\n".join(logs))
    if not loaded:
        return WineLayout(program, program.resolve(), version, None)
    # The linker names a program by its argv[0], which is a bare name if PATH led to it.
    loader = Path(shutil.which(loaded[2]) or program)
    return WineLayout(program, loader.resolve(), version, Path(loaded[1]).resolve().parent)


def _bare_environment(env: Mapping[str, str]) -> dict[str, str]:
    """Leave out the user's variables, as builds and tests do."""
    return {**env, "PATH": os.environ.get("PATH", os.defpath)}


def ask_layout(program: Path, env: Mapping[str, str]) -> WineLayout:
    """Find the 64-bit Wine behind `program`, which runs with the variables `env`."""
    if not _is_program(program):
        raise UnusableWineError(program, "is not an executable file", "Check its permissions")
    bare = _bare_environment(env)
    try:
        layout = _trace(program, bare)
    except UnusableWineError:
        # A script may find Wine through $HOME or another variable that builds don't get. Ask it
        # once with those, and from then on run the loader that it led to.
        layout = _trace(_trace(program, {**os.environ, **env}).loader, bare)
    if layout.unix_folder and layout.unix_folder.name == "i386-unix":
        # Where both are installed, `wine` was the 32-bit loader until Wine 10.2.
        loader64 = layout.loader.with_name("wine64")
        if not _is_program(loader64):
            raise UnusableWineError(
                program, "is a 32-bit Wine", "Add its 64-bit part, often packaged as wine64"
            )
        return _trace(loader64, bare)
    return layout


def servers_in(folder: Path) -> list[Path]:
    """List a folder's Wine servers. Where there are two, `wineserver` only chooses a real one."""
    return list(filter(_is_program, (folder / "wineserver64", folder / "wineserver")))


def _server_folders(layout: WineLayout) -> Iterator[Path]:
    """Yield the folders that may have this Wine's server, the likeliest first."""
    # A wrapper script may come with one for the server, which then has to be used as well.
    yield layout.program.resolve().parent
    yield layout.loader.parent
    yield layout.program.parent
    yield layout.loader.parent.parent / "server"  # Wine's build tree
    if layout.unix_folder:  # from Wine 10.2, there is also a loader among the libraries
        yield from (parent / "bin" for parent in layout.unix_folder.parents[2:4])
    yield from map(Path, os.get_exec_path())


def find_server(layout: WineLayout, env: Mapping[str, str]) -> Path:
    """Find the wineserver of this Wine. One of another release speaks another protocol."""
    release = re.findall(r"\d+", layout.version)[:2]
    rejected = []
    for folder in dict.fromkeys(_server_folders(layout)):
        for server in servers_in(folder.absolute()):
            output = _version_output(server, _bare_environment(env))
            version = re.search(r"^Wine (\d+)\.(\d+)", output, re.MULTILINE)
            if version and list(version.groups()) == release:
                return server
            rejected.append(f"{server} --version: {output.strip()}")
    raise UnusableWineError(
        layout.program,
        f"is Wine {layout.version}, but no wineserver of that version is in "
        f"{layout.loader.parent} or on PATH",
        "Put the folder of its wineserver on PATH",
        "\n".join(rejected),
    )
