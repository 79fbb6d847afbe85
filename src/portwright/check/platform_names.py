"""Recognise the names of systems and compilers, in conditions, flags and file names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from portwright.check.visibility import (
    ANOTHER_SYSTEM,
    FEATURE_TEST,
    NEVER,
    WINDOWS,
    Truth,
    Visibility,
)

_WINDOWS = re.compile(r"(ms)?win(dows|32|64|nt)?|nt")
_OTHER_SYSTEMS = re.compile(
    r"(gnu)?linux\d?|darwin|mac|macosx?|osx|apple|ios|android|\w*bsd\d*|dragonfly|sunos\d?|solaris"
    r"|illumos|aix\d?|hpux|haiku|cygwin|msys|emscripten|wasi|wasm\d*|fuchsia|qnx\w*|zos|vxworks"
    r"|glibc|musl|bionic|redox"
)
_GCC_LIKE = re.compile(r"gcc|gnu\w{0,3}|g\+\+|(apple)?clang|intel|icc|unix")
_NEGATIONS = {"no", "not", "non", "without", "disable"}


def split_words(name: str) -> list[str]:
    """Split a name in snake case or camel case into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", name)]


@lru_cache(maxsize=2**14)
def system_truth(word: str) -> Truth | None:
    """Evaluate "the system is `word`". Return None if the word names no system."""
    word = word.lower()
    if _WINDOWS.fullmatch(word):
        return WINDOWS
    if word in ("posix", "unix"):
        return ~WINDOWS
    return ANOTHER_SYSTEM if _OTHER_SYSTEMS.fullmatch(word) else None


def compiler_truth(word: str, *, msvc: bool) -> Truth | None:
    """Evaluate "the compiler is `word`". Return None if the word names no compiler."""
    word = word.lower()
    if word in ("msvc", "cl"):
        return WINDOWS if msvc else NEVER
    if word.startswith("mingw"):
        return NEVER if msvc else WINDOWS
    if word in ("clang-cl", "intel-cl"):
        return NEVER
    return Truth(not msvc, None) if _GCC_LIKE.fullmatch(word) else None


@lru_cache(maxsize=2**14)
def flag_truth(name: str, *, msvc: bool) -> Truth | None:
    """Evaluate a flag such as IS_LINUX, onWindows or __APPLE__ by its name alone."""
    words = split_words(name)
    if not words:
        return None
    if _NEGATIONS.intersection(words):
        return FEATURE_TEST if any(map(system_truth, words)) else None
    for last in (words[-1], "".join(words[-2:])):
        is_ambiguous = last in ("win", "nt", "mac", "ios")  # each has other meanings
        if is_ambiguous and not {"is", "on", "os", "platform", "sys"}.issuperset(words[-2:-1]):
            continue
        if truth := system_truth(last) or compiler_truth(last, msvc=msvc):
            return None if last in ("cl", "intel") else truth
    return FEATURE_TEST if any(len(word) > 3 and system_truth(word) for word in words) else None


@lru_cache(maxsize=2**14)
def _split_systems(name: str) -> tuple[tuple[str, ...], set[Truth]]:
    """Split a name into its ordinary words and the systems that it mentions."""
    words = {word: system_truth(word) for word in split_words(name)}
    return tuple(w for w in words if not words[w]), set(filter(None, words.values()))


def platform_alternatives(names: Iterable[str]) -> dict[str, Visibility]:
    """Find the files or functions that are per-platform variants, like `io_posix` and `io_win32`.

    Only names that have both a Windows variant and another are returned.
    """
    split = {name: _split_systems(name) for name in names}
    for_windows = {stem for stem, systems in split.values() if systems == {WINDOWS}}
    for_others = {stem for stem, systems in split.values() if systems and WINDOWS not in systems}
    paired = for_windows & for_others
    visibilities = {}
    for name, (stem, systems) in split.items():
        if stem in paired and systems == {WINDOWS}:
            visibilities[name] = Visibility.WINDOWS_ONLY
        elif stem in paired and systems and WINDOWS not in systems:
            visibilities[name] = Visibility.HIDDEN
    return visibilities
