"""nvcc's arguments as clang's. Pure functions: paths stay as they are spelled.

CMake takes the same compiler for clang, so clang's own options for CUDA are understood too.
"""

from __future__ import annotations

import ntpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from portwright.toolchain.args.cl import translate_option
from portwright.toolchain.args.link import translate_link

# Each row is the names of one option, and clang's words for it. {} stands for its value.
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
_LISTS = ("-I", "-L", "-l", "-isystem", "-include", "-Xptxas", "-Xfatbin")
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
_KEPT = (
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
# clang would take some of these for options of its own.
_BEYOND_CLANG = re.compile(
    r"--?(dlto|dlink-time-opt|lto|ltoir|gen-opt-lto|optix-ir|fatbin|cuda|run|ewp|dryrun"
    r"|extensible-whole-program|Xnvlink|Xcicc|e|entries)(=.*)?"
)
_OF_CL = re.compile(
    r"/.*|-(M[DT]d?|EH\w+|Z[\w:+-]+|O[bdxi]\d?|W[0-4X]|F[dS].*|G[RLy]-?|nologo|bigobj|utf-8|wd\d+"
    r"|Brepro|openmp.*|RTC\w+|(std|arch|fp):.*|permissive-)"
)
_SOURCE = re.compile(r"(?i).*\.(cu|c|cc|cpp|cxx|c\+\+)")
# To nvcc these are the host compiler's alone.
_OF_HOST = re.compile(r"-O.*|-f(no-)?(fast-math|.*-math(-\w+)?|fp-.*|signed-zeros)")
_RUNTIMES = {"static": ["-lcudart_static"], "shared": ["-lcudart"], "none": []}


class UnsupportedOptionError(Exception):
    """The argument is the message."""


@dataclass
class NvccOptions:
    flags: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    modes: set[str] = field(default_factory=set)
    values: dict[str, list[str]] = field(default_factory=dict)
    """Of the options that are settled later, by their first names."""

    def last(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]


def _row(table: Sequence[str], name: str) -> str | None:
    return next((names for names in table if name in names.split()), None)


def _split(arg: str, rest: Iterator[str]) -> tuple[str, str] | None:
    """The row of an option with a value, and that value."""
    rows, (name, equals, value) = [*_VALUED, *_CHOICES, *_KEPT], arg.partition("=")
    if row := _row(rows, name):
        if name == "-Werror" and not equals and (value := next(rest, "")).startswith("-"):
            raise UnsupportedOptionError("-Werror needs a value, such as all-warnings")
        return row, value or next(rest, "")
    joined = re.fullmatch(r"(-[ILlDUO]|-isystem|-t(?=\d))(.+)", arg, re.DOTALL)
    return (row, joined[2]) if joined and (row := _row(rows, joined[1])) else None


def _take(request: NvccOptions, row: str, value: str) -> None:
    name = row.split()[0]
    if row in _VALUED:
        for item in re.split(r",|\s+(?=-)", value) if name in _LISTS else [value]:
            request.flags += (word.replace("{}", item) for word in _VALUED[row].split())
    elif row not in _CHOICES:
        request.values.setdefault(name, []).append(value)
    elif value in _CHOICES[row]:
        request.flags += _CHOICES[row][value].split()
    else:
        raise UnsupportedOptionError(f"{name}={value} can't be honoured")


def parse(args: Sequence[str], *, forwards: bool) -> NvccOptions:
    """With `forwards`, options that nvcc lacks go to clang, which may refuse them itself."""
    request = NvccOptions()
    forwards |= any(arg.endswith("-forward-unknown-to-host-compiler") for arg in args)
    rest = iter(arg for arg in args if arg and not arg.endswith("-unknown-to-host-compiler"))
    for arg in rest:
        if _BEYOND_CLANG.fullmatch(arg):
            raise UnsupportedOptionError(
                f"{arg} can't be honoured: the CUDA compiler here is clang"
            )
        if (row := _row(list(_SWITCHES), arg)) is not None:
            request.flags += _SWITCHES[row].split()
        elif row := _row(list(_MODES), arg):
            request.modes.add(_MODES[row])
        elif arg in ("-v", "--verbose", "-fgpu-rdc"):
            request.modes.add("rdc" if arg == "-fgpu-rdc" else "verbose")
        elif forwards and arg in ("-Xlinker", "-Xclang"):
            request.flags += [arg, next(rest, "")]
        elif forwards and arg == "-Werror":
            request.flags.append(arg)
        elif not arg.startswith("-"):
            request.inputs.append(arg)
            request.flags.append(arg)  # a link depends on its order
        elif option := _split(arg, rest):
            # nvcc takes -DA=1,B=2 for two macros, unless the comma is escaped.
            splits = option[0].startswith("-D") and not forwards
            for value in re.split(r"(?<!\\),", option[1]) if splits else [option[1]]:
                _take(request, option[0], value.replace("\\,", ",") if splits else value)
        elif forwards:
            request.flags.append(arg)
        else:
            raise UnsupportedOptionError(f"{arg} is not an option that Portwright's nvcc has")
    return request


def own_architectures(request: NvccOptions) -> tuple[list[str], list[str]]:
    """Those that the project names for compiled code, and for PTX."""
    values = request.values
    codes = [text.partition("code=")[2] for text in values.get("-gencode", ())]
    codes += values.get("-code", ())
    whole = [
        *values.get("--cuda-gpu-arch", ()),
        *([] if "-code" in values else values.get("-arch", ())),
    ]
    if any("lto_" in code for code in codes):
        raise UnsupportedOptionError(
            "code=lto_XX can't be honoured: the CUDA compiler here is clang"
        )
    for text in whole:
        if not re.fullmatch(r"((sm|compute)_\d+[af]?,?)+|native|all|all-major", text):
            raise UnsupportedOptionError(f"-arch={text} names no GPU architecture")
    found = re.findall(r"(sm|compute)_(\d+[af]?)", " ".join([*codes, *whole]))
    ptx = [number for kind, number in found if kind == "compute"]
    ptx += re.findall(r"sm_(\d+[af]?)", " ".join(whole))
    return list(dict.fromkeys(number for _, number in found)), ptx


def _passed_on(request: NvccOptions, *, windows: bool) -> list[str]:
    def words(name: str) -> list[str]:
        texts = request.values.get(name, ())
        split = (re.split(r",(?=[-/])|\s+", text.strip("\"' ")) for text in texts)
        return [word for listed in split for word in listed if word]

    flags = []
    for word in re.sub(r"(?m)^(/[IDU])\n", r"\1", "\n".join(words("-Xcompiler"))).splitlines():
        flags += translate_option(word) if windows and _OF_CL.fullmatch(word) else [word]
    for word in filter(None, ",".join(words("-Xlinker")).split(",")):
        is_links = windows and word.startswith("/")
        flags += translate_link([word, "/OUT:a"])[:-3] if is_links else ["-Xlinker", word]
    if other := [w for w in words("-Xcudafe") if w[0] == "-" and not w.startswith("--di")]:
        raise UnsupportedOptionError(
            f"-Xcudafe {other[0]} can't be honoured: the CUDA compiler here is clang"
        )
    return flags


def _arithmetic(request: NvccOptions) -> list[str]:
    """clang's square root is approximate unless it is told otherwise, and nvcc's is not."""
    fast = "fast-math" in request.modes
    flags = ["-fgpu-approx-transcendentals"] * fast
    if request.last("-ftz", str(fast).lower()) == "true":
        flags.append("-fgpu-flush-denormals-to-zero")
    if fast and request.last("-prec-div") != "true":
        flags += ["-Xarch_device", "-fapprox-func"]
    if request.last("-prec-sqrt", str(not fast).lower()) == "true":
        flags += ["-Xarch_device", "-mllvm=-nvvm-reflect-add=__CUDA_PREC_SQRT=1"]
    return flags


def _kept_from_device(flags: Sequence[str]) -> Iterator[str]:
    for before, flag in zip(["", *flags], flags, strict=False):
        if _OF_HOST.fullmatch(flag) and not before.startswith("-X"):
            yield "-Xarch_host"
        yield flag


def commands(
    request: NvccOptions, for_device: Sequence[str], for_all: Sequence[str], *, windows: bool
) -> list[list[str]]:
    """The calls of cc, c++ and ar that do the work. `for_device` are the flags of a CUDA source."""
    modes, output, language = request.modes, request.last("-o"), request.last("-x")
    flags = [*request.flags, *_passed_on(request, windows=windows), *for_all]
    flags += ["-v"] * ("verbose" in modes)
    suffix = ".obj" if windows else ".o"
    sources = [path for path in request.inputs if language or _SOURCE.fullmatch(path)]
    others = [path for path in request.inputs if path not in sources]
    if others and modes & {"object", "relocatable", "ptx", "cubin", "-E", "-M", "-MM"}:
        raise UnsupportedOptionError(f"{others[0]} can't be compiled: it is not CUDA, C or C++")
    if sources and "device-link" in modes:
        raise UnsupportedOptionError("-dlink can't be honoured for a source file, only for objects")
    if "device-link" in modes:  # each file was compiled whole, so nothing is left to link
        return [
            [
                "cc",
                "-c",
                "-x",
                "assembler",
                "NUL" if windows else "/dev/null",
                "-o",
                output or f"a_dlink{suffix}",
            ]
        ]
    plain = [flag for flag in flags if flag not in request.inputs]
    if modes & {"relocatable", "rdc"} or request.last("-rdc") == "true":
        # ptxas only warns of a variable that is in another file, and then makes a second one.
        for_device = [*for_device, "-Xcuda-ptxas", "--warning-as-error"]

    def compile_(source: str, *how: str) -> list[str]:
        kind = language or ntpath.splitext(source)[1].lower()[1:]
        if kind == "c":
            return ["cc", *plain, *how, "-x", "c", source]
        standard = [f"-std={request.last('-std').replace('c++', 'gnu++')}"] * (
            "-std" in request.values
        )
        if kind not in ("cu", "cuda"):
            return ["c++", *plain, *standard, *how, "-x", "c++", source]
        own = [*for_device, *_arithmetic(request), *_kept_from_device(plain)]
        return ["c++", *own, *standard, *how, "-x", "cuda", source]

    def named(source: str, ending: str) -> str:
        stem, folder = ntpath.splitext(ntpath.basename(source))[0], request.last("-odir", ".")
        return output or f"{folder}/{stem}{ending}"

    if text := sorted(modes & {"-E", "-M", "-MM"}):
        how = ["--cuda-host-only", text[0], *["-o", output] * bool(output)]
        return [compile_(source, *how) for source in sources]
    for mode, how in {"ptx": ["-S"], "cubin": ["-c"]}.items():
        if mode in modes:
            how = ["--cuda-device-only", *how, "-o"]
            return [compile_(source, *how, named(source, f".{mode}")) for source in sources]
    if modes & {"object", "relocatable"}:
        return [compile_(source, "-c", "-o", named(source, suffix)) for source in sources]
    output = output or ("a.exe" if windows else "a.out")
    objects = {source: f"{output}.{number}{suffix}" for number, source in enumerate(sources)}
    steps = [compile_(source, "-c", "-o", path) for source, path in objects.items()]
    if "library" in modes:
        return [*steps, ["ar", "rcs", output, *(objects.get(p, p) for p in request.inputs)]]
    if (runtime := _RUNTIMES.get(request.last("-cudart", "static"))) is None:
        raise UnsupportedOptionError(f"-cudart={request.last('-cudart')} can't be honoured")
    return [*steps, ["c++", *(objects.get(flag, flag) for flag in flags), *runtime, "-o", output]]
