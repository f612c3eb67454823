"""The WebGPU plugin against conv_ops's own CPU backend. Every row names the adapter."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import conv_ops as co

from .. import calls, shapes
from ..case import Case, Contender, Contest, Family
from ..problem import Problem, problem


def _why_unavailable() -> str | None:
    reasons = {info.name: info.reason for info in co.backends()}
    return reasons.get("webgpu", "conv_ops_webgpu is not installed")


def _problems(rng: np.random.Generator) -> Iterator[Problem]:
    yield problem("im2col", *shapes.PATCHES[1])
    yield problem("col2im", *shapes.PATCHES[1])
    yield problem("max_pool", *shapes.POOLS[0])
    yield problem("avg_pool", *shapes.POOLS[1], channels_last=True, data="float16")
    yield problem("adaptive_avg_pool", (1, 3, 1024, 1024), 1)
    yield problem("max_pool_backward", *shapes.POOLS[1])
    yield problem("max_pool", *shapes.TINY)
    yield problem("max_pool", *next(shapes.fresh(rng, 1)))


def _on_device(job: Problem, arrays: tuple[np.ndarray, ...]) -> Callable[[], Any]:
    from conv_ops_webgpu import synchronize, to_device

    call = calls.bound(job, [to_device(array) for array in arrays])

    def run() -> Any:
        result = call()
        synchronize()
        return result

    return run


def _from_host(job: Problem, arrays: tuple[np.ndarray, ...]) -> Callable[[], Any]:
    return calls.bound(replace(job, options={**job.options, "backend": "webgpu"}), arrays)


def _contest(bind: Callable[..., Callable[[], Any]], job: Problem) -> Contest:
    arrays = calls.inputs(job)
    cpu = Contender("conv_ops cpu", calls.bound(job, arrays))
    return Contest(Contender("conv_ops", bind(job, arrays)), [cpu])


def _cases(bind: Callable[..., Callable[[], Any]], rng: np.random.Generator) -> Iterator[Case]:
    from conv_ops_webgpu import adapter

    for job in _problems(rng):
        yield Case(f"{job.label} on {adapter()}", partial(_contest, bind, job))


def _family(place: str, bind: Callable[..., Callable[[], Any]]) -> Family:
    name = "webgpu"
    if not _why_unavailable():
        from conv_ops_webgpu import adapter

        # Summaries and the chart show this name without the rows' labels.
        name += f" ({adapter().kind} adapter)"
    return Family(f"{name}, {place}", partial(_cases, bind), why_unavailable=_why_unavailable)


FAMILIES = [_family("data on the device", _on_device), _family("with copies", _from_host)]
