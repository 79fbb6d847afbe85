"""Changes to the headers of conda-forge's sysroot, for faster code and faster compiles."""

from __future__ import annotations

from pathlib import Path

from portwright.toolchain.patching import patch_file

FEW_INTRINSICS = "PORTWRIGHT_FEW_INTRINSICS"
"""With this macro, <windows.h> leaves out the intrinsics of AVX and later, as Microsoft's does."""

# Every name differs from libstdc++'s, so that the linker never mixes its functions with these.
_NATIVE_ONCE = b"""\
  inline __thread void* __native_once_callable;
  inline __thread void (*__native_once_call)();
  inline void __native_once_proxy() { __native_once_call(); }
"""
_FEW_INTRINSICS = f"""\
# ifdef {FEW_INTRINSICS}
#  include <x86gprintrin.h>
#  include <nmmintrin.h>
#  include <wmmintrin.h>
#  ifndef __X86INTRIN_H
#   define __X86INTRIN_H
#   include <prfchwintrin.h>
#   undef __X86INTRIN_H
#  endif
# else
#  include <x86intrin.h>
# endif
""".encode()


def use_native_thread_locals(sysroot: Path) -> None:
    """Give std::call_once variables of its own.

    libstdc++ was compiled with GCC's emulation of thread-local storage, which costs a call for each
    access. Its header names two such variables, and code that uses Windows' own can't link to them.
    """
    mutex = sysroot / "include/c++/mutex"
    purpose = "use native thread-local storage"
    patch_file(mutex, rb" *extern \"C\" void __once_proxy\(void\);\r?\n", b"", purpose, once=True)
    patch_file(mutex, rb"\b__once_(callable|call|proxy)\b", rb"__native_once_\1", purpose)
    patch_file(mutex, rb"\b_Prepare_execution\b", b"_Prepare_native_execution", purpose)
    patch_file(mutex, rb"(?: *extern __thread .*\n){2}", _NATIVE_ONCE, purpose, once=True)


def make_intrinsics_optional(sysroot: Path) -> None:
    """Make <windows.h> honour FEW_INTRINSICS. The others take most of its time to compile."""
    winnt = sysroot / "include/winnt.h"
    pattern = rb"# include <x86intrin\.h>\r?\n"
    patch_file(winnt, pattern, _FEW_INTRINSICS, "leave out intrinsics", once=True)
