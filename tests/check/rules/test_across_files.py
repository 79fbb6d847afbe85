"""Faults that show only when a value is followed through variables, calls or build files."""

from pathlib import Path

import pytest
from marked_sources import assert_marked, checked

MODES = {
    "io.c": """
        #include <stdio.h>
        #include "io.h"
        void start(Store *s, const char *name, const char *mode) { s->fp = fopen(name, mode); }
        void relay(Store *s, const char *mode) { start(s, "x", mode); }
        void start_log(Store *s, const char *mode) { s->log = fopen("log", mode); }
        void mend(Store *s, const char *mode) { mode = "wb"; s->fp = fopen("x", mode); }
        FILE *must_open(const char *name, const char *how) { return fopen(name, how); }
        void restart(Store *s) { s->fp = fopen("x", "w"); }  // !text-mode
    """,
    "use.c": """
        #include <stdio.h>
        #include "io.h"
        void put(Store *s, int n) { fwrite(&n, 4, 1, s->fp); fwrite(&n, 4, 1, s->log); }
        void say(Store *s) { fprintf(s->log, "done"); }
        void begin(Store *s, int raw) {
            start(s, "x", "w+");  // !text-mode
            relay(s, "a");  // !text-mode
            start(s, "w", "wb");
            start(s, "x", raw ? "wb" : "w");
            start_log(s, "w");
            mend(s, "w");
        }
        void wrapped(int n) {
            FILE *f = must_open("x", "w");  // !text-mode
            FILE *g = must_open("y", "w");
            fwrite(&n, 4, 1, f);
            fputs("n", g);
        }
        void local(int n, int more) {
            const char *mode = more ? "a" : "w";  // !text-mode
            const char *chosen = "w";
            if (more) chosen = "wb";
            FILE *f = fopen("x", mode), *g = fopen("y", chosen);
            fwrite(&n, 4, 1, f);
            fwrite(&n, 4, 1, g);
        }
    """,
    "io.h": "typedef struct { FILE *fp; FILE *log; } Store;",
}
DATA = {
    "CMakeLists.txt": """
        set(CMAKE_WINDOWS_EXPORT_ALL_SYMBOLS ON)
        file(GLOB CORE ${CMAKE_CURRENT_SOURCE_DIR}/core/*.c)
        add_library(core SHARED ${CORE})
        add_library(helper STATIC helper.c)
        add_executable(app app.c)
    """,
    "core/core.h": """
        extern int verbosity;  // !missing-export
        extern const char *names[];  // !missing-export
        extern int internal;
        extern void set(int verbosity, char *names[]);
        extern int from_helper;
    """,
    "core/marked.h": """
        #define CORE_API __declspec(dllexport)
        CORE_API extern int marked;
        extern int forgotten;  // !missing-export
    """,
    "core/data.c": 'int verbosity, internal, marked, forgotten; const char *names[] = {"a"};',
    "core/more.c": "int more(void) { return internal; }",
    "helper.c": "int from_helper = 1;",
    "app.c": "int main() { return verbosity + *names[0] + from_helper + marked + forgotten; }",
}
PYTHON = """
    import ctypes, os, shlex, subprocess, sys, sysconfig
    def load(name):
        file = "lib" + name + ".so"  # !library-name
        return ctypes.CDLL(os.path.join("here", file))
    def plugins(search_path, address):
        extra = os.getenv("PLUGIN_DIRS", "").strip()
        yield from extra.split(":")  # !unix-path
        yield from search_path.split(":")  # !unix-path
        yield ":".join(sys.path)  # !unix-path
        host, port = address.split(":")
        dirs = os.environ["XDG_DATA_DIRS"].split(":")
    def run(command):
        subprocess.check_call(command, shell=True)
    def tools(file):
        run(f"nm -D {file}")  # !unix-shell
        run("git describe 2>/dev/null")  # !unix-shell
        subprocess.run(shlex.split("gunzip data.gz"))  # !unix-shell
        subprocess.run(["git", "commit", "-m", "costs $USD"])
        print("nm -D")
    def flags():
        compiler = sysconfig.get_config_var("CC").split()  # !unix-only-python
        shared = sysconfig.get_config_vars()["LDSHARED"]  # !unix-only-python
        (opt,) = sysconfig.get_config_vars("OPT")  # !unix-only-python
        given = sysconfig.get_config_var("CFLAGS")
        safe = (sysconfig.get_config_var("LIBS") or "") + sysconfig.get_config_var("EXT_SUFFIX")
        return opt.split(), given.split() if given else []
"""


def test_a_text_mode_is_followed_to_fopen():
    assert_marked(MODES)
    assert not checked(MODES, fix=True, unsafe_fixes=True).findings
    assert 'start(s, "x", "w+b")' in Path("tree/use.c").read_text()


def test_data_that_another_binary_uses_must_be_marked():
    found = {f.excerpt.split()[-3]: f for f in assert_marked(DATA).findings}
    assert (found["verbosity;"].severity, found["verbosity;"].compilers) == ("warning", "msvc")
    assert (found["forgotten;"].severity, found["forgotten;"].compilers) == ("error", "all")


def test_names_path_lists_tools_and_sysconfig_in_python():
    findings = assert_marked({"a.py": PYTHON}).findings
    assert "note" not in {finding.severity for finding in findings}


def test_what_is_usually_harmless_is_a_note():
    fork = "import os\ndef f(): os.fork()\n"
    files = {
        "pyproject.toml": "",
        "plain.py": fork,
        "aware.py": f"{fork}# Not for Windows.\n",
        "tests/test_a.py": fork,
        "vendor/b.py": fork,
        "LICENSE": "ours",
        "theirs/LICENSE": "not ours",
        "theirs/c.py": fork,
        "named.c": "void f(long buffer_size);",
        "measured.c": "void f(FILE *f) { long n = ftell(f); }",
        "program.c": "#include <unistd.h>\nint main(void) { return 0; }",
    }
    findings = checked(files).findings
    assert {f.path for f in findings} == files.keys() - {
        "pyproject.toml",
        "LICENSE",
        "theirs/LICENSE",
    }
    assert {f.path for f in findings if f.severity != "note"} == {"plain.py", "measured.c"}


def test_a_build_that_knows_windows_has_probably_left_out_what_would_break_it():
    def severities(setup):
        files = {"setup.py": setup, "a.c": "#include <unistd.h>", "b.c": "#include <poll.h>"}
        return [f.severity for f in checked(files).findings if f.code == "posix-header"]

    assert severities("") == ["warning", "error"]
    assert severities("import sys\nextra = sys.platform == 'win32'") == ["note", "error"]
    assert severities("import sys\nif sys.platform == 'win32': sys.exit(1)") == ["warning", "error"]


def test_a_project_that_widens_long_on_windows_has_no_narrow_long():
    files = {"a.c": "long f(void *p) { return (long)p; }", "a.h": ""}
    assert checked(files).findings
    assert not checked({**files, "a.h": "#ifdef _WIN64\n#define long long long\n#endif"}).findings


POLL = "#include <poll.h>\n"
PORTED = "import sys\nfrom setuptools import setup\nextra = sys.platform == 'win32'\n"


def errors(files):
    return {f.path for f in checked(files).findings if f.severity == "error"}


def test_a_file_that_a_ported_build_passes_over_is_no_error():
    files = {"src/named.c": POLL, "src/other.c": POLL, "unknown/c.c": POLL, "lib-1.2/d.c": POLL}
    names = "sources = ['src/named.c']\n"
    assert errors({**files, "setup.py": names}) == set(files)
    assert errors({**files, "setup.py": PORTED + names}) == set(files) - {"src/other.c"}
    (other,) = (f for f in checked({}).findings if f.path == "src/other.c")
    assert other.message.endswith("The build does not name this file, and may leave it out.")
    assert errors({"setup.py": PORTED + names + "sources += glob(join(top, '*.c'))"}) == set(files)


def test_a_bundled_project_that_is_ported_chooses_its_own_files():
    files = {"setup.py": "", "own.c": POLL, "lib-1.2/a.c": POLL}
    assert errors(files) == {"own.c", "lib-1.2/a.c"}
    assert errors({**files, "lib-1.2/CMakeLists.txt": "if(WIN32)\nendif()"}) == {"own.c"}


def test_a_program_in_a_package_is_an_error_only_if_the_build_names_it():
    files = dict.fromkeys(("probe.c", "cli.c"), POLL + "int main(void) { return 0; }")
    assert errors({**files, "setup.py": "sources = ['cli.c']"}) == {"cli.c"}


def test_a_list_that_only_other_systems_read_is_guarded():
    setup = PORTED + "unix = ['a.c']\nboth = ['b.c']\nif not extra: both += unix\nsetup(both)\n"
    setup += "flags = dict(extra_compile_args=[not_on_windows('-Wextra')])\n"
    findings = checked({"setup.py": setup, "a.c": POLL, "b.c": POLL}, compiler="msvc").findings
    assert {f.path for f in findings if f.severity != "note"} == {"b.c"}


@pytest.mark.parametrize(
    ("name", "harmless", "harmful"),
    [
        (
            "a.c",
            'void f(char *p) { printf("%lx", (long)p); }',
            'void f(char *p) { sprintf(p, "%lx", (long)p); }',
        ),
        (
            "a.c",
            "struct s { long n; }; void f(struct s *p) { p->read(p, 1); }",
            "struct s { long n; }; void f(struct s *p) { fread(p, sizeof *p, 1, stdin); }",
        ),
        (
            "a.py",
            "import os\nhome = os.getenv('HOME')\nif home: print(home)",
            "import os\nhome = os.getenv('HOME')\nprint(home + '/x')",
        ),
        (
            "a.py",
            "import os\nos.environ['HOME'] = '.'\nos.environ['HOME']",
            "import os\nos.environ['HOME']",
        ),
        (
            "a.py",
            "import tempfile\ndef f(): return tempfile.mkstemp()[1]",
            "import os, tempfile\ndef f(): os.remove(tempfile.mkstemp()[1])",
        ),
        (
            "a.py",
            "import socket\ndef f(k):\n if k == 2: pass\n elif k == socket.AF_UNIX: pass",
            "import socket\ndef f(k):\n if k == socket.AF_UNIX: pass",
        ),
    ],
)
def test_a_harmless_form_is_at_most_a_note(name, harmless, harmful):
    assert {f.severity for f in checked({name: harmless}).findings} <= {"note"}
    assert {f.severity for f in checked({name: harmful}).findings} - {"note"}
