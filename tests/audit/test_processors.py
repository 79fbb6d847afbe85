"""The audit on Linux processors that Portwright has no toolchain for."""

import pytest
from sample_projects import make_wheel
from tiny_binaries import contents, runpath

from portwright import Access, audit_files


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("tag", "arch", "loader"),
    [
        ("ppc64le", "powerpc64le", "ld64.so.2"),
        ("s390x", "s390x", "ld64.so.1"),
        ("riscv64", "riscv64", "ld-linux-riscv64-lp64d.so.1"),
        ("loongarch64", "loongarch64", "ld-linux-loongarch-lp64d.so.1"),
    ],
)
def test_a_wheel_is_audited_like_any_other(linux, tmp_path, tag, arch, loader):
    system = [
        linux.library("libc.so.6", ["getpid"], version="GLIBC_2.28", arch=arch),
        linux.library(loader, ["_dl_mcount"], arch=arch),
    ]
    library = linux.library("liba.so", ["f"], *system, calls=["getpid"], arch=arch)
    name = f"m.cpython-312-{arch}-linux-gnu.so"
    module = linux.module(library, runpath("$ORIGIN"), calls=["f"], arch=arch)

    def codes(platform, files):
        wheel = make_wheel(tmp_path, tag=f"cp312-cp312-{platform}", files=contents(files))
        return [f.code for f in audit_files(wheel, access=Access(no_index=True)).findings]

    whole = {name: module, "liba.so": library}
    assert codes(f"manylinux_2_28_{tag}", whole) == []
    assert codes(f"manylinux_2_17_{tag}", whole) == ["too-new-for-tag"]
    assert codes(f"manylinux_2_28_{tag}", {name: module}) == ["missing-library"]
    assert codes("manylinux_2_28_x86_64", whole) == ["wrong-architecture"]
