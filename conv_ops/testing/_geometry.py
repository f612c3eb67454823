"""Random shapes and windows, weighted toward where kernels change path."""

import math
from random import Random
from typing import Any, NamedTuple

from .._window import Window, adaptive_window, sliding_window

_LANES = (4, 8, 16, 32, 64)
# The most taps times windows times planes. It bounds the reference backend's time and memory.
_USUAL_WORK, _MOST_WORK = 40_000, 400_000


class Scene(NamedTuple):
    """An image's axes, the windows over it, and the keywords that ask for them."""

    batch: tuple[int, ...]
    channel: tuple[int, ...]
    window: Window
    keywords: dict[str, Any]

    @property
    def image(self) -> tuple[int, ...]:
        """The image's shape."""
        return self._around(self.window.size)

    @property
    def pooled(self) -> tuple[int, ...]:
        """The shape of a pool's result."""
        return self._around(self.window.windows)

    def columns(self, layout: str | None) -> tuple[int, ...]:
        """Return the shape of im2col's result."""
        window = self.window
        groups = {"n": self.batch, "c": self.channel, "k": window.kernel, "o": window.windows}
        default = "nokc" if self.keywords["channels_last"] else "ncko"
        return sum((groups[group] for group in layout or default), ())

    def _around(self, spatial: tuple[int, ...]) -> tuple[int, ...]:
        if self.keywords["channels_last"]:
            return (*self.batch, *spatial, *self.channel)
        return (*self.batch, *self.channel, *spatial)


def draw_scene(rng: Random, max_rank: int, adaptive: bool) -> Scene:
    """Return a scene with at least one window on each axis."""
    rank = min(rng.choices((1, 2, 3, 4, 6), (20, 55, 17, 6, 2))[0], max_rank)
    last = rng.random() < 0.4
    style = rng.choices(("network", "irregular", "large", "global"), (38, 46, 11, 5))[0]
    budget = _MOST_WORK if rng.random() < (0.5 if style == "large" else 0.08) else _USUAL_WORK
    while True:
        batch, channel = _planes(rng, rank, last)
        keywords: dict[str, Any] = {}
        if adaptive:
            window = _adaptive(rng, rank, style)
            taps = math.prod(-(-axis.size // axis.windows) + 1 for axis in window.axes)
        else:
            size, kernel, keywords = _sliding(rng, rank, style)
            try:
                window = sliding_window(size, kernel, **{**_DEFAULTS, **keywords})
            except ValueError:
                continue
            taps = math.prod(kernel)
        plane = max(taps * math.prod(window.windows), math.prod(window.size))
        if plane * max(math.prod(batch + channel), 1) <= budget:
            return Scene(batch, channel, window, {**keywords, "channels_last": last})


_DEFAULTS = {"dilation": 1, "padding": 0, "rounding": "floor"}


def _near_vectors(rng: Random) -> int:
    return rng.choice(_LANES) * rng.choice((1, 1, 1, 2, 3, 4, 5)) + rng.choice((-1, 0, 0, 1, 3))


def _planes(rng: Random, rank: int, last: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
    # With four bare axes, spatial_shape can look like a whole shape, and be refused.
    if rank < 4 and not last and rng.random() < 0.1:
        return (), ()
    channels = _near_vectors(rng) if rng.random() < (0.5 if last else 0.1) else rng.randint(1, 5)
    batch = rng.choices(((), (1,), (2,), (3,), (2, 2), (0,)), (20, 30, 30, 14, 5, 1))[0]
    return batch, (channels,)


def _counts(rng: Random, rank: int) -> list[int]:
    """Return a rough number of windows for each axis."""
    counts = [rng.randint(1, 40 if rank < 3 and rng.random() < 0.2 else 5) for _ in range(rank)]
    counts[-1] = _near_vectors(rng) if rng.random() < 0.55 else rng.randint(1, 14)
    return counts


def _extents(rng: Random, rank: int) -> list[int]:
    """Return sizes whose product is up to a few thousand."""
    return [rng.randint(1, (3000, 66, 17, 8, 5, 3)[rank - 1]) for _ in range(rank)]


def _adaptive(rng: Random, rank: int, style: str) -> Window:
    if style in ("global", "large"):
        return adaptive_window(_extents(rng, rank), [1] * rank)
    windows = _counts(rng, rank)
    return adaptive_window([rng.randint(max(o // 2, 1), 4 * o) for o in windows], windows)


def _sliding(rng: Random, rank: int, style: str) -> tuple[list[int], list[int], dict[str, Any]]:
    if style == "global":
        size = _extents(rng, rank)
        return size, size, {"stride": (1,) * rank}
    rule = {"network": _network, "irregular": _irregular, "large": _large}[style]
    kernel, stride, dilation, padding = zip(*rule(rng, rank), strict=True)
    size = [
        max((count - 1) * s + d * (k - 1) + 1 - sum(p) + rng.randrange(s), 1)
        for count, k, s, d, p in zip(
            _counts(rng, rank), kernel, stride, dilation, padding, strict=True
        )
    ]
    keywords: dict[str, Any] = {"stride": stride}
    if max(dilation) > 1:
        keywords["dilation"] = dilation
    if rng.random() < 0.15:
        keywords["padding"] = rng.choice(("same", "same", "same_lower", "valid"))
    elif any(map(any, padding)):
        keywords["padding"] = padding
    if rng.random() < 0.35:
        keywords["rounding"] = rng.choice(("ceil", "cover_all"))
    return size, list(kernel), keywords


# Each rule returns a kernel, a stride, a dilation and a pair of paddings for every axis.
_Rules = list[tuple[int, int, int, tuple[int, int]]]


def _network(rng: Random, rank: int) -> _Rules:
    kernel = rng.choice((1, 2, 2, 2, 3, 3, 3, 4, 5, 7, 8) if rank < 4 else (1, 2))
    pad = rng.choice((0, kernel // 2))
    return [(kernel, rng.choice((1, 2, kernel)), 1, (pad, pad))] * rank


def _irregular(rng: Random, rank: int) -> _Rules:
    least, excess = rng.choices(((0, 0), (-2, 0), (0, 3)), (6, 2, 2))[0]
    rules = []
    for _ in range(rank):
        kernel = rng.randint(1, 5 if rank < 4 else 2)
        stride, dilation = rng.choice((1, 1, 2, 3, 4, 5, kernel)), rng.choice((1, 1, 1, 2, 3))
        before, after = (rng.randint(least, kernel - 1 + excess) for _ in range(2))
        rules.append((kernel, stride, dilation, (before, after)))
    return rules


def _large(rng: Random, rank: int) -> _Rules:
    rules = []
    for kernel in _extents(rng, rank):
        kernel = min(kernel, rng.choice((16, 33, 70, 300)))
        pad = rng.choice((0, kernel // 2, kernel - 1))
        stride, dilation = rng.choice((1, 1, 1, 2, 3, kernel)), rng.choice((1, 1, 1, 1, 2))
        rules.append((kernel, stride, dilation, (pad, pad)))
    return rules
