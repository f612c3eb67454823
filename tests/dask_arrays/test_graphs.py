"""What the graphs look like: lazy, small, repeatable, and with chunks of a sensible size."""

import math
import pickle

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
import torch
from dask.callbacks import Callback

import conv_ops as co

X = np.random.default_rng(0).random((2, 3, 24, 24), np.float32)


def unreadable(shape, chunks, dtype="f4"):
    def fail(block):
        raise AssertionError("a chunk was computed")

    return da.empty(shape, chunks=chunks).map_blocks(fail, meta=np.empty((0,) * len(shape), dtype))


def every_function(x):
    size, weight = x.shape[2:], np.ones((4, x.shape[1], 3, 3), np.float32)
    values, indices = co.max_pool(x, 3, stride=2, return_indices=True)
    small, places = co.adaptive_max_pool(x, 7, return_indices=True)
    y = co.conv(x, weight, np.ones(4), padding="same", pad_mode="wrap")
    return [
        co.col2im(co.im2col(x, 3), size, reduce="mean", weights=np.ones((3, 3))),
        co.median_pool(x, 3, padding=1, pad_mode="reflect"),
        co.max_pool_backward(values, indices, size, 3, stride=2),
        co.avg_pool_backward(values, size, 3, stride=2),
        co.lp_pool_backward(values, x, 3, stride=2),
        co.max_unpool(values, indices, size),
        co.adaptive_max_pool_backward(small, places, size),
        co.adaptive_avg_pool_backward(co.adaptive_avg_pool(x, 1), size),
        co.conv_transpose(y, weight),
        *co.conv_backward(y, x, weight, padding=1),
    ]


def largest_chunk(array):
    return math.prod(array.chunksize) * array.itemsize


def dependencies(array):
    return {key: task.dependencies for key, task in array.dask.layers[array.name].items()}


def test_nothing_is_computed_and_no_chunk_outgrows_the_limit():
    for result in every_function(unreadable((2, 3, 40_000, 40_000), (1, 3, 8000, 8000), "u1")):
        assert isinstance(result, da.Array)
        assert largest_chunk(result) <= 3 * 8000 * 8000


def test_building_a_graph_allocates_nothing_for_each_cell():
    signal = unreadable((2**40,), 2**37, "u1")
    y = co.median_pool(signal, 5, stride=1, padding="same", pad_mode="reflect")
    assert y.chunks == signal.chunks


def test_keys_repeat_for_equal_calls_only():
    def names(data, chunks):
        return [result.name for result in every_function(da.from_array(data, chunks))]

    assert names(X, 12) == names(X.copy(), 12)
    assert not set(names(X, 12)) & {*names(X + 1, 12), *names(X, 8)}
    x = da.from_array(X, 12)
    options = [{}, {"padding": 1}, {"divisor": 5}, {"dtype": "f8"}, {"backend": "reference"}]
    assert len({co.avg_pool(x, 2, **one).name for one in options}) == len(options)


def test_graphs_survive_plain_pickle():
    lazy = every_function(da.from_array(X, (1, 2, 12, 10)))
    for found, expected in zip(
        dask.compute(*pickle.loads(pickle.dumps(lazy))), every_function(X), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_task_takes_one_chunk_and_only_halos_of_the_others():
    x = da.ones((300, 300), chunks=100)
    y = co.max_pool(x, 5, stride=1, padding="same")
    assert y.chunks == x.chunks
    needed = dependencies(y)[y.name, 1, 1]
    assert [key for key in needed if key[0] == x.name] == [(x.name, 1, 1)]
    sent = dask.get(dict(y.dask), [key for key in needed if key[0] != x.name])
    assert sum(halo.size for halo in sent) == 104**2 - 100**2
    assert all(halo.flags.owndata for halo in sent)


def test_aligned_windows_need_no_halo_and_ragged_batches_stay_put():
    x = da.ones((5, 4, 3, 2048, 2048), chunks=((2, 3), (1, 3), (2, 1), 1024, 1024))
    y = co.avg_pool(x, (2, 2))
    assert y.chunks == (*x.chunks[:3], (512, 512), (512, 512))
    assert dependencies(y) == {
        (y.name, *place): {(x.name, *place)} for place in np.ndindex(x.numblocks)
    }


def test_a_pyramid_does_not_end_in_crumbs():
    level, sizes = unreadable((2**15, 2**15), 2**11), []
    for _ in range(8):
        level = co.avg_pool(level, 2)
        sizes.append(level.chunksize[0])
    assert sizes == [1024, 512, 512, 512, 512, 512, 256, 128]


def test_a_round_trip_keeps_the_chunks():
    x = da.ones((64, 60), chunks=(16, 20))
    cols = co.im2col(x, 3, padding="same")
    assert co.col2im(cols, x.shape, padding="same").chunks == x.chunks


def test_columns_are_split_to_the_configured_chunk_size():
    with dask.config.set({"array.chunk-size": "4MiB"}):
        cols = co.im2col(unreadable((1024, 1024), 512), 7)
    assert 2**20 < largest_chunk(cols) <= 4 * 2**20


@pytest.mark.parametrize(
    ("call", "tasks_per_chunk"),
    [
        (lambda x: co.max_pool(x, 3, stride=1), 5),
        (lambda x: co.max_pool(x, 63, stride=1, padding="same"), 2),
        (lambda x: co.avg_pool(x, 5, stride=1, padding=2, pad_mode="wrap"), 10),
        (lambda x: co.max_unpool(x, x.astype(int), (512, 512)), 30),
    ],
)
def test_graph_size_follows_the_number_of_chunks(call, tasks_per_chunk):
    x = da.ones((256, 256), chunks=8)
    edges = sum(map(len, dependencies(call(x)).values()))
    assert len(call(x).dask) <= tasks_per_chunk * x.npartitions
    assert edges <= 3 * tasks_per_chunk * x.npartitions


@pytest.mark.parametrize("pool", [co.adaptive_max_pool, co.adaptive_avg_pool])
def test_a_global_pool_never_gathers_the_plane(pool):
    data = np.random.default_rng(0).random((1200, 900))
    x = da.from_array(data, 300)
    y = pool(x, 1)
    for needed in dependencies(y).values():
        assert sum(key[0] == x.name for key in needed) <= 1
    np.testing.assert_allclose(y.compute(), pool(data, 1))


def test_unpooling_never_gathers_the_plane():
    values, indices = co.max_pool(da.random.random((256, 256), chunks=32), 2, return_indices=True)
    sizes = []
    with Callback(posttask=lambda key, result, *_: sizes.append(dask.sizeof.sizeof(result))):
        total = co.max_unpool(values, indices, (256, 256)).sum().compute()
    assert total == pytest.approx(values.sum().compute())
    assert max(sizes) < 256 * 256 * 8 / 8


@pytest.mark.parametrize("dtype", [bool, np.float16, ml_dtypes.bfloat16, np.complex64, np.uint64])
def test_dtypes(dtype):
    x = (X > 0.5).astype(dtype)
    for call in (
        lambda x: co.sum_pool(x, 3, stride=2),
        lambda x: co.adaptive_avg_pool(x, 5),
        lambda x: co.avg_pool_backward(x, (25, 25), 2, stride=1),
        lambda x: co.adaptive_avg_pool_backward(x, (24, 25)),
    ):
        found, expected = call(da.from_array(x, 7)).compute(), call(x)
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found.astype(complex), expected.astype(complex), rtol=1e-2)


def test_im2col_copies_any_dtype():
    x = np.array(["a", "bc", "def", "g"])
    options = {"padding": 2, "pad_value": "-"}
    assert (
        co.im2col(da.from_array(x, 1), 2, **options).compute() == co.im2col(x, 2, **options)
    ).all()


@pytest.mark.parametrize("shape", [(0, 3, 24, 24), (2, 0, 24, 24)])
def test_an_empty_batch_or_channel(shape):
    x = np.zeros(shape, np.float32)
    with dask.config.set({"array.chunk-size": "1KiB"}):
        lazy = every_function(da.from_array(x, 12))
    for found, expected in zip(dask.compute(*lazy), every_function(x), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_any_dask_argument_makes_the_call_lazy():
    grad = np.ma.MaskedArray(co.lp_pool(X, 2))
    found = co.lp_pool_backward(grad, da.from_array(X, 7), 2)
    np.testing.assert_allclose(found.compute(), co.lp_pool_backward(grad, X, 2), rtol=1e-5)


def test_the_backend_is_chosen_when_the_graph_is_built():
    x = da.from_array(X, 12)
    with co.use_backend("reference"):
        assert co.max_pool(x, 2).name == co.max_pool(x, 2, backend="reference").name
        inside = co.max_pool(x, 2)
    assert inside.name != co.max_pool(x, 2).name


@pytest.mark.parametrize("bad", [-2, 0, 24, 10**12])
def test_a_bad_index_is_reported_as_the_caller_gave_it(bad):
    indices = np.array([[0, 2, 4], [12, 14, bad]])
    grad, indices = da.ones((2, 3), chunks=1), da.from_array(indices, 1)
    with pytest.raises(IndexError, match=rf"holds {bad}, .* spatial_shape=\(4, 6\)"):
        co.max_pool_backward(grad, indices, (4, 6), 2).compute()
    if bad:
        with pytest.raises(IndexError, match=rf"holds {bad}, .* spatial_shape=\(4, 6\)"):
            co.max_unpool(grad, indices, (4, 6)).compute()


def test_refusals_come_before_any_work():
    x = unreadable((1, 1, 8, 8), 4)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        co.max_pool(x[x[:, 0, 0, 0] > 0], 2)
    with pytest.raises(TypeError, match="out= cannot be used with Dask arrays"):
        co.max_pool(x, 2, out=np.empty((1, 1, 4, 4), "f4"))
    with pytest.raises(ValueError, match="no window fits"):
        co.max_pool(x, 9)
    with pytest.raises(TypeError, match="cannot go with Dask arrays"):
        co.conv(x, torch.ones(1, 1, 2, 2, requires_grad=True))


def test_iter_im2col_gives_lazy_blocks():
    cols = co.im2col(X, 3, padding=1, pad_mode="wrap")
    blocks = co.iter_im2col(da.from_array(X, 12), 3, padding=1, pad_mode="wrap", max_bytes=40_000)
    for index, block in blocks:
        np.testing.assert_array_equal(block.compute(), cols[index])


@pytest.mark.gpu
def test_cupy_chunks_stay_on_the_device(cupy):
    lazy = every_function(da.from_array(cupy.asarray(X), (1, 2, 12, 10), asarray=False))
    for result, expected in zip(lazy, every_function(X), strict=True):
        assert isinstance(result._meta, cupy.ndarray)
        np.testing.assert_allclose(result.compute().get(), expected, rtol=1e-4)
