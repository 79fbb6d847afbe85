"""PEP 825 variant wheels, in the draft format 0.1.1. Installers that predate it ignore them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from packaging.version import Version

from portwright.cuda.variants import toolkit_in
from portwright.formats.wheel import ZIP_EPOCH, Wheel, relabel, unpack_wheel, write_wheel
from portwright.host.hashes import sha256_of
from portwright.publish.site_record import PublishedFile

_SCHEMA = "https://variants-schema.wheelnext.dev/peps/825/v0.1.1.json"


def _variant_json(labels: Iterable[str]) -> str:
    variants = {}
    for label in sorted(labels):
        toolkit = toolkit_in(label)
        # Code from any minor version runs on the first driver of its major version.
        lower_bound = f"{toolkit[0] if toolkit else 0}.0"
        variants[label] = {"nvidia": {"cuda_version_lower_bound": [lower_bound]}}
    priorities = {"namespace": ["nvidia"]}
    return json.dumps({"$schema": _SCHEMA, "default-priorities": priorities, "variants": variants})


def variant_path(entry: PublishedFile) -> str:
    """Return where a CUDA wheel's variant copy goes on the site."""
    name, _, tags = entry.filename.removesuffix(".whl").split("-", 2)
    return f"files/{entry.project}/{name}-{entry.release}-{tags}-{entry.variant}.whl"


def write_variant_wheel(
    wheel: Wheel, entry: PublishedFile, scratch: Path
) -> tuple[PublishedFile, Path, bytes]:
    """Copy a wheel, moving its label from the version to the end of the file name.

    Returns the copy's record, its path and its METADATA.
    """
    folder = scratch / "unpacked"
    programs = unpack_wheel(wheel, folder)
    relabel(folder, wheel, Version(entry.release), ())
    (info,) = folder.glob("*.dist-info")
    (info / "variant.json").write_text(_variant_json([entry.variant]), encoding="utf-8")
    copy = scratch / "variant.whl"
    write_wheel(folder, copy, ZIP_EPOCH, programs)
    metadata = (info / "METADATA").read_bytes()
    described = replace(
        entry,
        path=variant_path(entry),
        kind="variant-wheel",
        sha256=sha256_of(copy),
        size=copy.stat().st_size,
        metadata_sha256=sha256(metadata).hexdigest(),
    )
    return described, copy, metadata


def variants_files(entries: Iterable[PublishedFile]) -> Iterator[tuple[str, str]]:
    """Yield the name and text of -variants.json for each release that has variant wheels."""
    releases: dict[str, set[str]] = {}
    for entry in (entry for entry in entries if entry.kind == "variant-wheel"):
        name = f"{entry.project.replace('-', '_')}-{entry.release}-variants.json"
        releases.setdefault(name, set()).add(entry.variant)
    return ((name, _variant_json(labels)) for name, labels in releases.items())
