"""Arrays as people have them, as inputs and as `out`."""

import array
import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import conv_ops as co
from conv_ops import testing
from conv_ops.testing._case import as_tuple

pytestmark = pytest.mark.usefixtures("on_each_backend")


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def rotated(x, source, destination):
    return np.moveaxis(np.moveaxis(x, source, destination).copy(), destination, source)


# Each returns a copy that is laid out differently.
WRITABLE_FORMS = {
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "cropped": lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "Fortran": lambda x: x.copy("F"),
    "channels-last memory": lambda x: rotated(x, min(1, x.ndim - 1), -1),
    "channels-first memory": lambda x: rotated(x, -1, min(1, x.ndim - 1)),
}
FORMS = {**WRITABLE_FORMS, "read-only": read_only}
CASES = [
    case
    for case in testing.cases(5, 160, dtypes=["float32", "int16", "complex64"], max_rank=3)
    if case.answer is None and "dtype" not in case.options and "huge" not in repr(case)
]


def assert_same(results, wanted, case):
    for result, want in zip(as_tuple(results), as_tuple(wanted), strict=True):
        # The other channel position may add in another order.
        scale = np.abs(want[np.isfinite(want)].astype(complex)).max(initial=1)
        assert_allclose(result, want, rtol=0, atol=1e-5 * scale, err_msg=repr(case))


def test_every_form_of_input_gives_the_clean_result():
    for case in CASES:
        arguments, options = case.inputs()
        want = case.call(*arguments, **options)
        for form in FORMS.values():
            formed = [form(a) if isinstance(a, np.ndarray) else a for a in arguments]
            results = case.call(*formed, **options)
            assert_same(results, want, case)
            assert as_tuple(results)[0].dtype == as_tuple(want)[0].dtype


def test_out_may_have_any_strides():
    forms = list(WRITABLE_FORMS.values())
    for number, case in enumerate(CASES):
        (x, *others), options = case.inputs()
        want = case.call(x, *others, **options)
        for form in forms:
            out = tuple(form(np.full_like(array, 99)) for array in as_tuple(want))
            out = out if len(out) > 1 else out[0]
            assert case.call(forms[number % len(forms)](x), *others, **options, out=out) is out
            assert_same(out, want, case)


class Convertible:
    def __array__(self, dtype=None, copy=None):
        return np.array([1, 4, 2, 3])


def test_other_containers(tmp_path):
    values = [1, 4, 2, 3]
    np.save(tmp_path / "x.npy", values)
    for x in (
        values,
        tuple(values),
        bytearray(values),
        array.array("h", values),
        memoryview(np.float32(values)),
        Convertible(),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        np.array([3, 2, 4, 1])[::-1],
        np.asfortranarray([values, values])[1],
    ):
        result = co.max_pool(x, 2)
        assert type(result) is np.ndarray
        assert result.tolist() == [4, 3]
    assert co.max_pool(np.broadcast_to(values, (3, 4)), (2,)).tolist() == [[4, 3]] * 3


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_as_input_and_out(tmp_path):
    x = np.matrix([[1, 4, 2, 3], [0, 0, 0, 9]])
    mapped = np.memmap(tmp_path / "out", x.dtype, "w+", shape=(1, 2))
    for out in (np.matrix([[0, 0]]), mapped):
        assert co.max_pool(x, 2, out=out) is out
        assert out.tolist() == [[4, 9]]


def test_geometry_may_be_lists_numpy_integers_and_arrays():
    x = np.arange(60.0).reshape(6, 10)
    want = co.im2col(x, (2, 3), stride=2, dilation=(1, 2), padding=((1, 0), (2, 2)))
    for kernel, stride, dilation, padding in [
        ([2, 3], np.int8(2), [1, np.uint64(2)], [[1, 0], 2]),
        (np.uint8([2, 3]), np.array(2), range(1, 3), np.array([[1, 0], [2, 2]])),
    ]:
        assert_array_equal(
            co.im2col(x, kernel, stride=stride, dilation=dilation, padding=padding), want
        )


@pytest.mark.parametrize("shape", [(0, 3, 4, 4), (2, 0, 4, 4), (2, 0, 3, 4, 4)])
def test_an_empty_batch_or_channel_gives_an_empty_result(shape):
    x, leading = np.zeros(shape), shape[:-2]
    values, indices = co.max_pool(x, (2, 2), return_indices=True)
    assert (
        values.shape
        == indices.shape
        == co.avg_pool(x, (2, 2), dtype="u1").shape
        == (*leading, 2, 2)
    )
    assert co.col2im(co.im2col(x, (2, 2)), (4, 4)).shape == shape
    assert co.max_unpool(values, indices, (4, 4)).shape == shape


def test_a_spatial_axis_may_be_empty_if_padding_holds_a_window():
    x, options = np.zeros((2, 0), np.float32), {"padding": 1}
    assert co.im2col(x, (2,), pad_value=7, **options).tolist() == [[[7], [7]]] * 2
    values, indices = co.max_pool(x, (2,), return_indices=True, **options)
    assert (values.tolist(), indices.tolist()) == ([[-np.inf]] * 2, [[-1]] * 2)
    assert (
        co.sum_pool(x, (2,), **options).tolist()
        == co.lp_pool(x, (2,), **options).tolist()
        == [[0]] * 2
    )
    assert np.isnan(co.avg_pool(x, (2,), **options)).all()
    assert co.max_pool_backward(values, indices, (0,), 2, **options).shape == (2, 0)
    with pytest.raises(IndexError):
        co.max_unpool(values, indices + 1, (0,))


@pytest.mark.parametrize(
    ("shape", "kernel", "channels_last", "want"),
    [
        ((6,), 2, None, (3,)),
        ((6, 8), 2, None, (3, 4)),
        ((6, 8), 2, True, (3, 8)),
        ((6, 8), (2,), None, (6, 4)),
        ((4, 6, 8), (2, 2), None, (4, 3, 4)),
        ((4, 6, 8), (2, 2), True, (2, 3, 8)),
        ((2, 4, 6, 8), 2, None, (2, 4, 3, 4)),
        ((2, 4, 6, 8), 2, True, (2, 2, 3, 8)),
        ((2, 2, 4, 6, 8), 2, None, (2, 2, 2, 3, 4)),
        ((2, 2, 4, 6, 8), (2, 2), None, (2, 2, 4, 3, 4)),
        ((32, 32, 4), (2, 2), False, (32, 16, 2)),
        ((31, 32, 4), (2, 2), None, (31, 16, 2)),
        ((2,) * 8, (2,) * 8, None, (1,) * 8),
    ],
)
def test_which_axes_are_spatial(shape, kernel, channels_last, want):
    assert co.max_pool(np.zeros(shape), kernel, channels_last=channels_last).shape == want


def test_a_channels_first_view_of_channels_last_memory_is_not_copied():
    x = np.random.default_rng(0).random((2, 128, 128, 16), np.float32)
    view = x.transpose(0, 3, 1, 2)

    def peak(function, *arguments, **options):
        function(*arguments, **options)
        tracemalloc.start()
        function(*arguments, **options)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    for function in (co.max_pool, co.avg_pool, partial(co.im2col, stride=8)):
        for first, last in ((view, x), (view[0], x[0])):
            extra = peak(function, first, (2, 2)) - peak(function, last, (2, 2), channels_last=True)
            assert extra < first.nbytes / 10


def test_a_result_never_shares_memory_with_its_input():
    x = np.ones((1, 1, 4, 4), np.float32)
    for function in (co.im2col, co.max_pool, co.avg_pool, co.median_pool):
        assert not np.shares_memory(function(x, 1), x)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros(3), ValueError, r"shape \(2,\)"),
        (np.zeros((1, 2)), ValueError, r"shape \(2,\)"),
        (np.zeros(2, np.float32), ValueError, "dtype float64"),
        (read_only(np.zeros(2)), ValueError, "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(2), (2,), (0,)), ValueError, "overlap"),
        ([0.0, 0.0], TypeError, "list"),
        ((np.zeros(2),), TypeError, "tuple"),
        (np.ma.zeros(2), TypeError, "MaskedArray"),
    ],
)
def test_a_wrong_out_is_refused_untouched(out, error, message):
    with pytest.raises(error, match=f"^out .*{message}"):
        co.max_pool(np.ones(4), 2, out=out)
    assert not np.any(out)


def test_out_may_not_overlap_an_input_but_may_interleave_with_it():
    memory = np.arange(8.0)
    for out in (memory[:2], memory[3:5], memory[4:2:-1]):
        with pytest.raises(ValueError, match="out overlaps"):
            co.max_pool(memory[:4], 2, out=out)
    assert memory.tolist() == list(range(8))
    assert co.max_pool(memory[::2], 2, out=memory[1:5:2]).tolist() == [2, 6]


def test_a_tuple_result_takes_a_tuple_out():
    x, values, indices = np.int64([1, 4, 2, 3]), np.zeros(2, np.int64), np.zeros(2, np.int64)
    pool = partial(co.max_pool, x, 2, return_indices=True)
    for out, error in [
        (values, TypeError),
        ((values,), TypeError),
        ((values, None), TypeError),
        ((values, values), ValueError),
        ((values, indices.astype(np.int32)), ValueError),
    ]:
        with pytest.raises(error, match=r"^out"):
            pool(out=out)
    assert not values.any()
    pool(out=(values, indices))
    assert (values.tolist(), indices.tolist()) == ([4, 3], [1, 3])


def test_a_bad_index_leaves_out_as_it_was():
    out = np.full(4, 9.0)
    for function in (co.max_unpool, partial(co.max_pool_backward, kernel=2)):
        with pytest.raises(IndexError, match="indices holds 4"):
            function([1.0, 2.0], [0, 4], (4,), out=out)
    assert out.tolist() == [9] * 4
