"""CPythons that are newer than the pins, or the user's own. The pinned 3.12 stands in for both."""

import hashlib
import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from conda_package_streaming.create import conda_builder
from run_cli import portwright, report
from sample_projects import c_project, make_zip, write_files

from portwright import Failure, run_command
from portwright.model.target import PYTHONS, Python, Target, possible_pythons
from portwright.pythons.supplied import find_supplied
from portwright.pythons.windows import fetch_windows_cpython
from portwright.toolchain.pins import unpack_pinned
from portwright.workflows.shared.context import open_context

TARGET = Target("win_amd64", Python(12))
NEWER = Python(max(PYTHONS).minor + 1)


def serve_channel(server, monkeypatch, packages):
    for subdir in ("win-64", "noarch"):
        listed = {"packages.conda": packages if subdir == "win-64" else {}}
        write_files(server.folder, {f"{subdir}/repodata.json": json.dumps(listed)})
    monkeypatch.setenv("PORTWRIGHT_CONDA_CHANNEL", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def in_new_layout(member):
    if re.search(r"\.(pdb|pyc)$|^Library/(?!bin/.*\.dll)|^Lib/(test|idlelib|ensurepip)/", member):
        return None
    moves = {"DLLs/": "lib/python/lib-dynload/", "Lib/": "lib/python/"}
    moves["include/"] = "include/python/"
    return re.sub("^(DLLs|Lib|include)/", lambda match: moves[match[0]], member)


def test_a_python_in_development_is_accepted_and_a_distant_one_is_not():
    assert Python.parse(f"{NEWER}t") in possible_pythons()
    with pytest.raises(Failure, match="not a Python version"):
        Python.parse("3.99")


@pytest.mark.wine
def test_a_newer_python_is_solved_once_and_runs_in_the_new_layout(server, tmp_path, monkeypatch):
    assert not run_command(["python", "-c", ""]).exit_code  # it fetches the other tools
    (files := tmp_path / "files").mkdir()
    with open_context(None) as context:
        unpack_pinned(context, str(TARGET), files, in_new_layout)
    build = f"0_{NEWER.abi}"
    package = server.folder / f"win-64/python-{NEWER}.0-{build}.conda"
    package.parent.mkdir()
    with conda_builder(package.stem, package.parent, compression_level=1) as tar:
        for child in files.iterdir():
            tar.add(child, child.name)
    record = {"name": "python", "version": f"{NEWER}.0", "build": build, "build_number": 0}
    record["sha256"] = hashlib.sha256(package.read_bytes()).hexdigest()
    serve_channel(server, monkeypatch, {package.name: record})

    script = "import ssl, sys, os; print(os.listdir(sys.base_prefix + '/lib/python/lib-dynload'))"
    first = portwright("run", f"--python={NEWER}", "--", "python", "-c", script)
    assert "_ssl.pyd" in first.stdout, first
    server.requests.clear()
    with open_context(None) as context:
        cpython = fetch_windows_cpython(context, Target("win_amd64", NEWER))
    assert not server.requests
    for name in ("Lib/os.py", "Lib/python/os.py", "include/Python.h", "include/python/Python.h"):
        assert (cpython / name).is_file()

    absent = report("run", f"--python={NEWER}t", "--", "python", "-c", "")
    assert absent["codes"] == ["unknown-python"]
    assert "--windows-python" in absent["findings"][0]["hint"]


@pytest.mark.wine
def test_a_nuget_package_builds_and_tests_without_its_own_packages():
    with open_context(None) as context:
        cpython = fetch_windows_cpython(context, TARGET)
    with zipfile.ZipFile("python.3.12.0.nupkg", "w") as zip_:
        for file in cpython.rglob("*"):
            if file.name != "ucrtbase.dll" and "tcl" not in file.parts:
                zip_.write(file, f"tools/{file.relative_to(cpython)}")
        zip_.writestr("tools/Lib/mine.py", "")
        zip_.writestr("tools/Lib/site-packages/leftover.py", "")
    script = """
        import demo, mine, os, sys
        assert not os.path.exists(sys.base_prefix + "/Lib/site-packages/leftover.py")
        assert os.path.exists(sys.base_prefix + "/ucrtbase.dll")
    """
    project = c_project(Path("demo"), files={"look.py": script})
    options = ["--windows-python=python.3.12.0.nupkg", "--test-command=python {project}/look.py"]
    built = report("build", project, *options)
    assert built["artifacts"][0]["tested"], built
    (record,) = Path("wheelhouse/.portwright").glob("*.json")
    assert "is your own python.3.12.0.nupkg" in record.read_text()


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("name", "others", "reason"),
    [
        ("embed.zip", {"python312._pth": ""}, "is the embeddable package, which lacks Lib/os.py"),
        ("installer.exe", {}, "is not a .nupkg or .zip file"),
        ("other.zip", {"python312.dll": "text"}, "has no DLL of CPython 3"),
        (".", {}, "has no python.exe"),
    ],
)
def test_what_is_no_full_python_is_refused(name, others, reason):
    with open_context(None) as context:
        dll = fetch_windows_cpython(context, TARGET) / "python3.dll"
        if name != ".":
            make_zip(Path(name), {"python312.dll": dll.read_bytes(), **others})
        with pytest.raises(Failure, match=reason):
            find_supplied(replace(context, windows_pythons=(Path(name),)), TARGET)
