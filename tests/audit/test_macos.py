"""Auditing wheels for macOS whose binaries are compiled to be faulty."""

import pytest
from sample_projects import make_wheel, write_files
from tiny_binaries import contents
from tiny_macho import ARM, INTEL, MODULE, UNIVERSAL, changed_after_signing, fat

from portwright import audit_files, repair_wheel
from portwright.audit.checks import run_checks
from portwright.audit.reader import read_package
from portwright.model.settings import Settings

pytestmark = pytest.mark.compiled
HERE = ("-rpath", "@loader_path")


@pytest.fixture
def audit(tmp_path):
    def run(files, tag=ARM, **options):
        return audit_files(make_wheel(tmp_path, tag=tag, files=contents(files)), **options)

    return run


def verdict(report):
    return [f"{finding.severity} {finding.code}" for finding in report.findings]


def only(report, expected):
    """Return the message of a report's one finding."""
    assert verdict(report) == [expected]
    return report.findings[0].message


def test_a_sound_wheel_passes_and_says_what_was_not_checked(mac, audit):
    report = audit({MODULE: mac.module(calls=["puts", "PyList_New"])})
    assert report.findings == ()
    assert report.details["needs"][0]["macos"] == {"arm64": "11.0"}
    assert [each.what for each in report.skipped] == [
        "Whether macOS has libSystem.B.dylib, and the symbols that are used"
    ]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("/opt/homebrew/opt/a/lib/liba.dylib", "belongs to Homebrew"),
        ("/opt/local/lib/liba.dylib", "belongs to MacPorts"),
        ("/Users/me/miniforge3/lib/liba.dylib", "belongs to a conda environment"),
        ("/Users/me/build/liba.dylib", "at that very path"),
        ("/usr/lib/../local/lib/liba.dylib", "not part of macOS"),
        ("@rpath/liba.dylib", "not in the package"),
        ("@executable_path/liba.dylib", "starts at the program"),
        ("@rpath/libpython3.12.dylib", "one installation of Python"),
        ("/System/Library/Frameworks/Python.framework/Versions/2.7/Python", "of Python"),
    ],
)
def test_a_library_from_outside_is_missing(mac, audit, name, words):
    module = mac.module(mac.stub(name, ["f"]), "-rpath", "/usr/lib", calls=["f"])
    assert words in only(audit({MODULE: module}), "error missing-library")


def test_rpaths_are_inherited_and_start_at_the_file_that_has_them(mac, audit):
    b = mac.library("@rpath/libb.dylib", ["g"])
    a = mac.library("@rpath/liba.dylib", ["f"], b, calls=["g"])
    module = mac.module(a, "-rpath", "@loader_path/lib", calls=["f"])
    files = {MODULE: module, "demo/lib/liba.dylib": a}
    assert verdict(audit({**files, "demo/lib/libb.dylib": b})) == []
    assert verdict(audit({**files, "demo/lib/lib/libb.dylib": b})) == ["error off-search-path"]


def test_one_loader_path_means_another_file_in_each_folder(mac, audit):
    common = mac.library("@loader_path/libc.dylib", ["g"])
    a = mac.library("@loader_path/lib/liba.dylib", ["f"], common, calls=["g"])
    files = {MODULE: mac.module(common, a, calls=["f", "g"]), "demo/libc.dylib": common}
    assert verdict(audit({**files, "demo/lib/liba.dylib": a})) == ["error off-search-path"]


def test_a_loaded_library_serves_only_under_its_install_name(mac, audit):
    by_path = mac.stub("@loader_path/lib/liba.dylib", ["f"])
    files = {
        MODULE: mac.module(by_path, calls=["f"]),
        "demo/n.so": mac.module(mac.stub("@rpath/liba.dylib", ["f"]), name="n", calls=["f"]),
    }
    same = {**files, "demo/lib/liba.dylib": mac.library("@rpath/liba.dylib", ["f"])}
    other = {**files, "demo/lib/liba.dylib": mac.library("/DLC/liba.dylib", ["f"])}
    assert verdict(audit(same)) == ["warning load-order"]
    assert verdict(audit(other)) == ["error off-search-path"]


@pytest.mark.parametrize("fixups", ["-fixup_chains", "-no_fixup_chains"])
def test_a_symbol_must_be_in_the_library_that_it_names(mac, audit, fixups):
    inner = mac.library("@rpath/libinner.dylib", ["f"], fixups)
    linked = mac.stub("@rpath/liba.dylib", ["f"])
    files = {
        MODULE: mac.module(linked, *HERE, fixups, calls=["f"]),
        "demo/libinner.dylib": inner,
    }
    plain = mac.library("@rpath/liba.dylib", ["other"], inner, fixups)
    umbrella = mac.library("@rpath/liba.dylib", ["other"], "-reexport_library", inner, fixups)
    message = only(audit({**files, "demo/liba.dylib": plain}), "error missing-symbol")
    assert "needs f from @rpath/liba.dylib" in message
    assert verdict(audit({**files, "demo/liba.dylib": umbrella})) == []


def test_weak_symbols_and_libraries_may_be_missing(mac, audit):
    linked = mac.stub("@rpath/liba.dylib", ["f"])
    top = "void f(void) __attribute__((weak_import));"
    files = {"demo/liba.dylib": mac.library("@rpath/liba.dylib", ["other"])}
    assert verdict(audit({**files, MODULE: mac.module(linked, *HERE, calls=["f"], top=top)})) == []
    weakly = mac.module("-weak_library", linked, calls=["f"])
    assert "linked weakly" in only(audit({MODULE: weakly}), "warning missing-library")


def test_a_flat_lookup_that_nothing_satisfies_is_reported_as_surely_as_is_known(mac, audit):
    module = mac.module(calls=["forgotten", "objc_msgSend", "_ZSt9terminatev"])
    assert "needs forgotten, which" in only(audit({MODULE: module}), "warning missing-symbol")
    library = mac.library("@loader_path/libf.dylib", ["forgotten"])
    files = {MODULE: module, "demo/libf.dylib": library}
    only(audit(files), "warning missing-symbol")  # nothing loads the library
    assert verdict(audit({**files, "demo/n.so": mac.module(library, name="n")})) == []
    framework = mac.stub("/System/Library/Frameworks/A.framework/A", ["a"])
    only(audit({MODULE: mac.module(framework, calls=["forgotten"])}), "note missing-symbol")
    flat = audit({MODULE: mac.module("-flat_namespace", calls=["puts"])})
    assert flat.findings == ()
    assert "The symbols that m.cpython-312-darwin.so needs" in [s.what for s in flat.skipped]


def test_assembly_with_no_underscore_defines_nothing_for_c(mac, audit):
    module = mac.module(calls=["fast"], top='__asm__(".globl fast\\nfast: ret");')
    assert "needs fast," in only(audit({MODULE: module}), "warning missing-symbol")


def test_pythons_symbols_are_checked_against_the_tag(mac, audit):
    files = {"demo/m.so": mac.module(calls=["PyType_GetDict", "PyOS_AfterFork_Child"])}
    assert verdict(audit(files)) == []
    older = audit(files, "cp311-cp311-macosx_11_0_arm64")
    assert "PyType_GetDict, which Python 3.11 lacks" in only(older, "error missing-symbol")
    only(audit(files, "cp312-abi3-macosx_11_0_arm64"), "error abi3-violation")
    only(audit({MODULE: mac.module()}, "cp313-cp313-macosx_11_0_arm64"), "error wrong-python")
    only(audit({"m.cpython-312-aarch64-linux-gnu.so": mac.module()}), "error wrong-python")


@pytest.mark.parametrize(
    ("tag", "arch", "floor", "fixups", "expected"),
    [
        ("10_9_arm64", "arm64", "11.0", "-fixup_chains", []),
        ("11_0_arm64", "arm64", "14.0", "-fixup_chains", ["warning too-new-for-tag"]),
        ("12_0_arm64", "arm64", "12.3", "-fixup_chains", ["note too-new-for-tag"]),
        ("10_9_x86_64", "x86_64", "10.13", "-no_fixup_chains", ["warning too-new-for-tag"]),
        ("10_15_x86_64", "x86_64", "12.0", "-fixup_chains", ["error too-new-for-tag"]),
    ],
)
def test_the_floor_is_compared_with_the_tag(mac, audit, tag, arch, floor, fixups, expected):
    module = mac.module(fixups, arch=arch, floor=floor)
    assert verdict(audit({MODULE: module}, f"cp312-cp312-macosx_{tag}")) == expected


def test_signatures_are_required_on_arm64_alone(mac, audit):
    only(audit({MODULE: mac.module("-no_adhoc_codesign")}), "error bad-signature")
    only(audit({MODULE: changed_after_signing(mac.module().bytes)}), "error bad-signature")
    assert verdict(audit({MODULE: mac.module(arch="x86_64")}, INTEL)) == []
    changed = changed_after_signing(mac.module("-adhoc_codesign", arch="x86_64").bytes)
    only(audit({MODULE: changed}, INTEL), "warning bad-signature")


def test_every_slice_that_the_tag_promises_is_checked_and_no_other(mac, audit):
    brewed = mac.stub("/usr/local/opt/a/lib/liba.dylib", ["f"])
    module = fat(mac.module(brewed, calls=["f"], arch="x86_64"), mac.module())
    assert verdict(audit({MODULE: module})) == []
    message = only(audit({MODULE: module}, UNIVERSAL), "error missing-library")
    assert message.endswith("This is in its code for x86_64.")
    thin = audit({MODULE: mac.module()}, UNIVERSAL)
    assert "no x86_64 code" in only(thin, "error wrong-architecture")


def test_a_fat_module_needs_its_library_for_both_processors(mac, audit):
    linked = mac.stub("@loader_path/liba.dylib", ["f"])
    module = fat(*(mac.module(linked, calls=["f"], arch=arch) for arch in ("x86_64", "arm64")))
    files = {MODULE: module, "demo/liba.dylib": mac.library("liba.dylib", ["f"])}
    assert "is for arm64, not x86_64" in only(audit(files, UNIVERSAL), "error wrong-architecture")
    only(audit({MODULE: module}, UNIVERSAL), "error missing-library")


def test_a_binary_for_another_system_is_an_error(mac, linux, windows, audit):
    cases = [
        ({MODULE: mac.module(arch="x86_64")}, ARM, "macOS x86_64"),
        ({MODULE: mac.module(system="ios", floor="15.0")}, ARM, "iOS arm64"),
        ({MODULE: linux.module(arch="aarch64")}, ARM, "Linux arm64"),
        ({"demo/m.pyd": windows.module()}, INTEL, "Windows x86_64"),
        ({"demo/m.so": mac.module()}, "cp312-cp312-manylinux_2_28_aarch64", "macOS arm64"),
    ]
    for files, tag, words in cases:
        assert f"code for {words}:" in only(audit(files, tag), "error wrong-architecture")


def test_only_an_outside_rpath_that_is_tried_first_is_reported(mac, audit):
    a = mac.library("@rpath/liba.dylib", ["f"])
    first = mac.module(a, "-rpath", "/build", *HERE, calls=["f"])
    last = mac.module(a, *HERE, "-rpath", "/build", calls=["f"])
    only(audit({MODULE: first, "demo/liba.dylib": a}), "warning absolute-search-path")
    assert verdict(audit({MODULE: last, "demo/liba.dylib": a})) == []


def test_a_module_must_not_bring_a_python_of_its_own(mac, audit):
    python = mac.library("@loader_path/libpython3.12.dylib", ["PyList_New"])
    files = {MODULE: mac.module(python, calls=["PyList_New"]), "demo/libpython3.12.dylib": python}
    assert "a second Python" in only(audit(files), "error wrong-python")


def test_a_universal_wheel_may_have_a_thin_module_for_each_processor(mac, audit):
    files = {f"demo/{arch}/m.so": mac.module(arch=arch) for arch in ("arm64", "x86_64")}
    assert verdict(audit(files, UNIVERSAL)) == []


def test_a_plain_name_is_not_looked_for_in_the_rpaths(mac, audit):
    a = mac.library("liba.dylib", ["f"])
    files = {MODULE: mac.module(a, *HERE, calls=["f"]), "demo/liba.dylib": a}
    only(audit(files), "error off-search-path")


def test_a_repeated_rpath_is_an_error_with_a_recent_sdk_until_it_is_repaired(mac, audit, tmp_path):
    def repeating(floor):
        rpaths = ("-rpath", "@loader_path/a", "-rpath", "@loader_path/b")
        return mac.module(*rpaths, arch="x86_64", floor=floor).bytes.replace(b"path/b", b"path/a")

    tag = "cp312-cp312-macosx_26_0_x86_64"
    assert verdict(audit({MODULE: repeating("15.0")}, tag)) == []
    only(audit({MODULE: repeating("26.0")}, tag), "error duplicate-path")
    assert repair_wheel(tmp_path / f"demo-1.0-{tag}.whl").artifacts


def test_a_damaged_file_is_a_finding(mac, audit):
    assert "ends before" in only(audit({MODULE: mac.module().bytes[:-9]}), "error bad-binary")
    only(audit({"demo/liba.dylib": b"\0" * 64}), "error bad-binary")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("@rpath/liba.dylib", []),
        ("@loader_path/../other/liba.dylib", []),
        ("@loader_path/.dylibs/liba.dylib", ["missing-library"]),
        ("/opt/homebrew/lib/liba.dylib", ["missing-library"]),
    ],
)
def test_a_required_wheel_provides_only_what_a_path_could_reach(mac, tmp_path, name, expected):
    files = {MODULE: mac.module(mac.stub(name, ["f"]), calls=["f"]).bytes}
    package = read_package(make_wheel(tmp_path, tag=ARM, files=files, requires=["other"]))
    found = run_checks(package, Settings(), lambda *_: {"liba.dylib": "other 1.0"})
    assert [finding.code for finding in found.errors] == expected


def test_a_program_finds_libraries_from_its_own_folder(mac, tmp_path):
    b = mac.library("@executable_path/../lib/libb.dylib", ["g"])
    a = mac.library("@rpath/liba.dylib", ["f"], b, calls=["g"])
    app = mac.program(a, "-rpath", "@executable_path/../lib", calls=["f"])
    files = {"bin/app": app, "lib/liba.dylib": a, "lib/libb.dylib": b}
    folder = write_files(tmp_path / "app", contents(files))
    assert verdict(audit_files(folder)) == verdict(audit_files(folder / "bin/app")) == []
    (folder / "lib/libb.dylib").write_bytes(changed_after_signing(b.bytes))
    only(audit_files(folder / "bin/app"), "error bad-signature")
