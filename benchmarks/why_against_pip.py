"""The choice of wheel beside pip's: `python benchmarks/why_against_pip.py`.

pip gets the target's whole list of platform tags. Neither follows dependencies.
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.specifiers import SpecifierSet

from portwright.advise.catalogue import Catalogue
from portwright.advise.solver import Solver
from portwright.advise.terms import Rules
from portwright.index.client import Index
from portwright.workflows.steps.access import open_context
from portwright.workflows.steps.query import find_site

PACKAGES = """
aiohttp bcrypt black cffi charset-normalizer coverage cryptography cython greenlet httptools
kiwisolver lxml markupsafe msgpack mypy orjson pillow protobuf psutil pydantic-core pynacl pywin32
pyyaml pyzmq regex rpds-py sqlalchemy tornado ujson watchdog
""".split()  # noqa: SIM905
TARGETS = [
    ("win_amd64", "3.12"),
    ("win32", "3.8"),
    ("win_arm64", "3.13"),
    ("manylinux_2_17_x86_64", "3.6"),
    ("manylinux_2_28_aarch64", "3.14t"),
    ("manylinux_2_36_x86_64", "3.11"),
    ("musllinux_1_2_x86_64", "3.10"),
    ("macosx_14_0_arm64", "3.13"),
]


def ours(catalogue, name, site):
    options = Solver(catalogue, site, (), Rules(sources=True)).options(name, SpecifierSet())
    return next((choice.file.filename for choice in options if choice.is_wheel), None)


def pips(name, site):
    command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
    command += [
        f"--python-version={site.version}",
        "--implementation=cp",
        f"--abi={site.python.abi}",
    ]
    command += [f"--platform={tag}" for tag in site.platform.tags]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, name], cwd=folder, capture_output=True, check=False)
        return next((path.name for path in Path(folder).iterdir()), None)


def main():
    pairs = [(name, find_site(*target, None)[0]) for name in PACKAGES for target in TARGETS]
    with open_context(None, builds=False) as context, ThreadPoolExecutor(2) as pool:
        catalogue = Catalogue(Index(context))
        mine = [ours(catalogue, *pair) for pair in pairs]
        theirs = list(pool.map(lambda pair: pips(*pair), pairs))
    differing = [row for row in zip(pairs, mine, theirs, strict=True) if row[1] != row[2]]
    print(
        f"{len(pairs) - len(differing)} of {len(pairs)} agree; {theirs.count(None)} have no wheel."
    )
    for (name, site), one, other in differing:
        print(f"{name} for {site}: Portwright {one}, pip {other}")


if __name__ == "__main__":
    main()
