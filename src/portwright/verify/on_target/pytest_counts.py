"""A pytest plugin that notes each run's start, and its counts. With -qq, pytest prints none."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

_FILE = Path(__file__).with_suffix(".txt")


class Counts:
    """The hooks of one run. A test may start another in the same process."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._name = os.urandom(8).hex()

    def _note(self, text: str) -> None:
        with _FILE.open("a", encoding="utf-8") as stream:
            stream.write(f"{self._name} {text}\n")

    def pytest_sessionstart(self) -> None:
        self._note("")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "wasxfail"):
            self._counts["xfailed"] += 1
        elif report.when == "call" or not report.passed:
            self._counts[report.outcome] += 1

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._counts["error"] += 1

    def pytest_sessionfinish(self) -> None:
        listed = ", ".join(f"{count} {outcome}" for outcome, count in self._counts.items())
        self._note(listed or "no tests ran")


def pytest_configure(config: Any) -> None:
    if not hasattr(config, "workerinput"):  # a worker of xdist reports to its controller
        config.pluginmanager.register(Counts())
