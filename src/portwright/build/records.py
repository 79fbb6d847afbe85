"""What each artifact was built from and how it fared, kept beside it so that a run can resume."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from portwright.host.cache import digest, sha256_of
from portwright.model.findings import Artifact, Finding, Report, Skipped, Trial
from portwright.model.settings import WHEEL_PATH, Job
from portwright.model.wording import dotted
from portwright.runners.launch import inherited_variables
from portwright.toolchain.pins import pinned

FORMAT = 1
FOLDER = ".portwright"
_READ_BY_TOOLS = re.compile(
    r"(C|CXX|CPP|LD|RUST|CUDA)FLAGS|_?(CL|LINK)_?|SOURCE_DATE_EPOCH"
    r"|(CMAKE|SKBUILD|MESON|MATURIN|PYO3|CARGO|SETUPTOOLS)_.*"
)
_BUILD_FILE = re.compile(r"setup.*\.py|pyproject\.toml|CMakeLists\.txt|.*\.cmake|build\.(rs|py)")
_OF_GIT_THAT_COUNTS = re.compile(r"\.git/(HEAD|packed-refs|refs/(heads|tags)/.*)")


@cache
def own_code() -> str:
    """A hash of Portwright itself, the pins of its tools included."""
    files = sorted(Path(__file__).parents[1].rglob("*.*"))
    return digest(
        *(file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc")
    )


@dataclass(frozen=True)
class Inputs:
    """What a source tree brings to each of its jobs."""

    sha256: str
    variables: Sequence[tuple[str, str]]
    """Those of this machine that build tools read, or that its build files name."""

    @classmethod
    def of(cls, tree: Path) -> Inputs:
        total, words = hashlib.sha256(), set[bytes]()
        for file in sorted(Path(f, name) for f, _, names in os.walk(tree) for name in names):
            name = file.relative_to(tree).as_posix()
            if "/.git/" in f"/{name}" and not _OF_GIT_THAT_COUNTS.search(name):
                continue
            content = str(file.readlink()) if file.is_symlink() else sha256_of(file)
            total.update(os.fsencode(f"{name}\0{content}\0{os.access(file, os.X_OK)}\0"))
            if _BUILD_FILE.fullmatch(file.name) and file.is_file():
                words.update(re.findall(rb"\w+", file.read_bytes()))
        given = sorted(inherited_variables().items())
        read = [(k, v) for k, v in given if _READ_BY_TOOLS.fullmatch(k) or os.fsencode(k) in words]
        return cls(total.hexdigest(), read)

    def key(self, job: Job) -> str:
        """Which other jobs were asked for makes no difference to this one."""
        settings = replace(job.settings, targets=(), pythons=(), cuda=(), patches=())
        named = map(WHEEL_PATH.fullmatch, (*settings.build_requires, *settings.test_requires))
        wheels = [sha256_of(Path(m[1])) for m in named if m and Path(m[1]).is_file()]
        return digest(own_code(), repr((self, str(job), job.project, settings, wheels)))


def _tools(job: Job) -> dict[str, str]:
    own = "unknown"
    with suppress(PackageNotFoundError):
        own = version("portwright")
    clang = next(m[1] for name in pinned("clang") if (m := re.search(r"clang-\d+-([\d.]+)", name)))
    tools = {"portwright": own, "portwright-code": own_code(), "clang": clang}
    return tools | ({"cuda": dotted(job.cuda)} if job.cuda else {})


def write_record(report: Report, jobs: Sequence[Job], inputs: Inputs, *, test: bool) -> None:
    (artifact,) = report.artifacts
    document = {
        "format": FORMAT,
        "artifact": artifact.path.name,
        "sha256": sha256_of(artifact.path),
        "source_sha256": inputs.sha256,
        "tools": _tools(jobs[0]),
        "jobs": {inputs.key(job): str(job) for job in jobs},
        "tests_asked": test,
        "tested": artifact.tested,
        "trials": list(map(asdict, artifact.trials)),
        "findings": [{**asdict(finding), "log": None} for finding in report.findings],
        "skipped": list(map(asdict, report.skipped)),
    }
    path = artifact.path.parent / FOLDER / f"{artifact.path.name}.json"
    path.parent.mkdir(exist_ok=True)
    staged = path.with_suffix(f".{os.getpid()}")
    staged.write_text(json.dumps(document, indent=1), encoding="utf-8")
    staged.replace(path)


@dataclass(frozen=True)
class Record:
    keys: frozenset[str]
    sha256: str
    tests_asked: bool
    report: Report

    def serves(self, key: str, *, test: bool) -> bool:
        path = self.report.artifacts[0].path
        # Some wheels for win_arm64 can't be run here, however often that is tried.
        tried = self.report.artifacts[0].tested or (self.tests_asked and "win_arm64" in path.name)
        fits = key in self.keys and (tried or not test)
        return fits and path.is_file() and sha256_of(path) == self.sha256


def read_records(out: Path) -> Iterator[Record]:
    """One that can't be read only means that its job is built again."""
    for path in sorted((out / FOLDER).glob("*.json")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            if (found := json.loads(path.read_bytes()))["format"] == FORMAT:
                trials = (Trial(**{**t, "loaded": tuple(t["loaded"])}) for t in found["trials"])
                report = Report(
                    tuple(Finding(**{**f, "chain": tuple(f["chain"])}) for f in found["findings"]),
                    (Artifact(out / path.stem, tuple(trials)),),
                    tuple(Skipped(**skipped) for skipped in found["skipped"]),
                )
                yield Record(
                    frozenset(found["jobs"]), found["sha256"], found["tests_asked"], report
                )
