"""The `webgpu` backend."""

from functools import partial

import numpy as np

from conv_ops import Backend, BackendError, Request, hookimpl

from ._array import MEMORY, WebGPUArray
from ._device import LoadedProgram, adapter, device
from ._operations import PLANNERS, buffer_names, plan
from ._passes import FORMATS, PAIR, VERDICT
from ._program import WORD, LimitError

_FEATURES = (
    *("channels_last", "layout", "pad_mode", "pad_value", "reduce", "weights", "indices"),
    *("omit_nan", "divisor", "p", "adaptive", "cropping"),
)
# A long signal's tables rival its data, so programs are bounded by their size too.
_MOST_PROGRAMS, _MOST_TABLE_BYTES = 512, 2**28


class WebGPUBackend(Backend):
    """Compute shaders on the adapter that wgpu prefers."""

    name = "webgpu"
    priority = 10
    memory = MEMORY
    operations = dict.fromkeys(PLANNERS, _FEATURES)

    def __init__(self) -> None:
        self._programs: dict[Request, LoadedProgram] = {}
        self._table_bytes = 0

    def unavailable(self) -> str | None:
        try:
            device()
        except BackendError as error:
            return str(error)
        return None

    def describe(self) -> str:
        return str(adapter())

    def declines(self, request: Request) -> str | None:
        if request.operation not in ("im2col", "max_unpool"):
            for dtype in (request.dtype, request.result_dtype):
                if dtype.name not in FORMATS:
                    return f"it computes in {', '.join(FORMATS)}, not {dtype}; convert to float32"
        try:
            self._program(request)
        except LimitError as error:
            return str(error)
        return None

    def prepare(self, request: Request) -> partial[None]:
        return partial(self._run, request, buffer_names(request))

    def _program(self, request: Request) -> LoadedProgram:
        if (loaded := self._programs.get(request)) is None:
            program = plan(request, device().limits)
            if len(self._programs) >= _MOST_PROGRAMS or self._table_bytes > _MOST_TABLE_BYTES:
                self._programs, self._table_bytes = {}, 0
            loaded = self._programs[request] = device().load(program)
            self._table_bytes += sum(table.nbytes for table in program.tables.values())
        return loaded

    def _run(self, request: Request, names: list[str], *arrays: WebGPUArray) -> None:
        buffers = {name: array.buffer for name, array in zip(names, arrays, strict=True)}
        scratch = device().run(self._program(request), buffers)
        if VERDICT in scratch and (bad := device().read(scratch[VERDICT], WORD).view(np.uint32)[0]):
            index = device().read(buffers["indices"], PAIR, offset=int(~bad) * PAIR)
            raise request.index_error(int(index.view(np.int64)[0]))


@hookimpl
def conv_ops_backends() -> list[Backend]:
    """Register the backend."""
    return [WebGPUBackend()]
