"""Explaining the errors of Cargo and rustc, which maturin and others bury under their own."""

from __future__ import annotations

import re
import textwrap

from portwright.build.compile_errors import LIBRARY_HINT, group_errors
from portwright.host.process import last_lines
from portwright.model.findings import Finding
from portwright.model.wording import truncated_list

CARGO_FAILED = re.compile(
    r"(?m)^error: (could not compile |failed to run custom build |`cargo )|^\W*maturin failed"
)
_ERROR = re.compile(
    r"^ *error(?:\[\w+\])?: (?!could not compile|aborting)(.+)(?:\n +--> (.+?):(\d+):\d+)?", re.M
)
_REGISTRY_CRATE = re.compile(r".*/registry/src/[^/]+/(([\w-]+?)-\d[^/]*)/")
_PANIC = re.compile(r"panicked at [^\n]*?(?::\n|', )((?:.*\n){1,12})")


def _build_script_failure(crate: str, output: str) -> Finding:
    stderr = textwrap.dedent(
        output.partition("--- stderr\n")[2].split("\nwarning: build failed")[0]
    )
    panic = _PANIC.search(stderr + "\n")
    said = re.sub(
        r"(?m)^[^\S\n]*note: run with `RUST_BACKTRACE(?s:.*)", "", panic[1] if panic else stderr
    )
    lines = [line.strip() for line in said.splitlines() if line.strip()][:8]
    reason = f": {lines[0][:200].rstrip('.:')}" if lines else ""
    return Finding(
        "build-failed",
        "error",
        f"The build script of the crate {crate} failed{reason}.",
        "Its own message is above. It runs on this machine, and looks for the target's libraries.",
        excerpt=last_lines("\n".join(lines) or output),
    )


def _explain(error: re.Match[str], output: str) -> Finding:
    message, path, line = error.groups()
    rest = output[error.start() :]
    if script := re.match(r"failed to run custom build command for `([\w-]+ v[^\s`]+)", message):
        return _build_script_failure(script[1], rest)
    if library := re.match(r"could not find native static library `(.+?)`", message):
        text = f"The library {library[1]} was not found."
        return Finding("missing-library", "error", text, LIBRARY_HINT, excerpt=error[0][:300])
    excerpt = last_lines(rest[:1500].split("\n\n")[0], 8)
    hint = "The log has the rest. For Windows, `portwright check` lists what only Unix has."
    if newer := re.search(
        r"requires rustc (\d+\.\d+)|feature `edition2024` is required", rest[:3000]
    ):
        hint = (
            f'It needs a newer Rust: set rust-toolchain = "{newer[1] or "1.85"}", or a later one.'
        )
    elif re.search(r"may not be used on the stable|only accepted on the nightly", message):
        hint = (
            "It needs a nightly Rust. Install one with rustup, and name it in rust-toolchain.toml."
        )
    elif crate := _REGISTRY_CRATE.match(path or ""):
        path = f"{crate[1]}/{path[crate.end() :]}"
        message += f", in the crate {crate[1]}"
        hint = (
            "That crate is a dependency. It may not support this target or this version of Rust. "
            f"Set rust-toolchain to one as old as Cargo.lock, or run `cargo update {crate[2]}`."
        )
    elif not path:
        causes = re.findall(r"Caused by:\n +(.+)", rest[:3000])
        message += f": {causes[-1]}" if causes else ""
        excerpt = last_lines(rest[:1500], 8)
        hint = "The log has the rest of Cargo's output."
        if re.search(r"(?i)failed to (download|fetch|get|update|clone)", message):
            hint = "Cargo downloads crates by itself. Check the network, and Cargo's configuration."
    code = "compile-error" if path else "build-failed"
    text = f"Cargo failed: {message[:400].rstrip('.')}."
    return Finding(code, "error", text, hint, path, int(line) if line else None, excerpt)


def explain_cargo(output: str) -> Finding | None:
    """Explain Cargo's first error, or else maturin's own."""
    error = _ERROR.search(output)
    if error and not error[1].startswith(("`cargo ", "Command ", "command ")):
        return _explain(error, output)
    if causes := re.findall(r"(?m)^ +Caused by: (.+)", output):
        message = f"maturin failed: {truncated_list(causes[-1:]).rstrip('.')}."
        hint = "Its reasons are above, from the most general to the most particular."
        return Finding(
            "build-failed", "error", message, hint, excerpt=last_lines("\n".join(causes))
        )
    return None


def explain_every_rust_error(output: str) -> list[Finding]:
    """Explain all of rustc's errors in the source, grouped by kind."""
    errors = (error for error in _ERROR.finditer(output) if error[2])
    return group_errors([(error[1], _explain(error, output)) for error in errors])
