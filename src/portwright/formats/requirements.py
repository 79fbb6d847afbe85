"""Requirements as people write them down: on a command line, or in pip's files."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from portwright.host.credentials import redact
from portwright.host.textfile import read_text
from portwright.model.findings import Failure, Skipped, no_such

_OPTION = re.compile(r"(--[\w-]+|-\w)(?:\s*=\s*|\s*)(.*)", re.DOTALL)
_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_WITHOUT_EFFECT = ("--require-hashes", "--trusted-host", "--use-feature")
_NOT_FOLLOWED = ("--no-binary", "--prefer-binary")
_ADDRESS = re.compile(r"[a-z][\w+]*://|(git|hg|svn|bzr)\+|file:")
_ARCHIVE = re.compile(r"\.(whl|zip|tar\.gz|tgz|tar\.bz2)(#.*)?$")
_WHEEL = re.compile(r"(?<![^/\\-])([^/\\-]++)-[^/\\]+\.whl(\?.*)?(#.*)?$")


@dataclass
class Wanted:
    """What is to be installed, and where the files that said so say to look."""

    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    projects: list[tuple[Path, set[str]]] = field(default_factory=list)
    """Folders, with extras, whose own requirements are yet to be read."""
    index_url: str | None = None
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    no_index: bool = False
    pre: bool = False
    requires_python: str | None = None
    only_binary: set[str] = field(default_factory=set)
    hashes: dict[str, set[str]] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    """For some projects, the one index that a lock file takes them from."""
    unread: list[str] = field(default_factory=list)
    """Sources of which only a build would tell what they need."""
    skipped: list[Skipped] = field(default_factory=list)

    def note_hashes(self, name: str, text: str) -> None:
        if found := re.findall(r"sha256\W{1,4}([0-9a-fA-F]{64})", text):
            self.hashes.setdefault(canonicalize_name(name), set()).update(map(str.lower, found))

    def add(self, text: str, folder: Path = Path()) -> None:
        """A requirement, the path or address of a file, or a project's folder."""
        text = text.strip()
        if text[:1] in "\"'" and text[:1] == text[-1:]:  # cmd.exe passes single quotes on
            text = text[1:-1]
        end = len(re.split(r";\s", text, maxsplit=1)[0].rstrip())
        text, marker = text[:end], text[end:]
        extras = "".join(re.findall(r"\[[\w,. -]*\]$", text))
        place, text = text.removesuffix(extras), text + marker
        is_address = bool(_ADDRESS.match(place))
        is_path = (
            not is_address
            and "@" not in place
            and bool(re.search(r"^\.|[\\/]", place) or _ARCHIVE.search(place))
        )
        if not (is_address or is_path):
            self.requirements.append(parse_requirement(text))
            if re.fullmatch(r"[\w.-]{1,200}", place) and Path(place, "pyproject.toml").is_file():
                reason = f"{place} was looked up on the index. Write ./{place} for the folder."
                self.skipped.append(Skipped(f"The folder {place}", reason))
        elif wheel := _WHEEL.search(place):
            url = place if is_address else _existing(place, folder).absolute().as_uri()
            self.requirements.append(parse_requirement(f"{wheel[1]}{extras} @ {url} {marker}"))
        elif is_path and _existing(place, folder).is_dir():
            self.projects.append((_existing(place, folder), set(re.findall(r"[\w.-]+", extras))))
        else:
            self.unread.append(redact(place))

    def read(self, path: Path, *, constraints: bool = False, within: tuple[Path, ...] = ()) -> None:
        if not os.path.isfile(path):  # noqa: PTH113 - Path's raises if the name is too long
            raise no_such("file", path)
        if path.resolve() in within:
            raise Failure("bad-requirement", f"{path.name} includes itself.", "Remove that line.")
        for number, line in _lines(read_text(path, errors="replace")):
            try:
                if option := _OPTION.fullmatch(line):
                    self._option(option[1], option[2], path, constraints, (*within, path.resolve()))
                elif constraints:
                    self.constraints.append(parse_requirement(_without_options(line)))
                else:
                    count = len(self.requirements)
                    self.add(_without_options(line), path.parent)
                    for requirement in self.requirements[count:] if "--hash" in line else ():
                        self.note_hashes(requirement.name, line)
            except Failure as failure:
                found = failure.finding
                if found.path:
                    raise
                raise Failure(
                    found.code, found.message, found.hint, path=str(path), line=number
                ) from failure

    def _option(
        self, name: str, value: str, path: Path, constraints: bool, within: tuple[Path, ...]
    ) -> None:
        name = _SHORT.get(name, name)
        if name == "--editable":
            self.add(
                _without_options(value) if re.search(r"^\.|[\\/:]", value) else f"./{value}",
                path.parent,
            )
            return
        flag = name in ("--pre", "--no-index", "--prefer-binary", "--require-hashes")
        value, *more = (
            ("", value) if flag else re.split(r"(?<!\s)\s++(?=--\w|-[irfc]\s)", value, maxsplit=1)
        )
        value = value.strip("\"'")
        if name in ("--requirement", "--constraint"):
            if _ADDRESS.match(value):
                message = f"{redact(value)} is included by its address."
                raise Failure("bad-requirement", message, "Download it, and include the file.")
            inner = path.parent / value.replace("\\", "/")
            self.read(inner, constraints=constraints or name == "--constraint", within=within)
        elif name == "--index-url":
            self.index_url = value
        elif name == "--extra-index-url":
            self.extra_index_urls.append(value)
        elif name == "--find-links":
            beside = str(path.parent / value)
            self.find_links.append(beside if os.path.exists(beside) else value)  # noqa: PTH110
        elif name in ("--pre", "--no-index"):
            setattr(self, name[2:].replace("-", "_"), True)
        elif name == "--only-binary":
            self.only_binary.update(map(canonicalize_name, value.split(",")))
        elif name in _NOT_FOLLOWED:
            self.skipped.append(Skipped(f"{name} in {path.name}", "pip's default was followed."))
        elif name not in _WITHOUT_EFFECT:
            raise Failure(
                "bad-requirement", f"{name} is not an option of pip's files.", "Remove it."
            )
        if more and (option := _OPTION.fullmatch(more[0])):
            self._option(option[1], option[2], path, constraints, within)


def parse_requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        hint = "Write it as for pip, such as 'numpy>=2', or give the path of a .whl file."
        if re.fullmatch(r"[\w.-]+\s*=\s*\d[^=]*(=.*)?", text):
            hint = "Write == for a version. One = is conda's way."
        elif text.startswith("pip install"):
            hint = "Leave out `pip install`."
        message = f"{redact(text)[:200]!r} is not a requirement."
        raise Failure("bad-requirement", message, hint) from error


def _existing(place: str, folder: Path) -> Path:
    """pip counts from the current folder, though people often mean the file's."""
    for path in (Path(place.replace("\\", "/")), folder / place.replace("\\", "/")):
        if os.path.exists(path):  # noqa: PTH110 - Path.exists raises if the name is too long
            return path
    raise no_such("file or folder", place)


def _without_options(line: str) -> str:
    return re.split(r"\s--(?:hash|config-settings|(?:global|install)-option)\b", line)[0].rstrip()


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Logical lines with their first numbers: joined, without comments, variables filled in."""
    first, held = 0, ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        first = first or number
        # `>>` in PowerShell adds a byte order mark, and word processors no-break spaces.
        line = re.sub(r"(^|\s)#.*", "", line.replace("\ufeff", "").replace("\xa0", " ")).rstrip()
        held += line.removesuffix("\\")
        if not line.endswith("\\"):
            if held := held.strip():
                yield (
                    first,
                    re.sub(r"\$\{([A-Z0-9_]+)\}", lambda m: os.environ.get(m[1], m[0]), held),
                )
            first, held = 0, ""


def quoted(word: str) -> str:
    """For a command that is shown: double quotes mean the same to sh, cmd and PowerShell."""
    if re.fullmatch(r"[\w./:=+-]+", word):
        return word
    return shlex.quote(word) if re.search(r'["$`]|![^=]', word) else f'"{word}"'
