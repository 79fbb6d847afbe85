from pathlib import Path

import pytest
from run_cli import report
from sample_projects import commit_all, git, make_tar, snapshot, write_files

from portwright import Failure
from portwright.build.fetch_source import fetch_source
from portwright.build.git import split_url
from portwright.host.settings import SettingsStack
from portwright.index.client import Index

PATCH = "--- a/a.c\n+++ b/a.c\n@@ -1,2 +1,2 @@\n one\n-two\n+three\n"


@pytest.fixture
def fetch(context, tmp_path):
    with context.cache.scratch() as scratch:
        yield lambda text: fetch_source(
            context,
            Index(context),
            str(text),
            scratch,
            pythons=["3.12.1"],
            out=tmp_path / "p/wheelhouse",
            settings=SettingsStack(None, None),
        )


def names(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in paths if ".git" not in path.parts)


def test_leftovers_stay_behind(fetch, tmp_path):
    left = [".venv/pyvenv.cfg", "build/lib.linux/x.py", "out/CMakeCache.txt", "wheelhouse/a.whl"]
    kept = ["build/script.py", "setup.py"]
    files = dict.fromkeys([*left, "x.cpython-311-x86_64-linux-gnu.so", *kept], "")
    assert names(fetch(write_files(tmp_path / "p", files)).path) == kept


LARGE = b"x" * 2**20
TRACKED = {
    "setup.py": 'setup(package_data={}, data_files=glob("share/*/*"))  \n# data is too large',
    "pyproject.toml": '[tool.ruff]\nexclude = ["node_modules", "data"]',
    "MANIFEST.in": "prune data",
    "demo/__init__.py": "",
    "share/README": "",
    "native/README": "",
    "web/package.json": "",
}
NEEDED = {
    "demo/_version.py": "",
    "demo/static/app.js": "",
    "demo/static/node_modules/lib.js": "",
    "demo/weights.bin": LARGE,
    "native/cythonized.c": LARGE,
    "native/config.h": "",
    "share/icons/a.png": "",
    "vendor/zlib/inflate.c": "",
    "vendor/zlib/win32/zlib.def": "",
    "generated/__init__.py": "",
    "generated/tables.dat": LARGE,
    "Cargo.lock": "",
    "VERSION": "",
    "demo.egg-info/SOURCES.txt": "",
}
NEEDLESS = {
    "node_modules/gyp/a.py": "",
    "web/node_modules/a.js": "",
    "data/train/1.png": "",
    "data/tables/a.txt": "",
    "dump.iso": LARGE,
    "results.csv": "",
    "debug.log": "",
    "vendor/zlib/corpus.tar": LARGE,
}


def with_ignored(folder, more=None):
    commit_all(write_files(folder, TRACKED | (more or {})))
    return write_files(folder, NEEDED | NEEDLESS | {".git/info/exclude": "*"})


def test_ignored_files_are_copied_only_if_a_build_may_need_them(fetch, tmp_path):
    source = fetch(with_ignored(tmp_path / "p"))
    assert names(source.path) == sorted(TRACKED | NEEDED)
    assert source.left_out == ("data/", "dump.iso", "results.csv", "vendor/zlib/corpus.tar")


@pytest.mark.parametrize(
    ("patterns", "added", "removed"),
    [
        ('["*"]', NEEDLESS, []),
        ('["data/tables/*.txt", "*.iso"]', ["data/tables/a.txt", "dump.iso"], []),
        (r"['.\data\train']", ["data/train/1.png"], []),
        (
            '["!node_modules/", "!*.bin"]',
            [],
            ["demo/static/node_modules/lib.js", "demo/weights.bin"],
        ),
    ],
)
def test_the_setting_beats_the_rules(fetch, tmp_path, patterns, added, removed):
    source = fetch(with_ignored(tmp_path / "p", {"portwright.toml": f"copy-ignored = {patterns}"}))
    assert {*names(source.path)} == {*TRACKED, *NEEDED, *added, "portwright.toml"} - {*removed}


def test_what_a_link_leads_to_is_copied(fetch, tmp_path):
    (with_ignored(tmp_path / "p") / "demo/tables").symlink_to("../data/tables")
    source = fetch(tmp_path / "p")
    assert (source.path / "demo/tables/a.txt").is_file()
    assert "data/" not in source.left_out


def test_new_files_are_not_ignored_ones(fetch, tmp_path):
    commit_all(write_files(tmp_path / "r", {"p/setup.py": "", ".gitignore": "node_modules/"}))
    write_files(tmp_path / "r/p", {"new/a.csv": "", "new/node_modules/a.js": ""})
    assert names(fetch(tmp_path / "r/p").path) == ["new/a.csv", "setup.py"]


def test_a_project_that_git_does_not_track_is_copied_whole(fetch, tmp_path):
    commit_all(write_files(tmp_path / "r", {".gitignore": "downloads/"}))
    sdist = write_files(tmp_path / "r/downloads/demo-1.0", TRACKED | NEEDLESS)
    assert names(fetch(sdist).path) == sorted(TRACKED | NEEDLESS)


def test_a_submodules_ignored_files_are_copied(fetch, tmp_path):
    inner = commit_all(write_files(tmp_path / "lib", {".gitignore": "*.bin"}))
    outer = commit_all(write_files(tmp_path / "p", {"setup.py": "", ".gitignore": "*.bin"}))
    git(outer, "-c", "protocol.file.allow=always", "submodule", "-q", "add", inner)
    write_files(outer, {"lib/table.bin": "", "other.bin": ""})
    source = fetch(outer)
    assert ("lib/table.bin" in names(source.path), source.left_out) == (True, ("other.bin",))


def test_the_report_says_what_was_left_out(tmp_path):
    answer = report("plan", with_ignored(tmp_path / "p"), "--offline")
    assert "node_modules/" in answer["stderr"]
    assert answer["skipped"][0]["what"].startswith("Copying data/, dump.iso, results.csv")


def test_links_never_lead_back_to_the_users_files(fetch, tmp_path):
    write_files(tmp_path, {"p/setup.py": "", "outside/a.c": ""})
    (tmp_path / "p/out").symlink_to(tmp_path / "outside")
    (tmp_path / "p/inside").symlink_to(tmp_path / "p/setup.py")
    (tmp_path / "p/loop").symlink_to("loop")
    (tmp_path / "outside/back").symlink_to(tmp_path / "p")
    copy = fetch(tmp_path / "p").path
    assert (copy / "out/a.c").resolve().is_relative_to(copy)
    assert (copy / "out/back").resolve() == copy
    assert (copy / "inside").resolve() == copy / "setup.py"


def test_a_project_in_a_repository_keeps_its_neighbours_and_history(fetch, tmp_path):
    repository = commit_all(write_files(tmp_path / "r", {"py/setup.py": "", "c/a.c": ""}), "v1")
    write_files(repository, {"py/new.c": "", "elsewhere.iso": ""})
    before = snapshot(repository)
    source = fetch(repository / "py")
    assert names(source.tree) == ["c/a.c", "py/new.c", "py/setup.py"]
    assert git(source.path, "describe", "--tags", "--dirty") == "v1"
    assert snapshot(repository) == before


def test_a_git_url_with_ref_and_subdirectory(fetch, tmp_path):
    repository = commit_all(write_files(tmp_path / "r", {"py/setup.py": "old"}), "v1")
    commit_all(write_files(repository, {"py/setup.py": "new"}))
    source = fetch(f"git+{repository.as_uri()}@v1#subdirectory=py")
    assert (source.path / "setup.py").read_text() == "old"


def test_a_user_in_a_git_url_is_not_a_ref():
    assert split_url("git+ssh://git@host.invalid/a.git@x/y") == (
        "ssh://git@host.invalid/a.git",
        "x/y",
        ".",
    )


def test_a_requirement_takes_the_newest_sdist_for_the_python(fetch, server, tmp_path):
    for version, python in [("1.0", "3.8"), ("2.0", "3.12"), ("3.0", "3.13")]:
        sdist = make_tar(tmp_path / f"demo-{version}.tar.gz", {"demo/setup.py": version})
        server.publish(sdist, f'data-requires-python="&gt;={python}"')
    assert (fetch("Demo").path / "setup.py").read_text() == "2.0"
    with pytest.raises(Failure) as caught:
        fetch("demo==4")
    assert "1.0, 2.0, 3.0" in caught.value.finding.hint


@pytest.mark.parametrize(
    "patch",
    [
        PATCH.encode(),
        PATCH.rstrip().encode(),
        PATCH.replace(" a/", " ").replace(" b/", " ").encode(),
        PATCH.replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["plain", "no final newline", "no prefixes", "from PowerShell"],
)
def test_patches_change_only_the_copy(fetch, tmp_path, patch):
    commit_all(write_files(tmp_path / "r", {"py/setup.py": "", "py/a.c": "one\ntwo\n"}))
    (tmp_path / "fix.patch").write_bytes(patch)
    source = fetch(tmp_path / "r/py").patched([tmp_path / "fix.patch"])
    assert (source.path / "a.c").read_text() == "one\nthree\n"
    assert (tmp_path / "r/py/a.c").read_text() == "one\ntwo\n"


@pytest.mark.parametrize("patch", [PATCH, "not a patch", PATCH.replace("/a.c", "/../../a.c")])
def test_a_patch_that_does_not_apply_is_named(fetch, tmp_path, patch):
    write_files(tmp_path, {"p/setup.py": "", "p/a.c": "other\n", "fix.patch": patch})
    with pytest.raises(Failure, match=r"fix\.patch does not apply"):
        fetch(tmp_path / "p").patched([tmp_path / "fix.patch"])


def test_a_patch_without_prefixes_adds_a_file_in_its_folder(fetch, tmp_path):
    patch = "--- /dev/null\n+++ src/new.h\n@@ -0,0 +1 @@\n+new\n"
    write_files(tmp_path, {"p/setup.py": "", "p/src/a.c": "", "fix.patch": patch})
    assert "src/new.h" in names(fetch(tmp_path / "p").patched([tmp_path / "fix.patch"]).path)


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "setup(ext_modules=[Extension(name='no')],\n name='real')"},
        {"setup.py": "", "setup.cfg": "[other]\nname = no\n[metadata]\nurl = x\nname = real"},
    ],
)
def test_a_setuptools_project_is_known_by_its_name(fetch, tmp_path, files):
    assert fetch(write_files(tmp_path / "checkout", files)).name == "real"


def test_an_address_without_a_hash_is_fetched_again(context, server):
    for content in (b"old", b"new"):
        (server.folder / "main.tar.gz").write_bytes(content)
        assert Index(context).fetch_url(f"{server.url}/main.tar.gz").read_bytes() == content


def test_a_checkout_keeps_no_password(fetch, context, server, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", commit_all(write_files(tmp_path / "s", {"a.c": ""})))
    outer = commit_all(write_files(tmp_path / "r", {"setup.py": ""}))
    git(outer, "-c", "protocol.file.allow=always", "submodule", "-q", "add", "../s.git")
    git(tmp_path, "clone", "-q", "--bare", commit_all(outer))
    for name in ("r.git", "s.git"):
        git((tmp_path / name).rename(server.folder / name), "update-server-info")
    source = fetch(f"git+{server.url.replace('//', '//me:hunter2@')}/r.git")
    assert "s/a.c" in names(source.path)
    files = filter(Path.is_file, context.cache.root.rglob("*"))
    assert [file for file in files if b"hunter2" in file.read_bytes()] == []
