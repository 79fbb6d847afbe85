"""Watch the sanitizers during a test. They report to files, which no test runner captures."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from portwright.formats.build_id import read_build_id
from portwright.formats.native import map_file
from portwright.formats.wheel import Wheel
from portwright.host.context import Context
from portwright.host.folders import remove_tree
from portwright.host.process import capture
from portwright.model.findings import Finding
from portwright.model.settings import Settings
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import Runner, inherited_variables
from portwright.toolchain.llvm import fetch_llvm_readers
from portwright.toolchain.sanitizers.binaries import is_binary, kinds_in
from portwright.toolchain.sanitizers.flags import LOG_VARIABLE
from portwright.toolchain.sanitizers.kinds import ASAN_LIBRARY
from portwright.verify.evidence import Evidence
from portwright.verify.sanitizers.asan_python import load_asan_first
from portwright.verify.sanitizers.coverage import report_coverage
from portwright.verify.sanitizers.reports import SourceLine, memory_error, undefined_behaviour
from portwright.verify.sanitizers.sources import SourceFiles

MAX_FINDINGS = 30
_ASAN_OPTIONS = (
    "detect_leaks=0",  # CPython frees little at its exit
    "verify_asan_link_order=0",  # asan_start.c comes first
    "allocator_may_return_null=1",  # tests ask for too much memory, and expect MemoryError
    "detect_odr_violation=0",  # two extensions may have a copy of one source
    "alloc_dealloc_mismatch=0",  # each binary has its own libstdc++
    "symbolize=0",  # the target has no symbolizer
    # A crash is reported as in any other build.
    *(f"handle_{signal}=0" for signal in ("segv", "sigbus", "sigfpe")),
)


def _instrumented(files: Iterable[Path]) -> dict[Path, frozenset[str]]:
    found = {}
    for file in filter(Path.is_file, files):
        if file.match(ASAN_LIBRARY):  # an archive of programs has the runtime itself
            continue
        with file.open("rb") as stream:
            if is_binary(stream.read(4)) and (kinds := kinds_in(stream.read())):
                found[file] = kinds
    return found


@dataclass(frozen=True)
class SanitizerWatch:
    """The reports and counts of some instrumented binaries, on one runner."""

    context: Context
    runner: Runner
    binaries: Mapping[Path, Collection[str]]
    """Each with the kinds that it was instrumented for."""

    @classmethod
    def of(cls, context: Context, runner: Runner, files: Iterable[Path]) -> SanitizerWatch:
        """Watch those of `files` that are instrumented. With none, nothing here does anything."""
        watch = cls(context, runner, _instrumented(files))
        if watch.binaries:
            remove_tree(watch._folder)  # a run that was stopped may have left reports
            watch._folder.mkdir()
        return watch

    @property
    def _folder(self) -> Path:
        return self.runner.home / "sanitizers"

    def _on_target(self, name: str) -> str:
        return self.runner.target_path(self._folder / name)

    def _has(self, kind: str) -> bool:
        return any(kind in kinds for kinds in self.binaries.values())

    @property
    def _log_option(self) -> str:
        return f"log_path='{self._on_target('asan')}'"

    @property
    def _file_variables(self) -> dict[str, str]:
        return {
            LOG_VARIABLE: self._on_target("undefined"),
            "LLVM_PROFILE_FILE": self._on_target("%m.profraw"),  # one file for each binary
        }

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Add to the `environment` setting what sends the reports and counts to this watch."""
        if not self.binaries:
            return dict(environment)
        given = {**inherited_variables(), **environment}
        # The user's options beat the defaults, but the reports must still be found.
        log = self._log_option
        own = {
            "ASAN_OPTIONS": [*_ASAN_OPTIONS, given.get("ASAN_OPTIONS", ""), "symbolize=0", log],
            "UBSAN_OPTIONS": [given.get("UBSAN_OPTIONS", ""), "report_error_type=1", log],
        }
        return {
            **environment,
            **{name: ":".join(filter(None, options)) for name, options in own.items()},
            **self._file_variables,
        }

    def applied_to(self, settings: Settings) -> Settings:
        """Return the settings under which the tests are to run."""
        if not self.binaries:
            return settings
        external = (*settings.external_dlls, ASAN_LIBRARY)
        # `test-environment` is applied last, and must not send the reports elsewhere.
        for_tests = self.variables({**settings.environment, **settings.test_environment})
        return replace(
            settings,
            environment=self.variables(settings.environment),
            test_environment={name: for_tests[name] for name in settings.test_environment},
            external_dlls=external,
        )

    def prepare(self, venv: VirtualEnv) -> None:
        """Give an environment the Python that the binaries need."""
        if self.binaries:  # for a child that a test starts with an environment of its own
            line = f"import os; os.environ.update({self._file_variables!a})\n"
            venv.add_files({"_portwright_sanitizers.pth": line})
        if self._has("address"):
            options = ":".join([*_ASAN_OPTIONS, self._log_option])
            load_asan_first(self.context, venv, options, self._on_target("test"))
            if not venv.target.python.free_threaded:  # which has only its own allocator
                venv.variables["PYTHONMALLOC"] = "malloc"  # so that ASan sees Python's objects

    def _find_binary(self, module: str, build_id: str | None) -> Path | None:
        file = Path(self.runner.host_path(module, self.runner.home)).resolve()
        for binary in self.binaries:
            # A program that is started through glibc's loader is reported under the loader's name.
            with map_file(binary) as data:
                if binary.resolve() == file or (build_id and read_build_id(data) == build_id):
                    return binary
        return None

    def _symbolize(self, module: str, address: str, build_id: str | None) -> Sequence[SourceLine]:
        binary = self._find_binary(module, build_id)
        if not binary:
            return []
        program = fetch_llvm_readers(self.context) / "llvm-symbolizer"
        options = ["--output-style=JSON", "--no-debuginfod", f"--obj={binary}"]
        answer = capture([program, *options, address], env={})
        symbols = json.loads(answer.stdout or b"[{}]")[0].get("Symbol", [])
        return [
            SourceLine(s["FunctionName"], s["FileName"], s["Line"]) for s in symbols if s["Line"]
        ]

    def take_findings(self, sources: SourceFiles) -> list[Finding]:
        """Return a finding for each place that was reported since the last call."""
        found: list[Finding | None] = []
        symbolize = cache(self._symbolize)
        for file in sorted([*self._folder.glob("undefined"), *self._folder.glob("asan.*")]):
            log = file.read_text("utf-8", "replace")
            file.unlink()
            noted = file.with_stem("test")
            test = noted.read_text("utf-8", "replace") if noted.is_file() else None
            noted.unlink(missing_ok=True)
            found += [memory_error(log, test, sources, symbolize)]
            found += undefined_behaviour(log, sources)
        by_place: dict[object, Finding] = {}
        for finding in filter(None, found):
            by_place.setdefault((finding.code, finding.path, finding.line), finding)
        findings = list(by_place.values())[:MAX_FINDINGS]
        if more := len(by_place) - len(findings):
            hint = f"{findings[-1].hint} {more} more places were reported."
            findings[-1] = replace(findings[-1], hint=hint)
        return findings

    def take_coverage(self, sources: SourceFiles, lcov: Path, shown_as: str) -> list[Finding]:
        """Write the counts since the last call to the file `lcov`, and summarise them."""
        if not self._has("coverage"):
            return []
        counts = sorted(self._folder.glob("*.profraw"))
        binaries = [path for path, kinds in self.binaries.items() if "coverage" in kinds]
        summary = report_coverage(self.context, counts, binaries, sources, lcov, shown_as)
        for file in counts:
            file.unlink()
        return [summary]

    def add_to(
        self, evidence: Evidence, sources: SourceFiles, lcov: Path, *, delivered: bool = False
    ) -> None:
        """Add the reports, before any failure that they caused, and the coverage.

        `delivered` says that the file `lcov` will be copied to where the artifact goes.
        """
        shown_as = f"{lcov.name}, in the output folder" if delivered else str(lcov)
        evidence.findings[:0] = self.take_findings(sources)
        if not evidence.failed and (coverage := self.take_coverage(sources, lcov, shown_as)):
            evidence.findings += coverage
            evidence.files += [lcov] if lcov.is_file() else []


def _watch(
    context: Context, venv: VirtualEnv, wheels: Sequence[Wheel], more: Sequence[Path]
) -> SanitizerWatch:
    files = [venv.site_packages / name for wheel in wheels for name in wheel.installed]
    files += [*venv.scripts.iterdir(), *more] if wheels else []
    watch = SanitizerWatch.of(context, venv.runner, files)
    watch.prepare(venv)
    return watch


def watch_wheel(
    context: Context, venv: VirtualEnv, wheel: Wheel, *more: Path, instrumented: bool
) -> SanitizerWatch:
    """Watch an installed wheel and `more` binaries, and prepare their environment.

    Unless the wheel is `instrumented`, no file is read.
    """
    return _watch(context, venv, [wheel] if instrumented else [], more)


def watch_environment(context: Context, venv: VirtualEnv) -> SanitizerWatch:
    """Watch the installed wheels whose build tag says that they are sanitized."""
    return _watch(context, venv, [w for w in venv.wheels if "sanitized-" in w.path.name], ())
