"""The one module that calls wgpu. It imports wgpu only when a device is first needed."""

import os
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from conv_ops import BackendError

from ._program import WORD, Binding, Limits, Program, buffer_size
from ._shaders import READ_SLOTS, Shader

# Queued work keeps its buffers alive, so a loop that never reads a result must wait sometimes.
_MOST_QUEUED_BYTES = 2**29


class Adapter(NamedTuple):
    """What runs the shaders. `kind` is "software" if that is no GPU."""

    name: str
    kind: str
    api: str

    def __str__(self) -> str:
        return ", ".join(self)


class _Dispatch(NamedTuple):
    layout: Any
    pipeline: Any
    parameters: Any
    bindings: tuple[Binding, ...]
    workgroups: int


class LoadedProgram(NamedTuple):
    """A program whose pipelines, parameters and tables are on the device."""

    dispatches: list[_Dispatch]
    tables: dict[str, Any]
    scratch: dict[str, int]


class Device:
    """The preferred adapter's device. `limits` may lower the adapter's own."""

    def __init__(self, limits: Mapping[str, int] | None = None) -> None:
        import wgpu  # type: ignore[import-untyped]

        try:
            adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        except RuntimeError as error:
            raise BackendError(
                "no WebGPU adapter was found; install a Vulkan, Metal or Direct3D 12 driver, such "
                f"as Debian's mesa-vulkan-drivers and libvulkan1 ({' '.join(str(error).split())})"
            ) from error
        self._wgpu: Any = wgpu
        self._device: Any = adapter.request_device_sync(required_limits=dict(limits or {}))
        self._pipelines: dict[Shader, tuple[Any, Any]] = {}
        self._queued_bytes = 0
        self._process = os.getpid()
        self._lock = threading.RLock()
        self.limits = Limits.of(self._device.limits)
        kind = "software" if adapter.info["adapter_type"] == "CPU" else adapter.info["adapter_type"]
        self.adapter = Adapter(adapter.info["device"], kind, adapter.info["backend_type"])
        self._marker = self.allocate(WORD)

    def _exclusive(self) -> "threading.RLock":
        if os.getpid() != self._process:
            raise BackendError(
                "WebGPU was started before this process forked, and its threads did not survive; "
                "start workers with multiprocessing's 'spawn' or 'forkserver' method"
            )
        return self._lock

    def allocate(self, nbytes: int, usage: str = "STORAGE|COPY_SRC|COPY_DST") -> Any:
        """Return a buffer of zeros."""
        self.limits.check_buffer("an array", nbytes)
        with self._exclusive():
            if self._queued_bytes > _MOST_QUEUED_BYTES:
                self.synchronize()
            self._queued_bytes += nbytes
            try:
                return self._device.create_buffer(size=buffer_size(nbytes), usage=usage)
            except self._wgpu.GPUOutOfMemoryError as error:
                raise MemoryError(f"the WebGPU device has no room for {nbytes:,} bytes") from error

    def write(self, buffer: Any, array: np.ndarray) -> Any:
        """Fill `buffer` from a C-contiguous array, and return it."""
        data = array.reshape(-1).view(np.uint8)
        whole = data.size // WORD * WORD
        with self._exclusive():
            if whole:
                self._device.queue.write_buffer(buffer, 0, data[:whole])
            if rest := data[whole:].tobytes():
                self._device.queue.write_buffer(buffer, whole, rest.ljust(WORD, b"\0"))
        return buffer

    def read(self, buffer: Any, nbytes: int, offset: int = 0) -> np.ndarray:
        """Wait for all queued work, and return some bytes of `buffer`."""
        with self._exclusive():
            data = self._device.queue.read_buffer(buffer, offset, buffer_size(nbytes))
            self._queued_bytes = 0
        return np.frombuffer(data, np.uint8, nbytes)

    def copy(self, destination: Any, source: Any) -> None:
        """Queue a copy between two buffers of one size."""
        with self._exclusive():
            encoder = self._device.create_command_encoder()
            encoder.copy_buffer_to_buffer(source, 0, destination, 0, source.size)
            self._device.queue.submit([encoder.finish()])

    def synchronize(self) -> None:
        """Wait for all queued work."""
        self.read(self._marker, WORD)

    def load(self, program: Program) -> LoadedProgram:
        """Compile what is not yet compiled, and upload the program's constants."""
        with self._exclusive():
            dispatches = []
            for shader, words, bindings, workgroups in program.launches:
                if shader not in self._pipelines:
                    self._pipelines[shader] = self._compile(shader)
                layout, pipeline = self._pipelines[shader]
                parameters = self.write(self.allocate(words.nbytes, "UNIFORM|COPY_DST"), words)
                dispatches.append(_Dispatch(layout, pipeline, parameters, bindings, workgroups))
            tables = {
                name: self.write(self.allocate(words.nbytes), words)
                for name, words in program.tables.items()
            }
        scratch = {name: program.sizes[name] for name in program.scratch}
        return LoadedProgram(dispatches, tables, scratch)

    def run(self, program: LoadedProgram, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Queue `program` on the buffers in `arguments`, and return its scratch buffers."""
        with self._exclusive():
            scratch = {name: self.allocate(nbytes) for name, nbytes in program.scratch.items()}
            buffers = {**arguments, **program.tables, **scratch}
            encoder = self._device.create_command_encoder()
            commands = encoder.begin_compute_pass()
            for dispatch in program.dispatches:
                resources = [dispatch.parameters] + [
                    {"buffer": buffers[name], "offset": offset, "size": size}
                    for name, offset, size in dispatch.bindings
                ]
                entries = [{"binding": n, "resource": one} for n, one in enumerate(resources)]
                group = self._device.create_bind_group(layout=dispatch.layout, entries=entries)
                commands.set_pipeline(dispatch.pipeline)
                commands.set_bind_group(0, group)
                commands.dispatch_workgroups(dispatch.workgroups)
            commands.end()
            self._device.queue.submit([encoder.finish()])
        return scratch

    def _compile(self, shader: Shader) -> tuple[Any, Any]:
        kinds = ["read-only-storage" if slot in READ_SLOTS else "storage" for slot in shader.slots]
        layout = self._device.create_bind_group_layout(
            entries=[
                {"binding": number, "visibility": "COMPUTE", "buffer": {"type": kind}}
                for number, kind in enumerate(["uniform", *kinds])
            ]
        )
        module = self._device.create_shader_module(code=shader.source())
        return layout, self._device.create_compute_pipeline(
            layout=self._device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": module, "entry_point": "main"},
        )


_device: Device | None = None
_starting = threading.Lock()


def device() -> Device:
    """Return the process's device, starting it on first use."""
    global _device
    if _device is None:
        with _starting:
            if _device is None:
                _device = Device()
    return _device


def synchronize() -> None:
    """Wait until the device has finished every call made so far."""
    device().synchronize()


def adapter() -> Adapter:
    """Return the adapter's name, kind and graphics API."""
    return device().adapter
