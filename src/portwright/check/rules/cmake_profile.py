"""Cargo build scripts that build C++ in debug mode."""

from __future__ import annotations

from collections.abc import Iterator

from portwright.check.languages.rust import RustSource
from portwright.check.rule import Diagnostic, Rule, checks

MIXED_CMAKE_PROFILE = Rule(
    code="mixed-cmake-profile",
    summary="A build script lets Cargo's profile choose CMake's build type.",
    detail="A debug build then links C++ that uses the debug runtime with Rust that uses the "
    "release one, and crashes at startup. Visual Studio also puts libraries in `build/<Config>`.",
    hint='Call .profile("Release") on Windows, and search build/Release too.',
    effect="run",
    msvc_only=True,
)


@checks("rust")
def cmake_profile(doc: RustSource) -> Iterator[Diagnostic]:
    """Report uses of the `cmake` crate that set neither a profile nor a runtime library."""
    if not doc.is_build_file or not any(doc.nodes(rb"\bcmake\b")):
        return
    if any(doc.nodes(rb"\.profile\(")) or b"CMAKE_MSVC_RUNTIME_LIBRARY" in doc.data:
        return
    for node in doc.nodes(rb"\bConfig::new\(|\bcmake::build\("):
        message = "CMake builds Debug when Cargo does, with a C++ runtime that Rust does not link."
        yield MIXED_CMAKE_PROFILE.at(node.start_byte, message)
