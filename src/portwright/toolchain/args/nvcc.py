"""Translate nvcc's arguments into clang's. Paths are left unchanged.

CMake detects the same wrapper as clang, so clang's own options for CUDA are understood too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from portwright.toolchain.args.cl import translate_option
from portwright.toolchain.args.dropped import dropped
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
    "-noeh --no-exceptions": "-fno-exceptions",
    "-Wno-deprecated-declarations --Wno-deprecated-declarations": "-Wno-deprecated-declarations",
    # Link-time optimisation changes only the speed. torch asks for it at every device link.
    "-dlto --dlink-time-opt -lto --lto": "",
    # clang does these unasked, or they concern only nvcc's own workings and warnings.
    "-expt-relaxed-constexpr --expt-relaxed-constexpr -extended-lambda --extended-lambda "
    "-expt-extended-lambda --expt-extended-lambda -m64 -keep --keep -use-local-env --use-local-env "
    "-Wno-deprecated-gpu-targets --Wno-deprecated-gpu-targets -link --link "
    "-Wreorder --Wreorder -allow-unsupported-compiler --allow-unsupported-compiler -restrict "
    "--restrict -objtemp --objdir-as-tempdir -src-in-ptx --source-in-ptx --offload-link "
    "-extra-device-vectorization --extra-device-vectorization -err-no --display-error-number "
    "-no-err-no --no-display-error-number -save-temps --save-temps -no-compress --no-compress "
    "-Wdefault-stream-launch --Wdefault-stream-launch -Wmissing-launch-bounds "
    "--Wmissing-launch-bounds -Wext-lambda-captures-this --Wext-lambda-captures-this "
    "-nohdinitlist --no-host-device-initializer-list -nohdmoveforward "
    "--no-host-device-move-forward -jobserver --jobserver -force-cl-env-setup --force-cl-env-setup "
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
    "-Xfatbin --fatbin-options -Xcuda-fatbinary": "-Xcuda-fatbinary {}",
    "-maxrregcount --maxrregcount": "-Xcuda-ptxas --maxrregcount={}",
    "-compress-mode --compress-mode": "-Xcuda-fatbinary --compress-all "
    "-Xcuda-fatbinary --compress-mode={}",
    "-ftemplate-depth --ftemplate-depth": "-ftemplate-depth={}",
    "-ftemplate-backtrace-limit --ftemplate-backtrace-limit": "-ftemplate-backtrace-limit={}",
    "-ccbin --compiler-bindir -t --threads -split-compile --split-compile -keep-dir --keep-dir "
    "-Werror --Werror -diag-suppress --diag-suppress -diag-warn --diag-warn -diag-error "
    "--diag-error -cudadevrt --cudadevrt -dopt --dopt "
    "-static-global-template-stub --static-global-template-stub --cuda-path "
    "-split-compile-extended --split-compile-extended -brief-diag --brief-diagnostics -Ofc "
    "--Ofast-compile -jtd --jump-table-density -frandom-seed --frandom-seed -time --time "
    "-opt-info --optimization-info -arbin --archiver-binary "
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
    "-nodlink --no-device-link": "no-device-link",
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
    "-Xnvlink --nvlink-options",
    "-Xcudafe",
    "-ftz --ftz",
    "-prec-div --prec-div",
    "-prec-sqrt --prec-sqrt",
)
# Options that clang has no equivalent for. It would mistake some of them for its own.
_UNSUPPORTED = re.compile(
    r"--?(ltoir|gen-opt-lto|optix-ir|fatbin|cuda|run|ewp|dryrun|extensible-whole-program|Xcicc|e"
    r"|entries)(=.*)?"
)
_CL_OPTION = re.compile(
    r"/.*|-(M[DT]d?|EH\w+|Z[\w:+-]+|O[bdxi]\d?|W[0-4X]|F[dS].*|G[RLy]-?|nologo|bigobj|utf-8|wd\d+"
    r"|Brepro|openmp.*|RTC\w+|(std|arch|fp):.*|permissive-)"
)
_FORWARD_UNKNOWN = re.compile(r"--?forward-unknown-(to-host-compiler|opts)")
# nvcc applies these to host code only.
_HOST_ONLY = re.compile(r"-O.*|-f(no-)?(fast-math|.*-math(-\w+)?|fp-.*|signed-zeros)")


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

    @property
    def is_relocatable(self) -> bool:
        """Whether the GPU code is to be linked with that of other files."""
        return bool(self.modes & {"relocatable", "rdc"}) or self.last("-rdc") == "true"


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
    if _VALUED.get(key) == "":
        options.flags.append(dropped(f"nvcc:{name}={value}"))
    elif key in _VALUED:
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
    forwards |= any(map(_FORWARD_UNKNOWN.fullmatch, args))
    rest = iter(arg for arg in args if arg and not _FORWARD_UNKNOWN.fullmatch(arg))
    for arg in rest:
        if _UNSUPPORTED.fullmatch(arg):
            raise UnsupportedOptionError(f"{arg} is not supported: the CUDA compiler here is clang")
        if key := _find_key(list(_SWITCHES), arg):
            options.flags += _SWITCHES[key].split() or [dropped(f"nvcc:{arg}")]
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
    # With no link-time optimisation, the code for such a GPU is compiled at once.
    codes = [code.replace("lto_", "sm_") for code in codes]
    shorthands = [text.replace("lto_", "sm_") for text in shorthands]
    for text in shorthands:
        if not re.fullmatch(r"((sm|compute)_\d+[af]?,?)+|native|all|all-major", text):
            raise UnsupportedOptionError(f"-arch={text} names no GPU architecture")
    found = re.findall(r"(sm|compute)_(\d+[af]?)", " ".join([*codes, *shorthands]))
    ptx = [number for kind, number in found if kind == "compute"]
    ptx += re.findall(r"sm_(\d+[af]?)", " ".join(shorthands))
    return list(dict.fromkeys(number for _, number in found)), ptx


def forwarded_words(options: NvccOptions, name: str) -> list[str]:
    """Split the values of an option such as -Xcompiler, at spaces and at commas before options."""
    words = []
    for value in options.values.get(name, ()):
        words += re.split(r",(?=[-/])|\s+", value.strip("\"' "))
    return [word for word in words if word]


def forwarded_flags(options: NvccOptions, *, windows: bool) -> list[str]:
    """Translate what -Xcompiler and -Xlinker pass on, which on Windows is for cl and link."""
    flags = []
    one_per_line = "\n".join(forwarded_words(options, "-Xcompiler"))
    # /I, /D and /U are joined to a value that follows as a word of its own.
    for word in re.sub(r"(?m)^(/[IDU])\n", r"\1", one_per_line).splitlines():
        flags += translate_option(word) if windows and _CL_OPTION.fullmatch(word) else [word]
    for word in filter(None, ",".join(forwarded_words(options, "-Xlinker")).split(",")):
        if windows and word.startswith("/"):
            flags += translate_link([word, "/OUT:a"])[:-3]  # without the closing "-L. -o a"
        else:
            flags += ["-Xlinker", word]
    for word in forwarded_words(options, "-Xcudafe"):
        # --diag_suppress, --display_error_number and the like only affect nvcc's own warnings.
        if word.startswith("-") and not word.startswith("--di"):
            raise UnsupportedOptionError(
                f"-Xcudafe {word} is not supported: the CUDA compiler here is clang"
            )
    return flags


def math_flags(options: NvccOptions) -> list[str]:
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


def mark_host_only(flags: Sequence[str]) -> Iterator[str]:
    """Put -Xarch_host before each flag that must not apply to device code."""
    for before, flag in zip(["", *flags], flags, strict=False):
        if _HOST_ONLY.fullmatch(flag) and not before.startswith("-X"):
            yield "-Xarch_host"
        yield flag
