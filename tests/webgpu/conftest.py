import numpy as np
import pytest

from conv_ops._arrays.device import _device_kind
from conv_ops._composed import kernel_for
from conv_ops._plugins import registry
from conv_ops_webgpu import _device


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def small_device():
    """A device whose limits wgpu really enforces, so low that small arrays must be split."""
    return _device.Device(
        {
            "max-buffer-size": 2**17,
            "max-storage-buffer-binding-size": 2**13,
            "max-storage-buffers-per-shader-stage": 12,
            "max-compute-workgroups-per-dimension": 3,
        }
    )


@pytest.fixture
def low_limits(small_device, monkeypatch):
    monkeypatch.setattr(_device, "_device", small_device)
    monkeypatch.setattr(registry.named("webgpu"), "_programs", {})
    kernel_for.cache_clear()
    _device_kind.cache_clear()
    yield
    kernel_for.cache_clear()
    _device_kind.cache_clear()
