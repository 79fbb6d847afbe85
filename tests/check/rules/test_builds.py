from pathlib import Path

import pytest
from marked_sources import assert_marked, checked

SETUP = """
    import sys
    from setuptools import Extension, setup
    readme = open("README.md").read()  # !default-encoding
    by_compiler = {"msvc": ["/O2"], "unix": ["-Wextra"]}
    flags, sources = [], ["a.c"]
    if sys.platform == "linux":
        flags.append("-Wshadow")
        sources.append("epoll.c")
    if has_flag("-Wconversion"): pass
    setup(
        ext_modules=[Extension("a", sources,
            extra_compile_args=["-O3", "-Wno-unused", "-fopenmp"],  # !gcc-flag
            libraries=["z", "rt"])],  # !unix-library
        package_data={"a": ["*.so"]},  # !library-name
        install_requires=["numpy", "uvloop>=1",  # !unix-dependency
            "gunicorn; os_name == 'posix'"],
    )
"""
CMAKE = """
    add_library(core SHARED a.c)  # !missing-export
    add_library(plugin MODULE a.c)
    target_compile_options(core PRIVATE -Wall -Wextra)  # !gcc-flag
    target_compile_options(core PRIVATE $<$<C_COMPILER_ID:GNU>:-Wshadow -Wundef>)
    target_link_libraries(core m dl)  # !unix-library
    string(APPEND CMAKE_C_FLAGS " -Wundef")  # !gcc-flag
    add_compile_options($<$<CONFIG:Debug>:-Wundef>)  # !gcc-flag
    #[[ target_link_libraries(core rt) ]]
    if(UNIX AND NOT APPLE)
      target_link_libraries(core rt)
      target_sources(core PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/epoll.c)
      add_subdirectory(daemon)
    elseif(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
      add_compile_options(-Wshadow)
    else()
      link_directories(/usr/local/cuda/lib64)  # !cuda-layout
    endif()
    add_custom_command(OUTPUT b COMMAND cp a b)  # !unix-shell
    install(TARGETS core LIBRARY DESTINATION lib)  # !cmake-install
    install(TARGETS plugin LIBRARY DESTINATION lib)
    if(WIN32)
      return()
    endif()
    target_link_libraries(core util)
"""
MESON = """
    project('a', 'c')
    cc = meson.get_compiler('c')
    rt = cc.find_library('rt')  # !unix-library
    m = cc.find_library('m', required : false)
    add_project_arguments(cc.get_supported_arguments('-Wshadow'), language : 'c')
    sources = ['a.c']
    if host_machine.system() == 'linux'
      sources += 'epoll.c'
    elif cc.get_id() != 'msvc'
      add_project_arguments('-Wundef', language : 'c')
    endif
    foreach name, value : {'a': 1}
      run_command('sh', name, check : value > 0 ? true : false)  # !unix-shell
    endforeach
    library('a', sources,
      c_args : ['-Wextra'])  # !gcc-flag
"""
BAZEL = """
    cc_library(
        name = "a",
        srcs = select({"@platforms//os:windows": ["a.c"], "//conditions:default": ["epoll.c"]}),
        copts = ["-Wno-sign-compare"],  # !gcc-flag
        linkopts = ["-ldl"] + if_not_windows(["-lrt"]),  # !unix-library
    )
    sh_binary(name = "install", srcs = ["install.sh"])  # !unix-shell
    genrule(name = "both", cmd = "cp $< $@", cmd_bat = "copy $< $@")
"""
BUILD_RS = """
    use cmake::Config;
    fn main() {
        let out = Config::new("lib").build();  // !mixed-cmake-profile
        println!("cargo:rustc-link-search=native=/usr/local/cuda/lib64");  // !cuda-layout
        println!("cargo:rustc-link-lib=static=culibos");  // !unix-library
        if cfg!(target_os = "linux") { println!("cargo:rustc-link-lib=rt"); }
        if !target.contains("msvc") { cc::Build::new().flag("-Wshadow"); }
        cc::Build::new().flag_if_supported("-Wundef");
        cc::Build::new().flag("-Wextra");  // !gcc-flag
        Command::new("make").status();  // !unix-shell
    }
"""
RUST = """
    use std::os::unix::fs::PermissionsExt;  // !unix-only-rust
    use std::{fs, os::unix::net};  // !unix-only-rust
    use libc::{malloc, mmap};  // !unix-only-rust
    #[cfg(unix)]
    use std::os::unix::io;
    #[cfg(all(not(windows), feature = "x"))]
    #[allow(unused)]
    mod daemon;
    cfg_if! { if #[cfg(unix)] { fn a() { libc::fork(); } } else { fn a() {} } }
    fn f() {
        // libc::fork()
        let home = env::var("HOME").unwrap();  // !home-variable
        unsafe { libc::fork(); libc::malloc(1) };  // !unix-only-rust
        if cfg!(unix) { std::os::unix::fs::symlink(a, b); }  // !unix-only-rust
        #[cfg(target_os = "linux")]
        { File::open("/tmp/x"); }
    }
"""
CARGO = """
    [dependencies]
    serde = "1"
    nix = "0.29"  # !unix-dependency
    [target.'cfg(unix)'.dependencies]
    daemonize = "0.5"
"""
PYPROJECT = """
    [project]
    keywords = ["uvloop"]
    dependencies = [
      "numpy",
      "uvloop",  # !unix-dependency
      "triton; sys_platform == 'linux'",
    ]
    [tool.setuptools.package-data]
    a = ["*.so"]  # !library-name
"""
NATIVE = {"a.c": "int a;", "epoll.c": "#include <sys/epoll.h>"}


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": SETUP, "README.md": "Caf\u00e9", **NATIVE},
        {
            "CMakeLists.txt": CMAKE,
            "daemon/CMakeLists.txt": "",
            "daemon/d.c": "#include <pwd.h>",
            **NATIVE,
        },
        {"meson.build": MESON, **NATIVE},
        {"BUILD.bazel": BAZEL, **NATIVE},
        {".bazelrc": "build:linux --copt=-Wall -Wundef\nbuild --copt=-Wno-error  # !gcc-flag"},
        {"build.rs": BUILD_RS},
        {"src/lib.rs": RUST, "src/daemon.rs": "use std::os::unix;", "Cargo.toml": CARGO},
        {"pyproject.toml": PYPROJECT},
        {"CMakeLists.txt": "if(WIN32)\nmessage(FATAL_ERROR no)  # !refuses-windows\nendif()"},
        {
            "setup.py": """
                import sys
                if sys.platform == "win32":  # !refuses-windows
                    sys.exit("not supported")
                import fcntl  # !unix-only-python
            """
        },
        {"CMakeLists.txt": "add_definitions(-D_USE_MATH_DEFINES)", "a.c": "double x = M_PI;"},
    ],
)
def test_findings(files):
    assert_marked(files)


def test_a_file_that_only_linux_builds_is_listed():
    report = checked({"meson.build": MESON, **NATIVE})
    assert [(s.what, s.reason[:18]) for s in report.skipped] == [("epoll.c", "Only other systems")]


def test_names():
    Path("tree").mkdir()
    Path("tree/link.py").symlink_to("aux.py")
    names = ("aux.py", "a:b", "Read.me", "read.me", "deep/" * 30 + "x")
    assert {f.code for f in checked(dict.fromkeys(names, "")).findings} == {
        "reserved-name",
        "illegal-name",
        "case-collision",
        "path-too-long",
        "symbolic-link",
    }
