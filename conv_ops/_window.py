"""Window geometry: the only place that knows the size, padding and divisor rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from . import _arguments as arguments
from ._arguments import Ints, Padding, Rounding


class Axis(NamedTuple):
    """The windows along one spatial axis.

    Tap `j` of window `i` lies at position `i * stride - before + j * dilation`, and reads
    data if `low <= position < high`. If `adaptive`, window `i` instead covers
    `floor(i * size / windows)` up to `ceil((i + 1) * size / windows)`.
    """

    size: int
    windows: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    adaptive: bool = False

    @property
    def span(self) -> int:
        """Cells from a window's first tap to its last."""
        return self.dilation * (self.kernel - 1) + 1

    @property
    def reach(self) -> int:
        """Cells from the first window's first tap to the last window's last."""
        return (self.windows - 1) * self.stride + self.span

    @property
    def low(self) -> int:
        """The first position that negative padding has not cropped."""
        return min(max(-self.before, 0), self.size)

    @property
    def high(self) -> int:
        """One past the last position that negative padding has not cropped."""
        return max(self.size + min(self.after, 0), self.low)

    def data_taps(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return each window's first position on data, and how many taps it has on data."""
        if self.adaptive:
            whole, part = divmod(self.size, self.windows)
            edges = np.arange(self.windows + 1, dtype=np.int64)
            first = (edges * whole + edges * part // self.windows)[:-1]
            return first, (edges * whole - (-edges * part // self.windows))[1:] - first
        return self._taps_between(self.low, self.high)

    def covering_windows(self) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
        """Return the first window that reads each cell, how many do, and the step between them."""
        cells = np.arange(self.size, dtype=np.int64)
        if self.adaptive:
            starts, lengths = self.data_taps()
            first = np.searchsorted(starts + lengths, cells, side="right")
            return first, np.searchsorted(starts, cells, side="right") - first, 1
        common = math.gcd(self.stride, self.dilation)
        step, position = self.dilation // common, cells + self.before
        # Window i reads a position only if i * stride equals it, modulo the dilation.
        residue = (position // common % step).astype(object if step > 2**31 else np.int64)
        residue = (residue * pow(self.stride // common, -1, step) % step).astype(np.int64)
        first = np.maximum((position - self.span) // self.stride + 1, 0)
        first += (residue - first) % step
        count = (np.minimum(position // self.stride, self.windows - 1) - first) // step + 1
        read = (count > 0) & (position % common == 0) & (cells >= self.low) & (cells < self.high)
        return first * read, count * read, step

    def divisors(self, rule: str) -> NDArray[np.int64]:
        """Return this axis's factor of each window's divisor: "valid", "padded" or "kernel"."""
        if rule == "valid" or self.adaptive:
            return self.data_taps()[1]
        if rule == "padded":
            return self._taps_between(-self.before, self.size + self.after)[1]
        return np.full(self.windows, self.kernel, np.int64)

    def has_empty_window(self, rule: str = "valid") -> bool:
        """Whether some window's divisor under `rule` is 0."""
        if self.adaptive or rule == "kernel":
            return False
        low, high = (
            (self.low, self.high) if rule == "valid" else (-self.before, self.size + self.after)
        )
        if self.dilation <= high - low:
            # In plain arithmetic, so that the sizes may be symbolic.
            return self.span - self.before <= low or self.reach - self.span - self.before >= high
        ends = self._replace(windows=2, stride=(self.windows - 1) * self.stride)
        if not ends.divisors(rule).all():
            return True
        # Any other window misses the data only by straddling it. Taps land on different cells
        # until their pattern repeats, so one window more than there are cells settles that.
        leading = self._replace(windows=min(self.windows, high - low + 1))
        return not leading.divisors(rule).all()

    def sources(self, pad_mode: str = "constant") -> NDArray[np.int64]:
        """Return the cell that each tap reads, shaped `(kernel, windows)`; -1 is `pad_value`."""
        taps = np.arange(self.kernel, dtype=np.int64)[:, None] * self.dilation
        return self.source_of(taps + self._starts(), pad_mode)

    def source_of(self, positions: NDArray[np.int64], pad_mode: str) -> NDArray[np.int64]:
        """Return the cell whose value `pad_mode` puts at each position; -1 is `pad_value`."""
        offset, length = positions - self.low, self.high - self.low
        if pad_mode == "constant":
            return np.where((offset >= 0) & (offset < length), positions, -1)
        if pad_mode == "edge":
            return self.low + np.clip(offset, 0, length - 1)
        if pad_mode == "wrap":
            return self.low + offset % length
        repeats_edge = pad_mode == "symmetric"
        period = max(2 * (length - 1 + repeats_edge), 1)
        offset = offset % period
        return self.low + np.where(offset < length, offset, period - repeats_edge - offset)

    def _starts(self) -> NDArray[np.int64]:
        return np.arange(self.windows, dtype=np.int64) * self.stride - self.before

    def _taps_between(self, low: int, high: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        starts = self._starts()
        first = np.clip(-((starts - low) // self.dilation), 0, self.kernel)
        stop = np.clip(-((starts - high) // self.dilation), first, self.kernel)
        return starts + first * self.dilation, stop - first


@dataclass(frozen=True)
class Window:
    """Validated geometry: one `Axis` for each spatial axis."""

    axes: tuple[Axis, ...]

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.axes)

    @property
    def size(self) -> tuple[int, ...]:
        """The spatial shape of the image."""
        return tuple(axis.size for axis in self.axes)

    @property
    def kernel(self) -> tuple[int, ...]:
        """The taps along each axis."""
        return tuple(axis.kernel for axis in self.axes)

    @property
    def windows(self) -> tuple[int, ...]:
        """The windows along each axis: the spatial shape of a pool's result."""
        return tuple(axis.windows for axis in self.axes)

    @property
    def adaptive(self) -> bool:
        """Whether the windows vary in size, so that kernel and stride mean nothing."""
        return any(axis.adaptive for axis in self.axes)


def sliding_window(
    size: Sequence[int], kernel: Any, stride: Any, dilation: Any, padding: Any, rounding: Any
) -> Window:
    """Validate the geometry keywords for an image of spatial shape `size`."""
    rules = _axis_rules(len(size), kernel, stride, dilation, padding, rounding)
    axes = tuple(rule.fit(length) for rule, length in zip(rules, size, strict=True))
    for number, axis in enumerate(axes):
        if axis.windows < 1:
            raise ValueError(
                f"no window fits on spatial axis {number}: its size is {axis.size} with padding "
                f"({axis.before}, {axis.after}), but kernel={axis.kernel} with "
                f"dilation={axis.dilation} has a span of {axis.span}; "
                "pass a smaller kernel or more padding"
            )
    return Window(axes)


def adaptive_window(size: Sequence[int], windows: Sequence[int]) -> Window:
    """Return `windows` adaptive windows over `size`, as sliding ones where that is the same."""
    pairs = list(zip(size, windows, strict=True))
    is_known = not any(map(arguments.is_symbol, (*size, *windows)))
    if is_known and all(n and o and n % o == 0 for n, o in pairs):
        return Window(tuple(Axis(n, o, n // o, n // o) for n, o in pairs))
    return Window(tuple(Axis(n, o, adaptive=True) for n, o in pairs))


class _AxisRule(NamedTuple):
    """One axis's geometry keywords, before its size is known."""

    kernel: int
    stride: int
    dilation: int
    padding: tuple[int, int] | str
    rounding: str

    @property
    def span(self) -> int:
        return Axis(0, 0, self.kernel, dilation=self.dilation).span

    def fit(self, size: int) -> Axis:
        if isinstance(self.padding, str):
            windows = -(-size // self.stride)
            total = max((windows - 1) * self.stride + self.span - size, 0)
            before = total // 2 if self.padding == "same" else total - total // 2
            after = total - before
        else:
            before, after = self.padding
            room = size + before + after - self.span
            windows = 1 + (
                room // self.stride if self.rounding == "floor" else -(-room // self.stride)
            )
            if self.rounding == "ceil" and (windows - 1) * self.stride >= size + before:
                windows -= 1
        return Axis(size, windows, self.kernel, self.stride, self.dilation, before, after)

    def smallest_size(self, windows: int) -> int:
        last_start = (windows - 1) * self.stride
        if isinstance(self.padding, str):
            low = last_start + 1
        else:
            before, after = self.padding
            low = last_start + self.span - before - after
            if self.rounding != "floor":
                low -= self.stride - 1
            if self.rounding == "ceil":
                # The last window must start before the data ends, unless one more is dropped.
                low = min(max(low, last_start - before + 1), low + self.stride)
        low = max(low, 1)
        if self.fit(low).windows != windows:
            raise ValueError(
                f"no input gives size={windows} with kernel={self.kernel}, stride={self.stride} "
                f"and padding={self.padding!r}: an input of {low} gives "
                f"{self.fit(low).windows}; change the size or the padding"
            )
        return low


def _axis_rules(
    rank: int, kernel: Any, stride: Any, dilation: Any, padding: Any, rounding: Any
) -> list[_AxisRule]:
    rounding = arguments.choice("rounding", rounding, ("floor", "ceil", "cover_all"))
    rules = [
        _AxisRule(*values, rounding)
        for values in zip(
            arguments.per_axis("kernel", kernel, rank),
            arguments.per_axis("stride", stride, rank),
            arguments.per_axis("dilation", dilation, rank),
            _padding_per_axis(padding, rank),
            strict=True,
        )
    ]
    if any(rule.span > arguments.MAX_EXTENT for rule in rules):
        raise ValueError(
            f"kernel={kernel!r} with dilation={dilation!r} spans more than the limit of 2**60 "
            "cells; pass a smaller kernel or dilation"
        )
    return rules


def _padding_per_axis(padding: Any, rank: int) -> list[tuple[int, int] | str]:
    if isinstance(padding, str):
        word = arguments.choice("padding", padding, ("valid", "same", "same_lower"))
        return [(0, 0) if word == "valid" else word] * rank
    if rank == 1 and arguments.is_sequence(padding) and len(padding) == 2:
        raise ValueError(
            f"padding={padding!r} has 2 entries for 1 spatial axis; "
            "for uneven padding pass one pair per axis: ((before, after),)"
        )
    pairs: list[tuple[int, int] | str] = []
    for label, entry in arguments.entries("padding", padding, rank):
        sides = entry if arguments.is_sequence(entry) else (entry, entry)
        if len(sides) != 2:
            raise ValueError(f"{label}={entry!r} is not a pair; pass an int or (before, after)")
        pairs.append((arguments.integer(label, sides[0]), arguments.integer(label, sides[1])))
    return pairs


def _sizes(size: Any, kernel: Any, least: int) -> tuple[int, ...]:
    if not arguments.is_sequence(size):
        if arguments.is_sequence(kernel) and len(kernel) != 1:
            raise ValueError(
                f"size={size!r} is one axis but kernel={kernel!r} has {len(kernel)}; "
                "pass one size per axis"
            )
        return (arguments.integer("size", size, least),)
    return arguments.per_axis("size", size, arguments.checked_rank("size", size, len(size)), least)


@overload
def output_size(
    size: Sequence[SupportsIndex], kernel: Ints, *, stride: Ints = ..., padding: Padding = ...,
    dilation: Ints = ..., rounding: Rounding = ...,
) -> tuple[int, ...]: ...  # fmt: skip
@overload
def output_size(
    size: SupportsIndex, kernel: Ints, *, stride: Ints = ..., padding: Padding = ...,
    dilation: Ints = ..., rounding: Rounding = ...,
) -> int: ...  # fmt: skip
def output_size(
    size: Ints,
    kernel: Ints,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    rounding: Rounding = "floor",
) -> int | tuple[int, ...]:
    """Return how many windows fit in `size`: an int for an int, a tuple for a sequence.

    Examples:
        >>> output_size((5, 7), 3, stride=2)
        (2, 3)
    """
    window = sliding_window(_sizes(size, kernel, 0), kernel, stride, dilation, padding, rounding)
    return window.windows if arguments.is_sequence(size) else window.windows[0]


@overload
def input_size(
    size: Sequence[SupportsIndex], kernel: Ints, *, stride: Ints = ..., padding: Padding = ...,
    dilation: Ints = ..., rounding: Rounding = ...,
) -> tuple[int, ...]: ...  # fmt: skip
@overload
def input_size(
    size: SupportsIndex, kernel: Ints, *, stride: Ints = ..., padding: Padding = ...,
    dilation: Ints = ..., rounding: Rounding = ...,
) -> int: ...  # fmt: skip
def input_size(
    size: Ints,
    kernel: Ints,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    rounding: Rounding = "floor",
) -> int | tuple[int, ...]:
    """Return the smallest input that holds `size` windows.

    Examples:
        >>> input_size((2, 3), 3, stride=2)
        (5, 7)
    """
    windows = _sizes(size, kernel, 1)
    rules = _axis_rules(len(windows), kernel, stride, dilation, padding, rounding)
    sizes = tuple(rule.smallest_size(count) for rule, count in zip(rules, windows, strict=True))
    return sizes if arguments.is_sequence(size) else sizes[0]
