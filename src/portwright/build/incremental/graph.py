"""Which compile or link made each file of a build, from what, and which are out of date."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from portwright.build.incremental.calls import RecordedCall
from portwright.host.hashes import sha256_of

_LINKED = re.compile(r"(?i).*\.(o|obj|lo|a|lib|rlib|res|dll|pyd|so[.\d]*|[pg]ch)")
_IMPORT_LIBRARY = re.compile(r"--out-implib[=,]([^,]+)")
_HAS_INCLUDE = re.compile(rb"""__has_include\w*\s*\(\s*["<](?:[^">\n]*/)?([^">\n]+)""")
# What comes before a path within an argument, as in -Wl,--version-script=PATH.
_SEPARATORS = re.compile(r"[,=]|/\w+:")


@dataclass(frozen=True, eq=False)
class BuildStep:
    """A recorded call, with the hash that each of its inputs had."""

    call: RecordedCall
    output: Path
    other_outputs: Sequence[Path]
    inputs: dict[Path, str]
    is_understood: bool
    """Whether all its inputs are known, and its output is as it left it."""


def _library_files(args: Sequence[str], cwd: Path) -> Iterator[Path]:
    """Yield the files that a link's -l options may stand for."""
    folders = [cwd / folder for flag, folder in pairwise(args) if flag == "-L"]
    for name in (arg[2:].lstrip(":") for arg in args if arg.startswith("-l")):
        names = [name, f"{name}.lib", *(f"lib{name}.{end}" for end in ("a", "so", "dll.a", "lib"))]
        yield from (folder / each for folder in folders for each in names)


class BuildGraph:
    """The steps of a build, for the files under some folders. All others are taken to be fixed."""

    def __init__(self, folders: Sequence[Path], originals: Collection[Path]) -> None:
        """`originals` are the project's own files, which need no step to make them."""
        self.originals = set(originals)
        self.probed: set[Path] = set()
        """The project's files that were read by calls whose output is gone, as a probe's is."""
        self._folders = tuple(f"{folder}/" for folder in folders)
        self._steps: dict[Path, BuildStep] = {}
        self._hashes: dict[Path, tuple[tuple[int, ...], str]] = {}

    def hash_of(self, file: Path) -> str:
        """Hash a file, unless it is unchanged since the last time. A missing one gives ''."""
        try:
            status = file.stat()
        except OSError:
            return ""
        stamp = (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)
        known = self._hashes.get(file)
        if not known or known[0] != stamp:
            known = self._hashes[file] = stamp, sha256_of(file)
        return known[1]

    def covers(self, file: Path | str) -> bool:
        """Return whether a file is in one of the folders that can change."""
        return str(file).startswith(self._folders)

    def add(self, calls: Sequence[RecordedCall]) -> None:
        """Take in the calls of a build that has ended."""

        @cache
        def own_file(path: str) -> Path | None:
            real = os.path.realpath(path)
            is_file = os.path.isfile(real)  # noqa: PTH113 - an argument may be too long for a name
            return Path(real) if is_file and self.covers(real) else None

        # ar may be called several times to fill one archive.
        writes = Counter(call.output for call in calls if call.is_archive)
        for call in calls:
            cwd = call.cwd
            named = [piece for arg in call.args for piece in {arg, *_SEPARATORS.split(arg)}]
            named = [name for name in named if name and not name.startswith("-")]
            paths = [cwd / name for name in (*named, *(call.included or ()))]
            paths += _library_files(call.args, cwd)
            files = {file for path in paths if (file := own_file(str(path)))}
            output = own_file(str(call.output))
            if not output:
                self.probed |= files & self.originals
                continue
            libraries = _IMPORT_LIBRARY.findall(" ".join(f"{arg}," for arg in call.args))
            others = [file for name in libraries if (file := own_file(str(cwd / name)))]
            inputs = {
                file: self.hash_of(file)
                for file in files - {output, *others}
                if file.suffix not in (".d", ".pdb", ".map") or file in self.originals
            }
            if call.is_archive:  # ranlib writes it again
                is_as_left = writes[call.output] == 1
            else:
                is_as_left = output.stat().st_mtime_ns <= call.finished_ns
            linked = (cwd / arg for arg in call.args if _LINKED.fullmatch(arg) and arg[0] != "-")
            has_lost_input = any(self.covers(file) and not file.exists() for file in linked)
            is_understood = is_as_left and call.included is not None and not has_lost_input
            self._steps[output] = BuildStep(call, output, others, inputs, is_understood)

    def _makers(self) -> dict[Path, BuildStep]:
        steps = self._steps.values()
        return {file: step for step in steps for file in (step.output, *step.other_outputs)}

    def output_with_hash(self, sha256: str) -> Path | None:
        """Find the file that a step made and that has these contents."""
        linked = (path for path, step in self._makers().items() if "-c" not in step.call.args)
        return next((path for path in linked if self.hash_of(path) == sha256), None)

    def steps_for(self, outputs: Iterable[Path]) -> list[list[Path]] | None:
        """List the outputs that lead to these, in groups that each need only earlier groups.

        Return None if something on the way was made or changed by a tool that was not recorded.
        """
        makers = self._makers()
        needs: dict[Path, set[Path]] = {}
        pending = list(outputs)
        while pending:
            step = makers.get(pending.pop())
            if not step or not step.is_understood:
                return None
            made = {file for file in step.inputs if file in makers}
            if any(_LINKED.fullmatch(f.name) for f in step.inputs.keys() - made - self.originals):
                return None
            needs[step.output] = {makers[file].output for file in made}
            pending += needs[step.output] - needs.keys()
        order = TopologicalSorter(needs)
        try:
            order.prepare()
        except CycleError:
            return None
        groups = []
        while ready := order.get_ready():
            groups.append(sorted(ready))
            order.done(*ready)
        return groups

    @property
    def outputs(self) -> list[Path]:
        return list(self._steps)

    def step(self, output: Path) -> BuildStep:
        return self._steps[output]

    def users_of(self, file: Path) -> set[Path]:
        """Return the outputs of the steps that read a file."""
        return {output for output, step in self._steps.items() if file in step.inputs}

    def out_of_date(self, outputs: Iterable[Path]) -> list[Path]:
        """Select the outputs that are missing or whose inputs have changed."""
        hash_of = cache(self.hash_of)
        return [
            output
            for output in outputs
            if not output.exists()
            or any(hash_of(file) != known for file, known in self._steps[output].inputs.items())
        ]

    def may_include(self, names: Collection[str]) -> list[Path]:
        """Select the outputs of the compiles that read a file with such a name, or ask for one."""

        @cache
        def asks(file: Path) -> bool:
            is_source = not _LINKED.fullmatch(file.name) and file.is_file()
            asked = _HAS_INCLUDE.findall(file.read_bytes()) if is_source else []
            return any(os.fsdecode(name).lower() in names for name in asked)

        return [
            output
            for output, step in self._steps.items()
            if any(path.rpartition("/")[2].lower() in names for path in step.call.included or ())
            or any(map(asks, step.inputs))
        ]

    def discard(self, outputs: Iterable[Path]) -> None:
        """Remove outputs and all that was made from them, so that any build system makes them."""
        pending = set(outputs)
        while pending:
            step = self._steps.pop(pending.pop())
            for file in (step.output, *step.other_outputs):
                file.unlink(missing_ok=True)
                pending |= self.users_of(file)
