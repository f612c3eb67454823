"""Check that the contenders agree on a problem, and time them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import calls
from ..peers import torch as torch_peer
from ..problem import Problem
from . import cudnn
from .report import Row

Run = Callable[[], Any]

_ROUNDS = 5
_TURN_SECONDS = 0.004
# A call as long as this is timed once.
_SLOW_SECONDS = 0.02
_TOLERANCE_BY_ITEMSIZE = {2: 0.03, 4: 1e-3, 8: 1e-9}


class Device(NamedTuple):
    """CuPy, torch's name for the same device, and the views from each library to the other."""

    cupy: Any
    name: str
    as_array: Callable[[Tensor], Any]
    as_tensor: Callable[[Any], Tensor]

    def random_array(self, shape: tuple[int, ...], dtype: str, seed: int = 0) -> Any:
        torch.manual_seed(seed)
        tensor = torch.empty(shape, dtype=getattr(torch, dtype), device=self.name)
        drawn = tensor.uniform_(-1, 1) if tensor.is_floating_point() else tensor.random_()
        return self.as_array(drawn)


def measure(task: Problem, device: Device, with_peers: bool = True, with_cudnn: bool = True) -> Row:
    """Return the row for `task`, or raise AssertionError if conv_ops is wrong."""
    arrays = calls.inputs(task, device.random_array)
    tensors = list(map(device.as_tensor, arrays))
    runs = [("CuPy", calls.bound(task, arrays)), ("tensor", _on_tensors(task, tensors))]
    results = [device.as_tensor(array) for array in _as_list(runs[0][1]())]
    if not _agree(results, runs[1][1]()):
        raise AssertionError(f"conv_ops disagrees with itself on {task.label}")
    wrong = set()
    for peer in torch_peer.offers(task, tensors) if with_peers else ():
        runs.append(("torch", peer.run))
        wrong |= set() if _agree(results, peer.to_numpy(peer.run())) else {"torch"}
    if with_peers and with_cudnn and (run := cudnn.pooling(task, arrays[0], device.cupy)):
        runs.append(("cuDNN", run))
        wrong |= set() if _agree(results, device.as_tensor(run())) else {"cuDNN"}
    # Peers have faults too, as torch 2.11 does in a padded channels-last average's gradient.
    if wrong and not _agree(results, _by_torch_on_the_cpu(task, tensors)):
        raise AssertionError(f"conv_ops and {' and '.join(wrong)} disagree on {task.label}")
    traffic = sum(tensor.nbytes for tensor in (*tensors, *results))
    if task.operation == "max_pool_and_backward":
        traffic += 2 * results[0].numel() * torch.int64.itemsize
    del results
    source = torch.ones(traffic // 2, dtype=torch.uint8, device=device.name)
    runs.append(("copy", source.clone))
    return Row(task, traffic, _timed(runs, device.cupy.cuda.runtime.deviceSynchronize), wrong)


def _on_tensors(task: Problem, tensors: Sequence[Tensor]) -> Run:
    if task.operation != "max_pool_and_backward":
        return calls.bound(task, tensors)
    x, grad = tensors[0].detach().requires_grad_(), tensors[1]
    forward = calls.bound(replace(task, operation="max_pool"), [x])
    return lambda: (pooled := forward(), *torch.autograd.grad(pooled, x, grad))


def _as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _by_torch_on_the_cpu(task: Problem, tensors: Sequence[Tensor]) -> Any:
    peer = next(torch_peer.offers(task, [tensor.cpu() for tensor in tensors]))
    return peer.to_numpy(peer.run())


def _agree(ours: Sequence[Tensor], theirs: Any) -> bool:
    return all(map(_is_close, ours, _as_list(theirs)))


def _is_close(ours: Tensor, theirs: Tensor) -> bool:
    theirs = theirs.detach().reshape(ours.shape).to(ours)
    if torch.equal(ours, theirs) or not ours.is_floating_point():
        return torch.equal(ours, theirs)
    allowed = _TOLERANCE_BY_ITEMSIZE[ours.itemsize] * theirs.abs().max().item()
    return (ours - theirs).abs_().max().item() <= allowed


def _timed(runs: Sequence[tuple[str, Run]], wait: Run) -> dict[str, float]:
    """Return the median of interleaved turns. Of runs with one name, the fastest counts."""

    def turn(run: Run, count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            run()
        wait()
        return (time.perf_counter() - start) / count

    def timer(run: Run) -> Callable[[], float]:
        if (once := turn(run, 1)) > _SLOW_SECONDS and (once := turn(run, 1)) > _SLOW_SECONDS:
            return lambda: once
        return partial(turn, run, int(_TURN_SECONDS / turn(run, 1)) + 2)

    timers = [timer(run) for _, run in runs]
    rounds = [[one() for one in timers] for _ in range(_ROUNDS)]
    seconds: dict[str, float] = {}
    for (name, _), times in zip(runs, zip(*rounds, strict=True), strict=True):
        seconds[name] = min(median(times), seconds.get(name, float("inf")))
    return seconds
