"""Well-known GPU projects, on local indexes that are laid out as theirs are."""

import subprocess
import sys

import pytest
from indexes import LINUX, WIN
from run_cli import report
from sample_projects import make_wheel

from portwright import Access, explain_install, install_packages

OFFICIAL = Access(official_indexes=True)
RUNTIMES = {"2.6.0": "12.4.127", "2.7.1": "12.6.77", "2.8.0": "12.8.90"}
VISION = {"2.6.0": "0.21.0", "2.7.1": "0.22.1", "2.8.0": "0.23.0"}
PASCAL = {"driver": "550.163", "gpus": ["6.1"]}
ADA = {"driver": "572.16", "gpus": ["8.9"]}


@pytest.fixture(autouse=True)
def published(releases, server, monkeypatch):
    monkeypatch.setenv("PORTWRIGHT_PYTORCH_INDEX", f"{server.url}/whl")
    monkeypatch.setenv("PORTWRIGHT_LLAMA_CPP_INDEX", f"{server.url}/whl")
    releases.wheel("dep", "1.0")
    for version, runtime in RUNTIMES.items():
        releases.wheel("nvidia_cuda_runtime_cu12", runtime)
        needs = [f"nvidia-cuda-runtime-cu12=={runtime}; sys_platform == 'linux'", "dep"]
        releases.wheel("torch", version, WIN, "py3-none-manylinux_2_17_x86_64", requires=needs)
        releases.wheel("torchvision", VISION[version], requires=[f"torch=={version}"])


def publish_officially(server, label, name, version, requires=()):
    folder = server.folder / "whl" / label / name.replace("_", "-")
    wheel = make_wheel(folder, name, version, "py3-none-any", requires)
    with (folder / "index.html").open("a") as page:
        page.write(f'<a href="{wheel.name.replace("+", "%2B")}">file</a>')


def why(*requirements, target="win_amd64", **options):
    return explain_install(*requirements, target=target, python="3.12", **options)


def codes(result):
    return [(finding.code, finding.severity) for finding in result.findings]


def remedies(result):
    return [
        (" && ".join(each["commands"]), each["verified"]) for each in result.details["remedies"]
    ]


def asked_officially(server):
    return [path for path, _ in server.requests if path.startswith("/whl")]


def test_a_cpu_torch_beside_a_gpu_gets_a_command_and_no_other_index_is_asked(server):
    result = why("torchvision", "dep", **ADA)
    assert codes(result) == [("cpu-build", "warning")]
    assert "--official-indexes" in result.findings[0].hint
    first = (
        f"python -m pip install torch==2.8.0+cu129 torchvision --upgrade --index-url {server.url}"
    )
    then = "python -m pip install torchvision dep torch==2.8.0"
    assert remedies(result) == [(f"{first}/whl/cu129 && {then}", False)]
    assert asked_officially(server) == []
    assert codes(why("torch")) == codes(why("torch", cuda="none", **ADA))[1:] == []


def test_the_official_index_is_checked_on_request_for_its_own_packages_alone(server):
    publish_officially(server, "cu126", "torch", "2.8.0+cu126", ["dep"])
    publish_officially(server, "cu126", "torchvision", "0.23.0+cu126", ["torch==2.8.0+cu126"])
    publish_officially(server, "cu126", "dep", "9.0")
    ((command, verified),) = remedies(why("torchvision", access=OFFICIAL, **ADA))
    assert verified
    assert "torchvision==0.23.0+cu126 torch==2.8.0+cu126 --extra-index-url" in command
    assert {path.split("/")[3] for path in asked_officially(server)} == {"torch", "torchvision"}


def test_a_build_that_the_official_index_lacks_is_not_offered():
    result = why("torch", access=OFFICIAL, **ADA)
    assert remedies(result) == []
    assert "has no build that fits" in result.findings[0].hint


@pytest.mark.installer
def test_install_takes_the_family_from_the_official_index_and_nothing_else(server, tmp_path):
    publish_officially(server, "cu126", "torch", "2.8.0+cu126", ["dep"])
    publish_officially(server, "cu126", "dep", "9.0")
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"])
    options = ["--python", tmp_path / "env", "--driver=550.163", "--gpu=6.1"]
    assert report("install", "torch", "--dry-run", *options)["pins"][0] == "torch==2.7.1"
    assert asked_officially(server) == []
    assert report("install", "torch", "--official-indexes", *options)["codes"] == ["variant-chosen"]
    names = sorted(path.name for path in tmp_path.glob("env/lib/*/*/*.dist-info"))
    assert names == ["dep-1.0.dist-info", "torch-2.8.0+cu126.dist-info"]


def test_install_stays_within_the_requested_versions(server):
    publish_officially(server, "cu128", "torch", "2.7.1+cu128")
    blackwell = {"driver": "570.124", "gpus": ["12.0"]}
    result = install_packages("torch==2.6.0", access=OFFICIAL, dry_run=True, **blackwell)
    assert "torch==2.7.1+cu128" not in result.details["pins"]
    assert {finding.code for finding in result.findings} & {"cpu-build", "gpu-unsupported"}


def test_a_wheel_that_dropped_the_gpu_before_its_toolkit_did():
    result = why("torch==2.8.0", "torchvision==0.23.0", target="linux_x86_64", **PASCAL)
    assert codes(result) == [("gpu-unsupported", "error")]
    assert remedies(result)[0] == ("python -m pip install torch==2.7.1 torchvision", True)
    assert not any(row["runs"] for row in result.details["variants"])


def test_a_gpu_that_is_too_new_gets_a_later_release_and_never_the_cpu():
    result = why("torch==2.6.0", target="linux_x86_64", driver="570.124", gpus=["12.0"])
    assert remedies(result)[0] == ("python -m pip install torch==2.8.0", True)
    assert not any("CPU" in each["change"] for each in result.details["remedies"])


def test_a_label_leads_to_its_index(server):
    result = why("torch==2.6.0+cu124")
    assert "for the CPU" in result.findings[0].hint
    command = f"python -m pip install torch==2.6.0+cu124 --index-url {server.url}/whl/cu124"
    assert remedies(result)[0] == (command, False)


def test_the_driver_and_the_gpu_are_checked_against_dependencies(releases):
    for version in ("9.10.2.21", "9.19.0.56"):
        releases.wheel("nvidia_cudnn_cu12", version)
    releases.wheel("nvidia_cublas", "13.1.0")
    releases.wheel("net", "1.0", requires=["nvidia-cudnn-cu12"])
    releases.wheel("fast", "1.0", requires=["nvidia-cublas"])
    result = why("net", **PASCAL)
    assert "dropped compute capability 6.1 in 9.11" in result.findings[0].message
    assert "nvidia-cudnn-cu12==9.10.2.21" in remedies(result)[0][0]
    assert codes(why("fast", **ADA)) == [("driver-too-old", "error")]


def test_a_build_that_exists_only_for_linux_does_not_run_on_windows(releases):
    releases.wheel("nvidia_cublas_cu12", "12.5", WIN, LINUX)
    needs = ["nvidia-cublas-cu12; extra == 'and-cuda'"]
    releases.wheel("tensorflow", "2.19.0", WIN, LINUX, requires=needs)
    result = why("tensorflow", **ADA)
    assert codes(result) == [("cpu-build", "warning")]
    assert [row["runs"] for row in result.details["variants"]] == [False]
    assert "WSL" in result.details["remedies"][0]["change"]
    plain = why("tensorflow", target="linux_x86_64", **ADA)
    assert codes(plain) == [("cuda-at-run-time", "note")] and "[and-cuda]" in remedies(plain)[0][0]
    assert codes(why("tensorflow[and-cuda]", target="linux_x86_64", **ADA)) == []


def test_a_build_under_another_name_is_chosen_by_the_driver(releases):
    releases.wheel("onnxruntime", "1.28.0", WIN)
    for version in ("1.20.1", "1.28.0"):
        releases.wheel("onnxruntime_gpu", version, WIN)
    assert remedies(why("onnxruntime", **ADA)) == [
        ("python -m pip install onnxruntime-gpu==1.20.1", True)
    ]
    assert codes(why("onnxruntime-gpu", **ADA)) == [("driver-too-old", "error")]


def test_an_index_whose_versions_have_no_label(releases, server):
    releases.sdist("llama_cpp_python", "0.3.30", {"CMakeLists.txt": ""})
    publish_officially(server, "cu124", "llama_cpp_python", "0.3.30")
    result = why("llama-cpp-python", access=OFFICIAL, **ADA)
    assert "GGML_CUDA" in result.findings[-1].hint
    command, verified = remedies(result)[0]
    assert verified and command.endswith("/whl/cu124 --only-binary llama-cpp-python")


@pytest.mark.slow
def test_a_release_that_does_not_declare_which_torch_it_needs(releases):
    releases.wheel("torchaudio", "2.7.1", requires=["torch==2.7.1"])
    releases.wheel("torchaudio", "2.11.0")
    result = why("torch==2.7.1", "torchaudio")
    assert codes(result) == [("framework-mismatch", "error")]
    assert remedies(result) == [("python -m pip install torch==2.7.1 torchaudio==2.7.1", True)]
    assert (
        "torchaudio==2.7.1"
        in install_packages("torchaudio", "torch==2.7.1", dry_run=True).details["pins"]
    )
    for command, _ in remedies(why("torch", "torchaudio", target="linux_x86_64", **PASCAL)):
        assert "torchaudio==2.7.1" in command or "torchaudio!=2.11.0" in command


def test_cuda_none_does_not_call_a_cuda_build_the_cpus():
    ((command, _),) = remedies(why("torch", target="linux_x86_64", cuda="none"))
    assert "torch==2.8.0+cpu" in command


def test_another_torch_is_not_offered_at_the_cost_of_what_was_requested(releases):
    releases.wheel("server", "1.0", requires=["torch"])
    releases.wheel("server", "2.0", requires=["torch==2.7.1"])
    assert "torch==2.7.1+cu126" in remedies(why("server", **ADA))[0][0]


def test_a_dependency_on_a_cpu_build_by_name_is_only_noted(releases):
    releases.wheel("onnxruntime", "1.28.0", WIN)
    releases.wheel("app", "1.0", requires=["onnxruntime", "dep; extra == 'gpu'"])
    result = why("app", **ADA)
    assert (codes(result), remedies(result)) == ([("cpu-build", "note")], [])
    assert "app[gpu]" in result.findings[0].hint
