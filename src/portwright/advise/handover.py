"""Handing exact pins to pip or uv."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from portwright.advise.question import Question
from portwright.advise.terms import Solution
from portwright.host.installer_config import InstallerConfig
from portwright.model.findings import Failure


def pins_of(question: Question, solution: Solution) -> list[str]:
    """=== where == would let a variant in. A source that was named by its address stays so."""
    solver = question.solver()
    pins = []
    for name, pin in solution.items():
        if question.catalogue.is_given(name):
            hashed = f"#sha256={pin.choice.file.sha256}" * bool(pin.choice.file.sha256)
            pins.append(f"{name} @ {pin.choice.file.link.url}{hashed}")
        else:
            pins.append(f"{name}{question.catalogue.exactly(pin.choice.release)}")
    sources = (root for root in solver.roots if root.url and not question.catalogue.give(root))
    return [*pins, *(f"{r.name}[{','.join(r.extras)}] @ {r.url}" for r in sources)]


def with_hashes(question: Question, solution: Solution, pins: Sequence[str]) -> str:
    """The pins as a requirements file. Once one line has a hash, installers want one on each."""
    lines = []
    for (name, pin), text in zip(solution.items(), pins, strict=False):
        file, hashes = pin.choice.file, question.rules.hashes.get(name)
        if not hashes and not file.sha256:
            with question.catalogue.index.fetch(file).open("rb") as content:
                hashes = [hashlib.file_digest(content, "sha256").hexdigest()]
        lines.append(
            text + "".join(f" --hash=sha256:{h}" for h in sorted(hashes or [file.sha256 or ""]))
        )
    return "\n".join([*lines, *pins[len(lines) :]])


def installer_command(choice: str | None, python: str, has_pip: bool) -> list[str]:
    uv = shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent)
    if choice != "uv" and has_pip:
        return [python, "-m", "pip", "install"]
    if choice != "pip" and uv:
        # uv would stop at the first index that has the name, and not find the pin.
        return [uv, "pip", "install", "--python", python, "--index-strategy", "unsafe-best-match"]
    if choice != "uv" and find_spec("pip"):
        return [sys.executable, "-m", "pip", "--python", python, "install"]
    raise Failure(
        "missing-program",
        f"There is no {choice or 'pip or uv'} to install with.",
        f"Run `{python} -m ensurepip`, or install uv.",
    )


def installer_variables(config: InstallerConfig, folders: Sequence[Path]) -> Mapping[str, str]:
    """The places to look, as variables, so that no password stands in a command line."""
    links = [*config.find_links, *map(str, folders)]
    links = [
        link if "://" in link else Path(link).expanduser().absolute().as_uri() for link in links
    ]
    extra = " ".join(config.extra_index_urls)
    variables = {
        "PIP_INDEX_URL": config.index_url,
        "UV_DEFAULT_INDEX": config.index_url,
        "PIP_EXTRA_INDEX_URL": extra,
        "UV_INDEX": extra,
        "PIP_FIND_LINKS": " ".join(links),
        "UV_FIND_LINKS": ",".join(links),
        "PIP_CERT": config.cert,
        "SSL_CERT_FILE": config.cert,
        "PIP_CLIENT_CERT": config.client_cert,
        "SSL_CLIENT_CERT": config.client_cert,
        "PIP_PROXY": config.proxy,
        "PIP_TRUSTED_HOST": " ".join(config.trusted_hosts),
        "UV_INSECURE_HOST": " ".join(config.trusted_hosts),
    }
    return {**os.environ, **{name: value for name, value in variables.items() if value}}
