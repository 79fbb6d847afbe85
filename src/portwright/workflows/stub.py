"""`stub`: write, for each release, an sdist that makes pip fail with an explanation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from portwright.formats.stub import MAX_BYTES, Stub, read_stub, stub_name, write_stub
from portwright.formats.wheel import Wheel, read_wheel
from portwright.index.client import Index
from portwright.index.pages import IndexFile
from portwright.model.findings import Artifact, Failure, Finding, Report
from portwright.workflows.shared.context import Access, StrPath, open_context
from portwright.workflows.shared.delivery import deliver

MAX_MESSAGE = 4000


def _python(interpreter: str, abi: str) -> str:
    """Describe the Pythons of a wheel tag, as in "3.10 and later"."""
    version = f"{interpreter[2:3]}.{interpreter[3:]}".rstrip(".")
    kind = {"cp": "", "py": "", "pp": "PyPy "}.get(interpreter[:2], f"{interpreter[:2]} ")
    if abi == "abi3":
        return f"{kind}{version} and later"
    return f"{kind}{version}t" if abi.endswith("t") else f"{kind}{version}"


def _supported(wheels: Iterable[Wheel]) -> list[str]:
    """Return a line for each platform and variant, with the Pythons that have wheels."""
    rows: dict[str, set[str]] = {}
    for wheel in wheels:
        place = max(tag.platform for tag in wheel.tags)
        if wheel.version.local:
            place += f" (+{wheel.version.local})"
        rows.setdefault(place, set()).update(_python(t.interpreter, t.abi) for t in wheel.tags)
    return [f"{place}: Python {', '.join(sorted(rows[place]))}" for place in sorted(rows)]


def _is_real(index: Index, file: IndexFile) -> bool:
    """Return whether an sdist is not a stub."""
    return (index.size(file) or 0) > MAX_BYTES or not read_stub(index.fetch(file))


def _releases(places: Sequence[Path]) -> dict[str, list[Wheel]]:
    """Group the wheels in some files and folders by release."""
    releases: dict[str, list[Wheel]] = {}
    for place in places:
        for wheel in map(read_wheel, sorted(place.glob("*.whl")) if place.is_dir() else [place]):
            releases.setdefault(stub_name(wheel), []).append(wheel)
    if not releases:
        message = f"There is no wheel in {places[0]}."
        raise Failure(
            "missing-file", message, "Build the wheels first: a stub takes their version."
        )
    return releases


def make_stubs(
    *places: StrPath,
    message: str = "",
    out: StrPath = "wheelhouse",
    access: Access | None = None,
) -> Report:
    """Write a stub for each release in wheels and folders, unless it has a real sdist."""
    if len(message) > MAX_MESSAGE:
        hint = "Shorten it, and link to a page with the rest."
        raise Failure("too-large", f"The message has more than {MAX_MESSAGE} characters.", hint)
    findings = []
    artifacts = []
    with open_context(access, builds=False) as context, context.cache.scratch() as scratch:
        for wheels in _releases([*map(Path, places or [out])]).values():
            first = wheels[0]
            index = Index(context, Path(out), *{wheel.path.parent for wheel in wheels})
            same = (f for f in index.files(first.name) if f.version.public == first.version.public)
            if real := next((f for f in same if not f.tags and _is_real(index, f)), None):
                text = f"{real.filename} is a real sdist, which a stub must not replace."
                hint = "To explain an unsupported platform, raise an error in its build script."
                findings.append(Finding("real-sdist", "error", text, hint))
                continue
            stub = Stub(f"{first.name} {first.version.public}", message.strip(), _supported(wheels))
            artifacts.append(Artifact(deliver(write_stub(stub, first, scratch), Path(out))))
    return Report(tuple(findings), tuple(artifacts))
