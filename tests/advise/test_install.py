"""`install`, with real pip and uv. NVIDIA's tools are faked, following their manuals."""

import hashlib
import os
import subprocess
import sys

import pytest
from run_cli import report
from sample_projects import make_wheel, write_files

from portwright import Access, install_packages

TAG = "py3-none-manylinux_2_17_x86_64"
NVML = """
static void copy(char *to, const char *from) { while ((*to++ = *from++)); }
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { copy(text, "580.82.07"); return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = device; return 0; }
int nvmlDeviceGetName(void *device, char *text, unsigned size) { copy(text, "GTX 1080"); return 0; }
int nvmlDeviceGetCudaComputeCapability(void *device, int *a, int *b) { *a = 6; *b = 1; return 0; }
"""
OLD_SMI = """#!/bin/sh
case "$1" in *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2;; esac
echo "470.82.01, Tesla T4"
"""


@pytest.fixture
def page(releases):
    releases.wheel("dep", "1.0")
    versions = ("1.0+cu102", "2.0", "2.0+cu118", "2.0+cu126", "2.0+cu130")
    return releases.page(
        "builds.html", ("dep", "9.0", "py3-none-any"), *(("lib", v, TAG, "dep") for v in versions)
    )


@pytest.fixture
def environment(tmp_path):
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"])
    return tmp_path / "env"


def installed(environment):
    return sorted(
        path.name.removesuffix(".dist-info") for path in environment.glob("lib/*/*/*.dist-info")
    )


def codes(result):
    return [finding.code for finding in result.findings]


@pytest.mark.parametrize(
    ("machine", "pin", "said"),
    [
        ({"driver": "580.82", "gpus": ["8.9"]}, "lib==2.0+cu130", ["variant-chosen"]),
        ({"driver": "580.82", "gpus": ["6.1"]}, "lib==2.0+cu126", ["variant-chosen"]),
        ({"driver": "580.82", "gpus": ["8.9", "6.1"]}, "lib==2.0+cu126", ["variant-chosen"]),
        ({"driver": "535.104", "gpus": ["8.6"]}, "lib==2.0+cu126", ["variant-chosen"]),
        ({"driver": "470.82", "gpus": ["3.7"]}, "lib==2.0+cu118", ["variant-chosen"]),
        (
            {"driver": "440.33", "gpus": ["7.5"]},
            "lib==1.0+cu102",
            ["variant-chosen", "old-release"],
        ),
        ({"driver": "570.86", "gpus": ["12.0"]}, "lib===2.0", ["cpu-build"]),
        ({}, "lib===2.0", ["cpu-build"]),
        ({"cuda": "none"}, "lib===2.0", []),
        ({"cuda": "11.8"}, "lib==2.0+cu118", ["needs-gpu-driver"]),
    ],
)
def test_the_best_variant_that_runs_is_chosen_and_a_fallback_is_said(page, machine, pin, said):
    result = install_packages(
        "lib", dry_run=True, access=Access(variant_indexes={"lib": page}), **machine
    )
    assert (result.details["pins"], codes(result)) == ([pin, "dep==1.0"], said)


def test_a_build_that_cannot_run_is_rejected(page):
    access = Access(find_links=[page])
    result = install_packages("lib==2.0+cu130", driver="550.54", access=access)
    assert (codes(result), result.details["pins"]) == (["driver-too-old"], [])


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.installer
def test_the_installer_gets_those_builds_and_nothing_else_from_the_variant_index(
    page, environment, installer
):
    options = {
        "python": environment,
        "installer": installer,
        "access": Access(variant_indexes={"lib": page}),
    }
    assert not install_packages("lib", driver="560", **options).exit_code
    assert installed(environment) == ["dep-1.0", "lib-2.0+cu126"]
    assert not install_packages("lib", cuda="none", **options).exit_code
    assert installed(environment) == ["dep-1.0", "lib-2.0"]


@pytest.mark.installer
def test_dependencies_that_are_there_stay(releases, environment):
    releases.wheel("dep", "1.0")
    install_packages("dep", python=environment)
    releases.wheel("dep", "2.0")
    releases.wheel("app", "1.0", requires=["dep"])
    result = install_packages("app", python=environment)
    assert not result.findings
    assert result.details["outcome"].startswith("Installed for Python 3.")
    assert result.details["outcome"].endswith(": app 1.0, with 1 more.")
    assert installed(environment) == ["app-1.0", "dep-1.0"]


@pytest.mark.slow
def test_an_extra_selects_the_variant_but_another_name_is_never_taken(releases):
    releases.wheel("plugin", "1.0", TAG)
    releases.wheel(
        "app", "1.0", requires=["plugin; extra == 'cuda12'", "absent; extra == 'cuda13'"]
    )
    result = install_packages("app", driver="580", dry_run=True)
    assert result.details["pins"] == ["app==1.0", "plugin==1.0"]
    assert "absent" in result.findings[0].message
    releases.wheel("dep", "1.0")
    releases.wheel("dep_cuda12x", "1.0")
    assert install_packages("dep", driver="580", dry_run=True).details["pins"] == ["dep==1.0"]


@pytest.mark.slow
def test_cuda_that_comes_through_a_dependency_or_an_unnumbered_extra(releases):
    for version, runtime in (
        ("1.0", "nvidia-cuda-runtime-cu12==12.8.1"),
        ("2.0", "nvidia-cuda-runtime==13.0.1"),
    ):
        name, _, pinned = runtime.partition("==")
        releases.wheel(name.replace("-", "_"), pinned, TAG)
        releases.wheel("core", version, TAG, requires=[runtime])
        releases.wheel("vision", version, requires=[f"core=={version}"])
    releases.wheel("flow", "1.0", requires=["nvidia-cuda-runtime-cu12; extra == 'and-cuda'"])
    result = install_packages("vision", driver="535", dry_run=True)
    assert (result.details["pins"][:2], codes(result)) == (
        ["vision==1.0", "core==1.0"],
        ["variant-chosen", "old-release"],
    )
    assert (
        "nvidia-cuda-runtime-cu12==12.8.1"
        in install_packages("flow", driver="535", dry_run=True).details["pins"]
    )
    assert codes(install_packages("flow", cuda="11.8", dry_run=True)) == ["no-cuda-build"]


def test_without_a_driver_a_build_that_brings_cuda_is_not_called_a_cpu_build(releases):
    releases.wheel("nvidia_cuda_runtime_cu12", "12.8.1", TAG)
    releases.wheel("core", "1.0", TAG, requires=["nvidia-cuda-runtime-cu12==12.8.1"])
    (finding,) = install_packages("core", dry_run=True).findings
    assert finding.code == "cpu-build"
    assert finding.message.endswith("no GPU will be used. core still installs CUDA's libraries.")


@pytest.mark.slow
def test_packages_that_share_no_toolkit_each_get_their_own(releases, page):
    other = releases.page("other.html", ("old", "1.0+cu110", TAG), ("old", "1.0", TAG))
    options = {
        "driver": "550",
        "dry_run": True,
        "access": Access(variant_indexes={"lib": page, "old": other}),
    }
    for asked in ("old", "old==1.0+cu110"):
        assert install_packages("lib", asked, **options).details["pins"][:2] == [
            "lib==2.0+cu126",
            "old==1.0+cu110",
        ]


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.installer
def test_hashes_are_checked(releases, environment, tmp_path, installer):
    good = hashlib.sha256(make_wheel(tmp_path / "links", "own").read_bytes()).hexdigest()
    releases.wheel("listed", "1.0")
    options = {
        "files": ["r.txt"],
        "python": environment,
        "installer": installer,
        "access": Access(find_links=["links"]),
    }
    for line, expected in (
        (f"listed==1.0 --hash=sha256:{good}", ["hash-mismatch"]),
        (f"own==1.0 --hash=sha256:{'0' * 64}", ["install-failed"]),
        (f"own==1.0 --hash=sha256:{good}\nlisted", []),
    ):
        write_files(tmp_path, {"r.txt": line})
        assert codes(install_packages(**options)) == expected
    assert installed(environment) == ["listed-1.0", "own-1.0"]


def test_a_lock_files_own_index_is_the_only_one_for_its_packages(releases, tmp_path):
    releases.wheel("secret", "1.0", requires=["absent"])
    make_wheel(tmp_path / "private/secret", "secret")
    index = (tmp_path / "private").as_uri()
    lock = f'[[packages]]\nname = "secret"\nversion = "1.0"\nindex = "{index}"'
    write_files(tmp_path, {"pylock.toml": lock})
    assert install_packages(files=["pylock.toml"], dry_run=True).details["pins"] == ["secret==1.0"]


def test_an_old_wheel_is_taken_in_place_of_compiling_and_that_is_said(releases):
    releases.wheel("lib", "1.0", TAG)
    releases.sdist("lib", "2.0", {"a.c": ""})
    result = install_packages("lib", dry_run=True)
    assert (result.details["pins"], codes(result)) == (["lib==1.0"], ["old-release"])
    assert codes(install_packages("lib>1", dry_run=True)) == ["source-only"]


@pytest.mark.parametrize("program", ["nvidia-smi", "NVIDIA Corporation/NVSMI/nvidia-smi"])
@pytest.mark.slow
def test_the_driver_is_read_from_nvidia_smi(page, tmp_path, monkeypatch, program):
    monkeypatch.setenv("PROGRAMW6432", str(tmp_path))
    (write_files(tmp_path, {program: OLD_SMI}) / program).chmod(0o755)
    write_files(
        tmp_path,
        {
            "libnvidia-ml.so.1": "not a library",
            "portwright.toml": f'variant-indexes.lib = "{page}"',
        },
    )
    env = {**os.environ, "PATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path)}
    assert report("install", "lib", "--dry-run", env=env)["pins"][0] == "lib==2.0+cu118"


@pytest.mark.compiled
def test_the_gpu_is_read_from_nvml(page, linux):
    nvml = linux.library("libnvidia-ml.so.1", [], top=NVML)
    env = {**os.environ, "LD_LIBRARY_PATH": str(nvml.path.parent)}
    answer = report("install", "lib", "--dry-run", "--variant-index", f"lib={page}", env=env)
    assert answer["pins"][0] == "lib==2.0+cu126"
    assert (
        "driver 580.82.07 and a GPU of compute capability 6.1" in answer["findings"][0]["message"]
    )
