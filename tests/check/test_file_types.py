import pytest

from portwright.check.file_types import is_auxiliary, language_of


@pytest.mark.parametrize(
    ("path", "language", "auxiliary"),
    [
        ("src/a.C", "c", False),
        ("config.h.in", "c", False),
        ("tests/data/a.pyx", "cython", True),
        ("src/parser_test.rs", "rust", True),
        ("latest/meson.build", "meson", False),
        ("third_party/zlib.BUILD", "bazel", False),
        (".github/README", None, True),
    ],
)
def test_a_path_is_classified(path, language, auxiliary):
    assert (language_of(path), is_auxiliary(path)) == (language, auxiliary)
