"""OpenCV: its filters for stride 1, and its area resize for block means."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from ..case import Contender
from ..problem import Problem

_BORDERS = {
    None: cv2.BORDER_CONSTANT,
    "constant": cv2.BORDER_CONSTANT,
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
}
_MOST_CHANNELS = 4


def offers(problem: Problem, arrays: Sequence[np.ndarray]) -> Iterator[Contender]:
    if problem.rank == 1:
        problem = problem.as_two_axes()
    if problem.rank != 2 or problem.dtype == "float16" or problem.pad_mode not in _BORDERS:
        return
    if problem.options.keys() - {"pad_mode", "divisor", "dtype"}:
        return
    channels = (problem.channels,) if problem.channels_last and problem.channels > 1 else ()
    dtype = np.dtype(problem.dtype)
    if problem.operation.endswith("avg_pool"):
        dtype = np.dtype(problem.options.get("dtype", np.result_type(dtype, np.float32)))
    function = _function(problem, dtype)
    if function is None or max(channels, default=1) > _MOST_CHANNELS:
        return
    images = list(arrays[0].reshape(-1, *problem.size, *channels))
    shape = (len(images), *problem.windows, *channels)

    def each_image() -> np.ndarray:
        results = np.empty(shape, dtype)
        for image, result in zip(images, results, strict=True):
            function(image, dst=result)
        return results

    run = each_image if len(images) > 1 else partial(function, images[0])
    # Its integer means round halves up, and its float64 resize has float32 weights.
    slack = (1e-6 if dtype.kind == "f" else 1) if "avg" in problem.operation else 0
    yield Contender("OpenCV", run, slack=slack)


def _function(problem: Problem, result: np.dtype) -> Callable[..., Any] | None:
    border = _BORDERS[problem.pad_mode]
    height, width = problem.kernel
    is_float = result.kind == "f"
    match problem.operation:
        case "avg_pool" if problem.is_tiling and result == problem.dtype:
            return partial(cv2.resize, dsize=problem.windows[::-1], interpolation=cv2.INTER_AREA)
        case _ if not problem.is_filter:
            return None
        case "max_pool" | "min_pool":
            morph = cv2.dilate if problem.operation == "max_pool" else cv2.erode
            value: dict[str, Any] = {"borderValue": 0} if problem.pad_mode == "constant" else {}
            ones = np.ones(problem.kernel, np.uint8)
            return partial(morph, kernel=ones, borderType=border, **value)
        case "avg_pool" | "sum_pool" if (
            problem.counts_padding if problem.operation == "avg_pool" else is_float
        ):
            return partial(
                cv2.boxFilter,
                ddepth=-1 if result == problem.dtype else cv2.CV_32F,
                ksize=(width, height),
                normalize=problem.operation == "avg_pool",
                borderType=border,
            )
        case "median_pool" if problem.pad_mode == "edge" and height == width:
            if problem.dtype == "uint8" or (width <= 5 and problem.dtype in ("uint16", "float32")):
                return partial(cv2.medianBlur, ksize=width)
    return None
