"""NumPy: window views for copies, and one whole-array operation per tap for reductions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ..case import Contender
from ..problem import Ints, Problem
from . import is_direct_too_slow


def offers(problem: Problem, arrays: Sequence[np.ndarray]) -> Iterator[Contender]:
    if "return_indices" in problem.options or is_direct_too_slow(problem):
        return
    if problem.is_adaptive and (max(problem.kernel) > 1 or "backward" in problem.operation):
        return
    for way in _WAYS.get(problem.operation, ()):
        yield Contender("NumPy", partial(getattr(_Windows(problem), way), *arrays))
    if problem.operation == "col2im" and max(problem.stride) > 1 and not problem.is_dilated:
        yield Contender("NumPy", partial(_Windows(problem).col2im_by_blocks, *arrays))


def neutral(problem: Problem) -> Any:
    """The padding that takes no part in the problem's reduction."""
    name = problem.options.get("reduce", problem.operation)
    if problem.pad_mode == "constant" or not name.startswith(("max", "min")):
        return 0
    if np.dtype(problem.dtype).kind == "f":
        return -np.inf if name.startswith("max") else np.inf
    return getattr(np.iinfo(problem.dtype), "min" if name.startswith("max") else "max")


def pad_widths(problem: Problem) -> list[tuple[int, int]]:
    """The padding of every axis of the image."""
    amounts = dict(zip(problem.spatial_axes, problem.padding, strict=True))
    return [(amounts.get(axis, 0),) * 2 for axis in range(problem.rank + 2)]


def window_view(problem: Problem, padded: Any, layout: str, **flags: Any) -> Any:
    """The windows of a padded NumPy or Dask array, without a copy."""
    spans = tuple(axis.span for axis in problem.axes)
    view = np.lib.stride_tricks.sliding_window_view(padded, spans, problem.spatial_axes, **flags)
    strided = _spatial_index(problem, [slice(None, None, step) for step in problem.stride])
    view = view[(*strided, *(slice(None, None, step) for step in problem.dilation))]
    return view.transpose(problem.permutation("nock" if problem.channels_last else "ncok", layout))


def divisors(problem: Problem) -> np.ndarray:
    """What an average divides each window's sum by."""
    if problem.counts_padding:
        return np.array(prod(problem.kernel), np.float32)
    counts = []
    for axis in problem.axes:
        is_data = np.pad(np.ones(axis.size, np.float32), axis.padding)
        counts.append(sum(is_data[axis.tap(index)] for index in range(axis.kernel)))
    table = np.asarray(reduce(np.multiply.outer, counts))
    return table[..., None] if problem.channels_last else table


def _spatial_index(problem: Problem, slices: Sequence[slice]) -> tuple[slice, ...]:
    every = slice(None)
    return (every, *slices, every) if problem.channels_last else (every, every, *slices)


class _Windows:
    """A problem's operations. What depends on the geometry alone is worked out beforehand."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.axes = problem, problem.axes
        self.fill = neutral(problem)
        self.is_float = np.dtype(problem.dtype).kind == "f"
        self.wide = np.result_type(problem.dtype, np.float32)
        self.total = self.wide if self.is_float else np.zeros(1, problem.dtype).sum().dtype
        self.mean = problem.options.get("dtype", problem.dtype if self.is_float else self.wide)
        if problem.is_adaptive:
            return
        self.padded_shape = problem.shape_with([a.size + 2 * a.padding for a in self.axes])
        inner = [slice(axis.padding, axis.padding + axis.size) for axis in self.axes]
        self.data = _spatial_index(problem, inner)
        self.taps: list[tuple[Ints, tuple[slice, ...]]] = [
            (tap, _spatial_index(problem, [a.tap(i) for a, i in zip(self.axes, tap, strict=True)]))
            for tap in product(*map(range, problem.kernel))
        ]
        self.by_tap = problem.permutation(
            problem.layout, "knoc" if problem.channels_last else "knco"
        )
        self.columns_shape = problem.columns_shape
        self.divisors = divisors(problem)
        if problem.options.get("reduce") in ("mean", "max"):
            self.covers = self._spread(lambda tap: 1, np.float32)[:1]

    def im2col_by_view(self, x: np.ndarray) -> np.ndarray:
        return window_view(self.problem, self._pad(x), self.problem.layout).copy()

    def im2col_by_taps(self, x: np.ndarray) -> np.ndarray:
        padded, columns = self._pad(x), np.empty(self.columns_shape, x.dtype)
        by_tap = columns.transpose(self.by_tap)
        for tap, cells in self.taps:
            by_tap[tap] = padded[cells]
        return columns

    def col2im(self, columns: np.ndarray) -> np.ndarray:
        spread = partial(self._spread, columns.transpose(self.by_tap).__getitem__)
        return self._merge(spread)

    def col2im_by_blocks(self, columns: np.ndarray) -> np.ndarray:
        return self._merge(partial(self._spread_blocks, columns))

    def max_pool(self, x: np.ndarray) -> np.ndarray:
        return self._reduce(x, np.fmax if self._omits_nan else np.maximum, x.dtype)

    def min_pool(self, x: np.ndarray) -> np.ndarray:
        return self._reduce(x, np.fmin if self._omits_nan else np.minimum, x.dtype)

    def sum_pool(self, x: np.ndarray) -> np.ndarray:
        return self._as_total(self._reduce(x, np.add, self.total))

    def avg_pool(self, x: np.ndarray) -> np.ndarray:
        sums = self._reduce(x, np.add, self.wide)
        return self._as_mean(np.divide(sums, self.divisors, out=sums))

    def lp_pool(self, x: np.ndarray) -> np.ndarray:
        return self._as_mean(self._norms(x))

    def median_pool(self, x: np.ndarray) -> np.ndarray:
        layout = "nock" if self.problem.channels_last else "ncok"
        windows = window_view(self.problem, self._pad(x), layout).copy()
        windows = windows.reshape(*self.problem.pooled_shape, -1)
        windows.sort()
        middle, is_odd = divmod(windows.shape[-1], 2)
        if is_odd:
            return windows[..., middle].copy()
        means = np.add(windows[..., middle - 1], windows[..., middle], dtype=self.wide) / 2
        return (means if self.is_float else np.rint(means)).astype(x.dtype, copy=False)

    def mode_pool(self, x: np.ndarray) -> np.ndarray:
        count_type = np.min_scalar_type(len(self.taps))
        modes, most = (np.zeros(self.problem.pooled_shape, t) for t in (x.dtype, count_type))
        for label in range(int(x.max()) + 1):
            counts = self._reduce((x == label).view(np.uint8), np.add, count_type)
            # Labels rise, so a maximum selects the new winners, and faster than a mask.
            np.maximum(modes, (counts > most) * x.dtype.type(label), out=modes)
            np.maximum(most, counts, out=most)
        return modes

    def avg_pool_backward(self, grad: np.ndarray) -> np.ndarray:
        shares = grad / self.divisors
        return np.ascontiguousarray(self._spread(lambda tap: shares, self.wide), grad.dtype)

    def lp_pool_backward(self, grad: np.ndarray, x: np.ndarray) -> np.ndarray:
        power = self.problem.options.get("p", 2)
        norms = self._norms(x) ** (power - 1)
        shares = np.divide(grad, norms, out=np.zeros_like(norms), where=norms > 0)
        slopes = x if power == 2 else np.sign(x) * np.abs(x) ** (power - 1)
        return self._as_mean(self._spread(lambda tap: shares, self.wide) * slopes)

    def global_max(self, x: np.ndarray) -> np.ndarray:
        return x.max(self.problem.spatial_axes)

    def global_mean(self, x: np.ndarray) -> np.ndarray:
        return self._as_mean(x.mean(self.problem.spatial_axes, self.wide))

    @property
    def _omits_nan(self) -> bool:
        return self.problem.options.get("nan_policy") == "omit"

    def _merge(self, spread: Callable[..., np.ndarray]) -> np.ndarray:
        match self.problem.options.get("reduce"):
            case "max":
                return np.where(self.covers, spread(self.problem.dtype, np.maximum), 0)
            case "mean":
                return self._as_mean(spread(self.wide) / np.maximum(self.covers, 1))
        return self._as_total(np.ascontiguousarray(spread(self.total)))

    def _as_total(self, sums: np.ndarray) -> np.ndarray:
        return sums.astype(self.problem.dtype, copy=False) if self.is_float else sums

    def _as_mean(self, means: np.ndarray) -> np.ndarray:
        rounded = means if np.dtype(self.mean).kind == "f" else np.rint(means)
        return rounded.astype(self.mean, copy=False)

    def _norms(self, x: np.ndarray) -> np.ndarray:
        power = self.problem.options.get("p", 2)
        x = x.astype(self.wide, copy=False)
        powers = np.square(x) if power == 2 else np.abs(x) ** power
        return self._reduce(powers, np.add, self.wide) ** (1 / power)

    def _pad(self, x: np.ndarray) -> np.ndarray:
        if not any(self.problem.padding):
            return x
        mode: Any = self.problem.pad_mode
        if mode not in (None, "constant"):
            return np.pad(x, pad_widths(self.problem), mode)
        padded = np.full(self.padded_shape, self.fill, x.dtype)
        padded[self.data] = x
        return padded

    def _reduce(self, x: np.ndarray, combine: np.ufunc, dtype: np.dtype) -> np.ndarray:
        """Reduce one axis at a time, which takes a pass per tap of each axis."""
        x = self._pad(x)
        for position, axis in zip(self.problem.spatial_axes, self.axes, strict=True):
            first, *rest = (x[(*[slice(None)] * position, axis.tap(i))] for i in range(axis.kernel))
            x = combine(first, rest.pop(), dtype=dtype) if rest else first.astype(dtype)
            for tap in rest:
                combine(x, tap, out=x)
        return x

    def _spread(self, tap_of: Any, dtype: Any, combine: np.ufunc = np.add) -> np.ndarray:
        """Combine `tap_of(tap)` into the cells that each tap reads."""
        padded = np.full(self.padded_shape, self.fill if combine is np.maximum else 0, dtype)
        for tap, cells in self.taps:
            combine(padded[cells], tap_of(tap), out=padded[cells])
        return self._fold_padding(padded, combine)

    def _spread_blocks(self, columns: Any, dtype: Any, combine: np.ufunc = np.add) -> np.ndarray:
        """The same, a stride of taps at a time, since those never share a cell."""
        padded = np.full(self.padded_shape, self.fill if combine is np.maximum else 0, dtype)
        cells = window_view(self.problem, padded, "knco", writeable=True)
        columns = columns.transpose(self.problem.permutation(self.problem.layout, "knco"))
        steps = [[slice(i, i + a.stride) for i in range(0, a.kernel, a.stride)] for a in self.axes]
        for block in product(*steps):
            combine(cells[block], columns[block], out=cells[block])
        return self._fold_padding(padded, combine)

    def _fold_padding(self, padded: np.ndarray, combine: np.ufunc) -> np.ndarray:
        mode: Any = self.problem.pad_mode
        if mode not in (None, "constant"):
            for position, axis in zip(self.problem.spatial_axes, self.axes, strict=True):
                rows = np.moveaxis(padded, position, 0)
                sources = np.pad(np.arange(axis.size), axis.padding, mode) + axis.padding
                for border in (*range(axis.padding), *range(-axis.padding, 0)):
                    combine(rows[sources[border]], rows[border], out=rows[sources[border]])
        return padded[self.data]


_SELF_NAMED = "col2im max_pool min_pool sum_pool avg_pool lp_pool median_pool mode_pool".split()
_WAYS = {name: [name] for name in (*_SELF_NAMED, "avg_pool_backward", "lp_pool_backward")} | {
    "im2col": ["im2col_by_view", "im2col_by_taps"],
    "adaptive_max_pool": ["global_max"],
    "adaptive_avg_pool": ["global_mean"],
}
