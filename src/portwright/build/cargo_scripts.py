"""Rewriting a project's build.rs so that it sees the target, as it would if it were built there.

Cargo compiles a build script for this machine, so its `cfg` describes Linux. A script that was
never cross-compiled uses `cfg` for two things: to choose the target's libraries, where it must see
the target, and to choose a shell or a program to start, where it must see this machine.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from portwright.build.working_copy import WorkingCopy
from portwright.host.textfile import read_toml
from portwright.model.findings import Failure, Finding
from portwright.model.job import Job
from portwright.model.platform_table import BUILD_MACHINE, PlatformSpec
from portwright.model.wording import truncated_list

WORKAROUND = "build-scripts"
REWRITTEN = "build-script-rewritten"
SEES_LINUX = "build-script-sees-linux"
# cfg(...) or cfg!(...), with parentheses nested up to four deep.
_CFG = re.compile(rb"\bcfg!?\s*\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)")
# A predicate about the platform. Other strings are matched only in order to skip them.
_PREDICATE = re.compile(rb'\btarget_(os|arch|env|family)\s*=\s*"(\w*)"|"[^"]*"|\b(windows|unix)\b')
# Such a script knows of cross builds, or would then need what only the target has.
_HANDLES_CROSS_BUILDS = re.compile(rb'CARGO_CFG_TARGET_|"TARGET"|"HOST"|std::(os|arch)::')
_PLATFORM_BUILD_DEPENDENCIES = re.compile(rb"(?m)^\[target\..*build-dependencies")
_READS_TARGET = b"CARGO_CFG_TARGET_"
_WINDOWS_SHELL = re.compile(rb'(?i)"(cmd|powershell|pwsh)(\.exe)?"')
_WINDOWS_PROGRAM = re.compile(
    rb'(?i)"(cmd|powershell|pwsh|py|where|nmake|msbuild|[^"\n]*\.(exe|bat|cmd|ps1))"'
)
_STARTS_PROGRAM = re.compile(rb"Command::new")
_BRACE_OR_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"|//[^\n]*|[{};]', re.DOTALL)
_ELSE = re.compile(rb"\s*else\b")
_IN_CONDITION = re.compile(rb"\bif\b[^{};]*\Z")
_BEFORE_STATEMENT = re.compile(rb"\s*\]\s*(\{|println!)")


def _guarded_code(script: bytes, start: int) -> bytes:
    """Return the text from `start` to the end of its statement, `else` branches included."""
    depth = 0
    for token in _BRACE_OR_STRING.finditer(script, start):
        depth += {b"{": 1, b"}": -1}.get(token[0], 0)
        if depth <= 0 and token[0] in (b"}", b";") and not _ELSE.match(script, token.end()):
            return script[start : token.end()]
    return script[start:]


def _only_directs_cargo(script: bytes, cfg: re.Match[bytes]) -> bool:
    """Return whether a `cfg` guards a statement that prints Cargo's directives and starts nothing.

    Any other may be one of a pair of definitions, which must stay in step with the one that names
    a program.
    """
    is_statement = _IN_CONDITION.search(script, 0, cfg.start()) or _BEFORE_STATEMENT.match(
        script, cfg.end()
    )
    code = _guarded_code(script, cfg.end())
    names_program = _WINDOWS_PROGRAM.search(code) or _STARTS_PROGRAM.search(code)
    return bool(is_statement) and b"cargo:" in code and not names_program


def _has_windows_programs(script: bytes, spec: PlatformSpec) -> bool:
    """Return whether a script might start one of Windows' programs if it saw the target."""
    if spec.rust_cfg["os"] != "windows":
        return False
    if not re.search(rb"\b(Command|process)\b", script):  # a crate may still start a shell for it
        return bool(_WINDOWS_SHELL.search(script))
    guarded = (_guarded_code(script, cfg.end()) for cfg in _CFG.finditer(script))
    return bool(_WINDOWS_PROGRAM.search(script) or any(map(_STARTS_PROGRAM.search, guarded)))


def _for_target(cfg: bytes, spec: PlatformSpec) -> bytes:
    """Replace each predicate that differs on the target by `all()` or `any()`."""

    def evaluate(predicate: re.Match[bytes]) -> bytes:
        if predicate[0].startswith(b'"'):
            return predicate[0]
        key = (predicate[1] or b"family").decode()
        value = (predicate[3] or predicate[2]).decode()
        holds = spec.rust_cfg[key] == value
        if holds == (BUILD_MACHINE.rust_cfg[key] == value):
            return predicate[0]
        return b"all()" if holds else b"any()"

    return _PREDICATE.sub(evaluate, cfg)


def rewrite_for_target(script: bytes, spec: PlatformSpec) -> bytes:
    """Rewrite each `cfg` that can safely describe the target."""
    if _HANDLES_CROSS_BUILDS.search(script):
        return script
    is_careful = _has_windows_programs(script, spec)

    def rewrite(cfg: re.Match[bytes]) -> bytes:
        if is_careful and not _only_directs_cargo(script, cfg):
            return cfg[0]
        return _for_target(cfg[0], spec)

    return _CFG.sub(rewrite, script)


def lines_that_see_linux(script: bytes, spec: PlatformSpec) -> list[int]:
    """List the lines whose `cfg` would be otherwise on the target, and may shape what is built."""
    if _READS_TARGET in script:  # its author knows the difference
        return []
    lines = []
    for cfg in _CFG.finditer(script):
        code = _guarded_code(script, cfg.end())
        starts_program = _WINDOWS_SHELL.search(code) or _STARTS_PROGRAM.search(code)
        only_starts_program = starts_program and b"cargo:" not in code
        if _for_target(cfg[0], spec) != cfg[0] and not only_starts_program:
            lines.append(script.count(b"\n", 0, cfg.start()) + 1)
    return lines


def _is_own_build_script(file: Path) -> bool:
    if file.name != "build.rs" or file.is_symlink() or not file.with_name("Cargo.toml").is_file():
        return False
    # Cargo would reject a change to a crate that `cargo vendor` copied.
    return not file.with_name(".cargo-checksum.json").exists()


def _rewritten(path: str) -> Finding:
    return Finding(
        REWRITTEN,
        "note",
        "In the build's copy of this script, `cfg` was rewritten to describe the target.",
        "Have it read CARGO_CFG_TARGET_OS, and it is left alone. "
        f'disable-workarounds = ["{WORKAROUND}"] turns this off.',
        path,
    )


def _sees_linux(path: str, lines: list[int]) -> Finding:
    places = truncated_list([f"line {line}" for line in dict.fromkeys(lines)])
    return Finding(
        SEES_LINUX,
        "warning",
        f"This build script runs on x86-64 Linux, and its `cfg` on {places} describes that, not "
        "the target. A library or value that it chooses there may be wrong.",
        "To test for the target, read CARGO_CFG_TARGET_OS or CARGO_CFG_TARGET_ARCH instead.",
        path,
        lines[0],
    )


def retarget_build_scripts(source: WorkingCopy, job: Job) -> list[Finding]:
    """Rewrite the build scripts in a copy of the source. Report what changed, and what didn't."""
    spec = job.target.spec
    is_enabled = WORKAROUND not in job.settings.disable_workarounds
    findings = []
    for script in sorted(filter(_is_own_build_script, source.files)):
        path = os.path.relpath(script, source.project)
        before = after = script.read_bytes()
        manifest = script.with_name("Cargo.toml").read_bytes()
        if is_enabled and not _PLATFORM_BUILD_DEPENDENCIES.search(manifest):
            after = rewrite_for_target(before, spec)
        if after != before:
            script.unlink()  # it may be read-only
            script.write_bytes(after)
            findings.append(_rewritten(path))
        if lines := lines_that_see_linux(after, spec):
            findings.append(_sees_linux(path, lines))
    return findings


def _was_compiled(script: Path, home: Path) -> bool:
    """Return whether Cargo compiled a build script, which it does in build/PACKAGE-HASH."""
    try:
        name = read_toml(script.with_name("Cargo.toml"))["package"]["name"]
    except (Failure, OSError, KeyError, TypeError):  # Cargo can't have built it either
        return False
    return any(home.rglob(f"build/{glob.escape(str(name))}-*/build_script_*"))


def without_unused_scripts(findings: Iterable[Finding], source: WorkingCopy) -> list[Finding]:
    """After a build, drop what was reported of other projects' scripts in the same repository."""

    def is_unused(finding: Finding) -> bool:
        if finding.code not in (REWRITTEN, SEES_LINUX) or not finding.path:
            return False
        is_outside = finding.path.startswith("../")
        return is_outside and not _was_compiled(source.project / finding.path, source.tree.parent)

    return [finding for finding in findings if not is_unused(finding)]
