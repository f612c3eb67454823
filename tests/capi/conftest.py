"""Extensions that use conv_ops.capi, compiled as a user would compile them."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import conv_ops

SETUP = """
from Cython.Build import cythonize
from setuptools import Extension, setup
from conv_ops import capi

options = {"include_dirs": [capi.get_include()]}
strict = ["-std=c99", "-Wall", "-Wextra", "-Werror"]
from_cython = Extension("from_cython", ["from_cython.pyx"], extra_compile_args=["-O0"], **options)
from_c = Extension("from_c", ["from_c.c"], extra_compile_args=strict, **options)
setup(ext_modules=[*cythonize(from_cython), from_c])
"""


@pytest.fixture(scope="session")
def extension(tmp_path_factory):
    """A function that imports one of the extensions by name."""
    folder = tmp_path_factory.mktemp("extensions")
    for name in ("from_cython.pyx", "from_c.c"):
        shutil.copy(Path(__file__).with_name(name), folder)
    # Cython searches sys.path, which an editable install is not on.
    script = f"import sys; sys.path.append({str(Path(conv_ops.__file__).parents[1])!r}){SETUP}"
    command = [sys.executable, "-c", script, "build_ext", "--inplace"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    def load(name):
        spec = importlib.util.spec_from_file_location(name, *folder.glob(f"{name}.*.so"))
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load
