"""Builds the Cython extensions."""

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

replay = Extension("conv_ops._replay", ["conv_ops/_replay.pyx"], include_dirs=[numpy.get_include()])
setup(ext_modules=cythonize([replay], build_dir="build"))
