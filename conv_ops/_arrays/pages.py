"""Huge pages for results that another library allocates. NumPy asks for its own."""

import ctypes
import mmap
from collections.abc import Callable
from functools import cache

from .._request import Request

# Above this size, faulting in small pages can take longer than the kernel that fills them.
_LARGE = 4 * 2**20


@cache
def _madvise() -> Callable[[int, int, int], int]:
    function = ctypes.CDLL(None).madvise
    function.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return function


def large_outputs(request: Request) -> list[tuple[int, int]]:
    """Return the number and the size in bytes of each output that huge pages would help."""
    return [(number, o.nbytes) for number, o in enumerate(request.outputs) if o.nbytes >= _LARGE]


def prefer_huge_pages(address: int, size: int) -> None:
    """Ask Linux to back a buffer with huge pages. It is only a hint."""
    if advice := getattr(mmap, "MADV_HUGEPAGE", None):
        skipped = -address % mmap.PAGESIZE
        _madvise()(address + skipped, size - skipped, advice)
