"""Fixtures for the convolution tests."""

import pytest

from conv_ops import _composed
from conv_ops._composed import convolution
from conv_ops._cpu import isa


@pytest.fixture
def block_bytes(monkeypatch):
    """A function that sets the size of a convolution's blocks.

    It reaches calls with `out=`, which are never replayed with the kernel of an earlier call.
    Dense layers go in blocks on the baseline instruction set, so this selects that.
    """

    def forget_kernels():
        _composed.kernel_for.cache_clear()
        _composed._in_blocks.cache_clear()

    def set_to(size):
        monkeypatch.setattr(convolution, "_LEAST_BLOCK_BYTES", size)
        monkeypatch.setattr(convolution, "_MOST_BLOCK_BYTES", size)
        forget_kernels()

    active = isa.active()
    isa.select("baseline")
    yield set_to
    isa.select(active)
    forget_kernels()
