"""Run in UTF-8 mode when the machine's locale has another encoding.

Wheels, Wine and the compilers all assume that file names are UTF-8. Python assumes the locale's
encoding, and that can't be changed once it has started.
"""

from __future__ import annotations

import os
import sys

_LOCALE_VARIABLE = "PORTWRIGHT_LOCALE_ENCODING"


def restart_in_utf8(*, include_children: bool) -> None:
    """Replace this process by one in UTF-8 mode, unless file names are UTF-8 already."""
    encoding = sys.getfilesystemencoding()
    if encoding == "utf-8" or not sys.executable:
        return
    env = dict(os.environ)
    if encoding != "ascii":  # ASCII doesn't define other bytes, so they are read as UTF-8
        env[_LOCALE_VARIABLE] = encoding
    if include_children:
        # Not PYTHONUTF8, which would reach Python on Windows and hide its code page from tests.
        env["LC_ALL"] = "C.UTF-8"
    os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], env)


def terminal_encoding() -> str | None:
    """Return the encoding of the user's locale, if this process was restarted in UTF-8 mode."""
    return os.environ.get(_LOCALE_VARIABLE)


def decode_from_locale(text: str) -> str:
    """Decode an argument or a variable that was typed in the locale's encoding. Not for paths."""
    encoding = terminal_encoding()
    # Python keeps each byte that isn't UTF-8 as one of these surrogates.
    if encoding and any("\udc80" <= letter <= "\udcff" for letter in text):
        return os.fsencode(text).decode(encoding, "surrogateescape")
    return text
