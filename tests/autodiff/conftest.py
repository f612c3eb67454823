"""Fixtures for the torch and JAX tests."""

import pytest
import torch

from conv_ops import _reference


@pytest.fixture
def addresses(monkeypatch):
    """The addresses of the arrays that the reference backend reads and writes."""
    seen, grouped = set(), _reference._grouped

    def spy(request, role, array):
        seen.add(array.ctypes.data)
        return grouped(request, role, array)

    monkeypatch.setattr(_reference, "_grouped", spy)
    return seen


@pytest.fixture(autouse=True)
def _seeded_torch_on_one_thread():
    # These inputs are tiny, and torch's threads spin for long on a busy machine.
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
