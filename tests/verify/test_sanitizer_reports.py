import pytest
from sample_projects import write_files

from portwright.verify.sanitizers.reports import SourceLine, memory_error
from portwright.verify.sanitizers.sources import SourceFiles


@pytest.fixture
def sources(tmp_path):
    names = ("py/m.c", "py/object.h", "lib/deep/x.c", "lib/a/twin.c", "lib/b/twin.c")
    return SourceFiles(write_files(tmp_path / "tree", dict.fromkeys(names, "")), "py")


@pytest.mark.parametrize(
    ("compiled_as", "found"),
    [
        ("./m.c", "m.c"),
        (r"C:\src\py\m.c", "m.c"),
        ("/cache/work/ab/w/src/lib/deep/x.c", "../lib/deep/x.c"),
        ("../../src/py/m.c", "m.c"),
        ("deep/x.c", "../lib/deep/x.c"),
        ("twin.c", None),
        ("/python/include/python3.12/object.h", None),
        ("/src/py/build/generated.c", None),
    ],
)
def test_a_file_is_the_projects_only_if_that_is_sure(sources, compiled_as, found):
    assert sources.find(compiled_as) == found


def test_the_place_of_an_allocation_is_not_given_as_that_of_the_fault(sources):
    log = (
        "==7==ERROR: AddressSanitizer: attempting double-free on 0x10 in thread T0:\n"
        "    #0 0x1  (/foreign.so+0x1)\n"
        "previously allocated by thread T0 here:\n"
        "    #0 0x2  (/own.so+0x2) (BuildId: ab)\n"
        "SUMMARY: AddressSanitizer: double-free (/foreign.so+0x1)\n"
    )
    lines = {"/own.so": [SourceLine("make", "m.c", 3)], "/foreign.so": []}
    finding = memory_error(log, None, sources, lambda module, *_: lines[module])
    assert (finding.code, finding.message, finding.path) == ("memory-error", "double-free.", None)
    assert "make at m.c:3" in finding.excerpt

    log = "==7==ERROR: AddressSanitizer failed to allocate 0x1000 bytes"
    assert memory_error(log, None, sources, lambda *_: []).code == "sanitizer-failed"


@pytest.mark.parametrize(
    ("log", "code"),
    [
        ("==7==Shadow memory range interleaves with a mapping. ABORTING.", "sanitizer-failed"),
        (
            "==7==ERROR: LeakSanitizer: detected memory leaks\nSUMMARY: AddressSanitizer: 9 byte",
            "memory-error",
        ),
        ("==7==WARNING: AddressSanitizer failed to allocate 0x1000 bytes", None),
    ],
)
def test_no_fatal_report_is_lost(sources, log, code):
    finding = memory_error(log, None, sources, lambda *_: [])
    assert (finding and finding.code) == code
