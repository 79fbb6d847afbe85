"""Running a project's own backend on the target, and judging what comes out."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portwright.build.diagnosis import explain_failure
from portwright.build.linux_workshop import linux_workshop
from portwright.build.project import Project
from portwright.build.review import review_build
from portwright.build.windows_workshop import windows_workshop
from portwright.build.workshop import Workshop
from portwright.formats.wheel import Wheel, read_wheel
from portwright.host.context import Host, Log
from portwright.model.findings import Failure, Finding
from portwright.model.settings import Dialect, Job
from portwright.runners.environment import Environment, Supply
from portwright.runners.launch import Launch, Outcome
from portwright.runners.opening import open_build_environment
from portwright.runners.windows import WindowsEnvironment
from portwright.toolchain.cuda_sdk import Sdk

_SHARED = re.compile(r"(?i)\.dll$|^lib.*\.so[.\d]*$")
_ASKS_FOR_MORE = re.compile(rb"setup[_-]requires|fetch_build_egg")
_SCRIPT = Path(__file__).parent / "on_target/call_backend.py"


@dataclass(frozen=True)
class Built:
    """What one run of the backend gave. Its files last until the `building` block ends."""

    wheel: Wheel | None
    findings: list[Finding]
    library_folders: list[Path]
    refused_through_cl: bool
    compiled: int


class _HookFailed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class _Backend:
    job: Job
    project: Project
    env: Environment
    workshop: Workshop
    log: Log

    def _config_settings(self) -> dict[str, str | list[str]]:
        given = dict(self.job.settings.config_settings)
        # Meson takes its cross file from no variable.
        if self.workshop.cross_file and self.project.backend.startswith("mesonpy"):
            own = given.get("setup-args", [])
            cross = f"--cross-file={self.env.spelled(self.workshop.cross_file)}"
            given["setup-args"] = [cross, *([own] if isinstance(own, str) else own)]
        return given

    def call(self, hook: str, *args: object) -> Any:
        exchange = self.env.home / "portwright/hook.json"
        request = {
            "backend": self.project.backend,
            "backend_path": self.project.backend_path,
            "hook": hook,
            "args": [*args, self._config_settings() or None],
        }
        exchange.write_text(json.dumps(request), encoding="utf-8")
        self.log.section(f"{self.project.backend}: {hook}")
        launch = Launch(
            ["python", self.env.add_script(_SCRIPT), self.env.spelled(exchange)],
            cwd=self.workshop.project,
            stdout=self.log.write,
            stderr=self.log.write,
            env=self.workshop.variables,
            path=self.workshop.path,
            timeout=self.job.settings.timeout,
            # Cython is the one compiler that runs under Wine, and may run several times at once.
            one_cpu=sum(file.suffix == ".pyx" for file in self.workshop.journal.original) < 2,
        )
        outcome = self.env.run(launch)
        self.log.flush()
        self.workshop.journal.catch_up()
        if outcome.code or "result" not in (answer := json.loads(exchange.read_bytes())):
            raise _HookFailed(outcome)
        return answer["result"]

    def _may_ask_for_more(self) -> bool:
        """setuptools would run all of setup.py to learn `setup_requires`. Old ones want wheel."""
        own_bdist = self.env.site_packages / "setuptools/command/bdist_wheel.py"
        if not self.project.backend.startswith("setuptools.build_meta") or not own_bdist.exists():
            return True
        files = (f for f in self.workshop.journal.original if f.suffix in (".py", ".cfg", ".toml"))
        return any(file.is_file() and _ASKS_FOR_MORE.search(file.read_bytes()) for file in files)

    def build_wheel(self) -> Wheel:
        requires = [*self.project.build_requires, *self.job.settings.build_requires]
        self.env.provide(requires)
        for module in _SCRIPT.parent.glob("*.py"):
            self.env.add_script(module)
        if self._may_ask_for_more() and (more := self.call("get_requires_for_build_wheel")):
            self.env.provide([*requires, *more])
        out = self.env.home / "out"
        out.mkdir()
        try:
            return read_wheel(out / str(self.call("build_wheel", self.env.spelled(out))))
        except Failure as failure:
            failure.exit_code = 1  # the request was sound; the backend's work was not
            raise


def _folders_with_libraries(*roots: Path) -> list[Path]:
    walks = (entry for root in roots for entry in os.walk(root))
    return sorted(Path(f) for f, _, names in walks if any(_SHARED.search(n) for n in names))


@contextmanager
def building(
    host: Host,
    job: Job,
    project: Project,
    supply: Supply,
    dialect: Dialect,
    sdk: Sdk | None,
    log: Log,
) -> Iterator[Built]:
    with (
        open_build_environment(host, job.target, supply) as env,
        windows_workshop(host, job, env, dialect, sdk)
        if isinstance(env, WindowsEnvironment)
        else nullcontext(linux_workshop(host, job, env, sdk)) as workshop,
    ):
        wheel = None
        try:
            wheel = _Backend(job, project, env, workshop, log).build_wheel()
        except _HookFailed as failed:
            findings = [explain_failure(workshop, failed.outcome, log.tail)]
        else:
            findings = review_build(job, workshop, wheel, log.tail)
        folders = [*_folders_with_libraries(workshop.tree), *workshop.library_folders]
        # A build may also give up because a probe for _MSC_VER failed.
        refusals = workshop.journal.real_refusals if wheel else workshop.journal.refusals
        through_cl = any(refusal.through_cl for refusal in refusals)
        yield Built(wheel, findings, folders, through_cl, len(workshop.journal.outputs))
