"""One call of a public function, described so that every library can be asked to do the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

Ints = tuple[int, ...]


class Axis(NamedTuple):
    """The geometry of one spatial axis. The padding is the same on both sides."""

    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def windows(self) -> int:
        return (self.size + 2 * self.padding - self.span) // self.stride + 1

    def tap(self, index: int) -> slice:
        """The cells of the padded axis that one tap reads, over all windows."""
        start = index * self.dilation
        return slice(start, start + (self.windows - 1) * self.stride + 1, self.stride)


@dataclass(frozen=True)
class Problem:
    """`operation` names a public function, or is "max_pool_and_backward".

    For an adaptive pool, `kernel` holds the output size. `options` are further keywords.
    """

    operation: str
    batch: int
    channels: int
    size: Ints
    kernel: Ints
    stride: Ints
    padding: Ints
    dilation: Ints
    dtype: str = "float32"
    channels_last: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def axes(self) -> list[Axis]:
        return list(map(Axis, self.size, self.kernel, self.stride, self.padding, self.dilation))

    @property
    def spatial_axes(self) -> Ints:
        first = 1 if self.channels_last else 2
        return tuple(range(first, first + self.rank))

    @property
    def is_adaptive(self) -> bool:
        return self.operation.startswith("adaptive")

    @property
    def windows(self) -> Ints:
        return self.kernel if self.is_adaptive else tuple(axis.windows for axis in self.axes)

    @property
    def taps(self) -> int:
        """The cells that a kernel reads if it visits each window in full."""
        return self.batch * self.channels * prod(self.windows) * prod(self.kernel)

    @property
    def is_dilated(self) -> bool:
        return max(self.dilation) > 1

    @property
    def is_filter(self) -> bool:
        """Whether a dense window is centred on every cell, as in an image filter."""
        return all(axis[1:] == (2 * axis.padding + 1, 1, axis.padding, 1) for axis in self.axes)

    @property
    def is_tiling(self) -> bool:
        """Whether the windows cover each cell exactly once."""
        return all(a[2:] == (a.kernel, 0, 1) and a.size % a.kernel == 0 for a in self.axes)

    @property
    def layout(self) -> str:
        return self.options.get("layout", "nokc" if self.channels_last else "ncko")

    @property
    def pad_mode(self) -> str | None:
        return self.options.get("pad_mode")

    @property
    def counts_padding(self) -> bool:
        """Whether an average divides by the whole window."""
        return bool(self.pad_mode) or self.options.get("divisor", "valid") != "valid"

    @property
    def image_shape(self) -> Ints:
        return self.shape_with(self.size)

    @property
    def pooled_shape(self) -> Ints:
        return self.shape_with(self.windows)

    @property
    def columns_shape(self) -> Ints:
        groups = {"n": (self.batch,), "c": (self.channels,), "k": self.kernel, "o": self.windows}
        return tuple(size for group in self.layout for size in groups[group])

    def shape_with(self, spatial: Sequence[int]) -> Ints:
        if self.channels_last:
            return (self.batch, *spatial, self.channels)
        return (self.batch, self.channels, *spatial)

    def permutation(self, source: str, target: str) -> list[int]:
        """The transpose that takes columns from one layout to another."""
        lengths = {"n": 1, "c": 1, "k": self.rank, "o": self.rank}
        named = [(group, index) for group in source for index in range(lengths[group])]
        return [named.index((group, index)) for group in target for index in range(lengths[group])]

    def as_two_axes(self) -> "Problem":
        """A problem with one spatial axis, as an image one cell high."""
        names = {"size": 1, "kernel": 1, "stride": 1, "padding": 0, "dilation": 1}
        lifted: dict[str, Any] = {name: (one, *getattr(self, name)) for name, one in names.items()}
        return replace(self, **lifted)

    @property
    def label(self) -> str:
        def joined(sizes: Ints) -> str:
            return "x".join(map(str, sizes))

        def brief(sizes: Ints) -> str:
            return joined(sizes[:1] if len(set(sizes)) == 1 else sizes)

        words = [self.operation, joined(self.image_shape)]
        if self.is_adaptive:
            words.append(f"to {brief(self.kernel)}")
        else:
            words.append(f"k{brief(self.kernel)} s{brief(self.stride)}")
        words += [f"p{brief(self.padding)}"] * any(self.padding)
        words += [f"d{brief(self.dilation)}"] * self.is_dilated
        words += [self.dtype] * (self.dtype != "float32")
        words += ["channels-last"] * self.channels_last
        return " ".join([*words, *(f"{key}={value}" for key, value in self.options.items())])


def problem(
    operation: str,
    shape: Sequence[int],
    kernel: int | Ints,
    stride: int | Ints = 1,
    padding: int | Ints = 0,
    dilation: int | Ints = 1,
    *,
    data: str = "float32",
    channels_last: bool = False,
    **options: Any,
) -> Problem:
    """Describe a call on `data` values. `shape` is (N, C, *spatial) for both channel positions."""
    batch, channels, *size = map(int, shape)

    def per_axis(value: int | Ints) -> Ints:
        return value if isinstance(value, tuple) else (int(value),) * len(size)

    kernel, stride, padding, dilation = map(per_axis, (kernel, stride, padding, dilation))
    geometry = (tuple(size), kernel, stride, padding, dilation)
    return Problem(operation, batch, channels, *geometry, data, channels_last, options)


def as_written(sizes: Ints) -> int | Ints:
    """One int where the axes agree, which is how people call every library."""
    return sizes[0] if len(set(sizes)) == 1 else sizes
