"""Complex arithmetic as real requests, so that no backend needs complex kernels."""

from typing import Any

from .._dtypes import real_part
from .._request import Request
from .toolkit import Toolkit


def applies(request: Request) -> bool:
    """Whether `request` is a pool, a gradient or a merge of complex numbers."""
    is_complex = "c" in (request.dtype.kind, request.result_dtype.kind)
    return is_complex and not request.operation.startswith(("im2col", "conv"))


def run(tools: Toolkit, request: Request, *arrays: Any) -> None:
    """Fill the last of `arrays` from the others."""
    xp, (first, *others, out) = tools.xp, arrays
    real = request.replace(
        dtype=real_part(request.dtype), result_dtype=real_part(request.result_dtype)
    )
    # A NaN in either part makes the whole number NaN, though abs(inf + nanj) is inf.
    if request.dtype.kind == "c" and (request.omit_nan or request.operation == "lp_pool"):
        first = xp.where(xp.isnan(first), first.dtype.type(complex("nan+nanj")), first)
    if request.operation == "lp_pool":
        out[...] = tools.run(real, xp.abs(first))
    elif request.operation == "lp_pool_backward":
        magnitude = xp.abs(others[0])
        direction = others[0] / xp.where(magnitude == 0, 1, magnitude)
        out[...] = tools.run(real, first.real, magnitude) * direction
    elif request.dtype.kind != "c":
        out[...] = tools.run(real, first)
    else:
        out.real[...] = tools.run(real, first.real, *others)
        out.imag[...] = tools.run(real, first.imag, *others)
