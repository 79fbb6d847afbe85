"""Files that release 0.1.0 wrote still open and work. write_fixtures.py says how they were made."""

import hashlib
import json
import shutil
import tomllib
from pathlib import Path

import pytest
from sample_projects import make_tar, make_wheel, make_zip, write_files

import portwright
from portwright.host.settings import SettingsFile

STORED = Path(__file__).with_name("v0_1_0")
RELEASE = Path("release")
WHEEL = "demo-1.0-cp312-cp312-manylinux_2_28_x86_64.whl"
NO_INDEX = portwright.Access(no_index=True)


@pytest.fixture(autouse=True)
def release(isolated):
    """Copy the stored files, and make archives for them. Only their hashes differ from 0.1.0's."""
    shutil.copytree(STORED, RELEASE)
    sources = RELEASE / "stub/demo-1.0"
    stub = {f"demo-1.0/{file.name}": file.read_bytes() for file in sources.iterdir()}
    shutil.rmtree(sources)
    archives = {
        "wheel": make_wheel(RELEASE / "built", tag=WHEEL.split("-", 2)[2].removesuffix(".whl")),
        "sdist": make_tar(RELEASE / "stub/demo-1.0.tar.gz", stub),
        "conda": make_zip(Path("package.conda"), {}),
    }
    for row in json.loads((STORED / "site/portwright-site.json").read_text())["files"]:
        archive = shutil.copy(archives[row["kind"]], RELEASE / "site" / row["path"])
        sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
        for file in [*RELEASE.rglob("*.json"), *RELEASE.rglob("*.html")]:
            file.write_text(file.read_text().replace(row["sha256"], sha256))


def copy(name):
    return shutil.copytree(RELEASE / name, Path(name))


def codes(report):
    return [finding.code for finding in report.findings]


def test_every_value_in_a_settings_file_is_read():
    path = copy("settings").absolute() / "portwright.toml"
    written = tomllib.loads(path.read_text())
    del written["format"]
    assert written.keys() == json.loads((RELEASE / "surface.json").read_text())["settings"].keys()
    written["patches"] = [str(path.with_name("fix.patch"))]
    written["baseline"] = str(path.with_name("known.json"))
    settings = SettingsFile.read(path).resolve("demo")
    read = {key: getattr(settings, key.replace("-", "_")) for key in written}
    assert json.loads(json.dumps(read, default=str)) == written


def test_a_settings_file_plans_its_jobs():
    files = {
        "pyproject.toml": '[project]\nname = "demo"\nversion = "1.0"',
        "fix.patch": "--- /dev/null\n+++ b/a.c\n@@ -0,0 +1 @@\n+new\n",
    }
    report = portwright.plan_builds(
        write_files(copy("settings"), files).absolute(), access=NO_INDEX
    )
    assert report.exit_code == 0
    assert {(job["target"], job["python"], job["cuda"]) for job in report.details["jobs"]} == {
        (target, python, cuda)
        for target, cuda in [
            ("win_amd64", "none"),
            ("win_amd64", "12.9"),
            ("manylinux_2_17_aarch64", "none"),
        ]
        for python in ("3.11", "3.14t")
    }


def test_a_baseline_hides_its_findings_and_no_others(monkeypatch):
    monkeypatch.chdir(copy("baseline"))
    assert codes(portwright.check_source(".")) == []
    Path("new.c").write_text("#include <sys/mman.h>\n")
    assert [finding.path for finding in portwright.check_source(".").findings] == ["new.c"]

    Path("new.c").unlink()
    baseline = Path("portwright-baseline.json")
    entries = json.loads(baseline.read_text())["findings"]
    baseline.unlink()
    assert len(portwright.check_source(".").findings) == sum(entry["count"] for entry in entries)


@pytest.mark.parametrize(("has_record", "expected"), [(True, []), (False, ["not-tested"])])
def test_publish_reads_a_build_record(has_record, expected):
    built = copy("built")
    if not has_record:
        shutil.rmtree(built / ".portwright")
    report = portwright.publish_site(built, to="site", access=NO_INDEX)
    assert codes(report) == expected
    assert [artifact.path.name for artifact in report.artifacts] == [WHEEL]


def test_why_understands_a_stub():
    links = [str(copy("built")), str(copy("stub"))]
    access = portwright.Access(no_index=True, find_links=links)
    report = portwright.explain_install("demo", target="win_amd64", python="3.12", access=access)
    assert codes(report)[0] == "stub-sdist"
    assert "Windows comes in 2.0." in report.findings[0].message
    assert "manylinux_2_28_x86_64: Python 3.12" in report.findings[0].message


def test_a_site_can_be_added_to():
    site = copy("site")
    before = json.loads((site / "portwright-site.json").read_text())
    new = make_wheel(Path("new"), version="2.0", tag="cp312-cp312-win_amd64")
    report = portwright.publish_site(new, to=site, conda=True, access=NO_INDEX)

    assert report.exit_code == 0
    assert "release-hole" in codes(report)  # 1.0 has a Linux wheel, and 2.0 doesn't
    after = json.loads((site / "portwright-site.json").read_text())
    assert after["url"] == before["url"]
    rows = {row["path"]: row for row in after["files"]}
    for row in before["files"]:
        assert row.items() <= rows[row["path"]].items()
        assert (site / row["path"]).read_bytes() == (RELEASE / "site" / row["path"]).read_bytes()
    listed = json.loads((site / "simple/demo/index.json").read_text())["files"]
    assert {row["filename"] for row in listed} == {new.name, WHEEL, "demo-1.0.tar.gz"}
    repodata = "conda/linux-64/repodata.json"
    assert (site / repodata).read_text() == (RELEASE / "site" / repodata).read_text()


def test_publishing_the_same_files_again_adds_nothing():
    site = copy("site")
    places = [copy("built"), copy("stub")]
    report = portwright.publish_site(*places, to=site, conda=True, access=NO_INDEX)
    assert (codes(report), report.artifacts) == ([], ())
