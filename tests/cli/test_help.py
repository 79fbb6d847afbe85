"""The list of commands, and loading them on demand."""

import subprocess
import sys

from run_cli import portwright, report

from portwright.cli.commands import COMMAND_SECTIONS
from portwright.model.platform_table import PLATFORM_TABLE


def modules_loaded_by(*args):
    code = (
        "import atexit, sys; from portwright.cli.main import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    command = [sys.executable, "-c", code, *args]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())


def test_help_groups_the_commands_by_who_uses_them():
    text = portwright("--help").stdout
    assert "Cross-compile" in text
    for heading, names in COMMAND_SECTIONS.items():
        section = text.partition(f"{heading}:\n")[2].partition("\n\n")[0]
        assert [line.split()[0] for line in section.splitlines() if line[2] != " "] == list(names)


def test_help_loads_no_workflow():
    assert "portwright.workflows" not in modules_loaded_by("--help")


def test_a_command_loads_no_other_command():
    loaded = modules_loaded_by("cache")
    assert "portwright.cli.cache" in loaded and "portwright.cli.build" not in loaded


def test_a_module_that_is_not_a_command_is_a_usage_error():
    answer = report("options")
    assert (answer["exit"], answer["codes"]) == (2, ["usage"])


def test_help_names_every_target():
    text = portwright("build", "--help").stdout
    assert [name for name in PLATFORM_TABLE if name not in text] == []
