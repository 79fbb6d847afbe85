"""Rust's builds get their libraries, their version of Rust and their Python."""

from pathlib import Path

import pytest
from sample_projects import write_files

from portwright import build_wheels

pytestmark = pytest.mark.wine

MANIFEST = '[package]\nname = "demo"\nversion = "1.0.0"\nedition = "2021"\n'
# It builds as CMake with Ninja would, and then looks where Visual Studio would have put the result.
FOR_VISUAL_STUDIO = r"""
    use std::{env::var, process::Command};
    fn main() {
        assert_eq!(var("DEBUG").unwrap(), "false");  // or `cmake` would build RelWithDebInfo
        let out = var("OUT_DIR").unwrap();
        let steps = "mkdir $OUT_DIR/build && $CC -c part.c -o $OUT_DIR/part.o \
            && $AR rcs $OUT_DIR/build/libpart.a $OUT_DIR/part.o";
        assert!(Command::new("sh").args(["-c", steps]).status().unwrap().success());
        let rustc = Command::new(var("RUSTC").unwrap()).arg("-V").output().unwrap().stdout;
        assert!(rustc.starts_with(b"rustc 1.70."));
        println!(r"cargo:rustc-link-search=native={out}\build\Release");
        println!("cargo:rustc-link-lib=static=part");
    }
"""
CALLS = 'extern "C" {{ fn {0}() -> usize; }}\nfn main() {{ assert!(unsafe {{ {0}() }} > 0); }}'


def build(files, **settings):
    project = write_files(Path("p"), {"Cargo.toml": MANIFEST, **files})
    return build_wheels(project, settings={"test-command": "demo", **settings})


def test_an_old_rust_and_a_folder_of_visual_studios():
    files = {
        "rust-toolchain.toml": '[toolchain]\nchannel = "1.70"',
        "build.rs": FOR_VISUAL_STUDIO,
        "part.c": "long long part(void) { return 42; }",
        "src/main.rs": CALLS.format("part"),
    }
    result = build(files)
    assert (result.findings, result.artifacts[0].tested) == ((), True)


def test_a_rust_that_cannot_be_had():
    files = {"rust-toolchain": "nightly-2001-01-01\n", "src/main.rs": "fn main() {}"}
    (warning,) = build(files).findings
    assert (warning.code, warning.severity) == ("other-rust", "warning")
    (error,) = build(files, **{"rust-toolchain": "1.0"}).findings
    assert (error.code, error.severity) == ("no-rust", "error")


def links(*libraries):
    directives = "".join(f'println!("cargo:rustc-link-lib={name}");' for name in libraries)
    return {"build.rs": f"fn main() {{ {directives} }}", "src/main.rs": CALLS.format("zlibVersion")}


def test_a_library_that_a_link_lacks_is_fetched():
    result = build(links("z"))
    assert [each.code for each in result.findings] == ["dependencies-added"]
    assert result.artifacts[0].tested


def test_the_libraries_that_a_link_lacks_are_named():
    (error,) = build(links("one", "two")).findings
    assert error.message == "The libraries one, two were not found."


def test_keep_going_lists_rusts_errors():
    code = "fn main() {\nlet _ = first;\nlet _ = second;\nlet _: u8 = ();\n}"
    findings = build({"src/main.rs": code}, **{"keep-going": True}).findings
    assert [(each.line, each.excerpt.count("src/main.rs")) for each in findings] == [(2, 2), (4, 1)]
