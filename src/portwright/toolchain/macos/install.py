"""Putting an SDK for macOS together on the user's machine, or checking the user's own.

Portwright ships no file of Apple's. The C library's headers and stub come from Zig's package, and
those of the C++ library from conda-forge's builds of LLVM's.
"""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.model.findings import Failure
from portwright.model.platform import Platform
from portwright.model.platform_table import spec_of
from portwright.toolchain.llvm import fetch_llvm, run_tool
from portwright.toolchain.macos.stubs import read_exports, write_stub
from portwright.toolchain.macos.toolchain import BUILTINS, LINKER, MacosToolchain
from portwright.toolchain.pins import entry_name, unpack_pinned
from portwright.toolchain.zig import link_with_zig, unpack_zig

CACHE_VERSION = "1"
"""Raise this when a change here alters the SDK or the tools."""
MACH_O_TOOLS = {
    "install_name_tool": "llvm-install-name-tool",
    "otool": "llvm-otool",
    "lipo": "llvm-lipo",
    "libtool": "llvm-libtool-darwin",
    "dsymutil": "dsymutil",
}
"""Apple's name for each of LLVM's programs in the `support` folder."""
_CPU_MODEL = Path(__file__).parent / "on_target/cpu_model.c"
_LINKER_SCRIPT = _CPU_MODEL.with_name("linker.sh")
_ZIG_PARTS = r"(?!docs|lib(?!c/)|libc/(?!darwin|include/any-macos))"
_IN_EVERY_SDK = (
    *("SDKSettings.json", "usr/lib/libSystem.tbd", "usr/lib/libc++.tbd"),
    *("usr/include/stdio.h", "usr/include/stdlib.h", "usr/include/sys/types.h"),
)
_ALIASES_OF_LIBSYSTEM = ("c", "m", "dl", "pthread", "proc", "info", "poll")
# Two libraries of every macOS whose headers Zig has.
_DECLARED = {"z": ("libz.1.dylib", "zlib.h"), "iconv": ("libiconv.2.dylib", "iconv.h")}
# What the newer libc++ has added is hidden from the macOS whose libc++ is no newer than 16.
_WITH_OLDER_LIBCXX = ("11.0", "12.0", "13.0", "14.0")
# Zig's library also has memcpy, sin, locks and the like, which have to be the system's.
_HELPER = re.compile(r"___(?!atomic_|emutls|stack_chk|clear_cache)(?!.*_chk$)\w+")


def _install_c_library(library: Path, sdk: Path) -> None:
    lib, include = sdk / "usr/lib", sdk / "usr/include"
    shutil.copytree(library / "libc/include/any-macos-any", include)
    for folder in (lib, sdk / "System/Library/Frameworks"):  # lld warns if the second is missing
        folder.mkdir(parents=True)
    shutil.copy(library / "libc/darwin/libSystem.tbd", lib)
    for name in _ALIASES_OF_LIBSYSTEM:
        (lib / f"lib{name}.tbd").symlink_to("libSystem.tbd")
    settings = json.loads((library / "libc/darwin/SDKSettings.json").read_bytes())
    version = settings["MinimalDisplayName"]
    settings |= {"Version": version, "MaximumDeploymentTarget": f"{version}.99"}
    settings["CanonicalName"] = f"macosx{version}"
    (sdk / "SDKSettings.json").write_text(json.dumps(settings), encoding="utf-8")


def _write_declared_stubs(context: Context, toolchain: MacosToolchain) -> None:
    """Write stubs with the functions that their libraries' headers declare for the target."""
    sdk = toolchain.sysroot
    for name, (file, header) in _DECLARED.items():
        args = [*toolchain.flags.target, "-E", f"usr/include/{header}"]
        text = run_tool(context, toolchain.llvm / "bin/clang", args, sdk).text
        # A line marker starts each run of one file's text.
        own = "".join(
            re.findall(rf'(?m)^# \d+ "usr/include/{header}".*\n((?:(?!# \d).*\n)*)', text)
        )
        functions = re.findall(r"(?:^|[;}])[^;{}()]*?\b(?!__)(\w+)\s*\((?!\*)", own)
        symbols = {f"_{function}" for function in functions}
        stub = sdk / f"usr/lib/lib{name}.tbd"
        write_stub(stub, toolchain.platform.arch, f"/usr/lib/{file}", symbols)


def _libcxx_exports(context: Context, group: str, scratch: Path, version: str) -> dict[str, bool]:
    name = "libc++.1.0.dylib"
    folder = scratch / f"libcxx-{version}"
    unpack_pinned(context, group, folder, {f"lib/{name}": name}.get, only=f"libcxx-{version}")
    return read_exports(context, folder / name)


def _install_cxx_library(context: Context, group: str, sdk: Path, scratch: Path, arch: str) -> None:
    def path_in_sdk(member: str) -> str | None:
        return f"usr/{member}" if member.startswith("include/c++/") else None

    unpack_pinned(context, group, sdk, path_in_sdk, only="libcxx-headers")
    # conda-forge's advice on a function that is too new is for a libc++ that is bundled.
    header = sdk / "usr/include/c++/v1/__configuration/availability.h"
    header.write_bytes(re.sub(rb', message="see http[^"]*"', b"", header.read_bytes()))
    older, newer = (_libcxx_exports(context, group, scratch, version) for version in ("16", "22"))
    added = newer.keys() - older.keys()
    exports = newer | older
    symbols = [name for name, is_weak in exports.items() if not is_weak]
    symbols += [f"$ld$hide$os{macos}${name}" for macos in _WITH_OLDER_LIBCXX for name in added]
    weak = [name for name, is_weak in exports.items() if is_weak]
    write_stub(sdk / "usr/lib/libc++.tbd", arch, "/usr/lib/libc++.1.dylib", symbols, weak)
    for alias in ("libc++abi.tbd", "libstdc++.tbd"):  # clang reads -lstdc++ as -lc++ too
        (sdk / "usr/lib" / alias).symlink_to("libc++.tbd")


def _compile_builtins(context: Context, zig: Path, toolchain: MacosToolchain) -> None:
    """Make the library of the helpers that Xcode's clang has in libclang_rt.osx.a."""
    tools, lib = toolchain.llvm / "bin", toolchain.support / "builtins"
    lib.mkdir()
    target = f"{toolchain.spec.rust_cfg['arch']}-macos.{toolchain.floor}"
    inputs = link_with_zig(context, zig, "int main() {}", ["-target", target], driver="cc")
    archive = Path(shutil.copy(inputs["libcompiler_rt.a"], lib / f"lib{BUILTINS}.a"))
    defined = run_tool(context, tools / "llvm-nm", ["-gUj", archive.name], lib).text.split()
    kept = [f"--keep-global-symbol={name}" for name in filter(_HELPER.fullmatch, defined)]
    run_tool(context, tools / "llvm-objcopy", [*kept, archive.name], lib)
    if toolchain.platform.arch == "x86_64":
        flags = [*toolchain.flags.target, f"-mmacos-version-min={toolchain.floor}", "-O2", "-c"]
        run_tool(context, tools / "clang", [*flags, str(_CPU_MODEL), "-o", "cpu.o"], zig.parent)
        run_tool(context, tools / "llvm-ar", ["rs", str(archive), "cpu.o"], zig.parent)


def _install_tools(context: Context, llvm: Path, support: Path) -> None:
    def path_in_entry(member: str) -> str | None:
        name = member.rpartition("-")[0]
        return name if name.removeprefix("bin/") in MACH_O_TOOLS.values() else None

    unpack_pinned(context, "clang", support, path_in_entry, only="llvm-tools")
    (support / "lib").mkdir()
    for library in (llvm / "lib").glob("*.so*"):
        (support / "lib" / library.name).symlink_to(f"../../{llvm.name}/lib/{library.name}")
    (support / "bin/llvm-objdump").symlink_to(f"../../{llvm.name}/bin/llvm-objdump")  # for otool
    (support / "bin/real").mkdir()
    (support / "bin/real" / LINKER).symlink_to(f"../../../{llvm.name}/bin/lld")
    shutil.copyfile(_LINKER_SCRIPT, support / "bin" / LINKER).chmod(0o755)


def _no_sdk(sdk: Path, cause: str) -> Failure:
    hint = (
        "Name an unpacked copy of the folder that `xcrun --show-sdk-path` prints on a Mac, such as "
        "MacOSX15.5.sdk, with its symbolic links."
    )
    return Failure("no-sdk", f"macos-sdk: {sdk} {cause}.", hint)


def sdk_version(sdk: Path) -> str:
    """Return the version of macOS that an SDK describes, or raise Failure."""
    try:
        return str(json.loads((sdk / "SDKSettings.json").read_bytes())["Version"])
    except (ValueError, LookupError, TypeError) as error:
        raise _no_sdk(sdk, "has an SDKSettings.json that gives no version") from error


def check_sdk(sdk: Path) -> str:
    """Raise Failure unless a folder is an SDK for macOS. Return a hash that identifies it."""
    if lacking := [name for name in _IN_EVERY_SDK if not (sdk / name).is_file()]:
        raise _no_sdk(sdk, f"has no {lacking[0]}" if sdk.is_dir() else "is not a folder")
    return digest(sdk_version(sdk), *((sdk / name).read_bytes() for name in _IN_EVERY_SDK))


def fetch_macos_toolchain(
    context: Context, platform: Platform, own_sdk: Path | None = None
) -> MacosToolchain:
    """Download clang, the tools for Mach-O, and the parts of an SDK."""
    spec = spec_of(platform)
    llvm = fetch_llvm(context)
    group = f"libcxx-{spec.name}"

    def fill(folder: Path) -> None:
        context.step(f"Fetching the headers and stubs for {spec.name} from Zig's package")
        sdk, scratch = folder / "MacOSX.sdk", folder.with_name("parts")
        zig = unpack_zig(context, scratch, _ZIG_PARTS)
        _install_tools(context, llvm, folder)
        toolchain = MacosToolchain(spec.default_platform, llvm, sdk, folder)
        _install_c_library(zig.parent / "lib", sdk)
        _write_declared_stubs(context, toolchain)
        _install_cxx_library(context, group, sdk, scratch, platform.arch)
        _compile_builtins(context, zig, toolchain)

    if own_sdk:
        check_sdk(own_sdk)
    own_files = (file.read_bytes() for file in (_CPU_MODEL, _LINKER_SCRIPT))
    name = entry_name(group, CACHE_VERSION, llvm.name, entry_name("zig"), *own_files)
    support = context.cache.ensure("tools", f"sdk-{name}", fill)
    sdk = own_sdk.absolute() if own_sdk else support / "MacOSX.sdk"
    return MacosToolchain(platform, llvm, sdk, support)
