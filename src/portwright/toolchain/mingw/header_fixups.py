"""Work around a difference between clang with MinGW and cl, once a compile fails on it.

No file is changed. clang is shown other contents for some, through a file system overlay.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from portwright.host.hashes import digest
from portwright.toolchain.base import Toolchain, without_unused_warnings
from portwright.toolchain.mingw.header_patches import FEW_INTRINSICS
from portwright.toolchain.mingw.newer_headers import NEWER_MACROS, needs_newer_headers

# An error about a name that is declared twice, up to the note with its previous declaration.
# The groups are the error's file, the name if it is given, and the note's file, line and column.
_CLASH = re.compile(
    r"^(.+?):\d+:\d+: error: (?:redefinition of (?:enumerator )?|conflicting types for "
    r"|static declaration of |typedef redefinition|declaration of |functions that differ only)"
    r"(?:'(\w+)')?.*\n(?:(?!.*: error: ).*\n)*?(.+?):(\d+):(\d+): note: previous de",
    re.MULTILINE,
)
# An error, and the header that supplies what Microsoft's headers would have brought in unasked.
_SUPPLEMENTS = {
    r"error: (?:(?:unknown type name|use of undeclared identifier) '(?:u?int\w+_t|U?INT\w*_M[AINX]+"
    r"|assert|mem(?:cpy|set|cmp)|str(?:len|cmp))'|no \w+ named '\w+' in namespace 'std')": (
        "portwright_std.h"
    ),
    r"error: use of undeclared identifier '(min|max)'": "portwright_minmax.h",
}
# Old projects bring these for the Visual Studio that lacked them, where they hide the system's.
_STANDARD_HEADER = re.compile(
    r"(?m)^(?:In file included from )?((?:.+/)?(?:stdint|inttypes|stdbool)\.h):\d+:(?:\d+: \w+:|$)"
)
# Its groups are the place of the first argument too many, how many are expected, and the function.
_EXTRA_ARGUMENTS = re.compile(
    r"(?m)^(.+?):(\d+):(\d+): error: too many arguments to function call, expected "
    r"(single|[0-8]\b).*\n(?:(?!.*: error: ).*\n)*?.*: note: '(\w+)' declared here"
)
# Intrinsics such as _bswap and _xgetbv have only their underscore in common.
_INTRINSIC = re.compile(
    r"(?:error|warning): (?:.*'(?:__m(?:128|256|512|mask)|_mm|_MM_|_CMP_|_+tile)"
    r"|.*(?:undeclared|implicit(?:ly)? declar)[\w ]*'_)"
)
_EMPTY_ELIF = re.compile(
    r"(?m)^(.+?):\d+:\d+: error: expected value in expression\n.*\|\s*#\s*elif\s*$"
)
_INLINE_MACROS = (b"__CRT_INLINE", b"_INTRIN_INLINE", b"__forceinline", b"FORCEINLINE")
_INLINE_FUNCTION = re.compile(rb"(?:%s)\b[^;{(#]*?\b(\w+)\s*\(" % b"|".join(_INLINE_MACROS))
_POSITION = re.compile(r".+?:(\d+):(\d+): ")


@cache
def inline_functions(sysroot: Path) -> frozenset[str]:
    """List the functions that MinGW's headers define inline.

    Code that defines `__attribute__` away for MSVC gets a copy of each in every object.
    """
    names = set()
    for header in (sysroot / "include").glob("**/*.h"):
        text = header.read_bytes()
        if any(macro in text for macro in _INLINE_MACROS):
            names.update(_INLINE_FUNCTION.findall(text))
    return frozenset(name.decode() for name in names)


def _dropping_macro(count: int) -> str:
    """Define a macro that calls a function with its first arguments, and evaluates the rest."""
    kept = [f"a{number}" for number in range(count)]
    body = f"((void)(__VA_ARGS__), function({', '.join(kept)}))"
    return f"-DPORTWRIGHT_CALL_{count}({','.join(['function', *kept, '...'])})={body}"


class HeaderFixups:
    """The flags that one compile has turned out to need."""

    def __init__(
        self,
        toolchain: Toolchain,
        scratch: Path,
        newer_headers: Callable[[], Sequence[Path]] | None = None,
    ) -> None:
        self._system = toolchain.sysroot / "include"
        self._toolchain_roots = (toolchain.sysroot, toolchain.llvm)
        self._scratch = scratch
        self._newer_headers = newer_headers
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.learnt_from: list[str] = []
        """The errors of each attempt that called for a fixup."""
        self._is_recalled = False
        self._has_newer_headers = False
        self._shown: dict[Path, Path] = {}
        """For each file that clang is not to see as it is, the file that it sees."""
        self._originals: dict[Path, bytes] = {}
        """What those files held when their other contents were made."""
        self._changes: list[str] = []
        """What was done to them, in words that are the same in every build."""
        self._options = [f"-D{FEW_INTRINSICS}"]
        self._overlay: list[str] = []

    @property
    def flags(self) -> list[str]:
        return without_unused_warnings(self._options + self._overlay)

    def is_outdated(self) -> bool:
        """Return whether clang would be shown a copy of a file that has changed since."""
        originals = self._originals.items()
        return any(not file.is_file() or file.read_bytes() != was for file, was in originals)

    def _read(self, file: Path) -> bytes:
        return self._shown.get(file, file).read_bytes()

    def _show(self, file: Path, content: bytes) -> None:
        if content != (current := self._read(file)):
            if file not in self._shown:
                self._originals[file] = current
            self._shown[file] = Path(tempfile.mkdtemp(dir=self._scratch), file.name)
            self._shown[file].write_bytes(content)
            self._changes.append(digest(file.name, content))

    def _clashes(self, errors: str, cwd: Path) -> Iterator[tuple[Path, str]]:
        """Yield the names that both the project and a system header declare, with that header."""
        for clash in _CLASH.finditer(errors):
            later, earlier = (Path(os.path.normpath(cwd / path)) for path in clash.group(1, 3))
            position = _POSITION.match(clash[0])
            is_later = later.is_relative_to(self._system)
            if not position or is_later == earlier.is_relative_to(self._system):
                continue
            header = later if is_later else earlier
            line, column = position.groups() if is_later else clash.group(4, 5)
            text = self._read(header).split(b"\n")[int(line) - 1][int(column) - 1 :]
            word = re.match(rb"\w+", text)
            if name := clash[2] or (word and word[0].decode()):
                yield header, name

    def _hide_clashes(self, errors: str, cwd: Path) -> None:
        """Projects declare for themselves what MinGW's headers have and Microsoft's lack."""
        clashes = set(self._clashes(errors, cwd))
        for header in sorted({header for header, _ in clashes}):
            names = "|".join(sorted(name for other, name in clashes if other == header))
            # If a macro made the name, nothing matches, and the compiler's own error is reported.
            pattern = rf"\b(?!mingw_)({names})\b(?!\.h)".encode()
            self._show(header, re.sub(pattern, rb"mingw_\1", self._read(header)))

    def _use_standard_headers(self, errors: str, cwd: Path) -> None:
        for name in sorted(set(_STANDARD_HEADER.findall(errors))):
            header = Path(os.path.normpath(cwd / name))
            is_projects = not any(header.is_relative_to(root) for root in self._toolchain_roots)
            if is_projects and header.is_file() and b"_MSC" in self._read(header):
                self._show(header, f"#include_next <{header.name}>\n".encode())

    def _drop_extra_arguments(self, errors: str, cwd: Path) -> None:
        """In C, cl only warns of a call with too many arguments."""
        # From the end, so that a change doesn't move the places that are still to come.
        for name, line, column, expected, function in reversed(_EXTRA_ARGUMENTS.findall(errors)):
            file = Path(os.path.normpath(cwd / name))
            text = self._read(file)
            place = sum(map(len, text.splitlines(keepends=True)[: int(line) - 1])) + int(column) - 1
            calls = list(re.finditer(rb"(?<![\w.>])%s\s*\(" % function.encode(), text[:place]))
            if not calls or re.search(rb"[;{}]", text[calls[-1].end() : place]):
                continue  # a macro makes the call
            count = 1 if expected == "single" else int(expected)
            call = f"PORTWRIGHT_CALL_{count}({function}, ".encode()
            self._show(file, text[: calls[-1].start()] + call + text[calls[-1].end() :])
            if _dropping_macro(count) not in self._options:
                self._options.append(_dropping_macro(count))

    def _fill_empty_conditions(self, errors: str, cwd: Path) -> None:
        """cl doesn't look at the condition of an #elif that follows a branch which it took."""
        for name in sorted(set(_EMPTY_ELIF.findall(errors))):
            file = Path(os.path.normpath(cwd / name))
            self._show(
                file, re.sub(rb"(?m)^([ \t]*#[ \t]*elif)(?=[ \t]*\r?$)", rb"\1 0", self._read(file))
            )

    def _write_overlay(self, cwd: Path) -> None:
        """Write the overlay under a hash of the changes, since ccache knows it only by its name."""
        roots = [
            {"type": "file", "name": str(file), "external-contents": str(shown)}
            for file, shown in self._shown.items()
        ]
        staged = Path(tempfile.mkdtemp(dir=self._scratch), "overlay")
        content = {"version": 0, "use-external-names": False, "roots": roots}
        staged.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
        places = (os.path.relpath(file, self._scratch) for file in self._shown)
        overlay = staged.replace(self._scratch / f"{digest(*self._changes, *places)}.overlay")
        name = str(overlay)
        with suppress(ValueError):  # on another drive
            name = os.path.relpath(overlay.resolve(), cwd.resolve())  # the same in every build
        self._overlay = ["-ivfsoverlay", name]

    def recall(self, attempts: Sequence[str], cwd: Path, *, is_c_for_cl: bool) -> None:
        """Add the flags that the errors of an earlier build called for."""
        for errors in attempts:
            self.learn(errors, cwd, is_c_for_cl=is_c_for_cl)
        self._is_recalled = bool(attempts)

    def lacked_intrinsics(self, warnings: str) -> bool:
        """Restore the intrinsics if C called one undeclared, and return whether to try again."""
        if f"-D{FEW_INTRINSICS}" not in self._options or not _INTRINSIC.search(warnings):
            return False
        self._options.remove(f"-D{FEW_INTRINSICS}")
        self.learnt_from.append(warnings)
        return True

    def learn(self, errors: str, cwd: Path, *, is_c_for_cl: bool = False) -> bool:
        """Add the flags that these errors call for, and return whether to try again."""
        if self._is_recalled and errors:  # what was recalled may be the cause
            self._start_afresh()
            return True
        before = self.flags
        if _INTRINSIC.search(errors):
            self._options = [each for each in self._options if each != f"-D{FEW_INTRINSICS}"]
        changes = len(self._changes)
        for error, header in _SUPPLEMENTS.items():
            if header not in self._options and re.search(error, errors):
                self._options += ["-include", header]
        if self._newer_headers and not self._has_newer_headers and needs_newer_headers(errors):
            newer, self._has_newer_headers = self._newer_headers(), True
            self._shown |= {self._system / header.name: header for header in newer}
            self._changes += map(str, newer[:1])
            self._options += NEWER_MACROS
        else:
            self._use_standard_headers(errors, cwd)
            self._fill_empty_conditions(errors, cwd)
        if len(self._changes) == changes:  # otherwise these errors may go away by themselves
            self._hide_clashes(errors, cwd)
            if is_c_for_cl:
                self._drop_extra_arguments(errors, cwd)
        if len(self._changes) > changes:
            self._write_overlay(cwd)
        if self.flags == before:
            return False
        self.learnt_from.append(errors)
        return True
