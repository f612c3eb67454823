"""Linear maps and their adjoints. Every derivative is a chain of these.

An adjoint is the plain transpose: nothing is conjugated.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _dtypes as dtypes
from .._request import Request
from .._window import Window
from .framework import Framework
from .memo import per_request

# A convolution is linear in each of three operands, and one operation yields each from the others.
_YIELDS = {"convolved": "conv", "image": "conv_transpose", "filters": "conv_weight_backward"}
_ADJOINTS = {
    "im2col": "col2im",
    "col2im": "im2col",
    "sum_pool": "avg_pool_backward",
    "avg_pool": "avg_pool_backward",
    "avg_pool_backward": "avg_pool",
}


class Linear(NamedTuple):
    """A linear map, and its adjoint."""

    forward: Callable[[Any], Any]
    adjoint: Callable[[Any], Any]


def running(ops: Framework, request: Request, arrays: Sequence[Any] = (), slot: int = 0) -> Linear:
    """Return `request` as a map of its input `slot`, with the rest of `arrays` fixed."""
    return Linear(
        lambda array: ops.run(request, *arrays[:slot], array, *arrays[slot + 1 :])[0],
        lambda array: adjoint(ops, request, arrays, slot, array),
    )


def adjoint_of(ops: Framework, request: Request, fixed: Any) -> Linear:
    """Return the map whose adjoint is `request`, a pool's gradient with a `fixed` second input."""
    return Linear(
        lambda array: ops.run_adjoint(request, array, fixed),
        lambda array: ops.run(request, array, fixed)[0],
    )


def diagonal(function: Callable[[Any], Any]) -> Linear:
    """Return a map that is its own adjoint."""
    return Linear(function, function)


def scaling(factor: Any) -> Linear:
    """Return the map that multiplies by `factor`."""
    return diagonal(lambda array: array * factor)


def keeping(ops: Framework, kept: Any) -> Linear:
    """Return the map that zeroes all but the `kept` cells, even where they are not finite."""
    return diagonal(lambda array: ops.xp.where(kept, array, 0))


def casting(ops: Framework, source: np.dtype, target: np.dtype) -> Linear:
    """Return the conversion between two dtypes."""
    return Linear(lambda array: ops.astype(array, target), lambda array: ops.astype(array, source))


def spreading(ops: Framework, request: Request, role: str, group: str) -> Linear:
    """Return the map that repeats one `group` of axes over all the others of an operand."""
    groups = request.groups_of(role)
    axes = [(name == group, size) for name, sizes in groups.items() for size in sizes]
    aligned = tuple(size if own else 1 for own, size in axes)
    others = tuple(number for number, (own, _) in enumerate(axes) if not own)
    return Linear(
        lambda array: ops.xp.broadcast_to(array.reshape(aligned), [size for _, size in axes]),
        lambda array: ops.astype(array, request.dtype).sum(others),
    )


def adjoint(ops: Framework, request: Request, arrays: Sequence[Any], slot: int, array: Any) -> Any:
    """Apply to `array` the adjoint of a request that is linear in its input `slot`."""
    operation = request.operation
    if operation == "max_pool_backward":
        return _gather(ops, request, array, arrays[1])
    if operation == "max_unpool":
        gathered = _gather(ops, request, array, arrays[1])
        return ops.xp.where(_survivors(ops, request, arrays[1]), gathered, 0)
    if operation == "lp_pool_backward":
        return _norm_tangents(ops, request, array, arrays[1])
    opposite = _opposite(request, slot)
    if operation.startswith("conv"):
        known = {request.outputs[0].role: array, request.inputs[1 - slot].role: arrays[1 - slot]}
        return ops.run(opposite, *(known[operand.role] for operand in opposite.inputs))[0]
    (result,) = ops.run(opposite, array)
    if operation == "avg_pool_backward" and request.divisor in ("valid", "padded"):
        # A window with no data averages to NaN, but sends nothing back.
        return ops.xp.where(divisors(ops, request) == 0, 0, result)
    return result


def divisors(ops: Framework, request: Request) -> Any:
    """Return an average's "valid" or "padded" divisors, for one plane.

    A kernel counts them, so that the sizes may be symbolic.
    """
    axes = request.window.axes
    if request.window.adaptive:
        return ops.ones((), np.dtype(np.float32))
    if request.divisor == "padded":
        axes = tuple(
            a._replace(size=max(a.size + a.before + a.after, 0), before=0, after=0) for a in axes
        )
    count = real(widened(request)).related("sum_pool", window=Window(axes), batch=1, channels=1)
    return ops.run(count, ops.ones(count.inputs[0].shape, count.dtype))[0]


def widened(request: Request) -> Request:
    """Return `request` in one dtype that holds its operands, and is at least float32."""
    dtype = dtypes.common_dtype(request.dtype, request.result_dtype, np.dtype(np.float32))
    return request.replace(dtype=dtype, result_dtype=dtype)


def real(request: Request) -> Request:
    """Return `request` for the real parts of its operands."""
    dtype, result = dtypes.real_part(request.dtype), dtypes.real_part(request.result_dtype)
    return request.replace(dtype=dtype, result_dtype=result)


class Norms:
    """The taps of every window of an lp pool, along the leading axes, and the norm's slopes."""

    def __init__(self, ops: Framework, request: Request, x: Any) -> None:
        xp, wide = ops.xp, widened(request)
        layout = "knoc" if request.channels_last else "knco"
        self.unfold = running(ops, wide.related("im2col", layout=layout))
        self.tap_axes = tuple(range(request.window.rank))
        taps = self.unfold.forward(x)
        (norms,) = ops.run(wide.related("lp_pool", p=request.p), x)
        # Zeros are replaced before they divide, or the next derivative would be NaN.
        self.nonzero, self.norms = taps != 0, xp.where(norms == 0, 1, norms)
        self.ratios = xp.where(self.nonzero, xp.abs(taps) / self.norms, 1)
        self.slopes = xp.sign(taps) * self.ratios ** (request.p - 1)


@per_request
def _opposite(request: Request, slot: int) -> Request:
    if request.operation.startswith("conv"):
        return request.replace(operation=_YIELDS[request.inputs[slot].role])
    return request.related(
        _ADJOINTS[request.operation],
        layout=request.layout,
        pad_mode=request.pad_mode,
        divisor=1 if request.operation == "sum_pool" else request.divisor,
    )


def _gather(ops: Framework, request: Request, image: Any, indices: Any) -> Any:
    """Return the cell of its plane that each index names, or 0 for index -1."""
    if 0 in image.shape:
        return ops.ones(indices.shape, request.dtype) * image.sum()

    def flat(array: Any, spatial: tuple[int, ...]) -> Any:
        sizes = (math.prod(spatial), request.channels)
        return array.reshape((request.batch, *(sizes if request.channels_last else sizes[::-1])))

    found, window = indices >= 0, request.window
    cells = flat(ops.xp.where(found, indices, 0), window.windows)
    values = ops.take(flat(image, window.size), cells, 1 if request.channels_last else 2)
    return ops.xp.where(found, values.reshape(indices.shape), 0)


def _survivors(ops: Framework, request: Request, indices: Any) -> Any:
    """Return which values of an unpooling are not overwritten by a later one."""
    windows = request.window.windows
    shape = (1, *windows, 1) if request.channels_last else (1, 1, *windows)
    numbers = ops.xp.broadcast_to(ops.arange(math.prod(windows)).reshape(shape), indices.shape)
    numbering = request.replace(dtype=dtypes.INDEX, result_dtype=dtypes.INDEX)
    return _gather(ops, numbering, ops.run(numbering, numbers, indices)[0], indices) == numbers


def _norm_tangents(ops: Framework, request: Request, change: Any, x: Any) -> Any:
    """Return how each window's norm moves as `x` moves by `change`."""
    xp = ops.xp
    if request.p == math.inf:
        _, indices = ops.run(request.related("max_pool", indices=True), xp.abs(x))
        return _gather(ops, request, change * xp.sign(x), indices)
    norms = Norms(ops, request, x)
    return (norms.slopes * norms.unfold.forward(change)).sum(norms.tap_axes)
