"""Translate nvcc's arguments into clang's. Paths are left unchanged.

CMake detects the same wrapper as clang, so clang's own options for CUDA are understood too.
"""

from __future__ import annotations

import ntpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from portwright.toolchain.args.cl import translate_option
from portwright.toolchain.args.link import translate_link

# In these tables, a key has all the names of one option, and its value has clang's arguments for
# it. {} stands for the option's value.
_SWITCHES = {
    "-w --disable-warnings": "-w",
    "-g --debug": "-g",
    "-G --device-debug": "-g --cuda-noopt-device-debug -Xarch_device -O0",
    "-lineinfo --generate-line-info": "-Xarch_device -gline-directives-only",
    "-res-usage --resource-usage": "-Xcuda-ptxas -v",
    "-shared --shared": "-shared",
    "-MD --generate-dependencies-with-compile": "-MD",
    "-MMD --generate-nonsystem-dependencies-with-compile": "-MMD",
    "-MP --generate-dependency-targets": "-MP",
    # clang does these unasked, or they concern only nvcc's own workings and warnings.
    "-expt-relaxed-constexpr --expt-relaxed-constexpr -extended-lambda --extended-lambda "
    "-expt-extended-lambda --expt-extended-lambda -m64 -keep --keep -use-local-env --use-local-env "
    "-Wno-deprecated-gpu-targets --Wno-deprecated-gpu-targets -Wno-deprecated-declarations "
    "-Wreorder --Wreorder -allow-unsupported-compiler --allow-unsupported-compiler -restrict "
    "--restrict -objtemp --objdir-as-tempdir -src-in-ptx --source-in-ptx --offload-link "
    "-extra-device-vectorization --extra-device-vectorization -err-no --display-error-number "
    "-forward-unknown-to-host-linker --forward-unknown-to-host-linker": "",
}
_VALUED = {
    "-I --include-path": "-I{}",
    "-L --library-path": "-L{}",
    "-l --library": "-l{}",
    "-D --define-macro": "-D{}",
    "-U --undefine-macro": "-U{}",
    "-isystem --system-include": "-isystem {}",
    "-include --pre-include": "-include {}",
    "-MF --dependency-output": "-MF {}",
    "-MT --dependency-target-name": "-MT {}",
    "-O --optimize": "-O{}",
    "-Xptxas --ptxas-options -Xcuda-ptxas": "-Xcuda-ptxas {}",
    "-Xfatbin -Xcuda-fatbinary": "-Xcuda-fatbinary {}",
    "-maxrregcount --maxrregcount": "-Xcuda-ptxas --maxrregcount={}",
    "-compress-mode --compress-mode": "-Xcuda-fatbinary --compress-all "
    "-Xcuda-fatbinary --compress-mode={}",
    "-ftemplate-depth --ftemplate-depth": "-ftemplate-depth={}",
    "-ccbin --compiler-bindir -t --threads -split-compile --split-compile -keep-dir --keep-dir "
    "-Werror --Werror -diag-suppress --diag-suppress -diag-warn --diag-warn -diag-error "
    "--diag-error -cudadevrt --cudadevrt -dopt --dopt "
    "-static-global-template-stub --static-global-template-stub --cuda-path "
    "-device-entity-has-hidden-visibility --device-entity-has-hidden-visibility": "",
}
# The options whose value is a comma-separated list.
_LIST_OPTIONS = ("-I", "-L", "-l", "-isystem", "-include", "-Xptxas", "-Xfatbin")
_CHOICES = {
    "-fmad --fmad": {"true": "", "false": "-Xarch_device -ffp-contract=off"},
    "-m --machine": {"64": ""},
    "-default-stream --default-stream": {
        **dict.fromkeys(("legacy", "null"), ""),
        "per-thread": "-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1 -fgpu-default-stream=per-thread",
    },
}
_MODES = {
    "-c --compile -dw --device-w": "object",
    "-dc --device-c": "relocatable",
    "-dlink --device-link": "device-link",
    "-lib --lib": "library",
    "-ptx --ptx": "ptx",
    "-cubin --cubin": "cubin",
    "-E --preprocess": "-E",
    "-M --generate-dependencies": "-M",
    "-MM --generate-nonsystem-dependencies": "-MM",
    "-use_fast_math --use_fast_math": "fast-math",
    "-V --version": "version",
    "-arch-ls --list-gpu-arch": "compute",
    "-code-ls --list-gpu-code": "sm",
}
# The options that are only collected while parsing, and translated once all are known.
_DEFERRED = (
    "-o --output-file",
    "-odir --output-directory",
    "-x --x",
    "-std --std",
    "-cudart --cudart",
    "-rdc --relocatable-device-code",
    "-arch --gpu-architecture",
    "-code --gpu-code",
    "-gencode --generate-code",
    "--cuda-gpu-arch --offload-arch",
    "-Xcompiler --compiler-options",
    "-Xlinker --linker-options",
    "-Xcudafe",
    "-ftz --ftz",
    "-prec-div --prec-div",
    "-prec-sqrt --prec-sqrt",
)
# Options that clang has no equivalent for. It would mistake some of them for its own.
_UNSUPPORTED = re.compile(
    r"--?(dlto|dlink-time-opt|lto|ltoir|gen-opt-lto|optix-ir|fatbin|cuda|run|ewp|dryrun"
    r"|extensible-whole-program|Xnvlink|Xcicc|e|entries)(=.*)?"
)
_CL_OPTION = re.compile(
    r"/.*|-(M[DT]d?|EH\w+|Z[\w:+-]+|O[bdxi]\d?|W[0-4X]|F[dS].*|G[RLy]-?|nologo|bigobj|utf-8|wd\d+"
    r"|Brepro|openmp.*|RTC\w+|(std|arch|fp):.*|permissive-)"
)
_SOURCE = re.compile(r"(?i).*\.(cu|c|cc|cpp|cxx|c\+\+)")
# nvcc applies these to host code only.
_HOST_ONLY = re.compile(r"-O.*|-f(no-)?(fast-math|.*-math(-\w+)?|fp-.*|signed-zeros)")
_RUNTIMES = {"static": ["-lcudart_static"], "shared": ["-lcudart"], "none": []}


class UnsupportedOptionError(Exception):
    """An option of nvcc that can't be translated. The argument is the message."""


@dataclass
class NvccOptions:
    """One parsed call of nvcc."""

    flags: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    modes: set[str] = field(default_factory=set)
    values: dict[str, list[str]] = field(default_factory=dict)
    """The values of the options in `_DEFERRED`, each under the option's first name."""

    def last(self, name: str, default: str = "") -> str:
        """Return the last value that was given for an option."""
        return self.values.get(name, [default])[-1]


def _find_key(table: Sequence[str], name: str) -> str | None:
    """Return the key of an option table that has this name."""
    return next((names for names in table if name in names.split()), None)


def _split_option(arg: str, rest: Iterator[str]) -> tuple[str, str] | None:
    """Return the table key and the value of an option that takes one, which may be in `rest`."""
    keys = [*_VALUED, *_CHOICES, *_DEFERRED]
    name, equals, value = arg.partition("=")
    if key := _find_key(keys, name):
        if name == "-Werror" and not equals:
            value = next(rest, "")
            if value.startswith("-"):
                raise UnsupportedOptionError("-Werror needs a value, such as all-warnings")
        return key, value or next(rest, "")
    # A few options may have their value attached, as in -Iinclude or -t4.
    attached = re.fullmatch(r"(-[ILlDUO]|-isystem|-t(?=\d))(.+)", arg, re.DOTALL)
    if attached and (key := _find_key(keys, attached[1])):
        return key, attached[2]
    return None


def _add_option(options: NvccOptions, key: str, value: str) -> None:
    name = key.split()[0]
    if key in _VALUED:
        items = re.split(r",|\s+(?=-)", value) if name in _LIST_OPTIONS else [value]
        for item in items:
            options.flags += (word.replace("{}", item) for word in _VALUED[key].split())
    elif key not in _CHOICES:
        options.values.setdefault(name, []).append(value)
    elif value in _CHOICES[key]:
        options.flags += _CHOICES[key][value].split()
    else:
        raise UnsupportedOptionError(f"{name}={value} is not supported")


def parse(args: Sequence[str], *, forwards: bool) -> NvccOptions:
    """Parse nvcc's arguments, or raise UnsupportedOptionError.

    With `forwards`, options that nvcc doesn't have are passed to clang, which may reject them.
    """
    options = NvccOptions()
    forwards |= any(arg.endswith("-forward-unknown-to-host-compiler") for arg in args)
    rest = iter(arg for arg in args if arg and not arg.endswith("-unknown-to-host-compiler"))
    for arg in rest:
        if _UNSUPPORTED.fullmatch(arg):
            raise UnsupportedOptionError(f"{arg} is not supported: the CUDA compiler here is clang")
        if key := _find_key(list(_SWITCHES), arg):
            options.flags += _SWITCHES[key].split()
        elif key := _find_key(list(_MODES), arg):
            options.modes.add(_MODES[key])
        elif arg in ("-v", "--verbose", "-fgpu-rdc"):
            options.modes.add("rdc" if arg == "-fgpu-rdc" else "verbose")
        elif forwards and arg in ("-Xlinker", "-Xclang"):
            options.flags += [arg, next(rest, "")]
        elif forwards and arg == "-Werror":
            options.flags.append(arg)
        elif not arg.startswith("-"):
            options.inputs.append(arg)
            options.flags.append(arg)  # a link depends on its order
        elif option := _split_option(arg, rest):
            key, value = option
            if key.startswith("-D") and not forwards:
                # nvcc takes -DA=1,B=2 for two macros, unless the comma is escaped.
                for macro in re.split(r"(?<!\\),", value):
                    _add_option(options, key, macro.replace("\\,", ","))
            else:
                _add_option(options, key, value)
        elif forwards:
            options.flags.append(arg)
        else:
            raise UnsupportedOptionError(f"{arg} is not an option that Portwright's nvcc has")
    return options


def own_architectures(options: NvccOptions) -> tuple[list[str], list[str]]:
    """Return the GPU architectures that the options name: all of them, and those for PTX."""
    values = options.values
    codes = [text.partition("code=")[2] for text in values.get("-gencode", ())]
    codes += values.get("-code", ())
    # These ask for both compiled code and PTX.
    shorthands = list(values.get("--cuda-gpu-arch", ()))
    if "-code" not in values:
        shorthands += values.get("-arch", ())
    if any("lto_" in code for code in codes):
        raise UnsupportedOptionError(
            "code=lto_XX is not supported: the CUDA compiler here is clang"
        )
    for text in shorthands:
        if not re.fullmatch(r"((sm|compute)_\d+[af]?,?)+|native|all|all-major", text):
            raise UnsupportedOptionError(f"-arch={text} names no GPU architecture")
    found = re.findall(r"(sm|compute)_(\d+[af]?)", " ".join([*codes, *shorthands]))
    ptx = [number for kind, number in found if kind == "compute"]
    ptx += re.findall(r"sm_(\d+[af]?)", " ".join(shorthands))
    return list(dict.fromkeys(number for _, number in found)), ptx


def _forwarded_words(options: NvccOptions, name: str) -> list[str]:
    """Split the values of an option such as -Xcompiler, at spaces and at commas before options."""
    words = []
    for value in options.values.get(name, ()):
        words += re.split(r",(?=[-/])|\s+", value.strip("\"' "))
    return [word for word in words if word]


def _forwarded_flags(options: NvccOptions, *, windows: bool) -> list[str]:
    """Translate what -Xcompiler and -Xlinker pass on, which on Windows is for cl and link."""
    flags = []
    one_per_line = "\n".join(_forwarded_words(options, "-Xcompiler"))
    # /I, /D and /U are joined to a value that follows as a word of its own.
    for word in re.sub(r"(?m)^(/[IDU])\n", r"\1", one_per_line).splitlines():
        flags += translate_option(word) if windows and _CL_OPTION.fullmatch(word) else [word]
    for word in filter(None, ",".join(_forwarded_words(options, "-Xlinker")).split(",")):
        if windows and word.startswith("/"):
            flags += translate_link([word, "/OUT:a"])[:-3]  # without the closing "-L. -o a"
        else:
            flags += ["-Xlinker", word]
    for word in _forwarded_words(options, "-Xcudafe"):
        # --diag_suppress, --display_error_number and the like only affect nvcc's own warnings.
        if word.startswith("-") and not word.startswith("--di"):
            raise UnsupportedOptionError(
                f"-Xcudafe {word} is not supported: the CUDA compiler here is clang"
            )
    return flags


def _math_flags(options: NvccOptions) -> list[str]:
    """Return the flags that give device code nvcc's floating-point behaviour.

    clang's square root is approximate by default, and nvcc's is not.
    """
    fast = "fast-math" in options.modes
    flags = ["-fgpu-approx-transcendentals"] if fast else []
    if options.last("-ftz", str(fast).lower()) == "true":
        flags.append("-fgpu-flush-denormals-to-zero")
    if fast and options.last("-prec-div") != "true":
        flags += ["-Xarch_device", "-fapprox-func"]
    if options.last("-prec-sqrt", str(not fast).lower()) == "true":
        flags += ["-Xarch_device", "-mllvm=-nvvm-reflect-add=__CUDA_PREC_SQRT=1"]
    return flags


def _mark_host_only(flags: Sequence[str]) -> Iterator[str]:
    """Put -Xarch_host before each flag that must not apply to device code."""
    for before, flag in zip(["", *flags], flags, strict=False):
        if _HOST_ONLY.fullmatch(flag) and not before.startswith("-X"):
            yield "-Xarch_host"
        yield flag


def commands(
    options: NvccOptions, for_device: Sequence[str], for_all: Sequence[str], *, windows: bool
) -> list[list[str]]:
    """Return the calls of cc, c++ and ar that do the work of one call of nvcc.

    `for_device` are the extra flags of a CUDA source, and `for_all` those of every call.
    """
    modes = options.modes
    output = options.last("-o")
    language = options.last("-x")
    flags = [*options.flags, *_forwarded_flags(options, windows=windows), *for_all]
    if "verbose" in modes:
        flags.append("-v")
    suffix = ".obj" if windows else ".o"
    sources = [path for path in options.inputs if language or _SOURCE.fullmatch(path)]
    others = [path for path in options.inputs if path not in sources]
    if others and modes & {"object", "relocatable", "ptx", "cubin", "-E", "-M", "-MM"}:
        raise UnsupportedOptionError(f"{others[0]} can't be compiled: it is not CUDA, C or C++")
    if sources and "device-link" in modes:
        raise UnsupportedOptionError("-dlink is not supported for a source file, only for objects")
    if "device-link" in modes:  # each file was compiled whole, so nothing is left to link
        empty = "NUL" if windows else "/dev/null"
        return [["cc", "-c", "-x", "assembler", empty, "-o", output or f"a_dlink{suffix}"]]
    common = [flag for flag in flags if flag not in options.inputs]
    if modes & {"relocatable", "rdc"} or options.last("-rdc") == "true":
        # ptxas only warns of a variable that is in another file, and then makes a second one.
        for_device = [*for_device, "-Xcuda-ptxas", "--warning-as-error"]

    def compile_(source: str, *mode_flags: str) -> list[str]:
        kind = language or ntpath.splitext(source)[1].lower()[1:]
        if kind == "c":
            return ["cc", *common, *mode_flags, "-x", "c", source]
        standard = []
        if "-std" in options.values:
            standard.append(f"-std={options.last('-std').replace('c++', 'gnu++')}")
        if kind not in ("cu", "cuda"):
            return ["c++", *common, *standard, *mode_flags, "-x", "c++", source]
        cuda_flags = [*for_device, *_math_flags(options), *_mark_host_only(common)]
        return ["c++", *cuda_flags, *standard, *mode_flags, "-x", "cuda", source]

    def output_for(source: str, ending: str) -> str:
        stem = ntpath.splitext(ntpath.basename(source))[0]
        folder = options.last("-odir", ".")
        return output or f"{folder}/{stem}{ending}"

    if preprocessing := sorted(modes & {"-E", "-M", "-MM"}):
        mode_flags = ["--cuda-host-only", preprocessing[0]]
        if output:
            mode_flags += ["-o", output]
        return [compile_(source, *mode_flags) for source in sources]
    for mode, mode_flags in {"ptx": ["-S"], "cubin": ["-c"]}.items():
        if mode in modes:
            mode_flags = ["--cuda-device-only", *mode_flags, "-o"]
            return [
                compile_(source, *mode_flags, output_for(source, f".{mode}")) for source in sources
            ]
    if modes & {"object", "relocatable"}:
        return [compile_(source, "-c", "-o", output_for(source, suffix)) for source in sources]
    output = output or ("a.exe" if windows else "a.out")
    objects = {source: f"{output}.{number}{suffix}" for number, source in enumerate(sources)}
    steps = [compile_(source, "-c", "-o", path) for source, path in objects.items()]
    if "library" in modes:
        return [*steps, ["ar", "rcs", output, *(objects.get(p, p) for p in options.inputs)]]
    runtime = _RUNTIMES.get(options.last("-cudart", "static"))
    if runtime is None:
        raise UnsupportedOptionError(f"-cudart={options.last('-cudart')} is not supported")
    return [*steps, ["c++", *(objects.get(flag, flag) for flag in flags), *runtime, "-o", output]]
