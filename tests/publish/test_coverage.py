"""Which builds a release is expected to have."""

import pytest

from portwright.publish.coverage import check_coverage
from portwright.publish.site_record import PublishedFile, SiteRecord
from portwright.publish.tags import supports_python


@pytest.mark.parametrize(
    ("label", "python", "expected"),
    [
        ("3.12", "3.12", True),
        ("3.12", "3.13", False),
        ("3.14", "3.14t", False),
        ("3.11+", "3.14", True),
        ("3.11+", "3.10", False),
        ("3.11+", "3.12+", True),
        ("3.11+", "3.14t", False),
        ("3.0+", "3.14t", True),
    ],
)
def test_which_pythons_a_label_supports(label, python, expected):
    assert supports_python([label], python) is expected


def wheel(text):
    version, platform, python = text.split()
    variant = version.partition("+")[2] or "cpu"
    return PublishedFile(text, "wheel", "demo", version, "", 0, variant, platform, [python])


@pytest.mark.parametrize(
    ("wheels", "missing"),
    [
        ("2 win_amd64 3.10, 2 win_amd64 3.11, 2 win_arm64 3.11", None),
        ("2 win_amd64 3.9, 2 win_amd64 3.11, 2 win_arm64 3.11", None),
        ("2 win_amd64 3.12, 2 win_amd64 3.11, 2 win_arm64 3.11", "win_arm64 for 3.12"),
        ("2 win_arm64 3.11+, 1 win_arm64 3.10+", None),
        ("2 win_amd64 3.10+, 1 win_arm64 3.10+", "win_arm64 for 3.11+"),
        ("2+cu129 win_amd64 3.12, 2 manylinux_2_28_aarch64 3.12", "win_amd64 for 3.12"),
        (
            "2+cu129 win_amd64 3.12, 2 win_amd64 3.12, 2 manylinux_2_28_x86_64 3.12",
            "manylinux_x86_64 cu129 for 3.12",
        ),
        ("2 any 3.0+, 1 win_amd64 3.12", None),
    ],
)
def test_missing_builds(wheels, missing):
    record = SiteRecord(list(map(wheel, wheels.split(", "))))
    messages = [finding.message for finding in check_coverage(record, [("demo", "2")])]
    assert messages == ([f"demo 2 is missing wheels: {missing}."] if missing else [])
