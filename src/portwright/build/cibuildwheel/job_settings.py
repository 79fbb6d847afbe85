"""The settings that cibuildwheel's options give one job, and what of them is left out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from portwright.build.cibuildwheel.builds import image_of, platform_of_image, system_of
from portwright.build.cibuildwheel.config import FOLLOWED, Config
from portwright.build.cibuildwheel.environment import PROJECT, Evaluation, Run, split_path
from portwright.build.cibuildwheel.repair import read_repair_command
from portwright.build.cibuildwheel.requirements import group_requirements, read_pip_arguments
from portwright.build.cibuildwheel.system_packages import (
    catalogue_entry,
    is_supplied,
    strip_package_managers,
)
from portwright.build.cibuildwheel.tool_variables import names_a_foreign_tool
from portwright.host.setting_values import PARSERS
from portwright.model.findings import Failure, Skipped
from portwright.model.selectors import identifier, matches
from portwright.model.settings import Settings
from portwright.model.target import Target
from portwright.model.wording import join_words
from portwright.runners.base import inherited_variables

IDENTIFIER_VARIABLE = "CIBUILDWHEEL_BUILD_IDENTIFIER"
HOOKS = ("before-all", "before-build", "before-test")
# On Linux, cibuildwheel's container has the project at /project.
_CONTAINER_PROJECT = re.compile(r"(?<![\w./}~)-])/project(?![\w.-])")
_FOR_OTHER_TOOLS = re.compile(r"(PIP|UV|AUDITWHEEL)_.*")
_READ_ELSEWHERE = re.compile(r"(many|musl)linux-.*-image|platform|project-requires-python")
_OWN_WAY = re.compile(
    r"build-(frontend|verbosity)|dependency-versions|container-engine|audit-(command|requires)"
    r"|xbuild-(tools|files)|test-runtime|pyodide-version|output-dir|cache-path|allow-empty|debug-.*"
)
_STANDARD_IMAGE = re.compile(r"(.*/pypa/)?(manylinux(2014|_2_28)|musllinux_1_2)(_\w+)?([:@].*)?")


def _quoted(texts: Iterable[str]) -> str:
    return join_words(f"`{text}`" for text in texts)


def _frontend_arguments(frontend: object) -> str:
    """Read "build; args: -n", or { name = "build", args = ["-n"] }."""
    if not isinstance(frontend, Mapping):
        return str(frontend).partition("args:")[2].strip()
    arguments = frontend.get("args", "")
    return " ".join(map(str, arguments)) if isinstance(arguments, list) else str(arguments)


@dataclass
class _Conversion:
    """Converts one build's options, except those that Portwright's own settings beat."""

    config: Config
    target: Target
    own: Settings
    values: dict[str, Any] = field(default_factory=dict)
    left_out: list[Skipped] = field(default_factory=list)

    def get(self, key: str) -> list[Any]:
        return self.config.get(key, system_of(self.target), identifier(self.target))

    def leave_out(self, key: str, reason: str) -> None:
        self.left_out.append(Skipped(f"cibuildwheel's {key}", reason))

    def placed(self, text: str) -> str:
        """Name the project's folder by its placeholder."""
        in_container = system_of(self.target) == "linux"
        return _CONTAINER_PROJECT.sub(PROJECT, text) if in_container else text

    def _usable_variables(self, key: str, variables: Mapping[str, str]) -> dict[str, str]:
        usable = {name: self.placed(text) for name, text in variables.items()}
        if "PATH" in usable:
            path, folders = split_path(usable.pop("PATH"), windows=self.target.is_windows)
            usable |= {"PATH": path} if path else {}
            if folders:
                reason = (
                    f"PATH doesn't get {join_words(folders)}, which might hide Portwright's tools."
                )
                self.leave_out(key, reason)
        if tools := [name for name, text in usable.items() if names_a_foreign_tool(name, text)]:
            assignments = [f"{name}={usable.pop(name)}" for name in tools]
            self.leave_out(
                key, f"The build has Portwright's tools, and not {_quoted(assignments)}."
            )
        if names := list(filter(_FOR_OTHER_TOOLS.fullmatch, usable)):
            reason = f"Portwright installs and repairs without regard to {join_words(names)}."
            self.leave_out(key, reason)
        return usable

    def environment(self, run: Run) -> None:
        # Projects test the first of these to refuse a pure-Python fallback.
        base = {"CIBUILDWHEEL": "1", IDENTIFIER_VARIABLE: identifier(self.target)}
        if system_of(self.target) == "linux":
            arch = self.target.platform_info.arch
            base |= {  # as in a manylinux image
                "AUDITWHEEL_ARCH": arch,
                "AUDITWHEEL_PLAT": self.target.platform,
                "AUDITWHEEL_POLICY": self.target.platform.removesuffix(f"_{arch}"),
            }
            # Portwright passes on all others anyway, and secrets are best kept out of settings.
            withheld = self.config.variables.keys() - inherited_variables().keys() - {"PATH"}
            passed = withheld.intersection(self.get("environment-pass"))
            base |= {name: self.config.variables[name] for name in sorted(passed)}
        home = {"HOME": os.path.expanduser("~")}  # noqa: PTH111 - Path raises if there is none
        evaluation = Evaluation({**inherited_variables(), **home, **base}, run)
        for key in ("environment", "test-environment"):
            try:
                assigned = evaluation.assign(self.get(key))
            except ValueError as error:
                message = f"cibuildwheel's {key} can't be read: {error}."
                raise Failure("bad-setting", message, "Write it as NAME=VALUE words.") from error
            self.values[key] = self._usable_variables(key, assigned)
        self.values["environment"] = base | self.values["environment"]
        # What is given for the build and the tests alike beats the table's for the tests.
        for name in self.own.environment:
            self.values["test-environment"].pop(name, None)
        for name, reason in evaluation.unknown.items():
            if name not in self.own.environment:
                self.leave_out(f"variable {name}", reason)

    def config_settings(self) -> None:
        self.values["config-settings"] = {
            key: self.placed(value) if isinstance(value, str) else list(map(self.placed, value))
            for key, value in self.get("config-settings")
        }

    def _add_package(self, package: str) -> str | None:
        """Fetch a system package from conda-forge instead, and return its name there."""
        entry = catalogue_entry(package)
        if not entry or not entry.exists_for(self.target):
            return None
        key = "build-tools" if entry.is_tool else "libraries"
        if key in self.own.given or not (entry.is_tool or self.target.spec.conda_subdir):
            return None
        self.values[key] = tuple(dict.fromkeys((*self.values.get(key, ()), entry.specs[0])))
        return entry.specs[0]

    def hook(self, key: str) -> None:
        if key in self.own.given:
            return
        hook = strip_package_managers(
            list(map(self.placed, self.get(key))), musl=self.target.is_musl
        )
        self.values[key] = PARSERS[key](hook.commands)
        if not hook.removed:
            return
        reason = f"It runs without {_quoted(hook.removed)}."
        wanted = [name for name in hook.packages if not is_supplied(name)]
        # Libraries and tools are there for the build, and not for the tests.
        added = {name: key != "before-test" and self._add_package(name) for name in wanted}
        if mapped := [text for text in added.values() if text]:
            reason += f" In its place, the build has conda-forge's {join_words(mapped)}."
        if missing := [name for name, text in added.items() if not text]:
            reason += f" Nothing was added for {join_words(missing)}"
            reason += "." if key == "before-test" else ": see `libraries` and `build-tools`."
        self.leave_out(key, reason)

    def repair(self) -> None:
        key = "repair-wheel-command"
        commands = self.get(key)
        try:
            excluded, others = read_repair_command(commands)
        except ValueError:  # a quote is not closed
            excluded, others = [], commands
        self.values["external-dlls"] = tuple(excluded)
        if others:
            self.leave_out(key, f"Portwright repairs the wheel itself, without {_quoted(others)}.")
        elif not commands and key in self._written():
            self.leave_out(key, "It is empty, but Portwright repairs every wheel.")

    def _test_requirements(self) -> None:
        folder = self.config.folder
        requirements, others = read_pip_arguments(folder, self.get("test-requires"))
        requirements += group_requirements(folder, self.get("test-groups"))
        self.values["test-requires"] = tuple(dict.fromkeys(requirements))
        if others:
            self.leave_out("test-requires", f"They are installed without {join_words(others)}.")

    def tests(self) -> None:
        skip = self.config.get("test-skip", system_of(self.target))
        if "test-skip" not in self.own.given and matches(skip, identifier(self.target)):
            self.values["why-untested"] = "cibuildwheel's test-skip names this build."
        command = self.placed(" && ".join(text.strip() for text in self.get("test-command")))
        self.values["test-sources"] = tuple(self.get("test-sources"))
        if command and "test-command" not in self.own.given:
            # With no test-sources, cibuildwheel runs it in an empty folder.
            self.values["test-sources"] = self.values["test-sources"] or ("",)
            try:
                self.values["test-command"] = PARSERS["test-command"](command)
            except ValueError as error:
                self.leave_out("test-command", f"It {error}. Set Portwright's test-command.")
                self.values.setdefault("why-untested", "cibuildwheel's test-command is left out.")
        self.values["test-extras"] = tuple(self.get("test-extras"))
        if "test-requires" not in self.own.given:
            try:
                self._test_requirements()
            except Failure as failure:  # the wheel can still be built
                self.leave_out("test-requires", f"{failure} {failure.finding.hint}")
                self.values.setdefault("why-untested", "Its test requirements can't be read.")

    def image(self) -> None:
        image = image_of(self.config, self.target)
        if not image:
            key = f"musllinux-{self.target.platform_info.arch}-image"
            written = str(self._written().get(key, "")) if self.target.is_musl else ""
            if written and not _STANDARD_IMAGE.fullmatch(written):
                reason = (
                    f"The wheel is for {self.target.platform}, and nothing of {written} is there."
                )
                self.leave_out(key, reason)
            return
        key = f"manylinux-{self.target.platform_info.arch}-image"
        platform = self.target.platform
        if not _STANDARD_IMAGE.fullmatch(image):
            self.leave_out(key, f"The wheel is for {platform}, and nothing of {image} is there.")
        elif key in self._written() and platform_of_image(image, self.target) != platform:
            self.leave_out(key, f"It is {image}, but the target is {platform}.")

    def _written(self) -> dict[str, object]:
        return self.config.written(system_of(self.target), identifier(self.target))

    def other_options(self) -> None:
        others = [
            key
            for key, value in self._written().items()
            if value and key not in FOLLOWED and not _READ_ELSEWHERE.fullmatch(key)
        ]
        if own_way := list(filter(_OWN_WAY.fullmatch, others)):
            self.leave_out(join_words(own_way), "Portwright does that in its own way.")
        if arguments := _frontend_arguments(self._written().get("build-frontend")):
            reason = f"The build doesn't get `{arguments}`. Any -C belongs in config-settings."
            self.leave_out("build-frontend", reason)
        if unknown := [key for key in others if key not in own_way]:
            self.leave_out(join_words(unknown), "Portwright knows no such option.")


def _beneath(own: Settings, values: Mapping[str, Any]) -> Settings:
    """Add values below a project's own settings."""
    changes: dict[str, Any] = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if isinstance(value, Mapping):
            changes[name] = {**value, **getattr(own, name)}
        elif key not in own.given:
            changes[name] = value
    return replace(own, **changes)


def with_cibuildwheel(
    own: Settings, config: Config, target: Target, run: Run
) -> tuple[Settings, list[Skipped]]:
    """Add cibuildwheel's options for a target to a project's settings, and list what is lost."""
    conversion = _Conversion(config, target, own)
    conversion.environment(run)
    conversion.config_settings()
    for key in HOOKS:
        conversion.hook(key)
    conversion.repair()
    conversion.tests()
    conversion.image()
    conversion.other_options()
    return _beneath(own, conversion.values), conversion.left_out


def with_repair_excludes(own: Settings, config: Config, target: Target) -> Settings:
    """Add only what the audit of a finished wheel needs."""
    conversion = _Conversion(config, target, own)
    conversion.repair()
    return _beneath(own, conversion.values)
