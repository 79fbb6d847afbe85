"""Which CPython a target gets: a pinned one, or a newer one from conda-forge."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.index.conda import CHANNEL, channel_url, solve_files
from portwright.model.findings import Failure, Finding
from portwright.model.target import PYTHONS, Target
from portwright.model.wording import join_words
from portwright.pythons.supplied import find_supplied
from portwright.toolchain.pins import is_pinned, pinned

UNUSED_PACKAGES = re.compile(
    r"_openmp_mutex|libgomp|libxml2|python_abi|tzdata|vc|vcomp14|ca-certificates|libgcc-ng"
    r"|ld_impl_.*"
)
"""What a solution has, but Portwright has no use for."""
_FIRST_WITH_ABI_IN_BUILD = 13


def _is_newer_than_pins(target: Target) -> bool:
    others = (Target(target.platform, python) for python in PYTHONS if python >= target.python)
    return not any(is_pinned(other.cpython_pin_name) for other in others)


def can_run(target: Target) -> bool:
    """Return whether there is a pinned CPython for the target, or conda-forge may have one."""
    return is_pinned(target.cpython_pin_name) or _is_newer_than_pins(target)


def cpython_specs(target: Target) -> list[str]:
    """Return the conda specs of a target's CPython."""
    python = target.python
    build = python.abi if python.minor >= _FIRST_WITH_ABI_IN_BUILD else "cpython"
    # Other wheels count on the system's C++ runtime, which a sysroot lacks.
    runtime = ["libstdcxx"] if target.platform_info.system == "Linux" else []
    return [f"python {python.version}.* *_{build}", *runtime]


def _no_cpython(target: Target, message: str, excerpt: str | None = None) -> Failure:
    others = [str(p) for p in PYTHONS if is_pinned(Target(target.platform, p).cpython_pin_name)]
    hint = f"Pass --python with {join_words(others, 'or')}"
    hint += ", or supply one with --windows-python." if target.is_windows else "."
    # Such a wheel can be built without its own CPython, and only not run.
    code = "no-emulator" if target.is_windows and target.spec.is_cross else "unknown-python"
    return Failure(code, message, hint, excerpt=excerpt)


def _solution_path(context: Context, target: Target) -> Path:
    name = f"cpython-{target.cpython_pin_name}-{digest(channel_url(context))}"
    return context.cache.path("conda", name)


def _solve(context: Context, target: Target) -> dict[str, str]:
    """Ask conda-forge once. The answer then stands for a pin, until the cache is cleared."""
    recorded = _solution_path(context, target)
    with suppress(OSError, ValueError):
        return dict(json.loads(recorded.read_bytes()))
    context.step(f"Looking for CPython {target.python} on {CHANNEL}")
    solved = solve_files(context, cpython_specs(target), target.spec)
    if isinstance(solved, str):
        message = f"{CHANNEL}, or your mirror of it, has no CPython {target.python} that can be "
        raise _no_cpython(target, f"{message}installed for {target.spec.name}.", solved)
    files = {f.path: f.sha256 for f in solved if not UNUSED_PACKAGES.fullmatch(f.name)}
    context.cache.write("conda", recorded.name, json.dumps(files).encode())
    return files


def cpython_packages(context: Context, target: Target) -> Mapping[str, str]:
    """Return the conda packages of a target's CPython, each with its SHA-256."""
    if is_pinned(target.cpython_pin_name):
        return pinned(target.cpython_pin_name)
    if not can_run(target):
        message = f"Portwright has no CPython {target.python} for {target.platform}."
        raise _no_cpython(target, message)
    return _solve(context, target)


def unpinned_notes(context: Context, target: Target) -> Iterator[Finding]:
    """Say where a build's CPython came from if it is not pinned, so that its record has that."""
    for each in dict.fromkeys((target.with_glibc, target.build_target)):
        if each.is_windows and (supplied := find_supplied(context, each)):
            message = f"CPython {each.python} for {each.platform} is your own {supplied.name}."
            yield Finding("unpinned-python", "note", message, "It is named in windows-pythons.")
        elif not is_pinned(each.cpython_pin_name) and _solution_path(context, each).exists():
            files = _solve(context, each)
            python = next(name for name in files if re.match(r"[\w-]+/python-\d", name))
            yield Finding(
                "unpinned-python",
                "note",
                f"CPython {each.python} is newer than Portwright's pins. It came from "
                f"{CHANNEL}'s {python}, with SHA-256 {files[python]}.",
                "This machine keeps to that until `portwright cache clear conda`.",
            )


def full_version(target: Target) -> str:
    """Return the pinned version, such as 3.12.14, of the CPython that runs or builds for a target.

    One that is not pinned is taken to be the first of its series.
    """
    groups = filter(is_pinned, (target.cpython_pin_name, target.build_target.cpython_pin_name))
    matches = (re.match(r"[\w-]+/python-([\d.]+)-", name) for g in groups for name in pinned(g))
    return next((match[1] for match in matches if match), f"{target.python.version}.0")
