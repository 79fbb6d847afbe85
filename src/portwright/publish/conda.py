"""conda packages made from wheels, and the index of their channel."""

from __future__ import annotations

import io
import json
import re
import tarfile
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from installer.utils import parse_entrypoints
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from portwright.cuda.variants import toolkit_in
from portwright.formats.installing import install_wheel
from portwright.formats.wheel import Wheel, installed_path, unpack_wheel
from portwright.host.cache import sha256_of
from portwright.model.platform import Platform
from portwright.model.platform_table import PLATFORM_TABLE, find_spec
from portwright.model.target import PYTHONS, Python, Target
from portwright.publish.holes import covers
from portwright.publish.record import CPU, Entry, SiteRecord

CHANNEL = "conda"
_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


@cache
def _names() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("conda_names.toml").read_text(encoding="utf-8"))


def _bounds(specifier: SpecifierSet) -> str:
    clauses = (f"{s.operator[:2]}{s.version.partition('+')[0]}" for s in specifier)
    return ",".join(sorted(re.sub(r"^==(?=.*\*)", "", clause) for clause in clauses))


def _dependency(requirement: Requirement, names: Mapping[str, str]) -> str:
    name: str = canonicalize_name(requirement.name)
    name = {**_names(), **names}.get(re.sub(r"(?<=\w)-cu1[12]$", "", name), names.get(name, name))
    return name and f"{name} {_bounds(requirement.specifier)}".strip()


def _python(entry: Entry) -> Python | None:
    """The one Python that a wheel is for, if it is for only one."""
    match = re.fullmatch(r"3\.(\d+)(t?)", entry.pythons[0])
    return Python(int(match[1]), bool(match[2])) if match else None


def _oldest(entry: Entry) -> str:
    return entry.pythons[0].rstrip("+")


def _subdir(entry: Entry) -> str | None:
    platform = Platform.of_tag(entry.platform)
    if not platform or platform.libc == "musl":
        return "noarch" if entry.platform == "any" else None
    spec = find_spec(platform)
    return spec.conda_subdir if spec else None


def _build(entry: Entry) -> tuple[str, int]:
    """The solver prefers a higher number, so the newest CUDA that the driver allows."""
    python, number = _python(entry), int(re.sub(r"\D", "", entry.variant) or 0)
    glibc = re.search(r"manylinux_2_(\d+)", entry.platform)
    parts = [
        f"py3{python.minor}{python.suffix}"
        if python
        else f"py{_oldest(entry).replace('.', '')}plus",
        entry.variant,
    ]
    parts += [f"glibc2{glibc[1]}"] if glibc else []
    return "_".join([*parts, str(number)]), number


def conda_path(entry: Entry) -> str | None:
    """None for a wheel that has no place in conda."""
    if (
        not (subdir := _subdir(entry))
        or not entry.pythons
        or not re.match(r"cpu|cu\d", entry.variant)
    ):
        return None
    return f"{CHANNEL}/{subdir}/{entry.project}-{entry.release}-{_build(entry)[0]}.conda"


def depends_of(wheel: Wheel, entry: Entry, names: Mapping[str, str]) -> list[str]:
    python, platform = _python(entry), Platform.of_tag(entry.platform)
    if python:
        depends = [f"python >=3.{python.minor},<3.{python.minor + 1}.0a0"]
        depends.append(f"python_abi {python.version}.* *_{python.abi}")
    else:
        allowed = SpecifierSet(wheel.requires_python or "") & f">={_oldest(entry)}"
        depends = [f"python {_bounds(allowed)}"]
        depends += ["python-gil"] * any(tag.abi == "abi3" for tag in wheel.tags)
    pythons = [python] if python else [p for p in PYTHONS if covers(entry.pythons, str(p))]
    targets = (Target(str(platform or "linux_x86_64"), each) for each in pythons)
    markers = [{**t.markers(f"{t.python.version}.0"), "extra": ""} for t in targets]
    needed = (r for r in wheel.requires if not r.marker or any(map(r.marker.evaluate, markers)))
    depends += filter(None, (_dependency(requirement, names) for requirement in needed))
    if platform and platform.libc and platform.version:
        depends.append("__glibc >={}.{}".format(*platform.version))
    if entry.variant != CPU and (toolkit := toolkit_in(entry.variant)):
        depends.append(f"__cuda >={toolkit[0]}")
    return depends


def _lay_out(wheel: Wheel, entry: Entry, root: Path) -> dict[str, object]:
    """Put the files where conda wants them. Return what else belongs in info/."""
    if python := _python(entry):
        windows = entry.platform.startswith("win")
        site = "Lib/site-packages" if windows else f"lib/python{python}/site-packages"
        interpreter = r"<launcher_dir>\..\python.exe" if windows else f"{_PLACEHOLDER}/bin/python"
        scripts = root / ("Scripts" if windows else "bin")
        install_wheel(wheel, root, root / site, scripts, interpreter, entry.platform, "conda")
        return {}
    # The client puts these into whichever Python it has, and writes the entry points.
    programs = unpack_wheel(wheel, unpacked := root.with_name("unpacked"))
    for member in wheel.members:
        place = installed_path(member, on_windows=True).replace(
            "../../Scripts/", "../python-scripts/"
        )
        path = root / re.sub(r"^site-packages/(\.\./)+", "", f"site-packages/{place}")
        path.parent.mkdir(parents=True, exist_ok=True)
        is_program = member in programs or path.parent.name == "python-scripts"
        (unpacked / member).replace(path).chmod(0o755 if is_program else 0o644)
    texts = [p.read_text("utf-8") for p in root.glob("site-packages/*.dist-info/entry_points.txt")]
    points = [
        f"{name} = {module}:{call}" for t in texts for name, module, call, _ in parse_entrypoints(t)
    ]
    noarch = {"type": "python", "entry_points": points}
    return {"link.json": {"noarch": noarch, "package_metadata_version": 1}}


def _listed(root: Path, file: Path) -> dict[str, object]:
    row: dict[str, object] = {"_path": file.relative_to(root).as_posix(), "path_type": "hardlink"}
    if file.parent == root / "bin" and file.read_bytes().startswith(f"#!{_PLACEHOLDER}".encode()):
        row |= {"prefix_placeholder": _PLACEHOLDER, "file_mode": "text"}
    return {**row, "sha256": sha256_of(file), "size_in_bytes": file.stat().st_size}


def write_package(
    wheel: Wheel, entry: Entry, names: Mapping[str, str], scratch: Path
) -> tuple[Entry, Path]:
    from conda_package_streaming.create import conda_builder

    path, (build, number) = str(conda_path(entry)), _build(entry)
    index: dict[str, Any] = {"name": entry.project, "version": entry.release, "build": build}
    index |= {"build_number": number, "subdir": _subdir(entry)}
    index |= {"depends": depends_of(wheel, entry, names)}
    info = _lay_out(wheel, entry, root := scratch / "root")
    index |= {"noarch": "python"} if info else {}
    files = sorted(file for file in root.rglob("*") if file.is_file())
    paths = {"paths": [_listed(root, file) for file in files], "paths_version": 1}
    info |= {"index.json": index, "paths.json": paths, "about.json": {"summary": entry.summary}}
    with conda_builder(Path(path).stem, scratch, compression_level=9) as tar:
        for name, document in info.items():
            member, content = tarfile.TarInfo(f"info/{name}"), json.dumps(document).encode()
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for file in files:
            member = tarfile.TarInfo(file.relative_to(root).as_posix())
            member.size = file.stat().st_size
            member.mode = 0o755 if file.stat().st_mode & 0o100 else 0o644
            with file.open("rb") as stream:
                tar.addfile(member, stream)
    package = scratch / Path(path).name
    facts = sha256_of(package), package.stat().st_size
    return Entry(
        path,
        "conda",
        entry.project,
        entry.version,
        *facts,
        entry.variant,
        yanked=entry.yanked,
        conda=index,
    ), package


def _repodata(subdir: str, entries: Iterable[Entry]) -> str:
    own = (e for e in entries if e.conda and e.conda["subdir"] == subdir and e.yanked is None)
    packages = {e.filename: {**(e.conda or {}), "sha256": e.sha256, "size": e.size} for e in own}
    document = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": packages}
    return json.dumps({**document, "repodata_version": 1}, sort_keys=True)


def channel_pages(record: SiteRecord) -> Iterator[tuple[str, str]]:
    """Clients ask for their own subdir and for noarch, and fail if either is not there."""
    if entries := [entry for entry in record.entries if entry.kind == "conda"]:
        for subdir in ("noarch", *(spec.conda_subdir for spec in PLATFORM_TABLE.values())):
            yield f"{CHANNEL}/{subdir}/repodata.json", _repodata(subdir, entries)
