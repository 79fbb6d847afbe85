import pytest
from marked_sources import assert_marked, checked

LONGS = r"""
    #include <stdint.h>
    struct record { long id; };  // !long-serialized
    struct stats { long hits; };
    typedef long word;  // !long-pointer
    typedef long tally;
    typedef unsigned long uint64;  // !long-element
    void fill(int64_t *out);

    void pointers(char *p, void *q) {
        long a = (long)p;  // !long-pointer
        word w = (word)q;  // !long-pointer
        int misaligned = (unsigned long)p & 15;
        long gap = p[0] - 'a';
    }
    void sizes(const char *s, size_t n, int rows, int columns) {
        long a = strlen(s);  // !long-size
        long b = n * 2;  // !long-size
        long file_size;  // !long-size
        long c = n % 16, d = sizeof(int), page_size = sysconf_like();
        char *p = malloc((long)rows * columns);  // !long-overflow
    }
    void harmless(char *s, PyObject *o, PyObject *args) {
        tally t = 0;
        for (long i = 0; i < 10; i++) t += i;
        long length = strtol(s, 0, 10);
        long size;
        PyArg_ParseTuple(args, "l", &size);
        long long wide = 1LL << 40;
        long double real = 1.0L;
        unsigned long flag = 1UL << 31;
    }
    void elements(PyArrayObject *array, int64_t big, uint64_t mask, int bit) {
        long *values = (long *)PyArray_DATA(array);  // !long-element
        long x = big;  // !long-element
        long y;  // !long-element
        fill(&y);
        mask = 1UL << 40;  // !long-overflow
        mask |= 1UL << (bit % 64);  // !long-overflow
        mask = 4L * 1024 * 1024 * 1024;  // !long-overflow
        mask = (unsigned long)bit << 32;  // !long-overflow
        int64_t *copy = malloc(bit * sizeof(long));  // !long-element
        PyLong_FromLong(big);  // !long-conversion
        big = PyLong_AsLong(0);  // !long-conversion
        PyLong_FromLong(bit);
    }
    void files(FILE *f, struct record *r, struct stats *s) {
        long n = 3;  // !long-serialized
        fwrite(&n, sizeof(long), 1, f);  // !long-serialized
        fwrite(r, sizeof *r, 1, f);
        fseek(f, 0, SEEK_END);
        int64_t end = ftell(f);  // !file-offset
    }
    void formats(size_t n, int64_t big, long small, PyObject *args) {
        printf("%ld\n", n);  // !format-width
        printf("%*d %ld %s\n", 3, 4, big, "%ld");  // !format-width
        printf("%ld %zu %" PRId64, small, n, big);
        printf("%ld", (long)n);
        PyArg_ParseTuple(args, "O!s#|l:f", &T, &o, &s, &n, &big);  // !format-width
    }
"""
POSIX = """
    #include <sys/mman.h>  // !posix-header
    #include <unistd.h>  // !posix-header
    #include <sys/types.h>
    #include <sys/stat.h>
    /* #include <poll.h> fork() */
    ssize_t count;  // !posix-type
    uint other;  // !posix-type
    static int kill(int a, int b) { return a; }
    void f(struct ops *o, char *b) {
        fork();  // !posix-function
        bzero(b, 3);  // !posix-function
        mkdir(b, 0777);  // !posix-function
        o->fork(); kill(1, 2); puts("fork()");
    }
    #define SPAWN() \\
        vfork()  // !posix-function
"""
DIALECT = """
    #include <math.h>
    #include <vector>
    #define LOG(args...) printf(args)  // !old-preprocessor
    struct __attribute__((packed)) S { int a; };  // !gcc-extension
    template <int N> void g() { float fixed[N]; }
    void f(int n, bool a, bool b, void *p, std::vector<int> &v) {
        const int k = 4;
        constexpr int m = 2;
        float tmp[n];  // !variable-length-array
        int each[v.size()];  // !variable-length-array
        float fine[k * m], macro[SOME_SIZE];
        fine[n] = __builtin_popcountll(n);  // !gcc-extension
        if (a and b) n = std::max(n, 1);  // !msvc-rejects !transitive-include
        double nan = 0.0 / 0.0;  // !msvc-rejects
        double half = M_PI / 2;  // !math-constant
        p = p + 4;  // !gcc-extension
        n = ({ int x = n; x; });  // !gcc-extension
        int __out = 1;  // !windows-macro
        CHECK_ALL(n,
    #ifdef FAST  // !old-preprocessor
            1,
    #endif
            2);
    #pragma omp parallel for
        for (size_t i = 0; i < n; i++) {}  // !openmp-version
    #pragma omp parallel for
        for (int i = 0; i < n; i++) {}
    }
"""
MODES = """
    void f(const char *p, float *x, char *line) {
        FILE *a = fopen(p, "w");  // !text-mode
        fwrite(x, 4, 1, a);
        FILE *b = fopen(p, "wb"), *c = fopen(p, "w");
        fwrite(x, 4, 1, b);
        fprintf(c, "text");
        int fd = open(p, O_RDONLY);  // !text-mode
        read(fd, x, 4);
        std::ofstream out(p);  // !text-mode
        out.write(reinterpret_cast<char *>(x), 4);
        std::ofstream log(p);
        log << line;
        getenv("HOME");  // !home-variable
        system("rm -rf out");  // !unix-shell
        fopen("/tmp/out", "rb");  // !unix-path
    }
"""
GUARDS = """
    #include "config.h"
    #ifndef _WIN32
    #include <sys/mman.h>
    #endif
    #if defined(__linux__) || defined(__APPLE__)
    #include <poll.h>
    #elif defined(_WIN32)
    long size;
    #else
    #include <dlfcn.h>
    #endif
    #if 0
    #include <pwd.h>
    #endif
    #if MY_SYSTEM == MY_OTHER || !defined(MY_DOS)
    #include <grp.h>
    #endif
    #ifdef HAVE_TERMIOS_H
    #include <termios.h>
    #endif
    #if __has_include(<syslog.h>)
    #include <syslog.h>
    #endif
    #if defined(__GNUC__) && __GNUC__ >= 4
    int x __attribute__((aligned(8)));
    #endif
    #ifdef __linux__
    #include "only_included_here.h"
    #else
    #include <sys/sysctl.h>  // !posix-header
    #endif
    #ifdef WITH_PLUGINS
    void load(void) { dlopen(0, 0); }
    #endif
    #if !defined(__linux__)
    #error "This platform is not supported"  // !refuses-windows
    #endif
"""
CONFIG = """
    #ifndef CONFIG_H
    #define CONFIG_H
    #define MY_OTHER 2
    #ifdef _WIN32
    #define MY_DOS
    #define MY_SYSTEM 1
    #define strcasecmp _stricmp
    #else
    #define MY_SYSTEM 2
    #endif
    #endif
"""


@pytest.mark.parametrize(
    "files",
    [
        {"a.c": LONGS},
        {"a.cpp": LONGS},
        {"a.c": POSIX},
        {"a.cpp": DIALECT},
        {"a.cpp": MODES},
        {"a.c": GUARDS, "config.h": CONFIG, "only_included_here.h": "#include <sys/epoll.h>"},
        {"config.h": CONFIG, "b.c": "int f(char *a) { return strcasecmp(a, a); }"},
        {
            "a.cu": """
                __global__ void k(float *x, double e) {
                    x[0] = pow(x[0], e);  // !msvc-rejects
                    asm("trap;");
                }
                void f(Tensor t) { t.data_ptr<long>(); }  // !long-element
            """
        },
        {
            "a.cpp": """
                #include <windows.h>
                #include <algorithm>
                int f(int a) { return std::min(a, 1); }  // !windows-macro
                float near;  // !windows-macro
            """,
            "b.cpp": "#define NOMINMAX\n#include <windows.h>\n#include <algorithm>\n"
            "int f(int a) { return std::min(a, 1); }",
        },
        {
            "api.h": """
                #ifdef _WIN32
                #define MY_API __declspec(dllexport)
                #else
                #define MY_API
                #endif
                MY_API int f(void);
                extern int counter;  // !missing-export
                extern MY_API int marked;
            """
        },
        {
            "t.h": "typedef long base;  // !long-size\ntypedef base extent;\nlong use(long);",
            "a.c": "void f(char *s) { extent e = strlen(s); }  // !long-size",
        },
        {
            "t.h": "void use(long);  // !long-pointer",
            "a.c": "void use(long x) { *(int *)x = 1; }  // !long-pointer",
        },
        {
            "a.h": "struct A { using idx_t = int64_t; int d; idx_t total;"
            "static const int k = 2; };\n"
            "struct B : A { using idx_t = A::idx_t; void f(idx_t n); };",
            "a.cpp": """
                #include <bits/stdc++.h>  // !gcc-extension
                uint64_t mask(int d) { return (1UL << d) - 1; }  // !long-overflow
                void B::f(idx_t n) {
                    float fixed[k];
                    float r[d * 2];  // !variable-length-array
                    printf("%ld", n);  // !format-width
                    printf("%ld", total);  // !format-width
                    ATenCeilDiv(t.numel(), 512L);  // !long-overflow
                    int64_t most = LONG_MAX;  // !long-overflow
                    signal(SIGPIPE, SIG_IGN);  // !posix-type
                #if MADV_HUGEPAGE
                    madvise(p, 1, MADV_HUGEPAGE);
                #endif
                }
            """,
        },
        {"io_posix.c": "#include <poll.h>", "io_win32.c": "long size;"},
        {"posix.c": "#include <poll.h>  // !posix-header"},
    ],
)
def test_findings(files):
    assert_marked(files)


def test_the_compiler_decides_what_is_reported_and_its_severity():
    source = {"a.c": "#include <unistd.h>\n#ifndef _MSC_VER\n#include <poll.h>\n#endif\n"}
    found = {
        compiler: [
            (f.line, f.severity, f.compilers) for f in checked(source, compiler=compiler).findings
        ]
        for compiler in ("any", "msvc", "mingw")
    }
    assert found == {
        "any": [(1, "warning", "msvc")],
        "msvc": [(1, "error", "msvc")],
        "mingw": [(3, "error", "all")],
    }


def test_doubt_lowers_the_severity():
    include = "#include <poll.h>\n"
    files = {"a.c": include, "b.c": f"#ifdef WITH_X\n{include}#endif", "tests/c.c": include}
    found = {f.path: (f.severity, f.effect) for f in checked(files).findings}
    assert found == {
        "a.c": ("error", "build"),
        "b.c": ("note", "build"),
        "tests/c.c": ("warning", "build"),
    }
