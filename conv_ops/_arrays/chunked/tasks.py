"""What a task does with its piece of each axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _dtypes as dtypes
from ..._window import Axis
from . import adaptive, indices
from .local import Job, masked_like, unmasked
from .pieces import Piece, data_taps, forward_axis, makes_image


def run_piece(job: Job, pieces: Sequence[Piece], *blocks: Any) -> Any:
    """Return one chunk of the result, or a tuple with a chunk of each."""
    request = job.request
    made = [(piece.cells if makes_image(request) else piece.windows) for piece in pieces]
    sizes = request.window.size if makes_image(request) else request.window.windows
    is_whole = all(
        piece.keep is None and runs[0].length == size
        for piece, runs, size in zip(pieces, made, sizes, strict=True)
    )
    if is_whole:
        results = _run_steps(job, pieces, blocks)
    elif request.operation == "max_pool_backward":
        return masked_like(blocks, indices.max_backward(job, pieces, *unmasked(request, *blocks)))
    elif request.operation == "avg_pool_backward":
        return masked_like(blocks, _average_backward(job, pieces, *unmasked(request, *blocks)))
    elif request.window.adaptive:
        results = adaptive.pool(job, pieces, *blocks)
    else:
        results = _run_steps(job, pieces, blocks)
        if request.indices:
            cells = [range(run.first, run.first + run.length) for p in pieces for run in p.cells]
            return results[0], indices.in_plane(job, results[1], cells)
        elif makes_image(request):
            kept = [piece.keep or slice(None) for piece in pieces]
            return results[0][(*[slice(None)] * job.first_axis(results[0]), *kept)]
    return results if request.indices else results[0]


def run_weight_gradient(job: Job, pieces: Sequence[Piece], *blocks: Any) -> Any:
    """Return the share of a weight's gradient that some windows give, under a new first axis."""
    wide = dtypes.accumulator(job.request.dtype)
    request = job.over([piece.axes[0] for piece in pieces], dtype=wide, result_dtype=wide)
    return job.run([request], *blocks)[0][None]


def _run_steps(job: Job, pieces: Sequence[Piece], blocks: Sequence[Any]) -> tuple[Any, ...]:
    *padding, last = (
        job.over([piece.axes[step] for piece in pieces], step) for step in range(len(job.steps))
    )
    needed = [pad for pad in padding if any(a.before or a.size != a.reach for a in pad.window.axes)]
    return job.run([*needed, last], *blocks)


def _average_backward(job: Job, pieces: Sequence[Piece], grad: Any) -> Any:
    """Divide by the whole plane's divisors first, so that a task needs only its own cells."""
    request, wide = job.request, dtypes.accumulator(job.request.dtype)
    divisor = request.divisor
    if isinstance(divisor, str):
        divisors: Any = 1.0
        for number, (axis, piece) in enumerate(zip(request.window.axes, pieces, strict=True)):
            if axis.adaptive:
                factors = data_taps(axis, piece.windows[0])[1]
            else:
                factors = forward_axis(axis, piece.windows[0])[0].divisors(divisor)
            divisors = divisors * job.along(number, np.maximum(factors, 1), grad)
        grad, divisor = grad.astype(wide, copy=False) / divisors.astype(dtypes.real_part(wide)), 1
    if request.window.adaptive:
        # The windows over each cell are the adaptive windows of the opposite resizing.
        axes = [Axis(axis.windows, axis.size, adaptive=True) for axis in request.window.axes]
        total = job.over(axes, operation="sum_pool", dtype=wide, result_dtype=wide)
        opposite = [Piece((a,), p.windows, p.cells) for a, p in zip(axes, pieces, strict=True)]
        (result,) = adaptive.pool(job._replace(steps=(total,)), opposite, grad)
    else:
        axes = [piece.axes[0] for piece in pieces]
        (result,) = job.run([job.over(axes, divisor=divisor, dtype=wide, result_dtype=wide)], grad)
    return result.astype(request.result_dtype, copy=False)
