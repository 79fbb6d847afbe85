"""Options that several commands share, and their conversion to API arguments."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.settings import Settings
from portwright.model.target import DEFAULT_PYTHON, PYTHONS
from portwright.model.wording import join_words

if TYPE_CHECKING:
    from portwright.workflows.shared.context import Access

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _combine(*decorators: Decorator) -> Decorator:
    """Combine decorators into one. Options appear in --help in the order given."""

    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def repeated(*names: str, metavar: str, help: str) -> Decorator:
    """Declare an option that may be given several times."""
    return click.option(*names, metavar=metavar, multiple=True, help=help)


target_option = repeated(
    "--target",
    "targets",
    metavar="TAG",
    help=f"{join_words(PLATFORM_TABLE, 'or')}. Default: {join_words(Settings().targets)}.",
)
python_option = repeated(
    "--python",
    "pythons",
    metavar="VERSION",
    help=f"{', '.join(map(str, PYTHONS))} or a newer one. Default: {DEFAULT_PYTHON}.",
)
_windows_python_option = repeated(
    "--windows-python",
    "windows_pythons",
    metavar="PATH",
    help="A Windows CPython of your own, such as python.org's NuGet package.",
)
musl_python_option = repeated(
    "--musl-python",
    "musl_pythons",
    metavar="PATH",
    help="A CPython for musl to test in: a folder, an archive, or python.org's source archive.",
)
cibuildwheel_option = click.option(
    "--cibuildwheel",
    is_flag=True,
    default=None,
    help="Take settings from [tool.cibuildwheel] and CIBW_* variables.",
)
interpreter_option = click.option(
    "--python", metavar="PYTHON", help="An interpreter's path or version. Default: the active one."
)
cwd_option = click.option("--cwd", default=".", metavar="DIR", help="Folder to run the command in.")
out_option = click.option(
    "-o", "--out", default="wheelhouse", metavar="DIR", help="Output folder. Default: wheelhouse."
)
timeout_option = click.option(
    "--timeout", metavar="SECONDS", help="Stop a command after this long."
)
_vc_redist_option = click.option(
    "--vc-redist",
    is_flag=True,
    default=None,
    help="Assume that the Visual C++ Redistributable is installed.",
)
config_option = click.option(
    "--config", metavar="FILE", help="Settings file to use instead of this folder's."
)
audit_settings_options = _combine(
    config_option,
    repeated("--ignore", metavar="CODE", help="Ignore audit findings with this code."),
    repeated(
        "--external", "external_dlls", metavar="NAME", help="A library that is provided separately."
    ),
)
audit_options = _combine(audit_settings_options, _vc_redist_option)
index_options = _combine(
    click.option("-i", "--index-url", metavar="URL", help="Package index, as for pip."),
    repeated("--extra-index-url", metavar="URL", help="An extra index, as for pip."),
    repeated("-f", "--find-links", metavar="PLACE", help="A folder or page of files, as for pip."),
    click.option("--no-index", is_flag=True, help="Use only --find-links."),
    click.option("--offline", is_flag=True, help="Use only what is in the cache."),
)
files_option = repeated(
    "-r", "--requirement", "files", metavar="FILE", help="A requirements or lock file."
)
variant_index_option = repeated(
    "--variant-index",
    metavar="NAME=URL",
    help="An index or find-links page to use for these packages only.",
)
requirement_options = _combine(
    files_option,
    repeated("-c", "--constraint", "constraints", metavar="FILE", help="A constraints file."),
    click.option("--pre", is_flag=True, help="Allow pre-releases."),
    variant_index_option,
)
gpu_options = _combine(
    click.option(
        "--cuda",
        metavar="VERSION",
        help="Only builds for this CUDA version, or none for CPU builds.",
    ),
    click.option("--driver", metavar="VERSION", help="NVIDIA driver version. Default: detected."),
    repeated("--gpu", "gpus", metavar="CC", help="A compute capability, such as 8.6."),
    click.option(
        "--official-indexes",
        is_flag=True,
        help="Also ask the indexes where projects such as PyTorch keep their GPU builds.",
    ),
)
cuda_option = repeated("--cuda", metavar="VERSION", help="11.8, 12.9, 13.0 or none. Default: none.")
abi_option = click.option(
    "--abi", metavar="NAME", help="The C++ ABI for Windows: mingw or msvc. Default: mingw."
)
abi_options = _combine(
    abi_option,
    click.option("--sdk", metavar="DIR", help="Your copy of Microsoft's SDK, for --abi msvc."),
)
macos_sdk_option = click.option(
    "--macos-sdk", metavar="DIR", help="Your copy of Apple's SDK, for its frameworks."
)
job_options = _combine(
    click.argument("sources", nargs=-1, metavar="[SOURCE]..."),
    target_option,
    python_option,
    cuda_option,
    repeated("--torch", metavar="VERSION", help="Build against this PyTorch, such as 2.16."),
    abi_options,
    macos_sdk_option,
    cibuildwheel_option,
    out_option,
    repeated(
        "-r",
        "--requirement",
        "files",
        metavar="FILE",
        help="Build the wheels that these requirements need.",
    ),
    click.option(
        "--all-versions", is_flag=True, help="Build every release that a requirement allows."
    ),
    click.option(
        "--missing", is_flag=True, help="Skip wheels that the index or --out already has."
    ),
)
verbosity_options = _combine(
    click.option("-v", "--verbose", is_flag=True, help="Show the log as it is written."),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
)


def format_option(*others: str) -> Decorator:
    """Declare --format, with text, json and any other formats."""
    choice = click.Choice(["text", "json", *others])
    return click.option("--format", "format_", type=choice, default="text", help="Report format.")


debugging_options = _combine(
    click.option(
        "--debug", is_flag=True, default=None, help="Don't optimize, and keep debug information."
    ),
    repeated(
        "--sanitize",
        "sanitize",
        metavar="KIND",
        help="Instrument the code: undefined, address or coverage.",
    ),
)

target_run_options = _combine(
    repeated(
        "--with", "test_requires", metavar="REQ_OR_WHEEL", help="Also install this on the target."
    ),
    repeated("--env", "environment", metavar="NAME=VALUE", help="Set a variable on the target."),
    _vc_redist_option,
    _windows_python_option,
    musl_python_option,
    timeout_option,
    index_options,
    verbosity_options,
)


def access_from(options: dict[str, Any]) -> Access:
    """Collect the index options."""
    from portwright.workflows.shared.context import Access

    variants: dict[str, list[str]] = {}
    for pair in options.get("variant_index", ()):
        # NAME may be several names or globs. It has no colon, so a bare URL with a query fails.
        match = re.fullmatch(r"([\w.*, -]+)=(.+)", pair)
        if not match:
            raise click.UsageError("--variant-index takes NAME=URL, where NAME lists its packages.")
        variants.setdefault(match[1], []).append(match[2])
    return Access(
        variant_indexes=variants,
        other_indexes=options.get("other_indexes", ()),
        official_indexes=options.get("official_indexes", False),
        index_url=options["index_url"],
        extra_index_urls=options["extra_index_url"],
        find_links=options["find_links"],
        no_index=options["no_index"],
        offline=options["offline"],
    )


def job_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Collect the keyword arguments that `build_wheels` and `plan_builds` share."""
    unchanged = {
        name: options[name] for name in ("out", "config", "files", "all_versions", "missing")
    }
    return {**unchanged, "settings": settings_from(options), "access": access_from(options)}


def settings_from(options: dict[str, Any]) -> dict[str, object]:
    """Collect the options that were given and that correspond to settings."""
    from portwright.host.setting_values import PARSERS, TABLE_PARSERS, parse_pairs

    settings: dict[str, object] = {}
    for name, value in options.items():
        key = name.replace("_", "-")
        if key not in PARSERS or value in (None, ()):
            continue
        if key in TABLE_PARSERS:
            value = parse_pairs(value, repeatable=key == "config-settings")
        settings[key] = value
    return settings
