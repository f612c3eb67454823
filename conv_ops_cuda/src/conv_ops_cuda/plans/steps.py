"""What a plan is made of.

Steps name their arrays: an input by its role, the outputs "out" and "out_indices", and scratch by
the name that `Allocate` gave it. A name that stands for no array is passed as a null pointer.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

#: Threads in every block.
BLOCK = 256
#: Bytes in the widest access to memory.
ALIGNMENT = 16


class Program(NamedTuple):
    """The kernel in `kernels/<name>.cu`, and the C++ that specialises it."""

    name: str
    definitions: str

    def source(self, aligned: bool) -> str:
        """Return the whole program. `aligned` changes the width of accesses, never a result."""
        return (
            f"#include <numbers.cuh>\nconstexpr bool ALIGNED = {int(aligned)};\n"
            f"{self.definitions}\n#include <{self.name}.cu>\n"
        )


class Launch(NamedTuple):
    """Run a kernel. Its parameters are the `arrays`, then the `values`, each one item of bytes."""

    program: Program
    grid: tuple[int, int]
    arrays: tuple[str, ...]
    values: tuple[np.ndarray, ...]


class Allocate(NamedTuple):
    """Make a scratch array."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    zeroed: bool = False


class Sort(NamedTuple):
    """Sort a scratch array along its last axis."""

    name: str


class RaiseFault(NamedTuple):
    """Wait for the GPU, and raise if the array "fault" marks one of the "indices"."""


Step: TypeAlias = Launch | Allocate | Sort | RaiseFault


def by_value(data: bytes) -> np.ndarray:
    """Return `data` in the form that CuPy passes to a kernel as a struct."""
    return np.frombuffer(data, f"V{len(data)}")
