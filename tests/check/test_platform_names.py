import pytest

from portwright.check.platform_names import flag_truth, platform_alternatives
from portwright.check.visibility import Visibility


@pytest.mark.parametrize(
    ("flag", "visibility"),
    [
        ("IS_LINUX", Visibility.HIDDEN),
        ("__APPLE__", Visibility.HIDDEN),
        ("onWindows", Visibility.WINDOWS_ONLY),
        ("USE_MSVC", Visibility.WINDOWS_ONLY),
        ("NO_LINUX", Visibility.FEATURE_TESTED),
        ("main_win", None),
        ("DEBUG", None),
    ],
)
def test_a_flag_is_evaluated_by_its_name(flag, visibility):
    truth = flag_truth(flag, msvc=True)
    assert (truth.visibility if truth else None) == visibility


def test_only_paired_names_are_alternatives():
    assert platform_alternatives(["io", "io_posix", "io_win32", "net_linux"]) == {
        "io_posix": Visibility.HIDDEN,
        "io_win32": Visibility.WINDOWS_ONLY,
    }
