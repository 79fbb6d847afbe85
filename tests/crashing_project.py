"""A project whose extension crashes in whichever way it is asked to."""

from sample_projects import write_files

FAULTS = """\
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noinline, disable_tail_calls))

static volatile int *volatile nowhere;
static inline void store(volatile int *place) {
    *place = 1; // store
}
APART void write_null(void) {
    store(nowhere); // null
}
typedef volatile char byte; // The stack may end in a prologue, so this has one line.
APART static int descend(byte *p) { byte a[256]; *a = *p; return descend(a) + *a; } // overflow
APART static void *overflow(void *unused) { char start = 0; descend(&start); return 0; }
APART static void *null_in_thread(void *unused) { write_null(); return 0; }
APART static void in_thread(void *(*function)(void *)) {
    pthread_t thread;
    pthread_create(&thread, 0, function, 0);
    pthread_join(thread, 0);
}
APART static void give_up(void) {
    abort(); // abort
}
APART static void jump(void) {
    void (*volatile function)(void) = 0; function(); // jump
}

#ifdef _WIN32
#include <windows.h>
APART static void survive(void) { __try { write_null(); } __except (1) {} }
#else
static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, 1); }
APART static void survive(void) {
    void (*before)(int) = signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1)) write_null();
    signal(SIGSEGV, before);
}
#endif

APART void fail(const char *how) {
    if (!strcmp(how, "null")) write_null();
    if (!strcmp(how, "abort")) give_up();
    if (!strcmp(how, "jump")) jump();
    if (!strcmp(how, "overflow")) overflow(0);
    if (!strcmp(how, "thread")) in_thread(null_in_thread);
    if (!strcmp(how, "thread overflow")) in_thread(overflow);
    if (!strcmp(how, "exit")) atexit(write_null);
    if (!strcmp(how, "handled")) survive();
}
"""
MODULE = """\
#include <Python.h>
void fail(const char *how);
static PyObject *crash(PyObject *self, PyObject *how) {
    fail(PyUnicode_AsUTF8(how));
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"crash", crash, METH_O}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo", NULL, -1, methods};
PyMODINIT_FUNC PyInit_demo(void) {
    if (getenv("ON_IMPORT")) fail(getenv("ON_IMPORT"));
    return PyModule_Create(&module);
}
"""
SETUP = """\
from setuptools import Extension, setup
extension = Extension("demo", ["module.c", "src/faults.c"])
setup(name="demo", version="1.0", py_modules=[], packages=[], ext_modules=[extension])
"""
TESTS = """\
import os, unittest, demo
class Faults(unittest.TestCase):
    def test_handled(self):
        demo.crash("handled")
    def test_it(self):
        demo.crash(os.environ["HOW"])
"""


def line_of(comment):
    return next(n for n, line in enumerate(FAULTS.splitlines(), 1) if f"// {comment}" in line)


def crashing_project(folder):
    files = {"src/faults.c": FAULTS, "module.c": MODULE, "setup.py": SETUP}
    return write_files(folder, {**files, "tests/test_faults.py": TESTS})
