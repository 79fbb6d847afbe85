"""nvcc's arguments, as a table."""

import shlex

import pytest

from portwright import Failure
from portwright.cuda.builds import architectures, toolkit_to_build
from portwright.toolchain.args.dropped import MARKER
from portwright.toolchain.args.nvcc import UnsupportedOptionError
from portwright.toolchain.cuda.nvcc import Nvcc


def answer(line, *, windows=False, is_set=False, tool="nvcc", has_nvlink=True, env=None):
    nvcc = Nvcc("12.9.86", "/sdk", "/sdk", windows, ["75", "90"], is_set, has_nvlink=has_nvlink)
    steps = nvcc.answer(tool, shlex.split(line), lambda name: '-I"a b" -DFROM_FILE', env or {})
    if isinstance(steps, str):
        return steps
    return [" ".join(word for word in step if not word.startswith(MARKER)) for step in steps]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            "",
            "sm_75 --cuda-gpu-arch=sm_90 --no-cuda-include-ptx=all --cuda-include-ptx=sm_90",
        ),
        ("-arch=native", "--cuda-gpu-arch=sm_75 --cuda-gpu-arch=sm_90 "),
        ("-arch sm_80", "-arch=sm_80 --no-cuda-include-ptx=all --cuda-include-ptx=sm_80"),
        (
            "-gencode arch=compute_86,code=sm_86",
            "sm_86 --no-cuda-include-ptx=all -D",
        ),
        ("-gencode arch=compute_86,code=sm_86", "-D__CUDA_ARCH_LIST__=860 "),
        ("--generate-code=arch=compute_80,code=[sm_80,compute_80]", "--cuda-include-ptx=sm_80"),
        (r"-I a,b '-DX=1\,2,Y=3'", "-Ia -Ib -DX=1,2 -DY=3"),
        ("", "__CUDA_PREC_SQRT=1"),
        ("-O0 -Xcompiler -ffast-math", "-Xarch_host -O0 -Xarch_host -ffast-math"),
        ("--use_fast_math --ftz=false --prec-div=true", "-fgpu-approx-transcendentals -I"),
        ("-std=c++17", "-std=gnu++17"),
        ("-Xcompiler -fPIC,-Wall -Xcompiler='-a -b'", "-fPIC -Wall -a -b"),
        (
            "-Xptxas -v,-O2 -maxrregcount=32",
            "-Xcuda-ptxas -v -Xcuda-ptxas -O2 -Xcuda-ptxas --maxrregcount=32",
        ),
        ("--fmad=false", "-Xarch_device -ffp-contract=off"),
        ("--default-stream per-thread", "-fgpu-default-stream=per-thread"),
        ("--options-file x.rsp", "-Ia b -DFROM_FILE"),
        ("-forward-unknown-to-host-compiler -Wall", " -Wall "),
        ("-rdc=true", "-fgpu-rdc"),
        ("-dlto -gencode arch=compute_86,code=lto_86", "--cuda-gpu-arch=sm_86 "),
        ("--ftemplate-backtrace-limit=0", "-ftemplate-backtrace-limit=0"),
        ("-Xfatbin -compress-all", "-Xcuda-fatbinary -compress-all"),
    ],
)
def test_options(given, expected):
    (command,) = answer(f"{given} -c k.cu -o k.o")
    assert expected in command and command.endswith("-c -o k.o -x cuda k.cu")


def test_the_setting_beats_the_projects_architectures():
    assert "sm_80" not in answer("-arch=sm_80 -c k.cu", is_set=True)[0]


def test_options_for_cl_are_translated():
    (command,) = answer(
        "-Xcompiler /O2,-MD,/EHsc,/arch:AVX -Xcompiler '/I inc' -c k.cu", windows=True
    )
    assert (
        "-Xarch_host -O2 -mavx -I inc " in command and "MD" not in command and "./k.obj" in command
    )


def test_the_options_that_torch_passes():
    common = "-D__CUDA_NO_HALF_OPERATORS__ --expt-relaxed-constexpr -std=c++20 -MD -MF k.o.d "
    common += "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=compute_80 -c k.cu"
    (linux,) = answer(f"""{common} --compiler-options "'-fPIC'" -ccbin cc""")
    (windows,) = answer(
        f"{common} -Xcompiler /MD -Xcompiler /wd4819 -Xcompiler /EHsc -Xcompiler /Zc:preprocessor "
        "--use-local-env -Xcudafe --diag_suppress=field_without_dll_interface",
        windows=True,
    )
    for command in (linux, windows):
        wanted = {"-D__CUDA_NO_HALF_OPERATORS__", "-std=gnu++20", "--cuda-include-ptx=sm_80", "-MD"}
        assert wanted <= set(command.split())
    assert " -fPIC " in linux and "Zc:" not in windows and "4819" not in windows
    link, compile_, _ = answer("a.o b.o -o dlink.o --expt-relaxed-constexpr -dlink -Lx -ly -dlto")
    assert link.startswith("device-link dlink.o.c a.o b.o -Lx -ly")
    assert compile_.endswith("dlink.o.c -o dlink.o")


def test_variables_add_options():
    (command,) = answer(
        "-DB -c k.cu", env={"NVCC_PREPEND_FLAGS": "-DA", "NVCC_APPEND_FLAGS": "-DC"}
    )
    assert "-DA -DB -DC" in command


def test_without_nvlink_each_file_must_be_complete():
    compile_, link, _ = answer("-rdc=true k.cu", has_nvlink=False)
    assert "--warning-as-error" in compile_ and "-fgpu-rdc" not in compile_ and "dlink" not in link


def test_every_source_but_cmakes_probe_sees_nvccs_macro():
    steps = answer("-c k.cu h.cpp c.c CMakeCUDACompilerId.cu")
    assert ["-D__NVCC__" in step for step in steps] == [True, True, True, False]


def test_a_link_and_a_library_compile_their_sources_first():
    cuda, c, link, _ = answer("k.cu main.c extra.o -lcublas -cudart shared -nodlink -o app")
    assert (cuda[-12:], c[:3], c[-11:]) == ("-x cuda k.cu", "cc ", "-x c main.c")
    assert " app.0.o app.1.o extra.o -lcublas" in link and "-lcudart -o app" in link
    assert answer("--lib k.cu extra.o -o libk.a")[-2] == "ar rcs libk.a libk.a.0.o extra.o"


def test_it_tells_its_version_as_nvcc_does():
    assert "release 12.9, V12.9.86" in answer("--version")
    assert answer("--version", tool="clang-cuda") == ["c++ --version"]


@pytest.mark.parametrize(
    "option",
    [
        "-ltoir",
        "--optix-ir",
        "--made-up",
        "-m=32",
        "-arch=sm86",
        "-dlink",
        "-cudart=hybrid",
        "-Xcudafe --no_rtti",
    ],
)
def test_an_option_that_is_not_supported_is_named(option):
    with pytest.raises(UnsupportedOptionError, match=option):
        answer(f"{option} k.cu")


def test_toolkits_and_their_architectures():
    assert [toolkit_to_build(text) for text in ("none", "12", "cu130")] == [(), (12, 9), (13, 0)]
    assert architectures((13, 0), ["9.0a", "6.1", "sm_86"]) == ["86", "90a"]
    assert architectures((11, 8), ["12.0", "6.1"]) == ["61"]
    for add_failure in (lambda: toolkit_to_build("12.4"), lambda: architectures((13, 0), ["6.1"])):
        with pytest.raises(Failure):
            add_failure()
