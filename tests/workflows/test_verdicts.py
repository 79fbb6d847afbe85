"""Tested, not verified or failed: what `build` says, and what `publish` makes of it."""

import json
from pathlib import Path

import pytest
from run_cli import portwright, report
from sample_projects import c_project, make_wheel, members, module_source, write_files

pytestmark = pytest.mark.wine

IN_SRC = {
    "setup.py": "from setuptools import setup\n"
    "setup(name='demo', version='1', packages=['demo'], package_dir={'': 'src'})",
    "src/demo/__init__.py": "import os",
    "src/demo/sub/__init__.py": "",
}
ONLY_FOR_LINUX = """
    import sys
    from setuptools import Extension, setup
    extensions = [] if sys.platform == "win32" else [Extension("fast", ["fast.c"])]
    setup(name="demo", version="1.0", py_modules=["demo"], ext_modules=extensions)
"""


def verdicts(answer):
    return answer["exit"], [job["result"] for job in answer["jobs"]]


@pytest.mark.parametrize("target", ["win_amd64", "linux_x86_64"])
def test_tests_get_the_wheel_whatever_is_first_on_the_path(tmp_path, target):
    test = "import sys\nsys.path.insert(0, 'src')\nimport demo.sub"
    project = write_files(tmp_path / "p", {**IN_SRC, "t.py": test})
    answer = report("build", project, "--target", target, "--test-command=python t.py")
    assert verdicts(answer) == (1, ["failed"])
    assert "No module named 'demo.sub'" in answer["findings"][0]["excerpt"]


def test_tests_that_reach_the_source_by_another_name_verify_nothing(tmp_path):
    project = write_files(tmp_path / "p", {**IN_SRC, "t.py": "import src.demo.sub"})
    answer = report("build", project, "--test-command=python t.py")
    assert (verdicts(answer), answer["codes"]) == ((0, ["unverified"]), ["source-shadows-wheel"])
    assert answer["findings"][0]["path"] == "src/demo/__init__.py"


@pytest.mark.parametrize(("command", "reason"), [(" ", "is blank"), ("python", "starts no tests")])
def test_a_command_that_tests_nothing_is_not_verified(tmp_path, command, reason):
    arguments = ["build", c_project(tmp_path / "p"), "--test-command", command]
    answer = report(*arguments)
    assert (verdicts(answer), answer["artifacts"][0]["tested"]) == ((0, ["unverified"]), False)
    assert reason in answer["skipped"][0]["reason"]
    shown = portwright(*arguments).stdout
    assert "not verified on Windows" in shown and "passed" not in shown
    assert shown.count(reason) == 1
    published = report("publish", "wheelhouse", "--to=site")
    assert (published["exit"], published["codes"]) == (0, ["not-tested"])


def test_an_extension_that_only_linux_gets_is_missing(tmp_path):
    files = {"setup.py": ONLY_FOR_LINUX, "demo.py": "", "fast.c": module_source("fast")}
    project = write_files(tmp_path / "p", files)
    answer = report("build", project)
    assert (verdicts(answer), answer["codes"]) == ((1, ["failed"]), ["missing-extension"])
    assert "lacks fast, which the same source's wheel for Linux" in answer["findings"][0]["message"]
    assert verdicts(report("build", project, "--allow-pure")) == (0, ["tested"])


def test_an_extension_that_the_published_wheel_has_is_missing(tmp_path):
    official = {"demo.cp312-win_amd64.pyd": "", "more.cp312-win_amd64.pyd": ""}
    make_wheel(tmp_path / "index", tag="cp312-cp312-win_amd64", files=official)
    project = c_project(tmp_path / "p", files={"PKG-INFO": "Name: demo\nVersion: 1.0\n"})
    answer = report("build", project, "--find-links=index")
    assert (verdicts(answer), answer["codes"]) == ((0, ["unverified"]), ["missing-extension"])
    assert "lacks more, which demo-1.0-cp312" in answer["findings"][0]["message"]


def test_the_compilers_warning_of_a_truncated_pointer_is_reported(tmp_path):
    project = c_project(tmp_path / "p", result="PyLong_FromLong((long)self)")
    for options in ([], ["--env=AGAIN=1"]):  # the second object comes from the cache
        (finding,) = report("build", project, "--no-test", *options)["findings"]
        assert (finding["code"], finding["path"], finding["line"]) == (
            "pointer-truncated",
            "demo.c",
            4,
        )


def test_publish_goes_by_the_latest_test(tmp_path):
    project = c_project(tmp_path / "p")
    failing = 'python -c "exit(1)"'

    def published():
        answer = report("publish", "wheelhouse", "--to=site")
        return answer["exit"], answer["codes"]

    assert report("build", project)["exit"] == 0
    assert report("build", project, "--test-command", failing)["exit"] == 1
    assert published() == (1, ["failed-its-test"])
    assert not Path("site").exists()
    assert report("build", project, "--no-test")["exit"] == 0
    assert published() == (1, ["failed-its-test"])
    assert verdicts(report("build", project)) == (0, ["tested"])
    assert published() == (0, [])

    (wheel,) = Path("wheelhouse").glob("*.whl")
    assert report("test", wheel, "--", "python", "-c", "exit(1)")["exit"] == 1
    assert report("test", wheel)["exit"] == 0
    assert published() == (1, ["failed-its-test"])
    assert report("test", wheel, "--", "python", "-c", "import demo")["exit"] == 0
    assert published() == (0, [])

    write_files(project, {"demo.c": module_source(on_import="return NULL")})
    assert report("build", project)["exit"] == 1
    assert published() == (0, ["not-tested"])


def test_a_password_in_a_test_command_or_a_variable_is_kept_nowhere(tmp_path):
    url = "https://me:hunter2@example.invalid/x"
    project = c_project(tmp_path / "p")
    command = f'python -c "import os, sys; print(os.environ, sys.argv); exit(CODE)" {url}'
    for code in "01":
        options = ["-v", f"--env=URL={url}", "--test-command", command.replace("CODE", code)]
        answer = report("build", project, *options, "--summary=summary.md")
        logs = [Path(f["log"]) for f in answer["findings"] if f["log"]]
        kept = list(Path("wheelhouse/.portwright").iterdir())
        texts = [*logs, *(file for file in kept if file.suffix != ".zip"), Path("summary.md")]
        symbols = [members(file) for file in kept if file.suffix == ".zip"]
        everything = json.dumps(answer) + "".join(map(Path.read_text, texts)) + repr(symbols)
        assert "****@example.invalid" in everything
        assert "hunter2" not in everything


def test_an_extension_that_must_be_imported_through_its_wrapper_is_tested():
    # The extension imports wrapper, which imports the extension's function.
    setup = """
        from setuptools import Extension, setup
        setup(name="demo", version="1", packages=["demo"],
              ext_modules=[Extension("demo._core", ["core.c"])])
    """
    core = """
        #include <Python.h>
        static int run(PyObject *module) {
            if (!PyImport_ImportModule("demo.wrapper")) return -1;
            return PyModule_AddIntConstant(module, "answer", 42);
        }
        static PyModuleDef_Slot slots[] = {{Py_mod_exec, run}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", .m_slots = slots};
        PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&module); }
    """
    files = {"setup.py": setup, "core.c": core, "demo/__init__.py": ""}
    files["demo/wrapper.py"] = "from demo._core import answer"
    answer = report("build", write_files(Path("p"), files))
    assert (answer["codes"], answer["artifacts"][0]["tested"]) == ([], True)


def test_a_package_with_a_circular_import_fails():
    files = {
        "demo/__init__.py": "import _helper\nVALUE = 1",
        "_helper.py": "from demo import VALUE",
    }
    answer = report("test", make_wheel(Path("w"), files=files))
    assert (answer["exit"], answer["codes"][0]) == (1, "import-failed")


def test_a_vendored_extension_that_needs_its_own_path_is_not_verified():
    setup = """
        from setuptools import Extension, setup
        setup(name="demo", version="1", packages=["demo", "demo.vendor", "demo.vendor._tool"],
              ext_modules=[Extension("demo.vendor._tool.fast", ["fast.c"])])
    """
    files = {f"demo/{folder}__init__.py": "" for folder in ("", "vendor/", "vendor/_tool/")}
    files["fast.c"] = module_source(
        "fast", on_import='if (!PyImport_ImportModule("_tool")) return 0'
    )
    answer = report("build", write_files(Path("p"), {"setup.py": setup, **files}))
    assert (answer["exit"], answer["artifacts"][0]["tested"]) == (0, False)
