"""Carry out a plan through CuPy, on the current device and stream."""

from collections.abc import Sequence
from typing import Any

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

    def __call__(self, *operands: Any) -> None:
        device, addresses = cupy().cuda.runtime.getDevice(), 0
        for array in operands:
            check_device(array, device)
            addresses |= array.data.ptr
        aligned = addresses % ALIGNMENT == 0
        arrays = dict(zip(self._roles, operands, strict=True))
        for step in self._steps:
            match step:
                case Launch(program, grid, names, values):
                    function = _function(program, aligned, device)
                    function(grid, (BLOCK,), (*map(arrays.get, names), *values))
                case Allocate(name, shape, dtype, zeroed):
                    arrays[name] = (cupy().zeros if zeroed else self._memory.empty)(shape, dtype)
                case Sort(name):
                    arrays[name].sort(axis=-1)
                case RaiseFault():
                    if from_end := arrays["fault"].item():
                        index = arrays["indices"].reshape(-1)[-from_end].item()
                        raise self._request.index_error(index)


def _function(program: Program, aligned: bool, device: int) -> Any:
    if (function := _loaded.get(key := (program, aligned, device))) is None:
        architecture = int(cupy().cuda.Device(device).compute_capability)
        module = cupy().cuda.Module()
        module.load(compiler.build(program.source(aligned), architecture).code)
        function = _loaded.setdefault(key, module.get_function(program.name))
    return function
