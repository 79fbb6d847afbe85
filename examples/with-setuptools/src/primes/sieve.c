#include <Python.h>
#include <stdlib.h>

static PyObject *count_below(PyObject *module, PyObject *argument) {
    Py_ssize_t limit = PyLong_AsSsize_t(argument), count = 0;
    if (limit == -1 && PyErr_Occurred()) return NULL;
    char *composite = calloc(limit > 0 ? limit : 1, 1);
    if (!composite) return PyErr_NoMemory();
    for (Py_ssize_t n = 2; n < limit; n++) {
        if (composite[n]) continue;
        count++;
        for (Py_ssize_t multiple = 2 * n; multiple < limit; multiple += n) composite[multiple] = 1;
    }
    free(composite);
    return PyLong_FromSsize_t(count);
}

static PyMethodDef methods[] = {{"count_below", count_below, METH_O}, {NULL}};
static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_sieve", NULL, 0, methods, slots};

PyMODINIT_FUNC PyInit__sieve(void) { return PyModuleDef_Init(&definition); }
