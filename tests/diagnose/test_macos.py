"""doctor's model of a macOS process, with real Mach-O files on this machine's disk."""

import pytest
from run_cli import report
from sample_projects import write_files
from tiny_binaries import contents
from tiny_macho import changed_after_signing, fat

from portwright.diagnose.process_model import ProcessModel

pytestmark = pytest.mark.compiled


@pytest.fixture
def faults(mac, tmp_path):
    """Write some files beside a universal Python, and return what keeps m.so from loading."""
    rpath = ("-rpath", "@loader_path/../lib")
    python = fat(mac.program(*rpath, arch="x86_64"), mac.program(*rpath))

    def find(files, machine="arm64", **options):
        write_files(tmp_path, contents({"env/bin/python": python, **files}))
        process = ProcessModel(str(tmp_path / "env/bin/python"), machine=machine, **options)
        return process.faults(str(tmp_path / "site/m.so"))

    return find


def codes(findings):
    return [finding.code for finding in findings]


def test_the_search_has_pythons_rpaths_and_dylds_variables(mac, faults, tmp_path, monkeypatch):
    a = mac.library("@rpath/liba.dylib", ["f"])
    files = {"site/m.so": mac.module(a, calls=["f"]), "site/spare/liba.dylib": a}
    (missing,) = faults(files)
    assert missing.code == "missing-library"
    assert missing.hint == f"Add {tmp_path}/site/spare to DYLD_FALLBACK_LIBRARY_PATH."
    monkeypatch.setenv("DYLD_FALLBACK_LIBRARY_PATH", str(tmp_path / "site/spare"))
    assert faults(files) == []
    monkeypatch.delenv("DYLD_FALLBACK_LIBRARY_PATH")
    assert faults({"env/lib/liba.dylib": a}) == []
    monkeypatch.setenv("DYLD_LIBRARY_PATH", str(tmp_path / "old"))
    (shadowed,) = faults({"old/liba.dylib": mac.library("@rpath/liba.dylib", ["other"])})
    assert (shadowed.code, "is found first" in shadowed.message) == ("shadowed-library", True)


def test_a_library_that_was_loaded_under_the_name_wins(mac, faults, tmp_path):
    a = mac.library("@rpath/liba.dylib", ["f"])
    files = {
        "site/m.so": mac.module(a, "-rpath", "@loader_path", calls=["f"]),
        "site/liba.dylib": a,
        "other/liba.dylib": mac.library("@rpath/liba.dylib", ["other"]),
    }
    (finding,) = faults(files, mapped=[str(tmp_path / "other/liba.dylib")])
    assert (finding.code, "was loaded earlier" in finding.message) == ("shadowed-library", True)


def test_the_slice_of_the_process_decides(mac, faults):
    files = {"site/m.so": mac.module(arch="x86_64")}
    assert faults(files, machine="x86_64") == []
    (finding,) = faults(files)
    assert "is for x86_64 (Mach-O), but the process is for arm64" in finding.message


def test_a_flat_symbol_is_blamed_only_if_dyld_names_it(mac, faults):
    files = {"site/m.so": mac.module(calls=["PyGone", "elsewhere"])}
    assert faults(files) == []
    error = "dlopen(/a_b/m.so, 0x0002): symbol not found in flat namespace '_PyGone'"
    (finding,) = faults(files, loader_error=error)
    assert finding.message == "m.so needs PyGone, which nothing in the process defines."
    assert "another Python" in finding.hint


def test_a_changed_library_and_homebrews_are_named(mac, faults):
    a = mac.library("@loader_path/liba.dylib", ["f"])
    brewed = mac.stub("/opt/homebrew/opt/absent/lib/libabsent.dylib", ["g"])
    files = {
        "site/m.so": mac.module(a, brewed, calls=["f", "g"]),
        "site/liba.dylib": changed_after_signing(a.bytes),
    }
    found = faults(files)
    assert codes(found) == ["missing-library", "bad-signature"]
    assert "Homebrew's copy" in found[0].hint


def test_doctor_audits_a_file_for_macos_on_another_system(mac):
    module = mac.module(mac.stub("/opt/local/lib/liba.dylib", ["f"]), calls=["f"])
    answer = report("doctor", module.path)
    assert (answer["codes"], answer["exit"]) == (["missing-library"], 1)
    assert "MacPorts" in answer["findings"][0]["message"]
