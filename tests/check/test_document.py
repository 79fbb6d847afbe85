import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portwright.check.document import SourceText, UnreadableFileError


@given(st.sampled_from([b"", codecs.BOM_UTF8]), st.binary())
def test_any_bytes_survive_a_round_trip(mark, data):
    content = mark + b" " + data.replace(b"\0", b"")
    assert SourceText.decode(content).encode() == content


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_decides_the_encoding(encoding):
    content = "caf\u00e9".encode(encoding)
    text = SourceText.decode(content)
    assert (text.utf8, text.encode()) == ("caf\u00e9".encode(), content)


def test_no_encoding_is_guessed():
    text = SourceText.decode(b"caf\xe9")
    assert text.for_display(text.utf8.decode()) == "caf\ufffd"


@pytest.mark.parametrize("content", [codecs.BOM_UTF16_LE + b"a\0\xff", "a".encode("utf-16-le")])
def test_broken_or_unmarked_utf_16_is_unreadable(content):
    with pytest.raises(UnreadableFileError):
        SourceText.decode(content)
