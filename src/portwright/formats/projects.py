"""The requirements of a project or a lock file, read without running anything."""

from __future__ import annotations

import configparser
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from packaging.utils import canonicalize_name

from portwright.formats.requirements import Wanted, parse_requirement
from portwright.host.credentials import redact
from portwright.host.textfile import read_text, read_toml
from portwright.model.findings import Failure, Skipped, no_such

_Table = Mapping[str, Any]
_MISSHAPEN = (KeyError, TypeError, AttributeError, ValueError, RecursionError, configparser.Error)
_T = TypeVar("_T")


def _expect(value: object, kind: type[_T]) -> _T:
    """For values that would pass here with the wrong type, and do harm later."""
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}")
    return value


def _requires_python(table: _Table) -> str | None:
    return _expect(table.get("requires-python", ""), str) or None


def _lines(value: str) -> list[str]:
    return [line for line in value.splitlines() if line.strip()]


def _declared(folder: Path, wanted: Wanted) -> tuple[str, list[str], Mapping[str, list[str]]]:
    """A project's name, its requirements, and those of its extras."""
    document = read_toml(folder / "pyproject.toml") if (folder / "pyproject.toml").is_file() else {}
    if project := document.get("project"):
        wanted.requires_python = wanted.requires_python or _requires_python(project)
        name, extras = project.get("name", ""), project.get("optional-dependencies", {})
        if "dependencies" not in project.get("dynamic", ()):
            return name, _expect(project.get("dependencies", []), list), extras
        dynamic = document.get("tool", {}).get("setuptools", {}).get("dynamic", {})
        if files := dynamic.get("dependencies", {}).get("file"):
            for file in [files] if isinstance(files, str) else files:
                wanted.read(folder / file)
            return name, [], extras
    config = configparser.RawConfigParser(strict=False)
    if (folder / "setup.cfg").is_file():
        config.read_string(read_text(folder / "setup.cfg"))
    if config.has_option("options", "install_requires"):
        section = "options.extras_require"
        listed = config.items(section) if config.has_section(section) else ()
        extras = {extra: _lines(text) for extra, text in listed}
        return "", _lines(config["options"]["install_requires"]), extras
    raise Failure(
        "no-project",
        f"{folder} declares no requirements that can be read without running its code.",
        "Give its lock file, a requirements file, or a wheel of it.",
    )


def _project(folder: Path, extras: set[str], wanted: Wanted) -> None:
    name, texts, optional = _declared(folder, wanted)
    known: dict[str, list[str]] = {canonicalize_name(k): v for k, v in optional.items()}
    pending, seen = sorted(map(canonicalize_name, extras)), set[str]()
    while texts or pending:
        if not texts:
            if (extra := pending.pop()) not in known:
                hint = f"It has {', '.join(known) or 'none'}."
                raise Failure("unknown-extra", f"{folder} has no extra {extra}.", hint)
            texts = [] if extra in seen else list(_expect(known[extra], list))
            seen.add(extra)
            continue
        requirement = parse_requirement(texts.pop(0).partition(" #")[0])
        if canonicalize_name(requirement.name) == canonicalize_name(name):
            pending += map(canonicalize_name, requirement.extras)
        else:
            wanted.requirements.append(requirement)


def _text(name: str, version: str | None, marker: object, extras: Iterable[str] = ()) -> str:
    pin, listed = f"=={version}" if version else "", ",".join(extras)
    return f"{name}[{listed}]{pin}" + (f"; {marker}" if marker else "")


def _lock(wanted: Wanted, pins: Iterable[tuple[str, str, object]]) -> None:
    rows = list(pins)
    counts = Counter(name for name, _, _ in rows)
    # Of several versions of one package, only markers tell which is for where.
    usable = (row for row in rows if counts[row[0]] == 1 or row[2])
    wanted.constraints += (parse_requirement(_text(*row)) for row in usable)


def _note_origin(wanted: Wanted, package: _Table, index: str | None, address: str | None) -> None:
    """Where a locked package must come from, and what its bytes must be."""
    name = canonicalize_name(package["name"])
    wanted.note_hashes(name, str({k: v for k, v in package.items() if "dependencies" not in k}))
    if index:
        wanted.sources[name] = _expect(index, str)
    elif address and ".whl" in address:
        url = address if "://" in address else Path(address).absolute().as_uri()
        wanted.constraints.append(parse_requirement(f"{name} @ {url}"))
    elif address:
        wanted.unread.append(f"{name} @ {redact(address)}")


def _uv(document: _Table, wanted: Wanted) -> None:
    packages, listed, others = document.get("package", []), [], set()
    own = set(document.get("manifest", {}).get("members", ()))
    for package in packages:
        ((kind, place),) = [item for item in package["source"].items() if item[0] != "subdirectory"]
        if kind == "registry" or ".whl" in place:
            listed.append(package)
        else:
            others.add(package["name"])
        if place != "." and package["name"] not in own:
            _note_origin(wanted, package, place if kind == "registry" else None, place)
    markers = (" or ".join(f"({m})" for m in p.get("resolution-markers", ())) for p in listed)
    _lock(wanted, ((p["name"], p["version"], m) for p, m in zip(listed, markers, strict=True)))
    for package in (p for p in packages if p["name"] in others):
        for needed in (d for d in package.get("dependencies", ()) if d["name"] not in others):
            version, marker, extras = (needed.get(key) for key in ("version", "marker", "extra"))
            wanted.requirements.append(
                parse_requirement(_text(needed["name"], version, marker, extras or ()))
            )


def _poetry(document: _Table, wanted: Wanted) -> None:
    """PDM's are alike. Old ones have no markers, so only what nothing depends on is asked for."""
    packages = [p for p in document.get("package", []) if not p.get("optional")]
    packages = [
        p
        for p in packages
        if {"main", "default"} & set(p.get("groups", [p.get("category", "main")]))
    ]
    depended = {
        canonicalize_name(parse_requirement(text).name)
        for package in packages
        for text in package.get("dependencies", ())
    }
    rows = []
    for package in packages:
        source = package.get("source") or {"url": package.get("url") or package.get("git")}
        index = source["url"] if source.get("type") == "legacy" else None
        _note_origin(wanted, package, index, source["url"])
        if source["url"] and not index and ".whl" not in source["url"]:
            continue
        marker = package.get("markers") or package.get("marker")
        rows.append(
            (
                package["name"],
                package["version"],
                marker.get("main") if isinstance(marker, dict) else marker,
            )
        )
        if rows[-1][2] or canonicalize_name(package["name"]) not in depended:
            wanted.requirements.append(parse_requirement(_text(*rows[-1])))
    _lock(wanted, dict.fromkeys(rows))


def _standard(document: _Table, wanted: Wanted) -> None:
    """PEP 751."""
    for package in document["packages"]:
        source: _Table = next(
            (package[k] for k in ("directory", "vcs", "archive") if k in package), {}
        )
        address = source.get("url") or source.get("path")
        _note_origin(wanted, package, package.get("index"), address if address != "." else None)
        if "version" in package and (not address or ".whl" in address):
            text = _text(package["name"], package["version"], package.get("marker"))
            wanted.requirements.append(parse_requirement(text))


def _pipenv(document: _Table, wanted: Wanted) -> None:
    indexes = {s["name"]: s["url"] for s in document.get("_meta", {}).get("sources", ())}
    for name, entry in document["default"].items():
        address = entry.get("git") or entry.get("file") or entry.get("path")
        _note_origin(wanted, {**entry, "name": name}, indexes.get(entry.get("index")), address)
        if "version" in entry:
            text = _text(
                name, entry["version"].lstrip("="), entry.get("markers"), entry.get("extras", ())
            )
            wanted.requirements.append(parse_requirement(text))


def _check_not_blank(lock: Path) -> None:
    """Every tool writes at least a header, so a lock file with none was cut short."""
    lines = map(str.strip, read_text(lock, errors="replace").splitlines())
    if all(not line or line.startswith("#") for line in lines):
        message = f"{lock} is empty."
        raise Failure(
            "bad-requirement", message, "Write it again with its own tool.", path=str(lock)
        )


def _read(path: Path, wanted: Wanted) -> None:
    if re.fullmatch(r"(uv|poetry|pdm|Pipfile)\.lock|pylock\.(.+\.)?toml", path.name):
        _check_not_blank(path)
    if path.name == "Pipfile.lock":
        _pipenv(json.loads(read_text(path)), wanted)
    elif path.name in ("pyproject.toml", "setup.cfg", "setup.py"):
        wanted.projects.append((path.parent, set()))
    elif path.suffix in (".toml", ".lock") and "[[package" in read_text(path):
        document = read_toml(path)
        wanted.requires_python = _requires_python(document)
        reader = _standard if "packages" in document else _poetry if "metadata" in document else _uv
        reader(document, wanted)
    else:
        wanted.read(path)


def gather(texts: Iterable[str], files: Iterable[Path]) -> Wanted:
    """A text is a requirement, or the path of a wheel, a project, or a file of requirements."""
    wanted, paths, path = Wanted(), list(files), Path()
    for text in texts:
        if text.endswith((".txt", ".in", ".lock", ".toml", "setup.cfg", "setup.py")) and (
            Path(text).is_file() or text.endswith(".txt")
        ):
            paths.append(Path(text))
        else:
            wanted.add(text)
    try:
        for path in paths:
            if not path.is_file():
                raise no_such("file", path)
            before = len(wanted.requirements), len(wanted.projects), len(wanted.unread)
            _read(path, wanted)
            if before == (len(wanted.requirements), len(wanted.projects), len(wanted.unread)):
                wanted.skipped.append(Skipped(f"The file {path}", "It lists no requirement."))
        read = set[tuple[Path, frozenset[str]]]()
        for path, extras in wanted.projects:  # reading one may add another
            if (key := (path.resolve(), frozenset(extras))) not in read:
                read.add(key)
                _project(path, extras, wanted)
    except _MISSHAPEN as error:
        message = f"{path} is not laid out as such a file should be."
        raise Failure("bad-requirement", message, "Write it again with its own tool.") from error
    return wanted
