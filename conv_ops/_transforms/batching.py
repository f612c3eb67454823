"""vmap: the mapped axis joins the batch, so that one kernel call does all of the work."""

from collections.abc import Sequence
from typing import Any

from .._request import Operand, Request
from .framework import Framework


def run_mapped(
    ops: Framework, request: Request, arrays: Sequence[Any], axes: Sequence[int | None]
) -> tuple[list[Any], list[int]]:
    """Run `request` over `axes` of `arrays`; return the outputs and the axis that each gains."""
    xp, mapped = ops.xp, [axis is not None for axis in axes]
    arrays = [
        array if axis is None else xp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]
    count = arrays[mapped.index(True)].shape[0]
    places = [_batch_axis(request, operand) for operand in request.inputs]
    out_places = [_batch_axis(request, operand) for operand in request.outputs]
    if None in out_places or (None, True) in zip(places, mapped, strict=True):
        # A whole batch shares its filters and weights.
        return [ops.run_each(request, arrays, mapped)], [0]
    whole = request.replace(batch=count * request.batch)
    for slot, place in enumerate(places):
        if place is not None:
            stacked = xp.broadcast_to(arrays[slot], (count, *request.inputs[slot].shape))
            arrays[slot] = xp.moveaxis(stacked, 0, place).reshape(whole.inputs[slot].shape)
    out_axes = [place or 0 for place in out_places]
    results = zip(ops.run(whole, *arrays), request.outputs, out_axes, strict=True)
    return [r.reshape((*o.shape[:at], count, *o.shape[at:])) for r, o, at in results], out_axes


def _batch_axis(request: Request, operand: Operand) -> int | None:
    axis = 0
    for group, sizes in request.groups_of(operand.role).items():
        if group == "n":
            return axis
        axis += len(sizes)
    return None
