"""`doctor --all`, and what `doctor MODULE` adds about the installation. nvidia-smi is faked."""

import os
import subprocess
import sys

import pytest
from run_cli import report
from sample_projects import make_wheel, write_files
from tiny_binaries import runpath

from portwright import diagnose_load
from portwright.formats.archive import unpack

OLD_ERROR = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
NEW_ERROR = f"{OLD_ERROR[:-2]}NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
THIS_PYTHON = f"cpython-3{sys.version_info.minor}-x86_64-linux-gnu"


class Environment:
    def __init__(self, folder):
        subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", folder])
        self.folder, (self.site,) = folder, folder.glob("lib/*/site-packages")

    def add(self, name, version="1.0", files=None, requires=(), tag="py3-none-linux_x86_64"):
        unpack(make_wheel(self.folder / "made", name, version, tag, requires, files), self.site)

    def add_torch(self, version, cuda, **files):
        script = {"torch/__init__.py": "", "torch/version.py": f"cuda: str = {cuda!r}"}
        self.add("torch", version, script | {f"torch/lib/{k}.so": v for k, v in files.items()})

    def doctor(self, module=None):
        return diagnose_load(module, python=self.folder, all_installed=not module)


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.setattr("portwright.cuda.detect._from_nvml", lambda: None)
    return Environment(tmp_path / "env")


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    def plug_in(row):
        write_files(tmp_path, {"bin/nvidia-smi": f"#!/bin/sh\necho '{row}'"})
        (tmp_path / "bin/nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    return plug_in


def codes(result):
    return [(finding.code, finding.severity) for finding in result.findings]


def commands(result):
    (remedy,) = result.details["remedies"]
    return [" ".join(words[2:3] + words[5:]) for words in map(str.split, remedy["commands"])]


@pytest.mark.slow
def test_a_sound_environment_is_not_imported_and_gives_nothing(environment):
    environment.add("a", files={"a.py": "1 / 0", "space/__init__.py": "", "tests/x.py": "1"})
    environment.add("b", files={"space/__init__.py": "#", "space/b.py": "", "tests/x.py": "2"})
    environment.add("c", requires=["a>=1", "absent; os_name == 'nt'", "absent; extra == 'x'"])
    answer = report("doctor", "--all", "--python", environment.folder)
    assert (answer["exit"], answer["codes"], answer["remedies"]) == (0, [], [])
    assert report("doctor", "--all", "a")["exit"] == 2


def test_all_the_problems_end_in_one_command_of_each_kind(environment):
    environment.add("base", "2.0")
    environment.add("a", requires=["base<2", "absent>1"])
    environment.add("b", requires=["base>=1"])
    environment.add("engine", files={"engine/core.py": "cpu"})
    environment.add("engine_gpu", files={"engine/core.py": "gpu"})
    environment.add("gutted", files={"gutted/a.py": "", "gutted/tests/b.py": ""})
    (environment.site / "gutted/a.py").unlink()
    result = environment.doctor()
    assert [code for code, _ in codes(result)] == [
        "broken-requirement",
        "broken-requirement",
        "missing-files",
        "overlapping-packages",
    ]
    assert commands(result) == [
        "uninstall engine engine-gpu",
        "install --force-reinstall --no-deps gutted==1.0",
        'install "base<2,>=1" "absent>1" engine-gpu==1.0',
    ]


@pytest.mark.installer
def test_the_commands_do_fix_it(environment, releases):
    releases.wheel("base", "1.0")
    releases.wheel("engine_gpu", "1.0", files={"engine.py": "gpu = 1"})
    environment.add("base", "2.0")
    environment.add("a", requires=["base<2"], tag="py3-none-any")
    environment.add("engine_gpu", files={"engine.py": "gpu = 1"})
    environment.add("engine", files={"engine.py": ""})
    for command in environment.doctor().details["remedies"][0]["commands"]:
        subprocess.check_call(f"{sys.executable} -m {command}", shell=True)
    assert codes(environment.doctor()) == []


def test_pins_that_nothing_satisfies_and_a_build_that_stands_in(environment):
    environment.add("base", "2.0")
    environment.add("engine_gpu")
    environment.add("a", requires=["base==1.0", "engine"])
    environment.add("b", requires=["base==2.0"])
    result = environment.doctor()
    assert codes(result) == [("broken-requirement", "error"), ("broken-requirement", "note")]
    assert commands(result) == ["install --upgrade a b"]


@pytest.mark.parametrize(
    ("version", "cuda", "row", "code", "index"),
    [
        ("2.7.1", None, "572.16, RTX 4070, 8.9", "cpu-build", "cu128"),
        ("2.8.0", "12.8", "550.163, GTX 1080, 6.1", "gpu-unsupported", "cu126"),
        ("2.11.0", "13.0", "550.163, RTX 4070, 8.9", "driver-too-old", "cu128"),
    ],
)
def test_a_torch_that_does_not_fit_the_gpu(environment, gpu, version, cuda, row, code, index):
    environment.add_torch(version, cuda)
    assert codes(environment.doctor()) == []
    gpu(row)
    result = environment.doctor()
    assert codes(result)[0][0] == code
    assert f"torch=={version}+{index} --index-url" in commands(result)[0]
    assert codes(environment.doctor("torch")) == [(code, "warning")]


@pytest.mark.parametrize(
    ("version", "cuda", "metadata", "expected"),
    [
        ("1.0+cu130torch2.16", "13.2", "", []),
        ("1.0+cputorch2.16", "13.2", "", []),
        ("1.0+cu130torch2.14", "13.2", "Requires-External: pytorch-stable-abi (>=2.14)", []),
        ("1.0+cu130torch2.9.0andhigher.post4", "13.2", "", []),
        ("1.0+cu130torch2.14", "13.2", "", [("framework-mismatch", "warning")]),
        ("1.0+torch2110cu130", "13.2", "", [("framework-mismatch", "warning")]),
        ("1.0+cu130torch2.16", None, "", [("mixed-cuda", "error")]),
        ("1.0+cu129", "13.2", "Requires-Dist: torch==2.16.*", [("mixed-cuda", "error")]),
    ],
)
def test_an_extensions_label_is_compared_with_torch(environment, version, cuda, metadata, expected):
    environment.add_torch("2.16.0", cuda)
    fields = f"Name: ext\nVersion: {version}\n{metadata}".strip()
    tag = "py3-none-linux_x86_64"
    unpack(make_wheel(environment.folder, "ext", version, tag, metadata=fields), environment.site)
    assert codes(environment.doctor()) == expected
    if not cuda:
        assert codes(environment.doctor("ext")) == [("mixed-cuda", "warning")]


def test_builds_for_another_cuda_or_another_torch(environment):
    environment.add_torch("2.5.1", "12.4")
    environment.add("torchvision", "0.20.1+cu118")
    environment.add("flash_attn", "2.7.4+cu12torch2.4cxx11abifalse")
    result = environment.doctor()
    assert codes(result) == [("mixed-cuda", "error"), ("framework-mismatch", "warning")]
    assert "torch==2.5.1+cu124 torchvision --index-url" in commands(result)[1]


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("symbol", "library", "mention"),
    [
        (OLD_ERROR, "libc10.so", "old (cxx11abiFALSE) C++ ABI"),
        ("_ZN2at5zerosEi", "libc10.so", "at::zeros(int), which torch 2.7.0 does not have"),
        (NEW_ERROR, "libc10_cuda.so", "built for a torch with CUDA"),
        (NEW_ERROR, "libc10.so", None),
    ],
)
def test_an_extension_for_another_torch(environment, linux, symbol, library, mention):
    environment.add_torch("2.7.0", None, libc10=linux.library("libc10.so", [NEW_ERROR]).bytes)
    module = linux.module(linux.library(library, [symbol]), calls=[symbol])
    environment.add("ext", files={"ext/m.so": module.bytes})
    messages = [finding.message for finding in environment.doctor().findings]
    assert [mention in message for message in messages] == ([True] if mention else [])


@pytest.mark.compiled
def test_a_missing_library_is_an_error_only_if_no_module_loads(environment, linux):
    needy = linux.module(linux.library("libabsent.so.1", ["f"]), calls=["f"]).bytes
    preloaded = linux.library("libours.so", ["f"])
    environment.add("needy", files={"needy/m.so": needy})
    environment.add("provider", files={"provider/libours.so": preloaded.bytes})
    sound = linux.module(preloaded, runpath("$ORIGIN"), calls=["f"]).bytes
    environment.add("optional", files={"optional/m.so": sound, "optional/x/m.so": needy})
    assert codes(environment.doctor()) == [
        ("missing-library", "error"),
        ("missing-library", "note"),
    ]


def test_modules_for_another_python_or_numpy(environment):
    old = b"_ARRAY_API\0numpy.core._multiarray_umath\0"
    environment.add("numpy", "2.1")
    environment.add(
        "both", files={f"both.{THIS_PYTHON}.so": old + b"numpy._core"}, requires=["numpy"]
    )
    environment.add("old", files={f"old.{THIS_PYTHON}.so": old}, requires=["numpy"])
    environment.add("stale", files={"stale.cpython-37m-x86_64-linux-gnu.so": ""})
    assert codes(environment.doctor()) == [("numpy-abi", "error"), ("wrong-python", "error")]


@pytest.mark.parametrize(
    ("source", "expected", "mention"),
    [
        (
            "assert ctypes.util.find_library('sndfile-absent')",
            ["import-failed", "missing-library"],
            "sndfile-absent",
        ),
        (
            "try: ctypes.CDLL('libabsent.so.1')\nexcept OSError: pass",
            ["missing-library"],
            "libabsent.so.1",
        ),
        ("try: ctypes.CDLL('libm.so.99')\nexcept OSError: ctypes.CDLL('libm.so.6')", [], ""),
        ("import warnings; warnings.warn('no GPU here')", ["package-warning"], "no GPU here"),
        ("print('Could not load dynamic library x')", ["package-warning"], "library x"),
        ("import base.gone", ["missing-module", "broken-requirement"], "another version of base"),
    ],
)
def test_what_an_import_hides(environment, source, expected, mention):
    environment.add("base", "2.0", {"base/__init__.py": ""})
    requires = ["base<2"] if "base" in source else []
    environment.add("demo", files={"demo.py": f"import ctypes.util\n{source}"}, requires=requires)
    findings = environment.doctor("demo").findings
    assert [finding.code for finding in findings] == expected
    assert mention in " ".join(f"{each.message} {each.hint} {each.excerpt}" for each in findings)


def test_a_module_that_is_gone_from_its_package_calls_for_a_reinstall(environment):
    environment.add("demo", files={"demo/__init__.py": "import demo.part", "demo/part.py": ""})
    (environment.site / "demo/part.py").unlink()
    error, lost = environment.doctor("demo").findings
    assert ("incomplete" in error.hint, lost.code) == (True, "missing-files")


def test_no_command_fetches_or_removes_what_did_not_come_from_an_index(environment):
    environment.add("base", "2.0")
    environment.add("public", requires=["base==2.0", "private @ git+https://example.org/p"])
    environment.add("mine", requires=["base==1.0", "ours"])
    environment.add("engine", files={"engine.py": "cpu"})
    environment.add("engine_gpu", files={"engine.py": "built here"})
    for name in ("mine", "engine_gpu"):
        (environment.site / f"{name}-1.0.dist-info/direct_url.json").write_text("{}")
    assert commands(environment.doctor()) == ["install --upgrade public"]


def test_two_fixes_for_one_package_do_not_contradict_each_other(environment, gpu):
    gpu("560.94, RTX 3060, 8.6")
    environment.add("onnxruntime", "1.20.1", {"onnxruntime/a.py": "cpu"})
    environment.add("onnxruntime_gpu", "1.32.0", {"onnxruntime/a.py": "gpu"})
    assert commands(environment.doctor())[1] == 'install "onnxruntime-gpu[cuda,cudnn]<1.27,>=1.21"'
