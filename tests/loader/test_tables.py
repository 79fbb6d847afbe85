import json
from importlib.resources import files

import pytest

from portwright.cuda.builds import architectures
from portwright.cuda.toolkits import cuda_library, oldest_driver
from portwright.formats.binary import Binary, NeededLibrary
from portwright.loader.clean_linux import first_glibc, is_part_of_linux, parse_version
from portwright.loader.clean_windows import is_part_of_windows, oldest_windows
from portwright.loader.origins import origin_of


def test_the_linux_policy_is_auditwheels():
    policies = json.loads(files("auditwheel").joinpath("policy/manylinux-policy.json").read_text())
    first = {}
    for policy in (
        p for p in policies if "manylinux" in p["name"] and parse_version(p["name"]) <= (2, 41)
    ):
        assert all(is_part_of_linux(name, "glibc") for name in policy["lib_whitelist"])
        for family, versions in policy["symbol_versions"]["x86_64"].items():
            for version in versions if family != "GLIBC" else ():
                first.setdefault(f"{family}_{version}", parse_version(policy["name"]))
    assert {version: first_glibc(version) for version in first} == first


@pytest.mark.parametrize(
    ("name", "product", "wheel"),
    [
        ("cudart64_102.dll", "CUDA 10.2", None),
        ("cudart64_110.dll", "CUDA 11", "nvidia-cuda-runtime-cu11"),
        ("cublasLt64_13.dll", "CUDA 13", "nvidia-cublas"),
        ("cufft64_11.dll", "CUDA 12", "nvidia-cufft-cu12"),
        ("cusolver64_11.dll", "CUDA 11 or 12", "nvidia-cusolver-cu12"),
        ("nvrtc64_120_0.dll", "CUDA 12", "nvidia-cuda-nvrtc-cu12"),
        ("libcudart-d0da41ae.so.11.0", "CUDA 11", "nvidia-cuda-runtime-cu11"),
        ("libcublas.so.10.0", "CUDA 10.0", None),
        ("libcudnn_ops.so.9", "cuDNN 9", "nvidia-cudnn-cu12"),
    ],
)
def test_a_cuda_librarys_number_is_not_always_the_toolkits(name, product, wheel):
    assert (cuda_library(name).product, cuda_library(name).wheel) == (product, wheel)


def test_drivers():
    assert oldest_driver((12, 8), windows=False) == "525.60.13"
    assert oldest_driver((12, 8), windows=False, for_ptx=True) == "570.26"
    assert oldest_driver((10, 2), windows=True) == "441.22"
    assert oldest_driver((99,), windows=True) is None
    assert oldest_driver((12, 0), windows=True) == "527.41"
    assert oldest_driver((11, 0), windows=False) == "450.51.05"
    assert oldest_driver((12,), windows=True) == oldest_driver((12, 1), windows=True) == "528.33"


@pytest.mark.parametrize(
    ("toolkit", "kept"),
    [
        ((11, 8), ["89"]),
        ((12, 9), ["89", "90a", "101a", "103"]),
        ((13, 0), ["88", "89", "90a", "103", "110"]),
    ],
)
def test_a_toolkit_compiles_only_for_its_own_targets(toolkit, kept):
    assert architectures(toolkit, ["8.8", "8.9", "9.0a", "10.1a", "10.3", "11.0"]) == kept


@pytest.mark.parametrize(
    "name", ["KERNEL32.dll", "winspool.drv", "d3d12.dll", "api-ms-win-crt-heap-l1-1-0.dll"]
)
def test_parts_of_windows(name):
    assert is_part_of_windows(name)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("msvcr100.dll", "Visual C++ 2010"),
        ("vcomp140.dll", "the Visual C++ Redistributable"),
        ("MSVCP140D.dll", "debug"),
        ("vulkan-1.dll", "driver"),
        ("libwinpthread-1.dll", "GCC"),
        ("d3dx9_43.dll", "DirectX"),
    ],
)
def test_origins(name, source):
    assert not is_part_of_windows(name)
    assert source in origin_of(name).source


@pytest.mark.parametrize(
    ("dll", "function", "version"),
    [
        ("ShCore.dll", "CreateRandomAccessStreamOverStream", "8"),
        ("api-ms-win-shcore-stream-winrt-l1-1-0.dll", "CreateRandomAccessStreamOverStream", "8"),
        ("ShCore.dll", "GetDpiForMonitor", "8.1"),
    ],
)
def test_the_first_windows_with_a_function(dll, function, version):
    binary = Binary("PE", "x86_64", needs=(NeededLibrary(dll, frozenset([function])),))
    assert oldest_windows(binary)[0] == version
