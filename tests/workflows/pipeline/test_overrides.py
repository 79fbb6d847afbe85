from pathlib import Path

import pytest
from planned_jobs import planned, source_and_settings
from run_cli import report
from sample_projects import c_project, make_wheel, write_files

from portwright import Failure
from portwright.formats.wheel import read_wheel
from portwright.workflows.pipeline.batches import first_batch
from portwright.workflows.shared.wheel_settings import settings_for_wheel

OVERRIDES = """
    targets = ["win_amd64", "linux_x86_64"]
    pythons = ["3.12", "3.13"]
    test-command = "all"
    test-requires = ["pytest"]
    environment = { A = "all", B = "all" }

    [[overrides]]
    select = "*-win*"
    environment.A = "windows"
    test-command = "windows"

    [[overrides]]
    select = ["cp3{13..14}-*"]
    inherit = { test-requires = "append", test-command = "prepend" }
    test-requires = ["numpy"]
    test-command = "first"

    [[overrides]]
    select = "cp313-manylinux_x86_64"
    inherit.environment = "none"
    environment.C = "alone"
"""


def jobs_of(text, options=None):
    return planned({"portwright.toml": text}, options)[0]


def test_each_job_gets_the_overrides_that_select_it_in_order():
    seen = {
        n: (s.test_command, s.test_requires, s.environment) for n, s in jobs_of(OVERRIDES).items()
    }
    assert seen == {
        "cp312-win_amd64": ("windows", ("pytest",), {"A": "windows", "B": "all"}),
        "cp313-win_amd64": ("first && windows", ("pytest", "numpy"), {"A": "windows", "B": "all"}),
        "cp312-manylinux_x86_64": ("all", ("pytest",), {"A": "all", "B": "all"}),
        "cp313-manylinux_x86_64": ("first && all", ("pytest", "numpy"), {"C": "alone"}),
    }


def test_options_beat_a_files_overrides():
    jobs = jobs_of(OVERRIDES, {"test-command": "mine", "environment": {"A": "mine"}})
    assert {(s.test_command, s.environment["A"]) for s in jobs.values()} == {("mine", "mine")}
    assert jobs["cp313-manylinux_x86_64"].environment == {"A": "mine", "C": "alone"}


def test_a_pattern_can_name_a_variant():
    text = """
        cuda = ["none", "12.9", "13.0"]
        cuda-environment.GPU = "any"
        skip = "*-cu130"
        overrides = [
            { select = "*-cu129", environment.GPU = "old" },
            { select = "cp312-win_amd64-cpu", libraries = ["openblas"] },
        ]
    """
    assert {n: (s.environment, s.libraries) for n, s in jobs_of(text).items()} == {
        "cp312-win_amd64": ({}, ("openblas",)),
        "cp312-win_amd64 cu129": ({"GPU": "old"}, ()),
    }


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            'build = "cp313-*"\nskip = "*_a{rm,arch}64"',
            {},
            "cp313-win_amd64 cp313-manylinux_x86_64 cp313-musllinux_x86_64 cp313-macosx_x86_64",
        ),
        ('build = "cp3??-win_amd64"', {}, "cp312-win_amd64 cp313-win_amd64 cp314-win_amd64"),
        ('build = "cp3*"', {"targets": "win_arm64", "pythons": "3.13"}, "cp313-win_arm64"),
        ('build = "cp314t-linux_aarch64"', {}, "cp314t-manylinux_aarch64"),
        ('skip = "cp312-*"', {}, "cp313-win_amd64"),
    ],
)
def test_build_and_skip_name_the_matrix(text, options, expected):
    assert list(jobs_of(text, options)) == expected.split()


def test_patterns_that_leave_nothing_are_an_error():
    with pytest.raises(Failure, match="among the pythons that were asked for"):
        jobs_of('build = "cp312-*"', {"pythons": "3.13"})


def test_a_pattern_that_can_match_nothing_is_reported():
    text = 'overrides = [{ select = "cp312-windows* *_aarch64", debug = true }]'
    (finding,) = planned({"portwright.toml": text})[1].findings
    assert finding.code == "unmatched-pattern" and "cp312-windows* matches" in finding.message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[overrides]\nselect = '*'", "two brackets"),
        ("[[overrides]]\ndebug = true", "override 1 of portwright.toml, select is missing"),
        ("[[overrides]]\nselect = 3", "select must be a list"),
        ("[[overrides]]\nselect = '*'\npythons = ['3.12']", "pythons can't differ"),
        ("[[overrides]]\nselect = '*'\ntest-comand = 'a'", "unknown setting 'test-comand'"),
        ("[[overrides]]\nselect = '*'\ninherit.debug = 'append'\ndebug = true", "no list"),
        ("[[overrides]]\nselect = '*'\ninherit.libraries = 'add'", '"append", "prepend"'),
        ("build = 'cp{1..99999}'", "too many patterns"),
    ],
)
def test_a_bad_override_names_its_fault(text, words):
    with pytest.raises(Failure, match=words):
        jobs_of(text)


def test_a_command_with_no_matrix_takes_the_python_that_suits_best():
    text = 'build = "cp3*"\nskip = "cp312-*"\n[[overrides]]\nselect = "cp313-*"\ndebug = true'
    source, settings = source_and_settings({"portwright.toml": text})
    (job,) = first_batch(source, settings)[0].jobs()
    assert (str(job.target), job.settings.debug) == ("cp313-win_amd64", True)


@pytest.mark.parametrize(
    ("version", "tag", "expected"),
    [
        ("1.0", "cp313-cp313-win_amd64", ("a.dll",)),
        ("1.0", "cp313-abi3-win_amd64", ("a.dll",)),
        ("1.0", "cp313-cp313t-win_amd64", ()),
        ("1.0+cu129", "cp312-cp312-manylinux_2_28_x86_64", ("b.so",)),
        ("1.0", "py3-none-any", ()),
    ],
)
def test_a_finished_wheel_has_its_jobs_settings(tmp_path, version, tag, expected):
    overrides = [
        {"select": "cp313-win*", "external-dlls": "a.dll"},
        {"select": "*-cu129", "external-dlls": "b.so"},
    ]
    _, settings = source_and_settings({}, {"overrides": overrides})
    wheel = read_wheel(make_wheel(tmp_path, version=version, tag=tag))
    assert settings_for_wheel(settings, wheel).external_dlls == expected


def results(answer):
    return {job["python"]: job["result"] for job in answer["jobs"]}


@pytest.mark.compiled
def test_jobs_of_one_batch_are_built_and_tested_by_their_own_settings():
    text = """
        build = "cp31{2,3}-manylinux_x86_64"
        environment.CFLAGS = "-DVALUE=1"
        test-command = "python -c 'import demo; assert demo.answer() == 1'"
        [[overrides]]
        select = "cp313-*"
        environment.CFLAGS = "-DVALUE=2"
        test-command = "python -c 'import demo; assert demo.answer() == 2'"
    """
    source = c_project(Path("demo"), result="PyLong_FromLong(VALUE)")
    write_files(Path(), {"portwright.toml": text})
    assert results(report("build", source)) == {"3.12": "tested", "3.13": "tested"}
    write_files(Path(), {"portwright.toml": text.replace("VALUE=2", "VALUE=3")})
    assert results(report("plan", source)) == {"3.12": "unchanged", "3.13": "planned"}


@pytest.mark.compiled
def test_a_shared_wheel_is_not_tested_while_one_pythons_tests_are_skipped(monkeypatch):
    files = {"setup.cfg": "[bdist_wheel]\npy_limited_api = cp312"}
    source = c_project(Path("demo"), extension="py_limited_api=True", files=files)
    text = """
        build = "cp31{2,3}-manylinux_x86_64"
        test-skip = "cp313-*"
        overrides = [{ select = "cp313-*", environment.A = "1", test-command = "no-such-program" }]
    """
    write_files(Path(), {"portwright.toml": text})
    answer = report("build", source)
    assert results(answer) == {"3.12": "tested", "3.13": "unverified"}
    assert [artifact["tested"] for artifact in answer["artifacts"]] == [False]
    assert any("with its own environment" in each["what"] for each in answer["skipped"])
    assert set(results(report("plan", source)).values()) == {"unchanged"}
    # Building it again for one Python would replace the file that the other was tested with.
    monkeypatch.setenv("PORTWRIGHT_TEST_SKIP", "cp314-*")
    assert set(results(report("plan", source)).values()) == {"planned"}
