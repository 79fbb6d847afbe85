"""Packages whose module `demo.m` has one load fault each, or a look-alike that loads.

Each case is the files, and the code that the audit must give; None where the module loads.
"""

from sample_projects import write_files
from tiny_binaries import contents, rpath, runpath

ADD = "import os\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), {!r}))"
PRELOAD = "import ctypes, pathlib\nctypes.CDLL(str(pathlib.Path(__file__).parent / {!r}){})"


def _package(cases):
    return {
        name: (
            contents({f"demo/{path}": f for path, f in {"__init__.py": "", **files}.items()}),
            code,
        )
        for name, (files, code) in cases.items()
    }


def windows_cases(forge, folder):
    def exports(name, text):
        return write_files(folder, {name: f"EXPORTS\n{text}"}) / name

    def needing(dll, function="f"):
        return {"m.pyd": forge.module(forge.library(dll, [function]), calls=[function])}

    a, b = forge.library("a.dll", ["f"]), forge.library("b.dll", ["g"])
    m = {"m.pyd": forge.module(a, calls=["f"])}
    chained = forge.library("a.dll", ["f"], b, calls=["g"])
    forwarding = forge.library("a.dll", ["other"], exports("forward.def", "f = b.g"))
    numbered = [
        forge.library("a.dll", [], exports(f"{n}.def", f"f @{n} NONAME"), top="void f(void) {}")
        for n in (7, 8)
    ]
    by_number = {"m.pyd": forge.module(numbered[0], calls=["f"])}
    lazy = forge.module(
        a, *forge.delayed("a.dll"), on_import="void f(void); static volatile int go; if (go) f()"
    )
    aside = {**m, "libs/a.dll": a}
    first = {"libs/__init__.py": "", "libs/n.pyd": forge.module(a, name="n", calls=["f"])}
    set_path = "import os\nos.environ['PATH'] += ';' + os.path.dirname(__file__) + '/libs'"
    synch = "api-ms-win-core-synch-l1-2-0.dll"
    return _package(
        {
            "beside": ({**m, "a.dll": a}, None),
            "other case": ({**m, "A.DLL": a}, None),
            "absent": (m, "missing-dll"),
            "absent further down": ({**m, "a.dll": chained}, "missing-dll"),
            "lacks a function": (
                {**m, "a.dll": forge.library("a.dll", ["other"])},
                "missing-symbol",
            ),
            "ordinal": ({**by_number, "a.dll": numbered[0]}, None),
            "lacks an ordinal": ({**by_number, "a.dll": numbered[1]}, "missing-symbol"),
            "forwarded": ({**m, "a.dll": forwarding, "b.dll": b}, None),
            "forwarded to no DLL": ({**m, "a.dll": forwarding}, "missing-dll"),
            "forwarded to no function": (
                {**m, "a.dll": forwarding, "b.dll": forge.library("b.dll", ["other"])},
                "missing-symbol",
            ),
            "delay-loaded": ({"m.pyd": lazy}, None),
            "off the path": (aside, "off-search-path"),
            "folder added": ({**aside, "__init__.py": ADD.format("libs")}, None),
            "wrong folder added": (
                {**aside, "x/y.txt": "", "__init__.py": ADD.format("x")},
                "off-search-path",
            ),
            "only on PATH": ({**aside, "__init__.py": set_path}, "off-search-path"),
            "preloaded": ({**aside, "__init__.py": PRELOAD.format("libs/a.dll", "")}, None),
            "loaded by another": ({**aside, **first, "__init__.py": "from .libs import n"}, None),
            "ARM64 DLL": (
                {**m, "a.dll": forge.library("a.dll", ["f"], arch="aarch64")},
                "wrong-architecture",
            ),
            "ARM64 module": ({"m.pyd": forge.module(arch="aarch64")}, "wrong-architecture"),
            "cut off": ({**m, "a.dll": a.bytes[:600]}, "bad-binary"),
            "API set": (
                {
                    "m.pyd": forge.module(
                        forge.library(synch, ["Sleep"]), on_import="void Sleep(int); Sleep(0)"
                    )
                },
                None,
            ),
            "no such API set": (needing("api-ms-win-core-nothing-l1-1-0.dll"), "missing-dll"),
            "another Python": ({"m.pyd": forge.module(python="python311.dll")}, "wrong-python"),
            "debug runtime": (needing("ucrtbased.dll"), "debug-runtime"),
            "C++ runtime": (needing("msvcp140.dll", "_Thrd_id"), "missing-dll"),
            "CUDA": (needing("cublas64_11.dll"), "missing-dll"),
        }
    )


def linux_cases(forge):
    a, b = forge.library("liba.so", ["f"]), forge.library("libb.so", ["g"])
    chained = {"libs/liba.so": forge.library("liba.so", ["f"], b, calls=["g"]), "libs/libb.so": b}
    old, new = (forge.library("liba.so", ["f"], version=v) for v in ("A_1", "A_2"))
    foreign = forge.library("liba.so", ["f"], arch="aarch64")

    def m(*args, library=a):
        return {"m.so": forge.module(library, *args, calls=["f"])}

    near, bare, loose = m(runpath("$ORIGIN/libs")), m(), {"m.so": forge.module(calls=["f"])}
    share = PRELOAD.format("libs/liba.so", ", ctypes.RTLD_GLOBAL")
    return _package(
        {
            "RUNPATH": ({**near, "libs/liba.so": a}, None),
            "braces": ({**m(runpath("${ORIGIN}/../demo/libs")), "libs/liba.so": a}, None),
            "absent": (near, "missing-library"),
            "other case": (
                {**near, "libs/libA.so": forge.library("libA.so", ["f"])},
                "missing-library",
            ),
            "beside is not enough": ({**bare, "liba.so": a}, "off-search-path"),
            "build folder": (
                {**m(runpath("/nonexistent/libs")), "libs/liba.so": a},
                "off-search-path",
            ),
            "RPATH is inherited": ({**m(rpath("$ORIGIN/libs")), **chained}, None),
            "RUNPATH is not": ({**near, **chained}, "off-search-path"),
            "loaded already": ({**m(b, runpath("$ORIGIN/libs")), **chained}, None),
            "preloaded": (
                {**bare, "libs/liba.so": a, "__init__.py": PRELOAD.format("libs/liba.so", "")},
                None,
            ),
            "lacks a function": (
                {**near, "libs/liba.so": forge.library("liba.so", ["other"])},
                "missing-symbol",
            ),
            "not linked": ({**loose, "libs/liba.so": a}, "missing-symbol"),
            "not linked but shared": ({**loose, "libs/liba.so": a, "__init__.py": share}, None),
            "libc not linked": ({"m.so": forge.module(calls=["getpid"])}, None),
            "weak": (
                {"m.so": forge.module(on_import="__attribute__((weak)) void f(void); if (f) f()")},
                None,
            ),
            "version": ({**m(runpath("$ORIGIN"), library=new), "liba.so": new}, None),
            "lacks a version": (
                {**m(runpath("$ORIGIN"), library=new), "liba.so": old},
                "missing-version",
            ),
            "ARM64 library": ({**near, "libs/liba.so": foreign}, "wrong-architecture"),
            "ARM64 library passed over": (
                {**m(runpath("$ORIGIN/x:$ORIGIN")), "x/liba.so": foreign, "liba.so": a},
                None,
            ),
            "ARM64 module": ({"m.so": forge.module(arch="aarch64")}, "wrong-architecture"),
            "flattened link": ({**near, "libs/liba.so": "liba.so.1"}, "bad-binary"),
        }
    )
