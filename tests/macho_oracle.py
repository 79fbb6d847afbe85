"""What LLVM's tools say of a Mach-O file, in the terms of Portwright's reader."""

import re
import subprocess

_LIBRARY = re.compile(r"cmd LC_(?:LOAD|LOAD_WEAK|REEXPORT|LOAD_UPWARD)_DYLIB\n.*\n +name (.*) \(")
_BOUND = re.compile(r"(?m)^__.* 0x[0-9A-F]+ +(?:\D+? +-?\d+ )?(\S+) +(\S+)( \(weak_import\))?$")
_CHAINED = re.compile(r"lib_ordinal = \S+ \((.*)\)\n +weak_import = (\d)\n.* \((.*)\)")
_UNDEFINED = re.compile(r"undefined[^)]*\) (weak )?external (\S+)(?: \((?:from (.+)|dyn.*)\))?")
_RAW_UNDEFINED = re.compile(r"(?m)^0+ 01 00 (\w{4}) \w+ (\S+)")
_N_WEAK_REF = 0x40
_NO_LIBRARY = ("flat-namespace", "weak", "main-executable", "this-image")
_EMPTY_TRIE = "not an export node in export trie data at node: 0x0"


def _c_name(name):
    return name[1:] if name.startswith("_") else f"{name} (with no underscore)"


def _short_name(path):
    """Shorten a library's path as LLVM does, and a little further."""
    return "" if path in _NO_LIBRARY else re.split(r"[._]", path.rpartition("/")[2])[0]


def _exports(output, headers):
    if "LC_DYLD_" not in headers:
        return output("llvm-nm", "-g", "-U", "-j").split()
    trie = output("llvm-objdump", "--macho", "--exports-trie")
    return re.findall(r"(?m)^(?:0x[0-9A-F]+ +|\[re-export\] )(\S+)", trie)


def _imports(output, headers):
    """Return the name and library of each import that is not weak."""
    if "LC_DYLD_CHAINED_FIXUPS" in headers:
        rows = _CHAINED.findall(output("llvm-objdump", "--macho", "--chained-fixups"))
        return [(name, library) for library, weak, name in rows if weak == "0"]
    if "LC_DYLD_INFO" in headers:
        rows = _BOUND.findall(output("llvm-objdump", "--macho", "--bind", "--lazy-bind"))
        # The table of lazy imports doesn't show which are weak, so llvm-nm is asked.
        raw = _RAW_UNDEFINED.findall(output("llvm-nm", "-x"))
        weak = {name for description, name in raw if int(description, 16) & _N_WEAK_REF}
        return [(name, library) for library, name, flag in rows if not flag and name not in weak]
    rows = _UNDEFINED.findall(output("llvm-nm", "-mu"))
    return [(name, library) for weak, name, library in rows if not weak]


def llvm_facts(programs, path, machine):
    """Describe one slice. `programs` is the folder that has llvm-objdump and llvm-nm."""
    arch = {"x86": "i386"}.get(machine, machine)

    def output(tool, *options):
        command = [programs / tool, f"--arch={arch}", *options, path]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        # LLVM rejects the trie that Apple's linker writes for a library with no exports.
        assert not result.returncode or _EMPTY_TRIE in result.stderr, result.stderr
        return result.stdout

    headers = output("llvm-objdump", "--macho", "--private-headers")
    floor = re.search(r"(?:minos|VERSION_MIN_\w+\n.*\n +version) (\d+)\.(\d+)", headers)
    own_name = re.search(r"cmd LC_ID_DYLIB\n.*\n +name (.*) \(", headers)
    exports = set(map(_c_name, _exports(output, headers)))
    imports = {(_c_name(name), _short_name(where)) for name, where in _imports(output, headers)}
    facts = {
        "libraries": _LIBRARY.findall(headers),
        "install name": own_name and own_name[1],
        "rpaths": re.findall(r"cmd LC_RPATH\n.*\n +path (.*) \(", headers),
        "floor": floor and (int(floor[1]), int(floor[2])),
        "exports": exports,
        "imports": {(name, where) for name, where in imports if where or name not in exports},
    }
    # LLVM 22 misreads chained imports that have 64-bit addends, and prints no names for them.
    if "import addend64" in output("llvm-objdump", "--macho", "--chained-fixups"):
        del facts["imports"]
    return facts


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
