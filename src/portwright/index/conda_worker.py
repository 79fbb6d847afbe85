"""Solve and install with py-rattler. A script, because its threads can crash an orderly exit."""

from __future__ import annotations

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import rattler


async def install(request: dict[str, Any]) -> None:
    subdir, scratch = request["subdir"], Path(request["scratch"])
    linux = {"__unix": "0", "__linux": "4.18", "__glibc": request["glibc"]}
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (linux if request["glibc"] else {"__win": "10"}).items()
    ]
    is_this_machine = subdir == "linux-64" and not request["glibc"]
    config = rattler.Config.from_toml(f"tls-no-verify = {json.dumps(request['trusted'])}")
    client = rattler.Client.from_config(config)
    records = await rattler.solve(
        [request["channel"]],
        [rattler.MatchSpec(spec) for spec in request["specs"]],
        gateway=rattler.Gateway(cache_dir=scratch / "repodata", client=client),
        platforms=[subdir, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect() if is_this_machine else virtual,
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
