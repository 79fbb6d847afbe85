"""Build for Windows and ARM on Linux, and say why native code fails to install or load.

The names in `__all__` are the public API. Every module of the package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from portwright.model.events import Event, Output, Step, Transfer
    from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped, Trial
    from portwright.workflows.advising import explain_install
    from portwright.workflows.auditing import audit_files
    from portwright.workflows.building import build_wheels, plan_builds
    from portwright.workflows.caching import clear_cache, list_cache, prune_cache
    from portwright.workflows.checking import check_source
    from portwright.workflows.diagnosing import diagnose_load
    from portwright.workflows.explaining import explain_code
    from portwright.workflows.exporting import export_toolchain
    from portwright.workflows.guarding import guard_wheel
    from portwright.workflows.installing import install_packages
    from portwright.workflows.options import Access
    from portwright.workflows.publishing import publish_site
    from portwright.workflows.repairing import repair_wheel
    from portwright.workflows.running import Streams, run_command, verify_wheel
    from portwright.workflows.starting import start_project
    from portwright.workflows.stubbing import make_stubs
    from portwright.workflows.supporting import support_grid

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
    "Access": "options",
    "Streams": "running",
    "audit_files": "auditing",
    "build_wheels": "building",
    "check_source": "checking",
    "clear_cache": "caching",
    "diagnose_load": "diagnosing",
    "explain_code": "explaining",
    "explain_install": "advising",
    "export_toolchain": "exporting",
    "guard_wheel": "guarding",
    "make_stubs": "stubbing",
    "install_packages": "installing",
    "list_cache": "caching",
    "plan_builds": "building",
    "prune_cache": "caching",
    "publish_site": "publishing",
    "start_project": "starting",
    "repair_wheel": "repairing",
    "run_command": "running",
    "support_grid": "supporting",
    "verify_wheel": "running",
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
