"""Check that installed extension modules would load, from their tables alone.

A package may load its libraries by path, or from another package, before an extension needs them.
So a library counts as present if any distribution has a file of that name.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from portwright.diagnose.environment.frameworks import FrameworkSymbols, built_for_numpy_1
from portwright.diagnose.environment.pins import demands_on
from portwright.diagnose.environment.problems import EnvironmentProblem, InstalledSet
from portwright.diagnose.openmp import installed_clash
from portwright.diagnose.process_model import SIGN_AGAIN, ProcessModel
from portwright.formats.installed import InstalledDistribution
from portwright.loader.clean_windows import PYTHON_DLL
from portwright.loader.files import BinaryFile
from portwright.loader.findings import damaged_binary, edge_finding
from portwright.loader.graph import LoadEdge, walk
from portwright.loader.macos_findings import signature_findings
from portwright.loader.origins import origin_of
from portwright.model.findings import Finding

_NATIVE = re.compile(r"(?i)\.(pyd|dll|dylib|so[.\d]*)$")
_MODULE = re.compile(r"(?i)(?:^|/)(?!lib[^/.]*\.so)\w+\.(?:([\w-]+)\.)?(?:pyd|so)$")
_PYTHON_IN_SUFFIX = re.compile(r"(?:cpython-|cp)(3\d+t?)m?-")


class _Examiner:
    """Models one process into which any of an environment's extensions might be loaded."""

    def __init__(self, installed: InstalledSet) -> None:
        self.installed = installed
        python = installed.python
        # conda's Python searches its own Library/bin, and others search PATH for nothing.
        added = [f"{python.prefix}/Library/bin", python.prefix]
        self.process = ProcessModel(
            python.base_executable, [python.base_executable], added, machine=python.machine
        )
        self.frameworks = FrameworkSymbols(installed, self.process)

    @cached_property
    def libraries(self) -> dict[str, list[str]]:
        """By lower-case file name, the paths of all the environment's native files."""
        found = defaultdict(list)
        for each in self.installed.distributions.values():
            for path in filter(_NATIVE.search, each.files):
                found[path.rpartition("/")[2].lower()].append(os.path.normpath(each.site / path))
        return found

    def _elsewhere(self, name: str, parent: BinaryFile) -> BinaryFile | None:
        paths = self.libraries.get(name.rpartition("/")[2].lower(), ())
        folders = set(Path(parent.path).parents)
        nearest = sorted(paths, key=lambda path: -len(folders.intersection(Path(path).parents)))
        return next(filter(None, map(self.process.read, nearest)), None)

    def _supplier(self, name: str) -> str | None:
        """Take the libraries of NVIDIA's wheels on trust, as they are slow to read."""
        origin = origin_of(name)
        is_large = origin and origin.kind == "cuda" and name.lower() in self.libraries
        return "NVIDIA's wheel" if is_large else None

    def failing_edges(self, file: BinaryFile) -> Iterator[LoadEdge]:
        """Yield the libraries of an extension that are nowhere, or are too old on this system."""
        assert file.binary
        loader = replace(
            self.process.loader(file.binary), elsewhere=self._elsewhere, supplier=self._supplier
        )
        for edge in walk(file, loader):
            is_sure = not edge.off_path and edge.need.name.lower() not in self.libraries
            lacks_version = edge.missing_symbols and file.binary.format == "ELF" and is_sure
            if not (edge.delayed or edge.need.weak) and (edge.missing or lacks_version):
                yield edge

    def fault(self, each: InstalledDistribution, path: str) -> EnvironmentProblem | None:
        """Find the first reason why an extension can't be loaded."""
        file = self.process.read(str(each.site / path))
        program = self.process.read(os.path.realpath(self.process.program))
        if not file or not (file.binary or file.damage):
            return None
        again = [each.name] if each.is_from_index else []
        if not file.binary:
            return EnvironmentProblem(damaged_binary(file, "Reinstall it."), reinstall=again)
        own = program.binary if program and program.binary else file.binary
        if (file.binary.format, file.binary.machine) != (own.format, own.machine):
            return EnvironmentProblem(self.process.faults(file.path)[0], reinstall=again)
        for refusal in signature_findings([file], SIGN_AGAIN):
            if refusal.severity == "error":
                return EnvironmentProblem(refusal, reinstall=again)
        if problem := self.frameworks.mismatch(each, file):
            return problem
        for edge in self.failing_edges(file):
            if finding := edge_finding(edge, on_this_machine=True):
                if PYTHON_DLL.fullmatch(edge.need.name):
                    return EnvironmentProblem(
                        replace(finding, code="wrong-python"), reinstall=again
                    )
                return EnvironmentProblem(finding)
        return None


def _for_this_python(installed: InstalledSet, suffix: str | None) -> bool:
    version = _PYTHON_IN_SUFFIX.match(suffix or "")
    return not version or version[1] == installed.python.short_version.replace(".", "")


def _wrong_python(
    installed: InstalledSet, each: InstalledDistribution, path: str
) -> EnvironmentProblem:
    message = f"{each} was installed for another Python: {installed.python} does not import {path}."
    finding = Finding("wrong-python", "error", message, "Reinstall it.", str(each.site / path))
    return EnvironmentProblem(finding, reinstall=[each.name] if each.is_from_index else [])


def _numpy_problem(
    installed: InstalledSet, each: InstalledDistribution, modules: Sequence[str]
) -> EnvironmentProblem | None:
    numpy = installed.distributions.get("numpy")
    if not numpy or numpy.version.major < 2 or each is numpy:
        return None
    demands = demands_on(installed, "numpy")
    old = (path for path in modules if each.name in demands and built_for_numpy_1(each.site / path))
    path = next(old, None)
    if not path:
        return None
    message = f"{each} was built against NumPy 1, and can't run with NumPy {numpy.version}."
    hint = f'Upgrade {each.name}, or go back with `pip install "numpy<2"`.'
    finding = Finding("numpy-abi", "error", message, hint, str(each.site / path))
    return EnvironmentProblem(finding, upgrade=[each.name])


def _distribution_problems(examiner: _Examiner, name: str) -> Iterator[EnvironmentProblem]:
    installed = examiner.installed
    each = installed.distributions[name]
    native = sorted(path for path in installed.code[name] if _NATIVE.search(path))
    suffixes = {path: match[1] for path in native if (match := _MODULE.search(path))}
    modules = [path for path in suffixes if _for_this_python(installed, suffixes[path])]
    if suffixes and not modules and "none-any" not in each.read("WHEEL"):
        yield _wrong_python(installed, each, next(iter(suffixes)))
    if problem := _numpy_problem(installed, each, modules):
        yield problem
    faults = {path: examiner.fault(each, path) for path in modules}
    problems = {problem.finding.code: problem for problem in reversed(faults.values()) if problem}
    for problem in problems.values():
        finding = replace(problem.finding, message=f"In {each}, {problem.finding.message}")
        if all(faults.values()):
            yield replace(problem, finding=finding)
        elif finding.code == "framework-mismatch":
            yield replace(problem, finding=replace(finding, severity="warning"))
        elif finding.code not in ("wrong-architecture", "wrong-python"):
            # Many packages ship modules for hardware or libraries that few of their users have.
            message = (
                f"{finding.message} Its other modules are not affected, so it may be optional."
            )
            yield EnvironmentProblem(replace(finding, severity="note", message=message))


def extension_problems(installed: InstalledSet) -> Iterator[EnvironmentProblem]:
    """Report the distributions whose extensions can't load, and runtimes that clash."""
    examiner = _Examiner(installed)
    for name in installed.distributions:
        yield from _distribution_problems(examiner, name)
    paths = (path for listed in examiner.libraries.values() for path in listed)
    if clash := installed_clash(examiner.process, paths):
        yield EnvironmentProblem(clash)
