"""Which programs use the CPU in a first build for win_amd64: `build_profile.py NAME...`.

It needs an idle machine, since it counts every process that starts during the build. Processes are
sampled, so up to one interval of each is missed, and that is listed as "not seen".
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from corpus import ALL_HASHES, fetch_sdist

import portwright

INTERVAL = 0.02
TICKS = os.sysconf("SC_CLK_TCK")
KINDS = {
    "Compilers": r"clang|ccache|lld|llvm-",
    "Windows Python": r"python\.exe|cython\.exe",
    "CMake, Ninja": r"(cmake|ninja|cmd|cc|ar)\.exe",
    "Wine": r"wine|\.exe",
    "Portwright": r"",
}


def process_ids():
    return {name for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208


def busy_seconds():
    user, nice, system = Path("/proc/stat").read_text().split()[1:4]
    return (int(user) + int(nice) + int(system)) / TICKS


def profile(sdist, out):
    """Return the CPU seconds of each kind of program."""
    portwright.clear_cache("compiled")
    earlier, seen = process_ids(), {}
    start = busy_seconds() - time.process_time()
    command = [sys.executable, "-m", "portwright", "build", sdist, "--rebuild", "-o", out]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as build:
        while build.poll() is None:
            for pid in process_ids() - earlier:
                with suppress(OSError):
                    name, _, rest = Path("/proc", pid, "stat").read_text().rpartition(")")
                    seen[pid] = name, sum(map(int, rest.split()[11:13])) / TICKS
            time.sleep(INTERVAL)
    if build.returncode:
        raise SystemExit(f"{sdist.name} failed to build.")
    seconds = Counter()
    for name, used in seen.values():
        seconds[next(kind for kind, names in KINDS.items() if re.search(names, name))] += used
    total = busy_seconds() - time.process_time() - start
    return [*(seconds[kind] for kind in KINDS), total - seconds.total()]


def main():
    print(f"| CPU seconds | {' | '.join(KINDS)} | Not seen |\n|---|{'--:|' * (len(KINDS) + 1)}")
    for name in sys.argv[1:]:
        requirement = min(each for each in ALL_HASHES if each.partition("==")[0] == name)
        with tempfile.TemporaryDirectory() as out:
            cells = (f"{seconds:.1f}" for seconds in profile(fetch_sdist(requirement), out))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
