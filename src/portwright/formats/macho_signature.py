"""Comparing a Mach-O image with the page hashes in its code signature.

Who signed it is not checked: an ad hoc signature, which names nobody, is enough to be loaded.
"""

from __future__ import annotations

import hashlib

from portwright.formats.binary import (
    BinaryReader,
    CorruptBinaryError,
    SignatureState,
    release_pages,
)
from portwright.formats.macho_image import LC_CODE_SIGNATURE, MachOImage

_SUPER_BLOB = 0xFADE0CC0
_CODE_DIRECTORY = 0xFADE0C02
_DIRECTORY_SLOTS = (0, *range(0x1000, 0x1005))
# By hash type, weakest first: the algorithm and how many of its bytes are kept.
_HASHES = {1: ("sha1", 20), 3: ("sha256", 20), 2: ("sha256", 32), 4: ("sha384", 48)}
_PAGE_SIZES = range(12, 17)  # as powers of two
_RELEASE_EVERY = 2**12
_WHAT = "code signature"


def _strongest_directory(blob: BinaryReader) -> int | None:
    """Return the offset of the code directory that the kernel would use."""
    magic, _, count = blob.unpack("III", 0, _WHAT)
    if magic != _SUPER_BLOB:
        return None
    ranks = {}
    for slot, offset in blob.table("II", 12, count, _WHAT):
        if slot in _DIRECTORY_SLOTS:
            magic, hash_type = blob.unpack("I33xB", offset, _WHAT)
            if magic == _CODE_DIRECTORY and hash_type in _HASHES:
                ranks[offset] = list(_HASHES).index(hash_type)
    return max(ranks, key=ranks.__getitem__, default=None)


def _pages_match(image: MachOImage, blob: BinaryReader, signed_size: int) -> bool:
    directory = _strongest_directory(blob)
    if directory is None:
        return False
    hashes, count, limit, hash_size, hash_type, page_bits = blob.unpack(
        "16xI8xIIBBxB", directory, _WHAT
    )
    algorithm, kept = _HASHES[hash_type]
    if page_bits not in _PAGE_SIZES or (hash_size, limit) != (kept, signed_size):
        return False
    page = 1 << page_bits
    starts = range(image.start, image.start + limit, page)
    if len(starts) != count:
        return False
    new_hash = getattr(hashlib, algorithm)
    expected = blob.table(f"{kept}s", directory + hashes, count, _WHAT)
    for number, (start, (digest,)) in enumerate(zip(starts, expected, strict=True), 1):
        if new_hash(image.data[start : min(start + page, starts.stop)]).digest()[:kept] != digest:
            return False
        if number % _RELEASE_EVERY == 0:
            release_pages(image.data)
    return True


def check_signature(image: MachOImage) -> SignatureState:
    """Return whether an image is signed, and is as it was then."""
    commands = image.of_kind(LC_CODE_SIGNATURE)
    if not commands:
        return "missing"
    offset, size = image.fields(commands[0], 2)
    start = image.locate(offset, size, _WHAT)
    try:
        matches = _pages_match(image, BinaryReader(image.data[start : start + size], ">"), offset)
    except CorruptBinaryError:
        return "broken"
    return "valid" if matches else "broken"
