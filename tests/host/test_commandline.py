import pytest

from portwright.host.commandline import split_commands


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        (r'pytest tests\unit -k "a && b" ""', [["pytest", r"tests\unit", "-k", "a && b", ""]]),
        ("pasted\xa0text", [["pasted", "text"]]),
        ("a&&b && c", [["a"], ["b"], ["c"]]),
        ("a 1\r\n\nb \\\n 2 &&\nc\n", [["a", "1"], ["b", "2"], ["c"]]),
        ('python -c "a; b\nc"', [["python", "-c", "a; b\nc"]]),
    ],
)
def test_splitting(text, commands):
    assert split_commands(text) == commands


@pytest.mark.parametrize("text", ["a ; b", "a || b", "a|b", "a > log", "a & b"])
def test_what_needs_a_shell_is_rejected_not_passed_as_arguments(text):
    with pytest.raises(ValueError, match="needs a shell"):
        split_commands(text)
