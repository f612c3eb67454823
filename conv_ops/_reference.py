"""The `reference` backend: every operation in plain NumPy, written to be read rather than fast."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from . import _dtypes as dtypes
from ._plugins.backend import Backend, Kernel
from ._plugins.hooks import hookimpl
from ._request import Request

Array = np.ndarray


def _grouped(request: Request, role: str, array: Array) -> Array:
    """View an operand as (batch, channel, cells), or columns as (batch, channel, taps, windows)."""
    groups = request.groups_of(role)
    merged = array.reshape([math.prod(sizes) for sizes in groups.values()])
    return merged.transpose([list(groups).index(group) for group in "ncko" if group in groups])


def _flat_cells(request: Request, per_axis: Sequence[Array]) -> Array:
    """Combine each axis's (taps, windows) positions into flat ones; -1 is no cell."""
    cells = np.zeros((1, 1), np.int64)
    for axis, positions in zip(request.window.axes, per_axis, strict=True):
        outer, inner = cells[:, None, :, None], positions[None, :, None, :]
        cells = np.where((outer < 0) | (inner < 0), -1, outer * axis.size + inner)
        cells = cells.reshape(cells.shape[0] * cells.shape[1], -1)
    return cells


def _patch_cells(request: Request) -> Array:
    return _flat_cells(request, [axis.sources(request.pad_mode) for axis in request.window.axes])


def _pool_cells(request: Request) -> Array:
    per_axis = []
    for axis in request.window.axes:
        first, count = axis.data_taps()
        tap = np.arange(max(count.max(), 1))[:, None]
        per_axis.append(np.where(tap < count, first + tap * axis.dilation, -1))
    return _flat_cells(request, per_axis)


def _gather(image: Array, cells: Array) -> Array:
    """Return (batch, channel, taps, windows); cell -1 reads a zero appended to each plane."""
    return np.concatenate([image, np.zeros((*image.shape[:2], 1), image.dtype)], axis=2)[
        :, :, cells
    ]


def _scatter(merge: np.ufunc, values: Array, cells: Array, size: int, start: object = 0) -> Array:
    image = np.full((*values.shape[:2], size + 1), start, values.dtype)
    merge.at(image, (slice(None), slice(None), cells), values)  # type: ignore[arg-type]
    return image[:, :, :size]


def _widened(array: Array, result: np.dtype) -> Array:
    """Return exact Python ints for an integer result, or else float64."""
    if dtypes.is_integer(result):
        return array.astype(dtypes.sum_dtype(array.dtype)).astype(object)
    return array.astype(np.float64)


def _wrapped(integers: Array) -> Array:
    return (integers % 2**64).astype(np.uint64)


def _im2col(request: Request, image: Array) -> Array:
    cells = _patch_cells(request)
    columns = _gather(image, cells)
    if request.pad_value:
        columns[:, :, cells < 0] = np.frombuffer(request.pad_value, request.dtype)[0]
    return columns


def _col2im(request: Request, columns: Array, weights: Array | None = None) -> Array:
    cells, size = _patch_cells(request), math.prod(request.window.size)
    integers = dtypes.is_integer(request.result_dtype)
    values = columns.astype(request.result_dtype if integers else np.float64)
    if request.reduce == "sum":
        return _scatter(np.add, values, cells, size)
    weight = np.ones((1, 1, *cells.shape)) * (1 if weights is None else weights.reshape(-1, 1))
    coverage = _scatter(np.add, weight, cells, size)
    if request.reduce == "mean":
        merged = _scatter(np.add, values * weight, cells, size) / coverage
    else:
        merged = _scatter(np.maximum, values, cells, size, dtypes.extremes(values.dtype)[0])
    return np.where(coverage != 0, merged, np.zeros((), merged.dtype))


class _Windows:
    """Every window's values along axis 2, and which of them count."""

    def __init__(self, request: Request, image: Array, mask: Array | None = None) -> None:
        self.cells = _pool_cells(request)
        exact = image if dtypes.is_integer(image.dtype) else image.astype(np.float64)
        self.values = _gather(exact, self.cells)
        self.data = np.broadcast_to(self.cells >= 0, self.values.shape)
        if mask is not None:
            self.data = self.data & ~_gather(mask, self.cells)
        self.nan = self.data & (self.values != self.values)
        self.used = self.data & ~self.nan if request.omit_nan else self.data
        self.count = self.used.sum(axis=2)
        self.all_omitted = (self.count == 0) & self.data.any(axis=2)
        self.gives_nan = (self.nan & self.used).any(axis=2) | self.all_omitted

    def filled(self, value: object) -> Array:
        return np.where(self.used, self.values, np.array(value, self.values.dtype))

    def with_nan(self, result: Array) -> Array:
        return np.where(self.gives_nan, np.nan, result) if self.gives_nan.any() else result


def _pick(values: Array, position: Array) -> Array:
    return np.take_along_axis(values, position[:, :, None], axis=2)[:, :, 0]


def _extreme(request: Request, image: Array) -> Array | tuple[Array, Array]:
    windows = _Windows(request, image)
    lowest, highest = dtypes.extremes(request.dtype)
    if request.operation == "max_pool":
        best = windows.filled(lowest).max(axis=2)
    else:
        best = windows.filled(highest).min(axis=2)
    winner = (windows.used & ((windows.values == best[:, :, None]) | windows.nan)).argmax(axis=2)
    # Zeros of both signs tie, and the first one is the result.
    best = windows.with_nan(np.where(windows.count > 0, _pick(windows.values, winner), best))
    if not request.indices:
        return best
    cells = _pick(np.broadcast_to(windows.cells, windows.used.shape), winner)
    return best, np.where(windows.count > 0, cells, -1)


def _sum(request: Request, image: Array) -> Array:
    total = _widened(_Windows(request, image).filled(0), request.result_dtype).sum(axis=2)
    return _wrapped(total) if total.dtype == object else total


def _average(request: Request, image: Array) -> Array:
    windows = _Windows(request, image)
    total = _widened(windows.filled(0), request.result_dtype).sum(axis=2)
    divisor = request.divisors().ravel()
    if total.dtype == object:
        exact = [request.divisor if isinstance(request.divisor, int) else int(d) for d in divisor]
        return _wrapped(dtypes.rounded_quotient(total, np.array(exact, object)))
    if request.omit_nan and request.divisor in ("valid", "padded"):
        divisor = divisor - windows.nan.sum(axis=2)
    return windows.with_nan(total / divisor)


def _norms(magnitudes: Array, p: float) -> Array:
    largest = magnitudes.max(axis=2)
    if p == math.inf:
        return largest
    # Below p = 1, a ratio could underflow before it is raised.
    scale = largest[:, :, None]
    powers = magnitudes**p / scale**p if p < 1 else (magnitudes / scale) ** p
    # NumPy sums pairwise along a contiguous axis only.
    total = np.ascontiguousarray(powers.swapaxes(2, 3)).sum(axis=3)
    if p < 1:
        # The whole root could overflow although the norm fits.
        root = total ** (0.25 / p)
        scaled = largest * root * root * root * root
    else:
        scaled = total ** (1 / p) * largest
    return np.where((largest == 0) | np.isinf(largest), largest, scaled)


def _lp(request: Request, image: Array) -> Array:
    return _norms(np.abs(_Windows(request, image).filled(0).astype(np.float64)), request.p)


def _sorted(request: Request, windows: _Windows) -> Array:
    return np.sort(windows.filled(dtypes.extremes(request.dtype)[1]), axis=2)


def _median(request: Request, image: Array, mask: Array | None = None) -> Array:
    windows = _Windows(request, image, mask)
    ranked = _widened(_sorted(request, windows), request.dtype)
    low, high = _pick(ranked, (windows.count - 1) // 2), _pick(ranked, windows.count // 2)
    if ranked.dtype == object:
        return _wrapped(dtypes.rounded_quotient(low + high, np.array([2], object)))
    return windows.with_nan(np.where(np.isinf(low + high), low / 2 + high / 2, (low + high) / 2))


def _mode(request: Request, image: Array, mask: Array | None = None) -> Array:
    windows = _Windows(request, image, mask)
    ranked = _sorted(request, windows)
    rank = np.arange(ranked.shape[2])[:, None]
    run_starts = np.maximum.accumulate(np.where(ranked != np.roll(ranked, 1, 2), rank, 0), axis=2)
    run_lengths = np.where(rank < windows.count[:, :, None], rank - run_starts, -1)
    return windows.with_nan(_pick(ranked, run_lengths.argmax(axis=2)))


def _refuse_bad_indices(request: Request, indices: Array, allowed: Array) -> None:
    if (bad := indices[~allowed & (indices != -1)]).size:
        raise request.index_error(int(bad[0]))


def _max_backward(request: Request, grad: Array, indices: Array) -> Array:
    cells = _pool_cells(request)
    chosen = (cells == indices[:, :, None]) & (cells >= 0)
    _refuse_bad_indices(request, indices, chosen.any(axis=2))
    grad = grad if dtypes.is_integer(grad.dtype) else grad.astype(np.float64)
    shares = np.where(chosen, grad[:, :, None], np.zeros((), grad.dtype))
    return _scatter(np.add, shares, cells, math.prod(request.window.size))


def _average_backward(request: Request, grad: Array) -> Array:
    cells = _pool_cells(request)
    shares = (grad.astype(np.float64) / request.divisors().ravel())[:, :, None]
    shares = np.broadcast_to(shares, (*grad.shape[:2], *cells.shape))
    return _scatter(np.add, shares, cells, math.prod(request.window.size))


def _lp_backward(request: Request, grad: Array, image: Array) -> Array:
    windows = _Windows(request, image)
    values = windows.filled(0)
    magnitudes = np.abs(values)
    if request.p == math.inf:
        counts = np.arange(values.shape[2])[:, None] == magnitudes.argmax(axis=2)[:, :, None]
        slopes = np.ones(())
    else:
        counts = windows.used
        slopes = (magnitudes / _norms(magnitudes, request.p)[:, :, None]) ** (request.p - 1)
    shares = grad.astype(np.float64)[:, :, None] * np.sign(values) * slopes
    shares = np.where(counts & (values != 0), shares, 0)
    return _scatter(np.add, shares, windows.cells, math.prod(request.window.size))


def _unpool(request: Request, values: Array, indices: Array) -> Array:
    size = math.prod(request.window.size)
    _refuse_bad_indices(request, indices, (indices >= 0) & (indices < size))
    last = np.full((*values.shape[:2], size + 1), -1)
    batch, channel, window = np.indices(values.shape)
    np.maximum.at(last, (batch, channel, indices), window)
    padded = _gather(values, np.append(np.arange(values.shape[2]), -1))
    return np.take_along_axis(padded, last[:, :, :size], axis=2)


_DEFINITIONS: dict[str, Callable[..., Array | tuple[Array, Array]]] = {
    "im2col": _im2col,
    "col2im": _col2im,
    "max_pool": _extreme,
    "min_pool": _extreme,
    "sum_pool": _sum,
    "avg_pool": _average,
    "lp_pool": _lp,
    "median_pool": _median,
    "mode_pool": _mode,
    "max_pool_backward": _max_backward,
    "avg_pool_backward": _average_backward,
    "lp_pool_backward": _lp_backward,
    "max_unpool": _unpool,
}


def _run(request: Request, *arrays: Array) -> None:
    operands = zip((*request.inputs, *request.outputs), arrays, strict=True)
    views = [_grouped(request, operand.role, array) for operand, array in operands]
    inputs, outputs = views[: len(request.inputs)], views[len(request.inputs) :]
    with np.errstate(all="ignore"):
        results = _DEFINITIONS[request.operation](request, *inputs)
        for output, result in zip(outputs, results if request.indices else [results], strict=True):
            output[...] = result


class ReferenceBackend(Backend):
    """The definition that every other backend is tested against."""

    name = "reference"
    operations = dict.fromkeys(_DEFINITIONS, Request.FEATURES)

    def prepare(self, request: Request) -> Kernel:
        return partial(_run, request)


@hookimpl
def conv_ops_backends() -> list[Backend]:
    """Register the backend."""
    return [ReferenceBackend()]
