"""What one run of a Python command costs."""

import json
import subprocess
import sys
from typing import NamedTuple

# A child starts with its parent's peak of memory, so a small process stands between.
_BETWEEN = """
import json, resource, subprocess, sys, time
start = time.monotonic()
command = [sys.executable, *sys.argv[1:]]
done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
wall, used = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
cpu, output = used.ru_utime + used.ru_stime, done.stdout.decode(errors="replace")
print(json.dumps([output, done.returncode, wall, cpu, used.ru_maxrss / 1024]))
"""


class Cost(NamedTuple):
    output: str
    code: int
    seconds: float
    cpu_seconds: float
    peak_mb: float


def cost(*args, stdin="", **options):
    command = [sys.executable, "-c", _BETWEEN, *map(str, args)]
    return Cost(*json.loads(subprocess.check_output(command, input=stdin, text=True, **options)))
