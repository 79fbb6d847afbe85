"""Finding the x86 instruction sets that a binary uses, by decoding all of its code."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from operator import attrgetter

from portwright.formats.binary import Binary, Data, read_chunks, without_overlaps

# Our name for a set, its x86-64 level (0 for none), and the decoder's names for its parts.
_SETS = {
    "SSE3": (2, "SSE3"),
    "SSSE3": (2, "SSSE3"),
    "SSE4.1": (2, "SSE4_1"),
    "SSE4.2": (2, "SSE4_2"),
    "POPCNT": (2, "POPCNT"),
    "AVX": (3, "AVX"),
    "AVX2": (3, "AVX2"),
    "FMA": (3, "FMA"),
    "F16C": (3, "F16C"),
    "BMI1": (3, "BMI1"),
    "BMI2": (3, "BMI2"),
    "MOVBE": (3, "MOVBE"),
    "AES": (0, "V?AES"),
    "PCLMUL": (0, "V?PCLMULQDQ"),
    "SHA": (0, "SHA"),
    "ADX": (0, "ADX"),
    "GFNI": (0, "GFNI"),
    "AVX-VNNI": (0, "AVX_VNNI"),
    "AVX-512": (4, "AVX512.*"),
    "AMX": (0, "AMX.*"),
    "SSE4a": (0, "SSE4A"),
    "FMA4": (0, "FMA4"),
    "XOP": (0, "XOP|TBM"),
}
# Compilers use TZCNT freely, since an older CPU runs it as BSF.
_HARMLESS = re.compile(r"TZCNT_")
# The fixed kinds of instruction. Higher numbers stand for groups of instruction sets.
_OTHER, _DATA, _CPUID, _PLAIN_SSE = range(4)
_NEAR_DATA = 16
"""How many instructions on each side of an invalid one are taken to be data."""
_ONE_FUNCTION = 200
"""CPUID instructions that are at most this many instructions apart count as one function."""
# Imports by which a binary asks another library about the CPU.
_CPU_QUERY = re.compile(
    r"(?i)cpuinfo|cpu_?(model|features|capabilit|supports|has)|have_?avx|GetEnabledXStateFeatures"
)


@dataclass(frozen=True)
class CpuUse:
    """The instruction sets that one binary uses."""

    sets: dict[str, int]
    """The number of instructions of each set beyond SSE2, oldest set first."""
    dispatch: str | None
    """The sign that it chooses its code by CPU while it runs, if there is one."""

    @property
    def level(self) -> int:
        """The x86-64 microarchitecture level that has them all. Sets of no level count as 2."""
        return max((_SETS[name][0] or 2 for name in self.sets), default=1)


def can_decode() -> bool:
    """Return whether the decoder, which has no wheel for some machines, is installed."""
    return find_spec("iced_x86") is not None


@cache
def _kinds() -> tuple[dict[int, int], list[tuple[str, ...]]]:
    """Return the kind of each of the decoder's opcodes, and the sets that each kind stands for."""
    from iced_x86 import Code, CpuidFeature, Instruction

    features = {value: name for name, value in vars(CpuidFeature).items() if name.isupper()}
    kinds = {}
    groups: list[tuple[str, ...]] = [() for _ in (_OTHER, _DATA, _CPUID, _PLAIN_SSE)]
    for name, code in ((n, v) for n, v in vars(Code).items() if n.isupper()):
        instruction = Instruction()
        instruction.code = code
        own = [features[feature] for feature in instruction.cpuid_features()]
        sets = tuple(s for s, (_, p) in _SETS.items() if any(re.fullmatch(p, f) for f in own))
        # A program has no privileged instructions, but for the HLT after a call that never returns.
        if name == "INVALID" or (instruction.is_privileged and name != "HLT"):
            kinds[code] = _DATA
        elif name == "CPUID":
            kinds[code] = _CPUID
        elif "XMM" in name and {"SSE", "SSE2"}.intersection(own):
            kinds[code] = _PLAIN_SSE
        else:
            if sets not in groups:
                groups.append(sets)
            kinds[code] = _OTHER if _HARMLESS.match(name) else groups.index(sets)
    return kinds, groups


def _decode(data: Data, binary: Binary) -> bytes:
    """Return one byte for each instruction, which is its kind.

    Compilers put tables among the code, and these decode as anything. Whatever is near an
    instruction that no program can have is taken for such a table, and left out.
    """
    from iced_x86 import Decoder

    # map() with these keeps the loop over millions of instructions out of Python.
    kind_of = _kinds()[0].__getitem__
    code_of = attrgetter("code")
    bits = 64 if binary.machine == "x86_64" else 32
    kept = []
    for span in without_overlaps(binary.code):
        # A piece may begin in the middle of an instruction.
        pieces = (map(code_of, Decoder(bits, window)) for window in read_chunks(data, span))
        kinds = bytes([_DATA]).join(bytes(map(kind_of, piece)) for piece in pieces)
        runs = kinds.split(bytes([_DATA]))
        runs = [runs[0], *(run[_NEAR_DATA:] for run in runs[1:])]
        kept += [*(run[:-_NEAR_DATA] for run in runs[:-1]), runs[-1]]
    return b"".join(kept)


def _dispatch(binary: Binary, kinds: bytes, avx_count: int) -> str | None:
    """Describe the sign that a binary chooses its code by CPU at run time, if there is one."""
    sse_count = kinds.count(_PLAIN_SSE)
    if avx_count > 100 * sse_count + 1000:
        return None  # a compiler that may use AVX everywhere writes no plain SSE at all
    cpuids = [match.start() for match in re.finditer(bytes([_CPUID]), kinds)]
    gaps = sum(second - first > _ONE_FUNCTION for first, second in pairwise(cpuids))
    functions = gaps + 1 if cpuids else 0
    # Microsoft's start-up code always runs CPUID, and its optimiser guards a few loops by it.
    expected = 1 if binary.msvc and avx_count > sse_count else 0
    if functions > expected:
        return "it asks the CPU with CPUID"
    if binary.has_ifuncs:
        return "the loader chooses among its functions"
    queries = sorted(filter(_CPU_QUERY.search, binary.imported))
    return f"it uses {queries[0]}" if queries else None


def read_cpu_use(data: Data, binary: Binary) -> CpuUse | None:
    """Count a binary's instructions by set. Return None if it has no x86 code."""
    if binary.machine not in ("x86", "x86_64") or binary.portable or not binary.code:
        return None
    kinds = _decode(data, binary)
    counts = Counter[str]()
    for kind, names in enumerate(_kinds()[1]):
        counts.update(dict.fromkeys(names, kinds.count(kind)))
    sets = {name: counts[name] for name in _SETS if counts[name]}
    return CpuUse(sets, _dispatch(binary, kinds, counts["AVX"] + counts["AVX-512"]))
