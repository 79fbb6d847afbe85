from pathlib import Path

import pytest

from portwright.check.gitignore import read_patterns


@pytest.mark.parametrize(
    ("content", "name", "matches"),
    [
        (b"\xef\xbb\xbfout.c\n", "out.c", True),
        ("out.c\r\n".encode("utf-16"), "out.c", True),
        (b"caf\xe9.c\n", "caf\udce9.c", True),
        (b"[\n!\nout.c\n", "out.c", True),
        ("out.c".encode("utf-16")[:-1], "out.c", False),
    ],
)
def test_an_ignore_file_is_read_in_any_encoding(content, name, matches):
    Path(".gitignore").write_bytes(content)
    assert read_patterns(Path(".gitignore")).match_file(name) == matches
