from pathlib import Path

from sample_projects import write_files

from portwright.runners.crash_reports import REPORT_FILE, NativeFrame, read_crashes
from portwright.verify.python_stack import read_python_stack

REPORTS = """
Windows fatal exception: access violation
Current thread 0x1 (most recent call first):
  File "handled.py", line 1 in earlier
crash b
process 2a
at 7f001234
from 99
7f000000-7f001000 r--p 00000000 08:01 12     /my env/demo.so
7f001000-7f002000 r-xp 00000000 08:01 12     /my env/demo.so
python

crash 6
python
Thread 0x2 (most recent call first):
  File "/env/lib/python3.12/threading.py", line 9 in wait

Current thread 0x1 (most recent call first):
  File "/env/lib/python3.12/site-packages/demo/core.py", line 5 in load
  File "/project/tests/test_caf\\xe9.py", line 7 in test_load
  File "/env/lib/python3.12/unittest/case.py", line 589 in _callTestMethod
end
crash 4
at 12
"""


def test_reports_that_were_cut_short_or_follow_other_output_are_kept_apart(tmp_path):
    write_files(tmp_path, {REPORT_FILE: REPORTS})
    first, second = read_crashes(tmp_path, str, windows=False)
    assert (first.code, first.process, first.python_stack) == (-11, 42, "")
    assert first.frames == (
        NativeFrame(Path("/my env/demo.so"), 0x1234, is_call=False),
        NativeFrame(None, 0x99, is_call=True),
    )
    stack = read_python_stack(second.python_stack, "/project")
    assert stack.lines == ["load at demo/core.py:5", "test_load at tests/test_café.py:7"]
    assert stack.unittest == "test_load of tests/test_café.py"
