"""Have this Python describe itself as the target's. The JSON file beside it has the facts."""

import json
import os
import sys
import sysconfig
import types
from importlib import import_module

# site would only print an exception, and the build would go on for the wrong target.
_MISMATCH = "portwright: this Python can't be patched to describe the target"


def hide_glibc() -> None:
    """Patch the two ways in which `platform` and `packaging` learn of glibc."""
    confstr = os.confstr

    def without_glibc(name: str | int) -> str | None:
        if str(name).startswith("CS_GNU_"):
            raise ValueError("unrecognized configuration name")
        return confstr(name)

    vars(os)["confstr"] = without_glibc
    vars(import_module("platform"))["libc_ver"] = lambda *_, **__: ("", "")


def describe_the_target() -> None:
    """Patch sysconfig, and the other places that tell the processor and the system."""
    with open(__file__.removesuffix(".py") + ".json", "rb") as file:  # noqa: PTH123
        facts = json.load(file)
    patches = vars(sysconfig)
    # On Windows, Meson wants Python to be for the machine that it runs on, cross build or not.
    for_meson = sys.platform == "win32" and sys.orig_argv[-1].endswith("python_info.py")
    patches["get_platform"] = lambda: "win-amd64" if for_meson else facts["platform"]
    if sys.platform == "win32":
        if "AMD64" not in sys.version:
            sys.exit(_MISMATCH)
        sys.version = sys.version.replace("AMD64", facts["machine"])
        os.environ["PROCESSOR_ARCHITECTURE"] = facts["machine"]
        sysconfig.get_config_vars().update(facts["variables"])
        return
    if not {"_get_sysconfigdata_name", "_CONFIG_VARS"} <= patches.keys():
        sys.exit(_MISMATCH)
    real = os.uname()
    uname = (facts["system"], real[1], facts["release"] or real[2], real[3], facts["machine"])
    os.uname = lambda: os.uname_result(uname)
    vars(sys.implementation)["_multiarch"] = facts["variables"]["MULTIARCH"]
    if facts["libc"] != "glibc":
        hide_glibc()
    if facts["system"] == "Darwin":
        import_module("_portwright_darwin").describe_macos(facts["version"], facts["machine"])
    data = types.ModuleType("_sysconfigdata_portwright")
    vars(data)["build_time_vars"] = facts["variables"]
    sys.modules[data.__name__] = data
    patches["_get_sysconfigdata_name"] = lambda: data.__name__
    # A newer Python has already read its own variables, so make it read them again.
    patches["_CONFIG_VARS"], patches["_CONFIG_VARS_INITIALIZED"] = None, False


describe_the_target()
