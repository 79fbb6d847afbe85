"""Names, RECORD and damage: what the audit finds with no binary in sight."""

import json
import os
import struct
import tarfile
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from run_cli import portwright, report
from sample_projects import make_tar, make_wheel, make_zip, members, write_files

from portwright import audit_files
from portwright.audit.dll_setup import read_dll_setup

RECORD = "demo-1.0.dist-info/RECORD"


def found(path):
    return [(finding.code, finding.severity) for finding in audit_files(path).findings]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["p/aux.py"], ("reserved-name", "error")),
        (["p/Con/x.py"], ("reserved-name", "error")),
        (["p/COM1.tar.gz"], ("reserved-name", "error")),
        (["p/auxiliary.py", "p/com10.py", "p/a.con"], None),
        (["p/12:00.log"], ("illegal-name", "error")),
        (["p/dot./x"], ("illegal-name", "error")),
        (["p/A.py", "p/a.py"], ("case-collision", "error")),
        (["p/Lib/a.py", "p/lib/b.py"], ("case-collision", "warning")),
        (["p/" + "x" * 115], None),
        (["p/" + "x" * 116], ("path-too-long", "warning")),
        (["p/" + "x" * 256], ("path-too-long", "error")),
    ],
)
def test_names_that_windows_cannot_unpack(tmp_path, names, expected):
    files = dict.fromkeys(names, "")
    assert found(make_wheel(tmp_path, files=files)) == [expected] * bool(expected)
    assert found(make_tar(tmp_path / "a.tar.gz", files)) == [expected] * bool(expected)
    assert not found(make_wheel(tmp_path, tag="py3-none-manylinux_2_17_x86_64", files=files))


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        (lambda files: files.update({"demo.py": b"changed"}), "wrong hash for demo.py"),
        (lambda files: files.update({"new.py": b""}), "leaves out new.py"),
        (lambda files: files.pop("demo.py"), "missing files: demo.py"),
        (lambda files: files.pop(RECORD), "no RECORD"),
        (lambda files: files.update({RECORD: b"\xff"}), "not UTF-8"),
        (
            lambda files: files.update({RECORD: files[RECORD].replace(b",0\n", b",1\n")}),
            "wrong size",
        ),
    ],
)
def test_a_wrong_record(tmp_path, change, mention):
    files = members(wheel := make_wheel(tmp_path))
    change(files)
    (finding,) = audit_files(make_zip(wheel, files)).findings
    assert (finding.code, finding.severity) == ("bad-record", "error")
    assert mention in finding.message


@pytest.mark.parametrize("name", ["m.pyd", "a.dll", "m.abi3.so", "app.exe"])
@pytest.mark.parametrize("content", [b"", b"MZ", b"\x7fELF\2\1", b"version https://git-lfs"])
def test_what_is_named_like_a_binary_must_be_one(tmp_path, name, content):
    for path in (
        make_zip(tmp_path / "a.zip", {name: content}),
        write_files(tmp_path, {name: content}) / name,
    ):
        (finding,) = audit_files(path).findings
        assert (finding.code, finding.path) == ("bad-binary", name)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(kind=st.sampled_from(["whl", "gz", "xz", "bz2", ""]), data=st.data())
@pytest.mark.slow
def test_a_damaged_archive_gives_a_finding_and_never_an_exception(tmp_path, kind, data):
    files = {"p/a.py": "a = 1\n" * 50, "p/b.bin": bytes(range(256))}
    path = (
        make_wheel(tmp_path, files=files)
        if kind == "whl"
        else make_tar(tmp_path / "a.tar", files, mode=f"w:{kind}")
    )
    whole = bytearray(path.read_bytes())
    # A plain tar is padded with blocks that mean nothing.
    at = data.draw(st.integers(0, (len(whole) if kind else 4 * tarfile.BLOCKSIZE) - 1))
    if cut := data.draw(st.booleans()):
        del whole[at:]
    else:
        whole[at] ^= data.draw(st.integers(1, 255))
    path.write_bytes(whole)
    result = audit_files(path)
    assert result.exit_code or not cut
    assert all(finding.subject == str(path) for finding in result.findings)


def test_a_changed_member_is_named_and_the_other_paths_go_on(tmp_path):
    wheel = make_wheel(tmp_path, files={"p/data.bin": os.urandom(5000)})
    data = bytearray(wheel.read_bytes())
    data[2000] ^= 1
    wheel.write_bytes(data)
    answer = report("audit", wheel, "absent.whl", make_wheel(tmp_path, "good"))
    assert (answer["exit"], answer["codes"]) == (2, ["bad-archive", "missing-file"])
    assert "p/data.bin" in answer["findings"][0]["message"]
    assert len(answer["needs"]) == 1


def test_members_that_point_outside_are_refused(tmp_path):
    for make in (make_zip, make_tar):
        path = make(tmp_path / "in" / ("a.zip" if make is make_zip else "a.tgz"), {"../x": ""})
        assert found(path) == [("unsafe-archive", "error")]
    assert not list(tmp_path.rglob("x"))


def test_limits_are_refused_from_headers_alone(tmp_path):
    huge = tarfile.TarInfo("huge")
    huge.size = 17 * 2**30
    (tmp_path / "a.tar").write_bytes(huge.tobuf())
    many = struct.pack("<4sQ4x8xQQQQ", b"PK\6\6", 44, 10**7, 10**7, 0, 0)
    (tmp_path / "a.zip").write_bytes(many + b"PK\6\7" + bytes(16) + b"PK\5\6" + bytes(18))
    assert found(tmp_path / "a.tar") == found(tmp_path / "a.zip") == [("too-large", "error")]


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_that_inflates_past_its_stated_size_is_damage(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as zip_:
        zip_.writestr("whole.txt", bytes(2**22))
    assert not found(tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as zip_:
        zip_.writestr("a.dll", bytes(2**25))
        zip_.infolist()[0].file_size = 10
    assert found(tmp_path / "a.zip") == [("bad-archive", "error")]


@pytest.mark.slow
def test_a_name_stays_text_in_every_format(tmp_path):
    wheel = make_wheel(tmp_path, files={"p/\x1b[2J\n::error::x,%0A##[group][a](b)": ""})
    for format_ in ("text", "github"):
        output = portwright("audit", wheel, "--format", format_).stdout
        assert "\x1b" not in output
        assert "##[" not in output
        commands = [line for line in output.splitlines() if line.strip().startswith("::")]
        assert len(commands) == (format_ == "github")
    assert commands[0].startswith(f"::error file={wheel.name},title=illegal-name::p/")
    assert "%250A" in commands[0]
    (run,) = json.loads(portwright("audit", wheel, "--format", "sarif").stdout)["runs"]
    (result,) = run["results"]
    assert result["ruleId"] == run["tool"]["driver"]["rules"][0]["id"] == "illegal-name"
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == wheel.name
    assert "[a](b)" not in result["message"]["text"]


@pytest.mark.parametrize(
    ("expression", "folder"),
    [
        ("os.path.abspath(os.path.join(os.path.dirname(__file__), os.pardir, 'p.libs'))", "p.libs"),
        ("str(Path(__file__).resolve().parent / 'lib')", "p/lib"),
        ("Path(__file__).parents[1].joinpath('q', 'bin')", "q/bin"),
        ("f'{HERE}\\\\bin'", "p/bin"),
        ("os.path.join(sys.prefix, 'Library', 'bin')", "../../Library/bin"),
        ("os.environ['CUDA_PATH']", None),
        ("CHANGES", None),
    ],
)
def test_the_folder_given_to_add_dll_directory(expression, folder):
    source = "HERE = os.path.dirname(__file__)\nCHANGES = HERE\nCHANGES += 'x'\n"
    setup = read_dll_setup(
        {"p/__init__.py": f"{source}os.add_dll_directory({expression})".encode()}
    )
    assert (setup.folders, setup.adds_unknown) == (
        ([folder], None) if folder else ([], "p/__init__.py")
    )
