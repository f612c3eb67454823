"""Indices refer to the whole plane, but a task holds only some of its cells."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _dtypes as dtypes
from .local import Job
from .pieces import Piece, data_taps


def coordinates(indices: Any, sizes: Sequence[int]) -> list[Any]:
    """Split flat indices. For one outside the plane, the first coordinate is out of range."""
    found = []
    for size in sizes[:0:-1]:
        outer = indices // max(size, 1)
        found.append(outer * -max(size, 1))
        found[-1] += indices
        indices = outer
    return [indices, *reversed(found)]


def in_plane(job: Job, indices: Any, cells: Sequence[Any]) -> Any:
    """Translate indices into a block, which holds a range or an array of `cells` on each axis."""
    # All in place, `indices` included: fresh arrays would cost more than the pool did.
    empty, flat = indices < 0, None
    local = coordinates(indices, [len(held) for held in cells])
    for coordinate, held, size in zip(local, cells, job.request.window.size, strict=True):
        if isinstance(held, range):
            coordinate += held.start
        else:
            coordinate = np.asarray(held, like=indices)[coordinate]
        if flat is not None:
            flat *= size
            coordinate += flat
        flat = coordinate
    np.copyto(coordinate, -1, where=empty)
    return coordinate


def refuse_outside(job: Job, indices: Any, allowed: Any) -> None:
    """Raise for the first index that is neither `allowed` nor -1."""
    if (bad := indices[~allowed & (indices != -1)]).size:
        raise job.request.index_error(int(bad[0]))


def flat_positions(job: Job, like: Any, spatial: Sequence[Any], sizes: Sequence[int]) -> Any:
    """Return where `spatial` coordinates lie in a block of the task's planes, sized `sizes`."""
    frame = job.frame
    channels = math.prod(frame.channel) if frame.channels_last else 1
    planes = like.shape[: job.first_axis(like)]
    flat = np.arange(math.prod(planes), like=like)
    flat = flat.reshape(*planes, *[1] * (like.ndim - len(planes)))
    for coordinate, size in zip(spatial, sizes, strict=True):
        flat = flat * size + coordinate
    return flat if channels == 1 else flat * channels + np.arange(channels, like=like)


def block_shape(job: Job, like: Any, sizes: Sequence[int]) -> tuple[int, ...]:
    """Return the shape of `like` with other spatial `sizes`."""
    first = job.first_axis(like)
    return (*like.shape[:first], *sizes, *like.shape[first + len(sizes) :])


def max_backward(job: Job, pieces: Sequence[Piece], grad: Any, indices: Any) -> Any:
    """Add `grad` at those `indices` that name this task's cells, having checked them all."""
    request = job.request
    indices = indices.astype(dtypes.INDEX, copy=False)
    in_window = here = indices >= 0
    local = []
    for number, coordinate in enumerate(coordinates(indices, request.window.size)):
        axis, (cells,) = request.window.axes[number], pieces[number].cells
        first, count = data_taps(axis, pieces[number].windows[0])
        tap = coordinate - job.along(number, first, indices)
        in_window = in_window & (tap >= 0)
        in_window &= tap < job.along(number, count * axis.dilation, indices)
        if axis.dilation > 1:
            in_window &= tap % axis.dilation == 0
        local.append(coordinate - cells.first)
        here = here & (local[-1] >= 0) & (local[-1] < cells.length)
    refuse_outside(job, indices, in_window)
    sizes, dtype = [piece.cells[0].length for piece in pieces], request.result_dtype
    shape = block_shape(job, grad, sizes)
    # One spare cell takes the gradient of every index that is another task's.
    total = np.zeros(math.prod(shape) + 1, dtypes.accumulator(dtype), like=grad)
    positions = np.where(here, flat_positions(job, indices, local, sizes), total.size - 1)
    np.add.at(total, positions.ravel(), grad.astype(total.dtype, copy=False).ravel())
    return total[:-1].reshape(shape).astype(dtype, copy=False)
