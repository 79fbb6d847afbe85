"""The libraries that a package leaves to the packages that it requires."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from portwright.audit.loading import Loading
from portwright.audit.verdict import Verdict
from portwright.cuda.toolkits import cuda_library
from portwright.formats.wheel import Wheel
from portwright.loader.origins import RENAMED, origin_of
from portwright.model.findings import Failure, Skipped
from portwright.model.target import DEFAULT_PYTHON, Target
from portwright.model.wording import listing

if TYPE_CHECKING:
    from packaging.requirements import Requirement

FindProviders = Callable[[Wheel, Target, Collection[str]], Mapping[str, str]]
"""Looks in a wheel's requirements for libraries, by lower-case name."""
CONDA = "its conda dependencies"


def _missing(loading: Loading, *kinds: str) -> list[str]:
    names = {link.need.name.lower() for link in loading.links if link.missing and not link.unusable}
    return sorted(n for n in names if not (origin := origin_of(n)) or origin.kind in kinds)


def _nvidia_wheel(name: str, requires: Iterable[Requirement]) -> str | None:
    if not (library := cuda_library(name)):
        return None
    majors = [toolkit[0] for toolkit in library.toolkits] or [11, 12, 13]
    stem = f"nvidia-{library.component}"
    wheels = {f"{stem}-cu{major}" for major in majors} | ({stem} if 13 in majors else set())
    for requirement in requires:
        own = canonicalize_name(requirement.name)
        # NVIDIA's toolkit package has an extra for each library.
        as_extra = own == "cuda-toolkit" and library.extra in requirement.extras
        if own in wheels or as_extra:
            extra = re.search(r'extra == "([\w.-]+)"', str(requirement.marker))
            return f"{requirement.name}, which " + (
                f"[{extra[1]}] adds" if extra else "it requires"
            )
    return None


def consult_requirements(loading: Loading, find: FindProviders, verdict: Verdict) -> Loading:
    """Load again with what the requirements bring. The index is asked only if that may help."""
    subject, wheel = loading.subject, loading.subject.wheel
    if subject.conda_index.get("depends"):
        names = _missing(loading, "cuda", "other", "vc-redist", "python")
        return loading.with_providers(dict.fromkeys(names, CONDA))
    if not wheel or not subject.platforms:
        return loading
    named = {name.lower() for _, binary in subject.fitting() for name in binary.names_in_text}
    wanted = filter(cuda_library, {*named, *_missing(loading, "cuda")})
    nvidia = {name: found for name in wanted if (found := _nvidia_wheel(name, wheel.requires))}
    loading = loading.with_providers(nvidia)
    # A name that a repair tool made up belongs to this wheel alone.
    missing = [name for name in _missing(loading, "cuda", "other") if not RENAMED.search(name)]
    if not missing or not wheel.requires:
        return loading
    python = subject.pythons[-1] if subject.pythons else DEFAULT_PYTHON
    python = max(python, DEFAULT_PYTHON) if subject.is_abi3 else python
    # Its requirements may well ask for a newer system than it does.
    platform = re.sub(r"_\d+_\d+", "", str(subject.platforms[0])).replace("manylinux", "linux")
    try:
        found_in = find(wheel, Target(platform, python), missing)
    except Failure as failure:
        what = f"Looking for {listing(missing)} in the wheels that it requires"
        verdict.skipped.append(Skipped(what, failure.finding.message))
        return loading
    return loading.with_providers({n: f"{own}, which it requires" for n, own in found_in.items()})
