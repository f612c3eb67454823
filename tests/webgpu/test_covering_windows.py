"""`Axis.covering_windows`, on which the gradients and col2im rest, inverts `Axis.data_taps`."""

from itertools import product

from conv_ops import Axis


def assert_inverts_data_taps(axis):
    readers = [[] for _ in range(axis.size)]
    for window, (first, count) in enumerate(zip(*axis.data_taps(), strict=True)):
        for tap in range(count):
            readers[first + tap * axis.dilation].append(window)
    first, count, step = axis.covering_windows()
    found = [list(range(f, f + c * step, step)) for f, c in zip(first, count, strict=True)]
    assert found == readers, axis


def test_sliding_windows():
    steps, sides = (1, 2, 3, 4, 6), (-2, 0, 5)
    for fields in product((0, 13), (1, 6), (1, 4), steps, steps, sides, sides):
        assert_inverts_data_taps(Axis(*fields))


def test_adaptive_windows():
    for size, windows in product(range(1, 12), repeat=2):
        assert_inverts_data_taps(Axis(size, windows, adaptive=True))
