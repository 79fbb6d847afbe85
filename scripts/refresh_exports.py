"""Rewrite the lists of what Windows' and Python's DLLs export: `python scripts/refresh_exports.py`.

It needs Wine and Cargo, and downloads about 1 GB into a temporary folder. Run it whenever the
pinned Pythons move. `portwright.loader.exports` describes the files that it writes.
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import tomllib
import zipfile
from collections import defaultdict
from pathlib import Path

import rattler
from packaging.version import Version

from portwright.formats.conda import unpack_conda
from portwright.formats.native import read_binary
from portwright.index.client import Index
from portwright.index.conda import channel_url
from portwright.loader.exports import FOLDER, ONLY_IN_WINE, WINE
from portwright.runners.wine.install import find_wine
from portwright.runners.wine.prefix import SYSTEM32, fetch_template
from portwright.toolchain.llvm import fetch_llvm
from portwright.toolchain.mingw.install import fetch_mingw_toolchain
from portwright.toolchain.pins import pinned
from portwright.workflows.shared.context import open_context

SUBDIRS = ("win-64", "win-arm64")
PACKAGES = ("python >=3.8", "ucrt", "vc14_runtime")
REAL_FILES = re.compile(r"(python3\d*t?|ucrtbase|api-ms-win-crt-[\w-]+|vcruntime140(_1)?)\.dll")
# Not here: DLLs that programs may bring a newer copy of, such as dbghelp.
SYSTEM_DLLS = """
    advapi32 bcrypt bcryptprimitives comdlg32 crypt32 gdi32 imm32 iphlpapi kernel32 msvcrt mswsock
    ncrypt netapi32 ntdll ole32 oleaut32 pdh powrprof psapi rpcrt4 secur32 setupapi shell32 shlwapi
    user32 userenv version winhttp winmm ws2_32 wsock32
"""
RUNTIME_DLLS = ("ucrtbase", "vcruntime140")
# For each machine: clang's name for it, Rust's, and its own folder of MinGW-w64's .def files.
MACHINES = {
    "x86_64": ("x86_64", "x86_64", "lib64"),
    "x86": ("i686", "x86", "lib32"),
    "arm64": ("aarch64", "aarch64", "libarm64"),
}
RUST_IMPORT = re.compile(r'((?:#\[cfg.*\n)*).*link!\("([\w-]+)\.dll" "\w+" (?:"(\w+)" )?fn (\w+)')


class Lists:
    """The names that each edition of each DLL exports, and where they were read."""

    def __init__(self):
        self.names = defaultdict(lambda: defaultdict(set))
        self.origins = defaultdict(dict)
        self.sources = {}

    def add(self, dll, edition, names, origin):
        if names := {name for name in names if not name.startswith("#")}:
            self.names[dll][edition].update(names)
            self.origins[dll][origin] = None


def releases(channel):
    """The newest build of each final release, and of its free-threaded twin."""
    found = asyncio.run(rattler.Gateway().query([channel], SUBDIRS, PACKAGES, recursive=False))
    records = (r for records in found for r in records if re.fullmatch(r"[\d.]+", str(r.version)))
    newest = {}
    for record in sorted(records, key=lambda record: (record.build_number, record.file_name)):
        build = str(record.build)
        if not re.search("pypy|graalpy|debug", build):
            release = record.subdir, record.name.normalized, str(record.version)
            newest[release, build.endswith("t")] = record
    return list(newest.values())


def read_real_files(context, scratch, lists):
    channel = channel_url(context)
    for record in releases(channel):
        name, package = f"{record.subdir}/{record.file_name}", scratch / record.file_name
        print(name, flush=True)
        lists.sources[name] = record.sha256.hex()
        context.network.download(f"{channel}/{name}", package, record.sha256.hex())
        (folder := scratch / "unpacked").mkdir()
        unpack_conda(package, folder, lambda path: path if REAL_FILES.fullmatch(path) else None)
        binaries = {path.stem: read_binary(path.read_bytes()) for path in folder.iterdir()}
        origin = f"the real files in conda-forge's {record.name.normalized}"
        for dll, binary in binaries.items():
            # A copy of Microsoft's runtime in Python's package would not have Python's version.
            if dll.startswith("python") == (record.name.normalized == "python"):
                names = binary.exports - dead_ends(binary, binaries)
                lists.add(dll, f"{binary.machine}@{record.version}", names, origin)
        shutil.rmtree(folder)
        package.unlink()


def dead_ends(binary, beside):
    """The exports that are forwarded to a function which the DLL beside it lacks."""
    targets = {name: target.rpartition(".") for name, target in binary.forwards.items()}
    return {
        name
        for name, (dll, _, function) in targets.items()
        if dll in beside and function not in beside[dll].exports
    }


def names_in_def(text):
    """What a program that links against a .def file ends up importing."""
    for line in text.partition("EXPORTS")[2].splitlines():
        line = line.partition(";")[0].strip()
        if line and "NONAME" not in line:
            name = line.rpartition("==")[2].split()[0]
            # x86's files give stdcall and fastcall names with the size of their arguments.
            yield name if name.startswith("?") else re.sub(r"^@|@\d+$", "", name)


def read_def_files(context, scratch, lists):
    """Zig's wheels carry a newer MinGW-w64 than conda-forge does, and for every machine."""
    wheels = (f for f in Index(context).files("ziglang") if re.search("linux.*x86_64", f.filename))
    wheel = max((f for f in wheels if not f.version.is_prerelease), key=lambda f: f.version)
    lists.sources[wheel.filename] = wheel.sha256
    context.network.download(wheel.link.url, scratch / wheel.filename, wheel.sha256)
    with zipfile.ZipFile(scratch / wheel.filename) as archive:
        archive.extractall(scratch, [n for n in archive.namelist() if re.search(r"w/.*\.def", n)])
    mingw, clang = scratch / "ziglang/lib/libc/mingw", fetch_llvm(context) / "bin/clang"
    for machine, (arch, _, own) in MACHINES.items():
        command = [clang, "--no-default-config", f"--target={arch}-w64-mingw32", "-E", "-P", "-w"]
        command += ["-xc", f"-I{mingw}/def-include", f"-I{mingw}/lib-common"]
        for dll in (*SYSTEM_DLLS.split(), *RUNTIME_DLLS):
            if any(edition.startswith(f"{machine}@") for edition in lists.names[dll]):
                continue  # the real file was read
            paths = [*mingw.glob(f"{own}/{dll}.def*"), *mingw.glob(f"lib-common/{dll}.def*")]
            for path in paths[:1]:
                text = path.read_text()
                if path.suffix == ".in":
                    text = subprocess.check_output([*command, path], text=True)
                origin = f"MinGW-w64's .def files in ziglang {wheel.version}"
                lists.add(dll, machine, names_in_def(text), origin)


def read_msvcrt(context, lists):
    """Zig has no list for msvcrt.dll, so the names come from the sysroot's import library."""
    library = fetch_mingw_toolchain(context).sysroot / "lib/libmsvcrt-os.a"
    command = [fetch_llvm(context) / "bin/llvm-objdump", "-s", "-j", ".idata$6", library]
    dump = subprocess.check_output(command, text=True)
    names = set()
    # Each member has one import: a hint of two bytes, and then the name.
    for member in dump.split("Contents of section")[1:]:
        data = bytes.fromhex("".join(re.findall(r"^ \w{4} (.{35})", member, re.MULTILINE)))
        names.add(data[2:].partition(b"\0")[0].decode())
    lists.add("msvcrt", "x86_64", names - {""}, "MinGW-w64's import library in conda-forge")
    lists.sources.update(pin for pin in pinned("sysroot-win_amd64").items() if "-crt-" in pin[0])


def read_windows_sys(scratch, lists):
    """Microsoft generates this crate from the SDK, so it has the newest documented functions."""
    crate = scratch / "metadata"
    for args in (["new", "--vcs=none", crate], ["add", "windows-sys"], ["vendor"]):
        folder = crate if crate.exists() else scratch
        subprocess.run(["cargo", *args], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    locked = tomllib.loads((crate / "Cargo.lock").read_text())["package"]
    (package,) = (package for package in locked if package["name"] == "windows-sys")
    lists.sources[f"windows-sys-{package['version']}.crate"] = package["checksum"]
    origin = f"Microsoft's windows-sys {package['version']}"
    for path in (crate / "vendor/windows-sys/src").rglob("*.rs"):
        for conditions, dll, exported_as, name in RUST_IMPORT.findall(path.read_text()):
            only = re.findall(r'target_arch = "(\w+)"', conditions)
            for machine, (_, arch, _) in MACHINES.items():
                # The SDK leaves out what is undocumented, so it only adds to a fuller list.
                if machine in lists.names.get(dll, ()) and (not only or arch in only):
                    lists.add(dll, machine, [exported_as or name], origin)


def read_wine(context, lists):
    """Wine knows undocumented functions that the others miss, but also has its own."""
    wine = find_wine(context)
    system32 = fetch_template(context, wine) / SYSTEM32
    for dll in SYSTEM_DLLS.split():
        # Portwright supplies bcryptprimitives itself where Wine lacks it.
        if dll != "bcryptprimitives":
            exports = read_binary((system32 / f"{dll}.dll").read_bytes()).exports
            unlisted = exports.difference(*lists.names[dll].values())
            names = (name for name in unlisted if not ONLY_IN_WINE.match(name))
            lists.add(dll, WINE, names, f"Wine {wine.version}")


def wrapped(text, indent=""):
    options = {"break_on_hyphens": False, "break_long_words": False}
    return textwrap.wrap(text, 100, initial_indent=indent, subsequent_indent=indent, **options)


def edition_order(edition):
    machine, _, version = edition.partition("@")
    return machine, Version(version or "0")


def write(lists):
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    credit = "Written by scripts/refresh_exports.py."
    for dll, editions in lists.names.items():
        sections, ordered = defaultdict(list), sorted(editions, key=edition_order)
        for name in sorted(set().union(*editions.values())):
            sections[" ".join(e for e in ordered if name in editions[e])].append(name)
        lines = wrapped(f"The exports of {dll}.dll, from {'; '.join(lists.origins[dll])}.", "# ")
        lines.append(f"# {credit}")
        for heading, names in sorted(sections.items(), key=lambda item: (-len(item[1]), item[0])):
            lines += [f"[{heading}]", *wrapped(" ".join(names))]
        (FOLDER / f"{dll}.txt").write_text("\n".join(lines) + "\n")
    lines = [f"# The files that these lists were read from, with their SHA-256.\n# {credit}"]
    lines += [f'"{name}" = "{sha256}"' for name, sha256 in sorted(lists.sources.items())]
    (FOLDER / "sources.toml").write_text("\n".join(lines) + "\n")


def main():
    lists = Lists()
    with open_context(None) as context, tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        read_real_files(context, scratch, lists)
        read_def_files(context, scratch, lists)
        read_msvcrt(context, lists)
        read_windows_sys(scratch, lists)
        read_wine(context, lists)
    write(lists)
    print(f"Wrote {FOLDER}")


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # py-rattler's threads can crash an orderly exit
