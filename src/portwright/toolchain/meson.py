"""Fetching Meson, for source libraries. A Python project brings its own."""

from __future__ import annotations

import sys
from pathlib import Path

from portwright.host.context import Context
from portwright.toolchain.pins import entry_name, unpack_pinned_wheels
from portwright.toolchain.wrappers.script_file import write_script

# Meson starts itself again by the path of its script, so that must be a Python script.
_MAIN = "import sys\nfrom mesonbuild.mesonmain import main\nsys.exit(main())\n"


def fetch_meson(context: Context) -> Path:
    """Download Meson, and return the folder that has `meson`."""

    def fill(folder: Path) -> None:
        context.step("Fetching Meson")
        unpack_pinned_wheels(context, "meson", folder, "mesonbuild/")
        (folder / "meson.py").write_text(_MAIN, encoding="utf-8")
        body = 'exec "$python" "$(dirname "$0")/meson.py" "$@"\n'
        write_script(folder / "meson", body, {"python": sys.executable})

    return context.cache.ensure("tools", entry_name("meson", sys.executable), fill)
