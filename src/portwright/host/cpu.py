"""Which x86 instruction sets this CPU has."""

from __future__ import annotations

import ctypes
import mmap
import platform
import sys
from collections.abc import Callable
from functools import cache

_EBX, _ECX, _EDX = 1, 2, 3
_EXTENDED = 0x80000001
# By set: CPUID's leaf and subleaf, the register and the bit. From Intel's and AMD's manuals.
_BITS = {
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
    "AVX-VNNI": (7, 1, 0, 4),
    "AVX-512": (7, 0, _EBX, 16),
    "AMX": (7, 0, _EDX, 24),
    "SSE4a": (_EXTENDED, 0, _ECX, 6),
    "FMA4": (_EXTENDED, 0, _ECX, 16),
    "XOP": (_EXTENDED, 0, _ECX, 11),
}
# Windows tells of only a few sets, so CPUID is run directly, on four numbers at the argument:
#   mov r8, rcx (Windows) or rdi; push rbx; mov eax, [r8]; mov ecx, [r8+8]; cpuid;
#   mov [r8], eax; mov [r8+4], ebx; mov [r8+8], ecx; mov [r8+12], edx; pop rbx; ret
_ARGUMENT = "4989c8" if sys.platform == "win32" else "4989f8"
_CODE = bytes.fromhex(
    f"{_ARGUMENT} 53 418b00 418b4808 0fa2 418900 41895804 41894808 4189500c 5b c3"
)


@cache
def _executable() -> tuple[Callable[[object], None], object]:
    """The function, and what keeps its memory alive."""
    if sys.platform == "win32":
        allocate = ctypes.WinDLL("kernel32").VirtualAlloc
        allocate.restype = ctypes.c_void_p
        address = page = allocate(None, len(_CODE), 0x3000, 0x40)
        if not address:
            raise ctypes.WinError()
    else:
        page = mmap.mmap(-1, len(_CODE), prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    ctypes.memmove(address, _CODE, len(_CODE))
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address), page


def _cpuid(leaf: int, subleaf: int) -> list[int]:
    registers = (ctypes.c_uint32 * 4)(leaf, 0, subleaf, 0)
    _executable()[0](registers)
    return list(registers)


def cpu_sets() -> list[str] | None:
    """None where it can't be asked: in a process that is not x86-64, or may not make code."""
    if platform.machine().lower() not in ("x86_64", "amd64") or sys.maxsize < 2**32:
        return None
    try:
        return [
            name
            for name, (leaf, subleaf, register, bit) in _BITS.items()
            if _cpuid(leaf & 0x80000000, 0)[0] >= leaf
            and _cpuid(leaf, subleaf)[register] >> bit & 1
        ]
    except OSError:
        return None
