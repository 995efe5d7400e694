from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.stats import chisquare

from fasttree.bootstrap import Bootstrap
from fasttree_kernels import formulas
from fasttree_kernels.reference.bootstrap import count_draws

RANDOM = np.random.default_rng(0)


def test_the_logarithm_is_numpys_to_a_few_ulps():
    x = np.r_[1:2000, RANDOM.integers(1, 2**50, 2000)].astype(float)
    np.testing.assert_allclose(formulas.log2(x), np.log2(x), rtol=1e-15)
    assert formulas.entropy_term(0.0) == 0


@pytest.mark.parametrize(
    "score",
    [formulas.variance_score, formulas.gini_score, partial(formulas.entropy_score, n_outputs=2.0)],
)
def test_swapping_the_sides_changes_no_bit(score):
    a, b, c, d = RANDOM.integers(1, 2**49, (4, 1000)).astype(float)
    np.testing.assert_array_equal(score(a, b, c, d), score(c, d, a, b))


@np.errstate(over="ignore")
def test_first_features_and_tie_winners_are_even():
    keys = formulas.root_key(np.arange(20_000))
    winners = np.argmax([formulas.tie_rank(keys, feature) for feature in range(7)], axis=0)
    for picks in (formulas.swap_partner(keys, 0, 7), winners):
        assert stats.chisquare(np.bincount(picks, minlength=7)).pvalue > 0.001


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_bootstrap_draws_rows_in_proportion_to_their_weight(is_weighted):
    weights = np.ones(10_000)
    if is_weighted:
        weights = np.r_[np.arange(5000) % 4, np.zeros(4000), np.full(1000, 9.0)]
    bootstrap = Bootstrap.over(10_000, 500_000, weights)
    draws = bootstrap.row_draws(5)
    possible = weights > 0
    expected = count_draws(5, bootstrap.block_draws(5), bootstrap.running, 10_000)
    np.testing.assert_array_equal(draws, expected)
    assert draws[possible].sum() == draws.sum() == 500_000
    assert (
        stats.chisquare(draws[possible], weights[possible] / weights.sum() * 500_000).pvalue > 0.001
    )


@pytest.mark.parametrize("n_features", [257, 1000, 1024, 70_001])
def test_the_cipher_is_a_permutation_with_an_inverse(n_features):
    positions = range(n_features) if n_features < 2000 else range(0, n_features, 97)
    with np.errstate(all="ignore"):
        key = formulas.root_key(3)
        features = [formulas.shuffled_feature(key, position, n_features) for position in positions]
        found = [formulas.shuffled_position(key, feature, n_features) for feature in features]
    assert found == list(positions)
    assert min(features) >= 0
    assert max(features) < n_features


def test_the_cipher_draws_features_and_their_pairs_evenly():
    with np.errstate(all="ignore"):
        keys = [formulas.root_key(seed) for seed in range(2000)]
        pairs = np.array([[formulas.shuffled_feature(key, p, 300) for p in (0, 1)] for key in keys])
    for numbers in (*pairs.T, (pairs[:, 0] - pairs[:, 1]) % 300):
        assert chisquare(np.bincount(numbers // 10, minlength=30)).pvalue > 0.001
