"""Which of an array's axes are batch, channel and spatial, and the plan built on that."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _arguments as arguments
from .._request import Request
from .._window import Window


class Spec(NamedTuple):
    """All that planning knows of an array. The dtype is in native byte order."""

    shape: tuple[int, ...]
    dtype: np.dtype


class Plan(NamedTuple):
    """The requests that one call makes, and the shapes in which the caller gets the results.

    The first request reads the caller's arrays; each later one reads the result before it.
    """

    steps: tuple[Request, ...]
    shapes: tuple[tuple[int, ...], ...]


#: Called with a `Spec` for each array, then the call's other arguments.
Planner: TypeAlias = Callable[..., Plan]


class Frame(NamedTuple):
    """An array's axes, by meaning. `channel` is empty if the array has none."""

    batch: tuple[int, ...]
    channel: tuple[int, ...]
    spatial: tuple[int, ...]
    channels_last: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's shape."""
        if self.channels_last:
            return self.batch + self.spatial + self.channel
        return self.batch + self.channel + self.spatial

    def request(
        self, operation: str, window: Window, dtype: np.dtype, result: np.dtype, **options: Any
    ) -> Request:
        """Return a request with this frame's batch axes merged into one."""
        batch, channels = math.prod(self.batch), math.prod(self.channel)
        return Request(
            operation, window, batch, channels, dtype, result, self.channels_last, **options
        )

    def shape_of(self, request: Request, role: str) -> tuple[int, ...]:
        """Return an operand's shape with this frame's own batch and channel axes."""
        groups = request.groups_of(role)
        if "n" in groups:
            groups["n"] = self.batch
            if not self.channel and groups["c"] == (1,):
                groups["c"] = ()
        return sum(groups.values(), ())

    def plan(self, *steps: Request) -> Plan:
        """Return the plan that runs `steps` in turn."""
        return Plan(steps, tuple(self.shape_of(steps[-1], out.role) for out in steps[-1].outputs))


def is_channels_last(channels_last: object) -> bool:
    """Validate the `channels_last` keyword."""
    return channels_last is not None and arguments.flag("channels_last", channels_last)


def frame_for_kernel(shape: tuple[int, ...], name: str, kernel: Any, channels_last: Any) -> Frame:
    """Split `x` by the argument `name`, whose length, if it has one, is the spatial rank."""
    if arguments.is_sequence(kernel):
        rank = len(kernel)
    elif len(shape) == 3:
        k = kernel if kernel is None else arguments.integer(name, kernel, 1)
        raise ValueError(
            f"{name}={k} is ambiguous for x of shape {shape}; pass ({k},) for signals, "
            f"({k}, {k}) for a channels-first image, ({k}, {k}) with channels_last=True for a "
            f"colour image, or ({k}, {k}, {k}) for a volume"
        )
    elif len(shape) > 3:
        rank = len(shape) - 2
    else:
        rank = max(len(shape) - is_channels_last(channels_last), 1)
    arguments.checked_rank(name, kernel, rank)
    refuse_unlabelled_photograph("x", shape, rank, channels_last)
    return split_axes("x", shape, rank, channels_last)


def split_axes(name: str, shape: tuple[int, ...], rank: int, channels_last: Any) -> Frame:
    """Split `shape`, given that `rank` of its axes are spatial."""
    last = is_channels_last(channels_last)
    if len(shape) < rank + last:
        raise ValueError(
            f"{name} of shape {shape} has too few axes for {rank} spatial "
            f"{'and a last channel axis' if last else 'axes'}; "
            f"pass an array of at least {rank + last} axes, or fewer entries per argument"
        )
    if last:
        return Frame(shape[: -rank - 1], shape[-1:], shape[-rank - 1 : -1], True)
    return Frame(shape[: -rank - 1], shape[-rank - 1 : -rank], shape[-rank:], False)


def refuse_unlabelled_photograph(
    name: str, shape: tuple[int, ...], rank: int, channels_last: Any
) -> None:
    """Refuse to guess where colour would silently be taken for width."""
    if channels_last is None and rank == 2 and len(shape) >= 3:
        if min(shape[-3:-1]) >= 32 and shape[-1] in (3, 4):
            raise ValueError(
                f"{name} of shape {shape} looks like a colour photograph; pass channels_last=True "
                "if its last axis is colour, or channels_last=False if that axis is spatial"
            )


def spatial_sizes(spatial_shape: Any) -> tuple[int, ...]:
    """Validate the `spatial_shape` argument."""
    if not arguments.is_sequence(spatial_shape):
        raise TypeError(
            f"spatial_shape={spatial_shape!r} is not a sequence; pass the input's size on each "
            f"spatial axis, such as ({spatial_shape!r},) or x.shape[2:]"
        )
    rank = arguments.checked_rank("spatial_shape", spatial_shape, len(spatial_shape))
    return arguments.per_axis("spatial_shape", spatial_shape, rank, least=0)


def frame_for_sizes(
    name: str, shape: tuple[int, ...], spatial_shape: Any, channels_last: Any
) -> tuple[Frame, tuple[int, ...]]:
    """Split a pooled array by `spatial_shape`, and return that as a tuple too."""
    sizes = spatial_sizes(spatial_shape)
    channel = -1 if is_channels_last(channels_last) else 1
    if len(sizes) == len(shape) >= 4 and (sizes[0], sizes[channel]) == (shape[0], shape[channel]):
        raise ValueError(
            f"spatial_shape={sizes} repeats the batch and channel of {name}, of shape {shape}; "
            f"pass the spatial sizes alone: {sizes[2:] if channel == 1 else sizes[1:-1]}"
        )
    return split_axes(name, shape, len(sizes), channels_last), sizes


def check_window_count(name: str, found: tuple[int, ...], window: Window) -> None:
    """Refuse an array that does not hold one entry for each window."""
    if found != window.windows:
        raise ValueError(
            f"{name} holds {found} windows, but spatial_shape={window.size} with kernel "
            f"{window.kernel} has {window.windows}; pass the forward call's spatial shape, stride, "
            "padding, dilation, rounding and channels_last"
        )


def checked_pad_mode(pad_mode: Any, window: Window) -> str:
    """Validate `pad_mode`; any but "constant" needs data to copy from."""
    mode = arguments.choice("pad_mode", pad_mode, arguments.PAD_MODES)
    if mode != "constant" and any(axis.low == axis.high for axis in window.axes):
        raise ValueError(
            f"pad_mode={mode!r} cannot extend an axis with no cells (spatial shape {window.size}, "
            "after any cropping); pass pad_mode='constant'"
        )
    return mode
