"""Bad arguments get an error that names the argument, its value and the mend."""

import re

import numpy as np
import pytest

import conv_ops as co

X = np.zeros((2, 3, 8, 8), np.float32)
POOLED, INDICES = co.max_pool(X, 2, return_indices=True, backend="reference")
COLS = np.zeros((2, 3, 2, 2, 7, 7), np.float32)
PHOTO = np.zeros((32, 40, 3), np.uint8)

WINDOWED = [co.im2col, co.max_pool, co.min_pool, co.avg_pool, co.sum_pool, co.lp_pool]
WINDOWED += [co.median_pool, co.mode_pool]


def refused(error, *fragments):
    """Expect `error`, with a message that holds `fragments` in order and says what to pass."""
    pattern = ".*".join(map(re.escape, fragments))
    return pytest.raises(error, match=f"(?=.*; .*(pass|use|leave|change|convert)).*{pattern}")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kernel": 0}, ValueError, "kernel=0"),
        ({"kernel": (2, -1)}, ValueError, "kernel[1]=-1"),
        ({"kernel": 2.0}, TypeError, "kernel=2.0"),
        ({"kernel": True}, TypeError, "kernel=True"),
        ({"kernel": "2"}, TypeError, "kernel='2'"),
        ({"kernel": None}, TypeError, "kernel=None"),
        ({"kernel": ((2, 2), 2)}, TypeError, "kernel[0]=(2, 2)"),
        ({"kernel": ()}, ValueError, "kernel=()"),
        ({"kernel": (1,) * 5}, ValueError, "too few axes"),
        ({"kernel": (1,) * 9}, ValueError, "1 to 8"),
        ({"kernel": 2**70}, ValueError, "past the limit"),
        ({"kernel": 2**40, "dilation": 2**40}, ValueError, "limit of 2**60"),
        ({"stride": 0}, ValueError, "stride=0"),
        ({"stride": (1, 1, 1)}, ValueError, "stride=(1, 1, 1)"),
        ({"dilation": -1}, ValueError, "dilation=-1"),
        ({"padding": "SAME"}, ValueError, "padding='SAME'"),
        ({"padding": 0.5}, TypeError, "padding=0.5"),
        ({"padding": None}, TypeError, "padding=None"),
        ({"padding": (1, 1, 1, 1)}, ValueError, "padding=(1, 1, 1, 1)"),
        ({"padding": ((1, 1, 1), 0)}, ValueError, "padding[0]=(1, 1, 1)"),
        ({"kernel": (2,), "padding": (1, 0)}, ValueError, "((before, after),)"),
        ({"padding": -4}, ValueError, "no window fits"),
        ({"rounding": True}, ValueError, "rounding=True"),
        ({"channels_last": "yes"}, TypeError, "channels_last='yes'"),
        ({"pad_mode": "mirror"}, ValueError, "pad_mode='mirror'"),
        ({"pad_mode": "edge", "pad_value": 1}, ValueError, "pad_value=1"),
        ({"pad_mode": "wrap", "padding": ((-8, 4), 0)}, ValueError, "no cells"),
        ({"backend": "gpu"}, co.BackendError, "backend='gpu'"),
        ({"backend": 0}, TypeError, "backend=0"),
    ],
)
def test_bad_geometry(options, error, message):
    for function in WINDOWED:
        with refused(error, message):
            function(X, **{"kernel": 2, **options})


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (co.im2col, {"layout": "nck"}, ValueError, "layout='nck'"),
        (co.im2col, {"layout": "NCKO"}, ValueError, "layout='NCKO'"),
        (co.im2col, {"pad_mode": None}, ValueError, "pad_mode=None"),
        (co.max_pool, {"nan_policy": "raise"}, ValueError, "nan_policy='raise'"),
        (co.max_pool, {"return_indices": 1}, TypeError, "return_indices=1"),
        (co.min_pool, {"return_indices": True, "pad_mode": "edge"}, ValueError, "return_indices"),
        (co.max_pool, {"pad_value": 3}, ValueError, "pad_value=3"),
        (co.avg_pool, {"divisor": 0}, ValueError, "divisor=0"),
        (co.avg_pool, {"divisor": "all"}, ValueError, "divisor='all'"),
        (co.avg_pool, {"divisor": 1.5}, TypeError, "divisor=1.5"),
        (co.avg_pool, {"dtype": "nonsense"}, TypeError, "dtype='nonsense'"),
        (co.sum_pool, {"dtype": str}, TypeError, "not numeric"),
        (co.lp_pool, {"p": 0}, ValueError, "p=0"),
        (co.lp_pool, {"p": -np.inf}, ValueError, "p=-inf"),
        (co.lp_pool, {"p": np.nan}, ValueError, "p=nan"),
        (co.lp_pool, {"p": "2"}, TypeError, "p='2'"),
        (co.median_pool, {"padding": 2}, ValueError, "no data"),
        (co.mode_pool, {"padding": 2}, ValueError, "no data"),
        (co.avg_pool, {"padding": 2, "dtype": "uint8"}, ValueError, "no data"),
    ],
)
def test_bad_option(function, options, error, message):
    with refused(error, message):
        function(X, 2, **options)


def test_no_window_gives_the_axis_its_size_and_the_span():
    with refused(ValueError, "axis 1", "size is 8", "span of 9"):
        co.im2col(X, (2, 5), dilation=2)
    with refused(ValueError, "axis 0", "size is 2", "span of 3"):
        co.im2col([1, 2], 3, stride=2)


def test_an_int_is_ambiguous_for_three_axes():
    for function in (*WINDOWED, co.adaptive_avg_pool, co.adaptive_max_pool):
        with refused(ValueError, "(3,)", "(3, 3)", "(3, 3) with channels_last=True", "(3, 3, 3)"):
            function(X[0], 3)


def test_a_photograph_is_refused_until_its_channel_is_named():
    for function in (*WINDOWED, co.adaptive_avg_pool, co.adaptive_max_pool):
        for x, kernel in ((PHOTO, (2, 2)), (PHOTO[None], 2)):
            with refused(ValueError, "photograph", "channels_last=True", "channels_last=False"):
                function(x, kernel)
    with refused(ValueError, "photograph"):
        co.max_unpool(PHOTO, np.zeros(PHOTO.shape, int), (64, 80))
    with refused(ValueError, "photograph"):
        co.adaptive_avg_pool_backward(PHOTO, (64, 80))


@pytest.mark.parametrize(
    "backward",
    [
        lambda size: co.col2im(COLS, size),
        lambda size: co.max_unpool(POOLED, INDICES, size),
        lambda size: co.max_pool_backward(POOLED, INDICES, size, 2),
        lambda size: co.avg_pool_backward(POOLED, size, 2),
        lambda size: co.adaptive_max_pool_backward(POOLED, INDICES, size),
        lambda size: co.adaptive_avg_pool_backward(POOLED, size),
    ],
)
def test_bad_spatial_shape(backward):
    assert backward((8, 8)).shape == X.shape
    with refused(TypeError, "spatial_shape=8"):
        backward(8)
    with refused(ValueError, "spatial_shape=(2, 3, 8, 8)"):
        backward(X.shape)
    with refused(ValueError, "spatial_shape[1]=-8"):
        backward((8, -8))


def test_shapes_must_agree():
    with refused(ValueError, "(2, 2) windows", "spatial_shape=(2, 2)", "(1, 1)"):
        co.col2im(np.ones((2, 2, 2, 2)), (2, 2))
    with refused(ValueError, "cols of shape (2, 12, 49)"):
        co.col2im(COLS.reshape(2, 12, 49), (8, 8))
    with refused(ValueError, "grad holds (4, 4) windows"):
        co.avg_pool_backward(POOLED, (8, 8), 2, stride=1)
    with refused(ValueError, "grad has shape (1, 3, 4, 4)"):
        co.lp_pool_backward(POOLED[:1], X, 2)
    with refused(ValueError, "indices has shape (3, 4, 4)"):
        co.max_unpool(POOLED, INDICES[0], (8, 8))
    with refused(TypeError, "indices has dtype float32"):
        co.max_pool_backward(INDICES, POOLED, (8, 8), 2)


def test_bad_merge():
    with refused(ValueError, "reduce='min'"):
        co.col2im(COLS, (8, 8), reduce="min")
    with refused(ValueError, "weights", "reduce='sum'"):
        co.col2im(COLS, (8, 8), weights=np.ones((2, 2)))
    with refused(ValueError, "weights has shape (2,)", "(2, 2)"):
        co.col2im(COLS, (8, 8), reduce="mean", weights=[1, 1])


def test_bad_sizes():
    with refused(ValueError, "output_size=0"):
        co.adaptive_avg_pool(X, 0)
    with pytest.raises(ValueError, match="at least one cell"):
        co.adaptive_max_pool(X[..., :0], 1)
    with refused(ValueError, "size=5", "kernel=(3, 3)"):
        co.output_size(5, (3, 3))
    with refused(ValueError, "no input gives size=1"):
        co.input_size(1, 1, padding=2)


def test_bad_arrays():
    with refused(TypeError, "x has dtype object"):
        co.im2col(np.array([None, 1]), 1)
    with refused(ValueError, "x of shape ()"):
        co.max_pool(np.float32(1), 1)
    with refused(TypeError, "imaginary"):
        co.avg_pool([1j, 1], 2, dtype="float32")


@pytest.mark.parametrize("index", [-2, 0, 3, 5, 2**32 + 2, -(2**63)])
def test_an_index_outside_its_window(index, backend):
    # The second window holds cells 2 and 4.
    with refused(IndexError, f"indices holds {index},", "its window"):
        co.max_pool_backward([1.0, 1.0], [0, index], (5,), 2, dilation=2, backend=backend)


@pytest.mark.parametrize("padding", [2**20, 2**40, 2**59])
def test_a_result_that_cannot_fit_is_refused_with_its_size(padding, backend):
    for function in WINDOWED[:6]:
        with refused(MemoryError, " bytes", "iter_im2col"):
            function(X, 2, padding=padding, backend=backend)
