"""A record of one build's compiler calls, from which its failure or its warnings are explained."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.toolchain.args.gnu import NATIVE_CPU, translate_gnu
from portwright.toolchain.args.instrumenting import kinds_of, options_needing_a_runtime

MAX_ERROR_BYTES = 2**20
# A generated source that is smaller than this may be a feature probe.
PROBE_BYTES = 4096
NOT_RUN_SUFFIX = ".not-run"
"""Ends the name of the list of programs that were not run, beside the folder of calls."""
_PROBE_FOLDERS = frozenset({"CMakeFiles", "meson-private"})
_MESON_PROBE_OUTPUT = re.compile(r"meson-private/|/tmp\w+/output\.(obj|exe)$")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Warnings of a pointer in a narrow integer. A cast from `int` is the same on Linux, so only one
# from `long` is matched.
_NARROW_CAST = re.compile(
    r"^(.+?):(\d+):\d+: warning: (cast to smaller integer type .*|cast from pointer to smaller .*"
    r"|cast to .* from smaller integer type .*'(?:unsigned )?long'.*"
    r"|incompatible pointer to integer conversion .*) \[-W",
    re.MULTILINE,
)


@dataclass(frozen=True)
class CompileFailure:
    """A compile or link that failed."""

    errors: str
    cwd: Path
    sources: tuple[Path, ...]
    libraries: tuple[Path, ...]
    through_cl: bool
    probe: bool
    """Whether it looked like a feature probe, which is meant to be able to fail."""
    msvc_abi: bool = False


@dataclass(frozen=True)
class Compile:
    """A call that compiled sources of the project's own, and succeeded."""

    cwd: Path
    sources: tuple[Path, ...]
    printed: str
    """The compiler's warnings, without colours."""


def _looks_like_probe(source: Path) -> bool:
    """Return whether a source is gone, or is small and made from none of the project's files."""
    if not source.is_file():
        return True
    return source.stat().st_size < PROBE_BYTES and not re.search(
        rb'include\s*"|\A# \d+ "', source.read_bytes()
    )


@dataclass
class CompileLog:
    """What the compiler did during one build."""

    original: frozenset[Path]
    """The project's files before the build began."""
    failures: list[CompileFailure] = field(default_factory=list)
    last_failure: CompileFailure | None = None
    """The latest call for the project's own code, if it failed."""
    outputs: set[Path] = field(default_factory=set)
    linked: bool = False
    linked_libraries: set[str] = field(default_factory=set)
    """The libraries that were named in a link of the project's own: paths, and -l options."""
    native_options: set[str] = field(default_factory=set)
    """The options such as -march=native that were dropped."""
    serial_openmp: bool = False
    """Whether -fopenmp was dropped."""
    asked_for_openmp: bool = False
    """Whether it was dropped from any call, even from a probe that then failed."""
    added_features: dict[Path, list[str]] = field(default_factory=dict)
    """By source, the flags such as -mavx2 that were added for its intrinsics."""
    merged_symbols: set[str] = field(default_factory=set)
    """The symbols that were defined twice, and linked all the same."""
    narrow_casts: dict[tuple[Path, int], str] = field(default_factory=dict)
    """By file and line, the compiler's warnings of a pointer that is kept in too few bits."""
    msvc_abi: bool = False
    compiles: list[Compile] = field(default_factory=list)
    dropped_options: dict[str, Path | None] = field(default_factory=dict)
    """The other options that were left out, each with the first source that was given it."""
    instrumenting_options: set[str] = field(default_factory=set)
    """The project's own options such as -fsanitize=address, whose runtime the build lacks."""
    runtimes: frozenset[str] = frozenset()
    """The kinds of `sanitize` that the build has a runtime for."""
    not_run: list[str] = field(default_factory=list)
    """The target's programs that the build tried to run, where nothing can run them."""
    show: Callable[[str], None] | None = None
    """Is given the lines that describe each call."""

    @property
    def real_failures(self) -> list[CompileFailure]:
        """The failures that were not feature probes."""
        return [failure for failure in self.failures if not failure.probe]

    def is_probe(
        self, cwd: Path, sources: tuple[Path, ...], objects: tuple[Path, ...], output: str | None
    ) -> bool:
        """Return whether a call is a feature probe.

        That is a check by CMake or Meson, a tiny generated source, or a link of only such sources.
        """
        if not _PROBE_FOLDERS.isdisjoint(cwd.parts) or _MESON_PROBE_OUTPUT.search(output or ""):
            return True
        if any(source.suffix == ".rlib" for source in sources):  # a link by rustc
            return False
        return self.outputs.isdisjoint(objects) and all(
            source not in self.original and _looks_like_probe(source) for source in sources
        )

    def update(self) -> None:
        """Take in the calls that were made since this was last read."""

    def reset(self) -> None:
        """Forget the failures and warnings so far, before the same folder is built again.

        The outputs are kept, since a link of objects from an earlier round is no probe.
        """
        self.update()
        fresh = CompileLog(self.original, outputs=self.outputs, msvc_abi=self.msvc_abi)
        vars(self).update(vars(replace(fresh, show=self.show, runtimes=self.runtimes)))

    def show_call(self, command: Sequence[str], dropped: Sequence[str]) -> None:
        """Show the command that really ran for a call, and the options that it lacks."""
        if self.show:
            left_out = f"  dropped: {shlex.join(dict.fromkeys(dropped))}\n" if dropped else ""
            self.show(f"+ {shlex.join(command)}\n{left_out}")

    def note_options(
        self, kept: Sequence[str], dropped: Sequence[str], sources: Sequence[Path]
    ) -> None:
        """Record what became of the options of a call for the project's own code."""
        for option in options_needing_a_runtime(kept):
            if not self.runtimes.issuperset(kinds_of(option)):
                self.instrumenting_options.add(option)
        for option in dropped:
            if NATIVE_CPU.fullmatch(option):
                self.native_options.add(option)
            else:
                self.dropped_options.setdefault(option, sources[0] if sources else None)

    def add_failure(self, failure: CompileFailure) -> None:
        failure = replace(failure, msvc_abi=self.msvc_abi)
        self.failures.append(failure)
        if not failure.probe:
            self.last_failure = failure

    def add_success(self, output: Path, *, linked: bool) -> None:
        self.outputs.add(output)
        self.linked |= linked
        self.last_failure = None

    def note_warnings(self, cwd: Path, printed: str, sources: tuple[Path, ...] = ()) -> None:
        """Record the output of a call that succeeded, and its warnings of truncated pointers."""
        printed = _COLOUR.sub("", printed)
        if sources:
            self.compiles.append(Compile(cwd, sources, printed))
        for file, line, warning in _NARROW_CAST.findall(printed):
            self.narrow_casts[Path(os.path.normpath(cwd / file)), int(line)] = warning


def _without_own_target(dropped: Sequence[str], command: Sequence[str]) -> list[str]:
    """Leave out a build's --target if it is for the same processor as the wrapper's own."""
    own = tuple(re.sub(r"(?<=\w)-.*", "-", word) for word in command if word[:9] == "--target=")
    return [option for option in dropped if not option.replace("arm64", "aarch64").startswith(own)]


@dataclass(kw_only=True)
class ScriptCompileLog(CompileLog):
    """A compile log that is read from the files that the shell wrappers leave in `folder`.

    Each file has these fields, between NULs: the errors, the exit code, the working folder, the
    dropped options on a line each, the number of the build's own arguments, those arguments, and
    the command that ran.
    """

    folder: Path

    def update(self) -> None:
        if (listed := Path(f"{self.folder}{NOT_RUN_SUFFIX}")).exists():
            self.not_run += os.fsdecode(listed.read_bytes()).splitlines()
            listed.unlink()
        for record in sorted(self.folder.iterdir(), key=lambda file: file.stat().st_mtime_ns):
            errors, *fields = record.read_bytes().split(b"\0")
            record.unlink()
            if len(fields) > 4:  # otherwise the wrapper was killed
                code, cwd, lines, count, *words = map(os.fsdecode, fields)
                args, command = words[: int(count)], words[int(count) :]
                skipped = _without_own_target(lines.strip().splitlines(), command)
                printed = _COLOUR.sub("", errors.decode(errors="replace"))
                self.show_call(command, skipped)
                self._add_call(Path(cwd), args, skipped, printed, failed=code != "0")

    def reset(self) -> None:
        super().reset()
        Path(f"{self.folder}.failed").unlink(missing_ok=True)

    def _add_call(
        self, cwd: Path, args: list[str], skipped: list[str], printed: str, *, failed: bool
    ) -> None:
        command = translate_gnu(args, str, lambda path: True)
        sources, objects = (
            tuple(Path(os.path.normpath(cwd / path)) for path in paths)
            for paths in (command.sources, command.objects)
        )
        probe = self.is_probe(cwd, sources, objects, command.output)
        self.asked_for_openmp |= "-fopenmp" in skipped
        if not probe:
            self.note_options(args, [arg for arg in skipped if arg != "-fopenmp"], sources)
        if failed:
            self.add_failure(
                CompileFailure(printed[:MAX_ERROR_BYTES], cwd, sources, (), False, probe)
            )
        elif command.output and not probe:
            self.note_warnings(cwd, printed, sources)
            self.add_success(Path(os.path.normpath(cwd / command.output)), linked=command.links)
            if command.links:
                self.linked_libraries.update(arg for arg in command.args if arg.startswith("-l"))
                self.linked_libraries.update(str(p) for p in objects if p.suffix in (".a", ".lib"))
            self.serial_openmp |= "-fopenmp" in skipped
