"""Find the smallest changes that make a request work, and verify each by resolving again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from portwright.advise.blocker_findings import likely_meant
from portwright.advise.gpu_fit import find_gpu_problem
from portwright.advise.machine import (
    LATEST_PATCH,
    PIP_KNOWS_EVERY_PLATFORM_TAG,
    PIP_REJECTS_MALFORMED_REQUIREMENTS,
    Machine,
)
from portwright.advise.request import (
    InstallRequest,
    pin_to_wheels,
    pin_variants,
    solve_if_no_compiling,
)
from portwright.advise.requirements import by_project, rewrite, versions_in
from portwright.advise.sdist_problems import can_cross_compile, sdist_problems
from portwright.advise.solution import Blocker, Solution, root_project
from portwright.advise.torch_fit import extensions_in, mismatched_extension, torch_beside
from portwright.advise.torch_pairs import best_pair, extension_projects
from portwright.ecosystem.gpu_projects import gpu_projects
from portwright.formats.requirements import quote_argument
from portwright.host.background import Memo
from portwright.model.findings import Failure, Finding, has_errors
from portwright.model.platform import Platform
from portwright.model.platform_table import find_spec
from portwright.model.target import PYTHONS, Python

_MAX_ATTEMPTS = 10
_MAX_ROOTS_PREFETCHED = 3
_SUGGESTED_MINORS = range(8, 20)
# A Python newer than Portwright's own is suggested only if one of these releases has wheels for it.
_RECENT_RELEASES = 5

# Finding codes, by what might fix them.
_FIXED_BY_BUILDING = (
    "no-wheel-for-os",
    "no-wheel-for-arch",
    "no-wheel-for-abi",
    "python-too-new",
    "python-too-old",
    "source-only",
)
_FIXED_BY_ANOTHER_PLATFORM = (
    "no-wheel-for-os",
    "no-wheel-for-libc",
    "needs-64-bit",
    "system-too-old",
)
_SAME_ON_EVERY_MACHINE = (
    "unknown-package",
    "no-such-release",
    "yanked",
    "bad-metadata",
    "pre-release-only",
    "source-only",
    "unknown-extra",
    "sdist-fails",
    "import-name",
)


@dataclass(frozen=True)
class Remedy:
    """A change that would make the installation work, and its commands."""

    change: str
    commands: tuple[str, ...]
    installs: Mapping[str, str]
    """The versions that the requested projects would get."""
    verified: bool = True
    is_rollback: bool = False
    """Whether it pins whatever needs a compiler to older releases. That is listed late."""
    is_for_gpu: bool = False
    """Whether it gets a GPU build in place of one for the CPU. `install` shows only these."""

    def as_json(self) -> dict[str, object]:
        return {
            "change": self.change,
            "commands": self.commands,
            "installs": dict(self.installs),
            "verified": self.verified,
        }


def _passes_why(request: InstallRequest, solution: Solution) -> bool:
    """Return whether asking about a remedy's own command would give no error."""
    finder = request.finder()
    if find_gpu_problem(finder, request.hardware, solution):
        return False
    for pin in solution.values():
        sdist = request.catalogue.sdist(pin.candidate)
        if sdist and sdist.has_native_code and not pin.release.wheels:
            return False
        if has_errors(sdist_problems(finder, pin)):
            return False
    return True


def _lacks_its_torch(request: InstallRequest, solution: Solution) -> bool:
    finder = request.finder()
    if not extensions_in(finder, solution):
        return False
    return not torch_beside(finder, solution) or bool(mismatched_extension(finder, solution))


def _remedy(
    change: str, request: InstallRequest, solution: Solution, setup: Sequence[str]
) -> Remedy | None:
    is_pair = bool(request.options.extensions)
    if not is_pair and _lacks_its_torch(request, solution):
        # pip doesn't read labels, so the command has to name the builds that go together.
        pair = best_pair(replace(request, open_official=None), extension_projects(request))
        if not pair or any(pin.needs_compiler for pin in pair.solution.values()):
            return None
        request, solution = pair.request, pair.solution
    if not _passes_why(request, solution):
        return None
    requested = by_project(request.roots)
    installs = {name: str(pin.version) for name, pin in solution.items() if name in requested}
    is_plain = request.machine.cuda is None and not request.options.must_run_on
    final = request if is_plain else pin_variants(request, solution)
    # The command has no constraints file, so the versions that it decided are written out.
    for name in sorted(by_project(request.options.constraints).keys() & solution.keys()):
        root = request.root_for(name)
        if not root.url:
            final = final.with_requirement(rewrite(root, f"=={solution[name].version}"))
    # The remedy for a pair of torch and its extensions names that torch's build itself.
    if request.hardware and not is_pair and (cpu_only := _loses_gpu(request, solution)):
        change += f", where {cpu_only} is built for the CPU"
    # Only a build would show whether an sdist installs.
    verified = all(pin.candidate.is_wheel for pin in solution.values())
    return Remedy(change, (*setup, final.command()), installs, verified)


def _loses_gpu(request: InstallRequest, solution: Solution) -> str | None:
    """Name a project that keeps its GPU builds elsewhere, and whose plain wheel would be used."""
    for name, project in gpu_projects().items():
        pin = solution.get(name)
        is_plain = pin and project.labelled and not pin.version.local
        if pin and is_plain and project.is_cpu_only(pin.version, request.machine.platform):
            return name
    return None


def verify(change: str, request: InstallRequest, setup: Sequence[str] = ()) -> Remedy | None:
    """Return a remedy if a changed request installs without a compiler, and runs on the GPU.

    `setup` has the commands to run before the installation.
    """
    solution = solve_if_no_compiling(request)
    return _remedy(change, request, solution, setup) if solution else None


def _verify_with_pins(
    change: str, request: InstallRequest, setup: Sequence[str] = ()
) -> Remedy | None:
    """Do as `verify` does, but add pins if they avoid the compiler."""
    pinned = pin_to_wheels(request)
    return _remedy(change, pinned.request, pinned.solution, setup) if pinned else None


def _change_pip(request: InstallRequest, cause: Finding) -> Iterator[Remedy | None]:
    if cause.code == "pip-too-old":
        upgrade = f"{request.installer} --upgrade pip"
        yield _verify_with_pins("Upgrade pip", request.with_pip(None), [upgrade])
    is_strict = request.machine.pip_is_at_least(PIP_REJECTS_MALFORMED_REQUIREMENTS)
    if cause.code == "bad-metadata" and request.has_pip and is_strict:
        downgrade = f'{request.installer} "pip<24.1"'
        yield verify("Use an older pip that accepts it", request.with_pip((24, 0)), [downgrade])
    if cause.code == "pre-release-only" and not request.options.pre:
        with_pre = replace(request, options=replace(request.options, pre=True))
        yield verify("Allow pre-releases", with_pre)


def _change_name(request: InstallRequest, cause: Finding) -> Iterator[Remedy | None]:
    if cause.code not in ("unknown-package", "import-name") or len(cause.chain) != 1:
        return
    root = request.root_for(canonicalize_name(cause.chain[0]))
    meant = likely_meant(request.catalogue, root.name)
    if meant and meant.is_strong:
        corrected = rewrite(Requirement(meant.project), root.specifier, root.extras)
        changed = request.with_requirement(corrected, replacing=root.name)
        yield verify(f"If you meant {meant.project}", changed)


def _nearest_versions(request: InstallRequest, root: Requirement) -> Iterator[Remedy]:
    """Yield the closest release that works on each side of those that were requested."""
    catalogue = request.catalogue
    requested = [
        release.version
        for release in catalogue.releases(root.name)
        if root.specifier.contains(release.version, prereleases=True)
    ]
    candidates = request.without_compiling().finder().candidates(root.name, SpecifierSet())
    others = [candidate for candidate in candidates if candidate.version not in requested]
    pivot = max(requested or versions_in(root.specifier), default=None)
    above = [candidate for candidate in reversed(others) if pivot and candidate.version > pivot]
    below = [candidate for candidate in others if candidate not in above]
    sides = [above, below]
    if below and pivot and below[0].version.public == pivot.public:
        sides = [below]  # another build of the same version beats any newer version
    for side in sides:
        catalogue.prefetch_metadata(side[:1])
        for candidate in side[:_MAX_ATTEMPTS]:
            pin = rewrite(root, catalogue.exact_specifier(candidate.release))
            remedy = _verify_with_pins(f"Use {candidate.release}", request.with_requirement(pin))
            if remedy:
                yield remedy
                break


def _loosen(request: InstallRequest, root: Requirement) -> Remedy | None:
    """Find the version of one requested project that is compatible with the rest."""
    loosened = pin_to_wheels(request.with_requirement(rewrite(root, "")))
    if not loosened:
        return None
    version = loosened.solution[canonicalize_name(root.name)].version
    changed = loosened.request.with_requirement(rewrite(root, f"=={version}"))
    return verify(f"Use another version of {root.name}", changed)


def _change_versions(request: InstallRequest, cause: Finding) -> Iterator[Remedy | None]:
    if not solve_if_no_compiling(request):
        rollback = _verify_with_pins("Use older releases that have wheels", request)
        if rollback:
            yield replace(rollback, is_rollback=True)
            return
    restricted = [root for root in request.roots if root.specifier and not root.url]
    if cause.code == "version-conflict":
        for root in restricted[:_MAX_ATTEMPTS]:
            yield _loosen(request, root)
    elif blocked := by_project(restricted).get(root_project(cause)):
        yield from _nearest_versions(request, blocked[0])


def _could_help(request: InstallRequest, machine: Machine, cause: Finding) -> bool:
    """Check cheaply that the blocking project has a wheel for a machine, before resolving."""
    an_sdist_may_do = cause.code in ("requires-python", "version-conflict")
    if an_sdist_may_do or not cause.chain:
        return True
    return bool(request.catalogue.releases_with_wheels(cause.chain[-1], machine))


def _minors_to_try(request: InstallRequest, cause: Finding) -> list[int]:
    """List the minor versions of CPython to suggest: newer ones first, each nearest first."""
    machine = request.machine
    releases = request.catalogue.releases(cause.chain[-1]) if cause.chain else []
    wheels = [wheel for release in releases[:_RECENT_RELEASES] for wheel in release.wheels]
    interpreters = {tag.interpreter for wheel in wheels for tag in wheel.tags}
    known = [m for m in _SUGGESTED_MINORS if m <= max(PYTHONS).minor or f"cp3{m}" in interpreters]
    current = machine.python.minor
    minors = [current] if machine.python.free_threaded or machine.pypy_abi else []
    minors += (minor for minor in known if minor > current)
    minors += (minor for minor in reversed(known) if minor < current)
    return minors


def _change_python(request: InstallRequest, cause: Finding) -> Iterator[Remedy]:
    is_windows = request.machine.platform.system == "Windows"
    for minor in _minors_to_try(request, cause):
        machine = replace(
            request.machine, python=Python(minor), patch=LATEST_PATCH, pip=None, pypy_abi=None
        )
        if not _could_help(request, machine, cause):
            continue
        command = f"py -3.{minor}" if is_windows else f"python3.{minor}"
        changed = request.on_machine(machine, command)
        if remedy := verify(f"Use Python 3.{minor}", changed):
            yield remedy
            return


def _alternative_platforms(platform: Platform) -> Iterator[tuple[str, Platform]]:
    """Yield the other platforms that the same computer can run, each with its description."""
    if platform.system == "Windows":
        if platform.arch == "win32":
            yield "Use 64-bit Python", Platform.parse("win_amd64")
        if platform.arch == "win_arm64":
            yield "Use x64 Python, which Windows emulates", Platform.parse("win_amd64")
        arch = "aarch64" if platform.machine == "arm64" else "x86_64"
        yield "Use Linux, in WSL", Platform.parse(f"linux_{arch}")
    elif platform.system == "Linux":
        arch = {"i686": "x86_64", "armv7l": "aarch64"}.get(platform.arch, platform.arch)
        change = "Use a recent 64-bit Linux with glibc, such as a Debian container"
        yield change, Platform.parse(f"linux_{arch}")
    else:
        yield "Use a newer macOS", replace(platform, version=None)
        if platform.arch == "arm64":
            yield "Use an Intel Python, under Rosetta", replace(platform, arch="x86_64")


def _change_platform(request: InstallRequest, cause: Finding) -> Iterator[Remedy]:
    for change, platform in _alternative_platforms(request.machine.platform):
        machine = replace(request.machine, platform=platform, pip=None)
        if platform == request.machine.platform or not _could_help(request, machine, cause):
            continue
        changed = request.on_machine(machine, "python")
        if remedy := verify(change, changed):
            yield remedy
            return


def _leave_rosetta(request: InstallRequest, cause: Finding) -> Iterator[Remedy | None]:
    """An Intel Python runs on Apple silicon too, and nothing in its tags shows that it does."""
    platform = request.machine.platform
    if (platform.system, platform.arch) == (
        "macOS",
        "x86_64",
    ) and cause.code == "no-wheel-for-arch":
        machine = replace(request.machine, platform=replace(platform, arch="arm64"), pip=None)
        change = "If this Mac has Apple silicon, use an arm64 Python and not an Intel one"
        yield verify(change, request.on_machine(machine, "python"))


def _add_index(request: InstallRequest, cause: Finding) -> Iterator[Remedy | None]:
    for url, catalogue in request.indexes_to_try.items():
        arguments = (*request.index_arguments, "--extra-index-url", url)
        changed = replace(request, catalogue=catalogue, index_arguments=arguments)
        try:
            yield _verify_with_pins("Add another index", changed)
        except Failure as failure:
            request.catalogue.index.ignored_errors[url] = failure.finding


def can_build_for(machine: Machine, *, any_glibc: bool = False) -> bool:
    """Return whether `build` has a machine's tag, or with `any_glibc` a default that it accepts."""
    spec = find_spec(machine.platform)
    if not spec or machine.platform.system == "macOS":  # a Mac's own compiler is the better way
        return False
    accepts_default = any_glibc and spec.tags[0] in machine.platform.tags
    if str(machine.platform) not in spec.tags and not accepts_default:
        return False
    return machine.python in PYTHONS and machine.python.minor >= spec.oldest_python


def _cross_compile(request: InstallRequest, cause: Finding) -> Iterator[Remedy]:
    machine = request.machine
    if cause.code not in _FIXED_BY_BUILDING or not can_build_for(machine):
        return
    solution = request.solver().solve()
    if isinstance(solution, Blocker):
        return
    compiled = [pin for pin in solution.values() if pin.needs_compiler]
    finder = request.finder()
    if compiled and all(can_cross_compile(finder, pin) for pin in compiled):
        sources = " ".join(quote_argument(f"{pin.release.name}=={pin.version}") for pin in compiled)
        build = f"portwright build {sources} --target {machine.platform} --python {machine.python}"
        arguments = (*request.index_arguments, "-f", "wheelhouse")
        install = replace(request, index_arguments=arguments).command()
        yield Remedy("Build it on a Linux machine", (build, install), {}, verified=False)


def drop_extras(request: InstallRequest) -> Iterator[Remedy]:
    """Yield a remedy for each requirement whose extras are all that blocks the request."""
    for root in request.roots:
        if root.extras:
            change = f"Install it without [{','.join(sorted(root.extras))}]"
            if remedy := verify(change, request.with_requirement(rewrite(root, extras=()))):
                yield remedy


def prefetch_for_remedies(request: InstallRequest) -> None:
    """If pip is old, and so a likely cause, start fetching what its remedies will read."""
    if request.machine.pip_is_at_least(PIP_KNOWS_EVERY_PLATFORM_TAG):
        return
    Memo[None, object](lambda _: solve_if_no_compiling(request.with_pip(None))).start(None)
    finder = request.finder()
    for root in finder.roots[:_MAX_ROOTS_PREFETCHED]:
        if not root.url:
            wheels = (c for c in finder.candidates(root.name, SpecifierSet()) if c.is_wheel)
            request.catalogue.prefetch_metadata(islice(wheels, 1))


_Strategy = Callable[[InstallRequest, Finding], Iterator[Remedy | None]]


def find_remedies(
    request: InstallRequest, cause: Finding, *, change_versions: bool = True
) -> list[Remedy]:
    """Try each strategy against a finding. They mostly wait for the index, so run concurrently."""
    search = Memo[_Strategy, list[Remedy]](
        lambda strategy: list(filter(None, strategy(request, cause)))
    )
    small_changes: list[_Strategy] = [_change_pip, _change_name, _leave_rosetta, _add_index]
    if change_versions:
        small_changes.append(_change_versions)
    for strategy in small_changes:
        search.start(strategy)
    machine_matters = cause.code not in _SAME_ON_EVERY_MACHINE
    machine_is_last_resort = cause.code in ("pip-too-old", "version-conflict")
    if machine_matters and not machine_is_last_resort:
        needs_platform = cause.code in _FIXED_BY_ANOTHER_PLATFORM
        search.start(_change_platform if needs_platform else _change_python)
    remedies = [remedy for strategy in small_changes for remedy in search(strategy)]
    if machine_matters and not (remedies and machine_is_last_resort):
        remedies += search(_change_python) or search(_change_platform)
    return [*remedies, *search(_cross_compile)]
