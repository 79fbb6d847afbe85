import pytest

from portwright.model.wording import listing, series


@pytest.mark.parametrize(
    ("words", "listed", "joined"),
    [
        ("", "", "nothing"),
        ("a", "a", "a"),
        ("aba", "a, b, a", "a or b"),
        ("abcde", "a, b, c and 2 more", "a, b, c, d or e"),
    ],
)
def test_lists(words, listed, joined):
    assert (listing(words), series(words, "or")) == (listed, joined)
