"""Decide which of the files that git ignores a build can do without.

pip builds in the folder itself, ignored files and all, and a wheel that lacks one may still pass
its tests. So a file is left out only when nothing suggests that the build reads it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from portwright.build.git import ignored_in, tracked_in
from portwright.host.textfile import read_toml
from portwright.model.findings import Failure

_LARGE_BYTES = 2**20
_CODE = re.compile(
    r"(?i).*\.(py[idx]?|px[di]|[ch](pp|xx|\+\+)?|cc|hh|in[cl]|[it]pp|cuh?|f(or|\d\d)?|s|asm|rs|go|zig"
    r"|cmake|proto|a|o|obj|lib|dll|exe|so(\.\d+)*|whl)|Cargo\.lock|CMakeLists\.txt"
)
_DATA = re.compile(r"(?i).*\.(bin|csv|tsv|jsonl|np[yz]|parquet|pkl|pth?|ckpt|h5|db|sqlite3?)")
# What editors, package managers and test tools leave behind.
_CLUTTER = re.compile(
    r"node_modules|htmlcov|\.(idea|vscode|ipynb_checkpoints|hypothesis|DS_Store|coverage(\..*)?)"
    r"|coverage\.xml|.*(\.log|\.sw[op]|~)"
)
_BUILD_FILE = re.compile(
    r"[^/]*(setup|build)[^/]*\.py|setup\.cfg|MANIFEST\.in|(.*/)?"
    r"(CMakeLists\.txt|[^/]*\.cmake|meson\.build|Cargo\.toml|build\.rs|Makefile|SConstruct)"
)
# Settings that name files in order to keep away from them.
_EXCLUDING = re.compile(r"exclude|prune|ignore|norecursedirs|omit|skip")
_EXCLUDING_LINE = re.compile(r"(?m)^[^\S\n]*(#|prune\b|(global-|recursive-)?exclude\b).*")


def is_clutter(name: str) -> bool:
    """Return whether a path is left by editors or other tools, and is no input of any wheel."""
    return bool(_CLUTTER.fullmatch(Path(name).name))


def _strings(value: object) -> Iterator[str]:
    """Yield the strings and keys of a TOML value, skipping the settings that exclude files."""
    if isinstance(value, Mapping):
        for key in (key for key in value if not _EXCLUDING.search(key)):
            yield from (key, *_strings(value[key]))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value


def _named_by_build(folder: Path) -> set[str]:
    """Collect the words of a project's build files, among which are the paths that it reads."""
    texts = []
    for name in filter(_BUILD_FILE.fullmatch, {*tracked_in(folder), *os.listdir(folder)}):  # noqa: PTH208
        if (folder / name).is_file():
            texts.append(_EXCLUDING_LINE.sub("", (folder / name).read_text("utf-8", "replace")))
    if (folder / "pyproject.toml").is_file():
        texts += _strings(read_toml(folder / "pyproject.toml"))
    words = set(re.findall(r"[\w.+-]+", "\n".join(texts)))
    return words | {word.lower().replace("-", "_") for word in words}  # as a package is named


def _has_code(folder: Path) -> bool:
    """Return whether a folder has source code or libraries anywhere beneath it."""
    for _, children, names in os.walk(folder):
        children[:] = [child for child in children if not is_clutter(child)]
        if any(map(_CODE.fullmatch, names)):
            return True
    return False


class _Selector:
    """Chooses the ignored paths of one project that are left out of its copy."""

    def __init__(self, folder: Path, patterns: Sequence[str]) -> None:
        from pathspec import GitIgnoreSpec  # slow to import, and many projects don't need it

        self._folder = folder
        self._named = _named_by_build(folder)
        try:
            self._spec = GitIgnoreSpec.from_lines(patterns)
        except (ValueError, re.error) as error:
            message = f"copy-ignored has an invalid pattern: {error}."
            raise Failure("bad-setting", message, "Write it as in .gitignore.") from error

    def _may_be_packaged(self, path: Path) -> bool:
        """Return whether the build files name a path, or it is among the project's modules."""
        parts = path.relative_to(self._folder).parts
        parents = path.parents[: len(parts) - 1]
        if path.name in self._named or (path / "__init__.py").exists():
            return True
        if is_clutter(path.name):
            in_package = any((parent / "__init__.py").exists() for parent in parents)
            return in_package and path.name == "node_modules"
        if parts[0] == "src" or not self._named.isdisjoint(parts):
            return True
        # setuptools takes its list of a package's data from an earlier build's egg-info.
        return path.suffix == ".egg-info" or any(any(each.glob("*.py")) for each in parents)

    def left_out(self, path: Path) -> list[Path]:
        """List what to leave out of one ignored file or folder."""
        if self._may_be_packaged(path):
            return self._apply(path, keep=True)
        if is_clutter(path.name) or _DATA.fullmatch(path.name):
            return self._apply(path, keep=False)
        if path.is_dir() and not _has_code(path):
            return self._apply(path, keep=False)
        return self._apply(path, keep=None)

    def _apply(self, path: Path, keep: bool | None) -> list[Path]:
        """List what to leave out of a path, by the copy-ignored setting or else by `keep`.

        If `keep` is None, only clutter and large files that aren't code are left out.
        """
        if keep is not None and not self._spec.patterns:
            return [] if keep else [path]
        if path.is_dir() and not path.is_symlink() and (children := sorted(path.iterdir())):
            left = []
            for child in children:
                keep_child = False if keep is None and is_clutter(child.name) else keep
                left += self._apply(child, keep_child)
            return [path] if left == children else left
        name = path.relative_to(self._folder).as_posix() + ("/" if path.is_dir() else "")
        chosen = self._spec.check_file(name).include
        if chosen is not None:
            keep = chosen
        elif keep is None:
            keep = path.lstat().st_size < _LARGE_BYTES or bool(_CODE.fullmatch(path.name))
        return [] if keep else [path]


def ignored_to_skip(
    folder: Path, patterns: Sequence[str], is_copied: Callable[[Path], bool]
) -> set[Path]:
    """Find the ignored files and folders to leave out of a project's copy.

    `patterns` are those of the copy-ignored setting. `is_copied` is false for what stays behind in
    any case, which need not be looked into.
    """
    paths = (folder / name for name in ignored_in(folder))
    ignored = list(filter(is_copied, paths))
    if not ignored:
        return set()
    selector = _Selector(folder, patterns)
    return {left for path in ignored for left in selector.left_out(path)}
