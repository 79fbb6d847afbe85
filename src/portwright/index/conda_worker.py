"""Solve and install a conda environment with py-rattler, from a JSON request on standard input.

It runs as a script and ends with os._exit, because rattler's threads can crash a normal exit.
"""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import rattler
from rattler.exceptions import SolverError


def virtual_packages(request: dict[str, Any]) -> list[Any]:
    """Describe the target system to the solver."""
    if request["for_this_machine"]:
        return rattler.VirtualPackage.detect()
    if request["subdir"].startswith("osx"):
        versions = {"__unix": "0", "__osx": request["version"]}
    elif request["version"]:
        # 4.18 is the kernel of the distributions that manylinux_2_28 is based on.
        versions = {"__unix": "0", "__linux": "4.18", "__glibc": request["version"]}
    else:
        versions = {"__win": "10"}
    return [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in versions.items()
    ]


def keep_licences(records: Path) -> None:
    """Copy each package's licence files, which installing it leaves behind, beside its record."""
    for file in records.glob("*.json"):
        record = json.loads(file.read_bytes())
        info = Path(record["extracted_package_dir"]) / "info"
        kept = records / "licenses" / record["name"]
        if (info / "licenses").is_dir():
            shutil.copytree(info / "licenses", kept)
        elif (info / "LICENSE.txt").is_file():  # where conda-build put it until 2019
            kept.mkdir(parents=True)
            shutil.copy(info / "LICENSE.txt", kept)


class _Solver:
    """Solves for the request's channel and system."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        config = rattler.Config.from_toml(f"tls-no-verify = {json.dumps(request['trusted'])}")
        self.client = rattler.Client.from_config(config)
        cache = Path(request["scratch"]) / "repodata"
        self.gateway = rattler.Gateway(cache_dir=cache, client=self.client)

    async def solve(self, specs: list[str]) -> list[rattler.RepoDataRecord]:
        return await rattler.solve(
            [self.request["channel"]],
            [rattler.MatchSpec(spec) for spec in specs],
            gateway=self.gateway,
            platforms=[self.request["subdir"], "noarch"],
            virtual_packages=virtual_packages(self.request),
        )


async def choose(request: dict[str, Any]) -> list[str | None]:
    """Of each list of candidates, choose the first that can be installed beside the others."""
    solver = _Solver(request)
    chosen: list[str | None] = []
    for candidates in request["candidates"]:
        chosen.append(None)
        for spec in candidates:
            with suppress(SolverError):
                await solver.solve([*request["specs"], *filter(None, chosen), spec])
                chosen[-1] = spec
                break
    return chosen


async def list_files(request: dict[str, Any]) -> list[list[str]] | str:
    """Return each solved package's name, path and SHA-256, or else why there is no solution."""
    try:
        records = await _Solver(request).solve(request["specs"])
    except SolverError as error:
        return str(error)
    return sorted(
        [r.name.normalized, f"{r.subdir}/{r.file_name}", (r.sha256 or b"").hex()] for r in records
    )


async def install(request: dict[str, Any]) -> None:
    """Solve the request's specs, and install them without running their link scripts."""
    # For macOS, rattler would call Apple's codesign on each file whose paths it rewrites. The
    # layout is Linux's, and a library is signed when it is bundled.
    subdir = "linux-64" if request["subdir"].startswith("osx") else request["subdir"]
    scratch = Path(request["scratch"])
    solver = _Solver(request)
    client = solver.client
    records = await solver.solve(request["specs"])
    await rattler.install(
        records,
        request["prefix"],
        cache_dir=scratch / "packages",
        client=client,
        platform=rattler.Subdir(subdir),
        execute_link_scripts=False,
        show_progress=False,
        alternative_target_prefix=request["seen_as"],
    )
    keep_licences(Path(request["prefix"]) / "conda-meta")


def main() -> int:
    """Choose among the request's candidates, solve or install its specs, or locate its channel."""
    request = json.load(sys.stdin)
    try:
        if "candidates" in request:
            os.write(1, json.dumps(asyncio.run(choose(request))).encode())
        elif "specs" in request and "prefix" not in request:
            os.write(1, json.dumps(asyncio.run(list_files(request))).encode())
        elif "specs" in request:
            asyncio.run(install(request))
        else:
            os.write(1, rattler.Channel(request["channel"]).base_url.encode())
    except Exception as error:
        os.write(2, str(error).encode())
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())
