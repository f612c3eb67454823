import pytest

from .fuzz import check_seed


@pytest.mark.parametrize("first", range(0, 6000, 1000))
def test_wild_calls_give_the_right_value_or_a_clear_error(first):
    values = sum(map(check_seed, range(first, first + 1000)))
    assert 500 < values < 900
