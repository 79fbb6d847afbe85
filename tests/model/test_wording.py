import pytest

from portwright.model.wording import join_words, truncated_list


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
    assert (truncated_list(words), join_words(words, "or")) == (listed, joined)
