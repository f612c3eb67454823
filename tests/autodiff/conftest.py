"""Fixtures for the torch and JAX tests."""

import pytest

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
