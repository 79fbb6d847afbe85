"""Detect which x86 instruction set extensions this CPU has."""

from __future__ import annotations

import ctypes
import mmap
import platform
import sys
from collections.abc import Callable
from functools import cache

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x80000001
# CPUID's leaf, subleaf, register and bit for each extension. From Intel's and AMD's manuals.
_FEATURE_BITS = {
    "SSE3": (1, 0, _ECX, 0),
    "SSSE3": (1, 0, _ECX, 9),
    "SSE4.1": (1, 0, _ECX, 19),
    "SSE4.2": (1, 0, _ECX, 20),
    "POPCNT": (1, 0, _ECX, 23),
    "AVX": (1, 0, _ECX, 28),
    "AVX2": (7, 0, _EBX, 5),
    "FMA": (1, 0, _ECX, 12),
    "F16C": (1, 0, _ECX, 29),
    "BMI1": (7, 0, _EBX, 3),
    "BMI2": (7, 0, _EBX, 8),
    "MOVBE": (1, 0, _ECX, 22),
    "AES": (1, 0, _ECX, 25),
    "PCLMUL": (1, 0, _ECX, 1),
    "SHA": (7, 0, _EBX, 29),
    "ADX": (7, 0, _EBX, 19),
    "GFNI": (7, 0, _ECX, 8),
    "AVX-VNNI": (7, 1, _EAX, 4),
    "AVX-512": (7, 0, _EBX, 16),
    "AMX": (7, 0, _EDX, 24),
    "SSE4a": (_EXTENDED, 0, _ECX, 6),
    "FMA4": (_EXTENDED, 0, _ECX, 16),
    "XOP": (_EXTENDED, 0, _ECX, 11),
}
# Windows reports only a few extensions, so this machine code runs CPUID directly. Its argument
# points to the values of the four registers:
#   mov r8, rcx (Windows) or rdi; push rbx; mov eax, [r8]; mov ecx, [r8+8]; cpuid;
#   mov [r8], eax; mov [r8+4], ebx; mov [r8+8], ecx; mov [r8+12], edx; pop rbx; ret
_ARGUMENT = "4989c8" if sys.platform == "win32" else "4989f8"
_CODE = bytes.fromhex(
    f"{_ARGUMENT} 53 418b00 418b4808 0fa2 418900 41895804 41894808 4189500c 5b c3"
)
_MEM_COMMIT_AND_RESERVE = 0x3000
_PAGE_EXECUTE_READWRITE = 0x40


@cache
def _load_code() -> tuple[Callable[[object], None], object]:
    """Copy the code to executable memory. Return it as a function, and the owner of that memory."""
    if sys.platform == "win32":
        allocate = ctypes.WinDLL("kernel32").VirtualAlloc
        allocate.restype = ctypes.c_void_p
        address = page = allocate(
            None, len(_CODE), _MEM_COMMIT_AND_RESERVE, _PAGE_EXECUTE_READWRITE
        )
        if not address:
            raise ctypes.WinError()
    else:
        page = mmap.mmap(-1, len(_CODE), prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    ctypes.memmove(address, _CODE, len(_CODE))
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address), page


def _cpuid(leaf: int, subleaf: int) -> list[int]:
    registers = (ctypes.c_uint32 * 4)(leaf, 0, subleaf, 0)
    run_cpuid, _ = _load_code()
    run_cpuid(registers)
    return list(registers)


def _has_feature(leaf: int, subleaf: int, register: int, bit: int) -> bool:
    # The first leaf of the basic or the extended range gives the highest leaf in that range.
    highest_leaf = _cpuid(leaf & 0x80000000, 0)[_EAX]
    return leaf <= highest_leaf and bool(_cpuid(leaf, subleaf)[register] & (1 << bit))


def cpu_features() -> list[str] | None:
    """List this CPU's extensions.

    Returns None if the process is not x86-64, or may not allocate executable memory.
    """
    if platform.machine().lower() not in ("x86_64", "amd64") or sys.maxsize < 2**32:
        return None
    try:
        return [name for name, position in _FEATURE_BITS.items() if _has_feature(*position)]
    except OSError:
        return None
