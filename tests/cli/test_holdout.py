"""Which rows `fasttree fit` holds out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fasttree.cli.holdout import class_strata, hold_out, hold_out_groups, hold_out_latest


def test_without_strata_a_seed_keeps_its_rows():
    rows = np.random.default_rng(5).permutation(1000)[:200]
    assert_array_equal(np.flatnonzero(hold_out(1000, 0.2, 5)), np.sort(rows))


@pytest.mark.parametrize("seed", range(20))
def test_each_class_gives_its_share(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 200, random.integers(2, 300))
    strata = random.permutation(np.arange(len(sizes)).repeat(sizes))
    share = random.uniform(0.05, 0.5)
    is_held_out = hold_out(len(strata), share, seed, strata)
    assert is_held_out.sum() == round(share * len(strata))
    counts = np.bincount(strata, is_held_out)
    assert (abs(counts - is_held_out.mean() * sizes) < 1).all() and (counts < sizes).all()
    assert (is_held_out != hold_out(len(strata), share, seed + 1, strata)).any()


def test_the_only_row_of_a_class_is_fitted():
    assert not hold_out(10, 0.45, 0, np.array([0, 1, 1, 1, 1, 3, 3, 3, 3, 3]))[0]


def test_the_labels_of_rows_of_weight_zero_change_nothing():
    weights = np.arange(100) % 3
    labels = np.arange(100) % 2
    masks = [
        hold_out(100, 0.2, 0, class_strata(numbers, weights))
        for numbers in (labels, np.where(weights > 0, labels, 1))
    ]
    assert_array_equal(*masks)


@pytest.mark.parametrize("seed", range(5))
def test_groups_that_hold_a_rare_class_give_their_share(seed):
    groups = np.arange(1000) % 100
    is_rare = np.arange(1000) < 10
    is_held_out = hold_out_groups(groups, 0.2, seed, 1 - is_rare)
    assert is_held_out.sum() == 200 and is_held_out[is_rare].sum() == 2
    assert not set(groups[is_held_out]) & set(groups[~is_held_out])


@pytest.mark.parametrize(
    ("times", "groups", "rows"),
    [
        ([9, 1, 2, 8, 3, 4, 5, 6, 7, 0], None, [0, 3]),
        ([1, 1, 1, 1, 2, 2, 2, 3, 3, 3], None, [7, 8, 9]),
        ([1, 1, 1, 1, 2, 2, 2, 2, 2, 3], None, [9]),
        ([1, 2, 2, 2, 2, 2, 2, 2, 2, 2], None, range(1, 10)),
        ([0, 9, 1, 2, 3, 4, 5, 8, 6, 7], [0, 0, 1, 1, 2, 2, 3, 3, 4, 4], [8, 9]),
    ],
)
def test_the_latest_rows_are_held_out_with_their_ties(times, groups, rows):
    groups = groups and np.array(groups)
    assert_array_equal(np.flatnonzero(hold_out_latest(np.array(times), 0.2, groups)), rows)


def test_one_time_for_all_rows_is_refused():
    with pytest.raises(ValueError, match="Every row has the same --time"):
        hold_out_latest(np.ones(9), 0.2, None)
