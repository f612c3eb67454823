"""Most tests here run twice: on the stand-in for CuPy, and on a GPU if there is one."""

import cupy
import pytest

import conv_ops as co

from . import stand_in
from .emulator import Emulator


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    return Emulator(tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def emulated(emulator):
    """The stand-in for CuPy."""
    with stand_in.installed(emulator) as module:
        yield module


@pytest.fixture
def gpu():
    """CuPy itself. A test that takes this is marked `gpu`."""
    (record,) = [record for record in co.backends() if record.name == "cuda"]
    if not record.available:
        pytest.skip(record.reason)
    stand_in.forget_kernels()
    yield cupy
    cupy.cuda.runtime.deviceSynchronize()
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.fixture(params=["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def cp(request):
    """The stand-in, and then CuPy itself."""
    return request.getfixturevalue(request.param)
