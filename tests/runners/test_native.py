"""How a command is set up on this machine."""

import pytest

from portwright import Failure
from portwright.runners.base import Command, CompletedRun
from portwright.runners.native import NativeRunner
from portwright.toolchain.wrappers.script_file import write_script


def run(folder, args, starter=None, **options):
    printed = bytearray()
    command = Command(args, folder, printed.extend, printed.extend, **options)
    return NativeRunner(folder, starter).run(command).code, printed.decode()


@pytest.mark.parametrize(
    ("name", "is_inherited"),
    [("CMAKE_ARGS", True), ("CC", False), ("PYTHONPATH", False), ("PKG_CONFIG_PATH", False)],
)
def test_variables_that_describe_this_machine_stay_behind(
    tmp_path, monkeypatch, name, is_inherited
):
    monkeypatch.setenv(name, "value")
    assert (run(tmp_path, ["printenv", name]) == (0, "value\n")) == is_inherited
    assert run(tmp_path, ["printenv", name], env={name: "own"}) == (0, "own\n")


def test_the_commands_own_path_comes_first_and_the_starter_starts_it(tmp_path):
    (tmp_path / "bin").mkdir()
    program = write_script(tmp_path / "bin/true", "exit 3\n", {})
    starter = write_script(tmp_path / "start", 'echo "$1"; exec "$@"\n', {})
    assert run(tmp_path, ["true"], starter, path=[program.parent]) == (3, f"{program}\n")


@pytest.mark.parametrize(
    ("args", "code"),
    [(["absent"], "command-not-found"), (["./data"], "cannot-start"), (["sleep", "9"], "timeout")],
)
def test_a_command_that_cannot_run_says_why(tmp_path, args, code):
    (tmp_path / "data").touch()
    with pytest.raises(Failure) as raised:
        run(tmp_path, args, timeout=0.1)
    assert raised.value.finding.code == code


@pytest.mark.parametrize(
    ("code", "expected"), [(0, 0), (3, 3), (256, 1), (0xC0000005, 5), (-11, 139)]
)
def test_a_failure_never_becomes_exit_code_0(code, expected):
    assert CompletedRun(code).exit_code == expected
