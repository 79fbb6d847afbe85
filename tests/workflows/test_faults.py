"""What a machine can do to a build. Most of these start from an empty cache of their own."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from run_cli import COMMAND, process_folders, report, wait_until
from sample_projects import c_project, make_wheel, snapshot

from portwright.host.cache import Cache

NOBODY = 65534


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PORTWRIGHT_CACHE", str(tmp_path / "cache"))
    yield Cache()
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)


def kill_when(condition, *args):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*COMMAND, *map(str, args)], **quiet) as process:
        wait_until(lambda: process.poll() is not None or condition(), 600)
        process.kill()
    assert process.returncode == -9


def holds(cache, pattern):
    try:
        return any(cache.root.glob(pattern))
    except OSError:  # it changes as we look
        return False


def damage(path):
    """Other bytes of the same length, as after a power cut."""
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.wine
def test_a_cache_survives_kills_a_crowd_and_damage(tmp_path, empty_cache):
    project, cache = c_project(tmp_path / "p"), empty_cache
    for moment in ("*.conda", "entry/bin/*"):  # in a download, and in unpacking
        kill_when(lambda m=moment: holds(cache, f"work/*/w/{m}"), "build", project)
    assert not Path("wheelhouse").exists()

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: report("build", project, "-o", f"out{n}"), range(4)))
    assert [(answer["exit"], answer["codes"]) for answer in answers] == [(0, [])] * 4
    (wheel,) = {path.read_bytes() for path in tmp_path.glob("out?/*.whl")}

    compiling = "work/*/w/prefix/drive_c/src/build"
    kill_when(lambda: holds(cache, compiling), "build", project)
    wait_until(lambda: not process_folders(cache.root / "work"), 60)
    assert not list(Path("wheelhouse").glob("*.whl"))

    for pattern in (
        "python/*/*/include/object.h",
        "packages/setuptools*/*.whl",
        "environments/setuptools*/Lib/site-packages/setuptools/dist.py",
        "tools/wrapper*/wrapper.exe",
        "index/*",
        "compiled/ccache/?/?/*",
    ):
        assert list(map(damage, cache.root.glob(pattern)))
    next(cache.root.glob("tools/ccache*/bin/ccache")).unlink()
    assert report("build", project)["exit"] == 0
    assert [path.read_bytes() for path in Path("wheelhouse").glob("*.whl")] == [wheel]
    assert cache.entries("work") == []


def on_a_small_disk(megabytes, folder, *args):
    """A file system in memory, which only this command sees."""
    folder.mkdir(exist_ok=True)
    script = (
        f'mount -t tmpfs -o size={megabytes}m none "$0" && "$@"; code=$?; ls -A "$0"; exit $code'
    )
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder, *COMMAND, *args]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.wine
@pytest.mark.parametrize("megabytes", [1, 150])
def test_a_full_disk_is_named(tmp_path, empty_cache, megabytes):
    done = on_a_small_disk(megabytes, empty_cache.home, "build", c_project(tmp_path / "p"))
    assert (done.returncode, "[disk-full]" in done.stdout + done.stderr) == (2, True), done


@pytest.mark.slow
def test_a_mirror_that_stalls_or_fails_is_named(releases, server, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_TIMEOUT", "0.2")
    server.publish(make_wheel(tmp_path, "demo"))
    server.faults += ["stall", 503]
    assert report("why", "demo", "--target", "win_amd64")["exit"] == 0
    server.faults += ["stall"] * 3
    answer = report("build", "other==1.0")
    assert (answer["exit"], answer["codes"]) == (2, ["unreachable"])
    assert "timed out" in answer["findings"][0]["message"]


@pytest.mark.wine
def test_a_test_that_hangs_is_stopped_and_its_wheel_held_back(tmp_path):
    hang = (
        "import subprocess, sys; subprocess.call([sys.executable, '-c', 'while 1: 0', sys.argv[1]])"
    )
    project = c_project(tmp_path / "p", files={"hang.py": hang})
    marker = f"hangs-in-{tmp_path.parent.name}"
    answer = report("build", project, "--timeout=25", f"--test-command=python hang.py {marker}")
    assert (answer["exit"], answer["codes"], answer["artifacts"]) == (1, ["timeout"], [])
    assert "hang.py" in answer["findings"][0]["message"]
    assert process_folders(marker) == []


@pytest.mark.wine
def test_an_ordinary_user_builds_a_read_only_source(tmp_path):
    project = c_project(tmp_path / "p", files={"data/a.txt": "a"})
    for path in (*project.rglob("*"), project):
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = snapshot(project)
    # In a namespace of its own, even root is an ordinary owner, whom permissions bind.
    as_user = ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
    assert subprocess.call([*as_user, "touch", project / "new"], stderr=subprocess.DEVNULL)
    subprocess.check_call([*as_user, *COMMAND, "build", project])
    assert len(list(Path("wheelhouse").glob("*.whl"))) == 1
    assert snapshot(project) == before
