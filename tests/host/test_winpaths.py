import pytest
from sample_projects import write_files

from portwright.host.winpaths import Drives


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        (r"C:\src\Include\a.h", "{c}/src/include/a.h"),
        ("c:/SRC/new/File.obj", "{c}/src/new/File.obj"),
        (r"\\?\C:\src", "{c}/src"),
        (r"\src\include", "{c}/src/include"),
        (r"INCLUDE\A.H", "include/a.h"),
        (r"..\src\.\include", "../src/include"),
        (".", "."),
        (r"Z:\dev\null", "/dev/null"),
    ],
)
def test_paths_are_found_as_windows_would(tmp_path, windows, expected):
    write_files(tmp_path, {"src/include/a.h": ""})
    assert Drives(tmp_path).to_host(windows, tmp_path / "src") == expected.format(c=tmp_path)


def test_host_paths_come_back(tmp_path):
    drives = Drives(tmp_path / "c")
    assert drives.to_windows(tmp_path / "c/a b/é") == "C:\\a b\\é"
    assert drives.to_host(drives.to_windows(tmp_path / "x"), tmp_path) == str(tmp_path / "x")
