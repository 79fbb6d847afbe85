"""The findings that only a Mach-O file's load graph can have."""

from __future__ import annotations

from collections.abc import Sequence

from portwright.ecosystem.symbols import list_symbols
from portwright.loader.clean_macos import PYTHON_LIBRARY, package_manager_of
from portwright.loader.files import BinaryFile
from portwright.loader.graph import LoadEdge
from portwright.model.findings import Finding
from portwright.model.wording import join_words, truncated_list

_SYSTEMS = {"PE": "Windows", "ELF": "Linux"}
_UNLINK_PYTHON = (
    "Don't link to Python's library: each Python keeps it in another place, or has none, and a "
    "second copy crashes the process. Link with -undefined dynamic_lookup."
)


def built_for(file: BinaryFile) -> str:
    """Name a file's processors, and its system if that is not macOS."""
    names = []
    for _, binary in file.slices:
        system = _SYSTEMS.get(binary.format, binary.apple_system)
        names.append(binary.machine if system == "macOS" else f"{system} {binary.machine}")
    return join_words(names)


def _where_it_leads(edge: LoadEdge) -> str:
    """Explain why a library's path finds nothing on a clean Mac."""
    name = edge.need.name
    if name.startswith("/"):
        if manager := package_manager_of(name):
            return f"which is not part of macOS. That path belongs to {manager.name}."
        return "which is not part of macOS. That path is one of the machine that built it."
    if name.startswith("@executable_path") and not edge.chain[0].is_program:
        return "which is not in the package. That path starts at the program that loads it."
    if edge.searched_outside:
        folders = list(dict.fromkeys(edge.searched_outside))
        managers = [each.name for each in map(package_manager_of, folders) if each]
        owner = f", where {join_words(managers, 'or')} may have it" if managers else ""
        return f"which is not in the package. It looks in {truncated_list(folders)}{owner}."
    return "which is not in the package."


def missing_dylib(edge: LoadEdge, *, on_this_machine: bool, in_wheel: bool) -> Finding:
    """Report a library that dyld doesn't find, on this machine or on a clean one."""
    name, parent = edge.need.name, edge.parent
    start = f"{parent.name} needs {name},"
    if PYTHON_LIBRARY.search(name) and not edge.chain[0].is_program:
        message = f"{start} so it is tied to one installation of Python."
        hint = "Reinstall it with this Python's pip." if on_this_machine else _UNLINK_PYTHON
        return Finding("missing-library", "error", message, hint, parent.path)
    if on_this_machine:
        managers = filter(None, map(package_manager_of, (name, *edge.searched_outside)))
        manager = next((each for each in managers if each.shared), None)
        hint = "Install the package that provides it, or reinstall this one if it should have it."
        if manager:
            hint = f"It expects {manager.name}'s copy. Install that, for this Python's processor."
        message = f"{start} which was not found."
        return Finding("missing-library", "error", message, hint, parent.path)
    message = f"{start} {_where_it_leads(edge)}"
    if not in_wheel or PYTHON_LIBRARY.search(name):
        hint = "Ship it, and name it by a path from @loader_path."
        return Finding("missing-library", "error", message, hint, parent.path)
    hint = "Bundle it with `portwright repair --add-path DIR`, or declare it with --external."
    return Finding("missing-library", "error", message, hint, parent.path, remedy="bundle")


def unbound_symbols(chain: Sequence[BinaryFile], symbols: Sequence[str]) -> Finding:
    """Warn of flat lookups that nothing known satisfies. An unread system library still may."""
    message = (
        f"{chain[-1].name} needs {list_symbols(symbols)}, which none of its libraries had when it "
        "was linked. It loads only if something else in the process defines that."
    )
    hint = (
        "Link the library or framework that defines it. -undefined dynamic_lookup hides such a "
        "mistake from the linker."
    )
    names = tuple(file.name for file in chain)
    return Finding("missing-symbol", "warning", message, hint, chain[-1].path, chain=names)
