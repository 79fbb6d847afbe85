"""Solve and install a conda environment with py-rattler, from a JSON request on standard input.

It runs as a script and ends with os._exit, because rattler's threads can crash a normal exit.
"""

from __future__ import annotations

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import rattler


def virtual_packages(request: dict[str, Any]) -> list[Any]:
    """Describe the target system to the solver."""
    if request["for_this_machine"]:
        return rattler.VirtualPackage.detect()
    if request["glibc"]:
        # 4.18 is the kernel of the distributions that manylinux_2_28 is based on.
        versions = {"__unix": "0", "__linux": "4.18", "__glibc": request["glibc"]}
    else:
        versions = {"__win": "10"}
    return [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in versions.items()
    ]


async def install(request: dict[str, Any]) -> None:
    """Solve the request's specs, and install them without running their link scripts."""
    subdir = request["subdir"]
    scratch = Path(request["scratch"])
    config = rattler.Config.from_toml(f"tls-no-verify = {json.dumps(request['trusted'])}")
    client = rattler.Client.from_config(config)
    records = await rattler.solve(
        [request["channel"]],
        [rattler.MatchSpec(spec) for spec in request["specs"]],
        gateway=rattler.Gateway(cache_dir=scratch / "repodata", client=client),
        platforms=[subdir, "noarch"],
        virtual_packages=virtual_packages(request),
    )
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


def main() -> int:
    """Install the request's specs or, if it has none, print its channel's URL."""
    request = json.load(sys.stdin)
    try:
        if "specs" in request:
            asyncio.run(install(request))
        else:
            os.write(1, rattler.Channel(request["channel"]).base_url.encode())
    except Exception as error:
        os.write(2, str(error).encode())
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())
