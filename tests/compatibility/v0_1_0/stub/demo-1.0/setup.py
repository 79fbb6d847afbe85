"""This is no source code. It tells those for whom there is no wheel why, and what there is."""

import json
import os
import sys
import sysconfig


def stop(*args: object, **options: object) -> None:
    with open(
        os.path.join(os.path.dirname(os.path.abspath(__file__)), "portwright-stub.json")
    ) as file:
        stub = json.load(file)
    here = "Python {}.{} on {}".format(
        sys.version_info[0], sys.version_info[1], sysconfig.get_platform()
    )
    lines = [
        "",
        stub["release"] + " has no wheel for " + here + ", and can't be built from this file.",
    ]
    lines += ["", stub["message"]] if stub["message"] else []
    lines += ["", "It has wheels for:"] + ["  " + line for line in stub["supported"]]
    sys.exit("\n".join(lines))


get_requires_for_build_wheel = prepare_metadata_for_build_wheel = build_wheel = build_sdist = stop

if __name__ == "__main__":
    stop()
