"""Files that cannot be checked out or unpacked on Windows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from portwright.check.file_types import is_auxiliary
from portwright.check.files import SourceTree
from portwright.check.rule import Rule
from portwright.loader.windows_names import check_windows_names
from portwright.model.findings import Finding, Severity

SYMBOLIC_LINK = Rule(
    code="symbolic-link",
    summary="The tree contains a symbolic link.",
    detail="Git for Windows checks out a link as a small text file, unless the user has enabled "
    "symbolic links.",
    hint="Replace it with a copy, or make the build use the link's target.",
    effect="build",
)


def file_name_findings(tree: SourceTree) -> Iterator[Finding]:
    """Report names that Windows does not allow, and symbolic links."""
    found = [
        # That warning is for the depth of site-packages, and a source tree is seldom so deep.
        replace(each, severity="note")
        if (each.code, each.severity) == ("path-too-long", "warning")
        else each
        for each in check_windows_names({name: name for name in tree.names})
    ]
    for path in tree.links:
        message = "This is a symbolic link, which Git for Windows checks out as a text file."
        is_minor = is_auxiliary(path) or path.endswith((".md", ".rst"))
        severity: Severity = "note" if is_minor else "warning"
        found.append(Finding(SYMBOLIC_LINK.code, severity, message, SYMBOLIC_LINK.hint, path))
    return (replace(finding, effect="build", compilers="all") for finding in found)
