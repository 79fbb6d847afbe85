"""Convert wheels to conda packages."""

from __future__ import annotations

import io
import json
import re
import stat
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
from portwright.formats.wheel import Wheel, installed_path, unpack_wheel
from portwright.formats.wheel_install import install_wheel
from portwright.host.hashes import sha256_of
from portwright.model.platform import Platform
from portwright.model.platform_table import BUILD_MACHINE, find_spec
from portwright.model.target import PYTHONS, Python, Target
from portwright.model.wording import dotted
from portwright.publish.conda_channel import CHANNEL
from portwright.publish.site_record import CPU, PublishedFile
from portwright.publish.tags import supports_python
from portwright.publish.torch_choices import build_of, choice_of, torch_requirement

_PREFIX_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
"""conda replaces this with the environment's path when it installs a script."""
_FIRST_WITH_CFEP_27 = 15


@cache
def _known_names() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("conda_names.toml").read_text(encoding="utf-8"))


def _version_spec(specifier: SpecifierSet) -> str:
    """Translate a specifier. conda has no === or local versions, and writes ==1.* as 1.*."""
    clauses = []
    for clause in specifier:
        operator = clause.operator[:2]
        version = clause.version.partition("+")[0]
        clauses.append(version if operator == "==" and "*" in version else operator + version)
    return ",".join(sorted(clauses))


def _dependency(requirement: Requirement, names: Mapping[str, str]) -> str | None:
    """Translate a requirement. Return None if `names` drops it, by mapping it to an empty name."""
    name: str = canonicalize_name(requirement.name)
    without_cuda_suffix = re.sub(r"(?<=\w)-cu1[12]$", "", name)  # as in nvidia-cublas-cu12
    conda_name = {**_known_names(), **names}.get(without_cuda_suffix, names.get(name, name))
    if not conda_name:
        return None
    return f"{conda_name} {_version_spec(requirement.specifier)}".strip()


def _only_python(entry: PublishedFile) -> Python | None:
    """Return the Python that a wheel is for, or None if it is for several."""
    match = re.fullmatch(r"3\.(\d+)(t?)", entry.pythons[0])
    return Python(int(match[1]), bool(match[2])) if match else None


def _oldest_python(entry: PublishedFile) -> str:
    return entry.pythons[0].rstrip("+")


def _subdir(entry: PublishedFile) -> str | None:
    if entry.platform == "any":
        return "noarch"
    platform = Platform.of_tag(entry.platform)
    spec = find_spec(platform) if platform else None
    return spec.conda_subdir if spec else None


def _build_number(entry: PublishedFile) -> int:
    """Return 129 for cu129, and 0 for the CPU. The solver prefers the highest that it can use."""
    return int(re.sub(r"\D", "", entry.variant) or 0)


def _build_string(entry: PublishedFile) -> str:
    """Return what tells a release's packages apart, such as py312_cu129_glibc228_129."""
    if python := _only_python(entry):
        parts = [f"py3{python.minor}{python.suffix}"]
    else:
        parts = [f"py{_oldest_python(entry).replace('.', '')}plus"]
    parts.append(entry.variant)
    if torch := choice_of(entry):
        parts.append(torch.name.replace(".", "_"))
    if glibc := re.search(r"manylinux_2_(\d+)", entry.platform):
        parts.append(f"glibc2{glibc[1]}")
    if macos := re.search(r"macosx_(\d+)_(\d+)", entry.platform):
        parts.append(f"macos{macos[1]}{macos[2]}")
    return "_".join([*parts, str(_build_number(entry))])


def conda_path(entry: PublishedFile) -> str | None:
    """Return the site's path for a wheel's conda package, or None if it can't be converted."""
    subdir = _subdir(entry)
    if not subdir or not entry.pythons or not re.match(r"cpu|cu\d", entry.variant):
        return None
    if build_of(entry) and not choice_of(entry):  # no dependency could say which torch it needs
        return None
    return f"{CHANNEL}/{subdir}/{entry.project}-{entry.release}-{_build_string(entry)}.conda"


def _applicable_requirements(wheel: Wheel, entry: PublishedFile) -> Iterator[Requirement]:
    """Yield the requirements whose markers hold, with no extra, on any of the wheel's Pythons."""
    if python := _only_python(entry):
        pythons = [python]
    else:
        pythons = [each for each in PYTHONS if supports_python(entry.pythons, str(each))]
    platform = str(Platform.of_tag(entry.platform) or BUILD_MACHINE.name)
    environments = [
        {**Target(platform, each).markers(f"{each.version}.0"), "extra": ""} for each in pythons
    ]
    for requirement in wheel.requires:
        if not requirement.marker or any(map(requirement.marker.evaluate, environments)):
            yield requirement


def _torch_dependency(entry: PublishedFile, names: Mapping[str, str]) -> str | None:
    """Translate a label's torch. conda-forge starts the build strings of CUDA's with cuda130."""
    requirement = torch_requirement(entry)
    dependency = _dependency(Requirement(requirement), names) if requirement else None
    toolkit = toolkit_in(entry.variant)
    return f"{dependency} cuda{toolkit[0]}*" if dependency and toolkit else dependency


def conda_dependencies(wheel: Wheel, entry: PublishedFile, names: Mapping[str, str]) -> list[str]:
    """List a package's `depends`: Python, its requirements, the system and the CUDA driver."""
    if python := _only_python(entry):
        depends = [f"python >=3.{python.minor},<3.{python.minor + 1}.0a0"]
        depends.append(f"python_abi {python.version}.* *_{python.abi}")
    else:
        allowed = SpecifierSet(wheel.requires_python or "") & f">={_oldest_python(entry)}"
        depends = [f"python {_version_spec(allowed)}"]
        if any(tag.abi == "abi3" for tag in wheel.tags):
            depends.append("python-gil")  # free-threaded Python doesn't have the stable ABI
    for requirement in _applicable_requirements(wheel, entry):
        if dependency := _dependency(requirement, names):
            depends.append(dependency)
    if (torch := _torch_dependency(entry, names)) and torch not in depends:
        depends.append(torch)
    platform = Platform.of_tag(entry.platform)
    if platform and platform.version:
        depends.append(f"{'__glibc' if platform.libc else '__osx'} >={dotted(platform.version)}")
    if entry.variant != CPU and (toolkit := toolkit_in(entry.variant)):
        depends.append(f"__cuda >={toolkit[0]}")
    return depends


def _install_for_python(wheel: Wheel, platform: str, python: Python, root: Path) -> None:
    """Install a wheel under `root` with the layout of a conda environment."""
    if platform.startswith("win"):
        library = "lib/python" if python.minor >= _FIRST_WITH_CFEP_27 else "Lib"
        site_packages = root / library / "site-packages"
        scripts = root / "Scripts"
        interpreter = r"<launcher_dir>\..\python.exe"
    else:
        site_packages = root / f"lib/python{python}/site-packages"
        scripts = root / "bin"
        interpreter = f"{_PREFIX_PLACEHOLDER}/bin/python"
    install_wheel(wheel, root, site_packages, scripts, interpreter, platform, "conda")


def _install_noarch(wheel: Wheel, root: Path) -> dict[str, object]:
    """Lay out a `noarch: python` package under `root`, and return its link.json.

    The client moves site-packages/ and python-scripts/ into its Python, and creates entry points.
    """
    unpacked = root.with_name("unpacked")
    programs = unpack_wheel(wheel, unpacked)
    for member in wheel.members:
        # This path is relative to site-packages. Whatever leaves that goes to the package's root.
        relative = installed_path(member, on_windows=True)
        relative = relative.replace("../../Scripts/", "../python-scripts/")
        path = root / re.sub(r"^site-packages/(\.\./)+", "", f"site-packages/{relative}")
        path.parent.mkdir(parents=True, exist_ok=True)
        is_program = member in programs or path.parent.name == "python-scripts"
        (unpacked / member).replace(path).chmod(0o755 if is_program else 0o644)
    entry_points = [
        f"{name} = {module}:{function}"
        for file in root.glob("site-packages/*.dist-info/entry_points.txt")
        for name, module, function, _ in parse_entrypoints(file.read_text("utf-8"))
    ]
    noarch = {"type": "python", "entry_points": entry_points}
    return {"noarch": noarch, "package_metadata_version": 1}


def _paths_row(root: Path, file: Path) -> dict[str, object]:
    """Describe a file for info/paths.json."""
    row: dict[str, object] = {"_path": file.relative_to(root).as_posix(), "path_type": "hardlink"}
    shebang = f"#!{_PREFIX_PLACEHOLDER}".encode()
    if file.parent == root / "bin" and file.read_bytes().startswith(shebang):
        row |= {"prefix_placeholder": _PREFIX_PLACEHOLDER, "file_mode": "text"}
    return {**row, "sha256": sha256_of(file), "size_in_bytes": file.stat().st_size}


def _write_archive(
    package: Path, info: Mapping[str, object], root: Path, files: Iterable[Path]
) -> None:
    """Write a .conda file. Its members carry no times or owners from this machine."""
    from conda_package_streaming.create import conda_builder  # not installed on every platform

    with conda_builder(package.stem, package.parent, compression_level=9) as tar:
        for name, document in info.items():
            content = json.dumps(document).encode()
            member = tarfile.TarInfo(f"info/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for file in files:
            member = tarfile.TarInfo(file.relative_to(root).as_posix())
            member.size = file.stat().st_size
            member.mode = 0o755 if file.stat().st_mode & stat.S_IXUSR else 0o644
            with file.open("rb") as stream:
                tar.addfile(member, stream)


def write_conda_package(
    wheel: Wheel, entry: PublishedFile, names: Mapping[str, str], scratch: Path
) -> tuple[PublishedFile, Path]:
    """Convert a wheel that has a `conda_path`. Return the package's record and its file."""
    index: dict[str, Any] = {
        "name": entry.project,
        "version": entry.release,
        "build": _build_string(entry),
        "build_number": _build_number(entry),
        "subdir": _subdir(entry),
        "depends": conda_dependencies(wheel, entry, names),
    }
    root = scratch / "root"
    info: dict[str, object] = {}
    if python := _only_python(entry):
        _install_for_python(wheel, entry.platform, python, root)
    else:
        info["link.json"] = _install_noarch(wheel, root)
        index["noarch"] = "python"
    files = sorted(file for file in root.rglob("*") if file.is_file())
    paths = {"paths": [_paths_row(root, file) for file in files], "paths_version": 1}
    info |= {"index.json": index, "paths.json": paths, "about.json": {"summary": entry.summary}}
    path = str(conda_path(entry))
    package = scratch / Path(path).name
    _write_archive(package, info, root, files)
    described = PublishedFile(
        path=path,
        kind="conda",
        project=entry.project,
        version=entry.version,
        sha256=sha256_of(package),
        size=package.stat().st_size,
        variant=entry.variant,
        yanked=entry.yanked,
        conda=index,
    )
    return described, package
