"""Inputs that once crashed or hung a parser. scripts/fuzz.py looks for more."""

import io
import json
import struct
import tarfile
import warnings
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from parsers import PARSERS, requirements, source

from portwright import Failure
from portwright.build.project import read_project
from portwright.formats.archive import unpack
from portwright.formats.binary import CorruptBinaryError

DIGITS, HEX, LONG_NAME = "1" * 5000, "0x" + "f" * 3900, "a" * 300
NESTED, SPACES = "[" * 5000, " " * 100_000
ENTRY = {"path": "a", "kind": "wheel", "project": "a", "version": "1", "sha256": "", "size": 1}


def parse(name, content):
    return PARSERS[name](content if isinstance(content, bytes) else content.encode())


def site(url=None, **changes):
    return json.dumps({"format": 1, "url": url, "files": [ENTRY, ENTRY | changes]})


def tar(*members):
    with tarfile.open(None, "w", packed := io.BytesIO()) as opened:
        for fields in members:
            info = tarfile.TarInfo("a")
            for name, value in fields.items():
                setattr(info, name, value)
            opened.addfile(info)
    return packed.getvalue()


def zipped(*names):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as opened:
        for name in names:
            opened.writestr(name, "")
    return packed.getvalue()


def cases(table):
    return [pytest.param(*row, id=name) for name, row in table.items()]


REFUSED = {
    "an endless count": (
        "baseline",
        '{"format": 1, "findings": [{"path": "", "code": "", "source": "", "count": 1e999}]}',
        "bad-baseline",
    ),
    "a nested record": ("site", NESTED, "bad-site"),
    "an entry with no path": ("site", site(path=None), "bad-site"),
    "a Python that is a number": ("site", site(pythons=[3.12]), "bad-site"),
    "an address that is a number": ("site", site(url=1), "bad-site"),
    "a nested lock": ("Pipfile.lock", NESTED, "bad-requirement"),
    "a lock for a list of Pythons": (
        "pylock.toml",
        'requires-python = [3]\n[[packages]]\nname = "a"',
        "bad-requirement",
    ),
    "an index that is a number": (
        "pylock.toml",
        '[[packages]]\nname = "a"\nindex = 1',
        "bad-requirement",
    ),
    "NUL in a path": (
        "pyproject.toml",
        '[build-system]\nrequires = []\nbackend-path = ["\\u0000"]',
        "bad-pyproject",
    ),
    "a long name to include": ("requirements.txt", f"-r {LONG_NAME}", "missing-file"),
    "a long path": ("requirements.txt", "a" * 100_000 + "/", "missing-file"),
    "spaces in a requirement": ("requirements.txt", f"a{SPACES}b", "bad-requirement"),
    "options without end": ("requirements.txt", "--pre " * 2000, "bad-requirement"),
    "a dictionary of 4 GB": ("a.tar", bytes.fromhex("09fffffffffefffff700000000"), "bad-archive"),
    "a sparse member": ("a.tar", tar({"pax_headers": {"GNU.sparse.map": "x"}}), "bad-archive"),
}


@pytest.mark.parametrize(("name", "content", "code"), cases(REFUSED))
def test_bad_input_is_refused(name, content, code):
    with pytest.raises(Failure) as raised:
        parse(name, content)
    assert raised.value.finding.code == code


# Each ends with a hazard, which shows that the rest was passed.
CHECKED = {
    "a macro of itself": ("a.c", "#define A " + "A||" * 50 + "A\n#if A\n#endif"),
    "a chain in a condition": ("a.c", "#if " + "a." * 1500 + "a(1)\n#endif"),
    "a long number in a condition": ("a.c", f"#if f({HEX})\n#endif"),
    "a condition that Python warns of": ("a.c", "#if '\\e' == 27\n#endif"),
    "flags with no bars": ("a.c", "void f() { open(a, " + "O_" * 60 + " + 1); }"),
    "a surrogate in a name": ("a.py", 'open("\\ud800")'),
    "a surrogate in a key": ("a.py", 'cuda = {"\\ud800": "lib64"}'),
    "a long number": ("a.py", f"import os\nos.remove({HEX})"),
    "spaces in a cast": ("a.pyx", f"x = <{SPACES}a"),
    "spaces in a declaration": ("a.pyx", "cdef a" + " " * 3000 + "-"),
    "a long word": ("a.pyx", "cdef " + "a" * 100_000),
    "slices without end": ("a.pyx", 'x: "' + "[:" * 5000 + '"'),
    "a crate that is a list": ("Cargo.toml", "[dependencies]\na.package = []"),
}
HAZARDS = {
    "a.c": ("#include <sys/mman.h>", "posix-header"),
    "a.py": ("import fcntl", "unix-only-python"),
    "a.pyx": ("import fcntl", "unix-only-python"),
    "Cargo.toml": ('nix = "1"', "unix-dependency"),
}


@pytest.mark.parametrize(("name", "content"), cases(CHECKED))
def test_odd_source_is_checked(name, content):
    hazard, code = HAZARDS[name]
    with warnings.catch_warnings(record=True, action="always") as printed:
        found = source(name, f"{content}\n{hazard}\n".encode())
    assert code in {diagnostic.code for diagnostic in found.diagnostics}
    assert not printed


def test_a_manifest_with_a_long_number_is_skipped():
    assert "could not be parsed" in source("Cargo.toml", f"a = {DIGITS}".encode()).problem


def test_links_with_a_long_name_are_left_to_the_index():
    assert parse("requirements.txt", f"-f {LONG_NAME}").find_links == [LONG_NAME]


def test_one_dependency_is_not_read_as_its_letters():
    Path("pyproject.toml").write_text('[project]\nname = "p"\ndependencies = "numpy"')
    with pytest.raises(Failure, match="not laid out"):
        requirements(Path("pyproject.toml"))


@pytest.mark.slow
def test_many_blank_lines_are_passed():
    assert not parse("log", "\n" * 30_000).failed
    Path("CMakeLists.txt").write_text("\n" * 200_000 + "# none\nproject(a)")
    assert read_project(Path(), "a").name == "a"


def test_a_link_with_millions_of_tags_is_no_file():
    tags = "-".join([".".join(f"t{number}" for number in range(300))] * 3)
    assert parse("page.html", f'<a href="a-1-{tags}.whl">') == []


def test_sections_that_overlap_are_decoded_once():
    popcnt, count = b"\xf3\x0f\xb8\xc0", 50
    header = struct.pack("<16sHH12xQQ8xH2xHH", b"\x7fELF\2\1", 3, 62, 64, 128, 1, count, 0)
    segment = struct.pack("<II56x", 1, 5)
    section = struct.pack("<IIQ8xQQ24x", 4, 1, 4, 128 + 64 * count, len(popcnt))
    assert parse("binary", header + segment + section * count + popcnt + b"\0").sets == {
        "POPCNT": 1
    }


LINK = {"type": tarfile.SYMTYPE, "linkname": "a"}
UNWRITABLE = {
    "a file as a folder": ("a.tar", tar({}, {"name": "a/b"}), "bad-archive"),
    "a folder as a file": ("a.zip", zipped("a/b", "a"), "bad-archive"),
    "a long name": ("a.zip", zipped(LONG_NAME), "bad-archive"),
    "a link to itself": ("a.tar", tar(LINK, {}), "bad-archive"),
    "a link to nothing": ("a.tar", tar(LINK | {"linkname": ""}), "unsafe-archive"),
    "NUL in a name": ("a.tar", tar({"pax_headers": {"path": "a\0b"}}), "bad-archive"),
    "a time that is no number": ("a.tar", tar({"pax_headers": {"mtime": "nan"}}), "bad-archive"),
}


@pytest.mark.parametrize(("name", "content", "code"), cases(UNWRITABLE))
def test_an_archive_that_cant_be_unpacked_is_blamed(name, content, code):
    Path(name).write_bytes(content)
    with pytest.raises(Failure) as raised:
        unpack(Path(name), Path("out"))
    assert raised.value.finding.code == code


WORDS = [
    *("MZ", "\x7fELF\2\1", "PK\3\4", "#if", "#define", "cdef", "long", "if", "endif", "import"),
    *("[[package]]", "[project]", "name", '"files"', "Requires-Dist", "pip install", "-r", "-o"),
    *"a1 \n\0()[]{}<>=:;,.'\"\\/*#é",
]
INPUTS = st.binary(max_size=64) | st.lists(st.sampled_from(WORDS), min_size=4).map("".join)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(INPUTS)
def test_anything_is_read_or_refused_with_a_reason(content):
    for name in PARSERS:
        try:
            parse(name, content)
        except Failure as failure:
            assert failure.finding.message and failure.finding.hint
        except CorruptBinaryError as damage:
            assert str(damage)
