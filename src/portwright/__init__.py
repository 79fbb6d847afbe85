"""Build for Windows and ARM on Linux, and say why native code fails to install or load.

The names in `__all__` are the public API. Every module of the package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from portwright.model.events import Event, Output, Step, Transfer
    from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped, Trial
    from portwright.workflows.audit import audit_files
    from portwright.workflows.build import build_wheels
    from portwright.workflows.cache import clear_cache, list_cache, prune_cache
    from portwright.workflows.check import check_source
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
    from portwright.workflows.steps.access import Access
    from portwright.workflows.steps.target_session import Streams
    from portwright.workflows.stub import make_stubs
    from portwright.workflows.support import support_grid
    from portwright.workflows.test import verify_wheel
    from portwright.workflows.why import explain_install

__all__ = [
    "Access",
    "Artifact",
    "Event",
    "Failure",
    "Finding",
    "Output",
    "Report",
    "Skipped",
    "Step",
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
    "plan_builds",
    "prune_cache",
    "publish_site",
    "repair_wheel",
    "run_command",
    "start_project",
    "support_grid",
    "verify_wheel",
]

_WORKFLOWS = {
    "Access": "steps.access",
    "Streams": "steps.target_session",
    "audit_files": "audit",
    "build_wheels": "build",
    "check_source": "check",
    "clear_cache": "cache",
    "diagnose_load": "doctor",
    "explain_code": "explain",
    "explain_install": "why",
    "export_toolchain": "env",
    "guard_wheel": "guard",
    "install_packages": "install",
    "list_cache": "cache",
    "make_stubs": "stub",
    "plan_builds": "plan",
    "prune_cache": "cache",
    "publish_site": "publish",
    "repair_wheel": "repair",
    "run_command": "run",
    "start_project": "init",
    "support_grid": "support",
    "verify_wheel": "test",
}

_MODULES = {
    **dict.fromkeys(("Event", "Output", "Step", "Transfer"), "model.events"),
    **dict.fromkeys(
        ("Artifact", "Failure", "Finding", "Report", "Skipped", "Trial"), "model.findings"
    ),
    **{name: f"workflows.{module}" for name, module in _WORKFLOWS.items()},
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Load a module on first use, so that `--help` is quick."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
