import pytest

from portwright import Output, Step, Transfer
from portwright.cli.progress import ProgressDisplay


@pytest.mark.parametrize(
    ("event", "verbose", "expected"),
    [
        (Step("Reading https://me:hunter2@a.invalid"), False, "Reading https://****@a.invalid\n"),
        (Output("log"), False, ""),
        (Output("\x1blog"), True, "\\x1blog"),
        (Transfer("big", 10**6, 2 * 10**6), False, ""),
        (Transfer("big", 2 * 10**6, None, finished=True), False, "  big (2 MB)\n"),
        (Transfer("small", 10, 10, finished=True), False, ""),
    ],
)
def test_an_event_without_a_terminal(capsys, event, verbose, expected):
    ProgressDisplay(verbose=verbose, quiet=False)(event)
    assert capsys.readouterr() == ("", expected)
    ProgressDisplay(verbose=verbose, quiet=True)(event)
    assert capsys.readouterr() == ("", "")
