"""What a Linux binary asks of the system, against what its tag allows."""

from __future__ import annotations

from portwright.audit.loading import Loading
from portwright.audit.verdict import Verdict
from portwright.loader.clean_linux import Release, first_glibc, is_policed, libc_of, release
from portwright.loader.files import File
from portwright.loader.linux import ORIGIN, SYSTEM
from portwright.model.wording import dotted, listing

_NEVER = (99,)
_LIBRARIES = {"GLIBC": "glibc", "GLIBCXX": "libstdc++"}


def _check_versions(loading: Loading, verdict: Verdict) -> None:
    users: dict[str, dict[File, None]] = {}
    for link in loading.links:
        if link.supplier == SYSTEM and link.parent.binary and libc_of(link.parent.binary) != "musl":
            for version in filter(is_policed, link.need.versions):
                users.setdefault(version, {})[link.parent] = None
    floors: dict[str, Release] = {version: first_glibc(version) or _NEVER for version in users}
    newest = {v.partition("_")[0]: v for v in sorted(users, key=lambda v: (floors[v], release(v)))}
    for family, library in _LIBRARIES.items():
        if version := newest.get(family, ""):
            number = dotted(floors[version]) if family == "GLIBC" else version
            number = version if floors[version] == _NEVER else number
            words = (
                f"{library} {number} or later" if number != version else f"{library} with {number}"
            )
            verdict.need(library, number, words)
    claimed = [p for p in loading.subject.platforms if p.libc == "glibc" and p.version]
    for version in newest.values() if claimed else ():
        if (floor := floors[version]) > (claimed[0].version or ()):
            files, arch = list(users[version]), claimed[0].arch
            tag = f"manylinux_{'_'.join(map(str, floor))}_{arch}"
            verdict.add(
                "too-new-for-tag",
                "error",
                f"{listing([file.name for file in files])} {'need' if files[1:] else 'needs'} "
                f"{version}, which a system that takes {claimed[0]} may lack.",
                "Build it on an older system" + ("." if floor == _NEVER else f", or tag it {tag}."),
                files[0].path,
            )


def check_linux(loading: Loading, verdict: Verdict) -> None:
    _check_versions(loading, verdict)
    absolute: dict[str, list[File]] = {}
    for file, binary in loading.subject.fitting("ELF"):
        if binary.executable_stack and not binary.is_program:
            verdict.add(
                "executable-stack",
                "error",
                f"{file.name} asks for an executable stack, so glibc 2.41 and later, and systems "
                "with SELinux, refuse to load it.",
                "Link with -Wl,-z,noexecstack, or run `patchelf --clear-execstack` on it. The "
                "cause is usually an assembly file with no .note.GNU-stack section.",
                file.path,
            )
        for path in (*binary.rpath, *binary.runpath):
            if not ORIGIN.match(path):
                absolute.setdefault(path or ".", []).append(file)
    if absolute:
        files = list(dict.fromkeys(file for group in absolute.values() for file in group))
        verdict.add(
            "absolute-search-path",
            "warning",
            f"{listing([file.name for file in files])} will look for libraries outside the "
            f"package, in {listing(list(absolute))}.",
            "Whatever lies there on a user's machine gets loaded. Start each path with $ORIGIN.",
            files[0].path,
        )
