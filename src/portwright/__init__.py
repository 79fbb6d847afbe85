"""Cross-compile for Windows and ARM on Linux, and diagnose install and load failures.

The names in `__all__` are the public API. Every module of the package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from portwright.host.process import Sink
    from portwright.model.events import Event, Output, Progress, Step, Transfer
    from portwright.model.findings import (
        Artifact,
        Effect,
        Failure,
        Finding,
        Report,
        Severity,
        Skipped,
        Trial,
    )
    from portwright.workflows.audit import audit_files
    from portwright.workflows.build import build_wheels
    from portwright.workflows.cache import clear_cache, list_cache, prune_cache
    from portwright.workflows.check import check_source
    from portwright.workflows.dev import watch_project
    from portwright.workflows.doctor import diagnose_load
    from portwright.workflows.env import export_toolchain
    from portwright.workflows.explain import explain_code
    from portwright.workflows.guard import guard_wheel
    from portwright.workflows.init import start_project
    from portwright.workflows.install import install_packages
    from portwright.workflows.plan import plan_builds
    from portwright.workflows.publish import publish_site
    from portwright.workflows.repair import repair_wheel
    from portwright.workflows.run import run_command
    from portwright.workflows.shared.context import Access, StrPath
    from portwright.workflows.shared.target_session import Streams
    from portwright.workflows.shell import open_shell
    from portwright.workflows.stub import make_stubs
    from portwright.workflows.support import support_grid
    from portwright.workflows.symbols import read_symbols
    from portwright.workflows.test import verify_wheel
    from portwright.workflows.why import explain_install

    __version__: str

__all__ = [
    "Access",
    "Artifact",
    "Effect",
    "Event",
    "Failure",
    "Finding",
    "Output",
    "Progress",
    "Report",
    "Severity",
    "Sink",
    "Skipped",
    "Step",
    "StrPath",
    "Streams",
    "Transfer",
    "Trial",
    "audit_files",
    "build_wheels",
    "check_source",
    "clear_cache",
    "diagnose_load",
    "explain_code",
    "explain_install",
    "export_toolchain",
    "guard_wheel",
    "install_packages",
    "list_cache",
    "make_stubs",
    "open_shell",
    "plan_builds",
    "prune_cache",
    "publish_site",
    "read_symbols",
    "repair_wheel",
    "run_command",
    "start_project",
    "support_grid",
    "verify_wheel",
    "watch_project",
]

_EXPORTS = {
    "portwright.host.process": ["Sink"],
    "portwright.model.events": ["Event", "Output", "Progress", "Step", "Transfer"],
    "portwright.model.findings": [
        "Artifact",
        "Effect",
        "Failure",
        "Finding",
        "Report",
        "Severity",
        "Skipped",
        "Trial",
    ],
    "portwright.workflows.audit": ["audit_files"],
    "portwright.workflows.build": ["build_wheels"],
    "portwright.workflows.cache": ["clear_cache", "list_cache", "prune_cache"],
    "portwright.workflows.check": ["check_source"],
    "portwright.workflows.dev": ["watch_project"],
    "portwright.workflows.doctor": ["diagnose_load"],
    "portwright.workflows.env": ["export_toolchain"],
    "portwright.workflows.explain": ["explain_code"],
    "portwright.workflows.guard": ["guard_wheel"],
    "portwright.workflows.init": ["start_project"],
    "portwright.workflows.install": ["install_packages"],
    "portwright.workflows.plan": ["plan_builds"],
    "portwright.workflows.publish": ["publish_site"],
    "portwright.workflows.repair": ["repair_wheel"],
    "portwright.workflows.run": ["run_command"],
    "portwright.workflows.shared.context": ["Access", "StrPath"],
    "portwright.workflows.shared.target_session": ["Streams"],
    "portwright.workflows.shell": ["open_shell"],
    "portwright.workflows.stub": ["make_stubs"],
    "portwright.workflows.support": ["support_grid"],
    "portwright.workflows.symbols": ["read_symbols"],
    "portwright.workflows.test": ["verify_wheel"],
    "portwright.workflows.why": ["explain_install"],
}


def _read_version() -> str:
    """Return the installed version. A source tree that is not installed has no metadata."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("portwright")
    except PackageNotFoundError:
        return "0+unknown"


# A type checker that saw __getattr__ would accept any attribute, misspelt ones included.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import a public name on first use, so that `import portwright` stays fast."""
        if name == "__version__":
            return _read_version()
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})
