"""Real projects' tables, as cibuildwheel and Portwright read them.

`python benchmarks/cibuildwheel_tables.py [--build] [NAME_OR_FOLDER]...`

A difference counts as announced only if the report names that job, and every word that is lost.
"""

import argparse
import fnmatch
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from corpus import ALL_HASHES, fetch_sdist, fetch_wheel
from packaging.requirements import Requirement
from pip._internal.network.session import PipSession
from pip._internal.req import parse_requirements

import portwright
from portwright.build.fetch_source import Source, unpack_sdist
from portwright.build.project import read_project
from portwright.formats.archive import unpack
from portwright.host.settings import SettingsStack
from portwright.model.selectors import identifier
from portwright.workflows.pipeline.batches import plan_source

HERE = Path(__file__).parent
TABLES = tomllib.loads((HERE / "cibuildwheel_tables.toml").read_text(encoding="utf-8"))
# What Portwright's own repair does in place of a repair command.
PLAIN_REPAIR = {"auditwheel", "delvewheel", "repair", "-w", "--wheel-dir", "{dest_dir}", "{wheel}"}
PLAIN_REPAIR |= {"-v", "--strip", "--exclude", "--no-dll"}
PLAIN_REPAIR |= {"delocate-wheel", "--require-archs", "{delocate_archs}"}
# cibuildwheel and its images set these, outside its options.
ITS_OWN_VARIABLES = {"CIBUILDWHEEL", "CIBUILDWHEEL_BUILD_IDENTIFIER"}
ITS_OWN_VARIABLES |= {"AUDITWHEEL_ARCH", "AUDITWHEEL_PLAT", "AUDITWHEEL_POLICY"}


def sdist_of(name):
    return fetch_sdist(next(text for text in ALL_HASHES if text.startswith(f"{name}==")))


def words(text):
    return [word for word in re.split(r"""[\s;&|()"'=]+""", text) if word]


def placed(value, folder):
    """Name the project's folder as Portwright does, whether it was here or in a container."""
    text = json.dumps(value).replace(str(folder), "{project}")
    return json.loads(re.sub(r"(?<![\w}])/project\b", "{project}", text))


def requirements(arguments, folder):
    """Read pip's arguments, with pip's own parser for the files."""
    arguments = iter(arguments)
    for word in arguments:
        if word == "-r":
            file = folder / re.sub(r"{\w+}", ".", next(arguments))
            listed = parse_requirements(str(file), PipSession())
            yield from (
                str(Requirement(each.requirement)) for each in listed if not each.constraint
            )
        else:
            yield word if word.startswith("-") else str(Requirement(word))


def lost_variables(theirs, ours):
    ours = {
        name: value for name, value in ours.items() if name not in ITS_OWN_VARIABLES - {*theirs}
    }
    lost = [name for name in {*theirs, *ours} - {"PATH"} if theirs.get(name) != ours.get(name)]
    kept = re.split("[:;]", f"{os.environ['PATH']}:{ours.get('PATH', '')}")
    lost += (folder for folder in re.split("[:;]", theirs.get("PATH", "")) if folder not in kept)
    # These are set, but nothing here reads them.
    return lost + [name for name in theirs if name.startswith(("PIP_", "UV_", "AUDITWHEEL_"))]


def lost_words(theirs, ours):
    """List the words that one command has more of, or the whole if only their order differs."""
    theirs, ours = ([w for w in words(text) if w != "true"] for text in (theirs, ours))
    more = sorted((Counter(theirs) - Counter(ours)) + (Counter(ours) - Counter(theirs)))
    return more or ([] if theirs == ours else [" ".join(theirs)])


def differences(theirs, job, folder):
    """Yield each option that is compared, with what Portwright's job lacks of it or adds."""
    ours = job.settings
    repair = set(words(theirs["repair-wheel-command"])) or {"empty"}
    theirs = placed(theirs, folder)
    yield "environment", lost_variables(theirs["environment"], ours.environment)
    yield "test-environment", lost_variables(theirs["test-environment"], ours.test_environment)
    for key in ("before-all", "before-build", "before-test"):
        yield key, lost_words(theirs[key], " && ".join(getattr(ours, key.replace("-", "_"))))
    is_dropped = theirs["test-command"] and ours.test_command is None
    lost = lost_words(theirs["test-command"], ours.test_command or "")
    yield "test-command", ["test-command"] if is_dropped else lost
    wanted = set(requirements(theirs["test-requires"], folder))
    yield "test-requires", sorted(wanted ^ {str(Requirement(text)) for text in ours.test_requires})
    yield "repair-wheel-command", sorted((repair - PLAIN_REPAIR) ^ set(ours.external_dlls))
    same = {
        "config-settings": theirs["config-settings"] == ours.config_settings,
        "test-extras": re.findall(r"[\w.-]+", theirs["test-extras"]) == list(ours.test_extras),
        "test-sources": theirs["test-sources"] == list(filter(None, ours.test_sources)),
        "test-skip": theirs["test-skip"] == ("test-skip" in ours.why_untested),
    }
    yield from ((key, [] if is_same else [key]) for key, is_same in same.items())
    if image := theirs["image"]:
        tag = image.replace("manylinux2014", "manylinux_2_17")
        key = f"{job.target.platform.partition('_')[0]}-{job.target.platform_info.arch}-image"
        yield key, [] if f"/pypa/{job.target.platform}" in tag else [image]
    for key in theirs["others"]:
        yield key, [key, *(theirs["frontend-arguments"] if key == "build-frontend" else ())]


def mentions(text, word):
    return bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text))


def announcements(skipped, job, key):
    """Return all that the report says of one option of a job."""
    texts = []
    for each in skipped:
        what, _, scope = each.what.partition(" for ")
        is_for_job = not scope or {str(job.target), job.target.platform} & set(
            re.split("[, ]", scope)
        )
        is_variable = "environment" in key and mentions(what, "variable")
        if is_for_job and (mentions(what, key) or is_variable):
            texts.append(f"{what} {each.reason}")
    return " ".join(texts)


def compare(name, folder, tools):
    """Print a project's row, and return the differences that were not announced."""
    command = [sys.executable, HERE / "cibuildwheel_reports.py"]
    env = {**os.environ, "PYTHONPATH": str(tools)}
    theirs = json.loads(subprocess.check_output(command, cwd=folder, env=env))
    source = Source(name, folder, ".", read_project(folder, name))
    batches, report = plan_source(source, SettingsStack({"cibuildwheel": True}, None).resolve())
    ours = {identifier(job.target): job for batch in batches for job in batch.jobs()}
    skipped = [*report.skipped, *(each for batch in batches for each in batch.unsupported())]
    patterns = [
        word
        for each in skipped
        if each.what.startswith(("cibuildwheel's builds ", f"{name} "))
        for word in re.split("[, ]+", each.what)
    ]
    missing = sorted(theirs.keys() - ours.keys())
    silent = [f"adds {build}" for build in ours.keys() - theirs.keys()]
    silent += (
        f"lacks {b}" for b in missing if not any(fnmatch.fnmatchcase(b, p) for p in patterns)
    )
    silent += (f"{p} is said to be left out" for p in patterns if fnmatch.filter(ours, p))
    compared = differing = 0
    for build in sorted(ours.keys() & theirs.keys()):
        for key, lost in differences(theirs[build], ours[build], folder):
            compared += 1
            differing += bool(lost)
            said = announcements(skipped, ours[build], key)
            if unsaid := [word for word in lost if not mentions(said, word)]:
                silent.append(f"{build} {key}: {unsaid}")
    row = (name, len(theirs), len(ours), compared, differing, len(silent))
    print("| " + " | ".join(map(str, row)) + " |", flush=True)
    return [f"{name}: {text}" for text in silent]


def build(name, scratch):
    """Print a project's row, and return whether its own test command passed on both systems."""
    settings = {"cibuildwheel": True, "targets": ["win_amd64", "linux_x86_64"], "pythons": "3.12"}
    report = portwright.build_wheels(sdist_of(name), out=scratch / name, settings=settings)
    errors = [f"{f.job}: {f.message}" for f in report.findings if f.severity == "error"]
    trials = [trial for artifact in report.artifacts for trial in artifact.trials]
    notes = errors + [trial.unverified for trial in trials if trial.unverified]
    results = [job["result"] for job in report.details["jobs"]]
    print(f"| {name} | {' | '.join(results)} | {' '.join(notes)} |", flush=True)
    return results == ["tested", "tested"] and all(trial.command for trial in trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these projects of the corpus, or folders")
    parser.add_argument("--build", action="store_true", help="build and test, and compare nothing")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        if args.build:
            print("| Project | win_amd64 | linux_x86_64 | Why not |\n|---|---|---|---|")
            passed = [build(name, scratch) for name in args.names or TABLES["built"]]
            print(f"\n{sum(passed)} of {len(passed)} pass their own test command on both.")
            return
        for filename, sha256 in TABLES["wheels"].items():
            unpack(fetch_wheel(filename, sha256), scratch / "tools")
        print("| Project | Its builds | Ours | Options compared | Differ | Not announced |")
        print("|---|--:|--:|--:|--:|--:|")
        silent = []
        for name in args.names or sorted(TABLES["built"] + TABLES["only-compared"]):
            folder = Path(name).resolve()
            if not folder.is_dir():
                folder = scratch / name / "tree"
                folder.parent.mkdir()
                unpack_sdist(sdist_of(name), folder)
            silent += compare(Path(name).name, folder, scratch / "tools")
    print("", *silent, f"{len(silent)} differences were not announced.", sep="\n")
    sys.exit(bool(silent))


if __name__ == "__main__":
    main()
