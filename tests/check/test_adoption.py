"""Adopting `check` in a large tree: selection, suppressions, baselines and unusual files."""

import json
import os
from pathlib import Path

import pytest
import yaml
from marked_sources import checked, evaluate
from run_cli import portwright, report
from sample_projects import ROOT, commit_all, make_tar, write_files

from portwright import Failure, check_source
from portwright.check import workers

BAD = "#include <poll.h>\n"


def places(found):
    return [(f.path, f.line) for f in found.findings]


def test_select_ignore_and_exclude():
    files = {"a.c": BAD, "b.py": "import pwd", "old/c.c": BAD}
    assert places(checked(files, select="unix-only-python")) == [("b.py", 1)]
    assert places(checked(files, ignore="unix-only-python", exclude="old/")) == [("a.c", 1)]
    write_files(Path("tree"), {"portwright.toml": 'ignore = ["posix-header, unix-only-python"]'})
    assert not checked({}).findings
    with pytest.raises(Failure) as raised:
        checked({}, select="posix-heder")
    assert raised.value.finding.hint == "Did you mean posix-header?"


def test_comments_suppress():
    found = checked(
        {
            "a.c": "#include <poll.h> // portwright: ignore[posix-header]\n"
            "/* portwright: ignore */\n#include <pwd.h>\n"
            "#include <grp.h> // portwright: ignore[long-size]\n",
            "b.py": "import pwd\n# portwright: ignore-file[unix-only-python]\n",
        }
    )
    assert (places(found), found.details["check"]["suppressed"]) == ([("a.c", 4)], 3)


def test_a_baseline_hides_old_findings_wherever_they_move():
    tree = write_files(Path("tree"), {"a.c": BAD})
    assert portwright("check", tree, "--write-baseline").returncode == 0
    assert json.loads((tree / "portwright-baseline.json").read_text()) == {
        "format": 1,
        "findings": [{"path": "a.c", "code": "posix-header", "source": BAD.strip(), "count": 1}],
    }
    assert places(checked({"a.c": "\n\n" + BAD + BAD, "b.c": BAD})) == [("a.c", 4), ("b.c", 1)]


@pytest.mark.parametrize(
    ("comment", "stored"),
    [
        ("caf\u00e9".encode(), "caf\u00e9"),
        (b"caf\xe9", "caf\u00e9"),
        (b"a\xa0b\x85", "a b"),
        (b"\xc3\xa9\xff" * 100, "\u00c3\u00a9\u00ff" * 29 + "\u00c3\u00a9\ufffd"),
    ],
)
def test_a_released_baseline_still_matches_in_any_encoding(comment, stored):
    """Version 0.1.0 stored the lines of files that are not UTF-8 as if they were Latin-1."""
    entry = {"path": "a.c", "code": "posix-header", "source": f"{BAD.strip()} // {stored}"}
    baseline = json.dumps({"format": 1, "findings": [{**entry, "count": 1}]})
    line = BAD.strip().encode() + b" // " + comment + b"\n"
    assert places(checked({"a.c": line * 2, "portwright-baseline.json": baseline})) == [("a.c", 2)]


@pytest.mark.parametrize("content", ["[]", "{", '{"format": 2}', '{"format": 1, "findings": [3]}'])
def test_a_bad_baseline_is_rejected_and_kept(content):
    tree = write_files(Path("tree"), {"a.c": BAD, "portwright-baseline.json": content})
    for write in (False, True):
        with pytest.raises(Failure) as raised:
            check_source(tree, write_baseline=write)
        assert raised.value.finding.code == "bad-baseline"
    assert (tree / "portwright-baseline.json").read_text() == content


def test_gitignore_and_vendored_code():
    tree = write_files(
        Path("tree"), {"out/tracked.c": BAD, "third_party/x/a.c": BAD, "lz/b.c": BAD}
    )
    commit_all(tree)
    files = {".gitignore": "out/\n*.gen.c\n[\n", "sub/.gitignore": "!kept.gen.c"}
    files |= dict.fromkeys(("out/a.c", "a.gen.c", "sub/kept.gen.c", "venv/a.c"), BAD)
    found = checked({**files, "venv/pyvenv.cfg": ""}, vendored="lz/")
    assert {f.path: f.vendored for f in found.findings} == {
        "lz/b.c": True,
        "out/tracked.c": False,
        "sub/kept.gen.c": False,
        "third_party/x/a.c": True,
    }
    assert {item.what for item in found.skipped} == {"a.gen.c", "out/a.c", "venv/"}


def test_named_files_are_read_with_their_project_as_the_hook_does():
    guarded = '#ifndef _WIN32\n#include "b.h"\n#endif\n'
    write_files(
        Path(), {"pyproject.toml": "", "src/a.c": guarded + BAD, "src/b.h": BAD, "c.c": BAD}
    )
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    answer = report(*hook["entry"].split()[1:], "src/a.c", "src/b.h")
    assert [(f["path"], f["line"]) for f in answer["findings"]] == [("src/a.c", 4)]
    assert answer["exit"] == 1


def test_a_folder_of_a_project_gets_its_settings_and_what_its_build_says():
    files = {
        "setup.py": "define_macros=[('_USE_MATH_DEFINES', 1)]",
        "src/a.c": BAD + "int x = M_PI;",
    }
    write_files(Path(), {**files, "src/b.py": "import pwd", "portwright.toml": "ignore = 'unix'"})
    assert places(check_source("src")) == [("a.c", 1)]


def test_what_only_looks_like_a_suppression_is_none():
    source = 'HELP = "# portwright: ignore-file"\nimport pwd  # portwright: ignore=x\n'
    found = checked({"a.py": source + "import grp  # portwright: ignore [unix-only-pyton]"})
    assert places(found) == [("a.py", 2), ("a.py", 3)]
    assert "unix-only-pyton" in found.skipped[0].reason


@pytest.mark.slow
def test_the_formats():
    write_files(Path("tree"), {"src/a.c": BAD + "void f(char *s) { long n = strlen(s); }"})
    summary = portwright("check", "tree", "--summary").stdout
    assert summary.index("1. Make it build") < summary.index("2. Stop silent corruption")
    assert "at:" not in summary
    assert "breaks the build; every compiler" in portwright("check", "tree").stdout
    (run,) = json.loads(portwright("check", "tree", "--format", "sarif").stdout)["runs"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["long-size", "posix-header"]
    assert run["results"][1]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "tree/src/a.c"},
        "region": {"startLine": 2, "startColumn": 19},
    }
    annotations = portwright("check", "tree", "--format", "github").stdout
    assert annotations.startswith("::error file=tree/src/a.c,line=1,title=posix-header,col=1::")
    assert "32 on Windows" in portwright("explain", "long-size").stdout


def test_an_sdist_and_a_requirement_with_nothing_run(server, releases):
    setup = "open('ran', 'w')\nimport pwd"
    sdist = make_tar(
        Path("demo-1.0.tar.gz"), {"demo-1.0/setup.py": setup, "demo-1.0/.gitignore": "*"}
    )
    server.publish(sdist)
    for source in (sdist, "demo==1.0"):
        assert places(check_source(source)) == [("setup.py", 2)]
    assert not Path("ran").exists()
    with pytest.raises(Failure, match="nothing to change in place"):
        check_source(sdist, fix=True)


def test_online_asks_what_support_would(releases):
    releases.wheel("everywhere", "1.0", "py3-none-any")
    releases.wheel("penguin", "1.0", "cp312-cp312-manylinux_2_17_x86_64")
    listed = '[project]\ndependencies = ["everywhere",\n"penguin",\n"absent; os_name != \'nt\'"]'
    tree = write_files(Path("tree"), {"pyproject.toml": listed})
    assert not check_source(tree).findings
    (finding,) = check_source(tree, online=True).findings
    assert (finding.code, finding.severity, finding.line) == ("unix-dependency", "error", 3)
    assert "penguin" in finding.message


@pytest.mark.slow
def test_nothing_is_skipped_silently():
    files = {
        "binary.c": b"\0\1\2",
        "huge.c": "int x;\n" * 600_000,
        "made.c": "/* Generated by Cython 3 */\n" + BAD,
        "deep.py": "x = " + "(" * 5000 + ")" * 5000,
        "long.py": "x = " + "1 + " * 20_000 + "1",
        "deep.c": "int x = " + "(" * 5000 + "1L" + ")" * 5000 + " << 40;\n" + BAD,
        "macros.c": BAD + "BEGIN(a b c) @ long size; END",
        "comment.h": BAD + "typedef /* " + "some words\n" * 500 + "*/ struct { int a; } x;",
        "meson.build": "if (",
        "pyproject.toml": "[project",
        "CMakeLists.txt": "add_library(a",
        "solver.f90": "",
    }
    tree = write_files(Path("tree"), files)
    (tree / "loop").symlink_to(".")
    os.mkfifo(tree / "pipe.c")
    found = checked({})
    told = {s.what.partition(":")[0] for s in found.skipped} | {f.path for f in found.findings}
    assert told == {*files, "loop", "pipe.c"}
    assert ("macros.c", 1) in places(found)


@pytest.mark.slow
def test_a_worker_that_dies_costs_one_file():
    pool = workers.WorkerPool(10**7)
    try:
        results = pool.map(
            evaluate, None, {"0": None, "__import__('os')._exit(1)": None, "1": None}
        )
    finally:
        pool.close()
    assert [isinstance(result, workers.WorkerFailure) for result in results.values()] == [
        False,
        True,
        False,
    ]


@pytest.mark.slow
@pytest.mark.slow
def test_fixes_leave_vendored_code_alone_unless_asked():
    code = "void f(char *p) { bzero(p, 1); }\n"
    report = checked({"own.c": code, "vendor/lib.c": code}, fix=True)
    assert list(report.details["check"]["fixed"]) == ["own.c"]
    assert Path("tree/vendor/lib.c").read_text() == code
    assert "1 in vendored code fixable with --fix-vendored" in portwright("check", "tree").stdout
    assert portwright("check", "tree", "--fix", "--fix-vendored").returncode == 0
    assert "memset" in Path("tree/vendor/lib.c").read_text()
