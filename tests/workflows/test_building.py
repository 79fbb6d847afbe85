"""Builds that succeed, through real Wine, CPython and clang."""

import os
import re
import shutil
from pathlib import Path

import pytest
from run_cli import report
from sample_projects import (
    EXAMPLES,
    c_project,
    commit_all,
    make_tar,
    members,
    module_source,
    snapshot,
    write_files,
)

from portwright import build_wheels
from portwright.formats.native import read_binary
from portwright.host.cache import Cache

pytestmark = pytest.mark.wine


def answers(value, module="demo"):
    return f'python -c "import {module}; assert {module}.answer() == {value!r}, {module}.answer()"'


def built(*sources, **settings):
    result = build_wheels(*sources, settings={k.replace("_", "-"): v for k, v in settings.items()})
    assert result.exit_code == 0, result.findings
    assert result.artifacts
    assert all(artifact.tested for artifact in result.artifacts)
    return result


def test_abi3_is_built_once_and_tested_on_every_python():
    pythons = ["3.14t", "3.14", "3.13t", "3.13", "3.12", "3.11", "3.10"]
    result = built(EXAMPLES / "with-setuptools", pythons=pythons)
    assert {a.path.name: [trial.python for trial in a.trials] for a in result.artifacts} == {
        "primes-1.0-cp310-abi3-win_amd64.whl": ["3.10", "3.11", "3.12", "3.13", "3.14"],
        "primes-1.0-cp313-cp313t-win_amd64.whl": ["3.13t"],
        "primes-1.0-cp314-cp314t-win_amd64.whl": ["3.14t"],
    }
    module = read_binary(members(result.artifacts[0].path)["primes/_sieve.pyd"])
    assert [need.name for need in module.needs if "python" in need.name] == ["python3.dll"]


@pytest.mark.parametrize(
    ("example", "loaded", "bundled"),
    [
        ("with-cmake", "norms._norms", ["libomp"]),
        ("with-meson", "wordcount._count", []),
        ("with-ctypes", "checksum/checksum.dll", ["zlib"]),
    ],
)
def test_examples_build_reproducibly(example, loaded, bundled):
    result = built(EXAMPLES / example)
    (artifact,) = result.artifacts
    assert result.findings == ()
    assert loaded in artifact.trials[0].loaded
    libraries = [
        Path(name).name
        for name in members(artifact.path)
        if re.search(r"-[0-9a-f]{32}\.dll$", name)
    ]
    assert [name.partition("-")[0] for name in libraries] == bundled
    (again,) = build_wheels(EXAMPLES / example, out="again", test=False).artifacts
    assert not again.tested
    assert again.path.read_bytes() == artifact.path.read_bytes()


def test_a_wheel_does_not_depend_on_the_machine(tmp_path):
    first = c_project(
        tmp_path / "first",
        top="#ifdef __SSE4_2__\n#error built for this CPU\n#endif",
        result='PyUnicode_FromString(__FILE__ " " __DATE__ " " __TIME__)',
        extension='extra_compile_args=["-march=native"]',
    )
    second = shutil.copytree(first, tmp_path / "zweite Kopie é 中")
    before = snapshot(first)
    one = report("build", first)
    two = report("build", second, "--out", "mit Lücke", "--offline")
    assert one["codes"] == two["codes"] == ["march-native"]
    assert snapshot(first) == before
    wheel, other = (Path(answer["artifacts"][0]["path"]) for answer in (one, two))
    assert wheel.read_bytes() == other.read_bytes()
    content = b"".join(members(wheel).values()).replace(b"\\", b"/")
    assert not any(os.fsencode(path) in content for path in (tmp_path, Cache().home))


def test_config_settings_and_variables_reach_an_in_tree_backend(tmp_path, monkeypatch):
    backend = """
        import os
        from setuptools import build_meta

        def build_wheel(folder, config_settings=None, metadata_directory=None):
            words = [*config_settings["word"], os.getenv("INHERITED"), os.getenv("GIVEN"), os.name]
            with open("words.h", "w") as header:
                header.write(f'#define WORDS "{" ".join(words)}"')
            return build_meta.build_wheel(folder)
    """
    pyproject = """
        [build-system]
        requires = ["setuptools"]
        build-backend = "backend"
        backend-path = ["tools"]
    """
    files = {"tools/backend.py": backend, "pyproject.toml": pyproject}
    c_project(
        tmp_path / "p", files=files, top='#include "words.h"', result="PyUnicode_FromString(WORDS)"
    )
    monkeypatch.setenv("INHERITED", "c")
    options = ["-C", "word=a", "-C", "word=b", "--env", "GIVEN=d"]
    answer = report("build", "p", *options, "--test-command", answers("a b c d nt"))
    assert (answer["exit"], answer["artifacts"][0]["tested"]) == (0, True), answer


def test_a_git_url_gets_its_version_from_the_tag(tmp_path):
    files = {
        "setup.py": """
            from setuptools import Extension, setup
            setup(name="demo", ext_modules=[Extension("demo", ["demo.c"])])
        """,
        "pyproject.toml": """
            [build-system]
            requires = ["setuptools", "setuptools-scm"]
            [tool.setuptools_scm]
        """,
    }
    repository = commit_all(c_project(tmp_path / "r", files=files), "v2.5")
    (artifact,) = built(f"git+{repository.as_uri()}@v2.5").artifacts
    assert artifact.path.name == "demo-2.5-cp312-cp312-win_amd64.whl"


def test_a_third_party_patches_a_requirement_whose_dependency_has_no_wheel(tmp_path):
    setup = """
        from setuptools import Extension, setup
        setup(name="{0}", version="1", ext_modules=[Extension("{0}", ["m.c"])],
              install_requires={1})
    """
    for name, top, requires in [
        ("pw_app", "#include <sys/mman.h>", ["pw_lib"]),
        ("pw_lib", "", []),
    ]:
        files = {"p/setup.py": setup.format(name, requires), "p/m.c": module_source(name, top)}
        make_tar(tmp_path / f"sdists/{name}-1.tar.gz", files)
    patch = "--- a/m.c\n+++ b/m.c\n@@ -2,3 +2,2 @@\n #include <Python.h>\n-#include <sys/mman.h>\n"
    patch += f" {module_source().splitlines()[3]}\n"
    settings = '[package.pw-app]\npatches = ["patches/app.patch"]'
    write_files(tmp_path, {"patches/app.patch": patch.encode(), "portwright.toml": settings})
    test = f"{answers(42, 'pw_app')} && {answers(42, 'pw_lib')}"
    answer = report("build", "pw-app==1", "-f", "sdists", "--test-command", test)
    assert (answer["exit"], answer["artifacts"][0]["tested"]) == (0, True), answer


def test_cffi_and_numpy_headers(tmp_path):
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools", "cffi", "numpy"]',
        "setup.py": """
            from setuptools import setup
            setup(name="demo", version="1", py_modules=[], cffi_modules=["make.py:ffi"],
                  install_requires=["cffi"])
        """,
        "make.py": """
            import cffi, numpy
            ffi = cffi.FFI()
            ffi.cdef("int sizes(void);")
            ffi.set_source("demo", '''#include <numpy/npy_common.h>
                int sizes(void) { return 10 * sizeof(npy_intp) + sizeof(npy_long); }''',
                include_dirs=[numpy.get_include()])
        """,
    }
    test = 'python -c "import demo; assert demo.lib.sizes() == 84"'
    assert built(write_files(tmp_path / "p", files), test_command=test).findings == ()


def test_openmp_a_library_and_a_build_tool_under_setuptools(tmp_path):
    files = {
        "setup.py": r"""
            import subprocess
            from setuptools import Extension, setup
            subprocess.check_call(["nasm", "-fwin64", r"asm\seven.asm", r"-oC:\src\seven.obj"])
            setup(name="demo", version="1", packages=[], ext_modules=[Extension("demo", ["demo.c"],
                  libraries=["yaml"], extra_objects=["seven.obj"], extra_compile_args=["/openmp"])])
        """,
        "asm/seven.asm": "global seven\nsection .text\nseven: mov eax, 7\nret\n",
    }
    top = """#include <yaml.h>
        int seven(void);
        static int team(void) { int n = 0;
            _Pragma("omp parallel num_threads(3) reduction(+:n)") n++;
            return n; }"""
    result = 'Py_BuildValue("iic", seven(), team(), *yaml_get_version_string())'
    project = c_project(tmp_path / "p", files=files, top=top, result=result)
    test = answers((7, 3, b"0"))
    (artifact,) = built(
        project, libraries=["yaml"], build_tools=["nasm"], test_command=test
    ).artifacts
    dlls = (Path(name).name for name in members(artifact.path) if name.endswith(".dll"))
    assert sorted(name.partition("-")[0] for name in dlls) == ["libomp", "yaml"]


def test_code_that_knows_windows_only_as_msvc_is_built_again(tmp_path):
    project = c_project(tmp_path / "p", top="#ifndef _MSC_VER\n#include <sys/mman.h>\n#endif")
    assert [finding.code for finding in built(project).findings] == ["msvc-dialect"]


def test_pythons_that_only_setup_py_rules_out_are_skipped_and_each_other_gets_its_build(tmp_path):
    setup = """
        import sys
        from setuptools import Extension, setup
        native = [Extension("demo", ["demo.c"])] if sys.version_info >= (3, 12) else []
        setup(name="demo", version="1", py_modules=["m"], python_requires=">=3.11",
              ext_modules=native)
    """
    project = c_project(tmp_path / "p", files={"setup.py": setup, "m.py": ""})
    result = built(project, pythons=["3.10", "3.11", "3.12"])
    assert {a.path.name: [trial.python for trial in a.trials] for a in result.artifacts} == {
        "demo-1-py3-none-any.whl": ["3.11"],
        "demo-1-cp312-cp312-win_amd64.whl": ["3.12"],
    }
    assert "demo cp310-win_amd64" in [skipped.what for skipped in result.skipped]


def test_floating_point_exceptions_reach_microsofts_runtime(tmp_path):
    top = """#include <fenv.h>
        #include <windows.h>
        static long seen(void) {
            FARPROC test = GetProcAddress(GetModuleHandleA("ucrtbase.dll"), "fetestexcept");
            feclearexcept(FE_ALL_EXCEPT);
            feraiseexcept(FE_INVALID);
            return ((int (*)(int))test)(0x1f);
        }"""
    project = c_project(tmp_path / "p", top=top, result="PyLong_FromLong(seen())")
    assert built(project, test_command=answers(0x10)).findings == ()  # their FE_INVALID
