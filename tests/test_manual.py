"""The manual's commands are run as they stand."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sysconfig

import pytest
from sample_projects import EXAMPLES, ROOT

from portwright.cli.commands import portwright

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
README_TESTS = "# Pass the tests"


def script_of(page):
    """Every `sh` block. A line must succeed, unless its comment says `exits with N`."""
    text = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", page.read_text()))
    lines = text.partition(README_TESTS)[0].splitlines()  # what follows it is this very run
    expected = r"{ \1 && false; } || [ $? = \2 ]"
    return [re.sub(r"^(.*?) +# exits with (\d)\b.*", expected, line) for line in lines]


@pytest.mark.wine
@pytest.mark.parametrize("page", [*filter(script_of, PAGES)], ids=lambda page: page.stem)
def test_a_pages_commands_work(page, tmp_path):
    shutil.copytree(EXAMPLES, "examples")
    if page.name == "README.md":
        shutil.copytree(ROOT / "src", "src")
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, name)
    lines = [line for line in script_of(page) if line and not line.startswith("#")]
    script = "".join(f"{{ {line}\n}} || exit 1\n" for line in lines)
    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": path}
    assert subprocess.call(["bash", "-x", "-c", script], env=env, stdin=subprocess.DEVNULL) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_names_only_commands_options_and_pages_that_exist(page):
    text = page.read_text()
    for name, rest in re.findall(r"(?m)(?:`|^|\$ )portwright ([a-z]+)\b([^`\n]*)", text):
        known = {"--help", *(o for p in portwright.commands[name].params for o in p.opts)}
        assert set(re.findall(r"(?<= )--?[a-zA-Z][\w-]*", rest.partition("-- ")[0])) <= known
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", text):
        linked = (page.parent / link if link else page).read_text()
        titles = re.findall(r"(?m)^#+ (.*)", linked.lower())
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_reference_is_current():
    pages = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["reference"]()
    assert {path: path.read_text() for path in pages} == pages


def test_the_architecture_page_lists_every_package():
    listed = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2].split("```")[1]
    packages = {path.parent.name for path in (ROOT / "src/portwright").glob("*/__init__.py")}
    assert set(re.findall(r"(?m)(?:^|\| )([a-z]+)", listed)) - {"text"} == packages


def test_the_index_of_examples_lists_them_all():
    listed = set(re.findall(r"`([\w-]+)`", (EXAMPLES / "README.md").read_text()))
    assert {path.name for path in EXAMPLES.iterdir() if path.is_dir()} <= listed


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pu", "publish"),
        ("build --tar", "--target"),
        ("build --target win", "win_amd64 win_arm64"),
        ("build --cuda 13", "13.0"),
        ("check --ignore long-ser", "long-serialized"),
        ("cache clear wi", "wine"),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        PATH={shlex.quote(sysconfig.get_path("scripts"))}:$PATH
        eval "$(portwright completion bash)"
        COMP_WORDS=(portwright {typed}) COMP_CWORD={len(typed.split())}
        _portwright_completion portwright
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == offered
