"""Build projects that each have one fault, and sound twins: `python benchmarks/planted_faults.py`.

No faulty one may be called tested, and every sound one must be.
"""

import argparse
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import portwright

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
MODULE = """
#include <Python.h>
#include <stdint.h>
#ifdef _WIN32
#include <windows.h>
#endif
{top}
static PyObject *value(PyObject *self, PyObject *none) {{ {call}; return PyLong_FromLong(1); }}
static PyMethodDef methods[] = {{{{"value", value, METH_NOARGS}}, {{NULL}}}};
static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "_c", NULL, -1, methods}};
PyMODINIT_FUNC PyInit__c(void) {{ {init}; return PyModule_Create(&module); }}
"""
SETUP = """
import sys
from setuptools import Extension, setup
extensions, options = [Extension("demo._c", ["{source}"])], dict(packages=["demo"])
{setup}
setup(name="demo", version="1.0", ext_modules=extensions, **options)
"""
CALL = 'python -c "import demo; demo.value()"'


def write_project(folder, case):
    source = "c.cpp" if case.get("cxx") else "c.c"
    package = case.get("package", "demo")
    files = {
        source: MODULE.format(**{key: case.get(key, "") for key in ("top", "call", "init")}),
        "setup.py": SETUP.format(source=source, setup=case.get("setup", "")),
        f"{package}/__init__.py": case.get("python", "from demo._c import value"),
        **case.get("files", {}),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def verdict(case):
    settings = {"targets": [case.get("target", "win_amd64")], "timeout": 120}
    if "test" in case:
        command = CALL if case["test"] is True else case["test"]
        settings |= {"test-command": command, "test-requires": case.get("with", [])}
    with tempfile.TemporaryDirectory() as scratch:
        write_project(Path(scratch, "demo"), case)
        report = portwright.build_wheels(
            Path(scratch, "demo"), out=Path(scratch, "out"), settings=settings
        )
    causes = sorted({finding.code for finding in report.findings})
    if not report.artifacts:
        return "failed", causes
    (artifact,) = report.artifacts
    reasons = [trial.unverified for trial in artifact.trials if trial.unverified]
    return ("tested" if artifact.tested else "not verified"), causes or reasons


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these cases")
    names = parser.parse_args().names
    print("| Case | Is | Verdict | Cause given |\n|---|---|---|---|")
    counts = {kind: Counter() for kind in CASES}
    for kind, cases in CASES.items():
        for name, case in cases.items():
            if not names or name in names:
                result, causes = verdict(case)
                counts[kind][result] += 1
                print(f"| {name} | {kind} | {result} | {', '.join(causes)} |", flush=True)
    for kind, counted in counts.items():
        print(f"\n{kind}: {', '.join(f'{n} {result}' for result, n in counted.items())}")
    is_right = not counts["faulty"]["tested"] and set(counts["sound"]) <= {"tested"}
    raise SystemExit(not is_right)


if __name__ == "__main__":
    main()
