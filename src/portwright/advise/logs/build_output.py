"""Find why a build failed inside an installer, and say how to supply what it lacks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from portwright.ecosystem.catalogue import Need, look_up, plain_name
from portwright.ecosystem.known_errors import UNNAMED, explain_known_error, line_of
from portwright.ecosystem.needs import guessed_needs, stated_needs
from portwright.ecosystem.removals import find_removal, removed_name
from portwright.ecosystem.system_packages import Manager, install_for_build
from portwright.ecosystem.well_known import project_of_import
from portwright.model.findings import Finding
from portwright.model.platform import Platform

_SIGNS_OF_A_BUILD = re.compile(
    r"subprocess-exited-with-error|metadata-generation-failed|Command errored out"
    r"|setup\.py egg_info|legacy-install-failure|\[end of output\]|lines of output\]"
    r"|linker command failed|meson\.build:\d+|The Meson build system"
    r"|easy_install-|Setup script exited|clang: error: |unable to execute '"
    r"|pip-(install|req-build|wheel)-|builds-v\d"
    r"|Failed (building wheel|to (download and )?build)|Could not build wheels|Running setup\.py"
    r"|did not run successfully|[Bb]uild backend (returned|failed)|Backend subprocess exited"
    r"|BackendUnavailable|ChefBuildError"
    r"|error: command '|Microsoft Visual C\+\+ [\d.]+ .*required|CMake Error"
    r"|fatal error( C\d+)?: |running build_(ext|rust)|pip-build-env-|can't find Rust compiler"
)
_NO_RUST = (
    r"can't find Rust compiler|Cargo, the Rust package manager, is not installed|rustc, the rust "
    r"compiler, is not installed|No such file or directory: 'cargo'|Do you have cargo in your PATH"
)
_COMPILER = r"(?:[\w/.-]*[/-])?(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+)"
_NO_COMPILER = (
    r"Microsoft Visual C\+\+ [\d.]+ (or greater )?is required|Unable to find vcvarsall"
    r"|CMAKE_C(XX)?_COMPILER not set|No CMAKE_C(XX)?_COMPILER could be found"
    r"|Could not find (the )?compiler (set|specified) in (the )?environment variable C"
    r"|Unknown compiler\(s\): \[\['(icl|cl|cc|c\+\+)'|Could not (parse|find) .*vswhere"
    r"|You must use Visual Studio to build|'nmake' '-\?'"
    r"|could not find any instance of Visual Studio|linker `(cc|link\.exe)` not found"
    rf"|command '({_COMPILER}|cl\.exe)' failed: (No such file|None)|unable to execute '{_COMPILER}'"
    rf"|No such file or directory: '{_COMPILER}'|no acceptable C compiler|cannot execute 'cc1plus'"
    r"|error trying to exec 'cc1plus'|xcrun: error: invalid active developer path"
    r"|No developer tools were found|Unsupported compiler -- at least C\+\+11"
)
_NO_CMAKE = r"CMake (must be installed|is not installed)|No such file or directory: 'cmake'"
_COMPILE_ERROR = re.compile(r"(?m)^.*\S(?::\d+(?::\d+)?:|\(\d+(?:,\d+)?\) ?:) (?:fatal )?error\b.*")
_TOOL_ERROR = re.compile(
    r"CMake Error.*(?:\n(?!\s*(?:--|Call Stack)).*){0,8}|meson\.build:\d+:\d+: ERROR: .+"
    r"|configure: error: .+|failed to run custom build command for .*"
)
_EXCEPTION = re.compile(r"(?m)^[^\S\n]*((?:\w+\.)*\w*(?:Error|Exception|NotFound)|[Ee]rror): (.+)")
# What installers and backends say of any failure.
_GENERIC = re.compile(
    r"subprocess-exited|metadata-generation|legacy-install|failed-wheel-build|[Cc]ommand ['`\"\[]"
    r"|Failed (building|to build)|Could not build|See above|^\s*\S*Called?ProcessError"
)
_LIBC_HEADERS = ("assert.h", "limits.h", "math.h", "stdint.h", "stdlib.h", "stdio.h", "string.h")
_C_API = re.compile(r"\b(_?Py[A-Z_]\w+|longintrepr\.h|_frame|_err_stackitem|ob_digit|tp_print)\b")
_MAX_QUOTED = 300


@dataclass(frozen=True)
class _FailedBuild:
    """The output of one project's build, and what is known of its machine."""

    project: str
    text: str
    platform: Platform | None
    managers: Sequence[Manager]

    @property
    def system(self) -> str | None:
        return self.platform.system if self.platform else None

    def error(self, code: str, message: str, hint: str, excerpt: str | None) -> Finding:
        return Finding(code, "error", message, hint, excerpt=excerpt and excerpt[:_MAX_QUOTED])


def shows_build(text: str) -> bool:
    """Return whether a log has the output of a build that failed."""
    return bool(_SIGNS_OF_A_BUILD.search(text) and re.search(r"(?i)error|fail", text))


def _compiler_hint(build: _FailedBuild) -> str:
    if build.system == "Windows":
        tools = 'Visual Studio\'s Build Tools, with "Desktop development with C++"'
        if build.project == UNNAMED or re.search(r"(?i)cmake|meson|cargo|torch|nvcc", build.text):
            return f"Install {tools}, or use a release or a Python that has a wheel."
        return (
            f"Run `portwright install {build.project}`, which brings its own compiler. Or install "
            f"{tools}."
        )
    if build.system == "macOS" or "xcrun" in build.text:
        return "Run `xcode-select --install`."
    return f"Run {install_for_build(Need('program', 'c-compiler'), build.managers)}."


def _missing_toolchain(build: _FailedBuild) -> Finding | None:
    start = f"The build of {build.project} from source found no"
    if rust := re.search(_NO_RUST, build.text):
        hint = "Install Rust with rustup, from rustup.rs, or use a release that has a wheel."
        return build.error("missing-program", f"{start} Rust compiler.", hint, line_of(rust))
    if compiler := re.search(_NO_COMPILER, build.text):
        message = f"{start} C or C++ compiler."
        return build.error("missing-program", message, _compiler_hint(build), line_of(compiler))
    if cmake := re.search(_NO_CMAKE, build.text):
        return _lacking(build, Need("program", "cmake"), line_of(cmake))
    return None


def _lacking(build: _FailedBuild, need: Need, excerpt: str) -> Finding:
    """Report a header, library or program that was not found, with the package that has it."""
    entry = look_up(need)
    lacks = "seems to need" if need.is_guess else "did not find"
    message = f"The build of {build.project} {lacks} {need}."
    if need.name in ("Python.h", "pyconfig.h") or re.fullmatch(r"Python\d?(Libs)?", need.name):
        message += " It comes with Python's development files, which this Python lacks."
        need = Need("header", "python-headers")
        advice = (
            "An embedded Python has none. `portwright install --python PYTHON` builds with a "
            "full one."
        )
    elif need.name in _LIBC_HEADERS:
        message += " It comes with the C library's development files."
        need = Need("header", "c-compiler")
        advice = _compiler_hint(build)
    else:
        if entry and plain_name(entry.name) not in plain_name(need.name):
            message += f" It comes with {entry.name}."
        advice = "Install the development package that has it, or use a release that has a wheel."
    commands = install_for_build(need, build.managers)
    hint = f"Run {commands}." if commands else advice
    if commands and not build.system:
        hint += " On Windows, use a release or a Python that has a wheel."
    if build.system == "Windows" and entry and not entry.is_tool:
        hint = (
            f"Use a release or a Python that has a wheel. Or run {commands}, or build the wheel "
            "with `portwright build` on Linux, which fetches the library."
        )
    if commands and "brew" in commands and entry and not entry.is_tool:
        hint += (
            " Homebrew's folders may not be searched, so also give the compiler the package's "
            "`brew --prefix`: CPPFLAGS=-IPREFIX/include LDFLAGS=-LPREFIX/lib, and its bin on PATH."
        )
    code = "missing-program" if need.kind == "program" else "missing-library"
    return build.error(code, message, hint, excerpt)


def _windows_header(build: _FailedBuild, need: Need, excerpt: str) -> Finding | None:
    if build.system != "Windows":
        return None
    if need.name in ("io.h", "basetsd.h", "corecrt.h", "stdio.h", "windows.h", "crtdbg.h"):
        message = f"The compiler did not find {need.name}, so the Windows SDK is not installed."
        return build.error("missing-library", message, _compiler_hint(build), excerpt)
    if re.fullmatch(
        r"(unistd|pthread|dlfcn|termios|strings|netdb)\.h|(sys|arpa|netinet)/.*", need.name
    ):
        message = (
            f"The source of {build.project} includes {need.name}, which Windows lacks: it is "
            "written for Unix."
        )
        return build.error("compile-error", message, "Use Linux, in WSL.", excerpt)
    return None


def _compile_error(build: _FailedBuild) -> Finding | None:
    errors = [match[0].strip() for match in _COMPILE_ERROR.finditer(build.text)]
    errors += re.findall(r"(?m)^.*(?:cannot find -l|library not found for|LNK1\d+).*", build.text)
    if not errors:
        return None
    # Earlier errors may be a probe's, but after a missing header the compiler goes no further.
    needs = stated_needs(errors[-1])
    c_api = next(
        (each for each in errors if _C_API.search(each.partition("did you mean")[0])), None
    )
    if needs and not _C_API.search(needs[0].name):
        excerpt = errors[-1].strip()
        return _windows_header(build, needs[0], excerpt) or _lacking(build, needs[0], excerpt)
    if c_api and "PyArray" not in c_api:
        message = (
            f"This release of {build.project} does not compile against this Python's C API. "
            "Most likely it is older than this Python."
        )
        hint = "Use a newer release, or an older Python."
        return build.error("python-too-new", message, hint, c_api)
    message = f"Compiling {build.project} failed. The first error is below; its cause is not known."
    hint = "Use a release or a Python that has a wheel, or report it to the project."
    return build.error("compile-error", message, hint, errors[0])


def _missing_module(build: _FailedBuild, exception: str) -> Finding | None:
    absent = re.search(r"No module named '?([\w.]+)", exception)
    name = absent[1] if absent else removed_name(exception)
    removal = find_removal(name) if name else None
    start = f"The build of {build.project} uses {name}"
    if removal and removal.is_from_python:
        hint = f"Use a newer release, or a Python before {removal.version}."
        if name in ("distutils", "pkgutil.ImpImporter") and "pip-build-env" not in build.text:
            hint += (
                " If the traceback is in the environment's own pip or setuptools, upgrade those."
            )
        return build.error("python-too-new", f"{start}, and {removal}.", hint, exception)
    again = "and then install it again with --no-build-isolation"
    if removal:
        hint = f'Use a newer release. Or run `pip install "{removal.older}" wheel`, {again}.'
        return build.error("build-failed", f"{start}, and {removal}.", hint, exception)
    if not absent:
        return None
    top = absent[1].partition(".")[0]
    if top in ("fcntl", "pwd", "grp", "termios", "resource"):
        message = f"{start}, which exists only on Unix."
        return build.error("build-failed", message, "Use Linux, in WSL.", exception)
    if top == "setuptools" and "." not in absent[1]:
        message = (
            f"The build of {build.project} runs without isolation, in an environment that has no "
            "setuptools."
        )
        return build.error(
            "missing-module", message, "Install setuptools and wheel there first.", exception
        )
    if "." in absent[1]:
        return None
    message = (
        f"{start}, which it does not declare. The installer builds in an isolated environment, "
        "which lacks it even if yours has it."
    )
    if not re.search(
        r"pip-build-env|Getting requirements|builds-v\d|build backend|PEP 517", build.text
    ):
        message = f"{start}, which was not there when it ran."
    hint = f"Run `pip install {project_of_import(top) or top} setuptools wheel` first, {again}."
    return build.error("missing-module", message, hint, exception)


def _own_message(build: _FailedBuild, said: str) -> Finding | None:
    """Look for a library in what a configuration step or the project's own script says."""
    excerpt = " ".join(said.split())
    if needs := stated_needs(said) or stated_needs(excerpt):
        # pkg-config is named along with what it did not find.
        return _lacking(build, next((n for n in needs if look_up(n)), needs[0]), excerpt)
    if guess := next(filter(look_up, guessed_needs(excerpt)), None):
        return _lacking(build, guess, excerpt)
    return None


def _last_words(text: str) -> str:
    """Return what a script or uv said last, if it raised no exception with a message."""
    if uv := re.search(r"╰─▶ (?!Call to|The build backend)(.+(?:\n {6}.+)*)", text):
        return uv[1]
    own = re.search(
        r"(?:\w+(?:Error|Exception): ?|Complete output \(\d+ lines\):)\n((?:.*\n?){1,6})", text
    )
    return own[1] if own and "Traceback" not in own[1] else ""


def _explain(build: _FailedBuild) -> Finding:
    known = explain_known_error(build.text, "build", project=build.project)
    if finding := known or _missing_toolchain(build):
        return finding
    exceptions = [
        m[0].strip() for m in _EXCEPTION.finditer(build.text) if not _GENERIC.search(m[0])
    ]
    last = exceptions[-1] if exceptions else ""
    if finding := _missing_module(build, last) or _compile_error(build):
        return finding
    tool = _TOOL_ERROR.search(build.text)
    said = tool[0] if tool else last or _last_words(build.text)
    if finding := _own_message(build, said):
        return finding
    ending = build.text.rpartition("[end of output]")[0] or build.text
    if not tool and (needs := stated_needs("\n".join(map(str.strip, ending.splitlines())))):
        need = next((each for each in reversed(needs) if look_up(each)), needs[-1])
        return _lacking(build, Need(need.kind, need.name, is_guess=True), last)
    if said:
        message = f"The build of {build.project} stopped with the message below."
        hint = (
            "Portwright knows no more than it says. A release or a Python with a wheel avoids "
            "the build."
        )
        return build.error("build-failed", message, hint, " ".join(said.split()))
    message = f"The log shows that the build of {build.project} failed, but not why."
    hint = "Paste all of the output. `pip install -v` prints more of it."
    return build.error("build-failed", message, hint, None)


def _sections(text: str, project: str | None) -> Iterator[tuple[str, str]]:
    """Split a log into the output of each build that failed, with its project's name."""
    *finished, rest = re.split(r"Failed building wheel for ([\w.-]+)", text)
    yield from zip(finished[1::2], finished[::2], strict=True)
    if not finished:
        yield project or UNNAMED, rest


def explain_builds(
    text: str, platform: Platform | None, managers: Sequence[Manager], project: str | None
) -> list[Finding]:
    """Explain each failed build in a log. `project` is whose it is, if the text doesn't say."""
    sections: dict[str, str] = {}
    for name, section in _sections(text, project):
        sections[name] = sections.get(name, "") + section
    if len(sections) == 1:  # an old pip goes on to try `setup.py install`, which may say more
        sections = dict.fromkeys(sections, text)
    return [_explain(_FailedBuild(name, own, platform, managers)) for name, own in sections.items()]
