"""Fetching CMake and Ninja."""

from __future__ import annotations

import shutil
from pathlib import Path

from portwright.host.context import Context
from portwright.toolchain.pins import entry_name, unpack_pinned_wheels


def fetch_cmake(context: Context, platform: str) -> Path:
    """Download CMake and Ninja for win_amd64 or linux_x86_64. Return the folder with bin/."""
    group = f"cmake-{platform}"
    suffix = ".exe" if platform.startswith("win") else ""

    def fill(folder: Path) -> None:
        context.step("Fetching CMake and Ninja")
        unpacked = folder.with_name("unpacked")
        unpack_pinned_wheels(context, group, unpacked)
        (folder / "cmake").mkdir()
        for part in ("bin", "share"):
            shutil.move(unpacked / "cmake/data" / part, folder / "cmake" / part)
        shutil.move(next(unpacked.glob(f"*.data/scripts/ninja{suffix}")), folder / "cmake/bin")
        (folder / "cmake/bin/cmake-gui.exe").unlink(missing_ok=True)
        for program in (folder / "cmake/bin").iterdir():
            program.chmod(0o755)

    return context.cache.ensure("tools", entry_name(group, "cmake"), fill) / "cmake"
