"""NumPy's masked arrays: their arguments, their results, and `out`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._composed import masking
from .._execute import execute
from .._planning.frame import Plan, Spec
from .._plugins.memory import HOST
from .._request import Request
from .kind import ArrayKind, output_arrays
from .resident import HOST_KIND

# What the public functions call the operands whose roles have other names.
_ARGUMENTS = {"pooled": "grad", "image": "x", "filters": "weight", "convolved": "x or grad"}


class MaskedKind(ArrayKind):
    """Masked arrays. Values come back masked, and indices as plain arrays."""

    name = "masked arrays"

    def adopt(self, array: Any) -> Any:
        return array if isinstance(array, np.ma.MaskedArray) else HOST_KIND.adopt(array)

    def spec(self, array: Any) -> Spec:
        return HOST_KIND.spec(array)

    def run(self, request: Request, arrays: Sequence[Any], backend: str | None) -> Sequence[Any]:
        def run_plain(part: Request, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
            return execute(part, inputs, HOST, backend)

        data = [np.asarray(array) for array in arrays]
        refuse_masks_without_meaning(request, arrays)
        if _has_masked_cells(arrays[0]) or masking.has_empty_window(request):
            mask = np.ma.getmaskarray(arrays[0])
            mask, values, *indices = masking.run(run_plain, request, mask, *data)
        else:
            values, *indices = run_plain(request, *data)
            mask = np.ma.make_mask_none(values.shape, values.dtype)
        # Reading `fill_value` would store a default in the caller's array.
        fill = getattr(arrays[0], "_fill_value", None) if values.dtype == request.dtype else None
        return np.ma.MaskedArray(values, mask, fill_value=fill), *indices

    def run_into(self, plan: Plan, arrays: Sequence[Any], out: Any, backend: str | None) -> None:
        (name, target), *others = output_arrays(plan, out)
        sources = [np.asarray(part) for a in arrays for part in (a, np.ma.getmask(a))]
        mask = _checked_mask(name, target, sources)
        plain = (np.asarray(target), *(array for _, array in others))
        views = HOST_KIND.checked_outputs(plan, [*sources, mask], plain if others else plain[0])
        results = self.run_plan(plan, arrays, backend)
        for view, result in zip(views, results, strict=True):
            HOST.copy(view, np.asarray(result))
        HOST.copy(mask, results[0].mask)


MASKED_KIND = MaskedKind()


def _has_masked_cells(array: Any) -> bool:
    mask = np.ma.getmask(array)
    # The mask of a structured dtype is a record of bools.
    return bool((np.ascontiguousarray(mask).view(bool) if mask.dtype.names else mask).any())


def refuse_masks_without_meaning(request: Request, arrays: Sequence[Any]) -> None:
    honoured = request.operation in masking.OPERATIONS
    for array, operand in list(zip(arrays, request.inputs, strict=True))[honoured:]:
        if _has_masked_cells(array):
            name = _ARGUMENTS.get(operand.role, operand.role)
            raise ValueError(
                f"{name} has masked cells, which {request.operation} cannot honour; "
                f"fill them first, as with .filled({-1 if name == 'indices' else 0})"
            )


def _checked_mask(name: str, out: Any, sources: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mask array of `out`, if it can take a result's mask."""
    mend = "pass numpy.ma.masked_all(shape, dtype), or a view of one"
    mask = np.ma.getmask(out)
    # A mask made here for a view would never reach the array that it is a view of.
    if not isinstance(mask, np.ndarray):
        raise TypeError(f"{name} has no mask array, so the result's mask would be lost; {mend}")
    if out.hardmask or not HOST.is_writable(mask):
        raise ValueError(f"{name} has a hard or read-only mask; {mend}")
    if any(HOST.overlaps(mask, source) for source in sources):
        raise ValueError(f"{name} has a mask that overlaps another argument; {mend}")
    return mask
