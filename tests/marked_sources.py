"""Sources that say what `check` should find in them: a comment with `!code` marks each line."""

import re
import textwrap
from pathlib import Path

from sample_projects import write_files

from portwright import check_source


def checked(files, *, fix=False, unsafe_fixes=False, **settings):
    """Write the files into the folder `tree`, and check it."""
    write_files(Path("tree"), files)
    report = check_source("tree", fix=fix, unsafe_fixes=unsafe_fixes, settings=settings)
    assert not [item for item in report.skipped if "Internal error" in item.reason]
    return report


def assert_marked(files, **settings):
    """Assert that the findings are exactly those that the files mark."""
    wanted = {
        (name, number, code)
        for name, content in files.items()
        for number, line in enumerate(textwrap.dedent(content).splitlines(), 1)
        for code in re.findall(r"(?<= !)[a-z]+(?:-[a-z]+)+", line)
    }
    report = checked(files, **settings)
    found = {(f.path, f.line, f.code) for f in report.findings}
    assert found == wanted, f"missed {wanted - found}, unwanted {found - wanted}"
    return report


def evaluate(shared, path, content):
    """Evaluate a path in a worker, in place of a parser that a file may crash."""
    return eval(path)
