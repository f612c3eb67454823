"""The JAX primitive that runs a request, and its rules for jit, jvp, transposition and vmap."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ... import _dtypes as dtypes
from ..._request import Request
from ..._transforms import gradients, linear
from ..._transforms.batching import run_mapped
from ..._transforms.framework import Framework
from . import kernels
from .kernels import canonical

_run_p = Primitive("conv_ops")
_run_p.multiple_results = True
# JAX finds a gradient by transposing forward mode. For a max or lp pool that is this primitive,
# so that its transpose can be the backward kernel and not XLA's scatter.
_adjoint_p = Primitive("conv_ops_adjoint")


class Jax(Framework):
    """The rules' view of JAX."""

    xp = jnp

    def __init__(self, backend: str | None) -> None:
        self.backend = backend

    def run(self, request: Request, *arrays: Any) -> Sequence[Any]:
        arrays = tuple(map(self.astype, arrays, (operand.dtype for operand in request.inputs)))
        return _run_p.bind(*_placed_alike(arrays), request=request, backend=self.backend)

    def run_adjoint(self, request: Request, array: Any, fixed: Any) -> Any:
        arrays = _placed_alike((self.astype(array, request.result_dtype), fixed))
        return _adjoint_p.bind(*arrays, request=request, backend=self.backend)

    def run_each(self, request: Request, arrays: Sequence[Any], mapped: Sequence[bool]) -> Any:
        def run_one(entries: Sequence[Any]) -> Any:
            pairs = zip(entries, arrays, strict=True)
            return self.run(request, *(whole if one is None else one for one, whole in pairs))[0]

        return jax.lax.map(run_one, [a if m else None for a, m in zip(arrays, mapped, strict=True)])

    def astype(self, array: Any, dtype: np.dtype) -> Any:
        if array.dtype == (wanted := canonical(dtype)):
            return array
        drops_imaginary = array.dtype.kind == "c" and wanted.kind != "c"
        return (array.real if drops_imaginary else array).astype(wanted)

    def ones(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        return jnp.ones(shape, canonical(dtype))

    def arange(self, size: int) -> Any:
        return jnp.arange(size)

    def take(self, array: Any, indices: Any, axis: int) -> Any:
        return jnp.take_along_axis(array, indices, axis, mode="clip")


framework = cache(Jax)


@contextmanager
def _standard_promotion() -> Iterator[None]:
    """The rules broadcast and mix dtypes, whatever the caller forbids in their own code."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def _placed_alike(arrays: Sequence[Any]) -> Sequence[Any]:
    """Give every device whole arrays, in steps that JAX can transpose: XLA cannot split a call."""
    arrays = [
        jax.sharding.reshard(array, _whole(aval, aval.ndim)) if any(aval.sharding.spec) else array
        for array, aval in zip(arrays, map(jax.typeof, arrays), strict=True)
    ]
    # Under shard_map, a shared weight's gradient must add up over the devices.
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    missing = [tuple(frozenset().union(*varying) - own) for own in varying]
    pairs = zip(arrays, missing, strict=True)
    return [jax.lax.pcast(array, axes, to="varying") if axes else array for array, axes in pairs]


def _result_types(first: Any, *_: Any, request: Request, backend: str | None) -> list[Any]:
    return [_like(first, operand.shape, operand.dtype) for operand in request.outputs]


def _whole(aval: Any, ndim: int) -> Any:
    return aval.sharding.update(spec=jax.sharding.PartitionSpec(*[None] * ndim))


def _like(aval: Any, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    whole = _whole(aval, len(shape))
    return aval.update(shape=shape, dtype=canonical(dtype), weak_type=False, sharding=whole)


@partial(jax.jit, static_argnames=("request", "backend"))
def _compiled(*arrays: Any, request: Request, backend: str | None) -> Sequence[Any]:
    return _run_p.bind(*arrays, request=request, backend=backend)


def _run_eagerly(*arrays: Any, request: Request, backend: str | None) -> Sequence[Any]:
    if kernels.may_refuse_values(request):
        devices = set().union(*(jnp.asarray(array).devices() for array in arrays))
        if len(devices) == 1 and (device := devices.pop()).platform == "cpu":
            return jax.device_put(kernels.compute_now(request, arrays, backend), device)
    with jax.disable_jit(False):
        return _compiled(*arrays, request=request, backend=backend)


@_standard_promotion()
def _jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, request: Request, backend: str | None
) -> tuple[Sequence[Any], Sequence[Any]]:
    ops = framework(backend)
    moving = [None if _is_zero(tangent) else tangent for tangent in tangents]
    if all(tangent is None for tangent in moving):
        outputs = ops.run(request, *primals)
        return outputs, [_zero_tangent(output) for output in outputs]
    values, *indices = ops.run(gradients.recording(request), *primals)
    tangent = gradients.push_forward(gradients.Point(ops, request, primals, *indices), moving)
    if request.indices:
        return (values, *indices), (tangent, _zero_tangent(*indices))
    return (values,), (tangent,)


def _is_zero(tangent: Any) -> bool:
    return type(tangent) is ad.Zero or tangent.dtype == jax.dtypes.float0


def _zero_tangent(array: Any) -> Any:
    return ad.Zero(jax.typeof(array).to_tangent_aval())


@_standard_promotion()
def _transpose(
    cotangents: Sequence[Any], *arrays: Any, request: Request, backend: str | None
) -> list[Any]:
    slot, *others = [slot for slot, array in enumerate(arrays) if ad.is_undefined_primal(array)]
    if others or not gradients.is_linear(request, slot) or dtypes.is_integer(request.dtype):
        raise NotImplementedError(
            f"this {request.operation} is not a linear map of floats, so it has no transpose; "
            "use jax.vjp"
        )
    results: list[Any] = [None] * len(arrays)
    if type(cotangents[0]) is not ad.Zero:
        point = gradients.Point(framework(backend), request, arrays)
        results[slot] = gradients.pull_back(point, slot, cotangents[0])
    return results


def _vmap(
    arrays: Sequence[Any], axes: Sequence[int | None], *, request: Request, backend: str | None
) -> tuple[Sequence[Any], Sequence[int]]:
    return run_mapped(framework(backend), request, arrays, axes)


_run_p.def_impl(_run_eagerly)
_run_p.def_abstract_eval(_result_types)
mlir.register_lowering(_run_p, mlir.lower_fun(kernels.call_on_cpu), platform="cpu")
mlir.register_lowering(_run_p, mlir.lower_fun(kernels.call_on_cuda), platform="cuda")
ad.primitive_jvps[_run_p] = _jvp
ad.primitive_transposes[_run_p] = _transpose
batching.primitive_batchers[_run_p] = _vmap


@_standard_promotion()
def _adjoint(array: Any, fixed: Any, *, request: Request, backend: str | None) -> Any:
    ops = framework(backend)
    return ops.astype(linear.adjoint(ops, request, (None, fixed), 0, array), request.dtype)


def _adjoint_type(array: Any, _: Any, *, request: Request, backend: str | None) -> Any:
    return _like(array, request.inputs[0].shape, request.dtype)


def _adjoint_jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    (array, fixed), (change, move) = primals, tangents
    result = _adjoint_p.bind(array, fixed, **params)
    terms = [] if _is_zero(change) else [_adjoint_p.bind(change, fixed, **params)]
    if not _is_zero(move):
        terms.append(jax.jvp(partial(_adjoint, array, **params), (fixed,), (move,))[1])
    return result, sum(terms[1:], terms[0]) if terms else _zero_tangent(result)


def _adjoint_transpose(
    cotangent: Any, _: Any, fixed: Any, *, request: Request, backend: str | None
) -> list[Any]:
    if type(cotangent) is ad.Zero:
        return [None, None]
    return [framework(backend).run(request, cotangent, fixed)[0], None]


def _adjoint_vmap(
    arrays: Sequence[Any], axes: Sequence[int | None], **params: Any
) -> tuple[Any, int]:
    return jax.vmap(partial(_adjoint, **params), tuple(axes))(*arrays), 0


_adjoint_p.def_impl(_adjoint)
_adjoint_p.def_abstract_eval(_adjoint_type)
mlir.register_lowering(_adjoint_p, mlir.lower_fun(_adjoint, multiple_results=False))
ad.primitive_jvps[_adjoint_p] = _adjoint_jvp
ad.primitive_transposes[_adjoint_p] = _adjoint_transpose
batching.primitive_batchers[_adjoint_p] = _adjoint_vmap
