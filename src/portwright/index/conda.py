"""conda-forge: where it is, and environments solved from it."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from portwright.host.cache import digest
from portwright.host.context import Host
from portwright.host.credentials import redact
from portwright.host.network import offline_failure
from portwright.host.process import Completed, capture, last_lines
from portwright.host.textfile import read_text
from portwright.model.findings import Failure
from portwright.model.platform import CONDA_SUBDIRS, Platform
from portwright.model.wording import dotted

CHANNEL = "conda-forge"


def _worker(**request: object) -> Completed:
    script = Path(__file__).with_name("conda_worker.py")
    return capture([sys.executable, "-P", script], stdin=json.dumps(request).encode())


def _configured_channel() -> str | None:
    """The mirror that this machine's conda or mamba would use."""
    import yaml

    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return f"{alias.rstrip('/')}/{CHANNEL}"
    chosen = [Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if os.environ.get(name)]
    home = [Path.home() / name for name in (".mambarc", ".condarc", ".config/conda/.condarc")]
    for path in filter(Path.is_file, [*chosen, *home, Path("/etc/conda/.condarc")]):
        try:
            config = yaml.safe_load(read_text(path)) or {}
            if mirrors := (config.get("mirrored_channels") or {}).get(CHANNEL):
                return str(mirrors[0])
            custom = (config.get("custom_channels") or {}).get(CHANNEL)
            if base := custom or config.get("channel_alias"):
                return f"{base.rstrip('/')}/{CHANNEL}"
        except (yaml.YAMLError, AttributeError, LookupError, TypeError) as error:
            raise Failure(
                "bad-setting", f"{path} is not a valid conda configuration.", "Mend or remove it."
            ) from error
    return None


def channel_url(host: Host) -> str:
    if url := os.environ.get("PORTWRIGHT_CONDA_CHANNEL") or _configured_channel():
        return url.rstrip("/")
    saved = host.cache.path("index", "default-channel")
    if not saved.exists() or not re.fullmatch(rb"https?://[!-~]+", saved.read_bytes()):
        answer = _worker(channel=CHANNEL)
        if answer.code:
            raise Failure(
                "broken-install",
                "py-rattler, which finds conda-forge, does not start.",
                "Install Portwright again.",
                excerpt=last_lines(answer.text),
            )
        host.cache.write("index", saved.name, answer.stdout.strip().rstrip(b"/"))
    return saved.read_text(encoding="utf-8")


def conda_environment(
    host: Host, specs: Sequence[str], platform: Platform | None, seen_as: str | None
) -> Path:
    """Install packages and their dependencies, once, for a platform or else this machine.

    Files that record their own location are given `seen_as`, or else the real one.
    """
    subdir = CONDA_SUBDIRS[platform.arch if platform else "x86_64"]
    glibc = dotted((platform and platform.version) or ())
    name = f"{subdir}-{digest(*sorted(specs), *filter(None, [glibc]))}"

    def fill(folder: Path) -> None:
        listed = ", ".join(specs)
        if host.network.offline:
            raise offline_failure(f"The conda package {listed}")
        host.step(f"Fetching {listed} for {subdir} from {CHANNEL}")
        answer = _worker(
            channel=channel_url(host),
            specs=list(specs),
            subdir=subdir,
            glibc=glibc,
            prefix=str(folder / "conda"),
            seen_as=seen_as or str(host.cache.path("conda", name) / "conda"),
            scratch=str(folder.parent),
        )
        if answer.code:
            raise Failure(
                "conda-failed",
                f"Could not get {listed} for {subdir} from {CHANNEL}.",
                "Check the network, and the name that the package has on conda-forge.",
                excerpt=redact(last_lines(answer.text)),
            )

    return host.cache.ensure("conda", name, fill) / "conda"
