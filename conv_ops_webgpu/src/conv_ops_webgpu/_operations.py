"""Each operation as passes. This is plain Python, which needs no adapter.

The caller's buffers are named by role for inputs, and `RESULT` and `WINNERS` for outputs.
"""

import math
from collections.abc import Callable

import numpy as np

from conv_ops import Axis, Request

from . import _passes as passes
from ._passes import PAIR, Output
from ._program import WORD, Limits, Program
from ._runs import Runs, cells_of_windows, columns_of_cells, own_cell, whole_axis, windows_of_cells
from ._shaders import Option

RESULT, WINNERS = "result", "winners"

_FLOAT32 = np.dtype(np.float32)
_SUM = ("total", "value_term")
_EXTREME = ("extreme",)
_NORM = ("powers", "norm")


def buffer_names(request: Request) -> list[str]:
    """Return a name for each of a kernel's arguments."""
    return [operand.role for operand in request.inputs] + [RESULT, WINNERS][: len(request.outputs)]


def _empty_program(request: Request, limits: Limits) -> Program:
    operands = (*request.inputs, *request.outputs)
    for operand in operands:
        limits.check_buffer(f"the {operand.role} array of shape {operand.shape}", operand.nbytes)
    sizes = (operand.nbytes for operand in operands)
    return Program(limits, dict(zip(buffer_names(request), sizes, strict=True)))


def plan(request: Request, limits: Limits) -> Program:
    """Return the program for `request`, or raise `LimitError`."""
    program = _empty_program(request, limits)
    PLANNERS[request.operation](program, request)
    return program


def _per_axis(request: Request, source: str, runs_of: Callable[[Axis, int], Runs]) -> list[Runs]:
    return list(map(runs_of, request.window.axes, request.strides_of(source)["o"]))


def _with_divisors(request: Request, axes: list[Runs]) -> list[Runs]:
    if isinstance(request.divisor, str):
        factors = [axis.divisors(request.divisor) for axis in request.window.axes]
        return [runs._replace(divisors=factor) for runs, factor in zip(axes, factors, strict=True)]
    return [axes[0]._replace(divisors=np.full(len(axes[0].first), request.divisor)), *axes[1:]]


def _result(request: Request) -> Output:
    return Output(RESULT, request.result_dtype, WINNERS if request.indices else None)


def _im2col(program: Program, request: Request) -> None:
    passes.copy_patches(program, request, RESULT)


def _col2im(program: Program, request: Request) -> None:
    strides = request.strides_of("columns")
    axes = [
        columns_of_cells(axis, tap, window, request.pad_mode)
        for axis, tap, window in zip(request.window.axes, strides["k"], strides["o"], strict=True)
    ]
    reducer = {"sum": _SUM, "mean": ("mean",), "max": _EXTREME}[request.reduce]
    reads = {"values": "columns"} | ({"weights": "weights"} if request.weights else {})
    output = _result(request)
    passes.reduce(program, request, reducer, "columns", axes, reads, output, Option.EMPTY_IS_ZERO)


def _pool(program: Program, request: Request) -> None:
    axes = _per_axis(request, "image", cells_of_windows)
    reducer, options = _POOLS[request.operation]
    if request.omit_nan:
        options |= Option.OMIT_NAN
    if request.p == math.inf:
        options |= Option.ABSOLUTE
    if request.operation == "avg_pool" and request.divisor == "valid":
        options |= Option.COUNT_TAPS
    elif request.operation == "avg_pool":
        axes = _with_divisors(request, axes)
        options |= Option.DISCOUNT_NANS if request.divisor == "padded" else 0
    reads = {"values": "image"}
    passes.reduce(program, request, reducer, "image", axes, reads, _result(request), options)


def _spread(
    program: Program,
    request: Request,
    term: tuple[str, ...],
    reads: dict[str, str],
    options: int = 0,
    dtype: np.dtype | None = None,
) -> None:
    """Give each image cell the sum of `term` over the windows that read it."""
    axes = _per_axis(request, "pooled", windows_of_cells)
    reducer, output = ("total", *term), _result(request)
    passes.reduce(program, request, reducer, "pooled", axes, reads, output, options, dtype)


def _max_backward(program: Program, request: Request) -> None:
    axes = [cells_of_windows(axis, 1) for axis in request.window.axes]
    passes.check_indices(program, request, axes)
    _spread(program, request, ("max_gradient_term",), {"values": "pooled", "indices": "indices"})


def _average_backward(program: Program, request: Request) -> None:
    shares = program.add_scratch("shares", math.prod(request.inputs[0].shape) * WORD)
    axes = list(map(own_cell, request.window.windows, request.strides_of("pooled")["o"]))
    axes, output = _with_divisors(request, axes), Output(shares, _FLOAT32)
    reads = {"values": "pooled"}
    passes.reduce(program, request, _SUM, "pooled", axes, reads, output, Option.AVERAGE)
    _spread(program, request, ("value_term",), {"values": shares}, dtype=_FLOAT32)


def _lp_backward(program: Program, request: Request) -> None:
    norms = program.add_scratch("norms", math.prod(request.inputs[0].shape) * PAIR)
    reducer, options = (_EXTREME, Option.ABSOLUTE) if request.p == math.inf else (_NORM, 0)
    axes, output = _per_axis(request, "image", cells_of_windows), Output(norms, None)
    passes.reduce(program, request, reducer, "image", axes, {"values": "image"}, output, options)
    reads = {"values": "pooled", "image": "image", "norms": norms}
    _spread(program, request, ("powers", "lp_gradient_term"), reads, options)


def _unpool(program: Program, request: Request) -> None:
    axes = [whole_axis(axis) for axis in request.window.axes]
    passes.check_indices(program, request, axes)
    passes.unpool(program, request, axes, RESULT)


_POOLS: dict[str, tuple[tuple[str, ...], int]] = {
    "max_pool": (_EXTREME, 0),
    "min_pool": (_EXTREME, Option.SMALLEST),
    "sum_pool": (_SUM, 0),
    "avg_pool": (_SUM, Option.AVERAGE),
    "lp_pool": (_NORM, 0),
}

PLANNERS: dict[str, Callable[[Program, Request], None]] = {
    "im2col": _im2col,
    "col2im": _col2im,
    **dict.fromkeys(_POOLS, _pool),
    "max_pool_backward": _max_backward,
    "avg_pool_backward": _average_backward,
    "lp_pool_backward": _lp_backward,
    "max_unpool": _unpool,
}
