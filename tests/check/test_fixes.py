import codecs
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from marked_sources import checked
from run_cli import portwright
from sample_projects import snapshot, write_files

from portwright import check_source
from portwright.build.patches import apply_patches
from portwright.check.document import SourceText
from portwright.check.edits import apply_fixes
from portwright.check.rule import Edit, safe

SAFE = [
    (
        "a.c",
        '#include <stdio.h>\nvoid f(char *p) { long a = (long)p; printf("%lx", a); }\n',
        "#include <stdio.h>\n#include <stdint.h>\n#include <inttypes.h>\n"
        'void f(char *p) { intptr_t a = (intptr_t)p; printf("%" PRIxPTR, a); }\n',
    ),
    (
        "a.c",
        "/* Licence */\nuint64_t x = 1UL << 40;\n",
        "/* Licence */\n#include <stdint.h>\nuint64_t x = UINT64_C(1) << 40;\n",
    ),
    (
        "a.c",
        "#include <string.h>\nvoid f(char *a, char *b) { bcopy(a, b, 2); }",
        "#include <string.h>\nvoid f(char *a, char *b) { memmove(b, a, 2); }",
    ),
    ("a.c", "#include <pwd.h>", "#ifndef _WIN32\n#include <pwd.h>\n#endif\n"),
    (
        "a.h",
        "#ifndef A\n#define A\nssize_t f(void);\n#endif\n",
        "#ifndef A\n#define A\n#include <stddef.h>\nptrdiff_t f(void);\n#endif\n",
    ),
    (
        "a.c",
        "#include <math.h>\ndouble x = M_PI;\n",
        "#ifndef _USE_MATH_DEFINES\n#define _USE_MATH_DEFINES\n#endif\n"
        "#include <math.h>\ndouble x = M_PI;\n",
    ),
    (
        "a.c",
        'void f(PyObject *a) { Py_ssize_t n; PyArg_ParseTuple(a, "l", &n); }',
        'void f(PyObject *a) { Py_ssize_t n; PyArg_ParseTuple(a, "n", &n); }',
    ),
    (
        "a.py",
        '"""Doc."""\nfrom __future__ import annotations\nx = open("/dev/null", "wb")  # kept\n',
        '"""Doc."""\nfrom __future__ import annotations\nimport os\n'
        'x = open(os.devnull, "wb")  # kept\n',
    ),
    (
        "a.py",
        "import os\né = 'é', os.getenv('PATH').split(':')\n",
        "import os\né = 'é', os.getenv('PATH').split(os.pathsep)\n",
    ),
    ("setup.py", "open(('README.md'),\n)\n", "open(('README.md'), encoding=\"utf-8\",\n)\n"),
    (
        "setup.py",
        "import os\nE(libraries=['z', 'rt', 'm'])\n",
        "import os\nimport sys\nE(libraries=['z'] if sys.platform == 'win32' else ['z', 'rt', "
        "'m'])\n",
    ),
    (
        "build.rs",
        'fn main() {\n    println!("cargo:rustc-link-lib=dl");\n}',
        'fn main() {\n    if std::env::var_os("CARGO_CFG_WINDOWS").is_none() {\n'
        '        println!("cargo:rustc-link-lib=dl");\n    }\n}',
    ),
    (
        "a.c",
        "#include <stdint.h>\nvoid f(void) { unsigned volatile long x = 1UL << 40; }",
        "#include <stdint.h>\nvoid f(void) { volatile uint64_t x = UINT64_C(1) << 40; }",
    ),
    (
        "a.c",
        "void f(union u v) { uint x = 1; v.uint = x; }",
        "void f(union u v) { unsigned x = 1; v.uint = x; }",
    ),
    (
        "a.rs",
        'fn f() { env::var("HOME").unwrap(); }',
        'fn f() { env::var("HOME").or_else(|_| env::var("USERPROFILE")).unwrap(); }',
    ),
]
UNSAFE = [
    (
        "a.c",
        "#include <stdlib.h>\nvoid f(int n) {\n  float t[n];\n}\n",
        "#include <stdlib.h>\n#ifdef _WIN32\n#include <malloc.h>\n#else\n#include <alloca.h>\n"
        "#endif\nvoid f(int n) {\n  float *t = (float *)alloca((n) * sizeof(float));\n}\n",
    ),
    (
        "a.c",
        "void f(long size);\n",
        "#include <stddef.h>\nvoid f(ptrdiff_t size);\n",
    ),
    (
        "a.py",
        "from multiprocessing import Pool\nwith Pool() as p:\n    print(p)\n\nprint(1)",
        'from multiprocessing import Pool\nif __name__ == "__main__":\n'
        "    with Pool() as p:\n        print(p)\n\n    print(1)\n",
    ),
    (
        "pyproject.toml",
        '[project]\ndependencies = ["uvloop>=1"]\n',
        "[project]\ndependencies = [\"uvloop>=1; sys_platform != 'win32'\"]\n",
    ),
]


@pytest.mark.parametrize(("name", "before", "after"), SAFE)
def test_safe_fixes(name, before, after):
    report = checked({name: before}, fix=True)
    assert Path("tree", name).read_text() == after
    assert not report.findings


@pytest.mark.parametrize(("name", "before", "after"), UNSAFE)
def test_unsafe_fixes_are_made_only_when_asked_for(name, before, after):
    assert [f.fix for f in checked({name: before}, fix=True).findings] == ["unsafe"]
    assert Path("tree", name).read_text() == before
    assert not checked({}, fix=True, unsafe_fixes=True).findings
    assert Path("tree", name).read_text() == after


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.c", "void f(char *s) { long n = strlen(s); g(&n); }"),
        ("a.cpp", "void f(char *s) { long n = strlen(s); std::min(n, other); }"),
        ("a.c", "#include <termios.h>\nstruct termios t;"),
        ("a.py", "def f():\n    open('/dev/null')\n    import os"),
        ("a.py", "import os\nhome = os.environ['HOME']"),
        ("a.c", "int64_t f(int64_t a) { return labs(a); }"),
        ("CMakeLists.txt", "install(TARGETS core Tool LIBRARY DESTINATION pkg)"),
        ("a.c", "ssize_t a;\nssize_t b; // portwright: ignore"),
        ("a.py", "def f(os): return open('/dev/null')"),
    ],
)
def test_what_could_change_behaviour_is_left(name, source):
    assert checked({name: source}, fix=True).findings
    assert Path("tree", name).read_text() == source


SOURCE = "// caf\u00e9\n#include <stdio.h>\nvoid f(char *p) {\n\tbzero(p, 1);\n}\n"
FIXED = SOURCE.replace("bzero(p,", "memset(p, 0,").replace("h>\n", "h>\n#include <string.h>\n")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(b"", "latin-1"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")],
)
def test_encoding_line_ends_and_mode_are_kept(mark, encoding, line_end):
    file = (
        write_files(Path("tree"), {"a.c": mark + SOURCE.replace("\n", line_end).encode(encoding)})
        / "a.c"
    )
    file.chmod(0o754)
    assert [(f.line, f.column) for f in check_source("tree").findings] == [(4, 2)]
    check_source("tree", fix=True)
    assert file.read_bytes() == mark + FIXED.replace("\n", line_end).encode(encoding)
    assert (file.stat().st_mode & 0o777, [p.name for p in file.parent.iterdir()]) == (
        0o754,
        ["a.c"],
    )


@pytest.mark.parametrize("word", [b"caf\xe9", b"\x93\xfa\x96\xe9", b"\xc4\x80\xff"])
def test_a_fix_that_copies_source_keeps_bytes_that_are_not_utf_8(word):
    source = b'#include <string.h>\nvoid f(char *p) { bcopy("%s", p, 2); }\n' % word
    (finding,) = checked({"a.c": source}).findings
    assert "\N{REPLACEMENT CHARACTER}" in finding.excerpt
    checked({}, fix=True)
    fixed = b'#include <string.h>\nvoid f(char *p) { memmove(p, "%s", 2); }\n' % word
    assert Path("tree/a.c").read_bytes() == fixed


def test_a_file_that_cannot_be_replaced_stays_whole_and_is_still_reported():
    tree = write_files(Path("tree"), {"a.c": SOURCE, "b.c": SOURCE})
    (tree / "a.c").chmod(0o444)
    report = check_source(tree, fix=True)
    assert [(tree / name).read_text() for name in ("a.c", "b.c")] == [SOURCE, FIXED]
    assert [f.path for f in report.findings] == ["a.c"]
    assert [(s.what, s.reason) for s in report.skipped] == [("Fixing a.c", "It is read-only.")]


def test_the_patch_does_what_the_fixes_do():
    files = {
        "a b/\u00e9.c": SOURCE.replace("\n", "\r\n").encode("latin-1"),
        "map.c": "#include <sys/mman.h>\nint f(void *p) { return munmap(p, 1); }",
    }
    patched, fixed = (write_files(Path(name), files) for name in ("patched", "fixed"))
    before = snapshot(patched)
    result = portwright("check", patched, "--diff", "--unsafe-fixes", errors="surrogateescape")
    assert snapshot(patched) == before
    assert result.stdout.startswith("diff --git") and "The patch has" in result.stderr
    diff = check_source(patched, diff=True, unsafe_fixes=True).details["diff"]
    Path("fix.patch").write_bytes(diff.encode(errors="surrogateescape"))
    apply_patches([Path("fix.patch")], patched)
    check_source(fixed, fix=True, unsafe_fixes=True)
    contents = [{p.name: p.read_bytes() for p in t.rglob("*.[ch]")} for t in (patched, fixed)]
    assert contents[0] == contents[1]
    assert "windows_mman.h" in contents[0]


@settings(max_examples=200)
@given(st.lists(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 3)), max_size=1), max_size=6))
def test_fixes_that_overlap_are_never_both_applied(spans):
    fixes = [safe(*(Edit(start, start + size, "X") for start, size in one)) for one in spans]
    text, applied = apply_fixes(SourceText(b"abcdefghijklmnop"), fixes)
    edits = {edit for fix in applied for edit in fix.edits}
    assert len(text.utf8) == 16 + sum(1 - (edit.end - edit.start) for edit in edits)
    assert bool(applied) == bool(fixes)


def test_a_local_function_is_moved_only_if_it_needs_nothing_local():
    source = """
        import multiprocessing
        def main(n):
            def work():
                print({})
            multiprocessing.Process(target=work)
    """
    assert checked({"a.py": source.format("n")}, fix=True, unsafe_fixes=True).findings
    assert not checked({"a.py": source.format(1)}, fix=True, unsafe_fixes=True).findings
    assert Path("tree/a.py").read_text() == textwrap.dedent("""
        import multiprocessing
        def work():
            print(1)


        def main(n):
            multiprocessing.Process(target=work)
    """)
