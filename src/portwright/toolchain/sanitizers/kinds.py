"""Which sanitizers a job asks for, by its settings or its CFLAGS, and where each one works."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from portwright.model.findings import Failure
from portwright.model.platform_table import PlatformSpec
from portwright.model.settings import Settings
from portwright.toolchain.args.instrumenting import kinds_of, options_needing_a_runtime
from portwright.toolchain.pins import is_pinned

KINDS = ("undefined", "address", "coverage")
_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CL", "_CL_")
ASAN_LIBRARY = "*clang_rt.asan*"


def kind_of_name(name: str) -> str:
    """Return the kind of a value of `sanitize`, which may also be one check of `undefined`."""
    return next(iter(kinds_of(f"-fsanitize={name}")), name)


def instrumented_for(settings: Settings) -> frozenset[str]:
    """Return the kinds that the `sanitize` setting comes to."""
    return frozenset(map(kind_of_name, settings.sanitize))


def _options_in_variables(environment: Mapping[str, str]) -> dict[str, list[str]]:
    variables = {**os.environ, **environment}
    found = {n: options_needing_a_runtime(variables.get(n, "").split()) for n in _FLAG_VARIABLES}
    return {name: options for name, options in found.items() if options}


def without_instrumenting_options(environment: Mapping[str, str]) -> dict[str, str]:
    """Return an `environment` setting under which CFLAGS and the like ask for no sanitizer."""
    variables = {**os.environ, **environment}
    cleaned = dict(environment)
    for name, options in _options_in_variables(environment).items():
        pattern = rf"(?<!\S)({'|'.join(map(re.escape, options))})(?!\S)"
        cleaned[name] = re.sub(pattern, "", variables[name]).strip()
    return cleaned


def _require_supported(name: str, asked_as: str, settings: Settings, spec: PlatformSpec) -> None:
    kind = kind_of_name(name)
    if kind not in KINDS:
        raise Failure(
            "no-sanitizer",
            f"{asked_as} asks for the sanitizer {name!r}, which Portwright can't build with.",
            f"It has {', '.join(KINDS)}, and the single checks of undefined, such as shift.",
        )
    if spec.binary_format == "Mach-O":
        where, hint = "for macOS", "Use it on a target whose tests can run here."
    elif kind == "undefined":
        return
    elif settings.abi == "msvc" and spec.binary_format == "PE":
        where, hint = "with MSVC's ABI", "Use --abi mingw for it, or --sanitize undefined."
    elif not is_pinned(f"compiler-rt-{spec.name}"):
        where, hint = f"for {spec.name}", "Use it on another target. --sanitize undefined works."
    else:
        return
    message = f"{asked_as} can't be used {where}: Portwright has no runtime for it there."
    raise Failure("no-sanitizer", message, hint)


def with_instrumentation(settings: Settings, spec: PlatformSpec) -> Settings:
    """Move the sanitizers that CFLAGS and the like ask for into `sanitize`.

    Raise Failure if one of them, or of the setting's own, doesn't work on the platform.
    """
    asked = {name: f"--sanitize {name}" for name in settings.sanitize}
    for variable, options in _options_in_variables(settings.environment).items():
        for option in options:
            is_sanitizer = "fsanitize=" in option
            for name in option.partition("=")[2].split(",") if is_sanitizer else ["coverage"]:
                if kinds_of(f"-fsanitize={name}"):
                    asked.setdefault(name, f"{option} in {variable}")
    if not asked:
        return settings
    for name, asked_as in asked.items():
        _require_supported(name, asked_as, settings, spec)
    # ASan has to be in a process from its start, so a wheel can't bring it.
    external = (ASAN_LIBRARY,) if "address" in asked else ()
    return replace(
        settings,
        sanitize=tuple(asked),
        environment=without_instrumenting_options(settings.environment),
        external_dlls=tuple(dict.fromkeys((*settings.external_dlls, *external))),
    )
