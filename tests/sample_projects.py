"""Projects, wheels and archives that tests make for themselves."""

import base64
import hashlib
import io
import re
import subprocess
import tarfile
import textwrap
import zipfile
from pathlib import Path

from portwright.formats.archive import unpack
from portwright.index.client import Index
from portwright.workflows.shared.context import open_context

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"

MODULE = """
#include <Python.h>
{top}
static PyObject *answer(PyObject *self, PyObject *none) {{ return {result}; }}
static PyMethodDef methods[] = {{{{"answer", answer, METH_NOARGS}}, {{NULL}}}};
static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}", NULL, -1, methods}};
PyMODINIT_FUNC PyInit_{name}(void) {{ {on_import}; return PyModule_Create(&module); }}
"""


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
    return folder


def module_source(name="demo", top="", result="PyLong_FromLong(42)", on_import=""):
    return MODULE.format(name=name, top=top, result=result, on_import=on_import)


def c_project(folder, name="demo", extension="", files=None, suffix="c", **module):
    """A legacy setup.py with one extension module, whose answer() gives `result`."""
    setup = f"""
        from setuptools import Extension, setup
        extension = Extension("{name}", ["{name}.{suffix}"], {extension})
        setup(name="{name}", version="1.0", py_modules=[], ext_modules=[extension])
    """
    own = {"setup.py": setup, f"{name}.{suffix}": module_source(name, **module)}
    return write_files(folder, own | (files or {}))


def record_row(member, content):
    data = content.encode() if isinstance(content, str) else content
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f'"{member.replace(chr(34), chr(34) * 2)}",sha256={digest},{len(data)}\n'


def make_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zip_:
        for member, content in files.items():
            zip_.writestr(member, content)
    return path


def make_wheel(
    folder, name="demo", version="1.0", tag="py3-none-any", requires=(), files=None, metadata=None
):
    info = f"{name}-{version}.dist-info"
    extras = {extra for text in requires for extra in re.findall(r"extra == '(.+?)'", text)}
    metadata = f"Metadata-Version: 2.1\n{metadata or f'Name: {name}{chr(10)}Version: {version}'}\n"
    metadata += "".join(f"Provides-Extra: {extra}\n" for extra in sorted(extras))
    members = {
        **({f"{name}.py": ""} if files is None else files),
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {r}\n" for r in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    rows = [record_row(member, content) for member, content in members.items()]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"])
    return make_zip(folder / f"{name}-{version}-{tag}.whl", members)


def make_tar(path, files, links=None, mode="w:gz"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as tar:
        for name, target in (links or {}).items():
            info = tarfile.TarInfo(name)
            info.type, info.linkname = tarfile.SYMTYPE, target
            tar.addfile(info)
        for name, text in files.items():
            info = tarfile.TarInfo(name)
            data = textwrap.dedent(text).encode() if isinstance(text, str) else text
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return path


def unpack_release(name, sha256, folder):
    """Unpack a real wheel from the configured index."""
    with open_context(None) as context:
        index = Index(context)
        unpack(index.fetch(next(f for f in index.files(name) if f.sha256 == sha256)), folder)


def git(folder, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *args], cwd=folder, text=True).strip()


def commit_all(folder, tag=None):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Commit")
    if tag:
        git(folder, "tag", tag)
    return folder


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def members(wheel):
    with zipfile.ZipFile(wheel) as zip_:
        return {name: zip_.read(name) for name in zip_.namelist()}
