import pytest
from indexes import LINUX, WIN
from run_cli import portwright, report
from sample_projects import write_files

from portwright import Failure, support_grid

TARGETS = ["win_amd64", "linux_x86_64", "macosx_14_0_arm64", "win_arm64"]


@pytest.fixture(autouse=True)
def published(releases):
    releases.wheel("app", "1.0", requires=["core", "gui; sys_platform == 'darwin'"])
    releases.wheel("core", "1.0", LINUX, "cp312-cp312-win_arm64")
    releases.wheel("core", "2.0", LINUX, WIN, "cp312-cp312-macosx_11_0_arm64")
    releases.wheel("core", "3.0", LINUX, WIN, "cp312-cp312-macosx_11_0_arm64")
    releases.sdist("gui", "1.0", {"a.c": ""})


def row(*requirements, **options):
    result = support_grid(*requirements, targets=TARGETS, pythons=["3.12"], **options)
    return result.details["support"]["cells"]


def test_each_cell_says_how_by_what_and_since_when():
    cells = row("app", "core>=2")
    assert [cell["status"] for cell in cells] == ["wheel", "wheel", "source", "blocked"]
    assert [cell["since"] for cell in cells[:2]] == [{"core": "2.0"}, {"core": "1.0"}]
    assert [(o["package"], o["chain"]) for o in cells[2]["obstacles"]] == [
        ("gui", ("app 1.0", "gui"))
    ]
    assert [(o["package"], o["last_wheel"]) for o in cells[3]["obstacles"]] == [("core", "1.0")]
    assert [(cell["old"], cell["versions"]) for cell in row("core")][3] == (True, {"core": "1.0"})


@pytest.mark.slow
def test_require_is_a_gate():
    for target, exit_code in zip(TARGETS, (0, 0, 1, 1), strict=True):
        answer = report("support", "app", "core>=2", "--python", "3.12", "--require", target)
        assert (answer["exit"], answer["codes"]) == (exit_code, ["unsupported-target"] * exit_code)
    assert report("support", "pap")["codes"] == ["unknown-package"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.lock", ""),
        ("poetry.lock", "# Written by Poetry\n"),
        ("pylock.toml", "\n"),
        ("Pipfile.lock", '{"default": {}}'),
        ("requirements.lock", ""),
        ("requirements.txt", "# app\n--pre\n"),
    ],
)
def test_a_file_with_no_requirement_does_not_pass_the_gate(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(Failure, match=name) as caught:
        support_grid(name, require=["win_amd64"])
    assert (caught.value.finding.code, caught.value.exit_code) == ("bad-requirement", 2)


def test_an_empty_file_among_others(tmp_path):
    write_files(tmp_path, {"uv.lock": "", "more.txt": ""})
    asked = {"require": ["win_amd64"], "targets": ["win_amd64"], "pythons": ["3.12"]}
    result = support_grid("app", "more.txt", **asked)
    assert (result.exit_code, [s.what for s in result.skipped]) == (0, ["The file more.txt"])
    with pytest.raises(Failure, match=r"uv\.lock is empty"):
        support_grid("app", "uv.lock", **asked)


def test_a_project_that_needs_nothing_passes_the_gate(tmp_path):
    write_files(tmp_path, {"pyproject.toml": '[project]\nname = "own"'})
    assert support_grid(require=["win_amd64"]).exit_code == 0


UV_LOCK = """
    version = 1
    [[package]]
    name = "mine"
    version = "0"
    source = { editable = "." }
    dependencies = [{ name = "app", marker = "sys_platform != 'darwin'" }]
    [[package]]
    name = "app"
    version = "1.0"
    source = { registry = "INDEX" }
    dependencies = [{ name = "core" }]
    [[package]]
    name = "core"
    version = "1.0"
    source = { registry = "INDEX" }
"""
POETRY_LOCK = """
    [[package]]
    name = "core"
    version = "1.0"
    groups = ["main"]
    markers = "sys_platform != 'darwin'"
    [[package]]
    name = "absent"
    version = "1.0"
    groups = ["dev"]
    [metadata]
"""
PIN = "core==1.0; sys_platform != 'darwin'"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.lock", UV_LOCK),
        ("poetry.lock", POETRY_LOCK),
        ("pylock.toml", f'[[packages]]\nname = "core"\nversion = "1.0"\nmarker = "{PIN[11:]}"'),
        (
            "Pipfile.lock",
            f'{{"default": {{"core": {{"version": "==1.0", "markers": "{PIN[11:]}"}}}}}}',
        ),
        ("requirements.txt", PIN),
        ("pyproject.toml", f'[project]\nname = "mine"\ndependencies = ["{PIN}"]'),
        ("setup.cfg", f"[options]\ninstall_requires =\n  {PIN}"),
    ],
)
def test_files_and_projects(tmp_path, server, name, text):
    write_files(tmp_path, {name: text.replace("INDEX", server.url)})
    assert [cell["status"] for cell in row(name)] == ["blocked", "wheel", "wheel", "wheel"]


def test_a_projects_extras_and_pythons(tmp_path):
    project = (
        '[project]\nname = "mine"\nrequires-python = "==3.12.*"\n[project.optional-dependencies]\n'
    )
    write_files(tmp_path, {"pyproject.toml": project + 'all = ["mine[a]"]\na = ["core>=2"]'})
    support = support_grid(".[all]", targets=TARGETS).details["support"]
    assert [(cell["python"], cell["status"]) for cell in support["cells"]][2:] == [
        ("3.12", "wheel"),
        ("3.12", "blocked"),
    ]


@pytest.mark.slow
def test_an_indexs_text_stays_text_in_each_format(releases):
    releases.wheel("odd", "1.0", yanked="&lt;script&gt;|[x](y)\x1b[2J")
    pages = {
        f: portwright("support", "odd", "--format", f).stdout for f in ("text", "markdown", "html")
    }
    assert all("\x1b" not in page and "blocked" in page for page in pages.values())
    assert "&lt;script&gt;" in pages["html"]
    assert "<script" not in pages["html"]
    assert r"\<script\>\|\[x\](y)" in pages["markdown"]


def test_the_default_rows_are_grouped_by_system():
    platforms = support_grid("core", pythons=["3.12"]).details["support"]["platforms"]
    assert platforms[:4] == ["win_amd64", "win_arm64", "win32", "linux_x86_64"]
    assert platforms[-3:] == ["musllinux_x86_64", "macosx_arm64", "macosx_x86_64"]


@pytest.mark.parametrize(
    ("format_", "expected"),
    [
        ("text", ["wheel 2.0+", "old 1.0 [1]", "1.2+: since that version"]),
        ("html", ["<small>since 2.0</small>", "<small>1.0</small>"]),
    ],
)
@pytest.mark.slow
def test_a_cell_shows_its_first_or_its_old_version(format_, expected):
    options = ["--python", "3.12", "--target", "win_amd64", "--target", "win_arm64"]
    page = portwright("support", "core", *options, "--format", format_).stdout
    assert [text for text in expected if text not in page] == []
