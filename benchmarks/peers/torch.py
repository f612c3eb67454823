"""PyTorch: `torch.nn.functional`, and ATen's own kernels for gradients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..case import Contender
from ..problem import Problem, as_written
from . import is_direct_too_slow

Layer = Callable[[Tensor], Any]


def offers(problem: Problem, arrays: Sequence[np.ndarray | Tensor]) -> Iterator[Contender]:
    on_gpu = isinstance(arrays[0], Tensor) and arrays[0].is_cuda
    if (is_direct_too_slow(problem) and not on_gpu) or not _takes_dtype(problem):
        return
    if problem.operation in ("im2col", "col2im"):
        yield from _patches(problem, torch.as_tensor(arrays[0]))
    elif "backward" in problem.operation or problem.operation == "max_unpool":
        if run := _backward(problem, arrays):
            yield _in_same_layout(problem, run)
    elif pool := _pool(problem):
        x = channels_first(problem, arrays[0])
        # Its channels-last kernel refuses an integer plane with more cells than the dtype counts.
        if problem.channels_last and not x.is_floating_point():
            planar = x.contiguous if problem.channels > 1 else partial(x.flatten().view, x.shape)
            yield _in_same_layout(problem, lambda: pool(planar()))
        else:
            yield _in_same_layout(problem, partial(pool, x))


def channels_first(problem: Problem, array: np.ndarray | Tensor) -> Tensor:
    """The tensor that torch's layers take, on the array's own memory."""
    tensor = torch.as_tensor(array)
    return tensor.movedim(-1, 1) if problem.channels_last else tensor


def layer(problem: Problem, module: Any = functional) -> Layer | None:
    """The one function of `module` that does the problem, if `torch.nn.functional` has one."""
    kernel, stride, padding, dilation = map(
        as_written, (problem.kernel, problem.stride, problem.padding, problem.dilation)
    )
    name, flags = f"{problem.operation}{problem.rank}d", {}
    if problem.options.get("return_indices"):
        flags["return_indices"] = True
    is_unfold = problem.rank == 2 and problem.layout == "ncko" and not problem.channels_last
    arguments: tuple[Any, ...]
    match problem.operation:
        case _ if problem.options.keys() & {"pad_mode", "reduce", "nan_policy", "dtype"}:
            return None
        case "im2col" if is_unfold:
            name, arguments = "unfold", (kernel, dilation, padding, stride)
        case "col2im" if is_unfold:
            name, arguments = "fold", (problem.size, kernel, dilation, padding, stride)
        case "adaptive_max_pool" | "adaptive_avg_pool":
            arguments = (kernel,)
        case _ if not _takes_padding(problem):
            return None
        case "max_pool":
            arguments = (kernel, stride, padding, dilation)
        case "avg_pool" if not problem.is_dilated:
            arguments = (kernel, stride, padding, False, problem.counts_padding)
        case _:
            return None
    function = getattr(module, name)
    return lambda x: function(x, *arguments, **flags)


def as_matrix(problem: Problem, columns: Tensor) -> Tensor:
    """Columns in the shape that `fold` takes."""
    return columns.reshape(problem.batch, -1, prod(problem.windows))


def _takes_padding(problem: Problem) -> bool:
    return all(a.padding <= a.kernel // 2 and a.size >= a.kernel for a in problem.axes)


def _takes_dtype(problem: Problem) -> bool:
    if np.dtype(problem.dtype).kind != "f":
        is_extreme = problem.operation == "max_pool" and problem.rank > 1
        return problem.dtype == "uint8" and (is_extreme or problem.operation == "im2col")
    is_sum = problem.operation.startswith(("avg", "sum", "lp"))
    return not (problem.dtype == "float16" and problem.rank == 3 and is_sum)


def _patches(problem: Problem, x: Tensor) -> Iterator[Contender]:
    if x.is_floating_point() and (direct := layer(problem)):
        given = x if problem.operation == "im2col" else as_matrix(problem, x)
        yield Contender("torch", partial(direct, given))
    if x.is_floating_point() and problem.options == {"reduce": "mean"}:
        if fold := layer(replace(problem, options={})):
            matrix = as_matrix(problem, x)
            covers = fold(torch.ones_like(matrix[:1, : prod(problem.kernel)])).clamp_(min=1)
            yield Contender("torch", lambda: fold(matrix).div_(covers))
    if problem.operation != "im2col" or (problem.pad_mode or "constant") != "constant":
        return
    widths = [0, 0] * problem.channels_last + [p for p in problem.padding[::-1] for _ in "lr"]
    steps = [(i, a.span, a.stride) for i, a in zip(problem.spatial_axes, problem.axes, strict=True)]
    taps: Any = (..., *(slice(None, None, step) for step in problem.dilation))
    order = problem.permutation("nock" if problem.channels_last else "ncok", problem.layout)

    def copy_of_view() -> Tensor:
        view = functional.pad(x, widths) if any(widths) else x
        for step in steps:
            view = view.unfold(*step)
        return view[taps].permute(order).clone(memory_format=torch.contiguous_format)

    yield Contender("torch", copy_of_view)


def _pool(problem: Problem) -> Layer | None:
    geometry = (problem.kernel, problem.stride, problem.padding)
    if problem.options.keys() - {"p"} or problem.is_dilated or not _takes_padding(problem):
        return layer(problem)
    match problem.operation:
        case "min_pool":
            largest = getattr(functional, f"max_pool{problem.rank}d")
            return lambda x: largest(-x, *geometry).neg_()
        case "sum_pool" if problem.rank > 1:
            average = getattr(functional, f"avg_pool{problem.rank}d")
            return lambda x: average(x, *geometry, divisor_override=1)
        # torch takes no absolute value, so only an even power agrees.
        case "lp_pool" if not any(problem.padding) and problem.options.get("p", 2) == 2:
            norm = getattr(functional, f"lp_pool{problem.rank}d")
            return lambda x: norm(x, 2, *map(as_written, geometry[:2]))
    return layer(problem)


def _backward(problem: Problem, arrays: Sequence[Any]) -> Callable[[], Any] | None:
    if problem.rank == 1:
        problem = problem.as_two_axes()
        arrays = [torch.as_tensor(array).unsqueeze(problem.spatial_axes[0]) for array in arrays]
    first, *rest = (channels_first(problem, array) for array in arrays)
    like = channels_first(problem, first.new_empty(problem.image_shape))
    geometry = (problem.kernel, problem.stride, problem.padding)

    def aten(name: str) -> Any:
        return getattr(torch.ops.aten, name.format(f"{problem.rank}d")).default

    match problem.operation:
        case "adaptive_max_pool_backward":
            # For a volume, torch makes and expects channels-first indices in either format.
            indices = rest[0].contiguous() if problem.rank == 3 else rest[0]
            return partial(aten("adaptive_max_pool{}_backward"), first, like, indices)
        case "adaptive_avg_pool_backward":
            return partial(aten("_adaptive_avg_pool{}_backward"), first, like)
        case "max_unpool":
            extra = geometry[1:] if problem.rank == 3 else ()
            return partial(aten("max_unpool{}"), first, *rest, problem.size, *extra)
        case "lp_pool_backward" if first.dtype != torch.float16:
            norm, x = _pool(replace(problem, operation="lp_pool")), rest[0].requires_grad_()
            return norm and partial(torch.autograd.grad, norm(x), x, first, retain_graph=True)
        case _ if not _takes_padding(problem):
            return None
        case "avg_pool_backward" if not problem.is_dilated:
            divisor = (False, problem.counts_padding, None)
            return partial(aten("avg_pool{}_backward"), first, like, *geometry, *divisor)
    window = (*geometry, problem.dilation, False)
    forward, backward = aten("max_pool{}_with_indices"), aten("max_pool{}_with_indices_backward")

    def both() -> tuple[Tensor, Tensor]:
        pooled, indices = forward(first, *window)
        return pooled, backward(*rest, first, *window, indices)

    if problem.operation == "max_pool_backward":
        return partial(backward, first, like, *window, *rest)
    return both if problem.operation == "max_pool_and_backward" else None


def _in_same_layout(problem: Problem, run: Callable[[], Any]) -> Contender:
    """Charge torch for a copy only where it answers channels-last memory with channels-first."""
    if not problem.channels_last:
        return Contender("torch", run)

    def moved(result: Any) -> list[Tensor]:
        return [part.movedim(1, -1) for part in (result if isinstance(result, tuple) else [result])]

    if all(part.is_contiguous() for part in moved(run())):
        return Contender("torch", run, moved)
    return Contender("torch", lambda: [part.contiguous() for part in moved(run())])
