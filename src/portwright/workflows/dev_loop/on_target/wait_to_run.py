"""Hold a Python at the end of its start-up, until the build that it is to test is installed.

A .pth file calls `wait`. Only the first Python of a command finds the variable, and waits.
"""

import os
import sys

_VARIABLE = "PORTWRIGHT_WAIT_TO_RUN"


def _import_pytest() -> None:
    """Import pytest and its own plugins. It must be left to import all others itself."""
    from importlib import import_module

    try:
        for name in import_module("_pytest.config").default_plugins:
            import_module(f"_pytest.{name}")
        for name in ("pytest", "pdb", "faulthandler"):
            import_module(name)
    except Exception:  # the command's own import reports it
        return


def wait() -> None:
    """List the modules that are loaded, and wait for a byte from the pipe."""
    folder = os.environ.pop(_VARIABLE, None)
    if not folder:
        return
    if os.path.exists(os.path.join(folder, "uses-pytest")):
        _import_pytest()
    with open(os.path.join(folder, "modules"), "wb") as report:
        report.write(" ".join(sys.modules).encode())
    pipe = os.open(os.path.join(folder, "pipe"), os.O_RDONLY)
    if not os.read(pipe, 1):
        os._exit(1)
    os.close(pipe)
    # Files may have come and gone since the import system listed their folders.
    for finder in sys.path_importer_cache.values():
        if finder and hasattr(finder, "invalidate_caches"):
            finder.invalidate_caches()
