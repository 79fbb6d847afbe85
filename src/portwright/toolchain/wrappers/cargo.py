"""Handle a Windows build's calls of cargo and rustc with this machine's programs."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from portwright.host.process import relay
from portwright.model.platform_table import BUILD_MACHINE
from portwright.toolchain.wrappers.server import Call, Handler
from portwright.toolchain.wrappers.tools import with_host_paths

# The build's own variables that Cargo, crates' build scripts and rustc read.
_PASSED = re.compile(
    r"CARGO_(?!HOME|BUILD_TARGET$).*|RUST(?!C$|UP).*|PYO3_(?!PYTHON|CONFIG_FILE|CROSS).*|SOURCE_DATE_EPOCH"
)
_OWN_TRIPLE = re.compile(rb"(?m)^(host: )?%s$" % BUILD_MACHINE.rust_triple.encode())
# The start of a JSON string that is an absolute Linux path.
_JSON_PATH = re.compile(rb'(?<=[\[:,])"/(?=[\w.])')


def _run_rust_tool(program: Path, variables: Mapping[str, str], call: Call) -> int:
    """Run cargo or rustc with the call's paths translated, and return its exit code."""
    triple = variables["CARGO_BUILD_TARGET"]
    passed = {k: with_host_paths(call, v) for k, v in call.env.items() if _PASSED.fullmatch(k)}
    pending = b""

    def stdout(data: bytes) -> None:
        """Rewrite whole lines so that Rust's host is the target, and paths have drives."""
        nonlocal pending
        lines, _, pending = (pending + data).rpartition(b"\n")
        if lines:
            lines = _OWN_TRIPLE.sub(rb"\g<1>" + triple.encode(), lines)
            call.stdout(_JSON_PATH.sub(b'"Z:/', call.drives.rewrite(lines)) + b"\n")

    args = [with_host_paths(call, arg) for arg in call.args]
    if program.name == "rustc" and "--print" in " ".join(args) and "--target" not in " ".join(args):
        args += ["--target", triple]
    with call.children.spawn([program, *args], call.cwd, {**passed, **variables}) as process:
        code = relay(process, stdout, call.stderr) or 0
    call.stdout(pending)
    return code


def rust_handlers(variables: Mapping[str, str]) -> dict[str, Handler]:
    """Make the handlers of cargo and rustc, from the variables of `ToolchainFiles` with Rust."""
    env = {**os.environ, **variables}
    return {
        name: partial(_run_rust_tool, Path(env[name.upper()]), env) for name in ("cargo", "rustc")
    }
