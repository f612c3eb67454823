"""iter_im2col covers im2col exactly, in blocks that keep to the limit."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
import torch
import zarr

import conv_ops as co

LAYOUTS = ["".join(order) for order in itertools.permutations("ncko")]
PAD_MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


def check_blocks(x, kernel, max_bytes, **options):
    whole = co.im2col(x, kernel, **options)
    visits = np.zeros(whole.shape, int)
    for index, block in co.iter_im2col(x, kernel, max_bytes=max_bytes, **options):
        assert block.nbytes <= max_bytes and block.flags.c_contiguous
        np.testing.assert_array_equal(block, whole[index], strict=True)
        visits[index] += 1
    assert (visits == 1).all()


@pytest.mark.parametrize("pad_mode", PAD_MODES)
def test_blocks_cover_im2col_once_on_random_geometry(pad_mode):
    rng = np.random.default_rng(PAD_MODES.index(pad_mode))
    for layout in LAYOUTS * 2:
        rank, last = rng.integers(1, 3), bool(rng.integers(2))
        kernel, size = rng.integers(1, 4, rank), rng.integers(9, 13, rank)
        outer = rng.integers(1, 3, rng.integers(last, 4))
        shape = (*outer[1:], *size, outer[0]) if last else (*outer, *size)
        check_blocks(
            rng.integers(1, 999, shape, np.int16),
            kernel,
            2 * math.prod(kernel) * rng.choice([1, 3, 20, 500]),
            layout=layout,
            pad_mode=pad_mode,
            pad_value=-1 if pad_mode == "constant" else 0,
            stride=rng.integers(1, 5, rank),
            dilation=rng.integers(1, 3, rank),
            padding=rng.integers(-2, 7, (rank, 2)),
            rounding=str(rng.choice(["floor", "ceil", "cover_all"])),
            channels_last=last,
        )


@pytest.mark.parametrize("pad_mode", PAD_MODES)
@pytest.mark.parametrize("padding", ["same", 0, 45, ((-3, 50),)])
def test_widely_dilated_taps(pad_mode, padding):
    options = {"dilation": 17, "stride": 2, "padding": padding, "pad_mode": pad_mode}
    check_blocks(np.arange(1.0, 41), 3, 3 * 3 * 8, **options)


def test_blocks_hold_every_channel_when_one_window_fits():
    blocks = co.iter_im2col(np.ones((2, 5, 9, 9), "f4"), 2, stride=4, max_bytes=5 * 4 * 4)
    assert {block.shape for _, block in blocks} == {(1, 5, 2, 2, 1, 1)}


def test_blocks_are_no_more_than_twice_as_many_as_needed():
    blocks = list(co.iter_im2col(np.ones((102, 102), "u1"), 3, max_bytes=9 * 1000))
    assert 10 <= len(blocks) <= 20


@pytest.mark.parametrize("options", [{}, {"dilation": 3000}, {"pad_mode": "wrap", "padding": 1}])
def test_memory_is_bounded_within_one_huge_image(options):
    x, limit = np.broadcast_to(np.float32(1), (3, 30_000, 10_000)), 1 << 20
    tracemalloc.start()
    try:
        for _, block in itertools.islice(co.iter_im2col(x, (3, 3), max_bytes=limit, **options), 3):
            assert limit / 3 < block.nbytes <= limit
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * limit


def test_zarr_is_read_a_band_at_a_time():
    x = zarr.create_array({}, shape=(10**6, 10**6), chunks=(64, 64), dtype="u1", fill_value=7)
    _, block = next(co.iter_im2col(x, 2, max_bytes=400))
    assert 200 < block.nbytes <= 400 and (block == 7).all()


def test_masks_and_tensors_keep_their_kind():
    masked, tensor = np.ma.masked_equal([1, 0, 3, 4], 0), torch.arange(4.0, requires_grad=True)
    blocks = [block.tolist() for _, block in co.iter_im2col(masked, 2, max_bytes=16)]
    assert blocks == [[[1], [None]], [[None], [3]], [[3], [4]]]
    sum(block.sum() for _, block in co.iter_im2col(tensor, 2, max_bytes=8)).backward()
    assert tensor.grad.tolist() == [1, 2, 2, 1]


def test_an_empty_batch_has_no_blocks():
    assert list(co.iter_im2col(np.ones((0, 3, 5, 5)), 2, max_bytes=1000)) == []


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_bytes": 71}, ValueError, "max_bytes=71 .* pass 72 or more"),
        ({"max_bytes": 1e6}, TypeError, "max_bytes=1000000.0"),
        ({"max_bytes": 999, "stride": 0}, ValueError, "stride=0"),
        ({"max_bytes": 999, "backend": "abacus"}, co.BackendError, "abacus"),
    ],
)
def test_mistakes_are_refused_before_the_first_block(options, error, message):
    with pytest.raises(error, match=message):
        co.iter_im2col(np.ones((5, 5)), 3, **options)
