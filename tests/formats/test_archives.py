import os
import tarfile
import zipfile
import zlib

import pytest
from installer.sources import WheelFile
from sample_projects import make_tar, make_wheel, make_zip

from portwright import Failure
from portwright.formats import archive, members
from portwright.formats.archive import unpack
from portwright.formats.wheel import ZIP_EPOCH, epoch_from, read_wheel, write_wheel


@pytest.mark.parametrize(
    ("files", "links"),
    [
        ({"p/../../escaped": "x"}, {}),
        ({"/escaped": "x"}, {}),
        ({"p\\..\\..\\escaped": "x"}, {}),
        ({"p/link/escaped": "x"}, {"p/link": "../.."}),
    ],
)
def test_members_never_leave_the_folder(tmp_path, files, links):
    with pytest.raises(Failure) as caught:
        unpack(make_tar(tmp_path / "p.tar.gz", files, links), tmp_path / "a/out")
    assert caught.value.finding.code == "unsafe-archive"
    assert not list(tmp_path.rglob("escaped"))


def tar_of(path, *members):
    """Write empty members, each given as its name, type and link target."""
    with tarfile.open(path, "w") as tar:
        for name, kind, target in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname, info.mode = kind, target, 0o4777
            tar.addfile(info)
    return path


@pytest.mark.parametrize(
    "members",
    [
        [("pipe", tarfile.FIFOTYPE, "")],
        [("device", tarfile.CHRTYPE, "")],
        [("a", tarfile.SYMTYPE, "/")],
        [("a/.", tarfile.SYMTYPE, "..")],
        [("a", tarfile.LNKTYPE, "../outside")],
        [("a", tarfile.LNKTYPE, "absent")],
        [("here", tarfile.SYMTYPE, "."), ("a", tarfile.LNKTYPE, "here/../outside")],
        [("a", tarfile.SYMTYPE, "b/c"), ("b", tarfile.SYMTYPE, "..")],
    ],
)
def test_special_files_and_links_that_escape_are_rejected(tmp_path, members):
    (tmp_path / "outside").write_text("private")
    with pytest.raises(Failure) as caught:
        unpack(tar_of(tmp_path / "a.tar", *members), tmp_path / "out")
    assert caught.value.finding.code == "unsafe-archive"


def test_links_inside_are_kept_and_modes_are_normalised(tmp_path):
    members = [
        ("lib64", tarfile.SYMTYPE, "lib"),
        ("lib64/a", tarfile.REGTYPE, ""),
        ("bin/soft", tarfile.SYMTYPE, "../lib/a"),
        ("bin/hard", tarfile.LNKTYPE, "lib/a"),
    ]
    out = tmp_path / "out"
    unpack(tar_of(tmp_path / "a.tar", *members), out)
    assert (out / "bin/soft").resolve() == out / "lib/a"
    assert (out / "bin/hard").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("library", [zlib, members.zlib])
def test_either_inflate_library_reads_a_member(tmp_path, monkeypatch, library):
    monkeypatch.setattr(members, "zlib", library)
    content = os.urandom(2**18) + bytes(2**20)
    path = make_zip(tmp_path / "a.zip", {"a": content, "empty": b""})
    read = {each.name: b"".join(each.chunks) for each in members.zip_members(path, links=True)}
    assert read == {"a": content, "empty": b""}


@pytest.mark.parametrize("text", ["", "0", "-5", "soon", "²", str(2**32), "9" * 5000])
def test_a_date_that_no_archive_can_hold_is_passed_over(text):
    assert epoch_from({"SOURCE_DATE_EPOCH": text}) == ZIP_EPOCH
    assert epoch_from({}, {"SOURCE_DATE_EPOCH": "1700000000"}) == 1_700_000_000


def test_a_wheel_that_escapes_is_refused(tmp_path):
    with pytest.raises(Failure, match="points outside"):
        read_wheel(make_wheel(tmp_path, files={"../escaped.py": ""}))


@pytest.mark.parametrize("kept", [0, 20, 0.6])
def test_a_truncated_archive_is_named(tmp_path, kept):
    for path in (
        make_tar(tmp_path / "p.tar.gz", {"a": os.urandom(9000).hex()}),
        make_wheel(tmp_path),
    ):
        data = path.read_bytes()
        path.write_bytes(data[: int(kept * len(data)) if kept < 1 else kept])
        with pytest.raises(Failure, match=f"{path.name} is damaged"):
            unpack(path, tmp_path / "out")


def test_the_size_limit_is_checked_before_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 10)
    with pytest.raises(Failure, match="limit"):
        unpack(make_tar(tmp_path / "p.tar.gz", {"a": "x" * 11}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_equal_content_gives_equal_valid_wheels(tmp_path):
    files = {"demo/b.py": "b", "demo/a, é.py": "a"}
    written = []
    for number, order in enumerate([files, dict(reversed(files.items()))]):
        wheel = make_wheel(tmp_path / str(number), files=order)
        unpack(wheel, wheel.parent / "unpacked")
        os.utime(wheel.parent / "unpacked/demo/b.py", (number, number))
        write_wheel(wheel.parent / "unpacked", wheel, 1_700_000_000)
        written.append(wheel.read_bytes())
    assert written[0] == written[1]
    with WheelFile.open(wheel) as source:
        source.validate_record()
    with zipfile.ZipFile(wheel) as zip_:
        assert {info.date_time for info in zip_.infolist()} == {(2023, 11, 14, 22, 13, 20)}
