"""Carry out a plan through CuPy."""

import struct
import threading
from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import itemgetter, or_
from types import SimpleNamespace
from typing import Any

import numpy as np

from conv_ops import Memory, Request

from . import compiler
from .memory import check_device, cupy
from .plans.steps import ALIGNMENT, BLOCK, Allocate, Launch, Program, RaiseFault, Sort, Step

# Never evicted or replaced: that would unload a module from under a queued launch or a CUDA graph.
_loaded: dict[tuple[Program, bool, int], Any] = {}


class _Launcher:
    """One launch, which takes its pointers from a list of the arrays `named`, and then a null."""

    def __init__(self, launch: Launch, named: Sequence[str]) -> None:
        self._program, self._grid, names, values = launch
        self._pick = itemgetter(*(named.index(name) if name in named else -1 for name in names))
        # CuPy takes over a microsecond to convert each Python int, so they go as bytes.
        self._pointers, self._lock = bytearray(8 * len(names)), threading.Lock()
        self._pack = struct.Struct(f"{len(names)}Q").pack_into
        self._arguments = (*np.frombuffer(self._pointers, "V8").reshape(-1, 1), *values)
        self._functions: dict[tuple[bool, int], Any] = {}

    def __call__(self, addresses: Sequence[int], device: int, stream: Any) -> None:
        key = (not reduce(or_, addresses) % ALIGNMENT, device)
        if (function := self._functions.get(key)) is None:
            function = self._functions[key] = _function(self._program, *key)
        with self._lock:
            self._pack(self._pointers, 0, *self._pick(addresses))
            function(self._grid, (BLOCK,), self._arguments, 0, stream)


class Runner:
    """The kernel that the core calls for one request."""

    def __init__(self, request: Request, steps: Sequence[Step], memory: Memory) -> None:
        self._request, self._memory = request, memory
        self._named = [operand.role for operand in request.inputs]
        self._named += ["out", "out_indices"][: len(request.outputs)]
        self._named += dict.fromkeys(step.name for step in steps if isinstance(step, Allocate))
        self._steps = [_Launcher(s, self._named) if isinstance(s, Launch) else s for s in steps]
        # For a small input, the time to issue a lone launch is all the time there is.
        self._only = self._steps[0] if len(steps) == 1 else None
        self._get_device = cupy().cuda.runtime.getDevice

    def __call__(self, *operands: Any) -> None:
        """Run on CuPy arrays, on the current device and stream."""
        device, addresses = self._get_device(), []
        for array in operands:
            if (data := array.data).device_id != device:
                check_device(array, device)
            addresses.append(data.ptr)
        if isinstance(self._only, _Launcher):
            self._only((*addresses, 0), device, None)
        else:
            self._run(addresses, device)

    def queue(self, addresses: Sequence[int], device: int, stream: int) -> None:
        """Run on another library's memory and stream."""
        if isinstance(self._only, _Launcher) and self._get_device() == device:
            self._only((*addresses, 0), device, _external(stream))
            return
        with cupy().cuda.Device(device), _external(stream):
            self._run(addresses, device)

    def _run(self, given: Sequence[int], device: int) -> None:
        addresses, scratch = [*given, *[0] * (len(self._named) + 1 - len(given))], {}
        for step in self._steps:
            match step:
                case _Launcher():
                    step(addresses, device, None)
                case Allocate(name, shape, dtype, zeroed):
                    scratch[name] = (cupy().zeros if zeroed else self._memory.empty)(shape, dtype)
                    addresses[self._named.index(name)] = scratch[name].data.ptr
                case Sort(name):
                    scratch[name].sort(axis=-1)
                case RaiseFault():
                    if from_end := scratch["fault"].item():
                        raise self._index_error(addresses[self._named.index("indices")], from_end)

    def _index_error(self, indices: int, from_end: int) -> IndexError:
        runtime, operand = cupy().cuda.runtime, self._request.inputs[-1]
        index = np.empty((), operand.dtype)
        address = indices + operand.nbytes - from_end * index.nbytes
        runtime.memcpy(index.ctypes.data, address, index.nbytes, runtime.memcpyDeviceToHost)
        return self._request.index_error(int(index))


@lru_cache(maxsize=256)
def _external(stream: int) -> Any:
    return cupy().cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))


def _function(program: Program, aligned: bool, device: int) -> Any:
    if (function := _loaded.get(key := (program, aligned, device))) is None:
        architecture = int(cupy().cuda.Device(device).compute_capability)
        module = cupy().cuda.Module()
        module.load(compiler.build(program.source(aligned), architecture).code)
        function = _loaded.setdefault(key, module.get_function(program.name))
    return function
