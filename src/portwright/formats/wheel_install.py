"""Installing a wheel's files, and launchers for its scripts, into a prefix of any platform."""

from __future__ import annotations

import configparser
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.sources import WheelFile

from portwright.formats.archive import archive_errors
from portwright.formats.wheel import Wheel
from portwright.model.findings import Failure

if TYPE_CHECKING:
    from installer.records import RecordEntry
    from installer.scripts import LauncherKind
    from installer.utils import Scheme

_LAUNCHERS: dict[str, LauncherKind] = {"win_amd64": "win-amd64", "win_arm64": "win-arm64"}


class _ReplacingDestination(SchemeDictionaryDestination):
    """Replaces existing files, since they may be hard links into the cache."""

    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        folder = Path(self.scheme_dict[scheme])
        file = Path(os.path.normpath(folder / path))
        if file.is_relative_to(folder):
            file.unlink(missing_ok=True)
        return super().write_to_fs(scheme, path, stream, is_executable)


def install_wheel(
    wheel: Wheel,
    root: Path,
    site_packages: Path,
    scripts: Path,
    python: str,
    platform: str,
    by: str,
) -> None:
    """Install a wheel without its requirements.

    `python` is the interpreter's path as scripts should name it, and `by` goes into INSTALLER.
    """
    scheme = {
        "purelib": site_packages,
        "platlib": site_packages,
        "scripts": scripts,
        "headers": root / "Include" / wheel.name,
        "data": root,
    }
    destination = _ReplacingDestination(
        {name: str(folder) for name, folder in scheme.items()},
        interpreter=python,
        script_kind=_LAUNCHERS.get(platform, "posix"),
        overwrite_existing=True,
    )
    try:
        with (
            archive_errors(wheel.path),
            WheelFile.open(wheel.path) as source,
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            installer.install(source, destination, {"INSTALLER": f"{by}\n".encode()})
    except (InstallerError, ValueError, KeyError, AssertionError, configparser.Error) as error:
        cause = error.args[-1] if error.args else type(error).__name__
        raise Failure(
            "bad-wheel",
            f"{wheel.path.name} could not be installed: {cause}.",
            "Download or build it again.",
        ) from error
