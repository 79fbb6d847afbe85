"""Print, as JSON, what cibuildwheel makes of the project in the current folder.

cibuildwheel_tables.py runs this, with a pinned cibuildwheel: these modules are not a public API.
"""

import dataclasses
import json
import os
import subprocess
import sys

from cibuildwheel.options import CommandLineArguments, Options

AS_WRITTEN = ("build-frontend", "build-verbosity", "dependency-versions", "container-engine")
AS_WRITTEN += ("audit-command", "audit-requires", "test-runtime")
# Macs in CI are ARM64, which decides what `auto` means.
ON_ARM64 = (
    "import platform, runpy; platform.machine = lambda: 'arm64'; runpy.run_module('cibuildwheel', "
    "run_name='__main__')"
)


def assigned(environment, before):
    values = environment.as_dictionary(before)
    return {each.name: values[each.name] for each in environment.assignments}


def job(options, identifier):
    build = options.build_options(identifier)
    arch = identifier.partition("linux_")[2]
    images = build.musllinux_images if "musllinux" in identifier else build.manylinux_images
    image = (images or {}).get(arch)
    before = {**os.environ, **({"AUDITWHEEL_ARCH": arch} if image else {})}
    environment = assigned(build.environment, before)
    report = {
        "environment": environment,
        "test-environment": assigned(build.test_environment, {**before, **environment}),
        "config-settings": build.config_settings,
        "before-all": build.before_all,
        "before-build": build.before_build,
        "before-test": build.before_test,
        "test-command": build.test_command,
        "test-requires": build.test_requires,  # these include its groups
        "test-extras": build.test_extras,
        "test-sources": build.test_sources,
        "test-skip": not build.test_selector(identifier),
        "repair-wheel-command": build.repair_command,
        "image": image,
        "frontend-arguments": list(build.build_frontend.args),
    }
    defaults = options.defaults.build_options(identifier)
    names = (key.replace("-", "_").replace("versions", "constraints") for key in AS_WRITTEN)
    report["others"] = [
        key
        for key, name in zip(AS_WRITTEN, names, strict=True)
        if getattr(build, name) != getattr(defaults, name)
    ]
    return report


def main():
    jobs = {}
    for platform in ("windows", "linux", "macos"):
        start = ["-c", ON_ARM64] if platform == "macos" else ["-m", "cibuildwheel"]
        command = [*start, "--print-build-identifiers", "--platform", platform]
        identifiers = subprocess.check_output([sys.executable, *command], text=True).split()
        arguments = dataclasses.replace(CommandLineArguments.defaults(), platform=platform)
        options = Options(platform, arguments, os.environ)
        for identifier in identifiers:
            jobs[identifier] = job(options, identifier)
    json.dump(jobs, sys.stdout)


if __name__ == "__main__":
    main()
