"""What `why`, `support` and `install` share: the site that is meant, and the places to look."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from portwright.advise.catalogue import Catalogue
from portwright.advise.question import Question
from portwright.advise.site import Machine
from portwright.advise.terms import Rules
from portwright.cuda.detect import detect_nvidia
from portwright.cuda.variants import Hardware, parse_capability, parse_driver
from portwright.diagnose.interpreter import VERSION, Interpreter, find_interpreter
from portwright.formats.projects import gather
from portwright.formats.requirements import Wanted, quoted
from portwright.host.context import file_errors
from portwright.host.installer_config import read_installer_config
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.index.client import Index
from portwright.model.events import Progress
from portwright.model.findings import Failure, Skipped
from portwright.model.platform import Platform
from portwright.model.target import Python
from portwright.workflows.steps.access import Access, StrPath, open_context

_32_BIT = {"x86_64": "i686", "aarch64": "armv7l", "armv8l": "armv7l"}


def described_python(text: str) -> tuple[Python, int]:
    """The ABI, and the patch level."""
    match = VERSION.fullmatch(text.strip().lower())
    if not match or not 5 < int(match[1]) < 40 or (match[3] and int(match[1]) < 13):
        hint = "Give a version from 3.6 on, such as 3.12 or 3.14t, or an interpreter's path."
        raise Failure("unknown-python", f"{text!r} is not a Python that can be described.", hint)
    return Python(int(match[1]), bool(match[3])), int(match[2] or 99)


def parse_pip(text: str) -> tuple[int, ...]:
    if not (match := re.match(r"(\d{1,3})(?:\.(\d+))?(?:\.(\d+))?(?=$|[.a-z])", text.strip())):
        raise Failure("bad-setting", f"{text!r} is not a version of pip.", "Write it as 21.3.1.")
    return (int(match[1]), int(match[2] or 0), *([int(match[3])] if match[3] else []))


def _platform_of(python: Interpreter) -> Platform:
    tag = re.sub(r"[-.]", "_", python.platform)
    if python.macos:
        major, minor = map(int, [*python.macos.split("."), "0"][:2])
        # A Python that was built with an old SDK is told 10.16, whatever the truth.
        version = (max(major, 11), 0) if (major, minor) >= (10, 16) else (major, minor)
        return Platform("macOS", python.machine, None, version)
    if not tag.startswith("linux_"):
        return Platform.parse(tag)
    arch = _32_BIT.get(tag[6:], tag[6:]) if python.bits == 32 else tag[6:]
    glibc = re.search(r"(\d+)\.(\d+)", python.glibc or "")
    return Platform.parse(
        f"manylinux_{glibc[1]}_{glibc[2]}_{arch}" if glibc else f"musllinux_1_2_{arch}"
    )


def site_of(python: Interpreter) -> Machine:
    pip = python.installed.get("pip")
    pypy = python.implementation == "pypy"
    return Machine(
        _platform_of(python),
        Python(python.version[1], python.free_threaded),
        python.version[2],
        parse_pip(pip) if pip else None,
        pypy_abi=f"pypy3{python.version[1]}_pp73" if pypy else None,
    )


def find_site(
    target: str | None, python: StrPath | None, pip: str | None
) -> tuple[Machine, str, bool]:
    """The site, how its user starts Python, and whether that has pip.

    The active environment fills the gaps."""
    text = None if python is None else str(python)
    version = described_python(text) if text and re.fullmatch(r"(cp)?[\d.]+t?", text) else None
    has_pip = True
    if target and version:
        site = Machine(Platform.parse(target), *version)
    else:
        site = site_of(find_interpreter(None if version else text))
        if target or (version and version[0] != site.python):
            platform = Platform.parse(target) if target else site.platform
            site = Machine(platform, *(version or (site.python, 99)))
        else:
            has_pip = bool(site.pip or pip)
    command = quoted(text) if text and not version and not target else "python"
    return replace(site, pip=parse_pip(pip)) if pip else site, command, has_pip


def find_hardware(
    site: Machine, driver: str | None, gpus: Sequence[str], *, detect: bool
) -> Hardware | None:
    found = detect_nvidia() if detect and not (driver and gpus) else None
    capabilities = tuple(map(parse_capability, gpus))
    if not (driver or gpus or (found and found.gpus)):
        return None
    detected = tuple(gpu.capability for gpu in found.gpus if gpu.capability) if found else ()
    version = parse_driver(driver) if driver else found and found.driver
    return Hardware(version or None, capabilities or detected, site.platform.system == "Windows")


def read_wanted(
    requirements: Sequence[StrPath], files: Sequence[StrPath], constraints: Sequence[StrPath] = ()
) -> Wanted:
    with file_errors(Path()):
        wanted = gather(map(str, requirements), map(Path, files))
        config = read_installer_config()
        for path in (*constraints, *(c for c in config.constraints if "://" not in c)):
            wanted.read(Path(path), constraints=True)
    wanted.pre |= config.pre
    wanted.only_binary.update(map(canonicalize_name, config.only_binary))
    reason = "Only a build would tell what it needs."
    wanted.skipped += (Skipped(source, reason) for source in wanted.unread)
    if not wanted.requirements and (wanted.unread or not (requirements or files)):
        cause = f" {wanted.skipped[0].what}: {wanted.skipped[0].reason}" if wanted.skipped else ""
        hint = "Give a requirement such as 'numpy>=2', or a file of them with -r."
        raise Failure("bad-requirement", f"There is no requirement to look at.{cause}", hint)
    return wanted


def _pip_options(access: Access) -> tuple[str, ...]:
    words = ["--no-index"] * access.no_index + ["-i", access.index_url or ""] * bool(
        access.index_url
    )
    words += (word for url in access.extra_index_urls for word in ("--extra-index-url", url))
    return (*words, *(word for place in access.find_links for word in ("-f", str(place))))


@contextmanager
def open_question(
    wanted: Wanted,
    site: Machine,
    access: Access | None,
    progress: Progress | None,
    *,
    pre: bool = False,
) -> Iterator[Question]:
    given = access or Access()
    access = replace(
        given,
        index_url=wanted.index_url or given.index_url,
        extra_index_urls=(*given.extra_index_urls, *wanted.extra_index_urls),
        find_links=(*given.find_links, *wanted.find_links),
        no_index=given.no_index or wanted.no_index,
    )
    with open_context(access, progress, builds=False) as context:
        options = {"variant-indexes": access.variant_indexes} if access.variant_indexes else None
        reserved = SettingsStack(options, SettingsFile.find(Path.cwd())).resolve().variant_indexes
        catalogue = Catalogue(Index(context, reserved=reserved, locked=wanted.sources))
        for constraint in wanted.constraints:
            catalogue.give(constraint)
        site = replace(site, only_binary=frozenset(wanted.only_binary))
        others = {
            url: Catalogue(Index(context, reserved=reserved, also=url))
            for url in access.other_indexes
        }
        rules = Rules(
            pre=pre or wanted.pre, constraints=tuple(wanted.constraints), hashes=wanted.hashes
        )
        roots = tuple(wanted.requirements)
        yield Question(catalogue, site, roots, rules, "python", _pip_options(access), others)
