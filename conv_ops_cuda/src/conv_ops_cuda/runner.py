"""Carry out a plan through CuPy."""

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


class Runner:
    """The kernel that the core calls for one request."""

    def __init__(self, request: Request, steps: Sequence[Step], memory: Memory) -> None:
        self._request, self._steps, self._memory = request, steps, memory
        self._roles = [operand.role for operand in request.inputs]
        self._roles += ["out", "out_indices"][: len(request.outputs)]
        self._get_device = cupy().cuda.runtime.getDevice

    def __call__(self, *operands: Any) -> None:
        """Run on CuPy arrays, on the current device and stream."""
        device, addresses = self._get_device(), []
        for array in operands:
            if (data := array.data).device_id != device:
                check_device(array, device)
            addresses.append(data.ptr)
        self._run(addresses, device)

    def queue(self, addresses: Sequence[int], device: int, stream: int) -> None:
        """Run on another library's memory and stream."""
        with cupy().cuda.Device(device), _external(stream):
            self._run(addresses, device)

    def _run(self, addresses: Sequence[int], device: int) -> None:
        aligned = not reduce(or_, addresses) % ALIGNMENT
        places, scratch = dict(zip(self._roles, addresses, strict=True)), {}
        for step in self._steps:
            match step:
                case Launch(program, grid, names, values):
                    pointers = [places.get(name, 0) for name in names]
                    _function(program, aligned, device)(grid, (BLOCK,), (*pointers, *values))
                case Allocate(name, shape, dtype, zeroed):
                    scratch[name] = (cupy().zeros if zeroed else self._memory.empty)(shape, dtype)
                    places[name] = scratch[name].data.ptr
                case Sort(name):
                    scratch[name].sort(axis=-1)
                case RaiseFault():
                    if from_end := scratch["fault"].item():
                        raise self._index_error(places["indices"], from_end)

    def _index_error(self, indices: int, from_end: int) -> IndexError:
        runtime, operand = cupy().cuda.runtime, self._request.inputs[-1]
        index = np.empty((), operand.dtype)
        address = indices + operand.nbytes - from_end * index.nbytes
        runtime.memcpy(index.ctypes.data, address, index.nbytes, runtime.memcpyDeviceToHost)
        return self._request.index_error(int(index))


class SingleLaunch(Runner):
    """Most plans are one launch, and for a small input the time to issue it is all there is."""

    def __init__(self, request: Request, launch: Launch, memory: Memory) -> None:
        super().__init__(request, [launch], memory)
        self._program, self._grid, names, self._values = launch
        roles = self._roles
        self._pick = itemgetter(*(roles.index(name) if name in roles else -1 for name in names))
        self._functions: dict[tuple[bool, int], Any] = {}

    def queue(self, addresses: Sequence[int], device: int, stream: int) -> None:
        if self._get_device() == device:
            self._run(addresses, device, _external(stream))
        else:
            super().queue(addresses, device, stream)

    def _run(self, addresses: Sequence[int], device: int, stream: Any = None) -> None:
        key = (not reduce(or_, addresses) % ALIGNMENT, device)
        if (function := self._functions.get(key)) is None:
            function = self._functions[key] = _function(self._program, *key)
        function(self._grid, (BLOCK,), self._pick((*addresses, 0)) + self._values, 0, stream)


def runner_for(request: Request, steps: Sequence[Step], memory: Memory) -> Runner:
    """Return the kernel that carries out `steps`."""
    match steps:
        case [Launch() as launch]:
            return SingleLaunch(request, launch, memory)
    return Runner(request, steps, memory)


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
