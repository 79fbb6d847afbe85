"""Make each Python of a test command import the installed wheel, and record its other imports.

A .pth file calls `start`. Without it, the current folder, a conftest.py or pytest's `pythonpath`
could put the source before site-packages.
"""

from __future__ import annotations

import atexit
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from os import mkdir  # before a test can replace it

_SITE = os.path.dirname(__file__)


class InstalledFirst:
    """An import finder that looks for the wheel's packages only in site-packages."""

    def __init__(self, names: list[str], marker: str) -> None:
        self._names = names
        self._marker = marker

    def _note_use(self) -> None:
        try:  # noqa: SIM105 - every Python would have to import contextlib
            mkdir(self._marker)
        except OSError:
            pass

    def note_other_use(self) -> None:
        """Note an import that another finder, such as pytest's, saw to."""
        if any(name in sys.modules for name in self._names):
            self._note_use()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        self._note_use()
        return PathFinder.find_spec(name, [os.path.join(_SITE, *name.split(".")[:-1])])


def note_imports(report: str) -> None:
    """Append the name and file of each module that came from outside the environment."""
    own = tuple(os.path.normcase(prefix) + os.sep for prefix in (sys.prefix, sys.base_prefix))
    lines = []
    for name, module in list(sys.modules.items()):
        # A lazy module would be loaded by any ordinary attribute access.
        is_module = issubclass(type(module), type(sys))
        file = is_module and object.__getattribute__(module, "__dict__").get("__file__")
        if isinstance(file, str) and not os.path.normcase(file).startswith(own):
            lines.append(f"{name}\t{file}\n")
    with open(report, "ab") as stream:
        stream.write("".join(lines).encode("utf-8", "replace"))


def start(names: list[str], report: str, marker: str) -> None:
    """Install the finder for the packages `names`, and write to the file `report` at exit.

    The folder `marker` is made if one of them is imported.
    """
    finder = InstalledFirst(names, marker)
    sys.meta_path.insert(0, finder)
    atexit.register(finder.note_other_use)
    atexit.register(note_imports, report)
    with open(report, "ab") as stream:  # even a Python that never exits normally has run
        stream.write(b"\n")
