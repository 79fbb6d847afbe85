"""Time from saving one source file to a test's result: `dev`, beside a native in-place rebuild.

Each side has its own copy of an sdist, and has built it once. The native side uses gcc, and
`setup.py build_ext -i`, an editable install that rebuilds on import, or `maturin develop`. Rounds
alternate between the sides. Each makes a new edit, which prints the round's number when the module
is loaded, so no cache can answer and a stale binary would show.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from corpus import HASHES, fetch_sdist

from portwright.formats.archive import unpack
from portwright.model.target import Python, Target
from portwright.pythons.linux import fetch_linux_cpython
from portwright.workflows.shared.context import open_context


class Case(NamedTuple):
    backend: str
    edited: str
    module: str
    check: str


CASES = {
    "markupsafe": Case(
        "setuptools", "src/markupsafe/_speedups.c", "markupsafe", "m.escape('<') == '&lt;'"
    ),
    "mmh3": Case("setuptools", "src/mmh3/mmh3module.c", "mmh3", "m.hash('foo') == -156908512"),
    "bitarray": Case("setuptools", "bitarray/_bitarray.c", "bitarray", "m.bitarray('11').all()"),
    "ujson": Case("setuptools", "src/ujson/encode.c", "ujson", "m.dumps([1]) == '[1]'"),
    "pybase64": Case(
        "CMake", "src/pybase64/_pybase64.c", "pybase64", "m.b64encode(b'a') == b'YQ=='"
    ),
    "contourpy": Case(
        "Meson",
        "src/converter.cpp",
        "contourpy",
        "m.contour_generator(z=[[0, 1], [1, 2]]).lines(1)",
    ),
    "rpds-py": Case("maturin", "src/lib.rs", "rpds", "len(m.List([1, 2])) == 2"),
}
TEST = """\
import {module} as m

def test_it():
    assert {check}

if __name__ == "__main__":
    test_it()
"""
TEST_FILE = "tests/test_for_the_benchmark.py"
COMMANDS = {
    "pytest": ["python", "-m", "pytest", "-qs", "--noconftest", "-c", "tests/empty.ini", TEST_FILE],
    "python": ["python", TEST_FILE],
}
IN_C = """
#include <stdio.h>
__attribute__((constructor)) static void say_round(void) {{ puts("{}"); fflush(stdout); }}
"""
FIRST_LINE_IN_RUST = "    m.add_class::<HashTrieMapPy>()?;"
BUILD_IN_PLACE = ["python", "-c", "import setuptools; setuptools.setup()", "build_ext", "-i"]


def prepare(sdist, case, folder):
    unpack(sdist, folder)
    (project,) = folder.iterdir()
    (project / "tests").mkdir(exist_ok=True)
    (project / TEST_FILE).write_text(TEST.format(**case._asdict()))
    (project / "tests/empty.ini").write_text("[pytest]\n")
    return project


def edited(text, file, mark):
    if file.suffix == ".rs":
        return text.replace(FIRST_LINE_IN_RUST, f'println!("{mark}");\n{FIRST_LINE_IN_RUST}')
    return text + IN_C.format(mark)


@contextmanager
def native(project, case, command):
    """Yield a function that rebuilds in place and tests, and returns what was printed."""
    with open_context(None) as context:
        cpython = fetch_linux_cpython(context, Target("manylinux_x86_64", Python(12)))
    venv = project.with_name("venv")
    env = {**os.environ, "VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{os.environ['PATH']}"}
    env |= {"CC": "gcc", "CXX": "g++", "LDSHARED": "gcc -shared", "LDCXXSHARED": "g++ -shared"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)

    def run(*args):
        done = subprocess.run(
            args, cwd=project, env=env, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        return done.stdout

    uv = [sys.executable, "-m", "uv"]
    requires = tomllib.loads((project / "pyproject.toml").read_text())["build-system"]["requires"]
    run(*uv, "venv", "--python", cpython / "bin/python", venv)
    run(*uv, "pip", "install", "--python", venv, "pytest", "uv", *requires)
    options = ["-Ceditable.rebuild=true", "-Cbuild-dir=build"] if case.backend == "CMake" else []
    rebuild = None
    if case.backend == "maturin":
        rebuild = ["maturin", "develop", "--release", "--uv"]
    else:
        run(*uv, "pip", "install", "--python", venv, "--no-build-isolation", *options, "-e", ".")
    if case.backend == "setuptools":
        has_script = (project / "setup.py").exists()
        rebuild = ["python", "setup.py", "build_ext", "-i"] if has_script else BUILD_IN_PLACE

    def one_round():
        if rebuild:
            run(*rebuild)
        return run(*command)

    one_round()
    yield one_round


@contextmanager
def dev(project, target, command):
    """Yield a function that waits for the end of a round, and returns what was printed."""
    options = ["--target", target, "--python", "3.12", "--with", "pytest"]
    start = [sys.executable, "-m", "portwright", "dev", project, *options, "--", *command]
    with subprocess.Popen(start, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as it:

        def one_round():
            printed = ""
            for line in it.stdout:
                printed += line
                if "Waiting for a change" in line:
                    if line.startswith("Passed"):
                        return printed
                    break
            raise SystemExit(printed)

        try:
            one_round()
            yield one_round
        finally:
            it.terminate()


def measure(requirement, case, args, scratch):
    """Return the median seconds of the native side and of `dev`."""
    sdist, command = fetch_sdist(requirement), COMMANDS[args.command]
    projects = [prepare(sdist, case, scratch / name) for name in ("native", "dev")]
    original = (projects[0] / case.edited).read_text()
    seconds = [], []
    with native(projects[0], case, command) as one, dev(projects[1], args.target, command) as other:
        for number in range(args.rounds):
            for project, one_round, times in zip(projects, (one, other), seconds, strict=True):
                mark, file = f"round {number} at {time.time_ns()}", project / case.edited
                time.sleep(args.pause)
                start = time.monotonic()
                file.write_text(edited(original, file, mark))
                printed = one_round()
                times.append(time.monotonic() - start)
                if mark not in printed:
                    raise SystemExit(f"The edit to {file} had no effect:\n{printed}")
                if args.verbose:
                    print(f"{printed}{times[-1]:.2f} s")
    return map(statistics.median, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--target", default="win_amd64")
    parser.add_argument("--command", choices=COMMANDS, default="pytest")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pause", type=float, default=1.5, help="seconds before each edit")
    parser.add_argument("-v", "--verbose", action="store_true")
    args, ratios = parser.parse_args(), []
    print("| Package | Backend | Native, s | `dev`, s | Ratio |\n|---|---|--:|--:|--:|")
    for name in args.names:
        requirement = next(each for each in HASHES if each.startswith(f"{name}=="))
        with tempfile.TemporaryDirectory() as scratch:
            base, ours = measure(requirement, CASES[name], args, Path(scratch))
        ratios.append(ours / base)
        cells = f"{CASES[name].backend} | {base:.2f} | {ours:.2f} | {ratios[-1]:.2f}"
        print(f"| {requirement} | {cells} |", flush=True)
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
