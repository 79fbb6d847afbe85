"""Making the Python that runs a build describe itself as the target's, as crossenv does."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from portwright.model.target import Target
from portwright.model.wording import dotted
from portwright.pythons.venv import VirtualEnv

_SCRIPT = Path(__file__).parent / "on_target/crossenv.py"
_MODULE = "_portwright_crossenv"


def make_crossenv(
    venv: VirtualEnv, target: Target, platform: str, config_vars: Mapping[str, object]
) -> None:
    """Patch the venv's Python to report `platform`, `config_vars` and the target's machine."""
    info = target.platform_info
    facts = {
        "machine": info.markers["platform_machine"],
        "system": target.spec.system_name,
        "release": info.markers["platform_release"] if target.is_macos else "",
        "version": dotted(info.version or ()),
        "libc": info.libc,
        "platform": platform,
        "variables": config_vars,
    }
    venv.builds_for = target
    if target.is_macos:
        darwin = _SCRIPT.with_name("darwin.py").read_text(encoding="utf-8")
        venv.add_files({"_portwright_darwin.py": darwin})
    venv.add_files(
        {
            f"{_MODULE}.py": _SCRIPT.read_text(encoding="utf-8"),
            f"{_MODULE}.json": json.dumps(facts),
            f"{_MODULE}.pth": f"import {_MODULE}\n",
        }
    )
