"""The Mach-O reader and editor, beside LLVM's tools, and on damaged files."""

import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from macho_oracle import llvm_facts, own_facts
from tiny_macho import MacForge, changed_after_signing, fat

from portwright.formats.binary import CorruptBinaryError
from portwright.formats.macho_edit import NoHeaderRoomError, PathChanges, header_patches
from portwright.formats.macho_image import LC_CODE_SIGNATURE, read_images
from portwright.formats.native import may_be_binary, read_binary

pytestmark = pytest.mark.compiled
FIXUPS = ("-fixup_chains", "-no_fixup_chains")
DYLD_INFO, EXPORTS_TRIE = 0x80000022, 0x80000033
NAMES = st.text("abc_1", min_size=1, max_size=8).map("s{}".format)
PATHS = st.text("ab/.@é", min_size=1, max_size=60)


@pytest.fixture(scope="module")
def forge(toolchain, tmp_path_factory):
    return MacForge(toolchain, tmp_path_factory.mktemp("forge"))


@pytest.fixture(scope="module")
def samples(forge):
    """A library of each kind of fixups and for each processor, and a fat one."""
    needed = forge.stub("@rpath/liba.dylib", ["f"])
    thin = [
        forge.library(
            "@rpath/libs.dylib", ["g", "gh"], needed, fixups, "-rpath", "/x", calls=["f"], arch=arch
        ).bytes
        for fixups in FIXUPS
        for arch in ("x86_64", "arm64")
    ]
    return [*thin, fat(*thin[:2])]


def assert_agrees(forge, path):
    binary = read_binary(path.read_bytes())
    for each in binary.slices or [binary]:
        expected = llvm_facts(forge.toolchain.program("llvm-nm").parent, path, each.machine)
        assert own_facts(each) == expected


@settings(max_examples=12)
@given(
    names=st.lists(NAMES, min_size=4, max_size=40, unique=True),
    libraries=st.integers(1, 20),
    fixups=st.sampled_from(FIXUPS),
    arch=st.sampled_from(["arm64", "x86_64"]),
    floor=st.sampled_from(["11.0", "13.3", "26.0"]),
)
def test_it_agrees_with_llvm(forge, names, libraries, fixups, arch, floor):
    defined, (flat, weak, *called) = names[3::2], [*names[:3], *names[4::2]]
    # The last library has the symbols, so that its ordinal may not fit in an opcode.
    stubs = [forge.stub(f"@rpath/lib{n}.1.dylib", [f"unused{n}"]) for n in range(libraries)]
    stubs.append(forge.stub("/opt/x/libreal.dylib", [weak, *called]))
    top = f"void {weak}(void) __attribute__((weak_import));"
    top += f"void {called[0]}(void); void *pointer = {called[0]};"
    options = (fixups, "-U", f"_{flat}", "-rpath", "@loader_path/../lib", "-rpath", "/b")
    calls = [flat, weak, *called]
    library = forge.library(
        "@rpath/libt.dylib", defined, *stubs, *options, calls=calls, top=top, arch=arch, floor=floor
    )
    assert_agrees(forge, library.path)
    binary = read_binary(library.bytes)
    assert binary.exports == {*defined, "pointer"}
    assert (binary.needs[libraries].symbols, list(binary.undefined)) == (set(called), [flat])


def test_each_slice_of_a_fat_file_is_read(forge, samples, tmp_path):
    (tmp_path / "fat").write_bytes(samples[-1])
    assert_agrees(forge, tmp_path / "fat")
    slices = read_binary(samples[-1]).slices
    assert [(s.machine, s.signature) for s in slices] == [("x86_64", "missing"), ("arm64", "valid")]


def test_the_symbol_table_serves_a_file_with_no_tables_for_dyld(samples):
    data = bytearray(samples[2])
    (command,) = read_images(data)[0].of_kind(DYLD_INFO)
    struct.pack_into("<I", data, command.at, 0x7F)
    assert own_facts(read_binary(data)) == own_facts(read_binary(samples[2]))


def test_an_old_floor_and_another_system_are_read(forge):
    old = read_binary(forge.module(arch="x86_64", floor="10.9").bytes)
    assert (old.apple_system, old.oldest_system) == ("macOS", (10, 9))
    assert read_binary(forge.module(system="ios", floor="15.0").bytes).apple_system == "iOS"


def test_objects_static_libraries_and_java_classes_are_not_binaries(forge):
    object_file = forge.module().path.with_name("a.o").read_bytes()
    archive = struct.pack(">7I", 0xCAFEBABE, 1, 7, 3, 28, 8, 0) + b"!<arch>\n"
    assert (read_binary(object_file), read_binary(archive)) == (None, None)
    assert not may_be_binary(b"\xca\xfe\xba\xbe\0\0\0\x41")


def test_a_trie_that_loops_is_corrupt(samples):
    data = bytearray(samples[0])
    (image,) = read_images(data)
    offset, _ = image.fields(image.of_kind(EXPORTS_TRIE)[0], 2)
    data[offset : offset + 5] = b"\0\1a\0\0"  # its only child is itself
    with pytest.raises(CorruptBinaryError, match="exports"):
        read_binary(data)


@given(st.data())
def test_a_change_to_any_signed_byte_is_noticed(samples, data):
    changed = bytearray(samples[1])
    (image,) = read_images(changed)
    signed, _ = image.fields(image.of_kind(LC_CODE_SIGNATURE)[0], 2)
    changed[data.draw(st.integers(0, signed - 1))] ^= data.draw(st.integers(1, 255))
    with suppress(CorruptBinaryError):
        binary = read_binary(changed)
        assert not binary or binary.signature != "valid"
    assert read_binary(changed_after_signing(samples[1])).signature == "broken"


@given(st.data())
def test_every_truncation_is_corrupt(samples, data):
    sample = data.draw(st.sampled_from(samples))
    with pytest.raises(CorruptBinaryError):
        read_binary(sample[: data.draw(st.integers(8, len(sample) - 1))])


@settings(max_examples=500)
@given(st.data())
def test_damage_raises_nothing_but_corrupt(samples, data):
    changed = bytearray(data.draw(st.sampled_from(samples)))
    # Most of a small file is padding. The tables are at its two ends.
    places = st.integers(4, 1200) | st.integers(len(changed) - 1200, len(changed) - 4)
    values = st.sampled_from([b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x80"]) | st.binary(max_size=4)
    for at, value in data.draw(st.lists(st.tuples(places, values), min_size=1, max_size=4)):
        changed[at : at + len(value)] = value
    with suppress(CorruptBinaryError, NoHeaderRoomError):
        if binary := read_binary(changed, contents=True):
            assert binary.format == "Mach-O"
            header_patches(changed, PathChanges(install_name="x"), to_sign=True)


@settings(max_examples=15)
@given(index=st.integers(0, 4), library=PATHS, own=PATHS, rpath=PATHS)
def test_an_edit_changes_the_paths_and_nothing_else(forge, samples, index, library, own, rpath):
    before = samples[index]
    changes = PathChanges({"@rpath/liba.dylib": library}, own, frozenset({"/x"}), [rpath])
    after = bytearray(before)
    for offset, content in header_patches(before, changes, to_sign=True):
        after[offset : offset + len(content)] = content
    path = forge.new_folder() / "edited"
    path.write_bytes(after)
    for image in read_images(before):
        facts = llvm_facts(forge.toolchain.program("llvm-nm").parent, path, image.machine)
        assert (facts["libraries"][0], facts["install name"]) == (library, own)
        assert (facts["rpaths"], facts["exports"]) == ([rpath], {"g", "gh"})
        rest = slice(image.read_sections()[0].span[0], image.start + image.size)
        assert after[rest] == before[rest]
