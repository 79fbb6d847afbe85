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


def take_counts(file: Path | None) -> list[str]:
    """Return the counts of each run of pytest since the last call, as in "2 passed, 1 failed".

    They are blank for a run that never ended. Runs that another run's tests started are left out.
    """
    if not file or not file.exists():
        return []
    notes = [line.partition(" ")[::2] for line in file.read_text(encoding="utf-8").splitlines()]
    file.unlink()
    last_note = {name: position for position, (name, _) in enumerate(notes)}
    counts = []
    position = 0
    while position < len(notes):
        position = last_note[notes[position][0]]
        counts.append(notes[position][1])
        position += 1
    return counts
