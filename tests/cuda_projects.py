"""Making and building projects that use CUDA."""

from pathlib import Path

from sample_projects import write_files

from portwright import build_wheels

TARGETS = ["win_amd64", "linux_x86_64"]
ADD = """
from array import array
from axpy import axpy
y = array("f", [1] * 300)
print(axpy(2.5, array("f", range(300)), y), y[299], flush=True)
"""


def built(source, cuda, *, test=True, out="wheelhouse", **settings):
    settings = {name.replace("_", "-"): value for name, value in settings.items()}
    settings = {"cuda": cuda, "targets": TARGETS, "cuda-architectures": ["7.5"], **settings}
    result = build_wheels(source, settings=settings, test=test, out=out)
    assert [f for f in result.findings if f.code != "nvidia-licence"] == []
    assert all(artifact.tested == test for artifact in result.artifacts)
    return {artifact.path.name: artifact.path for artifact in result.artifacts}


def with_nvcc(files, *arguments):
    """A project whose setup.py has nvcc compile and link a module."""
    setup = f"""
        import os, subprocess, sysconfig
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext
        class Build(build_ext):
            def build_extension(self, extension):
                os.makedirs(self.build_lib, exist_ok=True)
                subprocess.check_call([
                    "nvcc", "-shared", "-I", sysconfig.get_path("include"), "demo.cu",
                    *{list(arguments)!r}, "-o", self.get_ext_fullpath("demo"),
                ])
        setup(name="demo", version="1.0", py_modules=[], ext_modules=[Extension("demo", [])],
              cmdclass={{"build_ext": Build}})
    """
    return write_files(Path("p"), {"setup.py": setup, **files})
