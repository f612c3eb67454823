"""The functions of `chainer.utils.conv` and `chainer.utils.conv_nd`.

Images are `(n, c, *dims)` and columns `(n, c, *ksize, *outs)`. Every function takes every array
that conv_ops takes and works where the data is, so `_cpu` and `_gpu` differ in arguments alone.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _arguments as arguments
from .. import _patches as patches
from .._arguments import Ints
from .._planning.cache import cached_plan
from .._window import Axis, output_size

__all__ = [
    "as_tuple",
    "col2im",
    "col2im_cpu",
    "col2im_gpu",
    "col2im_nd",
    "col2im_nd_cpu",
    "col2im_nd_gpu",
    "get_conv_outsize",
    "get_deconv_outsize",
    "im2col",
    "im2col_cpu",
    "im2col_gpu",
    "im2col_nd",
    "im2col_nd_cpu",
    "im2col_nd_gpu",
]


def as_tuple(x: Any, n: int) -> tuple[Any, ...]:
    """Return a sequence of `n` entries as a tuple, or one value `n` times."""
    return tuple(entry for _, entry in arguments.entries("x", x, n))


def get_conv_outsize(size: int, k: int, s: int, p: int, cover_all: bool = False, d: int = 1) -> int:
    """Return the number of windows along one axis: 0 or less, as in Chainer, if none fits.

    >>> get_conv_outsize(5, 2, 2, 0), get_conv_outsize(5, 2, 2, 0, cover_all=True)
    (2, 3)
    """
    spare = arguments.integer("size", size, 0) - get_deconv_outsize(1, k, s, p, cover_all, d)
    return spare // int(s) + 1


def get_deconv_outsize(
    size: int, k: int, s: int, p: int, cover_all: bool = False, d: int = 1
) -> int:
    """Return the smallest length that holds `size` windows.

    >>> get_deconv_outsize(3, 2, 2, 0), get_deconv_outsize(3, 2, 2, 0, cover_all=True)
    (6, 5)
    """
    k, s, d = (arguments.integer(name, value, 1) for name, value in (("k", k), ("s", s), ("d", d)))
    reach = Axis(0, arguments.integer("size", size, 0), k, s, d).reach
    return reach - 2 * arguments.integer("p", p) - (s - 1 if cover_all else 0)


def im2col_cpu(
    img: Any, kh: int, kw: int, sy: int, sx: int, ph: int, pw: int, pval: Any = 0,
    cover_all: bool = False, dy: int = 1, dx: int = 1,
    out_h: int | None = None, out_w: int | None = None,
) -> Any:  # fmt: skip
    """Return the `(n, c, kh, kw, out_h, out_w)` columns of `img`, padded with `pval`."""
    ksize, stride, pad, dilate = (kh, kw), (sy, sx), (ph, pw), (dy, dx)
    if out_h is None and out_w is None:
        return im2col_nd_cpu(img, ksize, stride, pad, pval, cover_all, dilate)
    h, w = _spatial_axes("img", img, 2)
    rounding: arguments.Rounding = "cover_all" if cover_all else "floor"
    if out_h is None:
        out_h = output_size(h, kh, stride=sy, padding=ph, dilation=dy, rounding=rounding)
    if out_w is None:
        out_w = output_size(w, kw, stride=sx, padding=pw, dilation=dx, rounding=rounding)
    outs = (arguments.integer("out_h", out_h, 1), arguments.integer("out_w", out_w, 1))
    geometry = _geometry_giving(outs, (h, w), ksize, stride, pad, dilate)
    return patches.im2col(img, ksize, pad_value=pval, **geometry)


def im2col(
    img: Any, kh: int, kw: int, sy: int, sx: int, ph: int, pw: int,
    cover_all: bool = False, dy: int = 1, dx: int = 1,
    out_h: int | None = None, out_w: int | None = None,
) -> Any:  # fmt: skip
    """`im2col_cpu` without `pval`, so later positional arguments come one place sooner."""
    return im2col_cpu(img, kh, kw, sy, sx, ph, pw, 0, cover_all, dy, dx, out_h, out_w)


def col2im(
    col: Any, sy: int, sx: int, ph: int, pw: int, h: int, w: int, dy: int = 1, dx: int = 1
) -> Any:
    """Sum the windows in `col`, however many there are, into an `(n, c, h, w)` image."""
    return col2im_nd(col, (sy, sx), (ph, pw), (h, w), (dy, dx))


def im2col_nd_cpu(
    img: Any, ksize: Sequence[int], stride: Ints, pad: Ints, pval: Any = 0,
    cover_all: bool = False, dilate: Ints = 1,
) -> Any:  # fmt: skip
    """Return the `(n, c, *ksize, *outs)` columns of `img`, padded with `pval`."""
    _spatial_axes("img", img, len(ksize))
    return patches.im2col(
        img,
        ksize,
        pad_value=pval,
        stride=stride,
        dilation=dilate,
        padding=pad,
        rounding="cover_all" if cover_all else "floor",
        channels_last=False,
    )


def im2col_nd(
    img: Any, ksize: Sequence[int], stride: Ints, pad: Ints,
    cover_all: bool = False, dilate: Ints = 1,
) -> Any:  # fmt: skip
    """`im2col_nd_cpu` without `pval`, so later positional arguments come one place sooner."""
    return im2col_nd_cpu(img, ksize, stride, pad, 0, cover_all, dilate)


def col2im_nd(col: Any, stride: Ints, pad: Ints, dims: Sequence[int], dilate: Ints = 1) -> Any:
    """Sum the windows in `col`, however many there are, into an `(n, c, *dims)` image."""
    rank = len(dims)
    sizes = _spatial_axes("col", col, 2 * rank)
    layer = (sizes[rank:], dims, sizes[:rank], stride, pad, dilate)
    geometry = cached_plan(_geometry_giving, (), layer)
    return patches.col2im(col, dims, **geometry)


im2col_gpu = im2col
im2col_nd_gpu = im2col_nd
col2im_cpu = col2im_gpu = col2im
col2im_nd_cpu = col2im_nd_gpu = col2im_nd


def _spatial_axes(name: str, array: Any, count: int) -> tuple[int, ...]:
    shape = tuple(np.shape(array))
    if len(shape) != count + 2:
        raise ValueError(
            f"{name} has shape {shape}; pass an array of {count + 2} axes, batch and channel first"
        )
    return shape[2:]


def _geometry_giving(
    outs: Sequence[int], dims: Any, ksize: Any, stride: Any, pad: Any, dilate: Any
) -> dict[str, Any]:
    """Return keywords whose padding ends at the last window, so that there are `outs` windows."""
    rank = len(outs)
    stride = arguments.per_axis("stride", stride, rank)
    dilate = arguments.per_axis("dilate", dilate, rank)
    sizes, ksize = (
        arguments.per_axis("dims", dims, rank, 0),
        arguments.per_axis("ksize", ksize, rank),
    )
    axes = map(Axis, sizes, outs, ksize, stride, dilate, arguments.per_axis("pad", pad, rank, 0))
    padding = tuple((axis.before, axis.reach - axis.before - axis.size) for axis in axes)
    return {"stride": stride, "dilation": dilate, "padding": padding, "channels_last": False}
