from pathlib import Path

import pytest

from portwright import Finding
from portwright.check.build_failures import add_rule_hint


@pytest.mark.parametrize(
    ("code", "output", "rule"),
    [
        ("missing-library", "a.c:1:10: fatal error: 'sys/mman.h' file not found", "posix-header"),
        ("missing-library", "lld: error: unable to find library -ldl", "unix-library"),
        ("missing-library", "lld: error: could not open 'rt.lib': no such file", "unix-library"),
        ("link-error", "ld.lld: error: undefined symbol: fork\n>>> a.o", "posix-function"),
        ("compile-error", "error: call to undeclared function 'mmap'; ISO C99", "posix-function"),
        ("build-failed", "ModuleNotFoundError: No module named 'fcntl'", "unix-only-python"),
        ("missing-library", "a.c:1:10: fatal error: 'yaml.h' file not found", None),
        ("link-error", "ld.lld: error: undefined symbol: poll(int)", None),
    ],
)
def test_a_rule_is_found_from_the_tools_output_and_not_from_the_wording(code, output, rule):
    before = Finding(code, "error", "Any words.", "Any hint.", excerpt=output)
    after = add_rule_hint(before, Path())
    if rule:
        assert after.code == rule or f"({rule})" in after.hint
    else:
        assert after == before
