"""The lists of exports, beside the real files and under a loader that is kinder than Windows."""

import tomllib

import pytest
from sample_projects import make_wheel

from portwright import verify_wheel
from portwright.formats.binary import Binary, NeededLibrary
from portwright.loader.exports import FOLDER, look_up_imports
from portwright.loader.files import ArchiveFiles, BinaryFile
from portwright.loader.windows import WindowsLoader
from portwright.model.target import PYTHONS, Python, Target
from portwright.pythons.windows import fetch_windows_cpython
from portwright.toolchain.pins import is_pinned, pinned
from portwright.workflows.shared.context import open_context


def test_the_lists_cover_every_pinned_python_and_runtime():
    read = tomllib.loads((FOLDER / "sources.toml").read_text())
    releases = {name.rpartition("-")[0] for name in read}
    targets = [Target(name, python) for name in ("win_amd64", "win_arm64") for python in PYTHONS]
    groups = filter(is_pinned, (target.cpython_pin_name for target in targets))
    pins = {name for group in groups for name in pinned(group)}
    wanted = {
        name.rpartition("-")[0]
        for name in pins
        if name.partition("/")[2].startswith(("python-", "ucrt-", "vc14_runtime-"))
    }
    assert len(wanted) >= len(PYTHONS)
    assert not wanted - releases, "Run scripts/refresh_exports.py"


def test_only_a_clean_machine_is_judged_by_the_lists():
    needs = (NeededLibrary("api-ms-win-crt-math-l1-1-0.dll", frozenset(["newer_than_the_lists"])),)
    root = BinaryFile("m.dll", Binary("PE", "x86_64", needs=needs))
    (clean,) = WindowsLoader(ArchiveFiles([], {})).load(root).edges
    (real,) = WindowsLoader(ArchiveFiles([], {}), system32="C:/Windows/System32").load(root).edges
    assert (clean.missing_symbols, real.missing_symbols) == (("newer_than_the_lists",), ())


@pytest.mark.compiled
def test_everything_that_cpython_imports_and_exports_is_listed():
    with open_context(None) as context:
        folder = fetch_windows_cpython(context, Target("win_amd64", Python(12)))
    paths = [*folder.glob("*.dll"), *folder.glob("*.exe"), *folder.glob("DLLs/*.pyd")]
    binaries = {path.name: BinaryFile.at(path).binary for path in paths}
    needs = [need for binary in binaries.values() for need in binary.needs]
    needs += [NeededLibrary(name, binary.exports) for name, binary in binaries.items()]
    assert sum(len(need.symbols) for need in needs) > 10_000
    lookups = [(need.name, look_up_imports(need, "x86_64")) for need in needs]
    assert [(name, lookup.absent) for name, lookup in lookups if lookup and lookup.absent] == []


@pytest.mark.wine
def test_the_import_test_fails_what_only_wine_loads(windows, tmp_path):
    imports = {
        "kernel32.dll": "Nope",
        "ntdll.dll": "wine_get_version",
        "api-ms-win-crt-math-l1-1-0.dll": "sincos",
        "vcruntime140.dll": "__CxxFrameHandler9",
        "python312.dll": "PyUnicode_Nex",
    }
    files = {"demo/__init__.py": ""}
    for number, (dll, name) in enumerate(imports.items()):
        user = windows.library(f"{number}.dll", ["f"], windows.library(dll, [name]), calls=[name])
        files[f"demo/{number}.dll"] = user.bytes
    result = verify_wheel(make_wheel(tmp_path, tag="cp312-cp312-win_amd64", files=files))
    assert len(result.artifacts[0].trials[0].loaded) == len(files)
    assert not result.artifacts[0].tested
    assert sorted((f.code, f.chain[-1], f.message.split()[2]) for f in result.findings) == sorted(
        ("missing-symbol", dll, name) for dll, name in imports.items()
    )
