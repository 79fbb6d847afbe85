"""A shell's calls of the target's programs. This machine's programs stand in for those here."""

import pytest

from portwright.runners.base import Command
from portwright.runners.native import NativeRunner
from portwright.toolchain.wrappers.script_file import write_script
from portwright.verify.launcher import Launcher
from portwright.verify.relay import open_relay


def run(runner, script, folder, path):
    output = bytearray()
    result = runner.run(
        Command(["sh", "-c", script], folder, output.extend, output.extend, path=path)
    )
    return result, output.decode()


@pytest.fixture
def programs(tmp_path):
    (tmp_path / "bin").mkdir()
    write_script(tmp_path / "bin/tool", 'exit "$1"\n', {})
    write_script(tmp_path / "bin/suite", "! tool 1\n", {})
    return tmp_path / "bin"


@pytest.mark.parametrize("script", ["tool 3; tool 0", "tool 3 | cat", "tool 3 || true"])
def test_a_failure_that_the_shell_forgets_is_seen(tmp_path, programs, script):
    result, _ = run(Launcher(NativeRunner(tmp_path)), script, tmp_path, [programs])
    assert result.code == 0
    assert "`tool 3` ended with exit code 3" in result.unverified_reason


def test_what_a_program_itself_starts_may_fail(tmp_path, programs):
    result, _ = run(Launcher(NativeRunner(tmp_path)), "suite", tmp_path, [programs])
    assert (result.code, result.unverified_reason) == (0, None)


def test_the_relay_passes_on_streams_variables_and_exit_codes(tmp_path):
    folder = tmp_path / ("long" * 40)
    folder.mkdir()
    runner = NativeRunner(tmp_path)

    def elsewhere(call):
        script = 'cat; printf "$A $PWD\\r\\n"; exit "$0"'
        args = ["/bin/sh", "-c", script, call.args[1]]
        return runner.run(Command(args, call.cwd, call.stdout, call.stderr, call.stdin, call.env))

    with open_relay(folder, ["tool"], elsewhere) as calls:
        _, output = run(
            runner, 'cd /; echo "[$(echo in | A=1 tool 0)]"; tool 7 >&2', tmp_path, [folder]
        )
    assert output.startswith("[in\n1 /]\n")
    assert calls == [(0, ["tool", "0"]), (7, ["tool", "7"])]
