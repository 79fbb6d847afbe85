"""The cause that is given for a failed build."""

import pytest

from portwright.build.diagnosis import explain_failure
from portwright.build.working_copy import WorkingCopy
from portwright.runners.base import CompletedRun
from portwright.toolchain.wrappers.compile_log import CompileFailure, CompileLog


def explained(folder, output="", errors=None, **options):
    compile_log = CompileLog(frozenset())
    if errors is not None:
        compile_log.add_failure(CompileFailure(errors, folder, (), (), True, False))
    source = WorkingCopy(folder, folder, frozenset())
    return explain_failure(source, compile_log, CompletedRun(1), output, **options)


@pytest.mark.parametrize(
    ("errors", "code", "named", "place"),
    [
        ("a.c:3:1: fatal error: 'zlib.h' file not found", "missing-library", "zlib.h", ("a.c", 3)),
        ("a.c:1:1: fatal error: 'atlbase.h' file not found", "needs-msvc", "atlbase.h", ("a.c", 1)),
        ("s/../a.c:7:2: error: expected ';'", "compile-error", "expected ';'", ("a.c", 7)),
        ("lld: error: unable to find library -lpng", "missing-library", "png", (None, None)),
        ("ld.lld: error: undefined symbol: crc32", "link-error", "crc32", (None, None)),
        ("ld.lld: error: undefined symbol: ?f@@YAHXZ", "needs-msvc-abi", "MSVC", (None, None)),
        ("Killed", "compile-error", "killed", (None, None)),
    ],
)
def test_the_compilers_first_error_is_the_cause(tmp_path, errors, code, named, place):
    finding = explained(tmp_path, "error: command failed", errors)
    assert (finding.code, (finding.path, finding.line)) == (code, place)
    assert named in finding.message


RUST = "error[E0433]: no `unix` in `os`\n --> src/lib.rs:2:9\n\nerror: could not compile `x` (lib)"
TRACEBACK = 'Traceback\n  File "<string>", line 4, in <module>\nOSError: no git'


@pytest.mark.parametrize(
    ("output", "code", "named", "path"),
    [
        ("CMake Error at x:1:\n  Could NOT find ZLIB", "missing-library", "ZLIB", None),
        ('meson.build:2:0: ERROR: Dependency "gsl" not found', "missing-library", "gsl", None),
        ("CMake Error at x:1:\n  Unknown option", "build-failed", "configured", None),
        ("nvcc: error: -dlto is not supported", "nvcc-option", "-dlto", None),
        (RUST, "compile-error", "no `unix` in `os`", "src/lib.rs"),
        (TRACEBACK, "build-failed", "OSError: no git", "setup.py"),
        ("error: package directory 'x' does not exist", "build-failed", "backend failed", None),
    ],
)
def test_otherwise_the_build_systems_own_error_is(tmp_path, output, code, named, path):
    finding = explained(tmp_path, output)
    assert (finding.code, finding.path) == (code, path)
    assert named in finding.message


def test_any_error_of_a_cargo_project_is_cargos(tmp_path):
    finding = explained(tmp_path, "error: failed to parse manifest", is_cargo=True)
    assert finding.message == "Cargo failed: failed to parse manifest."
