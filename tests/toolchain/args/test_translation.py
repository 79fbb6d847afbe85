import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portwright.toolchain.args.cl import translate_cl
from portwright.toolchain.args.cmake import translate_cmake, unmet_cmake_options
from portwright.toolchain.args.dropped import MARKER, UNKNOWN, effect_of_dropping
from portwright.toolchain.args.gnu import translate_gnu
from portwright.toolchain.args.link import translate_link
from portwright.toolchain.args.windows_cmdline import split_command_line

(PLAIN,) = translate_cl(["/c", "a.c"])
ALWAYS = PLAIN[: PLAIN.index("-c")]


def kept(command):
    return [arg for arg in command if not arg.startswith(MARKER)]


def reported(command):
    dropped = translate_gnu(command, str, lambda path: False).dropped
    return [option for option in dropped if effect_of_dropping(option)]


@given(st.lists(st.text(alphabet='ab \t"\\é', max_size=8), max_size=5))
def test_splitting_undoes_quoting(words):
    assert split_command_line(subprocess.list2cmdline(words)) == words


def test_splitting_follows_the_c_runtime():
    assert split_command_line('a"b c"d "x""y" \r\n C:\\dir\\ e') == [
        "ab cd",
        'x"y',
        "C:\\dir\\",
        "e",
    ]


@pytest.mark.parametrize(
    ("cl", "clang"),
    [
        (r"/c /nologo /O2 /W3 /GL /MD /Tca.c /Fob\a.obj", r"-O2 -c -o b\a.obj -x c a.c"),
        ("-c -DA=1 /D B#2 /UC -I inc a.cpp", "-DA=1 -DB=2 -U C -I inc -c -o a.obj -x c++ a.cpp"),
        ("/c /std:c++17 -std=c99 /Tca.c", "-std=gnu11 -c -o a.obj -x c a.c"),
        ("/c -std=c++11 /Tpa.c", "-std=gnu++14 -c -o a.obj -x c++ a.c"),
        ("/c /std:c++latest a.cc", "-std=gnu++23 -c -o a.obj -x c++ a.cc"),
        ("/c /openmp /arch:AVX2 a.c", "-fopenmp -march=x86-64-v3 -c -o a.obj -x c a.c"),
        ("/c -O3 -mavx -Wall -Werror /WX -fPIC -g a.c", "-O3 -mavx -g -c -o a.obj -x c a.c"),
        ("/c /what -pedantic /D_DEBUG /wd 4996 a.c", "-c -o a.obj -x c a.c"),
        ("/c /Zi /fp:except /clang:-MD a.c", "-g -ftrapping-math -MD -c -o a.obj -x c a.c"),
        (
            "/c /fsanitize=address --coverage a.c",
            "-fsanitize=address --coverage -c -o a.obj -x c a.c",
        ),
        ("/c /Foout/ a.c", "-c -o out/a.obj -x c a.c"),
        ("/EP /FIpre.h a.h", "-include pre.h -E -P -x c a.h"),
        ("/P /TP a.c", "-E -o a.i -x c++ a.c"),
    ],
)
def test_cl(cl, clang):
    assert list(map(kept, translate_cl(cl.split()))) == [ALWAYS + clang.split()]


def test_only_options_that_matter_or_are_unknown_are_reported():
    usual = "/nologo /O2 /W3 /MT /EHsc /bigobj /utf-8 /wd4996 /Zc:__cplusplus /Ob2 /MP -Wall -fPIC"
    unusual = ["/MDd", "/RTC1", "/EHa", "/D_DEBUG", "/guard:cf", "/Zc:wchar_t-", "/what", "b.asm"]
    (command,) = translate_cl(["/c", *usual.split(), *unusual, "a.c"])
    assert reported(command) == unusual
    assert "debug C runtime" in effect_of_dropping("/MDd")
    assert effect_of_dropping("/what") == UNKNOWN

    usual = "/nologo /INCREMENTAL:NO /MANIFEST:EMBED,ID=2 /MANIFESTUAC:NO /OPT:REF,ICF /DEBUG -O3"
    unusual = ["/ENTRY:start", "/NODEFAULTLIB", "/DYNAMICBASE:NO", "-Wl,--wrap=malloc"]
    assert reported(translate_link([*usual.split(), *unusual, "a.obj"])) == unusual

    gnu = ["-I/usr/include", "-I/opt/mine/include", "/EHsc", "/sdl", "-rdynamic", "-g0"]
    assert reported(gnu) == ["-I/opt/mine/include", "/sdl"]


def test_cl_links_unless_told_not_to():
    *compiles, link = translate_cl(["/LD", "a.c", "b.c", "/link", "user32.lib"])
    assert [command[-1] for command in compiles] == ["a.c", "b.c"]
    assert " ".join(link) == "-shared a.obj b.obj -luser32 -L. -o a.dll"


@pytest.mark.parametrize(
    ("link", "clang"),
    [
        (r"/DLL /LTCG /LIBPATH:C:\l a.obj Ws2_32.lib", r"-shared -LC:\l a.obj -lWs2_32"),
        (
            "/EXPORT:PyInit_a /IMPLIB:a.lib",
            "-Xlinker -Xlink=/EXPORT:PyInit_a -Xlinker --out-implib=a.lib",
        ),
        ("ucrt.lib vcruntime.lib /NODEFAULTLIB:libucrt.lib rt.lib", ""),
        (r"lib\x.lib /DEF:a.def -lm -ltcg -Wl,-z,now -pthread", r"lib\x.lib a.def -lm"),
    ],
)
def test_link(link, clang):
    command = translate_link([*link.split(), "/OUT:a.pyd"])
    assert kept(command) == [*clang.split(), "-L.", "-o", "a.pyd"]


@pytest.mark.parametrize(
    ("gnu", "clang"),
    [
        (r"-IC:\i -isystem j -o o\a.o -c a.c", r"-I <C:\i> -isystem <j> -o <o\a.o> -c <a.c>"),
        (r"-DP=C:\x -MT o\a.o -MF o\a.d", r"-DP=C:\x -MT o\a.o -MF <o\a.d>"),
        (r"-Wl,--out-implib,b\a.a,--def=C:/a.def", r"-Wl,--out-implib,<b\a.a>,--def=<C:/a.def>"),
        ("/EHsc /bigobj /DA /std:c++20 -fPIC", "-DA -std=gnu++20"),
        ("-I/usr/include -L /opt/local/lib -I/home/x", "-I </home/x>"),
        ("-march=native -O2", "-O2"),
        ("-E -x c -", "-E -x c -"),
    ],
)
def test_gnu(gnu, clang):
    assert translate_gnu(gnu.split(), "<{}>".format, lambda path: False).args == clang.split()


@pytest.mark.parametrize(
    ("given_", "expected"),
    [
        ([".", "-G", "Visual Studio 17 2022", "-A", "x64"], [".", "-G", "Ninja Multi-Config"]),
        ([".", "-Ax64"], [".", "-G", "Ninja Multi-Config"]),
        (["-GNMake Makefiles", "-DCMAKE_C_COMPILER=cl.exe", "-DA=1"], ["-DA=1", "-G", "Ninja"]),
        (["--build", ".", "--", "/m", "-j2"], ["--build", ".", "--", "-j2"]),
        (["-E", "echo", "-Ax64"], ["-E", "echo", "-Ax64"]),
    ],
)
def test_cmake(given_, expected):
    assert translate_cmake(given_) == expected
    assert not unmet_cmake_options(given_, "x64")


def test_a_platform_or_toolset_that_cmake_does_not_get_is_reported():
    args = ["-A", "ARM64", "-DCMAKE_GENERATOR_PLATFORM=Win32", "-Tv143,host=x64", "-T", "Intel"]
    unmet = unmet_cmake_options(args, "x64")
    assert unmet == ["cmake -A ARM64", "cmake -A Win32", "cmake -T Intel"]
    assert {None, UNKNOWN}.isdisjoint(map(effect_of_dropping, unmet))
    assert not unmet_cmake_options(["-AARM64,version=10.0"], "arm64")
