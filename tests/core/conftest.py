import pytest

import conv_ops as co


@pytest.fixture
def on_each_backend(backend):
    """Send the calls of a test that names no backend to each in turn."""
    with co.use_backend(backend):
        yield
