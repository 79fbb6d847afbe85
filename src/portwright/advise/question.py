"""What is asked, and the same question put in other ways."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from portwright.advise.catalogue import Catalogue, by_name
from portwright.advise.site import Machine
from portwright.advise.solver import Solver
from portwright.advise.terms import Blocker, Rules, Solution, restated
from portwright.cuda.variants import toolkit_in
from portwright.formats.requirements import quoted
from portwright.host.credentials import redact

_MAX_ROUNDS = 10


@dataclass(frozen=True)
class Question:
    catalogue: Catalogue
    site: Machine
    roots: tuple[Requirement, ...]
    rules: Rules
    python: str = "python"
    """How the user starts it."""
    options: tuple[str, ...] = ()
    """What pip must be told, to look in the same places."""
    other_indexes: Mapping[str, Catalogue] = field(default_factory=dict)

    has_pip: bool = True

    @property
    def installer(self) -> str:
        pip = f"{self.python} -m pip install"
        return pip if self.has_pip else f"uv pip install --python {self.python}"

    def solver(self, **rules: bool) -> Solver:
        return Solver(self.catalogue, self.site, self.roots, replace(self.rules, **rules))  # type: ignore[arg-type]

    def having(self, requirement: Requirement, *, instead: str | None = None) -> Question:
        """With a requirement in place of those for its project, or else added."""
        name = canonicalize_name(instead or requirement.name)
        roots = [requirement if canonicalize_name(r.name) == name else r for r in self.roots]
        return replace(self, roots=tuple(dict.fromkeys([*roots, requirement])))

    def command(self) -> str:
        roots = [root for root in self.roots if self.site.applies(root)]
        words = [f"{r.name} @ {r.url}" if r.url else str(restated(r)) for r in roots]
        reserved = (p for name in by_name(roots) for p in self.catalogue.index.reserved_for(name))
        words += [*["--pre"] * self.rules.pre, *self.options]
        start = self.installer
        if places := list(dict.fromkeys(reserved)):  # pip can't keep an index to some packages
            start = f"portwright install --python {self.python}"
            patterns = ",".join(n for n in by_name(roots) if self.catalogue.index.reserved_for(n))
            words += [
                word for place in places for word in ("--variant-index", f"{patterns}={place}")
            ]
        return " ".join([start, *(quoted(redact(word)) for word in words)])


def clean(question: Question, **rules: bool) -> Solution | None:
    """A solution with nothing to compile."""
    found = question.solver(**rules).solve()
    return None if isinstance(found, Blocker) or any(p.compiles for p in found.values()) else found


def pinned(question: Question) -> tuple[Question, Solution] | None:
    """The question with the pins that make pip take wheels, where it would compile without."""
    wheels = None
    for _ in range(_MAX_ROUNDS):
        found = question.solver().solve()
        if isinstance(found, Blocker):
            return None
        if not (compiled := [name for name, pin in found.items() if pin.compiles]):
            return question, found
        if not (wheels := wheels or clean(question, sources=False)):
            return None
        roots = by_name(question.roots)
        older = [n for n in roots if n in found and wheels[n].version != found[n].version]
        if not (names := [name for name in (older or compiled) if name in wheels]):
            return None
        for name in names:
            own = roots[name][0] if name in roots else Requirement(name)
            question = question.having(restated(own, f"=={wheels[name].version}"))
    return None


def exact(question: Question, solution: Solution) -> Question:
    """The question as pip must be asked it, since pip knows nothing of toolkits."""
    asked, roots, solver = question, by_name(question.roots), question.solver()
    for name, pin in solution.items():
        is_variant = question.catalogue.has_labels(name) or solver.toolkit_of(pin.choice)
        if name in roots or (is_variant and not toolkit_in(name)):
            own = roots[name][0] if name in roots else Requirement(name)
            if not own.url:
                asked = asked.having(restated(own, question.catalogue.exactly(pin.choice.release)))
    return replace(asked, site=replace(asked.site, cuda=None))
