"""Building a wheel or an sdist through a project's own PEP 517 backend, in the target's Python."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portwright.build.environment import BuildEnv, StepFailedError
from portwright.build.project import Project
from portwright.formats.wheel import Wheel, read_wheel
from portwright.host.placeholders import project_root
from portwright.model.findings import Failure, Finding
from portwright.pythons.hook_installs import install_for_hook, take_installs
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import CompletedRun

_SETUP_REQUIRES = re.compile(rb"setup[_-]requires|fetch_build_egg")
_SCRIPT = Path(__file__).parents[1] / "on_target/call_backend.py"


@dataclass(frozen=True)
class _Backend:
    """Calls a project's PEP 517 hooks in the build's virtual environment."""

    env: BuildEnv
    venv: VirtualEnv
    project: Project

    def _config_settings(self) -> dict[str, str | list[str]]:
        given = self.env.config_settings
        # Meson takes its cross file from no variable.
        cross_file = self.env.compilers.meson_cross_file
        if cross_file and self.project.backend.startswith("mesonpy"):
            own = given.get("setup-args", [])
            option = f"--cross-file={self.env.runner.target_path(cross_file)}"
            given["setup-args"] = [option, *([own] if isinstance(own, str) else own)]
        return given

    def _note_workarounds(self, answer: dict[str, Any]) -> None:
        """Log the workarounds that a hook used, and report those that could not be applied."""
        for name, count in answer["used"].items():
            self.env.log.write(f"portwright: workaround {name} was used {count} times\n".encode())
        for name, reason in answer["skipped"].items():
            finding = Finding(
                "workaround-skipped",
                "note",
                f"The build ran more slowly, without the workaround {name}: {reason}.",
                f'The result is the same. disable-workarounds = ["{name}"] hides this note.',
            )
            if finding not in self.env.findings:
                self.env.findings.append(finding)

    def call(self, hook: str, *args: object) -> Any:
        """Call a hook with the config settings, and return its result."""
        exchange = self.env.home / "portwright/hook.json"
        request = {
            "backend": self.project.backend,
            "backend_path": self.project.backend_path,
            "hook": hook,
            "args": [*args, self._config_settings() or None],
        }
        exchange.write_text(json.dumps(request), encoding="utf-8")
        command = ["python", self.venv.add_script(_SCRIPT), self.env.runner.target_path(exchange)]
        command += self.env.job.settings.disable_workarounds
        self.env.run(f"{self.project.backend}: {hook}", command)
        answer = json.loads(exchange.read_bytes())
        if "result" not in answer:  # the backend called sys.exit(0)
            raise StepFailedError(CompletedRun(0))
        self._note_workarounds(answer)
        return answer["result"]

    def may_require_more(self) -> bool:
        """Return whether a get_requires_for_build hook is worth its time.

        setuptools runs all of setup.py to learn `setup_requires`. Old versions also ask for wheel.
        """
        own_bdist = self.venv.site_packages / "setuptools/command/bdist_wheel.py"
        if not self.project.backend.startswith("setuptools.build_meta") or not own_bdist.exists():
            return True
        files = (f for f in self.env.source.files if f.suffix in (".py", ".cfg", ".toml"))
        return any(file.is_file() and _SETUP_REQUIRES.search(file.read_bytes()) for file in files)


def build_with_backend(
    env: BuildEnv, venv: VirtualEnv, project: Project, out: Path, *, again: bool = False
) -> Wheel:
    """Install the build requirements, and have the backend write a wheel into `out`.

    With `again`, the environment has built this project before, and has its requirements.
    """
    backend = _Backend(env, venv, project)
    commands = env.job.settings.before_build
    package = env.source.project
    root = project_root(env.source.tree, package, commands)
    hook = take_installs("before-build", commands, root, package)
    requirements = [*project.build_requires, *env.job.settings.build_requires]
    if not again:
        requirements = install_for_hook(venv, requirements, hook, env.log)
    env.run_hook(hook)
    if not again:
        env.restore_crates()
    for module in _SCRIPT.parent.glob("*.py"):
        venv.add_script(module)
    should_ask = not again and backend.may_require_more()
    if should_ask and (more := backend.call("get_requires_for_build_wheel")):
        venv.install([*requirements, *more])
    try:
        return read_wheel(out / str(backend.call("build_wheel", env.runner.target_path(out))))
    except Failure as failure:
        failure.exit_code = 1  # a failed build, and not a usage error
        raise


def build_sdist_with_backend(env: BuildEnv, venv: VirtualEnv, project: Project, out: Path) -> Path:
    """Install the build requirements, and have the backend write an sdist into `out`."""
    backend = _Backend(env, venv, project)
    requirements = [*project.build_requires, *env.job.settings.build_requires]
    venv.install(requirements)
    for module in _SCRIPT.parent.glob("*.py"):
        venv.add_script(module)
    if backend.may_require_more() and (more := backend.call("get_requires_for_build_sdist")):
        venv.install([*requirements, *more])
    return out / str(backend.call("build_sdist", env.runner.target_path(out)))
