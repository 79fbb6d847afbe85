"""Options that several commands have, and their translation into the API's terms."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from portwright.workflows.steps.access import Access

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def repeated(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, metavar=metavar, multiple=True, help=help)


target_option = repeated(
    "--target",
    "targets",
    metavar="TAG",
    help="win_amd64 (the default), win_arm64, linux_x86_64 or linux_aarch64.",
)
python_option = repeated(
    "--python", "pythons", metavar="VERSION", help="3.10 to 3.14, 3.13t or 3.14t. Default: 3.12."
)
interpreter_option = click.option(
    "--python", metavar="PYTHON", help="An interpreter's path or version. Default: the active one."
)
cwd_option = click.option("--cwd", default=".", metavar="DIR", help="Folder to run the command in.")
out_option = click.option(
    "-o", "--out", default="wheelhouse", metavar="DIR", help="Default: wheelhouse."
)
timeout_option = click.option(
    "--timeout", metavar="SECONDS", help="Stop a command after this long."
)
_vc_redist_option = click.option(
    "--vc-redist",
    is_flag=True,
    default=None,
    help="Take the Visual C++ Redistributable to be installed.",
)
config_option = click.option(
    "--config", metavar="FILE", help="Settings file, in place of this folder's."
)
verdict_options = _together(
    config_option,
    repeated("--ignore", metavar="CODE", help="Leave out the audit's findings of this code."),
    repeated(
        "--external", "external_dlls", metavar="NAME", help="A library that something else brings."
    ),
)
audit_options = _together(verdict_options, _vc_redist_option)
index_options = _together(
    click.option("-i", "--index-url", metavar="URL", help="Package index, as for pip."),
    repeated("--extra-index-url", metavar="URL", help="A further index, as for pip."),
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
    help="An index or page of builds, for these packages only.",
)
requirement_options = _together(
    files_option,
    repeated("-c", "--constraint", "constraints", metavar="FILE", help="A file of constraints."),
    click.option("--pre", is_flag=True, help="Allow pre-releases."),
    variant_index_option,
)
gpu_options = _together(
    click.option(
        "--cuda", metavar="VERSION", help="Only builds for this CUDA, or none for the CPU."
    ),
    click.option("--driver", metavar="VERSION", help="NVIDIA's driver. Default: as detected."),
    repeated("--gpu", "gpus", metavar="CC", help="A compute capability, such as 8.6."),
)
cuda_option = repeated("--cuda", metavar="VERSION", help="11.8, 12.9, 13.0 or none, the default.")
job_options = _together(
    click.argument("sources", nargs=-1, metavar="[SOURCE]..."),
    target_option,
    python_option,
    cuda_option,
    out_option,
    repeated(
        "-r", "--requirement", "files", metavar="FILE", help="Build what these requirements lack."
    ),
    click.option("--all-versions", is_flag=True, help="Every release that a requirement allows."),
    click.option(
        "--missing", is_flag=True, help="Only what the index and --out have no wheel for."
    ),
)
noise_options = _together(
    click.option("-v", "--verbose", is_flag=True, help="Show the log as it is written."),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
)


def format_option(*others: str) -> Decorator:
    choice = click.Choice(["text", "json", *others])
    return click.option("--format", "format_", type=choice, default="text", help="Report format.")


common_options = _together(
    repeated(
        "--with", "test_requires", metavar="REQ_OR_WHEEL", help="Also install this on the target."
    ),
    repeated("--env", "environment", metavar="NAME=VALUE", help="Set a variable on the target."),
    _vc_redist_option,
    timeout_option,
    index_options,
    noise_options,
)


def access_from(options: dict[str, Any]) -> Access:
    from portwright.workflows.steps.access import Access

    variants: dict[str, list[str]] = {}
    for pair in options.get("variant_index", ()):
        if not (match := re.fullmatch(r"([\w.*, -]+)=(.+)", pair)):
            raise click.UsageError("--variant-index takes NAME=URL, with the packages it is for.")
        variants.setdefault(match[1], []).append(match[2])
    return Access(
        variant_indexes=variants,
        other_indexes=options.get("other_indexes", ()),
        index_url=options["index_url"],
        extra_index_urls=options["extra_index_url"],
        find_links=options["find_links"],
        no_index=options["no_index"],
        offline=options["offline"],
    )


def job_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """What `build` and `plan` both pass on."""
    same = {name: options[name] for name in ("out", "config", "files", "all_versions", "missing")}
    return {**same, "settings": settings_from(options), "access": access_from(options)}


def settings_from(options: dict[str, Any]) -> dict[str, object]:
    """The options that were given and are also settings."""
    from portwright.host.settings import READERS, TABLES, parse_pairs

    settings: dict[str, object] = {}
    for name, value in options.items():
        key = name.replace("_", "-")
        if key in READERS and value not in (None, ()):
            repeatable = key == "config-settings"
            settings[key] = parse_pairs(value, repeatable=repeatable) if key in TABLES else value
    return settings
