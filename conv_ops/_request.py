"""Request: one fully validated operation, which is all that a backend is ever asked."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _dtypes as dtypes
from ._cached import cached_property
from ._window import Window

POOLS = ("max_pool", "min_pool", "avg_pool", "sum_pool", "lp_pool", "median_pool", "mode_pool")

# The roles of each operation's inputs, then of its output.
_ROLES = {
    "im2col": (("image",), "columns"),
    "col2im": (("columns",), "image"),
    **dict.fromkeys(POOLS, (("image",), "pooled")),
    "max_pool_backward": (("pooled", "indices"), "image"),
    "avg_pool_backward": (("pooled",), "image"),
    "lp_pool_backward": (("pooled", "image"), "image"),
    "max_unpool": (("pooled", "indices"), "image"),
    "conv": (("image", "filters"), "convolved"),
    "conv_transpose": (("convolved", "filters"), "image"),
    "conv_weight_backward": (("convolved", "image"), "filters"),
}

# The fields that change what a kernel must compute.
_OPTIONS = (
    *("channels_last", "layout", "pad_mode", "pad_value", "reduce", "weights", "indices", "mask"),
    *("omit_nan", "divisor", "p", "groups", "bias"),
)


class Operand(NamedTuple):
    """The role, shape and dtype of one array that a kernel receives."""

    role: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        """The array's size in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class Request:
    """One operation on arrays with exactly one batch axis and one channel axis.

    `inputs` and `outputs` describe the kernel's arguments. A field that differs from its
    default appears in `features`, so it reaches only backends that declare that feature.
    """

    #: Every name that `features` can hold in this version.
    FEATURES: ClassVar[frozenset[str]] = frozenset((*_OPTIONS, "adaptive", "cropping"))

    operation: str
    window: Window
    batch: int
    channels: int
    dtype: np.dtype
    result_dtype: np.dtype
    channels_last: bool = False
    #: The order of the columns' batch, channel, kernel and window axes.
    layout: str = "ncko"
    #: How im2col, col2im and convolutions fill the padding. Pools arrive already padded.
    pad_mode: str = "constant"
    #: One item of `dtype`; empty for all-zero bits.
    pad_value: bytes = b""
    #: How col2im merges overlaps: "sum", "mean" or "max".
    reduce: str = "sum"
    #: col2im's mean has a second, kernel-shaped input.
    weights: bool = False
    #: A max or min pool has a second output.
    indices: bool = False
    #: A median or mode has a second, bool input that marks the cells to skip.
    mask: bool = False
    omit_nan: bool = False
    divisor: str | int = "valid"
    p: float = 2.0
    #: A convolution's output channels, and how many groups they form.
    filters: int = 0
    groups: int = 1
    #: A convolution or its transpose has a third input, added to each channel of the result.
    bias: bool = False
    #: The input indices came from a forward pool, so a backend may skip checking them.
    trusted_indices: bool = False
    #: A matrix product runs next or has just run, so BLAS's threads are spinning on the cores.
    beside_blas: bool = False
    #: The caller chose `result_dtype`. The core checks that results fit; a backend never does.
    checked_range: bool = False

    def replace(self, **changes: Any) -> "Request":
        """Return a copy with some fields changed."""
        return replace(self, **changes)

    def related(self, operation: str, **options: Any) -> "Request":
        """Return another operation on the same geometry and dtypes, with default options."""
        fields = (self.window, self.batch, self.channels, self.dtype, self.result_dtype)
        return Request(operation, *fields, self.channels_last).replace(**options)

    @cached_property
    def features(self) -> frozenset[str]:
        """Everything in this request that the plainest form of its operation lacks."""
        used = {name for name in _OPTIONS if getattr(self, name) != getattr(Request, name)}
        if self.window.adaptive and self.operation != "max_unpool":
            used.add("adaptive")
        if any(axis.before < 0 or axis.after < 0 for axis in self.window.axes):
            used.add("cropping")
        return frozenset(used)

    @cached_property
    def inputs(self) -> tuple[Operand, ...]:
        """The arrays that the kernel reads."""
        optional = [role for role in ("weights", "mask", "bias") if getattr(self, role)]
        return tuple(
            self._operand(role, self.dtype) for role in (*_ROLES[self.operation][0], *optional)
        )

    @cached_property
    def outputs(self) -> tuple[Operand, ...]:
        """The arrays that the kernel fills."""
        roles = [_ROLES[self.operation][1], *["indices"] * self.indices]
        return tuple(self._operand(role, self.result_dtype) for role in roles)

    def groups_of(self, role: str) -> dict[str, tuple[int, ...]]:
        """Return a role's groups of axes in memory order.

        `n` is the batch, `c` the channel, `k` the kernel, and `o` the positions: cells of an
        image or mask, or else windows. Filters have `f` for their output channel.
        """
        window, last = self.window, self.channels_last
        sizes = {"n": (self.batch,), "c": (self.channels,), "k": window.kernel, "o": window.windows}
        order = "noc" if last else "nco"
        if role in ("image", "mask"):
            sizes["o"] = window.size
        elif role == "columns":
            order = self.layout
        elif role == "weights":
            order = "k"
        elif role == "convolved":
            sizes["c"] = (self.filters,)
        elif role == "filters":
            sizes |= {"f": (self.filters,), "c": (self.channels // self.groups,)}
            order = "kcf" if last else "fck"
        elif role == "bias":
            return {"f": (self.filters if self.operation == "conv" else self.channels,)}
        return {group: sizes[group] for group in order}

    def strides_of(self, role: str) -> dict[str, tuple[int, ...]]:
        """Return the strides, in items, of each group of axes in `groups_of(role)`."""
        strides, step = {}, 1
        for group, sizes in reversed(self.groups_of(role).items()):
            strides[group] = tuple(step * math.prod(sizes[i + 1 :]) for i in range(len(sizes)))
            step *= math.prod(sizes)
        return strides

    def divisors(self) -> NDArray[np.float64]:
        """Return the average's divisor for every window, shaped `window.windows`."""
        if not isinstance(self.divisor, str):
            return np.full(self.window.windows, float(self.divisor))
        factors = [axis.divisors(self.divisor).astype(np.float64) for axis in self.window.axes]
        return reduce(np.multiply.outer, factors)

    def index_error(self, index: int) -> IndexError:
        """Return the error that a kernel raises for a bad entry in its input indices."""
        place = "the plane" if self.operation == "max_unpool" else "its window"
        return IndexError(
            f"indices holds {index}, which is outside {place} for spatial_shape="
            f"{self.window.size}; pass the indices, shape and geometry of the forward pool"
        )

    def _operand(self, role: str, dtype: np.dtype) -> Operand:
        if role == "indices":
            dtype = dtypes.INDEX
        elif role == "mask":
            dtype = np.dtype(bool)
        elif role == "weights":
            dtype = dtypes.weights_dtype(self.result_dtype)
        return Operand(role, sum(self.groups_of(role).values(), ()), dtype)
