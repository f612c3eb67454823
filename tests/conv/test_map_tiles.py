"""map_tiles against a whole-image blend, on every kind of array, and its refusals."""

import io
import itertools
import tracemalloc

import dask.array as da
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
import zarr
from scipy import ndimage

import conv_ops as co
from conv_ops._tiles import progress

BLENDS = ["gaussian", "mean", "crop"]


def identity(tiles):
    return tiles


def never(tiles):
    raise AssertionError("fn was called")


def centred(tiles):
    """Depends on the whole tile, so overlapping tiles disagree."""
    return tiles - tiles.reshape(len(tiles), -1).mean(1).reshape(-1, *[1] * (tiles.ndim - 1))


def blended_whole(fn, x, tile, overlap, blend):
    """Accumulate the weighted tiles and the weights, and divide."""
    starts = [
        [*range(0, n - t, t - o), n - t] for n, t, o in zip(x.shape, tile, overlap, strict=True)
    ]
    weight = np.ones(tile)
    if blend == "gaussian":
        offsets = zip(np.indices(tile), tile, strict=True)
        weight = np.exp(-sum((8 * (i - (t - 1) / 2) / t) ** 2 for i, t in offsets) / 2)
    total, weights = np.zeros(x.shape), np.zeros(x.shape)
    for corner in itertools.product(*starts):
        cells = tuple(slice(start, start + t) for start, t in zip(corner, tile, strict=True))
        total[cells] += weight * fn(x[cells][None])[0]
        weights[cells] += weight
    return total / weights


@pytest.mark.parametrize("blend", ["gaussian", "mean"])
def test_blends_match_a_weighted_average_of_whole_tiles(blend):
    rng = np.random.default_rng(0)
    for _ in range(40):
        tile = rng.integers(1, 7, rng.integers(1, 4))
        x, overlap = rng.normal(size=tile + rng.integers(0, 8, len(tile))), rng.integers(0, tile)
        found = co.map_tiles(centred, x, tile, overlap=overlap, blend=blend, batch_size=3)
        np.testing.assert_allclose(
            found, blended_whole(centred, x, tile, overlap, blend), atol=1e-12
        )


@pytest.mark.parametrize("blend", [None, *BLENDS])
@pytest.mark.parametrize(
    "dtype", ["f2", "f4", ">f8", "c8", "u1", "i4", "i8", "u8", "?", ml_dtypes.bfloat16]
)
def test_identity_returns_the_input_exactly(dtype, blend):
    rng = np.random.default_rng(1)
    for shape in [(2, 3, 23, 17), (3, 5, 30), (1, 1), (8, 8), (2, 1, 2, 9, 3)]:
        x = rng.uniform(0, 200, shape).astype(dtype)
        if x.dtype.kind in "iu":
            x = np.iinfo(x.dtype).max - x
        found = co.map_tiles(identity, x, (8, 8), overlap=(3, 6), blend=blend)
        assert found.dtype == x.dtype.newbyteorder("=")
        np.testing.assert_array_equal(found, x)


@pytest.mark.parametrize("blend", BLENDS)
def test_identity_keeps_infinities_and_nan_where_they_are(blend):
    x = np.array([1, 2, np.inf, -np.inf, np.nan, 3, 1e308, -1e308, 4])
    np.testing.assert_array_equal(co.map_tiles(identity, x, 4, overlap=3, blend=blend), x)


def test_crop_is_exact_for_a_filter_that_reaches_half_the_overlap():
    x = np.random.default_rng(2).normal(size=(45, 70))

    def smooth(tiles):
        return ndimage.maximum_filter(tiles, (1, 5, 5))

    found = co.map_tiles(smooth, x, 16, overlap=4, blend="crop")
    np.testing.assert_array_equal(found, smooth(x[None])[0])


def test_labels_are_never_averaged_unless_asked():
    def first_cell(tiles):
        return np.repeat(tiles[:, :1], 4, axis=1)

    x = np.array([0, 0, 5, 0, 0, 0], np.uint8)
    assert co.map_tiles(first_cell, x, 4, overlap=2).tolist() == [0, 0, 0, 5, 5, 5]
    assert co.map_tiles(first_cell, x, 4, overlap=2, blend="mean").tolist() == [0, 0, 2, 2, 5, 5]
    names = co.map_tiles(lambda tiles: np.where(tiles, "on", "off"), x, 4, overlap=2)
    assert names.tolist() == ["off", "off", "on", "off", "off", "off"]


@pytest.mark.parametrize("pad_mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_only_an_axis_shorter_than_the_tile_is_padded(pad_mode):
    x, seen = np.arange(3 * 11.0).reshape(3, 11), []
    options = {"pad_value": 7} if pad_mode == "constant" else {}
    found = co.map_tiles(lambda t: seen.append(t) or t, x, 8, pad_mode=pad_mode, **options)
    padded = np.pad(x, ((0, 5), (0, 0)), pad_mode, **({"constant_values": 7} if options else {}))
    np.testing.assert_array_equal(seen, [[padded[:, :8], padded[:, 3:]]])
    np.testing.assert_array_equal(found, x)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("size", [(13, 21), (3, 5)])
def test_fn_may_change_or_drop_the_channels(last, size):
    axis = -1 if last else 1
    x = np.moveaxis(np.random.default_rng(3).normal(size=(2, 3, *size)), 1, axis)
    for fn in (lambda t: np.repeat(t, 2, axis).astype("f4"), lambda t: t.argmax(axis)):
        found = co.map_tiles(fn, x, 6, overlap=2, channels_last=last)
        np.testing.assert_array_equal(found, fn(x), strict=True)


def test_fn_may_add_a_channel_axis():
    x = np.arange(70.0).reshape(7, 10)
    found = co.map_tiles(lambda tiles: np.stack([tiles, -tiles], 1), x, 4, overlap=1)
    np.testing.assert_array_equal(found, [x, -x])


def test_batches_are_full_contiguous_copies_that_span_images():
    x, sizes = np.asfortranarray(np.ones((3, 2, 8, 8))), []

    def spoil(tiles):
        assert tiles.flags.c_contiguous
        sizes.append(tiles.shape)
        tiles *= 2
        return tiles

    assert (co.map_tiles(spoil, x, 4, batch_size=5) == 2).all() and (x == 1).all()
    assert sizes == [(5, 2, 4, 4), (5, 2, 4, 4), (2, 2, 4, 4)]


def test_fn_may_return_the_same_buffer_each_time():
    x, buffer = np.random.default_rng(4).normal(size=(9, 9)), np.empty((1, 4, 4))
    found = co.map_tiles(lambda t: np.negative(t, out=buffer), x, 4, overlap=2, batch_size=1)
    np.testing.assert_array_equal(found, -x)


def test_an_empty_batch_has_the_channels_and_dtype_of_fn():
    found = co.map_tiles(lambda t: t[:, :2].astype("u1"), np.zeros((0, 3, 9, 2)), 4)
    assert (found.shape, found.dtype) == ((0, 2, 9, 2), np.uint8)


@pytest.mark.parametrize("convert", [torch.from_numpy, jnp.asarray, da.from_array])
@pytest.mark.parametrize("blend", ["gaussian", "crop"])
def test_other_libraries_get_their_own_kind_back(convert, blend):
    x = np.random.default_rng(5).normal(size=(2, 1, 3, 9)).astype("f4")
    found = co.map_tiles(centred, convert(x), 4, overlap=1, blend=blend)
    assert type(found) is type(convert(x)) and found.dtype == convert(x).dtype
    expected = co.map_tiles(centred, x, 4, overlap=1, blend=blend)
    np.testing.assert_allclose(np.asarray(found), expected, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("convert", "dtype"),
    [
        *itertools.product([np.asarray, torch.from_numpy, da.from_array], ["int64", "uint64"]),
        *itertools.product([jnp.asarray], ["int32", "uint32"]),
    ],
)
def test_the_longest_integers_survive_a_blend(convert, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([[most, most - 1, most // 2, 5], [least + 1, most, least, most - 2]] * 2, dtype)
    found = co.map_tiles(identity, convert(x), 3, overlap=2, blend="mean")
    np.testing.assert_array_equal(np.asarray(found), x, strict=True)


def test_an_average_that_rounds_past_the_largest_integer_does_not_wrap():
    most = 2**63 - 1
    tiles = torch.tensor([[0, most], [most - 1000, 0]])
    found = co.map_tiles(lambda _: tiles, torch.zeros(3), 2, overlap=1, blend="mean")
    assert abs(found[1].item() - (most - 500)) <= 1024


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy, jnp.asarray, da.from_array])
@pytest.mark.parametrize("fn", [lambda t: (t, t), lambda t: {"out": t}, lambda t: None])
def test_fn_must_return_one_array(convert, fn):
    with pytest.raises(TypeError, match=r"fn returned (a tuple|a dict|None); return one array"):
        co.map_tiles(fn, convert(np.ones((4, 4), "f4")), 2, batch_size=2)


def test_fn_may_answer_tensors_with_any_numpy_array_but_a_masked_one():
    x = torch.arange(4.0)
    assert co.map_tiles(lambda t: t.numpy()[:, ::-1], x, 2).tolist() == [1, 0, 3, 2]
    with pytest.raises(TypeError, match="mask would be lost"):
        co.map_tiles(lambda t: np.ma.masked_less(t.numpy(), 1), x, 2)


def test_torch_and_jax_differentiate_through_the_blend():
    x = torch.zeros(5, 6, dtype=torch.float64, requires_grad=True)

    def tiled(x):
        return co.map_tiles(centred, x, 4, overlap=2)

    assert torch.autograd.gradcheck(tiled, x, fast_mode=True)
    (expected,) = torch.autograd.grad(tiled(x)[2, 3], x)
    found = jax.grad(lambda x: tiled(x)[2, 3])(jnp.zeros((5, 6)))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_dask_defers_fn_after_one_trial_tile():
    sizes = []
    lazy = co.map_tiles(lambda t: sizes.append(len(t)) or t + 1, da.ones((8, 8), chunks=3), 4)
    assert sizes == [1]
    assert (lazy.compute(scheduler="sync") == 2).all() and sizes == [1, 4]


@pytest.mark.parametrize("shortcut", [lambda t: t.astype("u1"), lambda t: t[:, :1]])
def test_dask_refuses_a_result_unlike_that_of_the_trial_tile(shortcut):
    lazy = co.map_tiles(lambda t: t / 2 if t.any() else shortcut(t), da.ones((2, 4, 4)), (2, 2))
    with pytest.raises(ValueError, match="same channels and dtype for every batch"):
        lazy.compute(scheduler="sync")


def open_array(storage, path, shape):
    if storage == "zarr":
        return zarr.create_array(path, shape=shape, chunks=(128, 128), dtype="f4", compressors=None)
    return np.lib.format.open_memmap(path, "w+", "f4", shape)


@pytest.mark.parametrize("storage", ["memmap", "zarr"])
@pytest.mark.parametrize("shape", [(1100, 1000), (200, 6000)])
def test_arrays_on_disk_are_never_held_whole(storage, shape, tmp_path):
    x, out = (open_array(storage, tmp_path / name, shape) for name in ("x", "out"))
    x[...] = values = np.random.default_rng(6).random(shape, "f4")
    tracemalloc.start()
    try:
        assert co.map_tiles(np.negative, x, 128, overlap=8, batch_size=1, out=out) is out
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 2
    np.testing.assert_array_equal(out[...], -values)


@pytest.mark.parametrize("storage", ["memmap", "zarr"])
def test_out_is_refused_if_it_is_x_opened_again_or_read_only(storage, tmp_path):
    def reopen(mode):
        path = tmp_path / "x"
        return zarr.open_array(path, mode=mode) if storage == "zarr" else np.load(path, mode)

    x = open_array(storage, tmp_path / "x", (8, 8))
    with pytest.raises(ValueError, match="out overlaps x"):
        co.map_tiles(never, x, 4, out=reopen("r+"))
    with pytest.raises(ValueError, match="out is read-only"):
        co.map_tiles(never, np.ones((8, 8), "f4"), 4, out=reopen("r"))


@pytest.mark.parametrize("storage", ["memmap", "zarr"])
def test_out_is_refused_if_it_is_x_under_another_name(storage, tmp_path):
    x, link = open_array(storage, tmp_path / "x", (8, 8)), tmp_path / "link"
    link.symlink_to(tmp_path / "x")
    out = zarr.open_array(link, mode="r+") if storage == "zarr" else np.load(link, "r+")
    with pytest.raises(ValueError, match="out overlaps x"):
        co.map_tiles(never, x, 4, out=out)


def test_parts_of_a_file_mapped_twice_are_refused_only_if_they_meet(tmp_path):
    x = open_array("memmap", tmp_path / "x", (2, 8, 8))
    x[0], again = 1, np.load(tmp_path / "x", "r+")
    with pytest.raises(ValueError, match="out overlaps x"):
        co.map_tiles(never, x[0, ::-1], 4, out=again[0])
    co.map_tiles(np.negative, x[0, ::-1], 4, out=again[1])
    assert (x[0] == 1).all() and (x[1] == -1).all()


@pytest.mark.parametrize("out", [np.zeros((8, 9)), np.zeros((8, 8), "f4")])
def test_a_wrong_out_is_left_untouched(out):
    with pytest.raises(ValueError, match=r"pass an array of shape \(8, 8\) and dtype float64"):
        co.map_tiles(identity, np.ones((8, 8)), 4, out=out)
    assert not out.any()


IMAGE = np.ones((8, 8))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"fn": IMAGE}, TypeError, "pass the function first"),
        ({"tile": 0}, ValueError, "tile=0"),
        ({"x": np.ones((8, 8, 8))}, ValueError, "tile=4 is ambiguous"),
        ({"x": np.ones((40, 40, 3)), "tile": (4, 4)}, ValueError, "colour photograph"),
        ({"x": np.ones((0, 8))}, ValueError, "at least one cell"),
        ({"x": np.ma.masked_all((8, 8))}, TypeError, "filled"),
        ({"overlap": 4}, ValueError, "overlap=4"),
        ({"overlap": -1}, ValueError, "overlap=-1"),
        ({"overlap": 0.25}, TypeError, "overlap=0.25"),
        ({"blend": "max"}, ValueError, "blend='max'"),
        ({"batch_size": 0}, ValueError, "batch_size=0"),
        ({"pad_mode": "mirror"}, ValueError, "pad_mode='mirror'"),
        ({"pad_value": 1}, ValueError, "pad_value=1 has no effect"),
        ({"progress": "yes"}, TypeError, "progress='yes'"),
        ({"out": IMAGE[::-1]}, ValueError, "out overlaps x"),
        ({"out": IMAGE.tolist()}, TypeError, "out is a list"),
        ({"x": torch.ones(8, 8), "out": IMAGE}, TypeError, "out= cannot be used"),
        ({"fn": lambda t: t[:, 1:]}, ValueError, r"fn returned shape \(4, 3, 4\)"),
        ({"fn": lambda t: 1.0}, ValueError, r"fn returned shape \(\)"),
        ({"fn": lambda t: t.astype("U3"), "blend": "mean"}, TypeError, "pass blend='crop'"),
        ({"fn": lambda t: t if len(t) > 1 else t > 0, "batch_size": 3}, ValueError, "every batch"),
    ],
)
def test_mistakes_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        co.map_tiles(**{"fn": never, "x": IMAGE, "tile": 4, **changes})


@pytest.mark.parametrize(
    ("wanted", "terminal", "seconds_per_batch", "shown"),
    [
        (None, True, 1, True),
        (None, True, 0.01, False),
        (None, False, 1, False),
        (True, False, 0, True),
        (False, True, 1, False),
    ],
)
def test_progress_shows_on_long_runs_in_a_terminal(
    wanted, terminal, seconds_per_batch, shown, monkeypatch
):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "monotonic", itertools.count(0, seconds_per_batch).__next__)
    co.map_tiles(identity, IMAGE, 4, batch_size=1, progress=wanted)
    if shown:
        assert "100%" in stream.getvalue() and stream.getvalue().endswith("0:00:00 left \n")
    else:
        assert stream.getvalue() == ""


def test_identity_keeps_a_complex_infinity_in_an_overlap():
    x = np.array([1, complex(np.inf, 1), 2, 3])
    assert np.array_equal(co.map_tiles(identity, x, 3, overlap=2), x)
