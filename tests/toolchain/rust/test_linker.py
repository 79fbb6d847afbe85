"""link.exe as rustc calls it."""

import pytest
from sample_projects import write_files

from portwright.toolchain.rust.linker import link_arguments


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("{}/a.rlib", ["{}/a.rlib"]),
        ("/WHOLEARCHIVE:{}/a.rlib", ["-Wl,--whole-archive", "{}/a.rlib", "-Wl,--no-whole-archive"]),
        ("/DEF:{}/lib.def", ["{}/lib.def"]),
        ("/LIBPATH:{}", ["-L{}"]),
        ("Kernel32.lib", ["-lkernel32"]),
        ("MyLib.lib", ["-lMyLib"]),
        ("/defaultlib:msvcrt", []),
        ("/NOLOGO", ["--portwright-dropped=/NOLOGO"]),
        ("@{}/args", ["-shared"]),
    ],
)
def test_files_and_options_are_told_apart(tmp_path, given, expected):
    write_files(tmp_path, {"a.rlib": "", "libkernel32.a": "", "args": '"/DLL"'.encode("utf-16")})
    command = link_arguments([given.format(tmp_path), "/OUT:x"], tmp_path, debug=False)
    words = [word.format(tmp_path) for word in expected]
    assert command == ["-Wl,--strip-debug", *words, "-L.", "-o", "x"]
