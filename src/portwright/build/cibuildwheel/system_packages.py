"""Take the steps that install system packages out of a hook, and find those on conda-forge."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from portwright.ecosystem.catalogue import CatalogueEntry, catalogue
from portwright.ecosystem.development_names import development_names

_MANAGERS = (
    "yum|dnf|microdnf|zypper|apt-get|apt|apk|pacman|brew|choco|winget|vcpkg|rpm|rustup"
    "|yum-config-manager|add-apt-repository|apt-add-repository"
)
_OF_MANYLINUX = ("yum", "dnf", "microdnf")
_ARGUMENTS = r"""(?:\\\n|[<>]&|\$\([^()]*\)|"[^"\n]*"|'[^'\n]*'|[^;&|()\n"'#])*"""
# Where a command can start, and what may stand before its name.
_START = r"""(^|[;&|({!\n]|\b(?:then|else|do|if|elif|while|until)\s|\s-\w*c\s+["'])([ \t]*)"""
_STARTER = r"(?:sudo|env|time|timeout|nice|nohup|exec|xargs)(?: +(?:-[\w-]+|\d\w*))*"
_PREFIX = rf"""(?:(?:{_STARTER}|\w+=(?:"[^"\n]*"|[^\s;&|"])*+)[ \t]+)*(?:/\S*/)?"""
_MANAGER_COMMAND = re.compile(rf"{_START}{_PREFIX}({_MANAGERS})(?:\.exe)?(?=\s)({_ARGUMENTS})")
_RUST_INSTALLER = re.compile(rf"{_START}(?:curl|wget)\b[^;&|\n]*rustup[^;&|\n]*\|{_ARGUMENTS}")
_DOES_NOTHING = re.compile(r"(?:true|[\s;&|()])*")
_SUPPLIED = ("c-compiler", "python-headers", "cmake", "ninja", "pkg-config")
_VERBS = ("install", "add", "in", "groupinstall", "-S")


@dataclass
class StrippedHook:
    """A hook without its package managers, and what those would have installed."""

    commands: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    """The steps, as they were written."""
    packages: list[str] = field(default_factory=list)


def _packages(arguments: str) -> list[str]:
    words = [word.strip("'\"") for word in arguments.replace("\\\n", " ").split()]
    start = next((n for n, word in enumerate(words, 1) if word in _VERBS), len(words))
    return [word for word in words[start:] if re.fullmatch(r"[\w$][^<>]*", word)]


def strip_package_managers(commands: Sequence[str], *, musl: bool = False) -> StrippedHook:
    """Put `true` in place of each such step, which would otherwise change this machine."""
    hook = StrippedHook()
    by_manager: dict[str, list[str]] = {}

    def remove(found: re.Match[str]) -> str:
        hook.removed.append(" ".join(found.string[found.end(2) : found.end()].split()))
        if found.re is _MANAGER_COMMAND and found[3] != "rustup":
            by_manager.setdefault(found[3], []).extend(_packages(found[4]))
        return f"{found[1]}{found[2]}true "

    for command in commands:
        rest = _MANAGER_COMMAND.sub(remove, _RUST_INSTALLER.sub(remove, command))
        if rest == command or not _DOES_NOTHING.fullmatch(rest):
            hook.commands.append(rest)
    # Where a hook has steps for several distributions, only the image's would take effect.
    own = ("apk",) if musl else _OF_MANYLINUX
    managers = [name for name in by_manager if name in own] or by_manager
    hook.packages = list(dict.fromkeys(name for each in managers for name in by_manager[each]))
    return hook


def is_supplied(package: str) -> bool:
    """Return whether every build has a package's programs or headers already."""
    return development_names().get(package, package) in _SUPPLIED


def catalogue_entry(package: str) -> CatalogueEntry | None:
    """Find the library or tool that a system package stands for."""
    plain = re.sub(r"[\[:=].*", "", package)  # as in vcpkg's curl[ssl]:x64-windows
    name = development_names().get(plain) or re.sub(r"-(devel|dev|static)$", "", plain)
    for entry in catalogue():
        # Only a package of headers is matched loosely: zip is a program, and libzip a library.
        is_loose = name != package and not entry.is_tool and entry.is_called(name)
        if is_loose or name.lower() in (entry.name, *entry.aliases):
            return entry
    return None
