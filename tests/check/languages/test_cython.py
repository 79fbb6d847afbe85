import pytest

from portwright.check.languages.cython import from_cython


@pytest.mark.parametrize(
    ("cython", "python"),
    [
        ("cdef long a = 1, *b", "a: 'long' = 1; b: 'long*'"),
        ("from libc.stdlib cimport free", "from libc.stdlib import free"),
        ('cdef extern from "a.h" nogil:', 'with __extern__("a.h"):'),
        ("cpdef int f(self, long n=1) except -1:", "def f(n: 'long'):"),
        ("return <long>&x", "return __cast__['long'] @ +x"),
        ("x = a < b", "x = a < b"),
    ],
)
def test_a_statement_is_rewritten(cython, python):
    assert from_cython(cython) == python
