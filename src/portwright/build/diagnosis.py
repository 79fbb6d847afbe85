"""Finding the cause of a failed build among everything that it printed."""

from __future__ import annotations

import mmap
import os
import re
import shutil
from pathlib import Path

from portwright.build.working_copy import WorkingCopy
from portwright.host.os_errors import disk_full
from portwright.host.process import last_lines
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Finding
from portwright.runners.base import CompletedRun
from portwright.toolchain.wrappers.compile_log import CompileFailure, CompileLog

# An error of clang or lld: its file and line if it has them, its message, and the lines quoted
# beneath it.
_ERROR = re.compile(
    r"^(?:(.+?):(\d+):\d+|\S+): (?:fatal )?error: (.*)((?:\n(?: *\d* \||>>>).*)*)", re.M
)
_UNDEFINED = re.compile(
    r"(?:undefined symbol: (?:__declspec\(dllimport\) )?|undeclared (?:\w+ )+'|function ')([^'\n]+)"
)
# The last thing that a build tool says is rarely the cause; these lines usually are.
_TOOL_ERROR = re.compile(
    r"^(CMake Error.*(?:\n+  .+){0,4}|\S*meson\.build:\d+:\d+: ERROR: .+)", re.M
)
_TRACEBACK_END = re.compile(r'^  File ".*\n(?:    .*\n)*([\w.]+(?:: .*)?)$', re.M)
_NOT_FOUND = re.compile(
    r'Could NOT find (\w+)|package configuration file provided by\s+"(\w+)"'
    r"""|[Dd]ependency ["'](.+?)["'] not found"""
)
_RUST_ERROR = re.compile(
    r"^error(?:\[\w+\])?: (?!could not compile)(.+)(?:\n +--> (.+?):(\d+):\d+)?", re.M
)
_CARGO_FAILED = re.compile(r"^error: (could not compile|failed to run custom build) ", re.M)
_VISUAL_STUDIO_HEADER = re.compile(r"(atl|afx|ppl|concrt|concurrent_|winrt/).*\.h")
_PATCH_HINT = "Fix the source, or list a patch in the `patches` setting."
_LIBRARY_HINT = (
    "Name the conda-forge package that has it in the `libraries` setting, or with --library NAME."
)
_DOWNLOAD_HINT = "The build downloads something by itself. Check the network."
_FAILED_DOWNLOAD = re.compile(r"Failed to clone repository|Each download failed|Unable to download")
_BACKEND_HINTS = {
    r"(?i)\b(rust compiler|cargo)\b": "The log has Cargo's output.",
    r"ModuleNotFoundError": "If Windows has such a package, name it in `build-requires`.",
    r"\[WinError 2\]": "The build starts a program, or opens a file, that is not there. For a "
    "program, name its conda-forge package in the `build-tools` setting.",
    r"URLError|ConnectionError": _DOWNLOAD_HINT,
}


def _has_msvc_cxx_names(library: Path, name: str) -> bool:
    """Return whether a library defines a function of this name, as MSVC would mangle it."""
    if library.suffix.lower() != ".lib" or not library.stat().st_size:
        return False
    word = re.sub(r"<.*>", "", name.partition("(")[0]).rpartition("::")[2].split()[-1:]
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        # ?name@, or ??0name@ and the like for constructors, destructors and templates.
        pattern = rb"\?(\?[0-9$])?" + re.escape("".join(word).lstrip("~").encode()) + b"@"
        return bool(re.search(pattern, data))


def _header_cause(header: str) -> tuple[str, str, str]:
    """Return the code, message and hint for a header that was not found."""
    if _VISUAL_STUDIO_HEADER.fullmatch(header.lower()):
        return (
            "needs-msvc",
            f"<{header}> comes only with Visual Studio.",
            "Turn this part of the project off, or build it on Windows with Visual Studio.",
        )
    return "missing-library", f"The header {header} was not found.", _LIBRARY_HINT


def _cause(error: str, failure: CompileFailure) -> tuple[str, str, str]:
    """Return the code, message and hint for one error message of the compiler or linker."""
    if header := re.match(r"'(.+)' file not found", error):
        return _header_cause(header[1])
    if library := re.match(r"unable to find library -l(.+)|could not open '(.+?)'", error):
        return (
            "missing-library",
            f"The library {library[1] or library[2]} was not found.",
            _LIBRARY_HINT,
        )
    if "undefined symbol" not in error:
        return "compile-error", f"Compilation failed: {error}.", _PATCH_HINT
    symbol = _UNDEFINED.search(error)
    name = symbol[1] if symbol else ""
    is_cxx = "(" in name or "::" in name
    msvc = [path.name for path in failure.libraries if is_cxx and _has_msvc_cxx_names(path, name)]
    if msvc or re.search(r"__cdecl|^\?|__CxxFrameHandler|type_info::`vftable", name):
        return (
            "needs-msvc-abi",
            f"{msvc[0] if msvc else 'A library'} has a C++ interface in MSVC's ABI ({name}), "
            "which Portwright's MinGW-ABI compiler can't link to.",
            "Use the library's C interface, compile it from source in this build, or build on "
            "Windows with Visual Studio.",
        )
    return (
        "link-error",
        f"Linking failed: undefined symbol {name}.",
        "A source file or a library is missing from this target's build. Add it to the project, or "
        "name its conda-forge package in the `libraries` setting.",
    )


def explain_compile_failure(source: WorkingCopy, failure: CompileFailure) -> Finding:
    """Explain the first error of a compile or link, with its source line."""
    error = _ERROR.search(failure.errors)
    if not error:
        hint = "If the machine ran out of memory, set CMAKE_BUILD_PARALLEL_LEVEL=1."
        excerpt = source.shorten_paths(last_lines(failure.errors))
        return Finding(
            "compile-error", "error", "The compiler crashed or was killed.", hint, excerpt=excerpt
        )
    code, message, hint = _cause(error[3] or "#error", failure)
    path = error[1] and source.shorten_paths(os.path.normpath(failure.cwd / error[1]))
    line = int(error[2]) if error[2] else None
    excerpt = source.shorten_paths("\n".join(text[:300] for text in error[0].splitlines()[:6]))
    return Finding(code, "error", source.shorten_paths(message), hint, path, line, excerpt)


def explain_configuration(output: str) -> Finding | None:
    """Explain the first error of CMake or Meson, if there is one."""
    if not (tool := _TOOL_ERROR.search(output)):
        return None
    excerpt = last_lines(tool[0])
    if missing := _NOT_FOUND.search(tool[0]):
        message = f"The library {next(filter(None, missing.groups()))} was not found."
        return Finding("missing-library", "error", message, _LIBRARY_HINT, excerpt=excerpt)
    message = "The project could not be configured for the target."
    hint = _DOWNLOAD_HINT if _FAILED_DOWNLOAD.search(tool[0]) else _PATCH_HINT
    return Finding("build-failed", "error", message, hint, excerpt=excerpt)


def _explain_backend(result: CompletedRun, output: str) -> Finding:
    message = f"The build backend failed with {describe_exit(result.code)}."
    excerpt = last_lines(output, 6)
    if raised := _TRACEBACK_END.findall(output):
        exception = raised[-1][:300]
        message = f"The build stopped with {exception.rstrip('.')}."
        if exception[:100] not in excerpt:  # the backend printed more after it
            excerpt = f"{exception}\n{excerpt}"
    end = last_lines(output)
    hint = next(
        (hint for sign, hint in _BACKEND_HINTS.items() if re.search(sign, end)), _PATCH_HINT
    )
    # setuptools runs setup.py as a string.
    lines = re.findall(r'File "<string>", line (\d+)', output.rpartition("Traceback")[2])
    path = "setup.py" if lines else None
    line = int(lines[-1]) if lines else None
    return Finding("build-failed", "error", message, hint, path, line, excerpt)


def _fatal_failure(compile_log: CompileLog, output: str) -> CompileFailure | None:
    """Find the failed compiler call that stopped the build, as opposed to those it survived."""
    if "ninja: build stopped" in output and compile_log.real_failures:
        after_first_failed = output.partition("FAILED: ")[2]
        for failure in compile_log.real_failures:
            error = _ERROR.search(failure.errors)
            if error and error[3] in after_first_failed:
                return failure
        return compile_log.real_failures[0]
    # setuptools and subprocess end with the command that failed.
    blame = re.search(
        r"(?i)\b((cl|link)\.exe|cc|c\+\+)'.*(failed|non-zero).*", last_lines(output, 3, 10**5)
    )
    if blame and compile_log.failures:
        for failure in reversed(compile_log.failures):
            if any(source.name in blame[0] for source in failure.sources):
                return failure
        return compile_log.failures[-1]
    return compile_log.last_failure


def _explain_nvcc(output: str) -> Finding | None:
    # A project may start nvcc with no file, just to see whether it is there.
    if rejected := re.search(r"nvcc: error: (?!no input)(.+)", output):
        hint = "Turn off the part of the project that asks for it, or patch the option out."
        return Finding("nvcc-option", "error", f"{rejected[1].rstrip('.')}.", hint)
    if extern := re.search(r"ptxas.*Unresolved extern \w+ '([^']+)'.*", output):
        message = f"-rdc=true is not supported, and device code uses {extern[1]} of another file."
        hint = "Define it in a header, or include its file in the one that uses it."
        return Finding("nvcc-option", "error", message, hint, excerpt=extern[0][:300])
    if unknown := re.search(
        r"(?i).*(unsupported cuda gpu arch|not defined for option 'gpu).*", output
    ):
        message = "The project names a GPU architecture that this toolkit doesn't have."
        hint = "Name the architectures with --cuda-arch, which overrides the project's own."
        return Finding("gpu-unsupported", "error", message, hint, excerpt=unknown[0][:300])
    return None


def _explain_cargo(output: str) -> Finding | None:
    error = _RUST_ERROR.search(output)
    if not error:
        return None
    message, path, line = error.groups()
    first_paragraph = output[error.start() :][:1500].split("\n\n")[0]
    return Finding(
        "compile-error" if path else "build-failed",
        "error",
        f"Cargo failed: {message[:300].rstrip('.')}.",
        "The log has the rest. For Windows, `portwright check` lists what only Unix has.",
        path,
        int(line) if line else None,
        last_lines(first_paragraph, 8),
    )


def explain_failure(
    source: WorkingCopy,
    compile_log: CompileLog,
    result: CompletedRun,
    output: str,
    *,
    is_cargo: bool = False,
) -> Finding:
    """Find the deepest cause of a failed step, from its output and the compiler's calls."""
    if "No space left on device" in output or shutil.disk_usage(source.tree).free < 2**20:
        raise disk_full(source.tree)
    if result.wine_gap:
        return result.wine_gap
    if nvcc := _explain_nvcc(output):
        return nvcc
    if failure := _fatal_failure(compile_log, output):
        return explain_compile_failure(source, failure)
    if configuration := explain_configuration(output):
        return configuration
    # A backend's own messages also start with "error:".
    if (is_cargo or _CARGO_FAILED.search(output)) and (cargo := _explain_cargo(output)):
        return cargo
    return _explain_backend(result, output)
