"""Few numbers among many are drawn by another method, which must not change the draws."""

import numpy as np
import pytest

from fasttree.sampler import choose_distinct


@pytest.mark.parametrize("count", [1, 1999, 2001])
def test_the_numbers_are_the_first_distinct_draws(count):
    size = 2_000_000
    draws = np.random.RandomState(count).randint(size, size=2 * count, dtype=np.int64)
    expected = sorted(list(dict.fromkeys(draws.tolist()))[:count])
    assert choose_distinct(np.random.RandomState(count), size, count).tolist() == expected
