"""Libraries that are built from source or by the user, and the hooks around a build."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path
from uuid import uuid4

import pytest
from sample_projects import c_project, commit_all, git, make_tar, write_files

from portwright import Failure, Step, build_wheels, export_toolchain
from portwright.host.hashes import sha256_of

pytestmark = pytest.mark.wine

BASE = {
    "LICENSE": "The licence of base",
    "base.h": "int base(void);",
    "base.c": "int base(void) { return BASE; }\n",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(base C)
        add_library(base base.c)
        target_compile_definitions(base PRIVATE BASE=${BASE})
        install(TARGETS base)
        install(FILES base.h TYPE INCLUDE)
    """,
}
MIDDLE = {
    "COPYING": "The licence of middle",
    "middle.h": "int middle(void);",
    "middle.c": "#include <base.h>\nint middle(void) { return base() + 1; }",
    "meson.build": """
        project('middle', 'c', version: '2.0')
        base = meson.get_compiler('c').find_library('base')
        middle = library('middle', 'middle.c', dependencies: base, install: true)
        import('pkgconfig').generate(middle)
        install_headers('middle.h')
    """,
}
# It has no configure script, so autoreconf makes one.
TOP = {
    "COPYING": "The licence of top",
    "top.h": "int top(void);",
    "top.c": "#include <middle.h>\nint top(void) { return middle() + 1; }",
    "configure.ac": """
        AC_INIT([top], [3.0])
        AM_INIT_AUTOMAKE([foreign])
        LT_INIT([win32-dll disable-static])
        MIDDLE=`$PKG_CONFIG --libs middle` || AC_MSG_ERROR([no middle])
        AC_SUBST([MIDDLE])
        AC_CONFIG_FILES([Makefile])
        AC_OUTPUT
    """,
    "Makefile.am": """
        lib_LTLIBRARIES = libtop.la
        libtop_la_SOURCES = top.c
        libtop_la_LDFLAGS = -no-undefined
        libtop_la_LIBADD = $(MIDDLE)
        include_HEADERS = top.h
    """,
}


def uses(library):
    module = {"top": f"#include <{library}.h>", "result": f"PyLong_FromLong({library}())"}
    return c_project(Path("p"), extension=f"libraries=['{library}']", **module)


def expect(number):
    return {"test-command": f'python -c "import demo; assert demo.answer() == {number}"'}


def build(project, **settings):
    steps = []

    def note(event):
        if isinstance(event, Step) and "the library" in event.text:
            steps.append(event.text.split()[3])

    return build_wheels(project, settings=settings, progress=note), steps


@pytest.fixture
def base(tmp_path):
    """Its archive differs from that of any earlier run, so that the cache doesn't have it."""
    files = {f"base-1.2/{name}": text for name, text in {**BASE, "note": str(uuid4())}.items()}
    archive = make_tar(tmp_path / "base-1.2.tar.gz", files)
    return {"source": str(archive), "sha256": sha256_of(archive), "args": ["-DBASE=40"]}


@pytest.mark.parametrize("target", ["win_amd64", "linux_aarch64", "macosx_arm64"])
def test_three_build_systems_run_in_order_and_once(base, server, target):
    shutil.copy(base["source"], server.folder)
    repository = commit_all(write_files(Path("middle").absolute(), MIDDLE))
    commit = git(repository, "rev-parse", "HEAD")
    libraries = {
        "top": {"source": str(write_files(Path("top"), TOP)), "requires": ["middle"]},
        "middle": {"source": f"git+{repository.as_uri()}@{commit}", "requires": ["base"]},
        "base": {**base, "source": f"{server.url}/base-1.2.tar.gz", "license": "MIT"},
    }
    settings = {"source-libraries": libraries, "targets": [target], **expect(42)}
    settings["build-tools"] = ["autoconf", "automake", "libtool", "make"]
    result, built = build(uses("top"), **settings)
    can_run = not target.startswith("macosx")
    assert (result.findings, result.artifacts[0].tested) == ((), can_run)
    assert built == ["base", "middle", "top"]
    with zipfile.ZipFile(result.artifacts[0].path) as wheel:
        texts = [wheel.read(name) for name in wheel.namelist() if "/licenses/" in name]
        sbom = json.loads(wheel.read("demo-1.0.dist-info/sboms/portwright.cdx.json"))
    assert {f"The licence of {name}".encode() for name in built} <= set(texts)
    assert ("base", "1.2") in [(each["name"], each["version"]) for each in sbom["components"]]

    write_files(Path("top"), {"top.c": TOP["top.c"].replace("+ 1", "+ 2")})
    result, built = build(Path("p"), **settings | expect(43))
    assert (built, result.artifacts[0].tested) == (["top"], can_run)


def test_a_library_is_built_once_for_all_pythons_and_its_patch_is_an_input(base):
    patch = "--- a/base.c\n+++ b/base.c\n@@ -1 +1 @@\n-int base(void) { return BASE; }\n"
    Path("fix.patch").write_text(patch + "+int base(void) { return BASE + 2; }\n")
    settings = {"source-libraries": {"base": {**base, "patches": ["fix.patch"]}}, **expect(42)}
    result, built = build(uses("base"), pythons=["3.12", "3.13"], **settings)
    assert (built, [each.tested for each in result.artifacts]) == (["base"], [True, True])
    Path("fix.patch").write_text(patch + "+int base(void) { return BASE + 3; }\n")
    result, built = build(Path("p"), **settings)
    assert (built, [each.code for each in result.findings]) == (["base"], ["command-failed"])


def test_a_library_that_fails_is_named_with_its_cause(base):
    write_files(Path("lib"), {**BASE, "base.c": "#include <zlib.h>"})
    result, _ = build(uses("base"), **{"source-libraries": {"base": {"source": "lib"}}})
    (error,) = result.findings
    assert (error.code, error.path) == ("source-library-failed", "base/base.c")
    assert error.hint == 'Add "zlib" to `requires` in [source-libraries.base].'
    result, _ = build(Path("p"), **{"source-libraries": {"base": {**base, "sha256": "0" * 64}}})
    assert [each.code for each in result.findings] == ["hash-mismatch"]
    cycle = {"a": {**base, "requires": ["b"]}, "b": {**base, "requires": ["a"]}}
    result, _ = build(Path("p"), **{"source-libraries": cycle})
    assert (result.exit_code, result.findings[0].message.count("->")) == (2, 2)


@pytest.mark.parametrize(
    ("table", "mention"),
    [
        ({"source": "https://example.invalid/a.tar.gz"}, "no `sha256`"),
        ({"source": "git+https://example.invalid/a@v1.0"}, "git\\+URL@COMMIT"),
        ({"source": "a", "sha256": "abc"}, "64 hexadecimal"),
        ({"source": "a", "arguments": []}, "unknown key 'arguments'"),
        ({"source": "a", "subdirectory": "../b"}, "within the source"),
        ({}, "no `source`"),
    ],
)
def test_a_bad_table_is_refused_before_any_work(table, mention):
    with pytest.raises(Failure, match=mention):
        build_wheels("absent", settings={"source-libraries": {"a": table}})


def test_a_prefix_that_the_user_built_is_an_input():
    shell = export_toolchain(out="tools").details["toolchain"]["files"]["shell"]
    write_files(Path("base"), BASE)

    def install(value):
        commands = f"cmake -B build base -DBASE={value} -DBUILD_SHARED_LIBS=ON"
        commands += " && cmake --build build && cmake --install build --prefix own"
        subprocess.run(["sh", "-c", f". {shell} && {commands}"], check=True, capture_output=True)

    install(42)
    settings = {"library-prefixes": ["own"], **expect(42)}
    result, _ = build(uses("base"), **settings)
    assert result.artifacts[0].tested
    assert [each.code for each in result.findings] == ["no-licence-notice"]
    install(41)
    assert "command-failed" in [each.code for each in build(Path("p"), **settings)[0].findings]


@pytest.mark.parametrize("target", ["win_amd64", "linux_x86_64"])
def test_hooks_run_at_their_moments(tmp_path, target):
    project = uses("base")
    write_files(project, BASE | {"CMakeLists.txt": ""})
    diary = tmp_path / "diary"
    version = "python -c 'import sys; print(sys.platform, sys.version_info[1], end=\"\")'"
    settings = {
        "before-all": [
            f"echo all >> {diary}",
            "$CC -c -DBASE=42 base.c && ar rcs {prefix}/lib/libbase.a base.o",
            "mv base.h {prefix}/include",
        ],
        "before-build": [
            "pip install six",
            "python -c 'import six'",
            f"echo build $({version}) >> {diary}",
        ],
        "before-test": f"echo test $({version}) >> {diary}\necho 'import demo' > made.py",
        "test-command": "python made.py",
        "ignore": ["no-licence-notice"],
    }
    result, _ = build(project, targets=[target], pythons=["3.12", "3.13"], **settings)
    assert [each.tested for each in result.artifacts] == [True, True], result.findings
    system = "win32" if target == "win_amd64" else "linux"
    first, *rest = diary.read_text().splitlines()
    assert first == "all"
    assert sorted(rest) == [f"{step} {system} {n}" for step in ("build", "test") for n in (12, 13)]
    assert (project / "base.h").exists()


@pytest.mark.parametrize("hook", ["before-all", "before-build", "before-test"])
def test_a_hook_that_fails_stops_the_job(hook):
    settings = {hook: "echo the reason\nfalse\necho too far", "test-command": "python -V"}
    result, _ = build(c_project(Path("p")), **settings)
    (error,) = result.findings
    assert (error.code, error.excerpt, result.artifacts) == ("hook-failed", "the reason", ())
    assert error.message.startswith(f"{hook} ended with exit code 1")


def test_a_prefix_beside_the_project_is_followed_through_links_and_never_changed():
    write_files(Path(), {"headers/value.h": "", "elsewhere.h": "#define VALUE 42\n"})
    Path("headers/value.h").unlink()
    Path("headers/value.h").symlink_to("../elsewhere.h")
    Path("own").mkdir()
    Path("own/include").symlink_to("../headers")
    table = {"portwright.toml": 'library-prefixes = ["../own"]\nenvironment.P = "{prefix}"'}
    module = {"top": "#include <value.h>", "result": "PyLong_FromLong(VALUE)"}
    setup = c_project(Path("p"), files=table, **module) / "setup.py"
    change = "import os\nopen(os.environ['P'] + '/include/value.h', 'a').write('// changed')\n"
    setup.write_text(change + setup.read_text())
    assert build(Path("p"), **expect(42))[0].artifacts[0].tested
    assert Path("elsewhere.h").read_text() == "#define VALUE 42\n"
    Path("elsewhere.h").write_text("#define VALUE 41\n")
    assert build(Path("p"), **expect(42))[0].findings[-1].code == "command-failed"
