"""Commands that exit with 0 and have tested nothing."""

import pytest
from sample_projects import write_files

from portwright.verify.suites import why_suite_is_unverified

FILES = {
    "test_defines.py": '"""Tests."""\nimport demo\nX = 1\ndef test_a():\n    assert demo.f()\n',
    "test_calls.py": "def test_a():\n    pass\nif __name__ == '__main__':\n    test_a()\n",
    "test_marks.py": "import pytest\npytestmark = pytest.mark.slow()\ndef test_a(): pass\n",
    "test_main.py": "import unittest\nclass Test: pass\nunittest.main()\n",
    "smoke.py": "import demo\n",
}


@pytest.mark.parametrize(
    ("output", "unverified_reason"),
    [
        ("===== 3 passed, 1 skipped, 2 warnings in 0.12s =====", None),
        ("1 xfailed in 61.00s (0:01:01)", None),
        ("=== 1 failed in 0.1s ===\nan inner run\n=== 2 passed in 1.00s ===", None),
        ("..\n----\r\nRan 2 tests in 0.001s\r\n\r\nOK (skipped=1)\r\n", None),
        ("s.\n---\nRan 1 test in 0.000s\n\nOK (skipped=1)", None),
        ("3 files in 0.5s", None),
        ("", None),
        ("\x1b[33m=== \x1b[33m4 skipped\x1b[0m in 0.01s ===\x1b[0m", "ran no tests (4 skipped)"),
        ("=== 7 deselected, 1 warning in 0.01s ===", "ran no tests"),
        ("=== no tests ran in 0.01s ===", "ran no tests"),
        ("12 tests collected in 0.02s", "ran no tests"),
        ("Ran 0 tests in 0.000s\n\nOK", "ran no tests"),
        ("Ran 2 tests in 0.000s\n\nOK (skipped=2)", "ran no tests"),
        ("No tests were found!!!", "ran no tests"),
        ("=== 1 failed, 9 passed in 0.30s ===", "reported failures"),
        ("Ran 1 test in 0.000s\n\nFAILED (errors=1)", "reported failures"),
    ],
)
def test_the_closing_line_of_a_runner(tmp_path, output, unverified_reason):
    found = why_suite_is_unverified([(["runner"], output)], tmp_path)
    assert unverified_reason in found if unverified_reason else found is None


@pytest.mark.parametrize(
    ("command", "is_a_suite"),
    [
        ("python", False),
        ("python3.12 -u", False),
        ("python --version", False),
        ("cmd", False),
        ("pytest --version", False),
        ("python -m pytest --help", False),
        ("python test_defines.py", False),
        ("./test_defines.py", False),
        ("python test_calls.py", True),
        ("python test_marks.py", False),
        ("python test_main.py", True),
        ("python smoke.py", True),
        ("pytest", True),
        ("python -m pytest test_defines.py", True),
        ("python -m unittest", True),
        ("python -munittest", True),
        ("demo --version", True),
    ],
)
def test_commands_that_start_nothing(tmp_path, command, is_a_suite):
    unverified_reason = why_suite_is_unverified(
        [(command.split(), "1 passed in 0s" if is_a_suite else "")], write_files(tmp_path, FILES)
    )
    assert (unverified_reason is None) == is_a_suite


def test_one_real_suite_among_several_commands_will_do(tmp_path):
    runs = [(["python", "-V"], ""), (["pytest"], "1 skipped in 0.1s"), (["t"], "1 passed in 0.1s")]
    assert why_suite_is_unverified(runs, tmp_path) is None
    assert why_suite_is_unverified([], tmp_path) == "The test command is blank."


def test_a_pytest_that_never_finished_is_no_passed_suite(tmp_path):
    assert "never reported" in why_suite_is_unverified([(["pytest"], "..")], tmp_path)
