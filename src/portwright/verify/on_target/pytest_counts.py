"""A pytest plugin that writes a finished run's counts to a file. With -qq, pytest prints none."""

from collections import Counter
from pathlib import Path
from typing import Any

_counts: Counter[str] = Counter()


def pytest_runtest_logreport(report: Any) -> None:
    if hasattr(report, "wasxfail"):
        _counts["xfailed"] += 1
    elif report.when == "call" or not report.passed:
        _counts[report.outcome] += 1


def pytest_sessionfinish() -> None:
    # The outermost run ends last, so its counts replace those of workers and of nested runs.
    listed = ", ".join(f"{count} {outcome}" for outcome, count in _counts.items())
    Path(__file__).with_suffix(".txt").write_text(listed or "no tests ran", encoding="utf-8")
