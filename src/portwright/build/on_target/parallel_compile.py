"""Have setuptools run several compilers at once on Linux, where the project can't mind."""

import copy
import os
import re
import threading
from importlib import import_module
from typing import Any

import workarounds
from precompile import NAME

_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
_OF_TOOLS = ("distutils.", "setuptools.", "Cython.")


def _is_unchanged(instance: Any, *methods: str) -> bool:
    """Return whether a project has left these methods alone. Its own may not bear threads."""
    found = [getattr(instance, name) for name in methods if hasattr(instance, name)]
    # A wrapper may have taken the module's name from what it wraps, but not its globals.
    modules = (getattr(method, "__globals__", {}).get("__name__", "") for method in found)
    return all(module.startswith((*_OF_TOOLS, __name__)) for module in modules)


def _may_need_another(extension: Any) -> bool:
    """Return whether an extension names a file or folder that an earlier one may fill."""
    arguments = " ".join(map(str, extension.extra_link_args))
    return bool(
        extension.extra_objects
        or extension.library_dirs
        or re.search(r"/|-[lL]|\.(so|dylib|a)\b", arguments)
        or not all(map(os.path.exists, extension.depends))
    )


def _are_independent(command: Any) -> bool:
    """Return whether a build_ext's extensions can be built in any order."""
    extensions = command.extensions
    sources = [os.path.splitext(source) for each in extensions for source in each.sources]  # noqa: PTH122
    names = {each.name.rpartition(".")[2].removeprefix("lib") for each in extensions}
    return (
        _is_unchanged(command, "build_extension", "build_extensions", "swig_sources")
        and _is_unchanged(command.compiler, "compile", "_compile", "link", "spawn", "call")
        and all(suffix in _SUFFIXES for _, suffix in sources)
        and len({os.path.normpath(stem) for stem, _ in sources}) == len(sources)
        and all(type(each).__name__ != "Library" for each in extensions)
        and not any(map(_may_need_another, extensions))
        and not any(names.intersection(each.libraries) for each in extensions)
    )


def install() -> None:
    """Patch setuptools' compiler and build_ext, which must have been imported."""
    from concurrent.futures import ThreadPoolExecutor  # slow, and not needed under Wine

    try:
        compiler = import_module("distutils.ccompiler").CCompiler
        build_ext = import_module("distutils.command.build_ext").build_ext
    except (ImportError, AttributeError) as error:
        raise workarounds.MismatchError(f"setuptools has moved its classes ({error})") from error
    one_by_one, build_extensions = compiler.compile, build_ext.build_extensions
    workarounds.require("_compile" in one_by_one.__code__.co_names, "compile calls no _compile")
    cpus = len(os.sched_getaffinity(0))
    if (limit := os.environ.get("MAX_JOBS", "")).isdecimal():
        cpus = max(1, min(cpus, int(limit)))
    slots = threading.Semaphore(cpus)

    def compile_one(self: Any, call: tuple[Any, ...]) -> None:
        with slots:
            self._compile(*call)

    def compile_(self: Any, *args: Any, **options: Any) -> Any:
        if not _is_unchanged(self, "_compile", "spawn", "call"):
            return one_by_one(self, *args, **options)
        calls: list[tuple[Any, ...]] = []
        dry_run = copy.copy(self)
        dry_run._compile = lambda *call: calls.append(call)
        objects = one_by_one(dry_run, *args, **options)
        if len({call[0] for call in calls}) < len(calls):  # two sources have one object
            return one_by_one(self, *args, **options)
        workarounds.USED[NAME] += len(calls)
        threads = ThreadPoolExecutor(cpus)  # not kept, since the project may fork
        try:
            for future in [threads.submit(compile_one, self, call) for call in calls]:
                future.result()
        finally:
            threads.shutdown(cancel_futures=True)
        return objects

    def build_together(self: Any) -> Any:
        if not self.parallel and len(self.extensions) > 1 and _are_independent(self):
            self.parallel = cpus
        return build_extensions(self)

    compiler.compile = compile_
    build_ext.build_extensions = build_together
