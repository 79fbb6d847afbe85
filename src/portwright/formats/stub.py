"""Stub sdists, which have no source code and only explain which wheels exist."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from portwright.formats.archive import pack
from portwright.formats.members import tar_members, with_archive_errors
from portwright.formats.wheel import ZIP_EPOCH, Wheel

FORMAT = 1
STUB_FILE = "portwright-stub.json"
MAX_BYTES = 2**16
"""No stub is larger than this, so a larger sdist need not be opened."""
_BACKEND = Path(__file__).parent / "on_target/stub_backend.py"
_PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "setup"\nbackend-path = ["."]\n'
_KEPT_FIELDS = rb"(?im)^(?:Name|Summary|Home-page|Project-URL|Requires-Python):[^\r\n]*"


@dataclass(frozen=True)
class Stub:
    """What a stub says. The fields are the keys of its JSON file."""

    release: str
    message: str
    supported: Sequence[str]

    @property
    def words(self) -> str:
        """The explanation, to follow a sentence that names the release."""
        wheels = f"It has wheels for {'; '.join(self.supported)}."
        return f"Its maintainers say: {self.message} {wheels}" if self.message else wheels


def parse_stub(content: bytes) -> Stub | None:
    """Parse a stub's JSON file. Return None if it is invalid."""
    try:
        found = json.loads(content)
        return Stub(
            str(found["release"]), str(found["message"]), list(map(str, found["supported"]))
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def read_stub(sdist: Path) -> Stub | None:
    """Return what an sdist says if it is a stub, and otherwise None."""
    if sdist.name.endswith(".tar.gz") and sdist.stat().st_size <= MAX_BYTES:
        for member in with_archive_errors(sdist, tar_members(sdist)):
            if member.name.partition("/")[2] == STUB_FILE and member.size <= MAX_BYTES:
                return parse_stub(b"".join(member.chunks))
    return None


def stub_name(wheel: Wheel) -> str:
    """Return the file name of the stub for a wheel's release."""
    return f"{wheel.name.replace('-', '_')}-{wheel.version.public}.tar.gz"


def write_stub(stub: Stub, wheel: Wheel, scratch: Path) -> Path:
    """Write the stub for a wheel's release into `scratch`, and return its path."""
    archive = scratch / stub_name(wheel)
    folder = scratch / archive.name.removesuffix(".tar.gz")
    folder.mkdir()
    head = re.split(rb"\r?\n\r?\n", wheel.raw_metadata, maxsplit=1)[0]
    # Installers don't trust an sdist's metadata before version 2.2, so they run setup.py.
    fields = [b"Metadata-Version: 2.1", f"Version: {wheel.version.public}".encode()]
    (folder / "PKG-INFO").write_bytes(b"\n".join([*fields, *re.findall(_KEPT_FIELDS, head), b""]))
    (folder / STUB_FILE).write_text(
        json.dumps({"format": FORMAT, **asdict(stub)}, indent=1), "ascii"
    )
    (folder / "pyproject.toml").write_text(_PYPROJECT, "ascii")
    shutil.copyfile(_BACKEND, folder / "setup.py")
    pack(folder, folder.name, archive, ZIP_EPOCH)
    return archive
