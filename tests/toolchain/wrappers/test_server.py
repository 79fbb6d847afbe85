"""The compile server and the real compiler behind it, called as a wrapper calls them."""

import socket
import struct
from contextlib import ExitStack, suppress

import pytest
from sample_projects import write_files

from portwright.formats.native import read_binary
from portwright.host.winpaths import Drives
from portwright.toolchain.mingw.install import fetch_mingw_toolchain
from portwright.toolchain.wrappers.clang import Clang
from portwright.toolchain.wrappers.compile_log import CompileLog
from portwright.toolchain.wrappers.compiler_handlers import CompilerHandlers
from portwright.toolchain.wrappers.server import serve
from portwright.toolchain.wrappers.tools import program_handlers
from portwright.workflows.shared.context import open_context

DLL = "\n__declspec(dllexport) int f(void) {{ return {}; }}\n"


def call(address, command_line):
    """The exit code, or None if there was no answer, and the output."""
    port, secret = address.split(":")
    texts = [f"C:\\tools\\{command_line.split()[0]}.exe", "C:\\src", command_line, ""]
    fields = [text.encode("utf-16-le") for text in texts]
    output = b""
    with (
        socket.create_connection(("127.0.0.1", int(port))) as connection,
        suppress(ConnectionError),
    ):
        connection.sendall(
            secret.encode() + b"".join(struct.pack("<I", len(f)) + f for f in fields)
        )
        replies = connection.makefile("rb")
        while header := replies.read(5):
            payload = replies.read(struct.unpack("<I", header[1:])[0])
            if header[:1] == b"x":
                return struct.unpack("<i", payload)[0], output.decode()
            output += payload
    return None, output.decode()


def test_only_the_build_that_opened_the_server_can_use_it(tmp_path):
    calls = []
    handlers = {"cl": lambda received: calls.append(received.args) or 7}
    with serve(Drives(tmp_path), handlers) as mine, serve(Drives(tmp_path), handlers) as other:
        port, secret = mine.split(":")[0], other.split(":")[1]
        assert call(f"{port}:{secret}", "cl theirs") == (None, "")
        assert call(mine, 'cl "mine too"') == (7, "")
    assert calls == [["mine too"]]
    with pytest.raises(ConnectionRefusedError):
        call(mine, "cl late")


@pytest.fixture
def compilers(tmp_path):
    """Serve compilers over some source files. Give a way to run commands, and the log."""
    with open_context(None) as context, ExitStack() as stack:
        toolchain = fetch_mingw_toolchain(context)

        def open_(files, dialect="gnu"):
            folder = write_files(tmp_path / "src", files)
            (tmp_path / "scratch").mkdir()
            compile_log = CompileLog(frozenset(folder.rglob("*")))
            clang = Clang(toolchain, dialect, compile_log, tmp_path / "scratch", [], [], [], [])
            handlers = program_handlers(toolchain, None) | CompilerHandlers(clang).handlers(
                tmp_path
            )
            address = stack.enter_context(serve(Drives(tmp_path), handlers))
            return lambda command: call(address, command), compile_log

        yield open_


ACCEPTED = {
    "header in another case": {"a.c": "#include <Windows.h>\n#include <WinSvc.h>" + DLL.format(1)},
    "own header in another case, with backslashes": {
        "a.c": '#include "Sub\\One.h"' + DLL.format("TWO"),
        "sub/one.h": '#include "../SUB/two.h"',
        "sub/two.h": "#define TWO 2",
    },
    "header by its Windows path": {
        "a.c": '#include "C:/src/b.h"' + DLL.format("B"),
        "b.h": "enum {B};",
    },
    "parts of Microsoft's C headers": {
        "a.c": "#include <vcruntime.h>\n#include <corecrt_math_defines.h>" + DLL.format("M_PI")
    },
    "library by pragma": {
        "a.c": '#include <winsock2.h>\n#pragma comment(lib, "Ws2_32.lib")' + DLL.format("htons(1)")
    },
    "names that only MinGW's headers have": {
        "a.c": "#include <winternl.h>\n#include <string.h>\nenum _KWAIT_REASON { Executive };\n"
        "static int strtok_r(int x) { return x; }" + DLL.format("strtok_r(Executive)")
    },
    "inline defined twice": {
        "a.c": "int g(void); inline int g(void) { return 1; }" + DLL.format("g()"),
        "b.c": "int g(void); inline int g(void) { return 1; }",
    },
    "C11 threads": {
        "a.c": "#include <threads.h>\nthread_local mtx_t m;" + DLL.format("mtx_init(&m, mtx_plain)")
    },
    "Windows 10 functions": {
        "a.c": "#include <windows.h>\n#if _WIN32_WINNT < 0xA00\n#error\n#endif" + DLL.format(1)
    },
    "AVX through windows.h alone, as in MinGW": {
        "a.c": "#include <windows.h>\n__m256i v;" + DLL.format("(PrefetchForWrite(&v), __rdtsc())")
    },
    "call_once": {
        "a.cpp": "#include <mutex>\nstd::once_flag o;" + DLL.format("std::call_once(o, []{}), 1")
    },
    "min and max from windows.h": {
        "a.cpp": "#include <vector>\n#include <windows.h>" + DLL.format("min(1, 2L)")
    },
    "forgotten includes": {"a.cpp": "int64_t n = std::max(1, 2);" + DLL.format("n")},
}


@pytest.mark.compiled
@pytest.mark.parametrize("files", ACCEPTED.values(), ids=ACCEPTED)
def test_what_cl_accepts_compiles(compilers, tmp_path, files):
    run, compile_log = compilers(files)
    sources = " ".join(name for name in files if not name.endswith(".h"))
    code, output = run(f"cl /O2 /LD -fno-such-option {sources}")
    assert (code, compile_log.failures) == (0, []), output
    binary = read_binary((tmp_path / "src/a.dll").read_bytes())
    assert binary.exports in ({"#1", "f"}, {"#1", "_Z1fv"})
    system = ("api-ms-win-crt", "kernel32", "ws2_32")
    assert all(need.name.lower().startswith(system) for need in binary.needs)


@pytest.mark.compiled
def test_cc_takes_the_names_of_microsofts_runtime_but_no_other_absent_library(compilers):
    run, _ = compilers({"a.c": DLL.format(1)})
    code, output = run("cc -shared a.c ucrt.lib vcruntime.lib /nodefaultlib:libucrt.lib")
    assert code == 0, output
    assert run("cc -shared a.c absent.lib")[0] == 1


@pytest.mark.compiled
def test_intrinsics_need_no_flag_under_cl_but_do_under_cc(compilers, tmp_path):
    run, compile_log = compilers(
        {"a.c": "#include <immintrin.h>" + DLL.format("_mm_crc32_u8(1, 2)")}
    )
    assert run("cl /c a.c")[0] == 0
    assert compile_log.added_features == {tmp_path / "src/a.c": ["-mcrc32"]}
    assert run("cc -c a.c")[0] == 1


@pytest.mark.compiled
def test_windows_h_has_the_intrinsics_that_a_file_needs(compilers):
    source = "#include <windows.h>" + DLL.format("_bswap(1)")
    run, _ = compilers({"a.c": source, "b.cpp": source})
    assert run("cl /c b.cpp") == (0, "")
    assert run("cl /c a.c") == (0, "")  # in C it would compile without them, and then not link


@pytest.mark.compiled
def test_a_probe_sees_its_own_failure_and_is_not_blamed(compilers, tmp_path):
    run, compile_log = compilers({"real.c": "#error real"})
    write_files(tmp_path / "src", {"probe.cpp": "int64_t x;", "probe.c": "int main() { nope(); }"})
    assert run("c++ -c probe.cpp")[0] == 1
    assert run("cl /c probe.c")[0] == 0
    assert "undefined symbol: nope" in run("link probe.obj")[1]
    assert compile_log.real_failures == []
    assert run("cl /c real.c")[0] == 1
    assert len(compile_log.real_failures) == 1


@pytest.mark.compiled
def test_the_msvc_dialect_shows_msc_ver_to_the_project_alone(compilers):
    source = "#include <windows.h>\n#include <intrin.h>\n#include <vector>\n#include <cmath>\n"
    run, _ = compilers({"a.cpp": source + "static_assert(_MSC_VER > 1900);"}, "msvc")
    assert run("cl /c a.cpp") == (0, "")


@pytest.mark.compiled
def test_preprocessing_goes_to_standard_output(compilers):
    run, _ = compilers({"a.h": "long_is __SIZEOF_LONG__"})
    assert run("cl /EP a.h") == (0, "long_is 4\n")


@pytest.mark.compiled
def test_static_libraries_resources_and_response_files(compilers, tmp_path):
    files = {
        "g.c": "int g(void) { return 1; }",
        "a.c": "int g(void);" + DLL.format("g()"),
        "a.rc": '#include <winver.h>\nSTRINGTABLE BEGIN 1 "needle" END\n',
        "link.rsp": '/DLL "/OUT:my lib.dll"\r\na.obj a.res G.LIB'.encode("utf-16"),
    }
    run, _ = compilers(files)
    for command in (
        "cl /c g.c a.c",
        r"lib /OUT:C:\src\g.lib g.obj",
        "rc /foa.res a.rc",
        "link @link.rsp",
    ):
        code, output = run(command)
        assert code == 0, output
    assert "needle".encode("utf-16-le") in (tmp_path / "src/my lib.dll").read_bytes()


@pytest.mark.compiled
def test_objects_made_for_msvc_link(compilers):
    source = "double g(int i) { volatile double big[9000]; big[i] = 1; return big[0]; }"
    run, _ = compilers({"g.c": source, "a.c": "double g(int);" + DLL.format("g(0)")})
    assert run("cc --target=x86_64-pc-windows-msvc -fstack-protector-all -c g.c -o g.obj")[0] == 0
    assert run("cl /LD a.c g.obj") == (0, "")


@pytest.mark.compiled
def test_a_static_link_works(compilers):
    run, _ = compilers({"a.c": DLL.format(1)})
    assert run("cc -shared -static a.c -o a.dll") == (0, "")


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("second", "merged"),
    [
        (
            "#include <fenv.h>\nint g(void) { fenv_t e; return fegetenv(&e) + feupdateenv(&e); }",
            set(),
        ),
        ("int feraiseexcept(int e) { return e; }\nint _fltused = 1;", set()),
        ("int twice = 2;", {"twice"}),
    ],
)
def test_only_the_projects_own_duplicate_symbols_are_reported(compilers, second, merged):
    first = "#include <fenv.h>\nvoid __chkstk(void); void *probe = __chkstk; int twice = 1;"
    run, compile_log = compilers({"a.c": first + DLL.format("feraiseexcept(1)"), "b.c": second})
    code, output = run("cl /LD a.c b.c")
    assert (code, compile_log.merged_symbols) == (0, merged), output


@pytest.mark.compiled
def test_nor_are_the_inline_functions_of_the_toolchains_headers(compilers):
    start = "#define __attribute__(x)\n#include <stdlib.h>\n#include <string.h>\n"
    run, compile_log = compilers({"a.c": start + DLL.format(1), "b.c": start})
    code, output = run("cl /O2 /LD a.c b.c")
    assert (code, compile_log.merged_symbols) == (0, set()), output
