"""Adding the guard, which explains load failures, to an unpacked wheel."""

from __future__ import annotations

import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from portwright.formats.guard import GUARD, preloaded_by, with_facts
from portwright.formats.wheel import Wheel, installed_path
from portwright.loader.graph import LoadGraph
from portwright.loader.origins import origin_of
from portwright.model.findings import Skipped
from portwright.repair.python_source import EDIT_ERRORS, insert_at_top

_SOURCE = Path(__file__).parent / "on_target/guard.py"
# A plain import, which freezers such as PyInstaller can follow.
_WATCH = (f"from . import {GUARD}", f"{GUARD}.watch()")
_EXPLAIN = f"{GUARD}.explain(error)"
_IN_PLACE = (
    f'"""Loads the extension module of this name, beside this folder."""\n\n'
    f"from .{GUARD} import load_in_place_of, watch\n\nwatch()\nload_in_place_of(__name__)\n"
)


@dataclass(frozen=True)
class GuardInputs:
    """What the guard is told about a wheel's binaries."""

    graphs: Sequence[LoadGraph]
    modules: Collection[str]
    """The paths of its extension modules, from site-packages."""
    always_there: Collection[str]
    """The suppliers whose libraries every machine has."""
    cuda: tuple[str, str] | None
    """The toolkit, and the oldest driver."""
    preload: Sequence[str] = ()
    """The libraries to load first, as paths from site-packages."""
    advice: Mapping[str, str] = field(default_factory=dict)
    """By a library's name, hints that replace the usual ones."""


def _libraries(wheel: Wheel, needs: GuardInputs, graphs: Iterable[LoadGraph]) -> dict[str, object]:
    """Return, for each library, the binaries that need it, its path in the wheel, and a hint."""
    rows: dict[str, tuple[list[str], str | None, str]] = {}
    reinstall = f"Reinstall {wheel.name}. If the file disappears again, check antivirus software."
    for graph in graphs:
        root = graph.root
        if root.path not in needs.modules:
            rows[root.name] = [root.path], root.path, reinstall
        for edge in graph.edges:
            if edge.delayed or edge.supplier in needs.always_there:
                continue
            if edge.need.weak and edge.missing:
                continue
            name = edge.need.name
            if edge.file:
                rows.setdefault(name, ([], edge.file.path, reinstall))
            else:
                origin = origin_of(name)
                usual = origin.user_hint if origin else "Install it, and put it on the search path."
                rows.setdefault(name, ([], None, needs.advice.get(name, usual)))
            users = rows[name][0]
            if root.path not in users:
                users.append(root.path)
    return dict(rows)


def _module_name(path: str) -> str:
    file = PurePosixPath(path)
    return ".".join([*file.parent.parts, file.name.partition(".")[0]])


def insert_guard_hook(source: bytes, *, whole: bool) -> bytes:
    """Return the source of an __init__.py with the guard started at its top.

    With `whole`, the guard also explains any error from the rest of the file, as libraries loaded
    by ctypes need. Raise SyntaxError if the edit would change the code's meaning.
    """
    return insert_at_top(source, _WATCH, _EXPLAIN if whole else None)


def _owner(path: str, installed: Collection[str]) -> str | None:
    """Return the outermost package that a file is in."""
    folders = PurePosixPath(path).parents[-2::-1]
    return next((str(folder) for folder in folders if f"{folder}/__init__.py" in installed), None)


def _group_by_package(
    needs: GuardInputs, files: Collection[str]
) -> tuple[dict[str, list[LoadGraph]], set[str | None], list[Skipped]]:
    """Return the graphs of each package, the packages with a compiled __init__, and the rest."""
    groups: dict[str, list[LoadGraph]] = {}
    compiled = set()
    skipped = []
    for graph in needs.graphs:
        if graph.root.is_program:
            continue
        path = graph.root.path
        name = _module_name(path)
        is_module = path in needs.modules
        owner = _owner(path, files)
        if not owner and is_module and all(map(str.isidentifier, name.split("."))):
            owner = name.replace(".", "/")  # it is in no package, or is its package's __init__
        if is_module and name == f"{owner}.__init__".replace("/", "."):
            compiled.add(owner)
        if owner and not owner.endswith("__init__"):
            groups.setdefault(owner, []).append(graph)
        elif is_module or not re.match(r"[^/]+\.(dy)?libs/", path):
            skipped.append(Skipped(f"Guarding {path}", "No package's __init__.py is above it."))
    return groups, compiled, skipped


def add_guard(folder: Path, wheel: Wheel, needs: GuardInputs) -> tuple[list[str], list[Skipped]]:
    """Add a guard to each package that has binaries. Return those guarded, and what was skipped."""
    files = {installed_path(member, on_windows=True): folder / member for member in wheel.members}
    groups, compiled, skipped = _group_by_package(needs, files)
    guarded = []
    for owner, graphs in groups.items():
        if owner in compiled:
            skipped.append(Skipped(f"Guarding {owner}", "Its __init__ is an extension module."))
            continue
        roots = [graph.root.path for graph in graphs]
        init = files.get(f"{owner}/__init__.py")
        place = init.parent if init else files[roots[0]].with_name(PurePosixPath(owner).name)
        guard = place / f"{GUARD}.py"
        earlier = preloaded_by(guard.read_bytes()) if guard.exists() else None
        if not init:
            # Python imports a package in preference to a module of the same name.
            place.mkdir(exist_ok=True)
            (place / "__init__.py").write_text(_IN_PLACE, encoding="utf-8")
            if stub := files.get(f"{owner}.pyi"):
                shutil.copy(stub, place / "__init__.pyi")
        elif earlier is None:
            whole = not all(root in needs.modules for root in roots)
            try:
                init.write_bytes(insert_guard_hook(init.read_bytes(), whole=whole))
            except EDIT_ERRORS as error:
                reason = f"Its __init__.py could not be edited: {error}."
                skipped.append(Skipped(f"Guarding {owner}", reason))
                continue
        facts = {
            "release": f"{wheel.name} {wheel.version}",
            "modules": {_module_name(root): root for root in roots if root in needs.modules},
            "libraries": _libraries(wheel, needs, graphs),
            "preload": list(needs.preload or earlier or ()),
            "cuda": needs.cuda,
        }
        guard.write_bytes(with_facts(_SOURCE.read_bytes(), facts))
        guarded.append(owner.replace("/", "."))
    return guarded, skipped
