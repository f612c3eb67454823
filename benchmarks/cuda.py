"""The CUDA plugin beside torch's CUDA kernels, cuDNN and a device-to-device copy.

Run `python -m benchmarks.cuda` on an idle GPU. Every time is of whole public calls, allocation and
Python included, queued one after another.
"""

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
import torch

import conv_ops as co

from . import calls, cuda_cudnn
from .peers.torch import as_matrix, layer
from .problem import Problem, problem

Run = Callable[[], Any]

_GOAL_OVER_TORCH = 2
_GOAL_OF_COPY = 0.8
# Several times any GPU's cache, so that memory sets the pace.
_LARGE_BYTES = 256 << 20
_ROUNDS = 7
_TURN_SECONDS = 0.01


class Row(NamedTuple):
    """One problem's bytes read and written, and each contender's seconds per call."""

    label: str
    traffic: int
    seconds: dict[str, float]

    def over(self, name: str) -> float:
        """How many times as fast as `name` conv_ops is."""
        return self.seconds[name] / self.seconds["conv_ops"]


def problems(seed: int) -> Iterator[Problem]:
    """Layers of well-known networks, and then shapes that nobody has tuned on."""
    rng = np.random.default_rng(seed)
    pools: list[Any] = [
        ((128, 64, 112, 112), 3, 2, 1),
        ((256, 128, 56, 56), 2, 2),
        ((8, 256, 20, 20), 5, 1, 2),
    ]
    patches: list[Any] = [
        ((64, 3, 224, 224), 7, 2, 3),
        ((64, 64, 56, 56), 3, 1, 1),
        ((8, 512, 7, 7), 3, 1, 1),
    ]
    for shapes in (pools, patches):
        size = rng.integers(20, 90), rng.integers(20, 90) | 1
        shapes.append(((32, rng.integers(16, 160), *size), 3, int(rng.integers(1, 3)), 1))
    for data in ("float32", "float16"):
        for name in ("im2col", "col2im"):
            yield from (problem(name, *shape, data=data) for shape in patches)
        for last in (False, True):
            make = partial(problem, data=data, channels_last=last)
            for name in ("max_pool", "avg_pool", "max_pool_backward", "avg_pool_backward"):
                yield from (make(name, *shape) for shape in pools)
            yield make("max_pool", *pools[0], return_indices=True)
            yield make("max_pool", (8, 32, 32, 112, 112), 2, 2)
            yield make("adaptive_avg_pool", (512, 2048, 7, 7), 1)
            yield make("adaptive_avg_pool", (1, 3, 2048, 2048), 1)
            yield make("adaptive_max_pool", (64, 128, 45, 45), 7)


def torch_call(task: Problem, arrays: Sequence[np.ndarray], device: str) -> Run:
    """Return torch's way to do `task`. Its result has the channel where conv_ops has it."""

    def tensor(array: np.ndarray) -> torch.Tensor:
        moved = torch.from_numpy(array).to(device)
        return moved.movedim(-1, 1) if task.channels_last else moved

    forward: Any = layer(replace(task, operation=task.operation.removesuffix("_backward")))
    first = tensor(arrays[0])
    if task.operation.endswith("_backward"):
        x = tensor(calls.random_array(task.image_shape, task.dtype)).requires_grad_()
        return partial(torch.autograd.grad, forward(x), x, first, retain_graph=True)
    return partial(forward, as_matrix(task, first) if task.operation == "col2im" else first)


def measure(task: Problem, cupy: Any, device: str = "cuda", with_cudnn: bool = True) -> Row:
    """Check that the contenders agree, and time them."""
    hosted = calls.inputs(task)
    arrays = [cupy.asarray(array) for array in hosted]
    runs = {"conv_ops": calls.bound(task, arrays), "torch": torch_call(task, hosted, device)}
    results, theirs = _as_tuple(runs["conv_ops"]()), _as_tuple(runs["torch"]())[0]
    others = [(theirs.movedim(1, -1) if task.channels_last else theirs).cpu().numpy()]
    if with_cudnn and (cudnn := cuda_cudnn.pooling(task, arrays[0], cupy)):
        runs["cuDNN"] = cudnn
        others.append(cudnn().get())
    ours, tolerance = results[0].get(), 0.03 if task.dtype == "float16" else 1e-4
    for other in others:
        if not np.allclose(ours, other.reshape(ours.shape), rtol=tolerance, atol=tolerance):
            raise AssertionError(f"conv_ops and a peer disagree on {task.label}")
    traffic = sum(array.nbytes for array in (*arrays, *results))
    runs["copy"] = cupy.zeros(traffic // 2, np.uint8).copy
    return Row(task.label, traffic, _timed(runs, cupy.cuda.runtime.deviceSynchronize))


def summary(rows: Sequence[Row]) -> str:
    """Compare the rows with the goals."""
    mean = geometric_mean(row.over("torch") for row in rows)
    lines = [f"Over torch, geometric mean: {mean:.2f}x (goal {_GOAL_OVER_TORCH}x)"]
    if pools := [row.over("cuDNN") for row in rows if "cuDNN" in row.seconds]:
        lines.append(f"Over cuDNN, geometric mean: {geometric_mean(pools):.2f}x")
    if large := [row.over("copy") for row in rows if row.traffic >= _LARGE_BYTES]:
        lines.append(
            f"Share of copy bandwidth on {len(large)} large inputs: geometric mean "
            f"{geometric_mean(large):.0%}, least {min(large):.0%} (goal {_GOAL_OF_COPY:.0%})"
        )
    return "\n".join(lines)


def table_line(row: Row) -> str:
    """Return a row of the Markdown table."""
    names = ("conv_ops", "torch", "cuDNN", "copy")
    times = [f"{row.seconds[name] * 1e6:.1f}" if name in row.seconds else "" for name in names]
    ratios = f"{row.over('torch'):.2f}x", f"{row.over('copy'):.0%}"
    return f"| {' | '.join((row.label, f'{row.traffic / 2**20:.0f}', *times, *ratios))} |"


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _timed(runs: dict[str, Run], wait: Run) -> dict[str, float]:
    def turn(run: Run, count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            run()
        wait()
        return (time.perf_counter() - start) / count

    counts = {name: int(_TURN_SECONDS / turn(run, 3)) + 3 for name, run in runs.items()}
    rounds = [{name: turn(run, counts[name]) for name, run in runs.items()} for _ in range(_ROUNDS)]
    return {name: median(times[name] for times in rounds) for name in runs}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the cases that match")
    parser.add_argument("--seed", type=int, default=0, help="draw other fresh shapes")
    options = parser.parse_args()
    tasks = [task for task in problems(options.seed) if re.search(options.only, task.label)]
    if not tasks:
        parser.error(f"--only {options.only!r} matches no case")
    reasons = {record.name: record.reason for record in co.backends()}
    if reason := reasons.get("cuda", "the cuda plugin is not installed"):
        sys.exit(f"Cannot run: {reason}")
    if not torch.cuda.is_available():
        sys.exit("Cannot run: this build of torch has no GPU")
    try:
        with_cudnn = bool(cuda_cudnn.library())
    except RuntimeError as error:
        with_cudnn = False
        print(f"cuDNN is left out: {error}")
    cupy, rows = import_module("cupy"), []
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, CuPy {cupy.__version__}\n")
    print("| Case | MiB | conv_ops, us | torch | cuDNN | Copy | Over torch | Of copy |")
    print("|---" * 8 + "|")
    for task in tasks:
        rows.append(measure(task, cupy, with_cudnn=with_cudnn))
        print(table_line(rows[-1]), flush=True)
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()
    print(f"\n{summary(rows)}")


if __name__ == "__main__":
    main()
