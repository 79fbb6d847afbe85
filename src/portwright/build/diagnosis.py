"""Finding the cause of a failed build among everything that it printed."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace

from portwright.build.cargo_errors import CARGO_FAILED, explain_cargo
from portwright.build.compile_errors import (
    LIBRARY_HINT,
    PATCH_HINT,
    errors_of,
    explain_compile_failure,
)
from portwright.build.instrumentation import explain_missing_runtime
from portwright.build.working_copy import WorkingCopy
from portwright.ecosystem.catalogue import Need, look_up
from portwright.ecosystem.needs import (
    downloaded_library,
    folder_variables,
    guessed_needs,
    stated_needs,
)
from portwright.ecosystem.removals import find_removal
from portwright.host.hook_commands import Hook
from portwright.host.os_errors import disk_full
from portwright.host.process import last_lines
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Finding
from portwright.runners.base import CompletedRun
from portwright.toolchain.wrappers.compile_log import CompileFailure, CompileLog

# The last thing that a build tool says is rarely the cause; these lines usually are.
_TOOL_ERROR = re.compile(
    r"^(CMake Error.*(?:\n+  .+){0,6}|\S*meson\.build:\d+:\d+: ERROR: .+|configure: error: .+)",
    re.M,
)
_TRACEBACK_END = re.compile(r'^  File ".*\n(?:    .*\n)*([\w.]+(?:: ?.*)?)$', re.M)
_FAILED_DOWNLOAD = re.compile(
    r"Failed to clone repository|Each download failed|Unable to download|could not get \S+ is the"
    r"|(URL|HTTP|Connection|MaxRetry)Error[:(]|Could not resolve host|getaddrinfo failed"
    r"|unable to access '|[Dd]ownload(ing)? .*failed"
)
_URL = re.compile(r"(?:https?|ftp)://[^\s'\"<>)]+[^\s'\"<>).,;:]")
_DOWNLOAD_HINT = (
    "The build downloads this by itself. Check the network and proxy, or give it a copy in the "
    "way that the project offers, such as a variable."
)
_TOOL_HINT = "If conda-forge has it for Linux, name its package with --build-tool NAME."
_READ_IT = "The project's own message is above, and the log has all its output."
# Lines that every build prints, and the frames of a traceback.
_NOISE = re.compile(
    r"\s*(copying|creating|running|adding|writing|reading|removing|installing|portwright:) "
    r"|\s*(!!|\*{5,}|\^+~*|~+\^*|Traceback .*|File \".*)?\s*$"
)


@dataclass(frozen=True)
class Diagnosis:
    """The cause of a failure, and what the build may have lacked."""

    finding: Finding
    needs: Sequence[Need] = ()
    variables: Sequence[str] = ()
    """The variables for a library's folder that its error message asks for."""


class DiagnosedError(Exception):
    """Something that comes before a project's own build has failed."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis


def _meaningful_lines(output: str, count: int) -> str:
    without_frames = re.sub(r'(?m)^  File ".*\n(?:    .*\n)*', "", output[-20_000:])
    lines = (line for line in without_frames.splitlines() if not _NOISE.match(line))
    return last_lines("\n".join(lines), count)


def _missing(need: Need, excerpt: str) -> Finding:
    entry = look_up(need)
    is_program = re.search(r"missing:\s+\w+_EXECUTABLE\)", excerpt) or (entry and entry.is_tool)
    if need.kind == "program" or is_program:
        message = f"The program {need.name} was not found."
        return Finding("build-failed", "error", message, _TOOL_HINT, excerpt=excerpt)
    message = f"The {'header' if need.kind == 'header' else 'library'} {need.name} was not found."
    hint = LIBRARY_HINT
    if re.search(r"Found\s+unsuitable\s+version", excerpt):
        message = f"The version of {need.name} that was found is not one that the project accepts."
        hint = "Name a version that fits in `libraries`, or build one as a source library."
    elif need.kind in ("cmake", "pkg-config") and not entry:
        message = f"The package {need.name}, or a part of it, was not found."
        hint = (
            "If it comes with a Python package, name that in `build-requires`. If it is a C "
            "library, use --library NAME, `source-libraries` or --library-prefix DIR."
        )
    return Finding("missing-library", "error", message, hint, excerpt=excerpt)


def _failed_download(error: str, output: str, excerpt: str) -> Diagnosis | None:
    if not _FAILED_DOWNLOAD.search(error):
        return None
    urls = _URL.findall(error) or re.findall(r"portwright: downloading (\S+)", output)
    if not urls:
        urls = _URL.findall("\n".join(re.findall(r"(?im)^.*(?:download|clon|fetch).*", output)))
    message = f"The build tried to download {urls[-1] if urls else 'a file'}, and that failed."
    finding = Finding("build-failed", "error", message, _DOWNLOAD_HINT, excerpt=excerpt)
    return Diagnosis(finding, list(map(downloaded_library, urls[-1:])))


def explain_configuration(output: str) -> Diagnosis | None:
    """Explain the first error of CMake, Meson or configure, if there is one."""
    if not (tool := _TOOL_ERROR.search(output)):
        return None
    error = tool[0]
    excerpt = last_lines(error)
    if needs := stated_needs(error):
        return Diagnosis(_missing(needs[0], excerpt), needs, folder_variables(error))
    if download := _failed_download(error, output, excerpt):
        return download
    said = re.sub(
        r"^(CMake Error( (at|in) .*)?:|.*?(ERROR|error):( Problem encountered:)?)", "", error
    )
    reason = " ".join(said.split("\n\n")[0].split())[:300].rstrip(".:")
    message = f"The project could not be configured for the target: {reason}."
    finding = Finding("build-failed", "error", message, _READ_IT, excerpt=excerpt)
    sentences = " ".join(said.split())
    return Diagnosis(finding, list(guessed_needs(sentences)), folder_variables(sentences))


def _exception_hint(exception: str, *, is_in_setup: bool) -> str:
    if module := re.match(r"ModuleNotFoundError: No module named '(\w+)", exception):
        if (removal := find_removal(module[1])) and not removal.is_from_python:
            return f'{removal}. Set build-requires = ["{removal.older}"].'
        return f"If a package has {module[1]} for the target, name it in `build-requires`."
    if re.match(r"FileNotFoundError", exception):
        return "The build expects that path. The log has the traceback, which shows what it is for."
    if is_in_setup and re.match(
        r"(Syntax|Name|Type|Attribute|Key|Index|UnboundLocal)Error", exception
    ):
        return PATCH_HINT
    return _READ_IT


def _explain_backend(result: CompletedRun, output: str) -> Diagnosis:
    """Explain a failure that is known only from the output of the project's own scripts."""
    excerpt = _meaningful_lines(output, 8)
    raised = [text[:300] for text in _TRACEBACK_END.findall(output)]
    # A script may print its reason, and then exit or raise something vague.
    ending = "\n".join([*raised[-3:], _meaningful_lines(output, 25)])
    traceback = output.rpartition("Traceback")[2]
    has_exception = bool(raised) and not raised[-1].startswith("subprocess.CalledProcessError")
    said = re.findall(r"(?im)^\W*(?:error|fatal|critical(?::root)?)\b[: ]+(.+)", excerpt)
    has_message = bool(said) and not re.match(r"(?i)command '\[", said[-1])
    # What was not found before the error itself may have been optional.
    error = _meaningful_lines(output, 6)
    if has_exception:
        error = traceback if raised[-1] in traceback else raised[-1]
    elif has_message:
        error = said[-1]
    variables = folder_variables(ending)
    if needs := stated_needs(error)[::-1]:
        return Diagnosis(_missing(needs[0], excerpt), needs, variables)
    if download := _failed_download("\n".join([*raised, error]), output, excerpt):
        return download
    # setuptools runs setup.py as a string.
    lines = re.findall(r'File "<string>", line (\d+)', traceback)
    path, line = ("setup.py", int(lines[-1])) if lines else (None, None)
    hint = _READ_IT
    if has_exception:
        exception = raised[-1]
        message = f"The build stopped with {exception.rstrip('.: ')}."
        is_in_setup = bool(re.search(r'File "<string>".*\n(?!  File|    )', traceback))
        hint = _exception_hint(exception, is_in_setup=is_in_setup)
        if exception[:100] not in excerpt:  # the backend printed more after it
            excerpt = f"{exception}\n{excerpt}"
    elif has_message and not re.match(r"(?i)command '", said[-1]):
        message = f"The build backend failed: {said[-1][:300].rstrip('.')}."
    else:
        message = f"The build failed with {describe_exit(result.code)}, and the cause is unknown."
        hint = "Its last lines are above, and the log has all its output."
    finding = Finding("build-failed", "error", message, hint, path, line, excerpt or None)
    guesses = [*guessed_needs(ending), *(replace(n, is_guess=True) for n in stated_needs(ending))]
    return Diagnosis(finding, list(dict.fromkeys(guesses)), variables)


def _fatal_failure(compile_log: CompileLog, output: str) -> CompileFailure | None:
    """Find the failed compiler call that stopped the build, as opposed to those it survived."""
    is_parallel = re.search(r"ninja: build stopped|make(\[\d+\])?: \*\*\*|linking with `", output)
    if is_parallel and compile_log.real_failures:
        after_first_failed = output.partition("FAILED: ")[2]
        for failure in compile_log.real_failures:
            error = next(errors_of(failure), None)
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
    if "error occurred in cc-rs" in output and compile_log.failures:
        return (compile_log.real_failures or compile_log.failures)[-1]
    return compile_log.last_failure


def _explain_nvcc(output: str) -> Finding | None:
    if failed := re.search(r"nvcc: error: the (device link .+)", output):
        hint = "Compile all of its files with -rdc=true, for the same GPUs, and link each once."
        return Finding("device-link", "error", f"The {failed[1].rstrip().rstrip('.')}.", hint)
    if re.search(r"undefined symbol: __cudaRegisterLinkedBinary", output):
        message = "Files were compiled with -rdc=true, but their GPU code was never linked."
        hint = "Add the output of `nvcc -dlink` to the link, or give CUDAExtension dlink=True."
        return Finding("device-link", "error", message, hint)
    # A project may start nvcc with no file, just to see whether it is there.
    if rejected := re.search(r"nvcc: error: (?!no input)(.+)", output):
        hint = "Turn off the part of the project that asks for it, or patch the option out."
        return Finding("nvcc-option", "error", f"{rejected[1].rstrip('.')}.", hint)
    if extern := re.search(r"ptxas.*Unresolved extern \w+ '([^']+)'.*", output):
        message = f"Device code uses {extern[1]}, which its own file doesn't define."
        hint = "Define it in a header, or compile with -rdc=true, which needs CUDA 12.9 or later."
        return Finding("nvcc-option", "error", message, hint, excerpt=extern[0][:300])
    if unknown := re.search(
        r"(?i).*(unsupported cuda gpu arch|not defined for option 'gpu).*", output
    ):
        message = "The project names a GPU architecture that this toolkit doesn't have."
        hint = "Name the architectures with --cuda-arch, which overrides the project's own."
        return Finding("gpu-unsupported", "error", message, hint, excerpt=unknown[0][:300])
    return None


def diagnose_compile_failure(source: WorkingCopy, failure: CompileFailure) -> Diagnosis:
    """Explain a compile or link that failed, and list what it did not find."""
    finding = explain_compile_failure(source, failure)
    needs = stated_needs(failure.errors)
    if not needs and (text := re.search(r"#\s*error (.*)", finding.excerpt or "")):
        needs = list(guessed_needs(text[1]))
    return Diagnosis(finding, needs)


def diagnose(
    source: WorkingCopy,
    compile_log: CompileLog,
    result: CompletedRun,
    output: str,
    *,
    is_cargo: bool = False,
    hook: Hook | None = None,
) -> Diagnosis:
    """Find the deepest cause of a failed step, from its output and the compiler's calls."""
    if "No space left on device" in output or shutil.disk_usage(source.tree).free < 2**20:
        raise disk_full(source.tree)
    if result.wine_gap:
        return Diagnosis(result.wine_gap)
    if hook:
        return Diagnosis(hook.failure(result.exit_code, output), stated_needs(last_lines(output)))
    if sanitizer := explain_missing_runtime(compile_log, failed=True):
        return Diagnosis(sanitizer)
    if nvcc := _explain_nvcc(output):
        return Diagnosis(nvcc)
    if failure := _fatal_failure(compile_log, output):
        return diagnose_compile_failure(source, failure)
    if configuration := explain_configuration(output):
        return configuration
    # A backend's own messages also start with "error:".
    if (is_cargo or CARGO_FAILED.search(output)) and (cargo := explain_cargo(output)):
        said = cargo.excerpt or ""
        stated = stated_needs(output[output.find("\nerror") + 1 :])
        guesses = [] if cargo.path else list(guessed_needs(said))
        return Diagnosis(cargo, [*stated, *guesses], folder_variables(said))
    return _explain_backend(result, output)
