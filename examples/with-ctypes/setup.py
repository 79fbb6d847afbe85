"""Calls CMake by hand, as many projects do, with the options that Visual Studio wants."""

import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildWithCMake(build_py):
    def run(self):
        super().run()
        visual_studio = ["-G", "Visual Studio 17 2022", "-A", "x64"]
        generator = visual_studio if sys.platform == "win32" else []
        package = Path(self.build_lib, "checksum").absolute()
        subprocess.check_call(["cmake", "-S", ".", "-B", "build/cmake", *generator])
        subprocess.check_call(["cmake", "--build", "build/cmake", "--config", "Release"])
        subprocess.check_call(["cmake", "--install", "build/cmake", "--prefix", package])


class NativeDistribution(Distribution):
    def has_ext_modules(self):
        return True


class WheelForEveryPython(bdist_wheel):
    def get_tag(self):
        return "py3", "none", super().get_tag()[2]


setup(
    packages=["checksum"],
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithCMake, "bdist_wheel": WheelForEveryPython},
)
