"""Rewriting build.rs so that it sees the target."""

import pytest
from sample_projects import write_files

from portwright.build.cargo_scripts import (
    lines_that_see_linux,
    retarget_build_scripts,
    rewrite_for_target,
)
from portwright.build.working_copy import make_working_copy
from portwright.model.job import Job
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.settings import Settings
from portwright.model.target import DEFAULT_PYTHON, Target

LINKS = 'if cfg!(windows) { println!("cargo:rustc-link-lib=ws2_32"); }'
LINKS_ON_TARGET = LINKS.replace("windows", "all()")


def rewritten(script, platform="win_amd64"):
    return rewrite_for_target(script.encode(), PLATFORM_TABLE[platform]).decode()


@pytest.mark.parametrize(
    ("platform", "before", "after"),
    [
        ("win_amd64", "if cfg!(windows) { unix() }", "if cfg!(all()) { unix() }"),
        (
            "win_amd64",
            '#[cfg(any(unix, feature = "unix"))]',
            '#[cfg(any(any(), feature = "unix"))]',
        ),
        (
            "linux_aarch64",
            '#[cfg(all(target_arch = "x86_64", not(target_os = "macos")))]',
            '#[cfg(all(any(), not(target_os = "macos")))]',
        ),
    ],
)
def test_a_build_script_sees_the_target(platform, before, after):
    assert rewritten(before, platform) == after


@pytest.mark.parametrize(
    "script", ['cfg!(unix) && var("TARGET")', "#[cfg(windows)] use std::os::windows;"]
)
def test_a_script_that_knows_of_cross_builds_is_left_alone(script):
    assert rewritten(script) == script


@pytest.mark.parametrize(
    "choice",
    [
        'if cfg!(windows) { Command::new("cmd") } else { Command::new("sh") };',
        'let (a, b) = if cfg!(target_os = "windows") { ("cmd", "/C") } else { ("sh", "-c") };',
        'let w = cfg!(windows); let npm = if w { "npm.cmd" } else { "npm" }; Command::new(npm);',
        'use process; #[cfg(windows)] const P = "npm.cmd"; #[cfg(not(windows))] const P = "npm";',
        'if cfg!(unix) { println!("cargo:warning=x"); } else { Command::new("nuget").status(); }',
    ],
)
def test_the_choice_of_a_program_still_sees_linux_and_that_of_a_library_does_not(choice):
    assert rewritten(f"{choice}\n{LINKS}") == f"{choice}\n{LINKS_ON_TARGET}"


@pytest.mark.parametrize(
    ("platform", "disabled", "expected", "codes"),
    [
        ("win_amd64", (), LINKS_ON_TARGET, ["build-script-rewritten"]),
        ("win_amd64", ("build-scripts",), LINKS, ["build-script-sees-linux"]),
        ("manylinux_2_28_x86_64", (), LINKS, []),
    ],
)
def test_a_rewrite_is_reported_and_can_be_turned_off(tmp_path, platform, disabled, expected, codes):
    tree = write_files(tmp_path / "tree", {"Cargo.toml": "", "build.rs": LINKS})
    settings = Settings(disable_workarounds=disabled)
    job = Job("demo", tree, ".", Target(platform, DEFAULT_PYTHON), settings)
    source = make_working_copy(job, tmp_path)
    assert [finding.code for finding in retarget_build_scripts(source, job)] == codes
    assert (source.tree / "build.rs").read_text() == expected
    assert (tree / "build.rs").read_text() == LINKS


def test_the_name_of_a_program_that_is_not_started_is_the_targets():
    script = 'let exe = if cfg!(windows) { "a.exe" } else { "a" }; println!("cargo:x={exe}");'
    assert rewritten(script) == script.replace("windows", "all()")


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ('if cfg!(windows) { Command::new("cmd") } else { Command::new("sh") };', []),
        ('if cfg!(windows) { Command::new("cmd"); println!("cargo:rustc-link-lib=x"); }', [1]),
        (f'var("TARGET");\n{LINKS}', [2]),
        (f'var("CARGO_CFG_TARGET_OS");\n{LINKS}', []),
        ('#[cfg(target_os = "macos")] f();', []),
    ],
)
def test_what_still_sees_linux_and_may_matter_is_listed(script, lines):
    assert lines_that_see_linux(rewritten(script).encode(), PLATFORM_TABLE["win_amd64"]) == lines
