"""Files that are served from outside the site, and the limits of hosts."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from run_cli import portwright
from sample_projects import make_wheel, make_zip

from portwright import Failure, publish_site

RELEASE = "https://github.com/owner/demo/releases/download/demo@1.0"
QUIET = {"ignore": ["not-tested"]}


def wheel(version="1.0", folder="in"):
    return make_wheel(Path(folder), version=version, files={"demo.py": f"print({version!r})"})


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def record(site="site"):
    return json.loads(Path(site, "portwright-site.json").read_text())


def links(site="site"):
    return [
        row["url"] for row in json.loads(Path(site, "simple/demo/index.json").read_text())["files"]
    ]


@pytest.mark.installer
@pytest.mark.parametrize("installer", [["pip"], ["uv", "pip"]])
def test_installers_follow_the_index_to_the_files(server, installer):
    wheel("1.0+cu129")
    publish_site("in", to="site/pages", files_to="site/assets", files_url=f"{server.url}/assets/")
    assert not Path("site/pages/files").exists()
    install = ["install", "--no-cache-dir", "--target=got", "demo"]
    index = f"--index-url={server.url}/pages/cu129/"
    subprocess.check_call([sys.executable, "-m", *installer, *install, index])
    assert "1.0+cu129" in Path("got/demo.py").read_text()
    assert ("/assets/demo-1.0%2Bcu129-py3-none-any.whl.metadata", None) in server.requests


def test_a_site_takes_the_new_format_only_when_it_needs_it():
    old = wheel()
    publish_site("in", to="site")
    (before,) = record()["files"]
    assert record()["format"] == 1 and "base_url" not in before
    new = wheel("2.0", "new")
    archive = make_zip(Path("new/tool-1.2-win_amd64.zip"), {"tool/README": ""})
    report = publish_site("new", to="site", files_to="assets", files_url=RELEASE, conda=True)
    assert names("assets") == [new.name, f"{new.name}.metadata", archive.name]
    assert all(artifact.path.is_file() for artifact in report.artifacts)
    assert len(list(Path("site/conda/noarch").glob("*.conda"))) == 1
    assert f'href="{RELEASE}/{archive.name}"' in Path("site/index.html").read_text()
    again = publish_site(new, to="site", repository_url="https://index.invalid")
    assert [each.reason for each in again.skipped] == [
        "--repository-url needs --upload.",
        f"It is already published, under {RELEASE}.",
    ]
    assert links() == [f"{RELEASE}/{new.name}", f"../../files/demo/{old.name}"]
    assert not Path("site/files/demo", new.name).exists()
    assert record()["format"] == 3
    assert any(before.items() <= row.items() for row in record()["files"])


def test_published_files_can_move_and_the_old_copy_stays():
    name = wheel().name
    publish_site("in", to="site")
    for url in ("https://files.invalid/typo", RELEASE):
        report = publish_site("site/files/demo", to="site", files_to="assets", files_url=url)
        assert links() == [f"{url}/{name}"]
    assert Path("assets", name).read_bytes() == Path("site/files/demo", name).read_bytes()
    assert f"Removing site/files/demo/{name}" in [each.what for each in report.skipped]


def test_a_file_that_github_would_rename_stays_on_the_site():
    wheel("1!2.0")
    wheel("1.0+cu129")
    (kept,) = publish_site("in", to="site", files_to="assets", files_url=RELEASE).skipped
    assert "would rename" in kept.reason
    assert links() == [
        "../../files/demo/demo-1%212.0-py3-none-any.whl",
        f"{RELEASE}/demo-1.0%2Bcu129-py3-none-any.whl",
    ]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"files_to": "assets"}, "usage"),
        ({"files_url": RELEASE}, "usage"),
        ({"files_to": "assets", "files_url": "https://me:secret@files.invalid/x"}, "bad-address"),
        ({"files_to": "assets", "files_url": "https://files.invalid/$(id)"}, "bad-address"),
        ({"files_to": "taken", "files_url": RELEASE}, "already-published"),
        ({"upload_dir": "taken"}, "already-published"),
        ({"host": "mine"}, "usage"),
        *(
            ({"files_to": "assets", "files_url": RELEASE.split("download")[0] + end}, "bad-address")
            for end in ("tag/v1.0", "latest/download", "download/")
        ),
        ({"url": "https://"}, "bad-address"),
        ({"files_to": "assets", "files_url": RELEASE, "upload_dir": "./assets"}, "usage"),
        ({"upload_dir": __file__}, "file-error"),
    ],
)
def test_a_bad_request_changes_nothing(options, code):
    other = Path("taken", wheel().name)
    other.parent.mkdir()
    other.write_text("another file")
    with pytest.raises(Failure) as rejected:
        publish_site("in", to="site", **options)
    assert (rejected.value.finding.code, other.read_text()) == (code, "another file")
    assert not Path("site/portwright-site.json").exists() and not Path("assets").exists()


@pytest.mark.parametrize(
    ("megabytes", "options", "expected"),
    [
        ([70] * 11, {}, []),
        ([70] * 12, {}, ["The site holds 840.0 MB, which is close to the 1 GB that GitHub Pages"]),
        ([70] * 15, {"url": "https://me.github.io/demo"}, ["which is over the 1 GB"]),
        ([70] * 15, {"url": "https://wheels.invalid/me.github.io"}, []),
        ([105, 90], {"url": "https://wheels.invalid", "host": "github-pages"}, ["Over", "Close"]),
        ([30], {"url": "https://demo.pages.dev"}, ["the 25 MiB that Cloudflare Pages allows"]),
    ],
)
def test_a_hosts_limit_is_reported_before_it_is_reached(megabytes, options, expected):
    Path("site").mkdir()
    for number, size in enumerate(megabytes):
        with Path(f"site/{number}.bin").open("wb") as sparse:
            sparse.truncate(size * 10**6)
    report = publish_site(wheel(), to="site", settings=QUIET, **options)
    assert report.exit_code == 0
    for finding, text in zip(report.findings, expected, strict=True):
        assert finding.code == "host-limit" and text in finding.message


def test_files_outside_the_site_count_against_their_own_host():
    options = {"to": "site", "files_to": "assets", "files_url": RELEASE, "settings": QUIET}
    assert publish_site(wheel(), **options).findings == ()
    document = record()
    document["files"][0]["size"] = 2**31
    Path("site/portwright-site.json").write_text(json.dumps(document))
    (finding,) = publish_site(wheel("2.0"), **options).findings
    assert finding.message.startswith(
        "Over the 2 GiB that GitHub Releases allows for a file: demo-1"
    )


@pytest.mark.slow
def test_the_folder_for_an_index_has_no_variants_and_nothing_stale():
    plain = wheel()
    wheel("1.0+cu129")
    assert portwright("publish", "in", "--upload-dir", "dist").returncode == 0
    assert names("dist") == [plain.name]
    stale = portwright("publish", wheel("2.0", "new"), "--upload-dir", "dist")
    assert stale.returncode == 2 and "would be uploaded too" in stale.stdout + stale.stderr
