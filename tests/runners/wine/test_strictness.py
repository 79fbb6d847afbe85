"""What is prepared on this machine before a command starts under Wine."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from portwright.runners.base import Command
from portwright.runners.wine.strictness import SHELL, linux_paths, why_shell_is_unreliable


def command(*args, cwd="/home/me"):
    return Command(args, Path(cwd), print, print)


@pytest.mark.parametrize(
    ("args", "cwd", "shown"),
    [
        (["python", "--data=/tmp/mine/"], "C:\\src", "+/tmp/mine"),
        (["python", "/tmp/with space"], "C:\\src", "+/tmp/with space"),
        (["python"], "Z:\\home\\me", "+/home/me"),
    ],
)
def test_linux_folders_are_hidden_but_for_what_the_user_named(args, cwd, shown):
    lines = linux_paths(command(*args), cwd).decode("utf-16-le").split("\0")
    assert {"-/tmp", "-/dev", shown} <= set(lines)


@pytest.mark.parametrize(
    ("major", "line", "is_doubted"),
    [(8, "a && b", False), (8, "a || b", True), (8, "(a && b) & c", True), (10, "a || b", False)],
)
def test_an_old_cmd_is_doubted_where_it_may_lose_a_failure(major, line, is_doubted):
    wine = SimpleNamespace(major=major, version=f"{major}.0")
    assert bool(why_shell_is_unreliable(wine, command(SHELL, "/c", line), None)) == is_doubted
