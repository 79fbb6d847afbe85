import pytest

from portwright import Failure
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.settings import Settings
from portwright.toolchain.args.instrumenting import options_needing_a_runtime
from portwright.toolchain.sanitizers.kinds import instrumented_for, with_instrumentation


def test_options_in_variables_become_the_setting(monkeypatch):
    monkeypatch.setenv("LDFLAGS", "--coverage -s")
    given = Settings(environment={"CFLAGS": '-O1 -fsanitize=shift,address -DA="b  c"'})
    settings = with_instrumentation(given, PLATFORM_TABLE["win_amd64"])
    assert settings.sanitize == ("shift", "address", "coverage")
    assert instrumented_for(settings) == {"undefined", "address", "coverage"}
    assert settings.environment == {"CFLAGS": '-O1  -DA="b  c"', "LDFLAGS": "-s"}


@pytest.mark.parametrize(
    ("settings", "platform", "words"),
    [
        (Settings(sanitize=("address",)), "win_arm64", "--sanitize address can't be used for"),
        (Settings(sanitize=("coverage",), abi="msvc"), "win_amd64", "MSVC's ABI"),
        (Settings(sanitize=("adress",)), "linux_x86_64", "'adress'"),
        (Settings(environment={"CXXFLAGS": "-fsanitize=thread"}), "linux_x86_64", "in CXXFLAGS"),
    ],
)
def test_what_has_no_runtime_is_refused(settings, platform, words):
    with pytest.raises(Failure, match=words) as raised:
        with_instrumentation(settings, PLATFORM_TABLE[platform])
    assert (raised.value.finding.code, raised.value.exit_code) == ("no-sanitizer", 2)


def test_hardening_needs_no_runtime():
    assert not options_needing_a_runtime(["-fsanitize=cfi", "-fno-sanitize=address"])
    assert not options_needing_a_runtime(["-fsanitize=bounds", "-fsanitize-trap=all"])
    assert options_needing_a_runtime(["-fsanitize=bounds"])
