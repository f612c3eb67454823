"""A stand-in for CuPy, so that the plugin's own code runs from end to end with no GPU.

Its arrays live in host memory and its kernels run in the `Emulator`. It offers only names that
the installed CuPy has, and as CuPy does, it refuses to mix its arrays with NumPy's. It shows
nothing of timing, of races, or of CuPy's own behaviour.
"""

import ctypes
import inspect
import sys
from contextlib import contextmanager, suppress
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import cupy as real
import numpy as np
import pytest

from conv_ops import _composed
from conv_ops._arrays import device
from conv_ops._plugins import registry
from conv_ops_cuda import compiler, memory, runner

_GARBAGE = 0xA5
_DEVICES = 2

state = SimpleNamespace(device=0, streams={}, launches=[], reads=0, emulator=None)


class Launched(NamedTuple):
    source: str
    device: int
    stream: int


class Pointer(NamedTuple):
    """As cupy.cuda.MemoryPointer."""

    host: np.ndarray
    device_id: int

    @property
    def ptr(self):
        return self.host.ctypes.data if self.host.size else 0


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __module__ = "cupy"

    def __init__(self, shape, dtype=float, memptr=None):
        self._host = memptr.host.reshape(-1).view(np.uint8).view(dtype).reshape(shape)
        self._device = memptr.device_id

    @property
    def data(self):
        return Pointer(self._host, self._device)

    @property
    def device(self):
        return Device(self._device)

    def get(self):
        state.reads += 1
        return self._host.copy()

    def item(self):
        return self.get().item()

    def __bool__(self):
        return bool(self.item())

    def __len__(self):
        return len(self._host)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return _on_device(getattr(ufunc, method))(*arguments, **options)

    def __dlpack_device__(self):
        return 2, self._device

    def __dlpack__(self, **_):
        return self[...]

    def __getitem__(self, index):
        return _wrapped(self._host[_unwrapped(index, True)], self._device)

    def __setitem__(self, index, value):
        assert self._device == state.device
        self._host[_unwrapped(index, True)] = _unwrapped(value)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        getattr(real.ndarray, name)
        value = getattr(self._host, name)
        return _on_device(value, self._device) if callable(value) else _wrapped(value, self._device)


def _wrapped(value, device):
    if isinstance(value, (tuple, list)):
        return type(value)(_wrapped(item, device) for item in value)
    if not isinstance(value, (np.ndarray, np.generic)):
        return value
    array = object.__new__(ndarray)
    array._host, array._device = np.asarray(value), device
    return array


def _unwrapped(value, host_allowed=False):
    if isinstance(value, (tuple, list)):
        return type(value)(_unwrapped(item, host_allowed) for item in value)
    if isinstance(value, np.ndarray) and value.ndim and not host_allowed:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value._host if isinstance(value, ndarray) else value


def _on_device(function, device=None):
    def call(*arguments, **options):
        options = {name: _unwrapped(value) for name, value in options.items()}
        result = function(*_unwrapped(arguments), **options)
        return _wrapped(result, state.device if device is None else device)

    return call


def _numpy_function(name):
    counterpart = getattr(real, name)

    def call(*arguments, **options):
        with suppress(ValueError):  # Ufuncs have no signature.
            inspect.signature(counterpart).bind(*arguments, **options)
        return _on_device(getattr(np, name))(*arguments, **options)

    return call


def _asarray(array, dtype=None, *, blocking=False):
    if hasattr(array, "__cuda_array_interface__"):
        array = array.array
    if isinstance(array, ndarray):
        return array if dtype is None else array.astype(dtype, copy=False)
    return _wrapped(np.array(array, dtype), state.device)


def _from_dlpack(producer):
    device = producer.__dlpack_device__()[1]
    return producer.__dlpack__(stream=state.streams.get(device, 0) or 1)


def _alloc(size):
    return Pointer(np.full(size, _GARBAGE, np.uint8), state.device)


class Device:
    compute_capability = "90"

    def __init__(self, device):
        self.id, self._earlier = device, []

    def __enter__(self):
        self._earlier.append(state.device)
        state.device = self.id

    def __exit__(self, *_):
        state.device = self._earlier.pop()


class Stream:
    def __init__(self, non_blocking=False):
        self.ptr = id(self)

    @classmethod
    def from_external(cls, foreign):
        stream = cls()
        _, stream.ptr = foreign.__cuda_stream__()
        return stream

    def __enter__(self):
        self._earlier = dict(state.streams)
        state.streams[state.device] = self.ptr
        return self

    def __exit__(self, *_):
        state.streams = self._earlier


class Module:
    """Loads source, since `compiler.build` is replaced too."""

    def load(self, code):
        self._source, self._device = code.decode(), state.device

    def get_function(self, name):
        assert f"<{name}.cu>" in self._source
        return self._launch

    def _launch(self, grid, block, arguments, shared_mem=0, stream=None):
        assert self._device == state.device, "a module runs only on the device that loaded it"
        stream = stream.ptr if stream else state.streams.get(state.device, 0)
        state.launches.append(Launched(self._source, state.device, stream))
        if state.emulator:
            state.emulator.launch(self._source, grid, *block, list(map(_parameter, arguments)))


def _parameter(argument):
    assert type(argument) is np.ndarray and argument.size == 1
    return argument.tobytes()


cupy = ModuleType("cupy")
vars(cupy).update(
    __file__=__file__,
    __version__=real.__version__,
    __getattr__=_numpy_function,
    ndarray=ndarray,
    asarray=_asarray,
    from_dlpack=_from_dlpack,
    cuda=SimpleNamespace(
        alloc=_alloc,
        Device=Device,
        Module=Module,
        Stream=Stream,
        runtime=SimpleNamespace(
            getDevice=lambda: state.device,
            memcpy=lambda target, source, size, kind: ctypes.memmove(target, source, size),
            memcpyDeviceToHost=real.cuda.runtime.memcpyDeviceToHost,
            deviceSynchronize=lambda: None,
            getDeviceCount=lambda: _DEVICES,
            getDeviceProperties=lambda device: {"name": b"Stand-in"},
        ),
    ),
)


def forget_kernels():
    """Clear what the core and the plugin remember of CuPy and of plans."""
    for cached in (
        memory.cupy,
        runner._external,
        device._device_kind,
        registry.why_unavailable,
        _composed.kernel_for,
        _composed._in_blocks,
    ):
        cached.cache_clear()


@contextmanager
def installed(emulator):
    """Put the stand-in in CuPy's place."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        patch.setattr(compiler, "build", lambda source, _: compiler.Binary(source.encode(), ""))
        patch.setattr(runner, "_loaded", {})
        patch.setattr(state, "emulator", emulator)
        patch.setattr(state, "launches", [])
        forget_kernels()
        try:
            yield cupy
        finally:
            forget_kernels()


def programs_of(cases):
    """Return the source of every program that `cases` launch, without running any."""
    with installed(None), np.errstate(all="ignore"):
        for case in cases:
            # With no kernel run, a range check sees garbage.
            with suppress(ArithmeticError, ValueError):
                case.run("cuda")
        return list(dict.fromkeys(launch.source for launch in state.launches))


def compile_ahead(cases):
    """Compile what `cases` need in a few batches, if the stand-in is installed."""
    if state.emulator:
        state.emulator.compile(programs_of(cases))
