"""Logs that show their own cause: builds that failed, and the errors of pip, Poetry and conda."""

import subprocess
import sys

import pytest
from indexes import LINUX
from sample_projects import write_files

from portwright import explain_install

BUILD = """Collecting demo
  Getting requirements to build wheel ... error
  error: subprocess-exited-with-error
      {}
      [end of output]
  ERROR: Failed building wheel for demo
"""
WINDOWS = "creating build\\lib.win-amd64-cpython-312\n      "
MAC = "creating build/lib.macosx-11.0-arm64-cpython-312\n      "
DEBIAN = "x86_64-linux-gnu-gcc -c a.c\n      "
ALPINE = "creating build/temp.linux-x86_64-cpython-312/x86_64-linux-musl\n      "


@pytest.fixture(autouse=True)
def published(releases):
    releases.wheel("demo", "1.0")


def causes(log, **options):
    return [f for f in explain_install(log=log, **options).findings if f.severity == "error"]


@pytest.mark.parametrize(
    ("output", "code", "mention"),
    [
        (
            f"{WINDOWS}error: Microsoft Visual C++ 14.0 or greater is required",
            "missing-program",
            "portwright install demo",
        ),
        (f"{WINDOWS}CMake Error: CMAKE_C_COMPILER not set", "missing-program", "Build Tools"),
        (
            f"{DEBIAN}error: command 'gcc' failed: No such file or directory",
            "missing-program",
            "apt install build-essential`.",
        ),
        (f"{MAC}xcrun: error: invalid active developer path", "missing-program", "xcode-select"),
        ("error: can't find Rust compiler", "missing-program", "rustup"),
        (
            f"{DEBIAN}a.c:1:10: fatal error: Python.h: No such file or directory",
            "missing-library",
            "python3-dev",
        ),
        (
            f"{MAC}a.c:1:10: fatal error: 'portaudio.h' file not found",
            "missing-library",
            "brew install portaudio",
        ),
        (
            f"{ALPINE}a.c:1:10: fatal error: ffi.h: No such file or directory",
            "missing-library",
            "apk add libffi-dev",
        ),
        (
            f"{WINDOWS}a.c(1): fatal error C1083: Cannot open include file: 'hdf5.h': No such",
            "missing-library",
            "conda-forge hdf5",
        ),
        (
            f"{WINDOWS}a.h(1): fatal error C1083: Cannot open include file: 'io.h': No such",
            "missing-library",
            "Windows SDK",
        ),
        (f"{DEBIAN}/usr/bin/ld: cannot find -lssl", "missing-library", "libssl-dev"),
        ("Error: pg_config executable not found.", "missing-program", "libpq-dev"),
        ("error: command 'swig' failed: No such file or directory", "missing-program", "swig"),
        (
            "CMake Error at A.cmake:2 (message):\n  Could NOT find ZLIB (missing: X)",
            "missing-library",
            "zlib1g-dev",
        ),
        ("ModuleNotFoundError: No module named 'torch'", "missing-module", "--no-build-isolation"),
        ("ModuleNotFoundError: No module named 'pkg_resources'", "build-failed", "setuptools<82"),
        (
            "AttributeError: module 'pkgutil' has no attribute 'ImpImporter'",
            "python-too-new",
            "3.12",
        ),
        ("UnicodeDecodeError: 'gbk' codec can't decode byte 0x80", "build-failed", "PYTHONUTF8=1"),
        (
            "a.c:2:1: fatal error: longintrepr.h: No such file or directory",
            "python-too-new",
            "older Python",
        ),
        ("c++: fatal error: Killed signal terminated program cc1plus", "build-failed", "MAX_JOBS"),
        ("OSError: CUDA_HOME environment variable is not set.", "missing-program", "nvcc"),
        # What a build went on without, or a probe's failure, is not its cause.
        (
            "-- Could NOT find ZLIB (missing: X)\na.c:3:1: error: expected ';'",
            "compile-error",
            "not known",
        ),
        (
            "t.c:1:1: fatal error: zlib.h: No such file\na.c:3:1: error: expected ';'",
            "compile-error",
            "not known",
        ),
        (
            "RequiredException:\nThe headers could not be found for jpeg",
            "missing-library",
            "libjpeg-dev",
        ),
        (
            "ModuleNotFoundError: No module named 'setuptools'",
            "missing-module",
            "without isolation",
        ),
        (f"{ALPINE}a.h:1:1: fatal error: limits.h: No such file", "missing-library", "build-base"),
        ("RuntimeError: the moon is full", "build-failed", "the moon is full"),
        ("nothing", "build-failed", "but not why"),
    ],
)
def test_the_cause_of_a_failed_build(output, code, mention):
    (finding,) = causes(BUILD.format(output))
    assert finding.code == code
    assert mention in f"{finding.message} {finding.hint} {finding.excerpt}"


def test_each_failed_build_has_its_own_cause():
    other = BUILD.format("error: can't find Rust compiler").replace("for demo", "for other")
    first, second = causes(BUILD.format("ModuleNotFoundError: No module named 'numpy'") + other)
    assert ("demo uses numpy" in first.message, "of other" in second.message) == (True, True)


@pytest.mark.installer
@pytest.mark.parametrize("installer", ["pip", "uv pip"])
def test_a_build_that_a_real_installer_ran(installer, tmp_path):
    system = 'build-system = { requires = [], build-backend = "backend", backend-path = ["."] }'
    write_files(tmp_path, {"p/pyproject.toml": system, "p/backend.py": "import pkg_resources"})
    command = [sys.executable, "-m", *installer.split(), "install", "--target=out", "./p"]
    log = subprocess.run(command, capture_output=True, text=True, check=False)
    assert causes(log.stdout + log.stderr, python="3.12")[0].code == "build-failed"


@pytest.mark.parametrize(
    ("log", "code", "mention"),
    [
        ("Unable to find installation candidates for native (1.0)", "no-wheel-for-os", "native"),
        (
            "Because app depends on demo (^2.0) which doesn't match any versions, version "
            "solving failed.",
            "no-such-release",
            ">=2.0",
        ),
        (
            "Because a (1.0) depends on b (>=2)\n and app depends on b (1.0), version solving "
            "failed.",
            "version-conflict",
            "b (>=2)",
        ),
        (
            "The current project's supported Python range (>=3.8) is not compatible with some\n "
            "- scipy requires Python <3.13,>=3.9, so it will not be satisfied",
            "requires-python",
            "<3.13,>=3.9",
        ),
        (
            "PackagesNotFoundError: The following packages are not available:\n\n  - "
            "absent=1.0\n\nCurrent channels:\n\n  - https://example.org/main/osx-arm64",
            "no-such-release",
            "absent=1.0 for osx-arm64.",
        ),
        (
            "ResolvePackageNotFound:\n  - zlib==1.2.11=h7b6447c_3\n",
            "no-such-release",
            "--from-history",
        ),
        (
            "LibMambaUnsatisfiableError: Encountered problems while solving:\n  - nothing "
            "provides __glibc >=2.28 needed by lib-1.0",
            "system-too-old",
            "glibc >=2.28",
        ),
        (
            "UnsatisfiableError: found\n  - lib -> python[version='3.7.*']\n\nYour python: "
            "python=3.11",
            "requires-python",
            "lib",
        ),
        (
            "ERROR: pip's dependency resolver\na 1.0 requires b<2, but you have b 2.0 which is "
            "incompatible.",
            "broken-requirement",
            "b<2",
        ),
        (
            "ERROR: Could not install packages due to an OSError: [Errno 28] No space left on "
            "device",
            "disk-full",
            "TMPDIR",
        ),
    ],
)
def test_an_installers_own_failure(releases, log, code, mention):
    releases.wheel("native", "1.0", LINUX)
    (finding,) = causes(log, target="macosx_arm64", python="3.12")
    assert finding.code == code and mention in finding.message + finding.hint


def test_a_guess_comes_first_and_a_rejected_wheel_is_not_blamed_on_it():
    log = "ERROR: demo-1.0-cp310-cp310-win_amd64.whl is not a supported wheel on this platform."
    guess, cause = explain_install(log=log).findings
    assert (guess.code, cause.code) == ("machine-guessed", "wrong-wheel")
    assert "only for Python 3.10 on Windows x64" in cause.message


def test_a_conflict_is_kept_even_if_the_index_no_longer_shows_it(releases):
    log = (
        "ERROR: Cannot install -r r.txt (line 4) and demo>=1 because of conflicts.\n"
        "The conflict is caused by:\n    The user requested demo>=1\n"
        "    app 2.0 depends on demo<1\nERROR: ResolutionImpossible"
    )
    releases.wheel("app", "2.0")
    (finding,) = causes(log)
    assert finding.code == "version-conflict" and "app 2.0 depends on demo<1" in finding.message


@pytest.mark.slow
def test_the_versions_that_pip_lists_tell_its_python(releases):
    releases.wheel("lib", "1.0", "cp310-cp310-win_amd64")
    releases.wheel("lib", "2.0", "cp310-cp310-win_amd64", "cp313-cp313-win_amd64")
    log = "ERROR: Could not find a version that satisfies the requirement lib==1.0"
    result = explain_install(log=f"{log} (from versions: 2.0)")
    assert (result.details["target"]["python"], result.findings[1].code) == (
        "3.13",
        "python-too-new",
    )


def test_the_release_that_was_built_is_the_one_that_is_explained(releases):
    releases.sdist("demo", "0.9", {"a.c": ""})
    log = BUILD.format("Downloading demo-0.9.tar.gz\nerror: can't find Rust compiler")
    result = explain_install(log=log)
    assert result.details["remedies"][0]["change"] == "Use demo 1.0"


def test_a_message_that_a_console_wrapped_is_still_known():
    output = (
        "The detected CUDA version (10.1) mismatches the version\nthat was used to compile "
        "PyTorch (11.3)"
    )
    assert causes(BUILD.format(output))[0].code == "mixed-cuda"


def test_what_an_installer_overcame_is_not_a_cause():
    retry = "Collecting demo\nWARNING: Retrying (Retry(total=4)) after ReadTimeoutError\n"
    done = f"{retry}Running setup.py install for demo ... done\nSuccessfully installed demo-1.0\n"
    assert causes(done) == []
    (finding,) = causes(f"{done}ModuleNotFoundError: No module named 'cv2'")
    assert "opencv-python" in finding.hint and "isolation" not in finding.hint
    (finding,) = causes(retry + BUILD.format("error: can't find Rust compiler"))
    assert finding.code == "missing-program"
    (finding,) = causes('  File "/uv/conda/pip.py", line 1\nTimeoutError: too slow')
    assert "not known" in finding.message


def test_a_cause_that_holds_only_for_a_guessed_python_is_left_out(releases):
    releases.wheel("old", "1.0", "cp36-cp36m-manylinux1_x86_64")
    log = "ERROR: old-1.0-cp36-cp36m-manylinux1_x86_64.whl is not a supported wheel"
    (finding,) = causes(log)
    assert "Alpine" in finding.message


def test_a_platform_without_any_release_is_named_when_the_log_shows_none(releases):
    releases.wheel("native", "1.0", "py3-none-manylinux_2_17_x86_64", "py3-none-win_amd64")
    log = "ERROR: Could not find a version that satisfies the requirement native"
    _, finding = explain_install(log=f"{log} (from versions: none)").findings
    assert finding.code == "log-unexplained" and "No release installs on macOS" in finding.message
