import codecs
import textwrap
from pathlib import Path

import pytest
from planned_jobs import PROJECT, planned
from run_cli import report
from sample_projects import c_project, write_files

from portwright import Failure, plan_builds
from portwright.build.cibuildwheel.repair import read_repair_command
from portwright.build.cibuildwheel.system_packages import catalogue_entry, strip_package_managers

WINDOWS, LINUX = "cp312-win_amd64", "cp312-manylinux_x86_64"


def read(table, options=None, files=None, **keywords):
    """Each job's settings, and the text of what is left out."""
    text = f"{PROJECT}[tool.cibuildwheel]\n{textwrap.dedent(table)}"
    files = {"pyproject.toml": text, **(files or {})}
    jobs, answer = planned(files, {"cibuildwheel": True, **(options or {})}, **keywords)
    return jobs, "\n".join(f"{each.what}: {each.reason}" for each in answer.skipped)


def read_312(table, options=None, files=None, **keywords):
    return read(table, {"pythons": "3.12", **(options or {})}, files, **keywords)


def test_the_matrix_is_cibuildwheels_and_what_cant_be_built_is_listed():
    jobs, left_out = read("""
        build = "cp3{12,14t}-* pp*"
        skip = "*-macosx_*"
        enable = ["pypy"]
        windows.skip = "cp314t-*"
        linux.archs = ["aarch64", "s390x"]
    """)
    assert list(jobs) == [WINDOWS, "cp312-manylinux_aarch64", "cp314t-manylinux_aarch64"]
    assert "builds *-manylinux_s390x, *-musllinux_*, *-win32 and pp*:" in left_out


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["cp313-manylinux_x86_64"]),
        ({"targets": "win_amd64"}, ["cp313-win_amd64"]),
        ({"pythons": "3.12"}, [LINUX]),
        ({"build": "cp314-win_arm64"}, ["cp314-win_arm64"]),
        ({"skip": "*linux*"}, ["cp313-win_amd64"]),
    ],
)
def test_portwrights_choice_of_jobs_beats_cibuildwheels(options, expected):
    assert list(read('build = "cp313-*"\nskip = "*-win*"', options)[0]) == expected


def test_an_image_chooses_the_glibc_or_is_reported():
    _, left_out = read_312('manylinux-x86_64-image = "manylinux2014"', {"targets": "linux_x86_64"})
    assert "It is manylinux2014, but the target is manylinux_2_28_x86_64" in left_out
    assert "nothing of own/image is there" in read_312('manylinux-x86_64-image = "own/image"')[1]


CASCADE = """
    test-command = "all"
    config-settings = { setup-args = ["-Da", "-Db"], dir = "/project/build" }
    [tool.cibuildwheel.windows]
    test-command = "windows"
    config-settings = "x=1 x=2 flag"
    [[tool.cibuildwheel.overrides]]
    select = "cp312-*"
    inherit = { test-command = "append", config-settings = "append" }
    test-command = ["one", "two"]
    config-settings.api = "cp312"
"""


def test_tables_and_overrides_cascade():
    jobs, _ = read(CASCADE)
    assert jobs[WINDOWS].test_command == "windows && one && two"
    assert jobs["cp313-manylinux_x86_64"].test_command == "all"
    assert jobs[WINDOWS].config_settings == {"x": ["1", "2"], "flag": "", "api": "cp312"}
    assert jobs[LINUX].config_settings == {
        "setup-args": ["-Da", "-Db"],
        "dir": "{project}/build",
        "api": "cp312",
    }


def test_variables_beat_the_table_and_portwrights_settings_beat_both(monkeypatch):
    monkeypatch.setenv("CIBW_TEST_COMMAND", "variable")
    monkeypatch.setenv("CIBW_TEST_COMMAND_LINUX", "linux")
    monkeypatch.setenv("CIBW_INHERIT", "test-command-linux: prepend")
    monkeypatch.setenv("CIBW_ARCHS", "")
    jobs, _ = read_312(CASCADE)
    assert [s.test_command for s in jobs.values()] == ["variable", "linux && variable"]
    jobs, _ = read_312(CASCADE, {"test-command": "mine", "config-settings": {"x": "3"}})
    assert jobs[WINDOWS].test_command == "mine"
    assert jobs[WINDOWS].config_settings == {"x": "3", "flag": "", "api": "cp312"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('A="x y" B=\'$A\' C=${A}z D="\\$A \\"q\\""', {"B": "$A", "C": "x yz", "D": '$A "q"'}),
        ('A="$GIVEN:$UNSET" B=$(pwd)/lib C=$PWD', {"A": "given:", "B": "{project}/lib"}),
        ('A=1 B="$(echo "$A)" | tr 1 2)" C=`cat name.txt`', {"B": "2)", "C": "named"}),
        ("A='C:\\a b'\nB=", {"A": "C:\\a b", "B": ""}),
        (r'A="C:\\a b" B="-D\'a\'"', {"A": "C:\\a b", "B": "-D'a'"}),
        ("A=$(realpath name.txt)", {"A": "{project}/name.txt"}),
        ("PATH=/opt/a:$PATH:$(pwd)/bin", {"PATH": "/opt/a:{project}/bin"}),
    ],
)
def test_the_environment_is_evaluated_as_by_a_shell(monkeypatch, text, expected):
    monkeypatch.setenv("GIVEN", "given")
    monkeypatch.setenv("CIBW_ENVIRONMENT", text)
    jobs, _ = read_312("", {"targets": "linux_x86_64"}, {"name.txt": "named\n"})
    assert jobs[LINUX].environment.items() >= {**expected, "CIBUILDWHEEL": "1"}.items()


def test_variables_that_name_the_containers_tools_are_left_out():
    jobs, left_out = read_312("""
        linux.environment = 'CC="clang -O1" CXX=/usr/bin/g++ AR=gcc-ar LD=$(pwd)/ld CFLAGS=-g'
        windows.environment = { CMAKE_GENERATOR = "Visual Studio 17 2022", RUSTC_WRAPPER = "a" }
    """)
    assert jobs[LINUX].environment.keys() & {"CC", "CXX", "AR", "LD"} == {"CC", "LD"}
    assert jobs[WINDOWS].environment.keys().isdisjoint({"CMAKE_GENERATOR", "RUSTC_WRAPPER"})
    assert "not `CXX=/usr/bin/g++` and `AR=gcc-ar`" in left_out and "Visual Studio" in left_out


def test_the_variables_of_a_manylinux_image_describe_the_target():
    jobs, _ = read_312('environment.LIB = "$AUDITWHEEL_POLICY/$AUDITWHEEL_ARCH"\narchs = "aarch64"')
    assert jobs["cp312-manylinux_aarch64"].environment["LIB"] == "manylinux_2_28/aarch64"


@pytest.mark.parametrize("frontend", ['"build; args: -n -Ca=1"', '{ args = ["-n", "-Ca=1"] }'])
def test_a_frontends_arguments_are_named(frontend):
    assert "doesn't get `-n -Ca=1`" in read_312(f"build-frontend = {frontend}")[1]


def test_a_value_that_cant_be_known_is_left_out_with_those_that_use_it():
    table = 'environment = { A = "$(touch ran; exit 3)", B = "$A", C = "${X:-1}", D = "kept" }'
    _, left_out = read_312(table, runs_commands=False)
    assert "Only a build runs" in left_out and not Path("project/ran").exists()
    jobs, left_out = read_312(table)
    assert jobs[WINDOWS].environment.keys() & set("ABCD") == {"D"}
    for words in ("exit code 3", "variable B: It depends on A", "${X:-1} is not expanded"):
        assert words in left_out


def test_the_tests_get_their_groups_files_extras_and_variables():
    table = """
        test-command = "pytest"
        test-requires = "-r {project}/tests.txt --no-deps"
        test-groups = ["test"]
        test-extras = "a,b"
        environment.A = "1"
        test-environment.B = "${A}2"
        windows.test-sources = ["tests", "a b.toml"]
        [dependency-groups]
        base = ["pytest"]
        test = [{ include-group = "base" }, "hypothesis"]
    """
    listed = codecs.BOM_UTF16_LE + "numpy>=2  # new\r\n".encode("utf-16-le")
    jobs, left_out = read_312(table, files={"tests.txt": listed})
    settings = jobs[WINDOWS]
    assert settings.test_requires == ("numpy>=2", "pytest", "hypothesis")
    assert (settings.test_extras, settings.test_environment) == (("a", "b"), {"B": "12"})
    assert (settings.test_sources, jobs[LINUX].test_sources) == (("tests", "a b.toml"), ("",))
    assert "installed without --no-deps" in left_out


@pytest.mark.parametrize(
    "option",
    [
        'test-skip = "*linux*"',
        'linux.test-command = "for t in a b; do $t; done"',
        'linux.test-groups = ["absent"]',
        'linux.test-requires = "-r absent.txt"',
    ],
)
def test_tests_that_cant_be_run_as_written_leave_a_job_untested(option):
    jobs, _ = read_312(f'test-command = "pytest"\n{option}')
    assert jobs[LINUX].why_untested and not jobs[WINDOWS].why_untested


def test_an_override_of_portwrights_replaces_a_command_that_cant_be_run():
    mine = {"overrides": [{"select": "*linux*", "test-command": "pytest"}]}
    jobs, left_out = read_312('linux.test-command = "for t in a b; do $t; done"', mine)
    assert not jobs[LINUX].why_untested and "test-command" not in left_out


def test_system_packages_become_libraries_or_are_reported():
    jobs, left_out = read_312("""
        linux.before-all = ["dnf install -y zlib-devel nasm ruby cmake", "make -C /project/lib"]
        windows.before-all = "vcpkg install gsl:x64-windows"
    """)
    linux = jobs[LINUX]
    assert (linux.libraries, linux.build_tools) == (("zlib",), ("nasm",))
    assert linux.before_all == ("make -C {project}/lib",)
    assert (jobs[WINDOWS].libraries, jobs[WINDOWS].before_all) == (("gsl",), ())
    assert "Nothing was added for ruby:" in left_out
    assert catalogue_entry("zip") is None


@pytest.mark.parametrize(
    ("command", "rest", "packages"),
    [
        ("yum -y install a || apk add b || sudo apt-get install c", None, "a"),
        (
            "if [ -x /usr/bin/yum ]; then yum install a; fi",
            "if [ -x /usr/bin/yum ]; then true ; fi",
            "a",
        ),
        (
            "apt-get update && X=1 /usr/bin/apt install a \\\n b >/dev/null 2>&1 && make",
            "true && true && make",
            "a b",
        ),
        (
            'until A="b c" timeout -k 5 10m apt-get install a; do sleep 1; done',
            "until true ; do sleep 1; done",
            "a",
        ),
        ("A=1; yum install a; cat x | xargs -r yum install", "A=1; true ; cat x | true", "a"),
        ("sh -c 'yum install a || true'", "sh -c 'true || true'", "a"),
        ("curl -sSf https://rustup.invalid | sh -s -- -y", None, ""),
        ("command -v apt && echo yum install a", "command -v apt && echo yum install a", ""),
    ],
)
def test_no_package_manager_is_left_in_a_hook(command, rest, packages):
    hook = strip_package_managers([command])
    assert ([text.strip() for text in hook.commands], hook.packages) == (
        [rest] if rest else [],
        packages.split(),
    )


@pytest.mark.parametrize(
    ("command", "excluded", "left_out"),
    [
        ("auditwheel repair --exclude a.so --exclude='b*' -w {dest_dir} {wheel}", "a.so b*", []),
        (
            r"delvewheel repair --no-dll a.dll;b.dll --add-path C:\x {wheel}",
            "a.dll b.dll",
            [r"--add-path C:\x"],
        ),
        ("A=1 auditwheel repair {wheel} && check {wheel}", "", ["A=1", "check {wheel}"]),
    ],
)
def test_a_repair_command_gives_its_excludes(command, excluded, left_out):
    assert read_repair_command([command]) == (excluded.split(), left_out)


def test_every_other_option_is_listed(monkeypatch):
    monkeypatch.setenv("CIBW_TEST_COMAND", "pytest")
    _, left_out = read_312('build-frontend = "pip"\nwindows.environment.PIP_PRE = 1')
    for words in ("build-frontend", "test-comand: Portwright knows no", "for win_amd64", "PIP_PRE"):
        assert words in left_out


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("linux = 3", "there must be a table"),
        ("overrides = [{ test-command = 'a' }]", "select is missing"),
        ("test-command = { a = 1 }", "test-command can't be read"),
        ("environment = 'A=\"1'", "is not closed"),
        ("environment = 'export A=1'", "'export' is not NAME=VALUE"),
        ("archs = 'x64'", "no architecture"),
        ("skip = '*'", "leave no build"),
    ],
)
def test_a_bad_table_names_its_fault(table, words):
    with pytest.raises(Failure, match=words):
        read(table)


def test_variables_that_only_the_projects_ci_sets_are_listed(monkeypatch):
    monkeypatch.setenv("CIBW_BUILD", "*")
    workflow = """
        env:
          CIBW_BUILD: ${{ matrix.build }}
          CIBW_TEST_COMMAND: pytest
          CIBW_ARCHS_MACOS: arm64
          # CIBW_SKIP: pp*
        run: echo "CIBW_TEST_REQUIRES=pytest" >> $GITHUB_ENV
    """
    _, left_out = read_312("", files={".github/workflows/wheels.yaml": workflow})
    assert left_out.startswith("CIBW_TEST_COMMAND and CIBW_TEST_REQUIRES in .github/workflows/")


def test_its_own_file_comes_before_pyproject():
    own = {".cibuildwheel.toml": '[tool.cibuildwheel]\nbuild = "cp313-win_amd64"'}
    assert list(read('build = "cp312-*"', files=own)[0]) == ["cp313-win_amd64"]


def test_a_plain_build_only_notes_the_table():
    write_files(Path(), {"pyproject.toml": f'{PROJECT}[tool.cibuildwheel]\nbuild = "cp313-*"'})
    plain = plan_builds()
    assert [finding.code for finding in plain.findings] == ["cibuildwheel-not-read"]
    assert [job["python"] for job in plain.details["jobs"]] == ["3.12"]
    assert not plan_builds(settings={"cibuildwheel": False}).findings


def test_real_systems_get_each_jobs_tests_but_not_the_skipped():
    table = 'build = "cp31{2,3}-win*"\ntest-command = "pytest"\ntest-skip = "cp313-*"'
    write_files(Path(), {"pyproject.toml": f"{PROJECT}[tool.cibuildwheel]\n{table}"})
    (row,) = plan_builds(settings={"cibuildwheel": True}).details["matrix"]["test"]
    assert row["python"] == "3.12" and row["script"].endswith("pytest")


def test_tests_that_cant_be_read_stop_a_release():
    table = 'build = "cp312-win*"\ntest-command = "pytest"\ntest-groups = ["absent"]'
    write_files(Path(), {"pyproject.toml": f"{PROJECT}[tool.cibuildwheel]\n{table}"})
    (row,) = plan_builds(settings={"cibuildwheel": True}).details["matrix"]["test"]
    assert "exit 1" in row["script"].splitlines()


@pytest.mark.wine
def test_a_project_is_built_and_tested_by_its_table():
    table = """
        [tool.cibuildwheel]
        build = "cp312-*"
        before-all = ["yum install -y gcc", "mkdir made", "echo '#define BASE 40' > made/base.h"]
        environment = { EXTRA = "$(echo 2)", MADE = "$(pwd)/made" }
        test-sources = ["check.py"]
        test-command = "python check.py"
        test-environment.EXPECTED = "4$EXTRA"
    """
    check = "import demo, os; assert demo.answer() == int(os.environ['EXPECTED'])"
    env = "__import__('os').environ"
    c_project(
        Path(),
        extension=f"include_dirs=[{env}['MADE']], define_macros=[('EXTRA', {env}['EXTRA'])]",
        files={"pyproject.toml": table, "check.py": check},
        top='#include "base.h"',
        result="PyLong_FromLong(BASE + EXTRA)",
    )
    answer = report("build", "--cibuildwheel")
    assert [job["result"] for job in answer["jobs"]] == ["tested", "tested"], answer
    assert {trial["command"] for a in answer["artifacts"] for trial in a["trials"]} == {
        "python check.py"
    }
