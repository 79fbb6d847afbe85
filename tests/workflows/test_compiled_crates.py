"""A second build reuses Cargo's crates, and gives what a first one would."""

import os
import re
from pathlib import Path

import pytest
from sample_projects import write_files

from portwright import Output, build_wheels, list_cache

pytestmark = pytest.mark.wine

PACKAGE = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
# It tells Cargo of neither the file nor the variable that it reads.
SCRIPT = """
    fn main() {
        let word = std::fs::read_to_string("word.txt").unwrap();
        let more = std::env::var("MORE").unwrap_or_default();
        println!("cargo:rerun-if-changed=build.rs\\ncargo:rustc-env=WORD={word}{more}");
    }
"""
MAIN = 'fn main() {{ println!("got {} {{}} {{}}", part::number(), env!("WORD")) }}'


def test_crates_are_reused_and_never_stale(tmp_path):
    name = "reused"
    files = {
        "Cargo.toml": PACKAGE.format(name) + '[dependencies]\npart = {path = "part"}',
        "build.rs": SCRIPT,
        "word.txt": "a",
        "src/main.rs": MAIN.format("x"),
        "part/Cargo.toml": PACKAGE.format("part"),
        "part/src/lib.rs": "mod linked; pub use linked::number;",
        "part/one/mod.rs": "pub fn number() -> u8 { 1 }",
        "part/two/mod.rs": "pub fn number() -> u8 { 3 }",
    }
    link = write_files(Path("p"), files) / "part/src/linked"
    link.symlink_to("../one")

    def build(edits, *, rebuild=False, **settings):
        for file in edits:
            os.utime(write_files(Path("p"), {file: edits[file]}) / file, (1e9, 1e9))
        events = []
        settings = {"targets": ["manylinux_x86_64"], "test-command": name, **settings}
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        report = build_wheels(
            "p", out=out, settings=settings, rebuild=rebuild, progress=events.append
        )
        log = "".join(event.text for event in events if isinstance(event, Output))
        build.archive = report.artifacts[0].path.read_bytes()
        return "Compiling part" in log, re.findall(r"got (.*)", log)[-1]

    assert build(files, rebuild=True) == (True, "x 1 a")
    first = build.archive
    assert "cargo-" in str(list_cache().details)
    assert build({"src/main.rs": MAIN.format("y")}) == (False, "y 1 a")
    assert build({"src/main.rs": MAIN.format("x")}) == (False, "x 1 a")
    assert build.archive == first
    assert build({"part/one/mod.rs": "pub fn number() -> u8 { 2 }"}) == (True, "x 2 a")
    assert build({"word.txt": "b"})[1] == "x 2 b"
    link.unlink()
    link.symlink_to("../two")
    assert build({})[1] == "x 3 b"
    assert build({}, environment={"MORE": "c"}) == (True, "x 3 bc")
