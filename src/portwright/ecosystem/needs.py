"""Reading from a build's output which headers, libraries and programs it did not find."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

from portwright.ecosystem.catalogue import Need, NeedKind

_PROGRAM = r"([\w.+:/\\-]+)"
# The words of compilers, linkers, CMake, Meson, pkg-config, Cargo, Python, sh, make and cmd.exe.
_MESSAGES: list[tuple[NeedKind, str]] = [
    ("header", r"fatal error: '([^']+)' file not found|fatal error: (\S+): No such file"),
    ("header", r"C1083: [^'\n]+'([^']+\.h\w*)'"),
    ("library", r"cannot find -l([\w.+-]+)|library not found for -l(\S+)"),
    ("library", r"LNK1(?:181|104): [^'\n]+'(?:lib)?([\w.+-]+)\.lib'"),
    ("header", r"(?:header|Header) ['\"]?([\w./+-]+\.h\w*)['\"]? (?:not found|not usable)"),
    (
        "library",
        r"unable to find library -l(\S+)|error: could not open '(?:lib)?(\S+?)\.(?:lib|a)'",
    ),
    ("library", r"library ['\"](\S+)['\"] not found|could not find native static library `(.+?)`"),
    ("cmake", r"Could NOT find (\w+)|package configuration file provided by\s+\"([\w+-]+)\""),
    ("pkg-config", r"[Dd]ependency [\"'](.+?)[\"'] not found"),
    ("pkg-config", r"No package '(.+?)' found|Package '(.+?)'(?:, required by .*,)? not found"),
    ("pkg-config", r"Package (\S+) was not found in the pkg-config search path"),
    ("pkg-config", r"required packages were not found:\s+- ([\w.+-]+)"),
    ("crate", r"failed to run custom build command for `([\w-]+)"),
    ("pkg-config", r"Dependency lookup for (\S+) with method"),
    ("program", r"'(fortran|nasm)' compiler binary not defined in cross file"),
    ("program", r"No CMAKE_(?:ASM_)?(Fortran|NASM)_COMPILER could be found"),
    (
        "program",
        r"Unknown compiler\(s\): .*'(gfortran|nasm)'|Program(?:\(s\))? \[?'([^']+)'.* not found",
    ),
    ("program", r"Could not find (\w+) using the following names: (?=.*)"),
    ("program", rf"command '{_PROGRAM}' failed: (?:None|No such file|.*not found)"),
    ("program", r"in _execute_child\n(?:  .*\n)+FileNotFoundError: .*: '(.+)'"),
    ("program", r"No such file or directory: '([\w.+-]+[-_]config)'"),
    ("program", rf"(?m)^\S+: (?:line )?\d+: (?:exec: |eval: )?{_PROGRAM}: (?:command )?not found$"),
    ("program", rf"(?m)^(?:g?make(?:\[\d+\])?|env): '?{_PROGRAM}'?: No such file or directory"),
    ("program", rf"Can't recognize '\"?{_PROGRAM}.*' as an internal or external command"),
]
_SAYS_IT_LACKS = re.compile(
    r"(?i)not (be )?(found|find|installed|available|locate|determine|load)|missing|unable to|requir"
    r"|can(no|')t (find|locate)|couldn't|please (set|install|specify)|no usable"
    r"|failed to (find|load)|must be (set|provided|specified)"
)
# These are packages too, but in an error message they are more likely English.
_ORDINARY_WORDS = frozenset({"make", "patch", "benchmark", "node", "arrow", "magic", "lame", "z"})
_FOLDER_VARIABLE = re.compile(r"\b[A-Z][A-Z\d_]*_(?:DIR|ROOT|PREFIX|HOME)\b")


@dataclass(frozen=True)
class Lacks:
    """What one try of a build did not find."""

    needs: Sequence[Need] = ()
    variables: Sequence[str] = ()
    """The variables for a library's folder that its error message asks for."""
    asked: Sequence[Need] = ()
    """What else it looked for in vain, and went on without."""
    present: Collection[str] = ()
    """The names of the known libraries that it had."""


def optional_needs(output: str) -> list[Need]:
    """List the dependencies that Meson looked for and did not find."""
    return [Need("pkg-config", name) for name in re.findall(r"dependency (\S+) found: NO", output)]


def stated_needs(text: str) -> list[Need]:
    """List what a tool says that it did not find, in the order in which it says so."""
    found = []
    for kind, pattern in _MESSAGES:
        for match in re.finditer(pattern, text):
            name = next(filter(None, match.groups()))
            if kind == "program":
                name = re.sub(r"(?i)\.(exe|bat|cmd)$|_EXECUTABLE$", "", PureWindowsPath(name).name)
            found.append((match.start(), Need(kind, name)))
    return list(dict.fromkeys(need for _, need in sorted(found, key=lambda pair: pair[0])))


def guessed_needs(text: str) -> Iterator[Need]:
    """Yield the words of a project's own error message that may name what it lacks."""
    for line in filter(_SAYS_IT_LACKS.search, text.splitlines()):
        for word in re.findall(r"(?<![\w/\\.+-])[A-Za-z][\w+./-]*\w", line):
            if re.search(r"\.h(pp)?$", word):
                yield Need("header", word, is_guess=True)
            elif re.fullmatch(r".+[-_]config", word):
                yield Need("program", word, is_guess=True)
            elif re.fullmatch(r"[A-Z\d]+(_[A-Z\d]+)+", word):  # such as GDAL_VERSION
                yield from (Need("name", part, is_guess=True) for part in word.split("_")[:-1])
            elif word.lower() not in _ORDINARY_WORDS:
                name = re.sub(r"(?i)\.(dll|lib|so|a|exe|pc)$", "", word)
                yield Need("name", name, is_guess=True)


def downloaded_library(url: str) -> Need:
    """Guess which library a build tried to download, as many do only if they don't find it."""
    return Need(
        "download", re.split(r"[-_.]v?\d|\.(?:tar|zip)", url.rpartition("/")[2])[0], is_guess=True
    )


def folder_variables(text: str) -> list[str]:
    """List the variables for a folder that an error message mentions, such as CURL_DIR."""
    lines = filter(_SAYS_IT_LACKS.search, text.splitlines())
    return list(dict.fromkeys(name for line in lines for name in _FOLDER_VARIABLE.findall(line)))
