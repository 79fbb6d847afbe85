"""Recording a build's calls of its compilers and archivers, so that each can be made again."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from portwright.build.compiler_setup import CompilerSetup
from portwright.host.process import Completed, capture
from portwright.toolchain.args.cl import translate_cl
from portwright.toolchain.args.gnu import ClangCommand, translate_gnu
from portwright.toolchain.args.link import translate_link
from portwright.toolchain.wrappers.script_file import write_script
from portwright.toolchain.wrappers.server import Call, Handler

_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++")
_ARCHIVERS = ("ar", "llvm-ar")
_SCRIPT = Path(__file__).parent / "on_target/record.sh"
# In place, strip would only make an installed file differ from what the linker wrote.
_KEEP_SYMBOLS = 'case " $* " in *" -o"*) exec "$program" "$@" ;; esac\n'
# ar's first argument, if it adds files to an archive without being told where.
_ADDS_TO_ARCHIVE = re.compile(r"-?[csuDUTvP]*[rq][csuDUTvP]*")
_MAKE_WORD = re.compile(r"(?:\\[ #]|\S)+")
_ELF_OBJECT = re.compile(r".*\.(so[.\d]*|lo|rlib)")


@dataclass(frozen=True)
class RecordedCall:
    """One call that succeeded, and wrote a file."""

    cwd: Path
    args: Sequence[str]
    """In clang's spelling, or else just the files of an archive. Paths are this machine's."""
    output: Path
    is_archive: bool
    included: Sequence[str] | None
    """The files that the preprocessor read, or None if it ran and they are not known."""
    finished_ns: int
    repeat: Callable[[], Completed]
    """Makes the call again, which is then recorded again."""


class CallRecorder(Protocol):
    """Sees the calls that a build makes through one kind of wrapper."""

    def take(self) -> list[RecordedCall]:
        """Return the calls that have ended since this was last called, oldest first."""


def read_dependency_file(text: str) -> list[str]:
    """List the prerequisites of the first rule, in the form that clang writes for make."""
    rule = text.replace("\\\n", " ").partition("\n")[0]
    words = _MAKE_WORD.findall(rule.partition(": ")[2])
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]


def _included(command: ClangCommand, dependency_file: Path | None) -> list[str] | None:
    sources = [path for path in command.sources if not _ELF_OBJECT.fullmatch(path)]
    if command.links:
        return None if sources else []
    if all(path.endswith(".s") for path in sources):
        return []
    if not dependency_file or not dependency_file.is_file():
        return None
    return read_dependency_file(os.fsdecode(dependency_file.read_bytes()))


def _archive_files(args: Sequence[str]) -> list[str]:
    """Return the archive that a call of ar writes and then its members, or else nothing."""
    return list(args[1:]) if args and _ADDS_TO_ARCHIVE.fullmatch(args[0]) else []


@dataclass(frozen=True)
class _RepeatedCall(Call):
    """A call with no wrapper at its other end."""

    printed: bytearray = field(default_factory=bytearray)
    no_input: int = -1

    def send(self, kind: bytes, payload: bytes = b"") -> None:
        self.printed.extend(payload)

    def open_stdin(self) -> int:
        return self.no_input


class _ServerRecorder:
    """Records the calls that the compile server answers."""

    def __init__(self, handlers: dict[str, Handler]) -> None:
        self._calls: list[RecordedCall] = []
        self._lock = threading.Lock()
        for name in handlers.keys() & {*_COMPILERS, *_ARCHIVERS, "cl", "link", "lib"}:
            handlers[name] = partial(self._answer, handlers[name])
        # It must be given the options that the calls of cl will have.
        precompile = handlers["portwright-precompile"]
        handlers["portwright-precompile"] = lambda call: precompile(_listing_headers(call))
        for name in handlers.keys() & {"strip", "llvm-strip"}:
            handlers[name] = partial(_keep_symbols, handlers[name])

    def take(self) -> list[RecordedCall]:
        with self._lock:
            calls, self._calls = self._calls, []
        return calls

    def _repeat(self, handler: Handler, call: Call) -> Completed:
        given = {name: value for name, value in vars(call).items() if name in Call.__annotations__}
        # After an edit ccache can only miss, which costs a run of the preprocessor.
        given["env"] = {**call.env, "CCACHE_DISABLE": "1"}
        with Path(os.devnull).open("rb") as nothing:
            repeated = _RepeatedCall(**given, no_input=nothing.fileno())
            code = self._answer(handler, repeated)
        return Completed(code, stderr=bytes(repeated.printed))

    def _answer(self, handler: Handler, call: Call) -> int:
        # Ninja removes a response file once it is used.
        call = replace(call, args=call.expanded_args())
        command = _as_clang_command(call)
        compiles = command and not command.links and call.tool in _COMPILERS
        if call.tool == "cl":
            code = handler(_listing_headers(call))
        else:
            code = handler(replace(call, args=[*call.args, "-MD"] if compiles else [*call.args]))
        if code or not command or not command.output:
            return code
        output = call.cwd / command.output
        listed = command.dependency_file
        included = _included(command, call.cwd / listed if listed else output.with_suffix(".d"))
        recorded = RecordedCall(
            call.cwd,
            command.args,
            output,
            call.tool in (*_ARCHIVERS, "lib"),
            included and [_on_host(call, path) for path in included],
            time.time_ns(),
            partial(self._repeat, handler, call),
        )
        with self._lock:
            self._calls.append(recorded)
        return code


def _on_host(call: Call, path: str) -> str:
    return call.to_host(path) if call.drives.is_absolute(path) else path


def _keep_symbols(strip: Handler, call: Call) -> int:
    return strip(call) if any(arg.startswith("-o") for arg in call.args) else 0


def _listing_headers(call: Call) -> Call:
    """Have a call of cl write a dependency file beside its object."""
    return replace(call, env={**call.env, "_CL_": f"{call.env.get('_CL_', '')} /clang:-MD"})


def _as_clang_command(call: Call) -> ClangCommand | None:
    """Find the inputs and the output of a call, if it compiles one file, links or archives."""
    args = call.args_with_wildcards()
    if call.tool in (*_ARCHIVERS, "lib"):
        if call.tool == "lib":
            outputs = [arg[5:] for arg in args if arg[1:5].lower() == "out:"]
            args = ["r", *outputs, *(arg for arg in args if arg[0] not in "-/")] if outputs else []
        files = list(map(call.to_host, _archive_files(args)))
        return ClangCommand(files[1:], output=files[0]) if files else None
    if call.tool == "link":
        args = translate_link(args)
    elif call.tool == "cl":
        commands = translate_cl(args)
        args = commands[0] if len(commands) == 1 else []
    command = translate_gnu(args, call.to_host, os.path.lexists)
    writes_a_file = Path(command.output or "-").name.lower() not in ("-", "nul", "null")
    return command if writes_a_file and (command.links or "-c" in command.args) else None


class _ScriptRecorder:
    """Records the calls of the shell wrappers, by putting record.sh in front of each."""

    def __init__(self, tools: Path) -> None:
        self._folder = tools.with_name("records")
        originals = tools.with_name("unrecorded")
        self._folder.mkdir()
        originals.mkdir()
        for name in (*_COMPILERS, "ar"):
            values = {"program": (tools / name).rename(originals / name), "records": self._folder}
            write_script(tools / name, _SCRIPT.read_text(encoding="utf-8"), values)
        program = (tools / "strip").rename(originals / "strip")
        write_script(tools / "strip", _KEEP_SYMBOLS, {"program": program})
        self._tools = tools

    def _read(self, record: Path) -> Iterator[RecordedCall]:
        folder, script, *args = map(os.fsdecode, record.read_bytes().split(b"\0")[:-1])
        cwd, tool = Path(folder), Path(script).name
        entries = os.fsdecode(record.with_suffix(".env").read_bytes()).split("\0")[:-1]
        env = {name: value for name, _, value in (entry.partition("=") for entry in entries)}
        if any(arg.startswith("@") for arg in args):
            return  # the response file may be gone
        repeat = partial(capture, [str(self._tools / tool), *args], cwd=cwd, env=env)
        finished = record.stat().st_mtime_ns
        if tool == "ar":
            if files := _archive_files(args):
                yield RecordedCall(cwd, files[1:], cwd / files[0], True, [], finished, repeat)
            return
        command = translate_gnu(args, str, lambda path: True)
        if command.output and (command.links or "-c" in args):
            output = cwd / command.output
            candidates = (record.with_suffix(".d"), output.with_suffix(".d"))
            included = _included(command, next(filter(Path.is_file, candidates), None))
            yield RecordedCall(cwd, command.args, output, False, included, finished, repeat)

    def take(self) -> list[RecordedCall]:
        records = sorted(self._folder.glob("*.call"), key=lambda file: file.stat().st_mtime_ns)
        calls = [call for record in records for call in self._read(record)]
        for file in self._folder.iterdir():
            file.unlink()
        return calls


def record_calls(compilers: CompilerSetup) -> CallRecorder:
    """Start recording a build's calls. From now on its `strip` leaves files as they are."""
    if compilers.handlers:
        return _ServerRecorder(compilers.handlers)
    return _ScriptRecorder(compilers.wrappers)
