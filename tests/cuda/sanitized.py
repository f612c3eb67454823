"""What test_cuda_conformance.py runs in a process that has AddressSanitizer loaded."""

import numpy as np
import pytest
from conv_ops_cuda.plans import geometry

import conv_ops as co
from conv_ops import testing
from conv_ops_cuda import runner

from . import stand_in
from .emulator import SANITIZERS, Emulator
from .paths import rare_cases, tile_cases
from .test_cuda_conformance import check_all


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    return Emulator(tmp_path_factory.mktemp("kernels"), SANITIZERS)


@pytest.mark.parametrize("wide", [False, True])
def test_cases(emulated, monkeypatch, wide):
    if wide:
        monkeypatch.setattr(geometry, "_LARGEST_INT32_EXTENT", 0)
        check_all(testing.cases(3, 60))
    else:
        check_all([*testing.cases(2, 100), *rare_cases(), *tile_cases(1, 20)])


def test_planted_overrun(emulated, monkeypatch):
    def too_little(size):
        short = np.empty(size - 4, np.uint8)
        return stand_in.Pointer(np.lib.stride_tricks.as_strided(short, (size,)), 0)

    monkeypatch.setattr(emulated.cuda, "alloc", too_little)
    co.max_pool(np.ones(4096, np.float32), 2, backend="cuda")


def test_planted_misalignment(emulated, monkeypatch):
    monkeypatch.setattr(runner, "ALIGNMENT", 1)
    co.max_pool(emulated.ones(4097, np.float32)[1:], 2)
