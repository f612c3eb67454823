"""The ways in to conv_ops. Each turns a problem into conv_ops's contender and its peers.

To add one, write a function like these and name it in `INTERFACES`. The sweep then draws it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import torch

import conv_ops as co
from conv_ops.compat import chainer

from . import calls, capi
from .case import Case, Contender, Contest
from .floor import floor, touched
from .peers import dask, jax, numpy, onnxruntime, opencv, scipy, skimage
from .peers import torch as torch_peer
from .problem import Problem

Arrays = Sequence[np.ndarray]

_HOST_PEERS = (numpy, torch_peer, onnxruntime, opencv, scipy, skimage)
_SELECTIONS = ("im2col", "max_pool", "min_pool", "mode_pool", "adaptive_max_pool", "max_unpool")
_WINDOWED = ("im2col", "max_pool", "min_pool", "avg_pool", "sum_pool", "lp_pool", "median_pool")


class Interface(NamedTuple):
    """`contest` builds a problem's contest; `takes` says whether it can."""

    contest: Callable[[Problem, Arrays], Contest]
    takes: Callable[[Problem], bool] = lambda problem: True


def case(problem: Problem, interface: str = "NumPy") -> Case:
    """The case that runs `problem` through one of `INTERFACES`."""
    label = problem.label if interface == "NumPy" else f"{problem.label} [{interface}]"
    return Case(label, lambda: INTERFACES[interface].contest(problem, calls.inputs(problem)))


def host_peers(problem: Problem, arrays: Arrays) -> list[Contender]:
    """Every library that takes NumPy arrays."""
    return [peer for library in _HOST_PEERS for peer in library.offers(problem, arrays)]


def contest(
    problem: Problem, arrays: Arrays, ours: Contender, peers: Sequence[Contender]
) -> Contest:
    """Add the floor. With no peer to time, check against a host library or the reference."""
    result = calls.bound(problem, arrays)()
    reads = list(arrays)
    if problem.operation in (*_WINDOWED, "mode_pool", "max_pool_and_backward"):
        reads[0] = touched(problem, arrays[0])
    floors = floor(reads, result if isinstance(result, tuple) else [result])
    expected = None if peers else partial(_expected, problem, arrays)
    return Contest(ours, peers, floors, expected, 0 if problem.operation in _SELECTIONS else None)


def _expected(problem: Problem, arrays: Arrays) -> Any:
    for library in (numpy, torch_peer):
        for peer in library.offers(problem, arrays):
            return peer.to_numpy(peer.run())
    with co.use_backend("reference"):
        return calls.bound(problem, arrays)()


def _numpy(problem: Problem, arrays: Arrays) -> Contest:
    ours = Contender("conv_ops", calls.bound(problem, arrays))
    return contest(problem, arrays, ours, host_peers(problem, arrays))


def _torch(problem: Problem, arrays: Arrays) -> Contest:
    ours = Contender("conv_ops", calls.bound(problem, list(map(torch.from_numpy, arrays))))
    # Where torch lacks the operation, `Tensor.numpy()` reaches any other library for free.
    peers = list(torch_peer.offers(problem, arrays)) or host_peers(problem, arrays)
    return contest(problem, arrays, ours, peers)


def _torch_training(problem: Problem, arrays: Arrays) -> Contest:
    """Forward and backward, through `conv_ops.torch` and through `torch.nn.functional`."""
    x = torch_peer.channels_first(problem, arrays[0])
    if problem.operation == "col2im":
        x = torch_peer.as_matrix(problem, x)
    x.requires_grad_()
    ours, theirs = (
        torch_peer.layer(problem, import_module(module))
        for module in ("conv_ops.torch", "torch.nn.functional")
    )
    assert ours and theirs
    grad = torch.empty_like(theirs(x)).uniform_(-1, 1, generator=torch.Generator().manual_seed(0))

    def step(layer: Any) -> tuple[torch.Tensor, ...]:
        y = layer(x)
        return y.detach(), *torch.autograd.grad(y, x, grad)

    moved = [arrays[0], grad.numpy()]
    return Contest(
        Contender("conv_ops", partial(step, ours)),
        [Contender("torch", partial(step, theirs))],
        floor(moved, moved),
    )


def _is_torch_layer(problem: Problem) -> bool:
    is_plain = "return_indices" not in problem.options and problem.dtype in ("float32", "float64")
    return is_plain and torch_peer.layer(problem) is not None


def _jax(problem: Problem, arrays: Arrays) -> Contest:
    ours = jax.compiled("conv_ops", lambda *held: calls.bound(problem, held)(), arrays)
    return contest(problem, arrays, ours, list(jax.offers(problem, arrays)))


def _dask(problem: Problem, arrays: Arrays) -> Contest:
    ours = dask.computed("conv_ops", lambda *lazy: calls.bound(problem, lazy)(), problem, arrays)
    return contest(problem, arrays, ours, list(dask.offers(problem, arrays)))


def _capi(problem: Problem, arrays: Arrays) -> Contest:
    """Through ctypes, whose own overhead is most of a tiny call's time."""
    name, (source,) = problem.operation, arrays
    axes = [(a.size, a.kernel, a.stride, a.dilation, a.padding, a.padding) for a in problem.axes]
    geometry = capi.geometry(problem.batch, problem.channels, problem.channels_last, 0, axes)
    shape, options = {
        "im2col": (problem.columns_shape, (problem.layout.encode(), 0)),
        "col2im": (problem.image_shape, (problem.layout.encode(),)),
    }.get(name, (problem.pooled_shape, (0,)))
    call = partial(capi.function(name, problem.dtype), geometry.ctypes, source.ctypes, source.size)

    def run() -> np.ndarray:
        result = np.empty(shape, source.dtype)
        if status := call(result.ctypes.data, result.size, *options):
            raise RuntimeError(f"conv_ops.capi returned status {status}")
        return result

    return contest(problem, arrays, Contender("conv_ops", run), host_peers(problem, arrays))


def _is_in_capi(problem: Problem) -> bool:
    is_plain = set(problem.options) <= {"layout"} and problem.dtype in ("float32", "float64")
    return is_plain and problem.operation in ("im2col", "col2im", "max_pool", "avg_pool")


def _chainer(problem: Problem, arrays: Arrays) -> Contest:
    stride, pad, dilate = problem.stride, problem.padding, problem.dilation
    if problem.operation == "im2col":
        run = partial(chainer.im2col_nd, arrays[0], problem.kernel, stride, pad, dilate=dilate)
    else:
        run = partial(chainer.col2im_nd, arrays[0], stride, pad, problem.size, dilate)
    return contest(problem, arrays, Contender("conv_ops", run), host_peers(problem, arrays))


def _is_in_chainer(problem: Problem) -> bool:
    is_plain = set(problem.options) <= {"layout"} and problem.layout == "ncko"
    return is_plain and not problem.channels_last and problem.operation in ("im2col", "col2im")


INTERFACES = {
    "NumPy": Interface(_numpy),
    "torch": Interface(_torch),
    "conv_ops.torch": Interface(_torch_training, _is_torch_layer),
    "JAX": Interface(_jax, lambda problem: problem.dtype != "float64"),
    "Dask": Interface(
        _dask, lambda problem: problem.operation in (*_WINDOWED, "mode_pool", "col2im")
    ),
    "capi": Interface(_capi, _is_in_capi),
    "Chainer": Interface(_chainer, _is_in_chainer),
}
