"""What LLVM's tools say of a Mach-O file, in the terms of Portwright's reader."""

import re
import subprocess

_LIBRARY = re.compile(r"cmd LC_(?:LOAD|LOAD_WEAK|REEXPORT|LOAD_UPWARD)_DYLIB\n.*\n +name (.*) \(")
# llvm-nm reads the symbol table, which Portwright doesn't, so this also compares the two sources.
_UNDEFINED = re.compile(r"\(undefined[^)]*\) (weak )?external (\S+)(?: \((?:from (.+)|dyn.*)\))?")


def _c_name(name):
    return name[1:] if name.startswith("_") else f"{name} (with no underscore)"


def _short_name(path):
    """Shorten a library's path as llvm-nm does, and a little further."""
    return re.split(r"[._]", path.rpartition("/")[2])[0]


def llvm_facts(programs, path, machine):
    """Describe one slice. `programs` is the folder that has llvm-objdump and llvm-nm."""
    arch = {"x86": "i386"}.get(machine, machine)

    def output(tool, *options):
        command = [programs / tool, f"--arch={arch}", *options, path]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    headers = output("llvm-objdump", "--macho", "--private-headers")
    trie = output("llvm-objdump", "--macho", "--exports-trie")
    exports = re.findall(r"(?m)^(?:0x[0-9A-F]+ +|\[re-export\] )(\S+)", trie)
    floor = re.search(r"(?:minos|VERSION_MIN_\w+\n.*\n +version) (\d+)\.(\d+)", headers)
    own_name = re.search(r"cmd LC_ID_DYLIB\n.*\n +name (.*) \(", headers)
    return {
        "libraries": _LIBRARY.findall(headers),
        "install name": own_name and own_name[1],
        "rpaths": re.findall(r"cmd LC_RPATH\n.*\n +path (.*) \(", headers),
        "floor": floor and (int(floor[1]), int(floor[2])),
        "exports": set(map(_c_name, exports)),
        "imports": {
            (_c_name(name), _short_name(library))
            for weak, name, library in _UNDEFINED.findall(output("llvm-nm", "-m", "-u"))
            if not weak
        },
    }


def own_facts(binary):
    imports = {(name, _short_name(need.name)) for need in binary.needs for name in need.symbols}
    return {
        "libraries": [need.name for need in binary.needs],
        "install name": binary.soname,
        "rpaths": list(binary.rpath),
        "floor": binary.oldest_system,
        "exports": set(binary.exports),
        "imports": imports | {(name, "") for name in binary.undefined},
    }
