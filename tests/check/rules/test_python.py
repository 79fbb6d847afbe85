import pytest
from marked_sources import assert_marked

UNIX = """
    import os, signal, sys
    import fcntl  # !unix-only-python
    import numpy as np
    from os import fork  # !unix-only-python
    x = np.float128  # !unix-only-python
    def f():
        signal.signal(signal.SIGALRM, f)  # !unix-only-python
        sys.setdlopenflags(0)  # !unix-only-python
        f.fork(), "os.fork()"
"""
GUARDS = """
    import os, platform, sys, unittest
    from contextlib import suppress
    from .compat import ON_PC
    NATIVE = sys.platform.startswith("win")
    def is_other(): return os.name != "nt"
    try:
        import fcntl
    except ImportError:
        fcntl = None
    with suppress(ImportError):
        import pwd
    if sys.platform != "win32": import grp
    if platform.system() in ("Linux", "Darwin"): import pty
    if not NATIVE: import tty
    if is_other(): import termios
    if not ON_PC:
        from . import helper
    if hasattr(os, "fork"): os.fork()
    uid = os.getuid() if os.name == "posix" else 0
    NATIVE or os.setsid()
    if sys.platform != "darwin":
        import resource  # !unix-only-python
    def early():
        if sys.platform == "win32":
            return
        os.fork()
    def only_called_elsewhere(): os.fork()
    if not NATIVE: only_called_elsewhere()
    @unittest.skipIf(NATIVE, "no fork")
    def skipped(): os.fork()
    match sys.platform:
        case "linux": os.fork()
        case _: os.getuid()  # !unix-only-python
"""
PATHS = """
    import ctypes, os, re, subprocess, tempfile
    lib = ctypes.CDLL("libcore.so")  # !library-name
    folders = os.environ["PATH"].split(":")  # !unix-path
    host, port = "a:1".split(":")
    log = open("/tmp/log", "wb")  # !unix-path
    quiet = open("/dev/null", "wb")  # !unix-path
    home = os.environ["HOME"]  # !home-variable
    other = os.environ.get("HOME", "")
    cuda = os.environ.get("CUDA_HOME", "/usr/local/cuda")  # !cuda-layout
    libs = os.path.join(cuda, "lib64")  # !cuda-layout
    re.match(f"File {__file__}", "")  # !unix-path
    re.match(re.escape(__file__), __file__)
    command = ["bash", "build.sh"]  # !unix-shell
    subprocess.check_call(command)
    os.system("cp a b")  # !unix-shell
    os.system("cd out && make -j")  # !unix-shell
    os.environ["PATH"] += ":" + home  # !unix-path
    def is_native(name): return name.endswith((".so", ".pyd"))
    subprocess.run(["git", "rm", "x"])
    def temporary():
        with tempfile.NamedTemporaryFile() as f:  # !locked-file
            open(f.name, "rb")
        with tempfile.NamedTemporaryFile(delete=False) as g:
            open(g.name, "rb")
        fd, path = tempfile.mkstemp()  # !locked-file
        with open(path, "rb"):
            os.remove(path)  # !locked-file
"""
PROCESSES = """
    import multiprocessing as mp
    from multiprocessing.pool import ThreadPool
    from torch.utils.data import DataLoader
    def work(x): pass
    def main():
        def local(): pass
        mp.Process(target=local)  # !spawned-process
        with mp.Pool() as pool:
            pool.map(lambda x: x, [])  # !spawned-process
            pool.map(work, [])
        ThreadPool().map(lambda x: x, [])
    if __name__ == "__main__":
        mp.Pool().map(work, [])
    DataLoader([], num_workers=0)
    DataLoader([], num_workers=2)  # !spawned-process
    main()  # !spawned-process
"""
CTYPES = """
    import ctypes, struct
    import numpy as np
    lib = ctypes.CDLL(path)
    lib.count.restype = ctypes.c_long  # !ctypes-types
    lib.really_long.restype = ctypes.c_long
    lib.typed.restype = ctypes.c_void_p
    def f(n):
        thing = lib.make()  # !ctypes-types
        status = lib.status()
        other = lib.typed()
        lib.use(other)  # !ctypes-types
        ids = np.arange(n)  # !numpy-default-int
        lib.take(ids.ctypes)
        np.arange(n, dtype=np.int64).ctypes, np.arange(n).sum()
        np.random.randint(2**32)  # !numpy-default-int
        struct.pack("ll", 1, 2)  # !long-serialized
        struct.pack("<l", 1)
"""
SIGNATURES = "void *make(void); int status(void); int64_t count(void); long really_long(void);"
CYTHON = """
    from libc.stdlib cimport drand48  # !posix-function
    import numpy as np
    import fcntl  # !unix-only-python
    cdef extern from "<sys/mman.h>" nogil:  # !posix-header
        long api(long size)
    IF UNAME_SYSNAME == "Linux":
        import pwd
    cdef class Thing:
        cdef public int64_t[:] good
        cdef char *name
        cpdef int total(self, long[:] values, int k=1) except -1:  # !long-element
            cdef long n = len(values)  # !long-size
            cdef long i = 0
            cdef np.ndarray[long, ndim=1] old  # !long-element
            cdef np.int64_t[:] ids = np.arange(n)  # !numpy-default-int
            cdef void *p = &values[0]
            return <long>p  # !long-pointer
"""
PYTHON_2 = """
    import os
    print "old"
    try:
        os.fork()  # !unix-only-python
    except OSError, error:
        raise ValueError, `error`
"""


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": UNIX},
        {
            "p/__init__.py": GUARDS,
            "p/compat.py": "import sys\nON_PC = sys.platform == 'win32'",
            "p/helper.py": "from . import deeper",
            "p/deeper.py": "import fcntl",
        },
        {"a.py": PATHS},
        {"a.py": PROCESSES},
        {"a.py": CTYPES, "core.h": SIGNATURES},
        {"a.pyx": CYTHON},
        {"a.py": PYTHON_2},
        {"a.py": "type Newer = int\ndef f[T](x: T):\n    import pwd  # !unix-only-python"},
        {"a.py": "import resource", "resource.py": ""},
        {"a.py": "import sys\nname = 'libx.so'\nif sys.platform == 'win32':\n    name = other()"},
    ],
)
def test_findings(files):
    assert_marked(files)


def test_what_runs_at_import_is_an_error():
    report = assert_marked({"a.py": UNIX})
    assert [f.severity for f in report.findings] == ["error"] * 3 + ["warning"] * 2
