"""Variables that name a tool of cibuildwheel's container or runner, and of no build here."""

from __future__ import annotations

import re

from portwright.build.cibuildwheel.environment import PROJECT
from portwright.toolchain.llvm import BINUTILS

_NAMES_A_TOOL = re.compile(
    r"CC|CXX|CPP|FC|F77|LD|LDSHARED|LDCXXSHARED|AR|RANLIB|NM|STRIP|OBJCOPY|OBJDUMP"
    r"|CMAKE_\w+_COMPILER_LAUNCHER|RUSTC_WRAPPER|CARGO_BUILD_RUSTC_WRAPPER"
)
# By these names, a build finds the target's tools.
_SUPPLIED = frozenset(
    {"cc", "gcc", "clang", "c++", "g++", "clang++", "cl", "clang-cl", "gfortran", "ld.lld"}
).union(BINUTILS)
_OF_VISUAL_STUDIO = re.compile(r"CMAKE_GENERATOR=Visual Studio.*|CMAKE_GENERATOR_[A-Z]+=.+")


def names_a_foreign_tool(name: str, value: str) -> bool:
    """Return whether a variable would have a build use this machine's tool, or fail for lack of it.

    This machine's gcc-14 would compile for this machine, whatever the target.
    """
    if _OF_VISUAL_STUDIO.fullmatch(f"{name}={value}"):
        return True
    if not _NAMES_A_TOOL.fullmatch(name) or not value.strip():
        return False
    program = value.split()[0].removesuffix(".exe")
    return program not in _SUPPLIED and PROJECT not in program
