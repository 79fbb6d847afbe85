"""Tell the compile server which calls of cl are coming, since setuptools makes one at a time."""

import copy
import json
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import workarounds

NAME = "precompile"
PROGRAM = r"C:\tools\portwright-precompile.exe"
_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
Calls = list[list[str]]


class _Forecast:
    """Predicts setuptools' calls of cl, and sends them to the compile server."""

    def __init__(self, compile_: Callable[..., Any]) -> None:
        self.compile = compile_
        self.later: Calls = []
        """The calls for the extensions that follow the one being built."""
        self.told: Calls = []

    def calls(self, compiler: Any, sources: Any, *args: Any, **options: Any) -> Calls:
        """Return the commands that setuptools would run, by a dry run on a copy of its compiler."""
        if not compiler.initialized:
            compiler.initialize()
        dry_run = copy.copy(compiler)
        found = []
        dry_run.spawn = dry_run.call = lambda command, **_: found.append(
            list(map(str, command[1:]))
        )
        if all(str(source).endswith(_SUFFIXES) for source in sources):
            self.compile(dry_run, sources, *copy.deepcopy(args), **copy.deepcopy(options))
        return found

    def guess(self, command: Any, extensions: list[Any]) -> None:
        """Predict the calls for extensions whose build has not started."""
        self.later = [
            call
            for each in extensions
            for call in self.calls(
                command.compiler,
                sorted(each.sources),
                output_dir=command.build_temp,
                macros=[*each.define_macros, *((name,) for name in each.undef_macros)],
                include_dirs=each.include_dirs,
                debug=command.debug,
                extra_postargs=each.extra_compile_args or [],
            )
        ]

    def tell(self, calls: Calls) -> None:
        """Send these calls to the server, unless it has them already."""
        if all(call in self.told for call in calls):
            return
        # Once a guess is wrong, the project changes each extension just before it is built.
        expected = calls if self.told else calls + self.later
        if len(expected) > 1:
            self.told = expected
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", delete=False) as file:
                json.dump(expected, file)
            workarounds.USED[NAME] += len(expected)
            subprocess.call([PROGRAM, file.name])


def install() -> None:
    """Patch setuptools' compiler, which must have been imported."""
    try:
        msvc = import_module("distutils._msvccompiler").MSVCCompiler
        build_ext = import_module("distutils.command.build_ext").build_ext
    except (ImportError, AttributeError) as error:
        raise workarounds.MismatchError(f"setuptools has moved its classes ({error})") from error
    # Otherwise the dry run in `calls` would really compile.
    called = set(msvc.compile.__code__.co_names)
    workarounds.require(called & {"spawn", "call"}, "setuptools starts cl in another way")
    workarounds.require(hasattr(build_ext, "build_extension"), "build_ext has no build_extension")
    forecast = _Forecast(msvc.compile)
    build_extension = build_ext.build_extension

    def compile_(self: Any, sources: Any, *args: Any, **options: Any) -> Any:
        with suppress(Exception):  # the real call reports it
            forecast.tell(forecast.calls(self, sources, *args, **options))
        return forecast.compile(self, sources, *args, **options)

    def build_first(self: Any, extension: Any) -> Any:
        if not forecast.told and isinstance(self.compiler, msvc):
            with suppress(Exception):
                forecast.guess(self, self.extensions[self.extensions.index(extension) + 1 :])
        return build_extension(self, extension)

    msvc.compile = compile_
    build_ext.build_extension = build_first
