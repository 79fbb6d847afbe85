"""LLVM's OpenMP runtime beside Intel's real one, and beside another copy of itself."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from sample_projects import ROOT, c_project, make_wheel, members, unpack_release, write_files

from portwright import Access, audit_files, build_wheels, diagnose_load, run_command
from portwright.formats.openmp import with_own_registration
from portwright.model.target import Python, Target
from portwright.toolchain.glibc import fetch_glibc_toolchain
from portwright.workflows.shared.context import open_context

pytestmark = pytest.mark.wine

# intel-openmp 2026.3.0 for win_amd64, and 2021.4.0 for Linux.
INTEL_FOR_WINDOWS = "8cfd19b6b5aac0f96e10ec40ed34930b0761142fb4f056e3a495d440ab559785"
INTEL_FOR_LINUX = "e2240ab8d01472fed04f3544a878cda5da16c26232b7ea1b59132dbfb48b186e"
# Intel's runtime otherwise calls GetNumaNodeProcessorMaskEx, which Wine 8 doesn't have.
ON_WINE = {"KMP_AFFINITY": "disabled"}
TEAM = """static int team(void) { int n = 0;
    _Pragma("omp parallel num_threads(3) reduction(+:n)") n++;
    return n; }"""
# Each argument is a module, or a runtime in which a team of threads is started.
ORDERS = """
    import ctypes, importlib, json, os, subprocess, sys

    def start(name):
        if not name.endswith(".dll"):
            return importlib.import_module(name).answer()
        runtime = ctypes.CDLL(os.path.abspath(name))
        threads = set()
        body = ctypes.CFUNCTYPE(None)(lambda: threads.add(runtime.omp_get_thread_num()))
        runtime.omp_set_num_threads(3)
        getattr(runtime, "__kmpc_fork_call")(None, 0, body)
        return len(threads)

    if sys.argv[1] == "--":
        print([start(name) for name in sys.argv[2:] * 2])
    else:
        with open("results.txt", "w") as results:
            for order in sys.argv[1:]:
                command = [sys.executable, __file__, "--", *order.split(",")]
                done = subprocess.run(command, capture_output=True, text=True)
                print("abort" if "Error #15" in done.stderr else done.stdout.strip(), file=results)
"""


def intel(folder, sha256, name):
    unpack_release("intel-openmp", sha256, folder)
    return next(folder.rglob(name)).read_bytes()


@pytest.fixture(scope="module")
def for_windows(tmp_path_factory, toolchain):
    llvm = (toolchain.runtime_prefixes[0] / "bin/libomp.dll").read_bytes()
    return llvm, intel(tmp_path_factory.mktemp("intel"), INTEL_FOR_WINDOWS, "libiomp5md.dll")


@pytest.fixture(scope="module")
def for_linux(tmp_path_factory):
    target = Target("manylinux_2_28_x86_64", Python(12))
    with open_context(None) as context:
        (prefix,) = fetch_glibc_toolchain(context, target.platform_info).runtime_prefixes
    llvm = (prefix / "lib/libomp.so").read_bytes()
    return llvm, intel(tmp_path_factory.mktemp("intel"), INTEL_FOR_LINUX, "libiomp5.so")


def clashes(report):
    return [finding for finding in report.findings if finding.code == "openmp-clash"]


def test_built_wheels_run_beside_intels_runtime_and_each_other(tmp_path, for_windows):
    wheels = []
    for name in ("first", "second"):
        options = 'extra_compile_args=["/openmp"]'
        project = c_project(
            tmp_path / name, name, options, top=TEAM, result="PyLong_FromLong(team())"
        )
        result = build_wheels(project, settings={"pythons": ["3.12"]}, test=False)
        wheels.append(result.artifacts[0].path.absolute())
    assert not clashes(audit_files(*wheels))
    readme = members(wheels[0])["first-1.0.dist-info/licenses/portwright/README.txt"]
    assert b"Changed: Portwright changed the name under which it registers" in readme
    llvm, intels = for_windows
    write_files(tmp_path, {"orders.py": ORDERS, "libomp.dll": llvm, "libiomp5md.dll": intels})
    works = "[3, 3, 3, 3]"
    expected = {
        "libomp.dll,libiomp5md.dll": "abort",
        "libiomp5md.dll,libomp.dll": "abort",
        "first,libiomp5md.dll": works,
        "libiomp5md.dll,first": works,
        "first,libomp.dll": works,
        "first,second": works,
    }
    settings = {
        "pythons": ["3.12"],
        "test-requires": list(map(str, wheels)),
        "environment": ON_WINE,
    }
    assert run_command(["python", "orders.py", *expected], settings=settings).exit_code == 0
    assert (
        dict(zip(expected, Path("results.txt").read_text().splitlines(), strict=True)) == expected
    )


def test_a_linux_wheel_is_warned_of_since_it_can_still_abort(tmp_path, for_linux):
    options = 'extra_compile_args=["-fopenmp"], extra_link_args=["-fopenmp"]'
    project = c_project(tmp_path / "p", "demo", options, top=TEAM, result="PyLong_FromLong(team())")
    python = f"3.{sys.version_info.minor}"
    settings = {"pythons": [python], "targets": ["linux_x86_64"]}
    result = build_wheels(project, settings=settings, test=False)
    assert [(f.code, f.severity) for f in result.findings] == [("openmp-clash", "warning")]
    files = members(result.artifacts[0].path)
    assert "demo-1.0.dist-info/licenses/portwright/llvm-openmp/LICENSE.TXT" in files
    write_files(tmp_path, {**files, "libiomp5.so": for_linux[1]})

    def run(mode):
        code = f"import ctypes; ctypes.CDLL('./libiomp5.so', ctypes.{mode}).omp_get_max_threads()"
        command = [sys.executable, "-c", f"{code}; import demo; print(demo.answer())"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert "Error #15" in run("RTLD_LOCAL").stderr
    assert run("RTLD_GLOBAL").stdout == "3\n"  # the module's calls go to Intel's


def test_audit_reports_the_runtimes_that_would_meet(tmp_path, for_windows):
    llvm, intels = for_windows

    def audited(name, files, requires=()):
        wheel = make_wheel(tmp_path, name, tag="py3-none-win_amd64", files=files, requires=requires)
        found = clashes(audit_files(wheel, access=Access(no_index=True)))
        return [(finding.severity, finding.message) for finding in found]

    ((severity, message),) = audited("both", {"a/libomp.dll": llvm, "b/libiomp5md.dll": intels})
    assert severity == "warning"
    assert "a/libomp.dll, b/libiomp5md.dll" in message
    assert [row[0] for row in audited("tensors", {"t/libiomp5md.dll": intels})] == ["note"]
    ((severity, message),) = audited("addon", {"a/libomp.dll": llvm}, ["tensors"])
    assert severity == "warning"
    assert "tensors 1.0, which it requires" in message
    assert not audited("safe", {"a/libomp.dll": with_own_registration(llvm, "safe")}, ["tensors"])
    assert with_own_registration(intels, "signed") is None


def test_doctor_on_linux_names_the_runtimes(tmp_path, for_linux):
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", "env"])
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    load = "import ctypes, os; runtime = ctypes.CDLL(os.path.dirname(__file__) + '/{}')"
    for package, name, data in zip("ab", ("libomp.so", "libiomp5.so"), for_linux, strict=True):
        write_files(site / package, {name: data, "__init__.py": load.format(name)})
    starts = "import a, b; a.runtime.omp_get_max_threads(); b.runtime.omp_get_max_threads()"
    write_files(site, {"starts.py": starts, "loads.py": "import a, b"})
    for module, severity in {"starts": "error", "loads": "warning", "a": "warning"}.items():
        (finding,) = diagnose_load(module, python=tmp_path / "env").findings
        assert (finding.code, finding.severity) == ("openmp-clash", severity)
        assert "a/libomp.so" in finding.message
        assert "b/libiomp5.so" in finding.message
    assert len(clashes(audit_files(site))) == 1
    (site / "b/libiomp5.so").unlink()
    assert not diagnose_load("a", python=tmp_path / "env").findings


def test_doctor_on_windows_passes_a_copy_that_was_made_safe(tmp_path, for_windows):
    llvm, intels = for_windows
    start = "import ctypes, os\n"
    start += "for name in ({!r}, 'libiomp5md.dll'):\n"
    start += "    ctypes.CDLL(os.path.abspath(name)).omp_get_max_threads()\n"
    ask = """
        from portwright import diagnose_load
        with open("answers.txt", "w") as file:
            for name in ("plain", "safe"):
                found = diagnose_load(name).findings
                print([(f.code, f.message.count(".dll")) for f in found], file=file)
    """
    files = {
        "libomp.dll": llvm,
        "libomp-safe.dll": with_own_registration(llvm, "safe"),
        "libiomp5md.dll": intels,
        "plain.py": start.format("libomp.dll"),
        "safe.py": start.format("libomp-safe.dll"),
        "ask.py": ask,
    }
    write_files(tmp_path, files)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    settings = {
        "test-requires": project["dependencies"],
        "environment": {**ON_WINE, "PYTHONPATH": f"Z:{ROOT / 'src'}"},
    }
    assert run_command(["python", "ask.py"], settings=settings).exit_code == 0
    assert Path("answers.txt").read_text().splitlines() == ["[('openmp-clash', 2)]", "[]"]
