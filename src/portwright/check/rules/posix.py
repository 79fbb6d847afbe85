"""POSIX headers, functions, types and constants that are missing on Windows."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from typing import TYPE_CHECKING

from portwright.check.languages.c import INCLUDED, CSource, callee_name
from portwright.check.languages.c_directives import Directive, is_compiled
from portwright.check.languages.c_types import declaration_of
from portwright.check.languages.python import PythonSource
from portwright.check.languages.python_conditions import string_value
from portwright.check.languages.trees import arguments, field_of, kind, text
from portwright.check.posix_table import PosixHeader, posix_functions, posix_header
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, safe, where_missing

if TYPE_CHECKING:
    from tree_sitter import Node


POSIX_HEADER = Rule(
    code="posix-header",
    summary="The code includes a header that is missing on Windows.",
    detail="MinGW has a few that MSVC does not, such as `unistd.h` and `pthread.h`. The fix guards "
    "an include that the file does not use. For `sys/mman.h` and `dlfcn.h`, the unsafe fix adds a "
    "small header next to the file, which implements their common functions with the Windows API.",
    hint="Remove it if it is unused, or guard it with #ifndef _WIN32 and add code for Windows.",
    effect="build",
    trusts_feature_tests=True,
)
POSIX_FUNCTION = Rule(
    code="posix-function",
    summary="The code calls a function that is missing on Windows.",
    detail="A function that the project defines for Windows is not reported.",
    hint="Use standard C or C++, or add code for Windows under #ifdef _WIN32.",
    effect="build",
    trusts_feature_tests=True,
)
POSIX_TYPE = Rule(
    code="posix-type",
    summary="The code uses a type or constant that is missing on Windows.",
    detail="MinGW has `ssize_t`, `mode_t` and `pid_t`. Neither compiler has `uint` or `SIGPIPE`.",
    hint="Use a standard type, such as ptrdiff_t for ssize_t.",
    effect="build",
    trusts_feature_tests=True,
)
# The headers that have a replacement in `shims/`, and the names that it provides.
_SHIMS = {
    "sys/mman.h": (
        "windows_mman.h",
        r"mmap|munmap|msync|madvise|shm_(open|unlink)|PROT_(READ|WRITE)|MS_A?SYNC"
        r"|MAP_(SHARED|PRIVATE|ANON(YMOUS)?|FAILED)|MADV_(NORMAL|RANDOM|SEQUENTIAL|WILLNEED)",
    ),
    "dlfcn.h": ("windows_dlfcn.h", r"dl(open|sym|close|error)|RTLD_(LAZY|NOW|LOCAL|GLOBAL)"),
}
_WINDOWS_INCLUDES = {
    "unistd.h": "#include <io.h>\n#include <process.h>",
    "alloca.h": "#include <malloc.h>",
}
# For each function: what follows its name in a #define for Windows, the header that this needs, and
# whether it behaves the same.
_SUBSTITUTES = {
    "strcasecmp": (" _stricmp", "string.h", True),
    "strncasecmp": (" _strnicmp", "string.h", True),
    "strtok_r": (" strtok_s", "string.h", True),
    "popen": (" _popen", "stdio.h", True),
    "pclose": (" _pclose", "stdio.h", True),
    "fseeko": (" _fseeki64", "stdio.h", True),
    "ftello": (" _ftelli64", "stdio.h", True),
    "getc_unlocked": (" _getc_nolock", "stdio.h", True),
    "timegm": (" _mkgmtime", "time.h", True),
    "fsync": (" _commit", "io.h", True),
    "fdatasync": (" _commit", "io.h", True),
    "bswap_32": (" _byteswap_ulong", "stdlib.h", True),
    "bswap_64": (" _byteswap_uint64", "stdlib.h", True),
    "ftruncate": ("(fd, size) (_chsize_s(fd, size) ? -1 : 0)", "io.h", True),
    "localtime_r": ("(time, out) (localtime_s(out, time) ? NULL : (out))", "time.h", False),
    "gmtime_r": ("(time, out) (gmtime_s(out, time) ? NULL : (out))", "time.h", False),
    "setenv": ("(name, value, replace) _putenv_s(name, value)", "stdlib.h", False),
    "unsetenv": ('(name) _putenv_s(name, "")', "stdlib.h", False),
    "realpath": ("(path, out) _fullpath(out, path, _MAX_PATH)", "stdlib.h", False),
    "mkdir": ("(path, mode) _mkdir(path)", "direct.h", False),
    "drand48": ("() (rand() / (RAND_MAX + 1.0))", "stdlib.h", False),
    "srand48": ("(seed) srand((unsigned)(seed))", "stdlib.h", False),
    "srandom": (" srand", "stdlib.h", False),
    "random": ("() (((long)rand() << 16) ^ ((long)rand() << 1) ^ (rand() & 1))", "stdlib.h", False),
}
_STANDARD_CALLS = {
    "bzero": "memset({0}, 0, {1})",
    "bcopy": "memmove({1}, {0}, {2})",
    "bcmp": "memcmp({0}, {1}, {2})",
    "rindex": "strrchr({0}, {1})",
}

_HINTS = {
    "fork": "Start a new process with CreateProcess or _spawnv, or use threads.",
    "mmap": "Use CreateFileMapping and MapViewOfFile on Windows.",
    "shm_open": "Use CreateFileMapping with a name on Windows.",
    "dlopen": "Use LoadLibrary and GetProcAddress on Windows.",
    "posix_memalign": "Use _aligned_malloc on Windows, and free with _aligned_free.",
    "aligned_alloc": "Use _aligned_malloc on Windows, and free with _aligned_free.",
    "gettimeofday": "Use timespec_get, or std::chrono.",
    "clock_gettime": "Use timespec_get, or std::chrono.",
    "usleep": "Use Sleep on Windows, or std::this_thread::sleep_for.",
    "sysconf": "Use GetSystemInfo on Windows.",
}
# Projects often have unrelated functions with these names, so the arguments are counted.
_ARITY = {"random": 0, "fork": 0, "kill": 2, "pipe": 1, "poll": 3, "sleep": 1, "nice": 1}
_ARITY |= {"truncate": 2, "getline": 3, "backtrace": 2, "daemon": 2, "symlink": 2, "mkdir": 2}
# Each type with its standard replacement, if it has one.
_MINGW_TYPES = {"ssize_t": "ptrdiff_t", "mode_t": None, "pid_t": None, "useconds_t": None}
_UNIX_TYPES = {"uint": "unsigned", "u_int": "unsigned", "ulong": "uint64_t", "uid_t": None}
_UNIX_TYPES |= {"ushort": "uint16_t", "u_int8_t": "uint8_t", "u_int16_t": "uint16_t"}
_UNIX_TYPES |= {"u_int32_t": "uint32_t", "u_int64_t": "uint64_t", "gid_t": None, "caddr_t": None}
_UNIX_CONSTANTS: tuple[str, ...] = (
    "SIGPIPE",
    "SIGKILL",
    "SIGALRM",
    "SIGHUP",
    "SIGCHLD",
    "SIGUSR1",
    "SIGUSR2",
    "SIGBUS",
)
_UNIX_CONSTANTS += ("O_CLOEXEC", "O_NONBLOCK", "O_SYNC", "O_DIRECT", "S_ISLNK", "sigjmp_buf")
_MINGW_CONSTANTS = ("PATH_MAX", "S_ISDIR", "S_ISREG", "S_IRUSR", "S_IWUSR")
_WINSOCK = re.compile(r"(?i)winsock2?\.h|windows\.h")  # it defines `u_int`
_OTHER_NAMES = {"mkdir", "ftell", "fseek", "lseek", "off_t", *_MINGW_TYPES, *_UNIX_TYPES}


def missing_header(name: str, start: int = 0) -> Diagnostic | None:
    """Return the diagnostic for including a header, if it is known to be missing on Windows."""
    header = posix_header(name)
    if not header:
        return None
    message = (
        f"<{name}> is a POSIX header, which is not available {where_missing(header.in_mingw)}."
    )
    unless = (f"file:{name}",)
    return POSIX_HEADER.at(start, message, certain=True, msvc_only=header.in_mingw, unless=unless)


def _function_hint(name: str) -> str:
    if name in _STANDARD_CALLS:
        return f"Use {_STANDARD_CALLS[name].partition('(')[0]}()."
    if name in _SUBSTITUTES:
        return f"Under #ifdef _WIN32: #define {name}{_SUBSTITUTES[name][0]}"
    return _HINTS.get(name, POSIX_FUNCTION.hint)


def missing_function(name: str, start: int = 0) -> Diagnostic | None:
    """Return the diagnostic for calling a function, if it is known to be missing on Windows."""
    msvc_only = posix_functions().get(name, False)
    if name == "mkdir":
        message = "mkdir() has no mode argument on Windows."
    elif name in posix_functions():
        message = (
            f"{name}() is a POSIX function, which is not available {where_missing(msvc_only)}."
        )
    else:
        return None
    return POSIX_FUNCTION.at(
        start,
        message,
        certain=True,
        msvc_only=msvc_only,
        hint=_function_hint(name),
        unless=(f"has:{name}",),
    )


def _guard_include_fix(
    doc: CSource, include: Directive, name: str, header: PosixHeader
) -> Fix | None:
    """Guard an include, if the file uses nothing from it that Windows cannot be given."""
    if not header.names:
        return None
    declared = re.compile("|".join(map(translate, header.names)))
    used = {word for word in doc.words - doc.defines if declared.match(word)}
    shim, provided = _SHIMS.get(name, (None, "alloca"))  # <malloc.h> provides alloca
    if not all(re.fullmatch(provided, word) for word in used):
        return None
    if not used:
        shim = None
    macro = "_MSC_VER" if header.in_mingw else "_WIN32"
    replacement = f'#include "{shim}"' if shim else _WINDOWS_INCLUDES.get(name)
    opening = f"#ifdef {macro}\n{replacement}\n#else\n" if replacement else f"#ifndef {macro}\n"
    end = doc.line_end(include.end)
    closing = "#endif\n" if doc.data.endswith(b"\n", 0, end) else "\n#endif\n"
    edits = (Edit.insert(include.start, opening), Edit.insert(end, closing))
    # Other files may get the header through this one.
    return Fix(edits, safe=not shim and not doc.is_header, shim=shim)


@checks("c")
def posix_includes(doc: CSource) -> Iterator[Diagnostic]:
    """Report POSIX headers, unless the project has a header of the same name."""
    if doc.is_header:
        with_folder = "/".join(doc.path.split("/")[-2:])
        doc.facts.update((f"file:{doc.name}", f"file:{with_folder}"))
    for state in filter(is_compiled, doc.directive_states):
        directive = state.directive
        included = INCLUDED.match(directive.rest) if directive.keyword == "include" else None
        if not included:
            continue
        name = included[1]
        header = posix_header(name)
        diagnostic = missing_header(name, directive.start)
        # In quotes, a name such as "net/socket.h" is probably another library's.
        if header and diagnostic and (included[0].startswith("<") or header.names):
            yield diagnostic.with_fix(_guard_include_fix(doc, directive, name, header))


def _names_provided(doc: CSource) -> set[str]:
    """Return the POSIX names that the file provides itself, and record those that it shares."""
    names = posix_functions().keys() | _OTHER_NAMES
    provided = doc.defines & names
    if doc.is_header:
        doc.facts.update(f"has:{name}" for name in provided)
    for name, node in doc.tokens(names - provided):
        if pair := declaration_of(node):
            declaration, declared = pair
            provided.add(name)
            is_interface = declared.function or declaration.type == "type_definition"
            if declaration.type == "function_definition" or (doc.is_header and is_interface):
                doc.facts.add(f"has:{name}")
    return provided


def _function_fix(doc: CSource, call: Node, *, msvc_only: bool) -> Fix | None:
    """Rewrite a call in standard C, or define the function as a macro for Windows."""
    name = callee_name(call)
    start = call.start_byte
    if doc.is_fragment or doc.in_macro(start):
        return None
    passed = [text(node) for node in arguments(call)]
    template = _STANDARD_CALLS.get(name)
    if template and len(passed) == template.count("{"):
        edit = Edit(start, call.end_byte, template.format(*passed))
        return safe(*doc.add_include("string.h", start), edit)
    if name not in _SUBSTITUTES:
        return None
    definition, header, is_equivalent = _SUBSTITUTES[name]
    macro = "_MSC_VER" if msvc_only else "_WIN32"
    lines = f"#ifdef {macro}\n#include <{header}>\n#define {name}{definition}\n#endif"
    return Fix((doc.insert_after_includes(lines, start),), safe=is_equivalent and not doc.is_header)


def _is_posix_call(doc: CSource, name: str, call: Node) -> bool:
    """Tell a POSIX function from another of the same name, such as std::getline."""
    if name in _ARITY and len(arguments(call)) != _ARITY[name]:
        return False
    if doc.is_cxx and name == "getline" and "&" not in text(call):
        return False
    return name == "aligned_alloc" or not text(call).startswith("std::")


def _is_macro_argument(doc: CSource, node: Node) -> bool:
    """Return whether a name is passed to a macro, which may paste it into another name."""
    before = doc.code[max(0, node.start_byte - 80) : node.start_byte]
    call = re.search(rb"(\w+)\s*\([^()]*$", before)
    return bool(call and call[1].decode() in doc.project.function_macros)


def _is_used_as_type(node: Node) -> bool:
    """Return whether a name is certainly a type. Alone in a macro's arguments, it may not be."""
    outer = node.parent
    declares = field_of(outer, "type") == node and bool(field_of(outer, "declarator"))
    return declares or kind(outer) == "type_descriptor"


def _type_fix(doc: CSource, uses: Sequence[Node], standard: str) -> Fix:
    edits: list[Edit] = []
    if standard.endswith("_t"):
        header = "stddef.h" if standard == "ptrdiff_t" else "stdint.h"
        edits += doc.add_include(header, uses[0].start_byte)
    # `(uint)x` may have been parsed as an expression.
    casts = (
        n for n in uses if n.type == "identifier" and kind(n.parent) == "parenthesized_expression"
    )
    for node in (*filter(_is_used_as_type, uses), *casts):
        if not _is_macro_argument(doc, node):
            edits.append(Edit(*node.byte_range, standard))
    return safe(*edits)


def _missing_type(doc: CSource, name: str) -> Diagnostic | None:
    uses = [node for node in doc.uses(name) if "qualified" not in kind(node.parent)]
    first = next(filter(_is_used_as_type, uses), None)
    is_from_python = name == "pid_t" and "Python.h" in doc.includes
    if not first or name in doc.project.typedefs or is_from_python:
        return None
    standard = (_MINGW_TYPES | _UNIX_TYPES)[name]
    msvc_only = name in _MINGW_TYPES
    count = f", and is used {len(uses)} times here" if len(uses) > 1 else ""
    # A library's header may define it, as pybind11's does.
    uses_library = any("/" in header and not posix_header(header) for header in doc.includes)
    uses_library |= doc.project.has_header(doc.path, _WINSOCK)
    return POSIX_TYPE.at(
        first.start_byte,
        f"`{name}` is not available {where_missing(msvc_only)}{count}.",
        certain=not uses_library and not doc.is_header,
        msvc_only=msvc_only,
        fix=_type_fix(doc, uses, standard) if standard and not doc.is_fragment else None,
        hint=f"Use {standard}." if standard else "Define it as int on Windows.",
        unless=(f"has:{name}",),
    )


@checks("c")
def posix_functions_and_types(doc: CSource) -> Iterator[Diagnostic]:
    """Report each call of a POSIX function, and the first use of each POSIX type."""
    provided = _names_provided(doc)
    for name, call in doc.calls({*posix_functions(), "mkdir"} - provided):
        diagnostic = missing_function(name, call.start_byte)
        if diagnostic and _is_posix_call(doc, name, call):
            yield diagnostic.with_fix(_function_fix(doc, call, msvc_only=diagnostic.msvc_only))
    for name in sorted(doc.words.intersection(_MINGW_TYPES | _UNIX_TYPES) - provided):
        if diagnostic := _missing_type(doc, name):
            yield diagnostic


@checks("c")
def posix_constants(doc: CSource) -> Iterator[Diagnostic]:
    """Report the first use of each POSIX constant."""
    constants = {*_UNIX_CONSTANTS, *_MINGW_CONSTANTS}
    if doc.is_header:
        doc.facts.update(f"has:{name}" for name in doc.defines & constants)
    for name in sorted((doc.words & constants) - doc.defines):
        if first := next(doc.uses(name), None):
            msvc_only = name in _MINGW_CONSTANTS
            yield POSIX_TYPE.at(
                first.start_byte,
                f"`{name}` is not available {where_missing(msvc_only)}.",
                certain=not doc.is_header,
                msvc_only=msvc_only,
                hint="Guard its use with #ifdef, or define it for Windows.",
                unless=(f"has:{name}",),
            )


def _cython_candidates(doc: PythonSource) -> Iterator[Diagnostic | None]:
    for call in doc.calls("__extern__"):
        name = (string_value(call.args[0]) or "").strip("<>") if call.args else ""
        yield missing_header(name, doc.start(call))
    for function in filter(doc.is_extern, doc.nodes(ast.FunctionDef)):
        if "(*" not in doc.line_at(doc.start(function)).partition(function.name)[0]:  # a field
            yield missing_function(function.name, doc.start(function))
    for statement in doc.nodes(ast.ImportFrom):
        if re.match(r"(libc|posix)\.(std|string)", statement.module or ""):
            for alias in statement.names:
                yield missing_function(alias.name, doc.start(statement))
    for module in set(doc.imports.values()):
        if cimported := re.match(
            r"posix\.(mman|dlfcn|unistd|resource|ioctl|wait|uio|time)\b", module
        ):
            name = f"{cimported[1]}.h"
            start = max(doc.data.find(cimported[0].encode()), 0)
            yield missing_header(name if posix_header(name) else f"sys/{name}", start)


@checks("cython")
def posix_in_cython(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report POSIX headers and functions in `cdef extern` blocks and in cimports."""
    # A .pxd only offers its declarations, which do no harm until code uses them.
    is_offer = doc.name.endswith(".pxd")
    return (each.as_note(is_offer) for each in _cython_candidates(doc) if each)
