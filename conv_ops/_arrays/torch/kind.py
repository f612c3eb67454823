"""Public calls on tensors: their arguments, their plan and `out=`."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from ... import _dtypes as dtypes
from ..._planning.cache import cached_plan
from ..._planning.frame import Plan, Planner, Spec
from ..._plugins import registry
from ..._plugins.backend import UnsupportedError
from ..._replay import fingerprint
from ..._request import Request
from ..kind import ArrayKind, output_arrays
from ..resident import as_host_array, resident_kind
from .kernels import repeater
from .primitive import are_plain, need_gradients, run
from .views import memory_of, numpy_dtype, torch_dtype, view

_MOST_CALLS = 1024
_description = attrgetter("shape", "dtype", "device")
# Calls on plain tensors: each one's plan, and its kernel if that is all it needs.
_recent: dict[object, tuple[Plan, Any]] = {}


class TorchKind(ArrayKind):
    """Tensors on the CPU or a CUDA device, and their traced and transformed stand-ins."""

    name = "tensors"

    def adopt(self, array: Any) -> Tensor:
        if isinstance(array, Tensor):
            return array
        if _holds_tensor(array):
            return torch.stack([self.adopt(entry) for entry in array])
        host = as_host_array(array)
        # A copy, because torch has no read-only, reversed or byte-swapped tensors.
        copy = np.array(host, dtypes.native(host.dtype), order="C")
        dtype = torch_dtype(copy.dtype)
        if dtype is torch.bfloat16:
            return torch.from_numpy(copy.view(np.int16)).view(dtype)
        return torch.from_numpy(copy)

    def spec(self, array: Tensor) -> Spec:
        return Spec(tuple(array.shape), numpy_dtype(array.dtype))

    def run(self, request: Request, arrays: Sequence[Any], backend: str | None) -> Sequence[Any]:
        return run(request, arrays, backend)

    def call(
        self,
        planner: Planner,
        arrays: Sequence[Any],
        options: tuple[Any, ...],
        out: Any,
        backend: str | None,
    ) -> Any:
        if is_dynamo_compiling():
            from .compiled import call_in_graph

            return call_in_graph("call", planner, arrays, options, out, backend)
        name = registry.resolve(backend)
        key = _key_of(planner, arrays, options, name) if out is None else None
        if (known := _recent.get(key)) is not None:
            plan, direct = known
            results = direct and not need_gradients(arrays) and direct(arrays)
            results = results or self.run_plan(plan, arrays, backend)
            return results[0] if len(results) == 1 else tuple(results)
        tensors = self._on_one_device(arrays)
        plan = self._plan(planner, tensors, options)
        if out is not None:
            self.run_into(plan, tensors, out, backend)
            return out
        results = self.run_plan(plan, tensors, backend)
        if key is not None:
            if len(_recent) >= _MOST_CALLS:
                _recent.clear()
            _recent[key] = (plan, repeater(plan, arrays, name))
        return results[0] if len(results) == 1 else results

    def compose(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if is_dynamo_compiling():
            from .compiled import call_in_graph

            return call_in_graph("compose", function, *arguments)
        return super().compose(function, *arguments)

    def run_into(self, plan: Plan, arrays: Sequence[Any], out: Any, backend: str | None) -> None:
        targets = self._checked_outputs(plan, arrays, out)
        if not are_plain((*arrays, *targets)):
            for target, result in zip(targets, self.run_plan(plan, arrays, backend), strict=True):
                target.copy_(result)
            return
        memory = memory_of(arrays[0])
        with memory.scope(arrays[0]):
            views = tuple(view(target, memory) for target in targets)
            resident_kind(memory).run_into(
                plan,
                [view(array, memory) for array in arrays],
                views if len(views) > 1 else views[0],
                registry.resolve(backend),
            )
        torch.autograd.graph.increment_version(targets)

    def check_out(self, plan: Plan, arrays: Sequence[Any], out: Any) -> None:
        (target,) = self._checked_outputs(plan, arrays, out)
        if are_plain((*arrays, target)):
            memory = memory_of(target)
            views = [view(array, memory) for array in arrays]
            resident_kind(memory).check_out(plan, views, view(target, memory))

    def _on_one_device(self, arrays: Sequence[Any]) -> list[Tensor]:
        arrays = [self.adopt(array) if _holds_tensor(array) else array for array in arrays]
        devices = {_checked_device(array) for array in arrays if isinstance(array, Tensor)}
        if len(devices) > 1:
            raise ValueError(
                f"the tensors are on different devices, {sorted(map(str, devices))}; "
                "move them to one with .to(device)"
            )
        (device,) = devices
        return [a if isinstance(a, Tensor) else self.adopt(a).to(device) for a in arrays]

    def _plan(self, planner: Planner, tensors: Sequence[Tensor], options: tuple[Any, ...]) -> Plan:
        specs = tuple(map(self.spec, tensors))
        is_symbolic = any(type(size) is not int for spec in specs for size in spec.shape)
        if not is_symbolic and fingerprint(options) is not None:
            return cached_plan(planner, specs, options)
        specs = tuple(Spec(_without_torch_types(shape), dtype) for shape, dtype in specs)
        options = _without_torch_types(options)
        if not is_symbolic and fingerprint(options) is not None:
            return cached_plan(planner, specs, options)
        try:
            return planner(*specs, *options)
        except (TypeError, ValueError):
            # Fixed sizes serve where a symbol cannot, and make an error's message readable.
            return planner(
                *(Spec(_fixed(shape), dtype) for shape, dtype in specs), *_fixed(options)
            )

    def _checked_outputs(self, plan: Plan, arrays: Sequence[Tensor], out: Any) -> list[Tensor]:
        targets = []
        wanted = zip(output_arrays(plan, out), plan.shapes, plan.steps[-1].outputs, strict=True)
        for (name, target), shape, operand in wanted:
            if not isinstance(target, Tensor) or _checked_device(target) != arrays[0].device:
                raise TypeError(
                    f"{name} is a {type(target).__name__}; "
                    f"pass a tensor on the input's device, {arrays[0].device}"
                )
            if _is_differentiated((*arrays, target)):
                raise TypeError(
                    "out= cannot be used with tensors that need gradients; "
                    "use the returned tensor instead, or call under torch.no_grad()"
                )
            if target.shape != shape or target.dtype != torch_dtype(operand.dtype):
                raise ValueError(
                    f"{name} has shape {tuple(target.shape)} and dtype {target.dtype}; "
                    f"pass a tensor of shape {shape} and dtype {torch_dtype(operand.dtype)}"
                )
            if target.is_inference() and not torch.is_inference_mode_enabled():
                raise ValueError(f"{name} is read-only outside inference mode; pass a clone of it")
            targets.append(target)
        return targets


TORCH_KIND = TorchKind()


def _key_of(
    planner: Planner, arrays: Sequence[Any], options: tuple[Any, ...], backend: str | None
) -> object:
    """Identify a call on plain tensors, or return None."""
    for array in arrays:
        if not isinstance(array, Tensor):
            return None
    if not are_plain(arrays) or (exact := fingerprint(options)) is None:
        return None
    return (planner, exact, backend, *map(_description, arrays), *map(Tensor.stride, arrays))


def _checked_device(tensor: Tensor) -> torch.device:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(
            "sparse, nested and mkldnn tensors are not supported; "
            "pass a dense one, as with x.to_dense()"
        )
    if not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta):
        raise UnsupportedError(f"no backend runs on device {tensor.device}; pass x.cpu()")
    return tensor.device


def _is_differentiated(tensors: Sequence[Tensor]) -> bool:
    has_tangent = (forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors)
    return need_gradients(tensors) or any(has_tangent)


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_holds_tensor, value))
    return isinstance(value, Tensor)


def _without_torch_types(value: Any) -> Any:
    """Return keywords with NumPy's dtypes for torch's, and numbers for tensors."""
    if type(value) in (tuple, list, torch.Size):
        return tuple(map(_without_torch_types, value))
    if isinstance(value, torch.dtype):
        return numpy_dtype(value)
    if isinstance(value, torch.SymFloat):
        return float(value)
    if not isinstance(value, Tensor):
        return value
    if _is_differentiated([value]):
        raise TypeError(
            "keywords such as pad_value and p are constants, so a tensor there would lose its "
            "gradient; pass a number, or a detached tensor"
        )
    return value.tolist()


def _fixed(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_fixed, value))
    return int(value) if isinstance(value, torch.SymInt) else value
