"""Compiles the kernels when the package is built. All other settings are in pyproject.toml."""

import runpy
import subprocess
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build import build

LIBRARIES = Path("earful/kernels/native/lib")


class BuildKernels(Command):
    user_options = ()
    editable_mode = False  # setuptools sets it

    def initialize_options(self):
        self.build_lib = None

    def finalize_options(self):
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    def run(self):
        builder = runpy.run_path(str(Path("src", LIBRARIES.parent, "build.py")))
        folder = Path("src" if self.editable_mode else self.build_lib, LIBRARIES)
        try:
            builder["build"](folder, builder["own_target"]())
        except (OSError, subprocess.CalledProcessError) as error:
            self.warn(f"the kernels were not built, so Earful will run on numpy: {error}")


class Build(build):
    sub_commands = (*build.sub_commands, ("build_kernels", None))


class PlatformDistribution(Distribution):
    def has_ext_modules(self):
        return True


class WheelForEveryPython(bdist_wheel):
    """The kernels are plain shared libraries, which depend on the platform alone."""

    def get_tag(self):
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=PlatformDistribution,
    cmdclass={"build": Build, "build_kernels": BuildKernels, "bdist_wheel": WheelForEveryPython},
)
