"""The flags with which a failed call of cl or link is tried again."""

import pytest

from portwright.toolchain.args.retry_flags import duplicate_symbols, relax

OWN = "ld.lld: error: duplicate symbol: f\n>>> defined at a.obj\n>>> defined at b.obj\n"
OURS = "ld.lld: error: duplicate symbol: g\n>>> defined at a.obj\n>>> defined at libours.a(x.o)\n"
NO_VECTORS = ["-fno-vectorize", "-fno-slp-vectorize"]


@pytest.mark.parametrize(
    ("args", "errors", "expected"),
    [
        (["-fx", "-c"], "clang: error: unknown argument: '-fx'", ["-c"]),
        (["-mtune=y", "-c"], "error: unsupported argument 'y' to option '-mtune='", ["-c"]),
        ([], "error: '__builtin_x' needs target feature avx,bmi", ["-mavx", "-mbmi", *NO_VECTORS]),
        (["a.obj"], OWN, ["a.obj", "-Wl,--allow-multiple-definition"]),
        (["-Wl,--allow-multiple-definition"], OWN, ["-Wl,--allow-multiple-definition"]),
        (["-c"], "a.c:1:1: error: expected ';'", ["-c"]),
    ],
)
def test_only_what_microsofts_tools_accept_is_relaxed(args, errors, expected):
    assert relax(args, errors) == expected


def test_a_clash_with_portwrights_own_library_is_not_the_projects():
    assert duplicate_symbols(OWN + OURS) == ["f", "g"]
    assert duplicate_symbols(OWN + OURS, but_in="libours.a") == ["f"]
