"""The copy that `dev` builds from follows the user's folder."""

import os
import shutil
import subprocess

import pytest
from sample_projects import write_files

from portwright.build.incremental.calls import read_dependency_file
from portwright.build.incremental.mirror import SourceMirror


@pytest.fixture
def project(tmp_path):
    files = {"a.c": "1", "sub/b.h": "2", "sub/expected.log": "3", ".gitignore": "*.csv"}
    folder = write_files(tmp_path / "p", files)
    (folder / "link.h").symlink_to("sub/b.h")
    subprocess.check_call("git init -q && git add .", shell=True, cwd=folder)
    return folder


def test_each_kind_of_change(project, tmp_path):
    mirror = SourceMirror(project, tmp_path, (), ())

    def changes():
        found = mirror.update()
        return sorted(found.modified), sorted(found.added), sorted(found.removed)

    assert not mirror.update()
    before = (project / "a.c").stat()
    (project / "a.c").write_text("9")
    os.utime(project / "a.c", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changes() == (["a.c"], [], [])
    assert (mirror.tree / "a.c").read_text() == "9"

    write_files(project, {".a.c.swp": "", "a.c~": "", "run.log": "", "big.csv": "", "4913": ""})
    assert not mirror.update()
    write_files(project, {"sub/expected.log": "4", "sub/b.h": "5"})
    assert changes() == (["sub/b.h", "sub/expected.log"], [], [])

    (project / "link.h").unlink()
    (project / "link.h").symlink_to("a.c")
    assert changes() == (["link.h"], [], [])
    (project / "sub").rename(project / "other")
    moved = [[f"{folder}/b.h", f"{folder}/expected.log"] for folder in ("other", "sub")]
    assert changes() == ([], *moved)

    os.utime(project / "a.c", (1e9, 1e9))
    found = mirror.update()
    assert (found.saved, found.paths) == (True, set())


def test_a_tracked_file_is_followed_whatever_its_name(project, tmp_path):
    write_files(project, {"expected.log": "1", "config.tmp.h": "1"})
    subprocess.check_call(["git", "add", "."], cwd=project)
    mirror = SourceMirror(project, tmp_path, (), ())
    write_files(project, {"expected.log": "2", "config.tmp.h": "2"})
    assert sorted(mirror.update().modified) == ["config.tmp.h", "expected.log"]
    (project / "expected.log").unlink()
    assert mirror.update().removed == {"expected.log"}


def test_no_change_is_lost_in_a_folder_that_has_long_been_quiet(project, tmp_path, monkeypatch):
    monkeypatch.setattr("portwright.build.incremental.mirror._UNSETTLED_NS", 0)
    mirror = SourceMirror(project, tmp_path, (), ())
    write_files(project, {"a.c": "3", "sub/b.h": "3"})
    copy, copied = shutil.copy2, []

    def fail_the_second(source, to):
        copied.append(source)
        if len(copied) == 2:
            raise PermissionError
        copy(source, to)

    monkeypatch.setattr(shutil, "copy2", fail_the_second)
    with pytest.raises(PermissionError):
        mirror.update()
    assert sorted(mirror.update().modified) == ["a.c", "sub/b.h"]

    (project / "a.c").unlink()
    write_files(project, {"a.c/inside.c": ""})
    found = mirror.update()
    assert (found.removed, found.added) == ({"a.c"}, {"a.c/inside.c"})


def test_a_dependency_file_with_odd_names():
    text = "C:/a.obj: a\\ b.c \\\n  x$$y.h C:/z\\#.h\n\nx.h:\n"
    assert read_dependency_file(text) == ["a b.c", "x$y.h", "C:/z#.h"]
