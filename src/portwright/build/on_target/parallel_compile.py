"""Have setuptools run several compilers at once on Linux, where nothing of the project's can mind."""

import copy
import os
from importlib import import_module
from typing import Any

import workarounds
from precompile import NAME

_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
_OF_TOOLS = ("distutils.", "setuptools.", "Cython.")


def _is_unchanged(instance: Any, *methods: str) -> bool:
    """Return whether a project has left these methods alone. Its own may not bear threads."""
    found = (getattr(instance, name) for name in methods if hasattr(instance, name))
    return all(
        str(getattr(method, "__module__", "")).startswith((*_OF_TOOLS, __name__))
        for method in found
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
        # One may link another.
        and not any(each.extra_objects or each.library_dirs for each in extensions)
        and not any(names.intersection(each.libraries) for each in extensions)
    )


def install() -> None:
    """Patch setuptools' compiler and build_ext, which must have been imported."""
    from concurrent.futures import ThreadPoolExecutor, wait  # slow, and not needed under Wine

    try:
        compiler = import_module("distutils.ccompiler").CCompiler
        build_ext = import_module("distutils.command.build_ext").build_ext
    except (ImportError, AttributeError) as error:
        raise workarounds.MismatchError(f"setuptools has moved its classes ({error})") from error
    one_by_one, build_extensions = compiler.compile, build_ext.build_extensions
    workarounds.require("_compile" in one_by_one.__code__.co_names, "compile calls no _compile")
    cpus = len(os.sched_getaffinity(0))
    threads = ThreadPoolExecutor(cpus)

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
        futures = [threads.submit(self._compile, *call) for call in calls]
        try:
            for future in futures:
                future.result()
        finally:
            wait([future for future in futures if not future.cancel()])
        return objects

    def build_together(self: Any) -> Any:
        if not self.parallel and len(self.extensions) > 1 and _are_independent(self):
            self.parallel = cpus
        return build_extensions(self)

    compiler.compile = compile_
    build_ext.build_extensions = build_together
