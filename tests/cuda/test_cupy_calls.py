"""The plugin against the installed CuPy itself, as far as that goes without a GPU."""

import ast
import re
from functools import reduce
from pathlib import Path

import cupy
import numpy as np
import pytest
from conv_ops_cuda.plans.steps import by_value

import conv_ops as co
import conv_ops_cuda

MEMORY = conv_ops_cuda.CudaBackend.memory
SOURCES = [path.read_text() for path in Path(conv_ops_cuda.__file__).parent.rglob("*.py")]


def array_at(address, shape, dtype="f4"):
    """A real CuPy array on memory that is never touched."""
    block = cupy.cuda.UnownedMemory(address, 2**20, None, device_id=0)
    return cupy.ndarray(shape, np.dtype(dtype), cupy.cuda.MemoryPointer(block, 0))


def test_every_name_that_the_plugin_uses_exists():
    names = {name for source in SOURCES for name in re.findall(r"cupy\(\)\.([\w.]+)", source)}
    assert "cuda.Stream.from_external" in names
    for name in (*names, "cuda.Module.load", "cuda.Module.get_function"):
        reduce(getattr, name.split("."), cupy)


@pytest.mark.parametrize("dtype", ["f2", "U3", "M8[s]", "i2,f8"])
def test_given_memory_cupy_holds_any_dtype(dtype):
    array = array_at(4096, (2, 3), dtype).reshape(3, 2)
    assert MEMORY.view(array) is array and MEMORY.is_dense(array)
    assert (array.dtype, array.data.ptr, array.data.device_id) == (np.dtype(dtype), 4096, 0)
    assert isinstance(MEMORY.scope(array), cupy.cuda.Device)


def test_overlap_is_by_address():
    first, second = array_at(4096, (8,)), array_at(4096 + 16, (8,))
    assert MEMORY.overlaps(first, second) and not MEMORY.overlaps(first[:4], second)
    assert not MEMORY.overlaps(first[::2], first[1::2]) and MEMORY.overlaps(first[::-1], first[:1])
    assert not MEMORY.overlaps(array_at(0, (0,)), first)


def test_a_broadcast_array_is_not_writable():
    array = array_at(4096, (8,))
    assert MEMORY.is_writable(array[::-2])
    assert not MEMORY.is_writable(cupy.broadcast_to(array, (2, 8)))


def test_a_struct_is_a_numpy_array_of_one_item():
    value = by_value(bytes(range(24)))
    assert (type(value), value.size, value.tobytes()) == (np.ndarray, 1, bytes(range(24)))


def test_the_plugin_imports_only_public_names():
    nodes = [node for source in SOURCES for node in ast.walk(ast.parse(source))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    from_core = [node for node in imports if node.module.startswith("conv_ops")]
    assert {node.module for node in from_core} == {"conv_ops"}
    assert {alias.name for node in from_core for alias in node.names} <= set(co.__all__)
