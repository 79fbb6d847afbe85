import pytest

from portwright.check.languages.c_directives import lex, preprocess
from portwright.check.visibility import Visibility


@pytest.mark.parametrize(
    ("source", "with_msvc", "with_mingw"),
    [
        ("#ifdef _WIN32", "WINDOWS_ONLY", "WINDOWS_ONLY"),
        ("#ifndef _MSC_VER", "HIDDEN", "VISIBLE"),
        ("#if __GNUC__ >= 4 /* comment */", "HIDDEN", "VISIBLE"),
        ("#if HAVE_UNISTD_H", "HIDDEN", "FEATURE_TESTED"),
        ("#if defined(WITH_PLUGINS)", "OPTIONAL", "OPTIONAL"),
        ("#if LONG_MAX > 0x7fffffffL", "HIDDEN", "HIDDEN"),
        ("#define N 2\n#if N == 1\n#else", "VISIBLE", "VISIBLE"),
    ],
)
def test_the_visibility_after_a_condition(source, with_msvc, with_mingw):
    directives, _ = lex(source.encode())
    for msvc, expected in ((True, with_msvc), (False, with_mingw)):
        *_, last = preprocess(directives, {}, msvc=msvc, cxx=False)
        assert last.truth.visibility == Visibility[expected]
