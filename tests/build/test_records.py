"""Build records, as `publish` reads them."""

import hashlib
import json

import pytest
from sample_projects import make_wheel

from portwright.build.record_checks import check_build_records
from portwright.build.records import read_record

TRIAL = {"python": "3.12", "ran_on": "Wine", "passed": True, "loaded": ["demo"], "command": None}


def with_format_1_record(wheel, **changes):
    record = {
        "format": 1,
        "artifact": wheel.name,
        "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
        "source_sha256": "0" * 64,
        "tools": {"portwright": "0.1.0", "portwright-code": "0" * 16, "clang": "22.1.0"},
        "jobs": {"0123456789abcdef": "demo cp312-win_amd64"},
        "tests_asked": True,
        "tested": True,
        "trials": [TRIAL],
        "findings": [],
        "skipped": [],
    }
    (wheel.parent / ".portwright").mkdir()
    (wheel.parent / f".portwright/{wheel.name}.json").write_text(json.dumps(record | changes))
    return wheel


def test_format_1_still_opens(tmp_path):
    wheel = with_format_1_record(make_wheel(tmp_path))
    record = read_record(wheel)
    assert record.artifact.tested
    assert record.is_up_to_date("0123456789abcdef", test=True)
    assert list(check_build_records([wheel])) == []


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"trials": [], "tests_asked": False, "tested": False}, "did not run it"),
        ({"sha256": "0" * 64}, "No build record"),
        ({"format": 99}, "No build record"),
        ({"trials": "damaged"}, "No build record"),
    ],
)
def test_a_wheel_that_no_record_shows_to_be_tested_gets_a_warning(tmp_path, changes, reason):
    (finding,) = check_build_records([with_format_1_record(make_wheel(tmp_path), **changes)])
    assert (finding.code, finding.severity) == ("not-tested", "warning")
    assert reason in finding.message
