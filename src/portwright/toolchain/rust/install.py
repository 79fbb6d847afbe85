"""Finding or fetching a Rust compiler that has the target's standard library."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.process import capture, last_lines
from portwright.index.conda import conda_environment
from portwright.model.findings import Failure
from portwright.model.platform_table import BUILD_MACHINE
from portwright.toolchain.llvm import fetch_llvm
from portwright.toolchain.pins import entry_name, is_pinned, unpack_pinned
from portwright.toolchain.rust.cargo import cargo_variables
from portwright.toolchain.wrappers.script_file import write_script
from portwright.toolchain.wrappers.scripts import write_build_machine_tools

# Cargo compiles every crate of the library with one panic strategy, but this one must abort.
_RUSTC_WRAPPER = (
    'case "$*" in *"crate-name panic_abort"*) exec "$@" -Cpanic=abort ;; esac\nexec "$@"\n'
)
_WANTED = re.compile(r"bin/(rustc|cargo)$|lib/(?!rustlib/(etc|src)/)")


def _supports(sysroot: Path, triple: str) -> bool:
    has_std = any(sysroot.glob(f"lib/rustlib/{triple}/lib/libstd-*.rlib"))
    return has_std and (sysroot / "bin/cargo").is_file()


def _installed_sysroot(triple: str) -> Path | None:
    """Return the sysroot of this machine's Rust, if it has Cargo and supports the triple."""
    rustc = shutil.which("rustc") or shutil.which("rustc", path=Path.home() / ".cargo/bin")
    if not rustc:
        return None
    answer = capture([rustc, "--print", "sysroot"], cwd=Path.home())
    if answer.code:
        return None
    sysroot = Path(os.fsdecode(answer.stdout.strip()))
    return sysroot if _supports(sysroot, triple) else None


def _find_version(context: Context, triple: str, version: str) -> Path:
    """Return the programs of one version or channel of Rust: rustup's, or else conda-forge's."""
    toolchains = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup") / "toolchains"
    name = re.compile(rf"{re.escape(version)}(\.\d+)?-{BUILD_MACHINE.rust_triple}")
    for sysroot in sorted(toolchains.glob("*"), reverse=True):
        if name.fullmatch(sysroot.name) and _supports(sysroot, triple):
            return sysroot / "bin"
    hint = f"Run `rustup toolchain install {version} --target {triple}`."
    message = f"This machine has no Rust {version} for {triple}"
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
        raise Failure("no-rust", f"{message}, and conda-forge has only releases.", hint)
    specs = [f"rust {version}.*", f"rust-std-{triple} {version}.*"]
    try:
        environment = conda_environment(context, specs, None, None)
    except Failure as failure:
        message += ", and conda-forge's could not be fetched."
        raise Failure("no-rust", message, hint, excerpt=failure.finding.excerpt) from failure
    if _supports(environment, triple):
        return environment / "bin"

    def fill(folder: Path) -> None:
        """Older packages have Windows' standard library in Library/, where rustc doesn't look."""
        for part in ("bin", "lib", "Library/lib"):
            copy = folder / Path(part).name
            shutil.copytree(
                environment / part, copy, symlinks=True, copy_function=os.link, dirs_exist_ok=True
            )

    return context.cache.ensure("tools", f"rust-{environment.parent.name}", fill) / "bin"


def _compile_std(context: Context, sysroot: Path, triple: str) -> None:
    """Compile Rust's standard library for a triple, by building an empty crate with build-std.

    conda-forge's own standard libraries for ARM64 lag behind its compiler.
    """
    unpack_pinned(context, "rust-src", sysroot, lambda name: name)
    context.step(f"Compiling Rust's standard library for {triple}, once")
    crate = sysroot.with_name("crate")
    crate.mkdir()
    manifest = '[workspace]\n[package]\nname = "empty"\n[lib]\npath = "lib.rs"\n'
    (crate / "Cargo.toml").write_text(manifest)
    (crate / "lib.rs").touch()
    native = write_build_machine_tools(context, crate / "tools")
    flags = ["-Cembed-bitcode=yes", f"--remap-path-prefix={sysroot}=rust"]  # the first is for LTO
    env = {
        **os.environ,
        **cargo_variables(crate / "tools", native),
        "RUSTC": str(sysroot / "bin/rustc"),
        "RUSTC_WRAPPER": str(write_script(crate / "tools/wrapper", _RUSTC_WRAPPER, {})),
        "RUSTC_BOOTSTRAP": "1",  # allows -Z options on a stable compiler
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags),
    }
    options = ["--release", "-Zbuild-std=std,panic_abort", "--target-dir=out", "--target", triple]
    result = capture([sysroot / "bin/cargo", "build", *options], cwd=crate, env=env)
    if result.code:
        raise Failure("no-rust", "Cargo failed.", "", excerpt=redact(last_lines(result.text)))
    lib = sysroot / "lib/rustlib" / triple / "lib"
    lib.mkdir(parents=True)
    for file in (crate / "out" / triple).glob("release/deps/*.rlib"):
        shutil.copy(file, lib)
    shutil.rmtree(sysroot / "lib/rustlib/src")


def find_rust(context: Context, triple: str, version: str = "stable") -> Path:
    """Return a folder with cargo and rustc for a triple: the machine's, or else conda-forge's."""
    if version != "stable":
        return _find_version(context, triple, version)
    if sysroot := _installed_sysroot(triple):
        return sysroot / "bin"

    def fill(folder: Path) -> None:
        for name in ("libz.so.1", "libgcc_s.so.1"):
            (folder / "lib").mkdir(exist_ok=True)
            shutil.copy(fetch_llvm(context) / "lib" / name, folder / "lib")
        try:
            groups = list(filter(is_pinned, ["rust", f"rust-std-{triple}"]))
            for group in groups:
                unpack_pinned(context, group, folder, lambda n: n if _WANTED.match(n) else None)
            if not (folder / "lib/rustlib" / triple).exists():
                _compile_std(context, folder, triple)
        except Failure as failure:
            raise Failure(
                "no-rust",
                f"This machine has no Rust for {triple}, and none could be fetched. {failure}",
                f"Run `rustup target add {triple}`.",
                excerpt=failure.finding.excerpt,
            ) from failure

    return context.cache.ensure("tools", entry_name("rust", triple, _RUSTC_WRAPPER), fill) / "bin"
