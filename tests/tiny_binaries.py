"""Tiny binaries from the real compiler and linker. They need no headers and no C runtime."""

import itertools
import subprocess
from pathlib import Path

# Enough of Python's ABI for a module that does nothing. `on_import` runs first.
_MODULE = """
extern void *PyModuleDef_Init(void *);
static struct {{ long long head[5]; const char *name, *doc; long long rest[6]; }}
    definition = {{{{1}}, "{name}"}};
EXPORT void *PyInit_{name}(void) {{ {on_import}; return PyModuleDef_Init(&definition); }}
"""


class Forged:
    """A binary, and the file to link against it with."""

    def __init__(self, path, import_library=None):
        self.path, self.link, self.bytes = path, import_library or path, path.read_bytes()


class Forge:
    """Compiles each binary in a new numbered folder."""

    def __init__(self, toolchain, folder):
        self.toolchain, self._folders = toolchain, (folder / str(n) for n in itertools.count())

    def _compile(self, name, source, triple, *args):
        folder = next(self._folders)
        folder.mkdir(parents=True)
        (folder / "a.c").write_text(source)
        command = [self.toolchain.program("clang"), "--no-default-config", f"--target={triple}"]
        command += [
            "-nostdlib",
            "-fuse-ld=lld",
            "-w",
            "-fno-builtin",
            f"-DEXPORT={self.EXPORT}",
            "a.c",
        ]
        linked = [arg.link if isinstance(arg, Forged) else arg for arg in args]
        subprocess.check_call([*command, *linked, "-o", name], cwd=folder)
        return folder / name

    @staticmethod
    def _calls(names):
        declared = "".join(f'void f{n}(void) __asm__("{name}");' for n, name in enumerate(names))
        return declared, "".join(f"f{n}();" for n in range(len(names)))

    def _functions(self, defines, calls, top):
        declared, body = self._calls(calls)
        return (
            top + declared + "".join(f"EXPORT void {name}(void) {{ {body} }}" for name in defines)
        )

    def _module(self, name, calls, on_import):
        declared, body = self._calls(calls)
        return declared + _MODULE.format(name=name, on_import=body + on_import)


class WindowsForge(Forge):
    """Builds DLLs, extension modules and programs for Windows."""

    EXPORT = "__declspec(dllexport)"

    def _dll(self, name, source, arch, *args, entry=False):
        no_entry = [] if entry else ["-Wl,--entry="]
        args = ("-shared", "-Wl,--out-implib=a.lib", *no_entry, *args)
        path = self._compile(name, source, f"{arch}-w64-mingw32", *args)
        return Forged(path, path.with_name("a.lib"))

    def library(self, name, defines, *args, calls=(), top="", arch="x86_64", entry=False):
        return self._dll(name, self._functions(defines, calls, top), arch, *args, entry=entry)

    def module(
        self, *args, name="m", calls=(), on_import="", arch="x86_64", python="python312.dll"
    ):
        api = ["PyModuleDef_Init", *(call for call in calls if "Py" in call)]
        source = self._module(name, calls, on_import)
        return self._dll(f"{name}.pyd", source, arch, self.library(python, api, arch=arch), *args)

    def program(self, *args, calls=(), body="", top=""):
        declared, calling = self._calls(calls)
        source = f"{top}{declared} void ExitProcess(int);"
        source += f"void start(void) {{ {calling}{body}; ExitProcess(0); }}"
        kernel = self.toolchain.sysroot / "lib/libkernel32.a"
        return Forged(
            self._compile(
                "app.exe", source, "x86_64-w64-mingw32", "-Wl,--entry=start", *args, kernel
            )
        )

    def delayed(self, name):
        libraries = [self.toolchain.sysroot / f"lib/lib{n}.a" for n in ("mingwex", "kernel32")]
        return [f"-Wl,--delayload={name}", *libraries]


class LinuxForge(Forge):
    """Builds shared libraries, extension modules and programs for Linux."""

    EXPORT = ""
    LOADER = "/lib64/ld-linux-x86-64.so.2"

    def _shared(self, name, source, arch, *args):
        return Forged(self._compile(name, source, f"{arch}-linux-gnu", "-shared", "-fPIC", *args))

    def library(self, name, defines, *args, calls=(), top="", arch="x86_64", version=None):
        args = [f"-Wl,-soname,{name}", *args]
        if version:
            script = next(self._folders)
            script.parent.mkdir(parents=True, exist_ok=True)
            script.write_text(f"{version} {{ global: *; }};")
            args.append(f"-Wl,--version-script={script}")
        return self._shared(name, self._functions(defines, calls, top), arch, *args)

    def module(self, *args, name="m", calls=(), on_import="", arch="x86_64"):
        return self._shared(f"{name}.so", self._module(name, calls, on_import), arch, *args)

    def program(self, *args, calls=(), body="", status=0, loader=LOADER):
        declared, calling = self._calls(calls)
        leave = f'__asm__ volatile("syscall" :: "a"(60), "D"({status}));'
        source = f"{declared} void _start(void) {{ {calling}{body}; {leave} }}"
        args = ("-pie", "-fPIC", f"-Wl,--dynamic-linker={loader}", *args)
        return Forged(self._compile("app", source, "x86_64-linux-gnu", *args))

    @property
    def libc(self):
        return next(w for w in Path("/proc/self/maps").read_text().split() if "/libc.so" in w)


def runpath(path):
    return f"-Wl,--enable-new-dtags,-rpath,{path}"


def rpath(path):
    return f"-Wl,--disable-new-dtags,-rpath,{path}"


def contents(files):
    """Replace each forged binary in a table of files with its bytes."""
    return {name: file.bytes if isinstance(file, Forged) else file for name, file in files.items()}
