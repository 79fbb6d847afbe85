"""Find conda-forge or its configured mirror, and install environments from it."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.hashes import digest
from portwright.host.installer_config import InstallerConfig
from portwright.host.network import bad_connection_setting, offline_failure
from portwright.host.process import Completed, capture, last_lines
from portwright.host.textfile import read_text
from portwright.model.findings import Failure
from portwright.model.platform import Platform
from portwright.model.platform_table import BUILD_MACHINE, PlatformSpec, spec_of
from portwright.model.wording import dotted

CHANNEL = "conda-forge"
CACHE_VERSION = "2"
"""Raise this when a change here alters what is installed."""
_DAY = 24 * 3600


def _run_worker(env: Mapping[str, str] | None = None, **request: object) -> Completed:
    """Run conda_worker.py. -P keeps its folder off sys.path, where it could shadow modules."""
    script = Path(__file__).with_name("conda_worker.py")
    return capture([sys.executable, "-P", script], env=env, stdin=json.dumps(request).encode())


def _connection_variables(config: InstallerConfig, scratch: Path) -> dict[str, str]:
    """Give py-rattler pip's proxy and certificates, which it takes only from variables."""
    import ssl

    env = dict(os.environ)
    if config.proxy:
        # As in pip, this setting beats every variable, no_proxy included.
        env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
        env |= {"HTTP_PROXY": config.proxy, "HTTPS_PROXY": config.proxy}
    if config.cert:
        # Either variable hides the system's certificates, and pip's may be for its index alone.
        cert = Path(config.cert)
        system = ssl.get_default_verify_paths()
        files = sorted(filter(Path.is_file, cert.iterdir())) if cert.is_dir() else [cert]
        if system.cafile:
            files.append(Path(system.cafile))
        try:
            bundle = b"\n".join(file.read_bytes() for file in files)
        except OSError as error:
            raise bad_connection_setting(error) from error
        (scratch / "certificates.pem").write_bytes(bundle)
        env["SSL_CERT_FILE"] = str(scratch / "certificates.pem")
        if system.capath:
            env["SSL_CERT_DIR"] = system.capath
    return env


def _is_trusted(config: InstallerConfig, channel: str) -> bool:
    """Return whether pip's trusted-host setting turns off certificate checks for a channel."""
    with suppress(ValueError):
        parts = urlsplit(channel)
        host_and_port = parts.netloc.rpartition("@")[2].lower()
        return any(host.lower() in (parts.hostname, host_and_port) for host in config.trusted_hosts)
    return False


def _configured_channel() -> str | None:
    """Return the mirror that this machine's conda or mamba would use."""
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
            message = f"{path} is not a valid conda configuration."
            raise Failure("bad-setting", message, "Fix or remove it.") from error
    return None


def channel_url(context: Context) -> str:
    """Return the channel's URL: the configured mirror, or else py-rattler's default, cached."""
    if url := os.environ.get("PORTWRIGHT_CONDA_CHANNEL") or _configured_channel():
        return url.rstrip("/")
    cached = context.cache.path("index", "default-channel")
    if not cached.exists() or not re.fullmatch(rb"https?://[!-~]+", cached.read_bytes()):
        result = _run_worker(channel=CHANNEL)
        if result.code:
            raise Failure(
                "broken-install",
                "py-rattler, which locates conda-forge, failed to start.",
                "Reinstall Portwright.",
                excerpt=last_lines(result.text),
            )
        context.cache.write("index", cached.name, result.stdout.strip().rstrip(b"/"))
    return cached.read_text(encoding="utf-8")


def _system(platform: Platform | None) -> tuple[str, str]:
    """Return a platform's subdir, and its glibc's or macOS's version. None is this machine."""
    subdir = (spec_of(platform) if platform else BUILD_MACHINE).conda_subdir
    if not subdir:
        raise Failure(
            "libraries-need-glibc",
            f"`libraries` can't serve {platform}: {CHANNEL}'s are linked to glibc, and would not "
            "load on musl.",
            "Build each from its source with a [source-libraries.NAME] table, and keep `libraries` "
            'for the other targets with an override, as in select = "*-{win,manylinux,macosx}*".',
        )
    return subdir, dotted(platform.version) if platform and platform.version else ""


def _ask(
    context: Context, platform: Platform | None, listed: str, scratch: Path, **request: object
) -> bytes:
    """Have the worker solve for a platform. `listed` names the packages in errors."""
    if context.network.offline:
        raise offline_failure(f"The conda package {listed}")
    subdir, version = _system(platform)
    channel = channel_url(context)
    config = context.network.config
    result = _run_worker(
        _connection_variables(config, scratch),
        channel=channel,
        trusted=_is_trusted(config, channel),
        subdir=subdir,
        version=version,
        for_this_machine=subdir == BUILD_MACHINE.conda_subdir and not version,
        scratch=str(scratch),
        **request,
    )
    if result.code:
        raise Failure(
            "conda-failed",
            f"Could not install {listed} for {subdir} from {CHANNEL}.",
            "Check the package's name on conda-forge, the network, and the cert and proxy "
            "settings in `pip config list`.",
            excerpt=redact(last_lines(result.text)),
        )
    return result.stdout


def choose_packages(
    context: Context,
    specs: Sequence[str],
    candidates: Sequence[Sequence[str]],
    platform: Platform | None,
) -> list[str | None]:
    """Of each list of candidates, choose the first that can be installed beside `specs`.

    The answer is kept for --offline, and is used again for a day.
    """
    name = f"chosen-{digest(repr((_system(platform), specs, candidates, channel_url(context))))}"
    cached = context.cache.path("conda", name)
    with suppress(OSError, ValueError):
        if context.network.offline or time.time() - cached.stat().st_mtime < _DAY:
            return list(json.loads(cached.read_bytes()))
    listed = ", ".join(each[0] for each in candidates)
    with context.cache.scratch() as scratch:
        answer = _ask(context, platform, listed, scratch, specs=specs, candidates=candidates)
    context.cache.write("conda", name, answer)
    return list(json.loads(answer))


class CondaFile(NamedTuple):
    """A package of a solution."""

    name: str
    path: str
    """In the channel, such as noarch/tzdata-2025b-h78e105d_0.conda."""
    sha256: str


def solve_files(
    context: Context, specs: Sequence[str], spec: PlatformSpec
) -> list[CondaFile] | str:
    """Solve for the oldest system of a platform. If that is impossible, return the reason."""
    oldest = min(map(Platform.parse, spec.tags), key=lambda platform: platform.version or ())
    with context.cache.scratch() as scratch:
        answer = json.loads(_ask(context, oldest, specs[0], scratch, specs=specs))
    return redact(answer) if isinstance(answer, str) else [CondaFile(*each) for each in answer]


def conda_environment(
    context: Context, specs: Sequence[str], platform: Platform | None, seen_as: str | None
) -> Path:
    """Install packages and their dependencies into the cache, and return the prefix.

    `platform` defaults to the build machine. Files that record their prefix get `seen_as`, or
    else the real path.
    """
    subdir, version = _system(platform)
    key = digest(CACHE_VERSION, *sorted(specs), version, seen_as or str(context.cache.root))
    name = f"{subdir}-{key}"

    def install(folder: Path) -> None:
        listed = ", ".join(specs)
        if not context.network.offline:
            context.step(f"Fetching {listed} for {subdir} from {CHANNEL}")
        _ask(
            context,
            platform,
            listed,
            folder.parent,
            specs=list(specs),
            prefix=str(folder / "conda"),
            seen_as=seen_as or str(context.cache.path("conda", name) / "conda"),
        )

    return context.cache.ensure("conda", name, install) / "conda"
