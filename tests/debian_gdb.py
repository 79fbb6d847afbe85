"""The distribution's gdb for every target, unpacked without root."""

from portwright.host.apt import Apt
from portwright.toolchain.wrappers.script_file import write_script
from portwright.workflows.shared.context import open_context

PACKAGES = ["gdb-multiarch", "gdb-mingw-w64"]
PROGRAMS = ["gdb-multiarch", "x86_64-w64-mingw32-gdb"]
# Through the loader, since LD_LIBRARY_PATH would also reach the program that is debugged.
START = """\
libraries=$root/usr/lib/x86_64-linux-gnu:$root/lib/x86_64-linux-gnu:$root/usr/lib
exec /lib64/ld-linux-x86-64.so.2 --library-path "$libraries" "$root/usr/bin/${0##*/}" "$@"
"""


def write_gdbs(folder):
    """Put scripts that start them into a new folder."""
    with open_context(None) as context:

        def fill(root):
            apt = Apt(root.with_name("apt"))
            apt.run("apt-get", "update")
            libraries = apt.libraries_of(PACKAGES, recurse=True) - {"libc6"}
            apt.unpack(context, "gdb", [*PACKAGES, "gdb", *libraries], root)

        root = context.cache.ensure("tools", "gdb-for-tests", fill)
    folder.mkdir()
    for name in PROGRAMS:
        write_script(folder / name, START, {"root": root})
    return folder
