import numpy as np
import pytest

import conv_ops as co

from .fuzz import check_seed


@pytest.mark.parametrize("first", range(0, 6000, 1000))
def test_wild_calls_give_the_right_value_or_a_clear_error(first):
    values = sum(map(check_seed, range(first, first + 1000)))
    assert 500 < values < 900


def test_a_nan_that_no_window_reads_has_no_gradient(backend):
    x = np.array([0, 2, np.nan], np.float32)
    assert co.lp_pool_backward(np.ones(1, np.float32), x, 2, backend=backend).tolist() == [0, 1, 0]


def test_an_axis_that_is_cropped_away_has_no_gradient(backend):
    window = {"stride": 2, "padding": ((0, -1), (0, 0)), "rounding": "cover_all"}
    assert not co.avg_pool_backward(
        np.ones((1, 2)), (1, 4), (1, 2), **window, backend=backend
    ).any()
