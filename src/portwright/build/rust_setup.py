"""Giving a build its Rust compiler."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from portwright.build.working_copy import WorkingCopy
from portwright.host.context import Context
from portwright.host.textfile import read_text, read_toml
from portwright.model.findings import Failure, Finding
from portwright.model.job import Job
from portwright.model.platform_table import BUILD_MACHINE
from portwright.toolchain.base import Toolchain
from portwright.toolchain.rust.cargo import cargo_variables, write_rustc
from portwright.toolchain.rust.install import find_rust
from portwright.toolchain.wrappers.scripts import write_build_machine_tools


def _toolchain_file(source: WorkingCopy) -> Path | None:
    """Find the file that rustup would read: the nearest, and of the two names the older."""
    folders = (
        f for f in (source.project, *source.project.parents) if f.is_relative_to(source.tree)
    )
    files = (f / name for f in folders for name in ("rust-toolchain", "rust-toolchain.toml"))
    return next(filter(Path.is_file, files), None)


def _channel(file: Path) -> str:
    text = read_text(file).strip()
    if file.suffix != ".toml" and "[" not in text:
        return text
    table = read_toml(file).get("toolchain")
    return str(table.get("channel", "stable")) if isinstance(table, dict) else "stable"


def with_projects_rust(
    context: Context, job: Job, source: WorkingCopy
) -> tuple[Job, list[Finding]]:
    """Take the version of Rust from a rust-toolchain file, unless the settings name one."""
    has_rust = "Cargo.toml" in source.names
    file = _toolchain_file(source) if has_rust and not job.settings.rust_toolchain else None
    if not file:
        return job, []
    channel = re.sub(r"-(x86_64|aarch64|i686)-.*", "", _channel(file))
    try:
        find_rust(context, job.target.spec.rust_triple, channel)
    except Failure as failure:
        if failure.finding.code != "no-rust" or channel == "stable":
            raise
        message = f"{failure} The default version was used instead."
        hint = f'{failure.finding.hint} rust-toolchain = "stable" hides this warning.'
        return job, [Finding("other-rust", "warning", message, hint, file.name)]
    return replace(job, settings=replace(job.settings, rust_toolchain=channel)), []


def set_up_rust(
    context: Context,
    toolchain: Toolchain,
    version: str | None,
    folder: Path,
    *,
    debug: bool,
    debug_info: str | None,
    clang_cl: bool,
) -> tuple[Path, dict[str, str]]:
    """Return the folder of cargo and rustc, and the variables that point them at the target."""
    triple = toolchain.spec.rust_triple
    programs = find_rust(context, triple, version or "stable")
    variables = {
        "RUSTC": str(write_rustc(folder / "rust", programs / "rustc", toolchain, debug_info)),
        "CARGO": str(programs / "cargo"),
        "CARGO_BUILD_TARGET": triple,
        "PKG_CONFIG_ALLOW_CROSS": "1",  # the crate pkg-config can't know that ours is the target's
    }
    if toolchain.spec is not BUILD_MACHINE:  # build scripts and macros are for this machine
        native = write_build_machine_tools(context, folder / "host")
        variables |= cargo_variables(folder / "host", native)
    return programs, variables | cargo_variables(
        folder / "bin", toolchain, debug=debug, clang_cl=clang_cl
    )
