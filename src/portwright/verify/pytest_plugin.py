"""Learning from pytest itself how many tests it ran."""

from __future__ import annotations

from pathlib import Path

from portwright.pythons.venv import VirtualEnv

_SCRIPT = Path(__file__).parent / "on_target/pytest_counts.py"
_MODULE = "_portwright_pytest_counts"


def add_pytest_plugin(venv: VirtualEnv) -> Path:
    """Register the plugin in a venv, and return the file that it writes."""
    # PYTEST_PLUGINS would also reach any other Python that the tests start, and fail there.
    info = "portwright_pytest_counts-0.dist-info"
    metadata = "Metadata-Version: 2.1\nName: portwright-pytest-counts\nVersion: 0\n"
    venv.add_files(
        {
            f"{_MODULE}.py": _SCRIPT.read_text(encoding="utf-8"),
            f"{info}/METADATA": metadata,
            f"{info}/entry_points.txt": f"[pytest11]\nportwright = {_MODULE}\n",
        }
    )
    return venv.site_packages / f"{_MODULE}.txt"


def take_counts(file: Path | None) -> str:
    """Return the counts as pytest's closing line, if it finished since the last call."""
    if not file or not file.exists():
        return ""
    counts = file.read_text(encoding="utf-8")
    file.unlink()
    return f"{counts} in 0s\n"
