"""Where the finished pieces go: into one array, or into a list that is joined at the end."""

import os
from typing import Any, NamedTuple

import numpy as np

from .. import _dtypes as dtypes
from .._arrays import kind_of
from .._arrays.resident import HOST_KIND
from .._planning.frame import Spec
from .._plugins.memory import HOST
from .libraries import NUMPY, Library


class Written:
    """A result that takes assignments: NumPy's, a memory map, or a Zarr array."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def put(self, index: tuple[slice, ...], piece: Any) -> None:
        """Store the values of the cells at `index`."""
        self._array[index] = piece

    def whole(self) -> Any:
        """Return the result."""
        return self._array


class Joined:
    """A result built by concatenation, which a framework can differentiate or defer."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._pieces: dict[tuple[int, ...], Any] = {}

    def put(self, index: tuple[slice, ...], piece: Any) -> None:
        """Store the values of the cells at `index`."""
        self._pieces[tuple(cells.start for cells in index)] = self._library.copy(piece)

    def whole(self) -> Any:
        """Return the result."""
        pieces = self._pieces
        while () not in pieces:
            rows: dict[tuple[int, ...], list[Any]] = {}
            for corner in sorted(pieces):
                rows.setdefault(corner[:-1], []).append(pieces.pop(corner))
            for corner, row in rows.items():
                join = self._library.xp.concatenate
                pieces[corner] = join(row, axis=len(corner)) if len(row) > 1 else row[0]
        return pieces[()]


def result_for(library: Library, spec: Spec, out: Any) -> Written | Joined:
    """Return the place for a result like `spec`: the caller's `out`, or else a new array."""
    if out is None:
        return Written(HOST.empty(*spec)) if library is NUMPY else Joined(library)
    if (tuple(out.shape), dtypes.native(out.dtype)) != spec:
        raise ValueError(
            f"out has shape {tuple(out.shape)} and dtype {out.dtype}; to hold what fn returns, "
            f"pass an array of shape {spec.shape} and dtype {spec.dtype}"
        )
    return Written(out)


def check_out(library: Library, x: Any, out: Any) -> None:
    """Refuse an `out` that no `fn` could make right."""
    if library is not NUMPY:
        raise TypeError(
            f"out= cannot be used when x is a {type(x).__name__}; "
            "use the returned array instead, or pass x as a NumPy or Zarr array"
        )
    in_memory = isinstance(out, np.ndarray)
    if kind_of((out,)) is not HOST_KIND or not (in_memory or hasattr(out, "chunks")):
        raise TypeError(f"out is a {type(out).__name__}; pass a NumPy, memory-mapped or Zarr array")
    if not HOST.is_writable(out) if in_memory else getattr(out, "read_only", False):
        raise ValueError("out is read-only, or its cells overlap; pass a writable array")
    shares_memory = in_memory and isinstance(x, np.ndarray) and HOST.overlaps(out, x)
    if shares_memory or _is_opened_twice(out, x):
        raise ValueError(
            "out overlaps x, whose cells later tiles still read; pass a separate array"
        )


def _is_opened_twice(out: Any, x: Any) -> bool:
    """Whether the arrays reach the same stored cells, which their addresses would not show."""
    if hasattr(out, "store_path") and hasattr(x, "store_path"):
        return _store(out) == _store(x)
    first, second = _mapped_part(out), _mapped_part(x)
    if first is None or second is None or first.mapping is second.mapping:
        return out is x
    return first.path == second.path and first.start < second.stop and second.start < first.stop


def _store(array: Any) -> str:
    """Return the address of a Zarr array, with one spelling for each folder."""
    scheme, _, path = str(array.store_path).partition("://")
    return os.path.realpath(path) if scheme == "file" else str(array.store_path)


class _MappedPart(NamedTuple):
    """The bytes of a file that an array spans."""

    mapping: np.memmap
    path: str
    start: int
    stop: int


def _mapped_part(array: Any) -> _MappedPart | None:
    whole = array
    while isinstance(whole, np.ndarray) and isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole, np.memmap) or not whole.filename:
        return None
    first = whole.offset + array.ctypes.data - whole.ctypes.data
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    start = first + sum(min(reach, 0) for reach in reaches)
    stop = first + sum(max(reach, 0) for reach in reaches) + array.itemsize
    return _MappedPart(whole, os.path.realpath(whole.filename), start, stop)
