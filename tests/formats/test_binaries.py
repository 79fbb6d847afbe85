"""The PE and ELF readers, beside pefile and pyelftools, and on damaged files."""

import importlib
import io
import sys
from contextlib import suppress
from pathlib import Path

import pefile
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from portwright.formats.binary import CorruptBinaryError
from portwright.formats.fatbin import read_fatbins
from portwright.formats.native import read_binary
from portwright.formats.x86 import read_cpu_use

# Real binaries that come with the dependencies.
LAUNCHERS = sorted(
    Path(importlib.import_module("installer").__file__).parent.glob("_scripts/t*.exe")
)
LIBRARIES = [
    Path(importlib.import_module(name).__file__) for name in ("isal.isal_zlib", "yaml._yaml")
]


def pe_facts(data):
    pe = pefile.PE(data=data)
    entries = [*pe.DIRECTORY_ENTRY_IMPORT, *getattr(pe, "DIRECTORY_ENTRY_DELAY_IMPORT", [])]
    names = {
        entry.dll.decode(): {
            f"#{i.ordinal}" if i.import_by_ordinal else i.name.decode() for i in entry.imports
        }
        for entry in entries
    }
    symbols = getattr(getattr(pe, "DIRECTORY_ENTRY_EXPORT", None), "symbols", [])
    return names, {f"#{s.ordinal}" for s in symbols} | {s.name.decode() for s in symbols if s.name}


@pytest.mark.parametrize("path", LAUNCHERS, ids=lambda path: path.name)
def test_pe_agrees_with_pefile(path):
    binary = read_binary(path.read_bytes())
    assert ({n.name: n.symbols for n in binary.needs}, binary.exports) == pe_facts(
        path.read_bytes()
    )
    assert binary.is_program
    fixed = getattr(pefile.PE(path), "VS_FIXEDFILEINFO", None)
    assert binary.file_version[:2] == (divmod(fixed[0].FileVersionMS, 2**16) if fixed else ())


@pytest.mark.parametrize("path", [*LIBRARIES, Path(sys.executable)], ids=lambda path: path.name)
def test_elf_agrees_with_pyelftools_with_or_without_sections(path):
    data = path.read_bytes()
    elf = ELFFile(io.BytesIO(data))
    symbols = [
        s
        for s in elf.get_section_by_name(".dynsym").iter_symbols()
        if s["st_info"]["bind"] != "STB_LOCAL"
    ]
    needed = [tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")]
    versions = {
        v.name
        for _, names in elf.get_section_by_name(".gnu.version_r").iter_versions()
        for v in names
    }
    binary, stripped = read_binary(data), read_binary(data[:60] + bytes(4) + data[64:])
    assert [need.name for need in binary.needs] == needed
    assert {version for need in binary.needs for version in need.versions} == versions
    assert (
        binary.exports
        == stripped.exports
        == {s.name for s in symbols if s["st_shndx"] != "SHN_UNDEF"}
    )
    wanted = (
        s for s in symbols if s["st_shndx"] == "SHN_UNDEF" and s["st_info"]["bind"] == "STB_GLOBAL"
    )
    assert set(binary.undefined) == {symbol.name for symbol in wanted}
    assert binary.is_program == (path not in LIBRARIES)


SAMPLES = st.sampled_from([LAUNCHERS[0], LAUNCHERS[1], LIBRARIES[0]]).map(Path.read_bytes)
CHANGES = st.lists(
    st.tuples(st.integers(0, 900) | st.integers(0, 10**6), st.binary(min_size=1, max_size=4)),
    max_size=40,
)


def spoil(data, changes):
    spoilt = bytearray(data)
    for at, new in changes:
        at %= len(data) - 4
        spoilt[at : at + len(new)] = new
    return bytes(spoilt)


@settings(max_examples=300)
@given(SAMPLES, CHANGES)
@pytest.mark.slow
def test_changed_bytes_raise_nothing_but_corrupt(data, changes):
    with suppress(CorruptBinaryError):
        binary = read_binary(spoil(data, changes), contents=True)
        assert binary is None or all(isinstance(need.name, str) for need in binary.needs)


@pytest.mark.compiled
def test_changed_tables_raise_nothing_but_corrupt(windows, linux):
    """These are so small that most changes hit a table."""
    dll, so = windows.library("a.dll", ["f"]), linux.library("liba.so", ["f"], version="A_1")
    samples = [
        windows.module(dll, calls=["f"]).bytes,
        linux.module(so, calls=["f"]).bytes,
        so.bytes,
    ]
    binary = read_binary(samples[0])
    assert ({n.name: n.symbols for n in binary.needs}, binary.exports) == pe_facts(samples[0])

    @settings(max_examples=1500)
    @given(st.sampled_from(samples), CHANGES)
    def check(data, changes):
        with suppress(CorruptBinaryError):
            if binary := read_binary(data := spoil(data, changes), contents=True):
                use = read_cpu_use(data, binary)
                assert use is None or 1 <= use.level <= 4

    check()


@given(SAMPLES, st.floats(0.01, 0.95))
def test_a_file_that_is_cut_off_never_passes(data, share):
    with pytest.raises(CorruptBinaryError):
        read_binary(data[: int(len(data) * share)])


@given(
    st.lists(
        st.sampled_from(
            [b"\x50\xed\x55\xba\1\0\x10\0", bytes(8), b"\2\0\1\1\x40\0\0\0", b"\x48" + bytes(7)]
        )
        | st.binary(max_size=8)
    )
)
def test_any_gpu_section_ends(parts):
    data = b"".join(parts)
    with suppress(CorruptBinaryError):
        assert len(list(read_fatbins(data, (0, len(data))))) <= len(data) // 48
