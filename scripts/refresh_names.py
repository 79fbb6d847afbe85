"""Rewrite the loader's lists of names: `python scripts/refresh_names.py`, on a recent glibc."""

import re
import textwrap
from pathlib import Path

from delvewheel import _dll_list

from portwright.formats.native import read_binary
from portwright.loader.clean_windows import absent_group, api_set_family
from portwright.loader.tables import read_table
from portwright.runners.wine.install import find_wine
from portwright.runners.wine.prefix import SYSTEM32, fetch_template
from portwright.toolchain.mingw.install import fetch_mingw_toolchain
from portwright.workflows.shared.context import open_context

LOADER = Path(__file__).parents[1] / "src/portwright/loader"
GLIBC = ("libc.so.6", "libm.so.6", "libresolv.so.2", "libmvec.so.1", "ld-linux-x86-64.so.2")


def write(name, comment, names):
    lines = textwrap.wrap(comment, 100, initial_indent="# ", subsequent_indent="# ")
    lines += textwrap.wrap(" ".join(sorted(names)), 100, break_on_hyphens=False)
    (LOADER / name).write_text("\n".join(lines) + "\n")


def windows_names():
    with open_context(None) as context:
        libraries = fetch_mingw_toolchain(context).sysroot / "lib"
        system32 = fetch_template(context, find_wine(context)) / SYSTEM32
    names = {path.name for path in system32.iterdir() if path.suffix in (".dll", ".drv", ".cpl")}
    names.update(_dll_list.ignore_names[_dll_list.MachineType.AMD64])
    names.update(f"{name}.dll" for name in read_table("windows")["core"]["newer"])
    for library in libraries.glob("lib*.a"):
        found = re.findall(rb"api-ms-[a-z0-9-]+\.dll", library.read_bytes())
        names.update(map(bytes.decode, found))
    schema = (system32 / "apisetschema.dll").read_bytes().replace(b"\0", b"").decode("latin-1")
    names.update(f"{name}.dll" for name in re.findall(r"api-ms-[a-z0-9-]+?-l\d+-\d+-\d", schema))
    kept = (name for name in names if not absent_group(name) and not name.startswith("wine"))
    return {api_set_family(name) or name.removesuffix(".dll") for name in kept}


def glibc_names():
    mapped = Path("/proc/self/maps").read_text().split()
    (folder,) = {Path(word).parent for word in mapped if "/libc.so" in word}
    exports = (read_binary((folder / name).read_bytes()).exports for name in GLIBC)
    return {name for names in exports for name in names if not re.match(r"GLIBC_|_ZGV|_nss", name)}


if __name__ == "__main__":
    write(
        "windows_dlls.txt",
        "The DLLs and API sets of Windows: those that delvewheel, Wine and MinGW-w64 know, "
        "corrected by windows.toml. Written by scripts/refresh_names.py.",
        windows_names(),
    )
    write(
        "glibc_symbols.txt",
        "The names that glibc's libraries export. Written by scripts/refresh_names.py.",
        glibc_names(),
    )
