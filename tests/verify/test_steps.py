"""The folder and the variables that each step of a test command gets."""

import pytest
from sample_projects import write_files

from portwright.host.commandline import parse_steps
from portwright.model.findings import Failure
from portwright.runners.base import Command
from portwright.runners.native import NativeRunner
from portwright.verify.launcher import Launcher
from portwright.verify.steps import StepFollower


@pytest.fixture
def follow(tmp_path):
    project = write_files(tmp_path / "a project", {"tests/test_a.py": "", "tests/test_b.py": ""})
    template = Command((), project, len, len, env={"GIVEN": "-x  -y"})
    follower = StepFollower(Launcher(NativeRunner(tmp_path)), template, {"project": str(project)})
    return lambda text: list(follower.commands(parse_steps(text)))


@pytest.mark.parametrize(
    ("text", "args"),
    [
        ("a $GIVEN \"$GIVEN\" '$GIVEN' %GIVEN%", ["-x", "-y", "-x  -y", "$GIVEN", "-x", "-y"]),
        ('a $UNSET "$UNSET" %UNSET% "b $UNSET" ${UNSET:-c}', ["", "%UNSET%", "b $UNSET", "c"]),
        ("export A=1 B='2 3'; set C=%A%;4 && a \"$B\" $C", ["2 3", "1;4"]),
        ('set "A=1" && set A= && unset GIVEN && a $A $GIVEN', []),
        ("A=1 true && A=2 a $A", []),
        (
            "cd tests && a test_*.py 'test_*.py' -p test_*.py no*",
            ["test_a.py", "test_b.py", "test_*.py", "-p", "test_*.py", "no*"],
        ),
        ("a #{project} {other}", ["{project}", "{other}"]),
    ],
)
def test_arguments(follow, text, args):
    (command,) = follow(text)
    assert command.args == ["a", *args]


def test_a_variable_before_a_command_is_for_it_alone(follow):
    first, second = follow("A=1 B=$A a && b")
    assert (first.env["B"], "A" in second.env) == ("1", False)


def test_folders_with_spaces_stay_one_word(follow, tmp_path):
    first, second = follow("cd / && pushd {project}/tests && a $PWD && popd && b")
    tests = tmp_path / "a project/tests"
    assert (first.cwd, first.args, str(second.cwd)) == (tests, ["a", str(tests)], "/")


def test_a_failed_cd_fails_the_command(follow):
    with pytest.raises(Failure, match="`cd absent` failed: there is no such folder"):
        follow("cd absent; a")
