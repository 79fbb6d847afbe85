"""Finding the files that a build uses in some other way than by compiling or copying them.

A header may also give setup.py its version, and a module may be the input of a code generator.
After a change to such a file, only the backend knows what to do.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.build.environment import BuildEnv

_SCRIPT = Path(__file__).parent / "on_target/note_reads.py"
_MODULE = "_portwright_note_reads"
_REPORT = "portwright/read.txt"
_WORD = re.compile(r"[\w.+-]+")
# The lines of build.ninja that have CMake's or Meson's own inputs, or those of a custom command.
_NINJA_USE = re.compile(
    r"(?m)^build .*: (?:CUSTOM_COMMAND\w*|RERUN_CMAKE|REGENERATE_BUILD) ([^\n]*)"
)
_CMAKE_USE = re.compile(
    r"(?i)\b(?:file\s*\(\s*(?:READ|STRINGS)|(?:configure_file|execute_process"
    r"|add_custom_command|add_custom_target)\s*\()([^)]*)"
)
_RUST_USE = re.compile(r"\binclude(?:_str|_bytes)?!\s*\(([^;]*)")


@dataclass(frozen=True)
class OtherReads:
    """Such files, by their paths, or just by their names where no more is known."""

    paths: frozenset[Path]
    names: frozenset[str]

    def __contains__(self, file: Path) -> bool:
        return file in self.paths or file.name in self.names


def trace_python_reads(env: BuildEnv) -> None:
    """Have every Python of a build report the project's files that it reads."""
    if not env.venv:
        return
    report = env.home / _REPORT
    report.touch()
    tree, file = map(env.runner.target_path, (env.source.tree, report))
    start = f"import {_MODULE}; {_MODULE}.start({tree!a}, {file!a})\n"
    env.venv.add_files({f"{_MODULE}.py": _SCRIPT.read_text("utf-8"), f"{_MODULE}.pth": start})


def _uses_in_build_files(env: BuildEnv, folders: Sequence[Path]) -> Iterator[str]:
    """Yield the parts of the build's files that name such inputs."""
    settings = env.job.settings
    yield from (*settings.before_all, *settings.before_build)
    for file in filter(Path.is_file, env.source.files):
        if file.name == "CMakeLists.txt" or file.suffix == ".cmake":
            yield from _CMAKE_USE.findall(file.read_text("utf-8", "replace"))
        elif file.name == "build.rs" or file.suffix in (".i", ".swg"):  # the last two are SWIG's
            yield file.read_text("utf-8", "replace")
        elif file.suffix == ".rs":
            yield from _RUST_USE.findall(file.read_text("utf-8", "replace"))
    for root in folders:
        for folder, children, names in os.walk(root):
            if "CACHEDIR.TAG" in names and "build.ninja" not in names:
                children.clear()
            if "build.ninja" in names:
                text = Path(folder, "build.ninja").read_text("utf-8", "replace")
                # What follows || must only be built first.
                yield from (inputs.partition("||")[0] for inputs in _NINJA_USE.findall(text))


def take_python_reads(env: BuildEnv) -> frozenset[Path]:
    """List the files that the build's Pythons have read since the last call."""
    if not env.venv:
        return frozenset()
    lines = set((env.home / _REPORT).read_text("utf-8").splitlines())
    (env.home / _REPORT).write_bytes(b"")
    return frozenset(Path(os.path.realpath(env.runner.host_path(line, env.home))) for line in lines)


def names_in_build_files(env: BuildEnv, folders: Sequence[Path]) -> frozenset[str]:
    """List the names of such files, after a build whose source and build folders are `folders`."""
    texts = _uses_in_build_files(env, folders)
    return frozenset(word for text in texts for word in _WORD.findall(text))
