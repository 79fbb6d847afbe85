"""Repairing wheels and programs for macOS, on Linux."""

import json
import os
import zipfile
from types import SimpleNamespace

import pytest
from sample_projects import make_wheel, members, write_files
from tiny_binaries import contents
from tiny_macho import ARM, INTEL, MODULE, UNIVERSAL, changed_after_signing, fat

from portwright import Failure, audit_files, guard_wheel, repair_wheel
from portwright.audit.reader import read_package
from portwright.audit.simulation import LoadSimulation
from portwright.formats.native import read_binary
from portwright.formats.wheel import ZIP_EPOCH, read_wheel
from portwright.model.component import Component
from portwright.model.platform import Platform
from portwright.model.settings import Settings
from portwright.model.target import Python, Target
from portwright.repair.bundle import bundle
from portwright.repair.library_hook import add_libraries, add_library_hook
from portwright.repair.named_libraries import find_named_libraries
from portwright.repair.notices.owners import PrefixOwners
from portwright.repair.notices.survey import BuildFacts, survey
from portwright.repair.programs import bundle_named_libraries, bundle_program_libraries
from portwright.workflows.shared.repair_plan import plan_wheel_repair

pytestmark = pytest.mark.compiled
PLATFORM = Platform("macOS", "arm64", None, (11, 0))
TARGET = SimpleNamespace(
    spec=SimpleNamespace(binary_format="Mach-O"), platform_info=PLATFORM, platform="macosx_arm64"
)


def wheel_of(folder, files, tag=ARM):
    return make_wheel(folder, tag=tag, files=contents({"demo/__init__.py": "", **files}))


def binary_in(wheel, member):
    with zipfile.ZipFile(wheel) as zip_:
        return read_binary(zip_.read(member))


def libraries_of(binary):
    return [need.name for need in binary.needs if "libSystem" not in need.name]


def codes(findings):
    return [finding.code for finding in findings]


def bundle_new(path, folders, scratch, platform=PLATFORM, edits=()):
    """Repair a wheel as `build` does."""
    plan = plan_wheel_repair(LoadSimulation(read_package(path), Settings()), folders, ambient=False)
    scratch.mkdir()
    options = {"epoch": ZIP_EPOCH, "log": print, "platform": platform, "edits": edits}
    return bundle(read_wheel(path), plan, scratch, **options)


@pytest.mark.parametrize("fixups", ["-fixup_chains", "-no_fixup_chains"])
def test_libraries_are_bundled_relinked_and_signed_reproducibly(mac, tmp_path, fixups):
    b = mac.library("@rpath/libb.1.dylib", ["g"], fixups)
    brewed = "/opt/homebrew/opt/a/lib/liba.dylib"
    a = mac.library(brewed, ["f"], b, "-rpath", "/build/lib", fixups, calls=["g"])
    wheel = wheel_of(tmp_path, {MODULE: mac.module(a, fixups, calls=["f"])})
    write_files(tmp_path / "x", {"liba.dylib": mac.library(brewed, ["f"], arch="x86_64").bytes})
    write_files(tmp_path / "libs", {"liba.dylib": a.bytes, "libb.1.dylib": b.bytes})
    result = repair_wheel(wheel, add_paths=["x", "libs"])
    assert result.findings == ()
    assert result.details["bundled"] == [str(tmp_path / "libs" / n.path.name) for n in (a, b)]
    copy = result.artifacts[0].path
    assert libraries_of(binary_in(copy, MODULE)) == ["@loader_path/.dylibs/liba.dylib"]
    bundled = binary_in(copy, "demo/.dylibs/liba.dylib")
    assert (bundled.soname, bundled.rpath) == ("/DLC/demo/.dylibs/liba.dylib", ())
    assert (libraries_of(bundled), bundled.signature) == (["@loader_path/libb.1.dylib"], "valid")
    with zipfile.ZipFile(copy) as zip_:
        extracted = zip_.extract("demo/.dylibs/liba.dylib", tmp_path / "out")
    listing = mac.tool("llvm-objdump", "--macho", "--dylibs-used", extracted)
    assert "@loader_path/libb.1.dylib (compatibility version" in listing
    for source, out in ((wheel, "again"), (copy, "twice")):
        again = repair_wheel(source, add_paths=["libs"], out=out)
        assert again.artifacts[0].path.read_bytes() == copy.read_bytes()


def test_a_universal_wheel_needs_a_library_for_both_processors(mac, tmp_path):
    both = [mac.library("@rpath/liba.dylib", ["f"], arch=arch) for arch in ("x86_64", "arm64")]
    module = fat(mac.module(both[0], calls=["f"], arch="x86_64"), mac.module(both[1], calls=["f"]))
    wheel = wheel_of(tmp_path, {MODULE: module}, UNIVERSAL)
    write_files(tmp_path, {"thin/liba.dylib": both[1].bytes, "fat/liba.dylib": fat(*both)})
    refused = repair_wheel(wheel, add_paths=["thin"])
    assert refused.exit_code and not refused.artifacts
    result = repair_wheel(wheel, add_paths=["thin", "fat"])
    assert result.findings == ()
    slices = binary_in(result.artifacts[0].path, MODULE).slices
    assert [libraries_of(each) for each in slices] == [["@loader_path/.dylibs/liba.dylib"]] * 2


def test_the_wheels_own_library_is_linked_by_its_place_and_a_signature_is_renewed(mac, tmp_path):
    own = mac.library("/build/libown.dylib", ["f"])
    files = {MODULE: mac.module(own, calls=["f"]), "demo/lib/libown.dylib": own}
    files["demo/n.so"] = changed_after_signing(mac.module(name="n").bytes)
    wheel = wheel_of(tmp_path, files)
    assert codes(audit_files(wheel).findings) == ["bad-signature", "off-search-path"]
    result = repair_wheel(wheel)
    assert (codes(result.findings), result.details["bundled"]) == (["bad-signature"], [])
    assert audit_files(result.artifacts[0].path).findings == ()
    module = binary_in(result.artifacts[0].path, MODULE)
    assert libraries_of(module) == ["@loader_path/lib/libown.dylib"]


def test_the_tag_is_raised_to_the_floor_of_a_bundled_library(mac, tmp_path):
    a = mac.library("@rpath/liba.dylib", ["f"], floor="13.0")
    linked = mac.stub("@rpath/liba.dylib", ["f"])
    wheel = wheel_of(tmp_path, {MODULE: mac.module(linked, calls=["f"])})
    result = repair_wheel(wheel, add_paths=[a.path.parent])
    assert codes(result.findings) == ["retagged"]
    assert "liba.dylib was built for macOS 13.0" in result.findings[0].message
    assert result.artifacts[0].path.name.endswith("-macosx_13_0_arm64.whl")


def test_python_is_never_bundled_and_an_external_library_keeps_homebrews_rpath(mac, tmp_path):
    python = mac.library("@rpath/libpython3.12.dylib", ["PyList_New"])
    wheel = wheel_of(tmp_path / "p", {MODULE: mac.module(python, calls=["PyList_New"])})
    refused = repair_wheel(wheel, add_paths=[python.path.parent])
    assert (codes(refused.findings), refused.artifacts) == (["missing-library"], ())
    omp = mac.library("@rpath/libomp.dylib", ["f"])
    module = mac.module(omp, "-rpath", "/build", "-rpath", "/opt/homebrew/lib", calls=["f"])
    settings = {"external-dlls": ["libomp*"]}
    wheel = wheel_of(tmp_path, {MODULE: module})
    result = repair_wheel(wheel, add_paths=[omp.path.parent], settings=settings)
    assert result.details["bundled"] == []
    assert binary_in(result.artifacts[0].path, MODULE).rpath == ("/opt/homebrew/lib",)


def test_a_header_with_no_room_is_reported_and_not_overwritten(mac, tmp_path):
    a = mac.library("liba.dylib", ["f"])
    wheel = wheel_of(tmp_path, {MODULE: mac.module(a, calls=["f"], pad="0")})
    with pytest.raises(Failure, match="no room in its header") as raised:
        repair_wheel(wheel, add_paths=[a.path.parent])
    assert "headerpad_max_install_names" in raised.value.finding.hint


@pytest.mark.parametrize("named", ["linux_x86_64", "macosx_10_9_x86_64", "macosx_14_0_universal2"])
def test_a_new_wheel_gets_the_targets_tag_whatever_its_backend_called_it(mac, tmp_path, named):
    a = mac.library("@rpath/liba.dylib", ["f"])
    module = mac.module(a, "-rpath", str(a.path.parent), calls=["f"])
    path = wheel_of(tmp_path, {MODULE: module}, f"cp312-cp312-{named}")
    wheel, findings = bundle_new(path, [a.path.parent], tmp_path / "scratch")
    assert (wheel.path.name, findings) == (f"demo-1.0-{ARM}.whl", [])
    assert "demo/.dylibs/liba.dylib" in wheel.members
    assert binary_in(wheel.path, MODULE).rpath == ()
    assert audit_files(wheel.path).findings == ()


def test_a_new_wheel_with_a_later_floor_says_so(mac, tmp_path):
    platform = Platform("macOS", "x86_64", None, (11, 0))
    for floor, tag, code in (("12.0", "12_0", "retagged"), ("11.3", "11_0", "too-new-for-tag")):
        path = wheel_of(tmp_path / floor, {MODULE: mac.module(arch="x86_64", floor=floor)}, INTEL)
        wheel, findings = bundle_new(path, [], tmp_path / tag, platform)
        assert wheel.path.name.endswith(f"macosx_{tag}_x86_64.whl")
        assert codes(findings) == [code]


def test_a_library_that_is_loaded_by_name_is_added_with_what_it_needs(mac, tmp_path):
    b = mac.library("@rpath/libb.dylib", ["g"])
    a = mac.library("@rpath/liba.26.dylib", ["f"], b, "-rpath", "/build", calls=["g"])
    files = {"liba.26.dylib": a.bytes, "liba.dylib": a.bytes, "libb.dylib": b.bytes}
    folders = [write_files(tmp_path / "libs", files)]
    named = find_named_libraries(["a"], folders, TARGET)
    assert {"a", "liba.dylib", "liba.26.dylib"} <= named[0].aliases
    with pytest.raises(Failure, match="no such shared library"):
        find_named_libraries(["liba.23.dylib"], folders, TARGET)
    pure = read_wheel(wheel_of(tmp_path, {}, "py3-none-any"))
    added = add_libraries(None, pure, named, PLATFORM, tmp_path / "named")
    edits = [lambda folder: add_library_hook(added, named, folder)]
    wheel, _ = bundle_new(added.path, folders, tmp_path / "scratch", edits=edits)
    library = binary_in(wheel.path, "demo.libs/liba.26.dylib")
    assert libraries_of(library) == ["@loader_path/../demo/.dylibs/libb.dylib"]
    assert audit_files(wheel.path).findings == ()


def test_a_bundled_library_gets_its_components_notice(mac, tmp_path):
    prefix = write_files(tmp_path / "prefix", {"lib/liba.1.dylib": mac.library("a", ["f"]).bytes})
    copy = {"demo/.dylibs/liba.1.dylib": (prefix / "lib/liba.1.dylib").read_bytes()}
    component = Component("a", "1", "MIT", "pkg:conda/a@1", files=frozenset({"lib/liba.1.dylib"}))
    owners = PrefixOwners(prefix, [component], [])
    facts = BuildFacts(Target("win_amd64", Python(12)), owners, [prefix / "lib"], [], [], [], None)
    (found,) = survey(None, facts, write_files(tmp_path / "wheel", copy))
    assert (found.label, found.uses, found.members) == ("a 1", {"bundled"}, set(copy))


def test_programs_get_their_libraries_beside_them(mac, tmp_path):
    b = mac.library("/build/libb.dylib", ["g"])
    a = mac.library("@rpath/liba.dylib", ["f"], b, calls=["g"])
    plugin = mac.library("@rpath/libplugin.2.dylib", ["h"])
    app = mac.program(a, "-rpath", "/build", calls=["f"])
    folder = write_files(tmp_path / "out", {"bin/app": app.bytes})
    programs = [folder / "bin/app"]
    programs[0].chmod(0o755)
    search = [each.path.parent for each in (a, b, plugin)]
    copies = bundle_named_libraries(
        None, programs, find_named_libraries(["plugin"], search, TARGET)
    )
    bundle_program_libraries(None, [*programs, *copies], search)
    names = ["app", "liba.dylib", "libb.dylib", "libplugin.2.dylib", "libplugin.dylib"]
    assert sorted(path.name for path in folder.glob("bin/*")) == names
    assert read_binary(programs[0].read_bytes()).rpath == ("@loader_path",)
    assert os.access(programs[0], os.X_OK)
    assert audit_files(folder).findings == ()


def test_a_guard_names_the_bundled_library_that_dyld_misses(mac, tmp_path):
    a = mac.library("@loader_path/.dylibs/liba.dylib", ["f"])
    files = {MODULE: mac.module(a, calls=["f"]), "demo/.dylibs/liba.dylib": a}
    guarded = guard_wheel(wheel_of(tmp_path, files)).artifacts[0].path
    assert "demo/_portwright_guard.py" in members(guarded)
    with zipfile.ZipFile(guarded) as zip_:
        source = zip_.read("demo/_portwright_guard.py")
    guard = {"__name__": "demo._portwright_guard", "__file__": str(tmp_path / "demo/guard.py")}
    exec(source, guard)
    assert "libSystem" not in json.dumps(guard["FACTS"])
    error = ImportError("dlopen(m.so, 0x0002): Library not loaded: @loader_path/.dylibs/liba.dylib")
    with pytest.raises(ImportError, match=r"demo/\.dylibs/liba\.dylib is missing\. Reinstall"):
        guard["explain"](error, MODULE)
