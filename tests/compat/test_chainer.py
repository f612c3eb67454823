"""conv_ops.compat.chainer against Chainer's signatures, size formulas and column layout."""

import inspect
import itertools

import dask.array as da
import numpy as np
import pytest

from conv_ops.compat import chainer

IMAGE = np.arange(2 * 3 * 7 * 8, dtype=np.float32).reshape(2, 3, 7, 8)
SIZES = "size, k, s, p, cover_all=False, d=1"
TAIL = "cover_all=False, dy=1, dx=1, out_h=None, out_w=None"
SIGNATURES = {
    "get_conv_outsize get_deconv_outsize": SIZES,
    "im2col_cpu": f"img, kh, kw, sy, sx, ph, pw, pval=0, {TAIL}",
    "im2col im2col_gpu": f"img, kh, kw, sy, sx, ph, pw, {TAIL}",
    "col2im col2im_cpu col2im_gpu": "col, sy, sx, ph, pw, h, w, dy=1, dx=1",
    "im2col_nd_cpu": "img, ksize, stride, pad, pval=0, cover_all=False, dilate=1",
    "im2col_nd im2col_nd_gpu": "img, ksize, stride, pad, cover_all=False, dilate=1",
    "col2im_nd col2im_nd_cpu col2im_nd_gpu": "col, stride, pad, dims, dilate=1",
}


def taps_on_data(dims, ksize, outs, stride, pad, dilate):
    """Yield the index into the columns, and into the image, of each tap that reads data."""
    for tap, window in itertools.product(np.ndindex(*ksize), np.ndindex(*outs)):
        cell = np.multiply(window, stride) - pad + np.multiply(tap, dilate)
        if ((cell >= 0) & (cell < dims)).all():
            yield (..., *tap, *window), (..., *cell)


def columns(img, ksize, outs, stride, pad, dilate, pval=0):
    col = np.full((*img.shape[:2], *ksize, *outs), pval, img.dtype)
    for tap, cell in taps_on_data(img.shape[2:], ksize, outs, stride, pad, dilate):
        col[tap] = img[cell]
    return col


def image(col, dims, stride, pad, dilate):
    img, rank = np.zeros((*col.shape[:2], *dims), col.dtype), len(dims)
    ksize, outs = col.shape[2:-rank], col.shape[-rank:]
    for tap, cell in taps_on_data(dims, ksize, outs, stride, pad, dilate):
        img[cell] += col[tap]
    return img


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(("names", "expected"), SIGNATURES.items())
def test_signatures(names, expected):
    for name in names.split():
        parameters = inspect.signature(getattr(chainer, name)).parameters.values()
        assert ", ".join(str(p.replace(annotation=p.empty)) for p in parameters) == expected


def test_sizes_follow_the_formulas_even_where_no_window_fits():
    for n, k, s, p, d in itertools.product(range(1, 9), (1, 2, 5), (1, 2, 3), (0, 2), (1, 2)):
        span = d * (k - 1) + 1
        assert chainer.get_conv_outsize(n, k, s, p, d=d) == (n + 2 * p - span) // s + 1
        assert chainer.get_conv_outsize(n, k, s, p, True, d) == -((span - n - 2 * p) // s) + 1
        assert chainer.get_deconv_outsize(n, k, s, p, d=d) == s * (n - 1) + span - 2 * p
        assert chainer.get_deconv_outsize(n, k, s, p, True, d) == s * (n - 2) + span + 1 - 2 * p


@pytest.mark.parametrize(
    ("cover_all", "out_h", "out_w", "outs"),
    [
        (False, None, None, (3, 4)),
        (True, None, None, (4, 4)),
        (False, 2, 3, (2, 3)),
        (True, 1, None, (1, 4)),
        (False, None, 6, (3, 6)),
    ],
)
def test_two_axes(cover_all, out_h, out_w, outs):
    front, back = (IMAGE, 2, 3, 2, 3, 1, 2), (cover_all, 3, 1, out_h, out_w)
    geometry = ((2, 3), (1, 2), (3, 1))
    col = columns(IMAGE, (2, 3), outs, *geometry, pval=-9)
    assert_same(chainer.im2col_cpu(*front, -9, *back), col)
    assert_same(chainer.im2col(*front, *back), columns(IMAGE, (2, 3), outs, *geometry))
    assert_same(chainer.col2im(col, 2, 3, 1, 2, 7, 8, 3, 1), image(col, (7, 8), *geometry))


@pytest.mark.parametrize("dims", [(8,), (40, 3), (4, 5, 6)])
@pytest.mark.parametrize("cover_all", [False, True])
def test_any_number_of_axes(dims, cover_all):
    img = np.random.default_rng(0).integers(9, size=(1, 32, *dims)).astype(np.float64)
    ksize, stride, pad = (t[: len(dims)] for t in ((2, 3, 1), (3, 2, 2), (1, 2, 0)))
    axes = zip(dims, ksize, stride, pad, strict=True)
    outs = [chainer.get_conv_outsize(*axis, cover_all, 2) for axis in axes]
    col = columns(img, ksize, outs, stride, pad, 2)
    assert_same(chainer.im2col_nd(img, ksize, stride, pad, cover_all, 2), col)
    assert_same(
        chainer.im2col_nd_cpu(img, ksize, stride, pad, 7, cover_all, 2),
        columns(img, ksize, outs, stride, pad, 2, pval=7),
    )
    assert_same(chainer.col2im_nd(col, stride, pad, dims, 2), image(col, dims, stride, pad, 2))


def test_integer_sums_widen_instead_of_wrapping():
    col = np.full((1, 1, 1, 2, 1, 2), 200, np.uint8)
    assert chainer.col2im_cpu(col, 1, 1, 0, 0, 1, 3).ravel().tolist() == [200, 400, 200]


def test_other_arrays_keep_their_kind():
    col = chainer.im2col(da.from_array(IMAGE, 3), 2, 2, 2, 2, 0, 0, out_h=4)
    assert isinstance(col, da.Array)
    assert_same(chainer.col2im(col, 2, 2, 0, 0, 7, 8).compute(), IMAGE)


def test_as_tuple():
    assert (chainer.as_tuple(3, 2), chainer.as_tuple([1, 2], 2)) == ((3, 3), (1, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: chainer.im2col(IMAGE[0], 2, 2, 1, 1, 0, 0), r"img has shape \(3, 7, 8\)"),
        (lambda: chainer.col2im(IMAGE, 1, 1, 0, 0, 7, 8), "col has shape .* 6 axes"),
        (lambda: chainer.im2col(IMAGE, 2, 2, 1, 1, 0, 0, out_w=0), "out_w=0"),
        (lambda: chainer.im2col(IMAGE, 9, 2, 1, 1, 0, 0), "no window fits"),
        (lambda: chainer.get_conv_outsize(5, 2, 0, 0), "s=0"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.gpu
def test_gpu_forms_take_and_return_cupy_arrays(cupy):
    col = chainer.im2col_gpu(cupy.asarray(IMAGE), 1, 2, 1, 2, 0, 0)
    assert_same(col.get(), columns(IMAGE, (1, 2), (7, 4), (1, 2), 0, 1))
    assert_same(chainer.col2im_gpu(col, 1, 2, 0, 0, 7, 8).get(), IMAGE)
