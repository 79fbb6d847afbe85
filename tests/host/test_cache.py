import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from run_cli import COMMAND

from portwright import Failure, clear_cache, list_cache
from portwright.host.cache import Cache

KILLED_WHILE_FILLING = """
import os
from portwright.host.cache import Cache

def fill(folder):
    (folder / "half").write_text("x")
    os.kill(os.getpid(), 9)

Cache().ensure("tools", "t", fill)
"""


def fill(folder):
    (folder / "whole").write_text("12345")


def test_a_killed_fill_leaves_no_entry_and_is_swept():
    assert subprocess.call([sys.executable, "-c", KILLED_WHILE_FILLING]) == -signal.SIGKILL
    cache = Cache()
    assert [path.name for path in cache.ensure("tools", "t", fill).iterdir()] == ["whole"]
    assert list(cache.root.rglob("half"))
    assert cache.sweep() == 0
    assert not list(cache.root.rglob("half"))


def test_concurrent_callers_fill_once():
    fills = []

    def slowly(folder):
        fills.append(folder)
        time.sleep(0.2)
        fill(folder)

    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(lambda _: Cache().ensure("tools", "t", slowly), range(4)))
    assert len(fills) == 1
    assert all((entry / "whole").exists() for entry in entries)


def test_clearing_takes_only_what_is_ours():
    cache = Cache()
    cache.ensure("tools", "t", fill)
    cache.ensure("python", "p", fill)
    (cache.home / "letter.txt").write_text("the user's")
    assert clear_cache("python").details["cleared"]["entries"][0]["name"] == "p"
    assert list_cache().details["cache"]["entries"] == [{"kind": "tools", "name": "t", "bytes": 5}]
    clear_cache()
    assert list_cache().details["cache"]["entries"] == []
    assert (cache.home / "letter.txt").exists()


def test_a_cache_in_use_is_not_cleared(context):
    entry = context.cache.ensure("tools", "t", fill)
    with pytest.raises(Failure, match="Another Portwright process"):
        clear_cache()
    assert entry.exists()


@pytest.mark.slow
def test_sweeping_never_disturbs_a_call_that_is_starting_or_ending():
    def work(_):
        cache = Cache()
        for _ in range(15):
            cache.sweep()
            with cache.scratch() as scratch:
                for number in range(20):
                    (scratch / str(number)).mkdir()
                cache.sweep()
                assert len(list(scratch.iterdir())) == 20

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert Cache().entries("work") == []


@pytest.mark.parametrize(
    ("change", "filled_again"),
    [
        (lambda file: file.unlink(), True),
        (lambda file: file.write_text("123"), True),
        (lambda file: (file.write_text("54321"), os.utime(file, (1, 1))), True),
        (lambda file: os.utime(file, (1, 1)), False),
        (lambda file: file.with_name("more").touch(), False),
        (lambda _: Cache().path("manifests", "tools-t").write_text("[[1"), True),
        (lambda _: Cache().path("manifests", "tools-t").unlink(), False),
    ],
)
def test_only_a_damaged_entry_is_filled_again(change, filled_again):
    change(Cache().ensure("tools", "t", fill) / "whole")
    fills = []
    entry = Cache().ensure("tools", "t", lambda folder: fills.append(fill(folder)))
    assert (bool(fills), (entry / "whole").read_text()) == (filled_again, "12345")


@pytest.mark.slow
def test_a_noexec_cache_is_rejected_only_where_programs_run_from_it(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "setup.py").touch()
    mount = 'mount -t tmpfs -o noexec none cache && exec "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.call([*mounted, "true"]):
        pytest.skip("this machine doesn't let users mount")

    def findings(command):
        command = [*mounted, *COMMAND, command, "--offline", "--format", "json"]
        output = subprocess.run(command, capture_output=True, check=False).stdout
        return json.loads(output)["findings"]

    (finding,) = findings("build")
    assert (finding["code"], "mounted noexec" in finding["message"]) == ("file-error", True)
    assert findings("plan") == []
