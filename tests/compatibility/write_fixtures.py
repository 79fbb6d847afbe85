"""Record a release's public surface, and have it write one of each stored file.

Run this with the released code, not with the checkout's:

    git archive RELEASE src | tar -x -C OLD
    PYTHONPATH=OLD/src python tests/compatibility/write_fixtures.py tests/compatibility/v0_1_0

v0_1_0 was written by commit 6a1b640. Its files are never edited or written again.
"""

import dataclasses
import inspect
import json
import os
import shutil
import subprocess
import sys
import tempfile
import typing
from pathlib import Path

import click

import portwright
from portwright.cli.commands import portwright as command_group
from portwright.model.settings import Settings

MODULE = """\
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_demo(void) { return PyModule_Create(&module); }
"""
SETUP = """\
from setuptools import Extension, setup
setup(name="demo", version="1.0", py_modules=[], ext_modules=[Extension("demo", ["demo.c"])])
"""
UNPORTABLE_C = """\
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

long address(void *pointer) { return (long)pointer; }
FILE *open_log(void) { return fopen("/tmp/demo.log", "w"); }
void start_two(void) {
    fork();
    fork();
}
"""
UNPORTABLE_PYTHON = """\
import fcntl
import os


def lock(file):
    fcntl.flock(file, fcntl.LOCK_EX)
    return os.getuid()
"""
EVERY_SETTING = {
    "targets": ["win_amd64", "manylinux_2_17_aarch64"],
    "pythons": ["3.11", "3.14t"],
    "libraries": ["yaml"],
    "build-tools": ["nasm"],
    "build-requires": ["cython<4"],
    "patches": ["fix.patch"],
    "environment": {"LEVEL": "a b"},
    "config-settings": {"cmake.define.FAST": "true", "setup-args": ["-Da=1", "-Db=2"]},
    "dialect": "msvc",
    "profile": "debug",
    "cuda": ["none", "12.9"],
    "cuda-architectures": ["8.6"],
    "cuda-libraries": ["cublas"],
    "cuda-environment": {"USE_CUDA": "1"},
    "cuda-config-settings": {"cmake.define.CUDA": "ON"},
    "bundle-cuda": True,
    "guard": True,
    "allow-pure": True,
    "external-dlls": ["vendor.dll"],
    "test-requires": ["pytest"],
    "test-command": "pytest {project}/tests",
    "vc-redist": True,
    "timeout": 90,
    "variant-indexes": {"demo": ["https://example.invalid/cu129"]},
    "conda-names": {"odd": "even"},
    "ignore": ["cpu-specific"],
    "select": ["long"],
    "exclude": ["docs"],
    "vendored": ["third_party"],
    "compiler": "mingw",
    "baseline": "known.json",
}


def describe_parameters(function):
    """List each parameter's name, kind and default. A required one has no default."""
    described = []
    for parameter in inspect.signature(function).parameters.values():
        row = {"name": parameter.name, "kind": parameter.kind.name}
        if callable(parameter.default) and parameter.default is not parameter.empty:
            row["default"] = "<function>"
        elif parameter.default is not parameter.empty:
            row["default"] = repr(parameter.default)
        described.append(row)
    return described


def describe_name(name):
    """Describe a public function, class or union."""
    value = getattr(portwright, name)
    if inspect.isfunction(value):
        return {"parameters": describe_parameters(value)}
    if inspect.isclass(value):
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        properties = [key for key, item in vars(value).items() if isinstance(item, property)]
        attributes = [*(field.name for field in fields), *properties]
        return {"parameters": describe_parameters(value), "attributes": attributes}
    return {"members": [member.__name__ for member in typing.get_args(value)]}


def describe_option(parameter):
    """Describe what a user can type for an option or an argument."""
    default = parameter.default
    return {
        "spellings": parameter.opts if isinstance(parameter, click.Option) else [],
        "is_flag": getattr(parameter, "is_flag", False),
        "repeats": parameter.multiple or parameter.nargs == -1,
        "required": parameter.required,
        "choices": list(getattr(parameter.type, "choices", ())),
        "default": default if isinstance(default, str) else None,
    }


def describe_command(name):
    """Describe a command's options, and its arguments in order."""
    command = command_group.get_command(click.Context(command_group), name)
    described = [describe_option(parameter) for parameter in command.params]
    return {
        "options": [row for row in described if row["spellings"]],
        "arguments": [row for row in described if not row["spellings"]],
    }


def describe_settings():
    """Map each setting to its default."""
    defaults = dataclasses.asdict(Settings())
    return {name.replace("_", "-"): repr(value) for name, value in defaults.items()}


def run(*arguments):
    """Run a command, and return its JSON report."""
    command = [sys.executable, "-m", "portwright", *arguments, "--format", "json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


def write_stored_files(out):
    """Write each stored file in the current folder, and copy it to `out`. Return JSON's keys."""
    for name, text in {
        "demo/setup.py": SETUP,
        "demo/demo.c": MODULE,
        "baseline/native.c": UNPORTABLE_C,
        "baseline/locks.py": UNPORTABLE_PYTHON,
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    built = run("build", "./demo", "--target", "linux_x86_64", "--out", "built")
    run("stub", "built", "--out", "stub", "--message", "Windows comes in 2.0.", "--no-index")
    address = "https://example.invalid/demo"
    run("publish", "built", "stub", "--to", "site", "--url", address, "--conda", "--no-index")
    checked = run("check", "baseline")
    run("check", "baseline", "--write-baseline")
    portwright.start_project("demo", settings=EVERY_SETTING)
    kept = run("init", "demo")

    # No binary is kept: the tests make their own archives, and pack the stub again.
    binaries = shutil.ignore_patterns(".portwright-lock", "*.whl", "*.conda", "*.tar.gz")
    for folder in ("built", "site", "baseline"):
        shutil.copytree(folder, out / folder, ignore=binaries)
    shutil.unpack_archive("stub/demo-1.0.tar.gz", out / "stub")
    (out / "settings").mkdir()
    shutil.copy("demo/portwright.toml", out / "settings")
    return {
        "report": [key for key in built if key in kept],
        "finding": list(checked["findings"][0]),
        "artifact": list(built["artifacts"][0]),
        "trial": list(built["artifacts"][0]["trials"][0]),
        "skipped": list(kept["skipped"][0]),
    }


def main(out):
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        json_keys = write_stored_files(out)
        os.chdir(out)
    commands = command_group.list_commands(click.Context(command_group))
    surface = {
        "names": {name: describe_name(name) for name in portwright.__all__},
        "commands": {name: describe_command(name) for name in commands},
        "settings": describe_settings(),
        "codes": [entry["code"] for entry in portwright.explain_code().details["explanations"]],
        "json_keys": json_keys,
    }
    (out / "surface.json").write_text(json.dumps(surface) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
