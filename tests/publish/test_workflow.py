"""The workflow that `init` writes, and the action: linted, and run against local stand-ins."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from itertools import product
from pathlib import Path

import pytest
import yaml
from local_github import REPOSITORY, LocalGitHub, StepFailed, commit, expand, git, holds
from local_index import index_server
from sample_projects import ROOT, c_project, make_wheel, write_files

from portwright import publish_site, start_project
from portwright.index.conda import conda_environment
from portwright.model.settings import Override, Settings
from portwright.publish import runner_tests
from portwright.publish.github_workflow import WORKFLOW_PATH, release_workflow
from portwright.workflows.shared.context import open_context

PROJECT = Path("project")
RESULTS = ("success", "failure", "cancelled", "skipped")
DOCS = {"index.html": "The docs", "_config.yml": "theme: minima"}


@pytest.mark.compiled
def test_the_workflow_and_the_action_pass_actionlint_and_zizmor():
    texts = {
        "plain": release_workflow(Path(), Settings(), None),
        "msvc": release_workflow(Path(), Settings(abi="msvc", cuda=("12.9",)), "./portwright"),
        "programs": release_workflow(
            Path(), Settings(), "git+https://a:b@git.invalid/p", makes_programs=True
        ),
    }
    for text in ("vars.ACCEPT_MICROSOFT_LICENSE", "--vc-redist", "RELEASE_ASSETS: true"):
        assert [name for name in texts if text in texts[name]] == ["msvc"]
    assert "pypi" not in texts["programs"] and "--sdist" not in texts["programs"]
    # actionlint reads only workflows, so it gets the action's steps as a reusable one.
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    jobs = {"action": {"runs-on": "ubuntu-24.04", "steps": action["runs"]["steps"]}}
    Path("steps.yml").write_text(
        yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs})
    )
    folder = write_files(Path(".github/workflows"), {f"{k}.yml": v for k, v in texts.items()})
    files = list(folder.iterdir())
    with open_context(None) as context:
        tools = conda_environment(context, ["actionlint", "shellcheck"], None, None) / "bin"
    actionlint = [tools / "actionlint", "-shellcheck", tools / "shellcheck"]
    subprocess.check_call([*actionlint, *files, "steps.yml"])
    zizmor = shutil.which("zizmor", path=f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}")
    subprocess.check_call([zizmor, "--offline", "--strict-collection", *files, ROOT / "action.yml"])


@pytest.mark.parametrize(
    ("tags", "pattern"),
    [
        ([], "v[0-9]*"),
        (["3.0.1", "3.1.0rc1", "nightly", "before-py3"], "[0-9]*"),
        (["v0.1", "h5py-3.1", "h5py-3.2.post1"], "h5py-[0-9]*"),
        (["python/v1.0", "python/v1.1", "rust/v2.0"], "python/v[0-9]*"),
        (["c++_1_2"], r"c\+\+_[0-9]*"),
        (["20260101"], "[0-9]*"),
    ],
)
def test_the_workflow_follows_the_projects_tags(tags, pattern):
    commit(".", {})
    for tag in tags:
        git("tag", tag)
    triggers = yaml.safe_load(release_workflow(Path(), Settings(), None))[True]  # YAML's `on`
    assert triggers["push"] == {"tags": [pattern]} and "pull_request" in triggers


def test_only_a_pushed_tag_publishes():
    jobs = yaml.safe_load(release_workflow(Path(), Settings(), None))["jobs"]
    writers = [name for name, job in jobs.items() if "write" in job["permissions"].values()]
    assert writers == ["pypi", "site"]
    assert not any("run" in step for step in jobs["pypi"]["steps"])
    for name in writers:
        for event, ref, audit, expected in [
            ("push", "tag", "success", True),
            *(("push", "tag", result, False) for result in RESULTS[1:]),
            ("pull_request", "branch", "success", False),
            ("workflow_dispatch", "tag", "success", False),
        ]:
            github = {"event_name": event, "ref_type": ref}
            contexts = {"github": github, "needs": {"audit": {"result": audit}}}
            assert holds(jobs[name]["if"], contexts) == expected
    steps = [step for job in jobs.values() for step in job["steps"]]
    checkouts = [step["with"] for step in steps if "checkout" in step.get("uses", "")]
    assert [each["submodules"] for each in checkouts] == ["recursive"] * 5


def test_a_job_that_timed_out_or_never_started_stops_the_release():
    audit = yaml.safe_load(release_workflow(Path(), Settings(), None))["jobs"]["audit"]

    def goes_on(build, test, rows):
        needs = {"plan": {"outputs": {"test": rows}}, "build": {"result": build}}
        return holds(audit["if"], {"needs": {**needs, "test": {"result": test}}})

    assert [each for each in product(RESULTS, RESULTS) if goes_on(*each, "[{}]")] == [
        ("success", "success")
    ]
    assert goes_on("success", "skipped", "[]") and not goes_on("success", "skipped", "")


def test_an_override_of_the_abi_gets_the_sdk():
    settings = Settings(overrides=(Override(("*-win_amd64",), {"abi": "msvc"}),))
    assert "vars.ACCEPT_MICROSOFT_LICENSE" in release_workflow(Path(), settings, None)


def run_as_on_a_runner(settings):
    script = runner_tests.test_columns(settings, Path())["script"]
    env = {"PATH": f"{Path('bin').absolute()}:{os.defpath}", "GITHUB_WORKSPACE": str(Path.cwd())}
    options = {"env": env, "capture_output": True, "text": True}
    return subprocess.run(["bash", "-ec", script], check=False, **options)


def test_a_runner_starts_the_programs_that_a_build_does():
    show = '#!/bin/sh\necho "${0##*/}" $A $MSYS_NO_PATHCONV "$@"'
    for name in ("bin/python", "bin/cmd", "run.bat"):
        (write_files(Path(), {name: show}) / name).chmod(0o755)
    command = "A='a b.py' {project}/t.py && cmd /c run && run.bat x.py && export B=b.py"
    assert run_as_on_a_runner(Settings(test_command=command)).stdout.splitlines() == [
        f"python a b.py {Path.cwd()}/t.py",
        "cmd 1 /c run",
        "run.bat x.py",
    ]


def test_tests_that_could_not_be_read_do_not_pass():
    result = run_as_on_a_runner(Settings(why_untested="It's left out."))
    assert result.returncode == 1 and "It's left out." in result.stdout


def push_pages(github, files):
    """Replace the whole of gh-pages, as tools for docs do."""
    shutil.rmtree("docs", ignore_errors=True)
    commit("docs", files, "gh-pages")
    git("push", "-qf", github.remote, "gh-pages", cwd="docs")


def pip_install(index, requirement):
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-cache-dir", "--target=got"]
    env = {**os.environ, "no_proxy": "127.0.0.1", "PIP_CONFIG_FILE": os.devnull}
    subprocess.check_call([*install, "--index-url", index, requirement], env=env)
    return [path.name for path in Path("got").glob("*.dist-info")]


CHECK = """
    import os, shutil, demo
    assert demo.answer() == 7 and open("made-before").read().strip() == "yes"
    assert os.environ["PATH"].startswith("/opt/my tools:") and shutil.which("ls")
    assert os.environ["GREETING"] == "it's; `here`"
    print("checked", os.path.basename(os.getcwd()), open("../vendor/answer.h").read())
"""


@pytest.mark.wine
def test_a_release_from_the_tag_to_the_install(server):
    commit("vendor", {"answer.h": "#define ANSWER 7"})
    settings = f"""
        targets = ["linux_x86_64"]
        pythons = ["{sysconfig.get_python_version()}"]
        environment = {{ PATH = "/opt/my tools", GREETING = "it's; `here`" }}
        before-test = "echo yes > {{project}}/tests/made-before"
        test-command = "cd {{project}}/tests && python check.py"
    """
    files = {
        "portwright.toml": settings,
        "tests/check.py": CHECK,
        "MANIFEST.in": "graft vendor\ngraft tests",
    }
    source = {"top": '#include "vendor/answer.h"', "result": "PyLong_FromLong(ANSWER)"}
    commit(c_project(PROJECT, files=files, **source), {})
    git("submodule", "add", "-q", Path("vendor").absolute(), "vendor", cwd=PROJECT)
    start_project(PROJECT)
    commit(PROJECT, {})
    git("tag", "v1.0", cwd=PROJECT)
    github = LocalGitHub(PROJECT, server)
    push_pages(github, DOCS)
    make_wheel(github.artifacts / "built-variant", version="1.0+cu129")

    with index_server(Path("stored")) as github.upload_url:
        assert github.run(tag="v1.0") == ["plan", "build", "test", "audit", "pypi", "site"]
        assert pip_install(f"{github.upload_url}/simple", "demo") == ["demo-1.0.dist-info"]
    wheel, sdist = sorted(path.name for path in Path("stored").iterdir())
    assert "manylinux" in wheel and sdist == "demo-1.0.tar.gz"
    assert "checked tests #define ANSWER 7" in github.output
    pages = server.folder / "pages"
    assert {path.name for path in pages.iterdir()} == {".git", "wheels", *DOCS}
    assert (pages / "index.html").read_text() == DOCS["index.html"]
    assert (pages / "wheels/files/demo" / wheel).read_bytes() == Path("stored", wheel).read_bytes()

    rows = json.loads(github.outputs["plan"]["test"])
    rows[0]["script"] = "false\ntrue"
    github.outputs["plan"]["test"] = json.dumps(rows)
    with pytest.raises(StepFailed, match="run the tests"):
        github.run("test", event="pull_request")


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("", "core.py'>"),
        ("import absent_project", "::warning::demo.core is not verified"),
        ("raise ImportError('libcuda.so.1: no such file')", "::warning::demo.core is not verified"),
        ("import demo.forgotten", None),
        ("import winreg", None),
        ("raise ImportError('undefined symbol')", None),
    ],
)
def test_the_import_on_a_runner_fails_only_for_the_wheels_own_faults(code, printed):
    wheel = make_wheel(Path("in"), files={"demo/__init__.py": "", "demo/core.so": "PyInit_core"})
    write_files(Path("installed"), {"demo/__init__.py": "", "demo/core.py": code})
    write_files(PROJECT, {"src/demo/__init__.py": "raise SystemExit('the source')"})
    result = import_on_a_runner(wheel)
    assert bool(result.returncode) == (not printed) and "the source" not in result.stderr
    assert (printed or "") in result.stdout


def import_on_a_runner(wheel):
    script = (ROOT / "src/portwright/publish/templates/on_target/import_wheel.py").read_text()
    options = {"env": {"PYTHONPATH": "src:../installed"}, "capture_output": True, "text": True}
    command = [sys.executable, "-S", "-", wheel.absolute()]
    return subprocess.run(command, input=script, cwd=PROJECT, check=False, **options)


def test_a_runners_tests_cannot_import_the_source_in_any_layout():
    files = dict.fromkeys(["demo/__init__.py", "demo/a.py", "space/part/__init__.py"], "a = 1\n")
    wheel = make_wheel(
        Path("in"), files={**files, "fast.so": "compiled from fast.py", "examples/fast.py": ""}
    )
    write_files(Path("installed"), files)
    kept = {
        "python/demo/a.py": "a = 1\n",
        "examples/fast.py": "",
        "tests/demo/__init__.py": "a = 1",
    }
    shadows = {"python/demo/__init__.py": b"a = 1\r\n", "space/part/__init__.py": "", "fast.py": ""}
    write_files(PROJECT, kept | shadows)
    assert import_on_a_runner(wheel).returncode == 0
    assert {str(path.relative_to(PROJECT)) for path in PROJECT.rglob("*.py")} == kept.keys()


@pytest.fixture
def github(server):
    """A repository for the site job alone."""
    commit(PROJECT, {WORKFLOW_PATH: release_workflow(Path(), Settings(cuda=("12.9",)), None)})
    return LocalGitHub(PROJECT, server)


def release(github, version):
    shutil.rmtree(github.artifacts, ignore_errors=True)
    make_wheel(github.artifacts / "built-1", version=version)
    git("tag", "-f", tag := f"v{version.partition('+')[0]}", "main", cwd=github.remote)
    assert github.run("site", tag=tag) == ["site"]


@pytest.mark.installer
def test_the_site_outlives_docs_that_replace_the_branch(github, server):
    release(github, "1.0+cu129")
    assert (server.folder / "pages/.nojekyll").exists()
    push_pages(github, DOCS)
    release(github, "2.0+cu129")
    assert github.run("site", tag="v2.0") == ["site"]  # as "Re-run failed jobs" does
    assert (server.folder / "pages/index.html").read_text() == DOCS["index.html"]
    assert not list(server.folder.glob("pages/**/*.whl"))
    assert pip_install(f"{server.url}/pages/wheels/cu129/", "demo<2") == [
        "demo-1.0+cu129.dist-info"
    ]
    asset = f"/{REPOSITORY}/releases/download/v1.0/demo-1.0%2Bcu129-py3-none-any.whl"
    assert server.requests[-1][0] == asset


@pytest.mark.slow
def test_a_site_at_the_top_of_the_branch_stays_there_until_docs_replace_it(github, server):
    publish_site(make_wheel(Path("old")), to="top")
    commit("top", {}, "gh-pages")
    git("push", "-q", github.remote, "gh-pages", cwd="top")
    release(github, "2.0")
    assert (server.folder / "pages/links.html").read_text().count("<a ") == 2
    assert not (server.folder / "pages/wheels").exists()
    push_pages(github, DOCS)
    release(github, "3.0")
    assert (server.folder / "pages/wheels/links.html").read_text().count("<a ") == 3
    assert (server.folder / "pages/wheels/files/demo/demo-1.0-py3-none-any.whl").exists()
    assert (server.folder / "pages/index.html").read_text() == DOCS["index.html"]


@pytest.mark.slow
def test_the_docs_attributes_change_no_file(github, server):
    push_pages(github, {".gitattributes": "* text=auto"})
    github.workflow["jobs"]["site"]["env"]["RELEASE_ASSETS"] = False
    wheel = make_wheel(github.artifacts / "built-1", metadata="Name: demo\r\nVersion: 1.0")
    git("tag", "v1.0", "main", cwd=github.remote)
    github.run("site", tag="v1.0")
    served = server.folder / f"pages/wheels/files/demo/{wheel.name}.metadata"
    assert b"\r\n" in served.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "error", "is_pushed"),
    [
        ({"PAGES": "off"}, "did not start a deployment", True),
        ({"PAGES": "broken"}, "doesn't serve it", True),
        ({"RENAMED": "+"}, "GitHub renamed the file", False),
    ],
)
def test_the_job_fails_if_the_deployment_does(github, fault, error, is_pushed):
    github.env |= fault
    with pytest.raises(StepFailed, match=error):
        release(github, "1.0+cu129")
    assert ("gh-pages" in git("branch", cwd=github.remote)) == is_pushed


def test_the_actions_inputs_stay_text():
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    assert not any("${{" in step.get("run", "") for step in action["runs"]["steps"])
    odd = '-a b\'; touch ran "$(touch ran)" `touch ran` *'
    defaults = {name: each.get("default", "") for name, each in action["inputs"].items()}
    inputs = {"source": odd, "out": odd, "targets": odd, "arguments": f"--env\n\n  A={odd}\\n\n"}
    step = action["runs"]["steps"][-1]
    env = {name: expand(text, {"inputs": defaults | inputs}) for name, text in step["env"].items()}
    env |= {"GITHUB_STEP_SUMMARY": "summary", "PORTWRIGHT_PYTHONS": "3.12"}
    show = 'portwright() { printf "%s\\n" "$@" "$PORTWRIGHT_TARGETS" "$PORTWRIGHT_PYTHONS"; }\n'
    printed = subprocess.check_output(["bash", "-ec", show + step["run"]], env=env, text=True)
    options = ["--out", odd, "--summary", "summary", "--env", f"A={odd}\\n"]
    assert printed.splitlines() == ["build", *options, "--", odd, odd, "3.12"]
    assert not Path("ran").exists()
