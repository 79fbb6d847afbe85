"""`shell` has the target's Python and compilers, and takes commands from standard input."""

from pathlib import Path

import pytest
from run_cli import portwright
from sample_projects import c_project

pytestmark = pytest.mark.wine

COMMANDS = """
set -e
python -c 'import sysconfig; print(sysconfig.get_platform())'
cc hello.c -o hello.exe && on-target ./hello.exe
cc -shared -fPIC $PYTHON_CFLAGS $PYTHON_LDFLAGS demo.c -o demo$PYTHON_EXT_SUFFIX {library}
echo 'import demo; print(demo.answer()); exit(3)' > script.py
python < script.py > out.txt 2> errors.txt || [ $? = 3 ]
cat out.txt
pip list || exit 7
"""
HELLO = '#include <stdio.h>\nint main(void) { printf("%d\\n", (int)sizeof(long)); }'


@pytest.mark.parametrize(
    ("target", "library", "printed"),
    [
        ("win_amd64", "-lpython312", "win-amd64 4 42"),
        ("manylinux_aarch64", "", "linux-aarch64 8 42"),
    ],
)
def test_compiling_and_running_by_hand(target, library, printed):
    c_project(Path(), files={"hello.c": HELLO})
    commands = COMMANDS.format(library=library)
    result = portwright("shell", "--target", target, "--python", "3.12", input=commands)
    assert (result.stdout.split(), result.returncode) == (printed.split(), 7), result.stderr
    assert "--with NAME" in result.stderr


def test_setuptools_under_wine_finds_its_compiler():
    c_project(Path())
    commands = "python setup.py -q build_ext -i && python -c 'import demo; print(demo.answer())'"
    result = portwright("shell", "--with", "setuptools", input=commands)
    assert (result.stdout.split()[-1:], result.returncode) == (["42"], 0), result.stderr
