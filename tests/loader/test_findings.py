"""The finding for a missing library, for each origin and each reader."""

import pytest

from portwright.loader.findings import missing_library
from portwright.loader.origins import origin_of

# The name, the code on Windows, whether to advise bundling, and whether it may be redistributed.
LIBRARIES = [
    ("msvcp140.dll", "missing-dll", True, True),
    ("msvcr100.dll", "missing-dll", True, True),
    ("cublas64_12.dll", "missing-dll", True, True),
    ("cudart64_102.dll", "missing-dll", True, True),
    ("libwinpthread-1.dll", "missing-dll", True, True),
    ("ucrtbased.dll", "debug-runtime", False, False),
    ("python312_d.dll", "debug-runtime", False, False),
    ("libomp140.x86_64.dll", "missing-dll", False, False),
    ("nvcuda.dll", "missing-dll", False, False),
    ("vulkan-1.dll", "missing-dll", False, True),
    ("python312.dll", "missing-dll", False, True),
    ("d3dx9_43.dll", "missing-dll", False, True),
    ("api-ms-win-core-nothing-l1-1-0.dll", "missing-dll", False, True),
    ("unknown.dll", "missing-dll", True, True),
]


@pytest.mark.parametrize(("name", "code", "bundle", "redistributable"), LIBRARIES)
def test_the_remedy_is_bundle_exactly_where_the_hint_says_so(name, code, bundle, redistributable):
    finding = missing_library(name, "m.pyd", None, windows=True, on_this_machine=False)
    assert (finding.code, finding.remedy) == (code, "bundle" if bundle else None)
    assert ("portwright repair --add-path" in finding.hint) == bundle
    origin = origin_of(name)
    assert (not origin or origin.is_redistributable) == redistributable
    for options in ({"on_this_machine": True}, {"on_this_machine": False, "in_wheel": False}):
        other = missing_library(name, "m.pyd", None, windows=True, **options)
        assert other.remedy is None
        assert "portwright repair" not in other.hint


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("libunknown.so", "Ship it where the loader looks."),
        ("libgomp.so.1", "Ship it where the loader looks, or link it statically."),
    ],
)
def test_the_hint_outside_a_wheel(name, hint):
    assert (
        missing_library(
            name, "app", None, windows=False, on_this_machine=False, in_wheel=False
        ).hint
        == hint
    )


def test_a_library_that_only_strings_name():
    finding = missing_library(
        "a.dll", "it needs b.exe", None, windows=True, on_this_machine=True, linked=False
    )
    assert finding.message == "it needs b.exe may load a.dll, which was not found."
