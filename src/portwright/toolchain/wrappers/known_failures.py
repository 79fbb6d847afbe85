"""The errors that a compile had before its header fixups, kept for the next build.

ccache keeps no failure, so each build would have to fail once more to learn the same fixups.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from portwright.host.cache import Cache
from portwright.host.hashes import digest, sha256_of

_HOME = "\0"
_FILE_IN_MESSAGE = re.compile(r"(?m)^(?:In file included from )?(\S.*?):\d+:(?:\d+: \w|$)")


@dataclass(frozen=True)
class KnownFailures:
    """Errors by command. They hold for as long as every file that they mention is unchanged."""

    cache: Cache
    home: Path
    """The build's private folder, which differs each time."""
    compiler: str

    def _portable(self, text: str) -> str:
        return text.replace(str(self.home), _HOME)

    def _name(self, cwd: Path, args: Sequence[str]) -> str:
        # The output is left out, since a precompile writes it elsewhere.
        kept = [arg for before, arg in zip(["", *args], args, strict=False) if before != "-o"]
        return f"errors-{digest(self.compiler, *map(self._portable, (str(cwd), *kept)))}"

    def _hash_of_files(self, cwd: Path, errors: Sequence[str]) -> str:
        names = sorted({name for text in errors for name in _FILE_IN_MESSAGE.findall(text)})
        files = (Path(os.path.normpath(cwd / name)) for name in names)
        return digest(*(sha256_of(file) if file.is_file() else "" for file in files))

    def recall(self, cwd: Path, args: Sequence[str]) -> list[str]:
        """Return the errors of each attempt that this command would fail."""
        with suppress(OSError, ValueError):
            stored = self.cache.path("compiled", self._name(cwd, args)).read_bytes()
            expected, *portable = json.loads(stored)
            errors = [text.replace(_HOME, str(self.home)) for text in portable]
            if self._hash_of_files(cwd, errors) == expected:
                return errors
        return []

    def remember(self, cwd: Path, args: Sequence[str], errors: Sequence[str]) -> None:
        """Keep the errors that a command had before it succeeded."""
        content = [self._hash_of_files(cwd, errors), *map(self._portable, errors)]
        self.cache.write("compiled", self._name(cwd, args), json.dumps(content).encode())
