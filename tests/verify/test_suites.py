"""Commands that exit with 0 and have tested nothing."""

import pytest
from sample_projects import write_files

from portwright.verify.pytest_plugin import take_counts
from portwright.verify.suites import StepRun, why_suite_is_unverified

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
    found = why_suite_is_unverified([StepRun(["runner"], tmp_path, output)])
    assert unverified_reason in found if unverified_reason else found is None


@pytest.mark.parametrize(
    ("command", "is_a_suite"),
    [
        ("python", False),
        ("python3.12 -u", False),
        ("python --version", False),
        ("cmd", False),
        ("ls tests", False),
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
    output = "1 passed in 0s" if is_a_suite else ""
    run = StepRun(command.split(), write_files(tmp_path, FILES), output)
    assert (why_suite_is_unverified([run]) is None) == is_a_suite


def test_one_real_suite_among_several_commands_will_do(tmp_path):
    runs = [(["python", "-V"], ""), (["pytest"], "1 skipped in 0.1s"), (["t"], "1 passed in 0.1s")]
    assert why_suite_is_unverified([StepRun(words, tmp_path, text) for words, text in runs]) is None
    assert "starts no tests" in why_suite_is_unverified([])


def test_a_pytest_that_never_finished_is_no_passed_suite(tmp_path):
    assert "never reported" in why_suite_is_unverified([StepRun(["pytest"], tmp_path, "..")])


@pytest.mark.parametrize(
    ("notes", "unverified_reason"),
    [
        (["a ", "b ", "b 1 failed", "c ", "a 2 passed"], None),
        (["a ", "a 1 failed", "b ", "b 2 passed"], "reported failures"),
        (["a ", "b ", "b 2 passed"], "never reported"),
    ],
)
def test_each_outermost_run_of_pytest_counts(tmp_path, notes, unverified_reason):
    file = tmp_path / "counts"
    file.write_text("\n".join(notes))
    found = why_suite_is_unverified([StepRun(["all"], tmp_path, "", take_counts(file))])
    assert unverified_reason in found if unverified_reason else found is None


@pytest.mark.parametrize(
    ("words", "batch", "hides"),
    [
        (["cmd", "/c", "a & b"], "", True),
        (["cmd", "/c", "a | more"], "", True),
        (["cmd", "/c", 'a "x & y" 2>&1 && b'], "", False),
        (["t.bat"], "python a.py\r\necho done\r\n", True),
        (["cmd", "/c", "t.bat"], "@pytest\n\npytest b", True),
        (["t.bat"], "python a.py\nif errorlevel 1 exit /b 1\npython b.py\n", False),
    ],
)
def test_what_cmd_would_hide(tmp_path, words, batch, hides):
    (tmp_path / "t.bat").write_text(batch)
    assert bool(why_suite_is_unverified([StepRun(words, tmp_path, "")])) == hides
