"""The syntax of a test command."""

import subprocess

import pytest

from portwright.host.commandline import as_bash, split_commands


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        (r'pytest tests\unit -k "a && b" ""', [["pytest", r"tests\unit", "-k", "a && b", ""]]),
        ("pasted\xa0text", [["pasted", "text"]]),
        ("a&&b && c; d", [["a"], ["b"], ["c"], ["d"]]),
        ("a 1\r\n\nb \\\n 2 &&\nc ^\r\n 3\n", [["a", "1"], ["b", "2"], ["c", "3"]]),
        ('python -c "a; b\nc"', [["python", "-c", "a; b\nc"]]),
        (r'python -c "print(\"a\")"', [["python", "-c", 'print("a")']]),
        (r'a "C:\b\" "c\"', [["a", "C:\\b\\", "c\\"]]),
        (
            "a \"'%s%s' % f('$who$') `b` $(c)\" print(1)",
            [["a", "'%s%s' % f('$who$') `b` $(c)", "print(1)"]],
        ),
        ("set -euxo pipefail\n# why\na b#c # why\n@echo off", [["a", "b#c"]]),
        ("a 2>&1 || exit 1\nb || exit /b", [["a"], ["b"]]),
        (r"cd /d {project}\tests", [["cd", "{project}/tests"]]),
        ("env -i a; call b.bat; A=1 env", [["env", "-i", "a"], ["b.bat"], ["env"]]),
    ],
)
def test_splitting(text, commands):
    assert split_commands(text) == commands


@pytest.mark.parametrize(
    "text",
    [
        *("a || b", "a || exit 0", "a|b", "a > log", "a & b", "a $(b)", "A=`b` c", "(cd a && b)"),
        *("if a; then b; fi", "set +e; a", "a; exit 0", ". ./a", "! a", "a ${B%c}", "set A=1 & b"),
        *('A="b $(c)" d', 'export A="${B%c}"', 'a -n "$(b)"'),
    ],
)
def test_what_needs_a_shell_is_rejected_not_passed_as_arguments(text):
    with pytest.raises(ValueError, match="needs a shell"):
        split_commands(text)


def test_a_comment_cannot_swallow_the_rest_of_a_list():
    with pytest.raises(ValueError, match="would hide the steps after it"):
        split_commands(" && ".join(["a # first", "b"]))


def test_bash_reads_its_lines_as_portwright_would():
    text = "set A=x y && B=2; cd {project} && printf '[%s]' %A% \"$A\" '$A' %C% ${C:-3}$B $C %CD%"
    script = "\n".join(as_bash(text, {"project": '"$1"'}))
    printed = subprocess.check_output(["bash", "-euc", script, "-", "/"], env={}, text=True)
    assert printed == "[x][y][x y][$A][%C%][32][/]"
