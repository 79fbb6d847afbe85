"""What `publish` writes, rejects and reports."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conda_package_streaming.package_streaming import stream_conda_component
from run_cli import report
from sample_projects import make_wheel, make_zip, members, snapshot

from portwright import Access, Failure, publish_site
from portwright.index.client import Index
from portwright.workflows.shared.context import open_context

WINDOWS, LINUX = "cp312-cp312-win_amd64", "cp312-cp312-manylinux_2_28_x86_64"


def wheel(version="1.0", tag=WINDOWS, folder="in", **more):
    return make_wheel(Path(folder), version=version, tag=tag, **more)


def listed(server, index):
    with open_context(Access(index_url=f"{server.url}/{index}"), builds=False) as context:
        return {file.filename: file for file in Index(context).files("demo")}


def test_each_index_has_its_own_variant_with_hashes_and_metadata(server):
    metadata = "Name: demo\nVersion: 1.0\nRequires-Python: >=3.9,<4"
    cpu, cuda = wheel(metadata=metadata), wheel("1.0+cu129")
    make_wheel(Path("in"), "helper")
    assert [each.code for each in publish_site("in", to="site").findings] == ["not-tested"]
    assert list(listed(server, "cpu")) == [cpu.name]
    assert list(listed(server, "cu129")) == [cuda.name]
    assert Path("site/cu129/helper/index.html").read_text().count("<a ") == 1
    link = listed(server, "simple")[cpu.name].link
    digest = hashlib.sha256(cpu.read_bytes()).hexdigest()
    assert (link.sha256, link.requires_python, link.has_metadata) == (digest, ">=3.9,<4", True)
    newer, row = json.loads(Path("site/simple/demo/index.json").read_text())["files"]
    served = Path(f"site/simple/demo/{row['url']}.metadata").read_bytes()
    assert served == members(cpu)["demo-1.0.dist-info/METADATA"]
    assert row["core-metadata"] == {"sha256": hashlib.sha256(served).hexdigest()}
    assert "%2Bcu129" in newer["url"]


@pytest.mark.slow
def test_publishing_adds_is_repeatable_and_never_replaces():
    wheel()
    publish_site("in", to="site")
    before = snapshot(Path("site"))
    before.pop(Path("site/.portwright-lock"), None)
    assert publish_site("in", to="site").artifacts == ()
    wheel(folder="other", files={"demo.py": "changed = True"})
    wheel("2.0", folder="other")
    rejected = report("publish", "other", "--to", "site")
    assert (rejected["exit"], rejected["codes"]) == (1, ["not-tested", "already-published"])
    assert before.items() <= snapshot(Path("site")).items()
    assert not list(Path("site").rglob("*2.0*"))
    publish_site("other/demo-2.0-cp312-cp312-win_amd64.whl", to="site")
    assert Path("site/links.html").read_text().count("<a ") == 2


@pytest.mark.slow
def test_a_wheel_that_fails_the_audit_is_rejected():
    wheel()
    wheel("2.0", files={"demo.pyd": b"MZ, and then nothing"})
    assert report("publish", "in", "--to", "site")["exit"] == 1
    assert not Path("site").exists()


@pytest.mark.slow
def test_yanking(server, monkeypatch):
    monkeypatch.setattr("portwright.index.client.FRESH_SECONDS", 0)
    names = [wheel(version).name for version in ("2.0", "1.0+cu129", "1.0")]
    publish_site("in", to="site")
    publish_site(to="site", yank=["Demo==1.0"], reason='<b>"bad"</b>')
    assert [listed(server, "simple")[name].link.yanked for name in names] == [
        None,
        *['<b>"bad"</b>'] * 2,
    ]
    assert "<b>" not in Path("site/index.html").read_text()
    publish_site(to="site", unyank=["demo==1.0+cu129"])
    assert [listed(server, "simple")[name].link.yanked is None for name in names] == [
        True,
        True,
        False,
    ]
    assert report("publish", "--to", "site", "--yank", "demo")["codes"] == ["no-such-release"]


def test_gaps_in_coverage_are_reported():
    for tag in (WINDOWS, LINUX, "cp313-cp313-win_amd64", "cp310-abi3-manylinux_2_28_aarch64"):
        wheel(tag=tag)
    wheel("1.0+cu129", requires=["plugin==1.0+cu129; extra == 'gpu'", "numpy==2.0"])
    settings = {"ignore": ["not-tested"]}
    gap, pin = publish_site("in", to="site", settings=settings).findings
    assert "win_amd64 cu129 for 3.13" in gap.message
    assert "manylinux_x86_64 for 3.13; manylinux_x86_64 cu129 for 3.12, 3.13" in gap.message
    assert "aarch64" not in gap.message and "3.10" not in gap.message
    assert (pin.code, "plugin==1.0+cu129" in pin.message) == ("unpublished-pin", True)
    (later,) = publish_site(wheel("2.0", folder="later"), to="site", settings=settings).findings
    assert "manylinux_aarch64 for" in later.message


def test_programs_get_checksums_and_variant_wheels_their_files(server):
    archive = make_zip(Path("in/my-tool-1.2-win_amd64-cu130.zip"), {"tool/README": ""})
    wheel("1.0+cu129")
    publish_site("in", to="site", variant_wheels=True)
    assert archive.name in Path("site/index.html").read_text()
    subprocess.check_call(["sha256sum", "-c", "SHA256SUMS"], cwd="site/files/my-tool")
    labelled = listed(server, "simple")[f"demo-1.0-{WINDOWS}-cu129.whl"]
    inner = members(Path("site/files/demo", labelled.filename))["demo-1.0.dist-info/variant.json"]
    assert json.loads(inner) == json.loads(
        Path("site/simple/demo/demo-1.0-variants.json").read_text()
    )


@pytest.mark.parametrize("record", ["{", '{"format": 2}', None])
def test_a_folder_that_is_not_a_portwright_site_is_left_alone(record):
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    if record:
        Path("site/portwright-site.json").write_text(record)
    with pytest.raises(Failure) as rejected:
        publish_site(wheel(), to="site")
    assert (rejected.value.finding.code, Path("site/index.html").read_text()) == (
        "bad-site",
        "mine",
    )


KILLED = """
import os, pathlib, sys, portwright
moves, move = iter(range(int(sys.argv[1]))), pathlib.Path.replace
def replace(source, target):
    if ".portwright-staging" in str(source) and next(moves, None) is None:
        os.kill(os.getpid(), 9)
    return move(source, target)
pathlib.Path.replace = replace
portwright.publish_site("new", to="site")
"""


@pytest.mark.parametrize("moves", [0, 1, 3, 5])
@pytest.mark.slow
def test_a_killed_run_leaves_a_whole_site_which_the_next_completes(server, moves):
    old, new = wheel(), wheel("2.0", folder="new")
    publish_site("in", to="site")
    assert subprocess.call([sys.executable, "-c", KILLED, str(moves)]) == -9
    files = listed(server, "simple")
    assert old.name in files and all(Path("site/files/demo", name).exists() for name in files)
    publish_site("new", to="site")
    publish_site(old, new, to="fresh")

    def contents(site):
        return {
            os.path.relpath(path, site): data for path, (data, _) in snapshot(Path(site)).items()
        }

    assert contents("site") == contents("fresh")


def test_conda_packages_for_several_pythons():
    requires = ["Jupyter-Client~=8.1", "tomli; python_version < '3.11'", "odd==1.*"]
    files = {"demo-1.0.data/scripts/tool": "#!/bin/sh"}
    for minor in (9, 11):
        wheel(tag=f"cp3{minor}-abi3-manylinux_2_28_x86_64", requires=requires, files=files)
    publish_site("in", to="site", conda=True)
    publish_site("in", to="site", conda=True, settings={"conda-names": {"odd": "even"}})
    index = Path("site/conda/linux-64/repodata.json")
    later, earlier = json.loads(index.read_text())["packages.conda"].values()
    own = ["python-gil", "jupyter_client ~=8.1", "tomli", "even 1.*", "__glibc >=2.28"]
    assert earlier["depends"] == ["python >=3.9", *own] and "tomli" not in later["depends"]
    package = next(index.parent.glob("*.conda"))
    assert {m.name: m.mode for _, m in stream_conda_component(package)}[
        "python-scripts/tool"
    ] == 0o755


def test_yanking_reaches_what_is_made_from_a_wheel():
    wheel("1.0+cu129")
    publish_site("in", to="site", variant_wheels=True, yank=["demo==1.0+cu129"])
    publish_site("in", to="site", conda=True)
    files = json.loads(Path("site/portwright-site.json").read_text())["files"]
    assert [row["yanked"] for row in files] == [""] * 3
