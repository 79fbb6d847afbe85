"""Runs of many jobs: resuming, backfilling, and a cluster."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from run_cli import COMMAND, portwright, report, wait_until
from sample_projects import c_project, make_tar, make_wheel, module_source, write_files

LINUX = ["--target", "linux_x86_64"]


def sdist(folder, name, version, requires=()):
    setup = f"""
        from setuptools import Extension, setup
        setup(name="{name}", version="{version}", py_modules=[], install_requires={list(requires)},
              ext_modules=[Extension("{name}", ["m.c"])])
    """
    info = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {"setup.py": setup, "m.c": module_source(name), "PKG-INFO": info}
    top = f"{name}-{version}"
    return make_tar(Path(folder, f"{top}.tar.gz"), {f"{top}/{k}": v for k, v in files.items()})


def results(answer, *keys):
    return [tuple(job[key] for key in (*keys, "result")) for job in answer["jobs"]]


@pytest.mark.slow
def test_backfill_plans_only_what_the_index_lacks(releases, server):
    for version in ("0.9", "1.0", "2.0"):
        server.publish(sdist("made", "demo", version))
    server.publish(make_wheel(Path("made"), version="1.0", tag="cp310-abi3-win_amd64"))
    server.publish(make_wheel(Path("made"), version="2.0", tag="cp312-cp312-win_amd64"))
    server.publish(make_wheel(Path("made"), version="2.0+cu129", tag="cp313-cp313-win_amd64"))
    pythons = ["--python=3.12", "--python=3.13"]
    answer = report("plan", "demo>=1", "--all-versions", "--missing", *pythons)
    assert results(answer, "version", "python") == [
        ("2.0", "3.12", "exists"),
        ("2.0", "3.13", "planned"),
        ("1.0", "3.12", "exists"),
        ("1.0", "3.13", "exists"),
    ]
    assert report("plan", "./folder", "--all-versions")["codes"] == ["bad-requirement"]


@pytest.mark.wine
def test_a_tree_of_requirements_gets_what_it_lacks():
    sdist("links", "pwtest_outer", "1.0", ["pwtest_inner", "pwtest_plain"])
    sdist("links", "pwtest_inner", "1.0")
    make_wheel(Path("links"), "pwtest_plain")
    Path("requirements.txt").write_text("pwtest_outer\n")
    command = ["build", "-r", "requirements.txt", "--missing", "-f", "links", *LINUX]
    answer = report(*command)
    assert sorted(results(answer, "name")) == [
        ("pwtest_inner", "tested"),
        ("pwtest_outer", "tested"),
    ]
    assert (answer["exit"], set(results(report(*command)))) == (0, {("unchanged",)})
    assert set(results(report(*command, "--rebuild", "--no-test"))) == {("audited",)}


@pytest.mark.wine
def test_a_run_resumes_and_each_artifact_has_a_record(monkeypatch):
    project = c_project(Path("p"))
    command = ["build", project, *LINUX, "--python=3.12"]
    (artifact,) = report(*command)["artifacts"]
    record = json.loads(
        Path("wheelhouse/.portwright", f"{Path(artifact['path']).name}.json").read_text()
    )
    assert (record["format"], record["tested"], len(record["source_sha256"])) == (2, True, 64)
    assert record["tools"]["clang"].startswith("22.")
    more = report(*command, "--python=3.13", "--summary", "summary.md")
    assert results(more, "python") == [("3.12", "unchanged"), ("3.13", "tested")]
    assert more["artifacts"][0] == artifact
    assert "| 3.12 | none | unchanged |" in Path("summary.md").read_text()
    assert "1 unchanged." in portwright(*command).stdout

    def built(*options):
        return results(report(*command, "--no-test", *options)) == [("audited",)]

    assert not built() and built("--rebuild")
    Path(artifact["path"]).write_bytes(b"cut short")
    assert built()
    (project / "demo.c").write_text(module_source(result="Py_None"))
    assert built()
    monkeypatch.setenv("CFLAGS", "-O1")
    assert built() and not built()
    monkeypatch.setenv("READ_BY_SOME_HELPER", "1")
    assert built()
    monkeypatch.setenv("SSH_CONNECTION", "another login")
    assert not built()
    plan = report("plan", *command[1:])
    assert (results(plan), len(plan["matrix"]["build"])) == ([("unchanged",)], 1)
    assert "--no-test" in plan["skipped"][0]["reason"]
    assert results(report(*command)) == [("tested",)]


def uses_a_source_library():
    """A project whose library and hook are named in this folder, which no worker is in."""
    cmake = "cmake_minimum_required(VERSION 3.18)\nproject(base C)\n"
    cmake += "add_library(base base.c)\ninstall(TARGETS base)"
    settings = """
        before-all = "echo 'int base(void);' > {prefix}/include/base.h"
        source-libraries.base = { source = "base", license = "MIT" }
    """
    library = {"base.c": "int base(void) { return 1; }", "CMakeLists.txt": cmake, "LICENSE": ""}
    write_files(Path("base"), library)
    write_files(Path(), {"portwright.toml": settings})
    module = {"top": "#include <base.h>", "result": "PyLong_FromLong(base())"}
    return c_project(Path("linked"), "linked", extension="libraries=['base']", **module)


@pytest.mark.wine
def test_no_job_is_lost_with_a_worker(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    # The first build to start says which worker has it, and then waits to be killed.
    hook = f"""import os, time
try:
    with open({str(tmp_path / "victim")!r}, "x") as file:
        file.write(os.environ["WORKER"])
    while not os.path.exists({str(tmp_path / "killed")!r}):
        time.sleep(0.1)
except FileExistsError:
    pass
"""
    for name in ("one", "two"):
        setup = c_project(Path(name), name) / "setup.py"
        setup.write_text(hook + setup.read_text())
    c_project(Path("broken"), "broken", top="#error no")
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.kill)
            return process

        start(
            *dask,
            "scheduler",
            "--host=127.0.0.1",
            f"--port={port}",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
        )
        options = [address, "--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        workers = {
            n: start(*dask, "worker", *options, env={**os.environ, "WORKER": n}, cwd="/")
            for n in "ab"
        }
        wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        command = ["build", "one", "two", "broken", *LINUX, "--scheduler", address, "--format=json"]
        build = start(*COMMAND, *command, stdout=subprocess.PIPE)
        victim = wait_until(lambda: Path("victim").exists() and Path("victim").read_text())
        workers[victim].send_signal(signal.SIGKILL)
        Path("killed").touch()
        answer = json.loads(build.communicate(timeout=300)[0])
        again = report("build", "one", *LINUX, "--scheduler", address)
        with_library = report("build", uses_a_source_library(), *LINUX, "--scheduler", address)
    assert "jobs" in answer, answer["findings"][0]["message"]
    assert sorted(results(answer, "name")) == [
        ("broken", "failed"),
        ("one", "tested"),
        ("two", "tested"),
    ]
    assert all(Path(artifact["path"]).is_file() for artifact in answer["artifacts"])
    assert len(list(Path("wheelhouse/.portwright").glob("[ot]*.symbols.zip"))) == 2
    assert "#error no" in Path(answer["findings"][0]["log"]).read_text()
    assert results(again) == [("unchanged",)]
    assert results(with_library) == [("tested",)], with_library["findings"]
