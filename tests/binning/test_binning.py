import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fasttree import bin_table
from fasttree.binning.edges import sample_rows

BACKENDS = ["cpu", "reference"]


def checked_bins(X, max_bins="auto", **options):
    """Bin a table, and hold every feature to the contract of `Edges`."""
    table = bin_table(X, max_bins, **options)
    codes, edges = table.bins
    for feature, column in enumerate(X.T.astype(float)):
        entries = slice(*edges.starts[feature : feature + 2])
        uppers, centres, missing = edges.uppers[entries], edges.centres[entries], np.isnan(column)
        values = np.unique(column[~missing])
        assert_array_equal(codes[:, feature], np.searchsorted(uppers, column))
        assert_array_equal(np.searchsorted(uppers, centres), np.arange(len(uppers)))
        assert edges.missing[feature] == missing.any()
        assert edges.lossless[feature] == (len(values) <= table.max_bins)
        if not edges.lossless[feature]:
            assert (len(uppers), uppers[-1]) == (table.max_bins, np.inf)
            assert np.isin(centres, values).all()
        elif len(values):
            assert_array_equal(uppers, values)
            assert_array_equal(centres, values)
    assert codes.dtype == (np.uint8 if codes.max() < 256 else np.uint16)
    assert codes.flags.c_contiguous
    return table.bins


def unsampled_rows(n_rows, max_bins=255):
    return np.setdiff1d(np.arange(n_rows), sample_rows(n_rows, max_bins))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    arrays(float, st.tuples(st.integers(1, 40), st.integers(1, 3)), fill=st.nothing()),
    st.integers(2, 20),
)
def test_any_floats(X, max_bins):
    checked_bins(X, max_bins)


@pytest.mark.parametrize("max_bins", [2, 16, 255, 256, 5000, 65_535])
def test_result_depends_on_the_values_alone(max_bins):
    rng = np.random.default_rng(max_bins)
    n = 70_000
    columns = [rng.normal(size=n), rng.standard_cauchy(n), rng.zipf(2.5, n), rng.poisson(3, n)]
    X = np.column_stack([*columns, rng.normal(size=n).round(1), rng.zipf(1.9, n)]).astype("f4")
    X[rng.random(n) < 0.1, 0] = np.nan
    codes, edges = checked_bins(X, max_bins, n_jobs=1)
    for other in (
        bin_table(X, max_bins, n_jobs=5),
        bin_table(np.asfortranarray(X, float), max_bins, n_jobs=2),
        bin_table(X, max_bins, backend="reference"),
    ):
        for got, expected in zip(
            (other.bins.codes, *other.bins.edges), (codes, *edges), strict=True
        ):
            assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("backend", BACKENDS)
def test_values_that_the_sample_misses(backend):
    X, hidden = np.zeros((20_000, 8)), unsampled_rows(20_000)
    X[hidden[0], 0] = 1
    X[:, 1] = np.arange(len(X)) % 50
    X[hidden[:4], 1] = -np.inf, 7.5, np.inf, np.nan
    X[hidden[:254], 3] = np.arange(1, 255)  # Just fits.
    X[hidden[:255], 4] = np.arange(1, 256)  # Just does not.
    X[hidden, 5] = hidden
    X[:, 6:] = np.nan
    X[hidden[:2], 6] = 0, 5
    _, edges = checked_bins(X, backend=backend)
    assert np.flatnonzero(~edges.lossless).tolist() == [4, 5]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("n_values", "rare"), [(256, np.nan), (256, 0.5), (999, np.nan), (256, 0)])
@pytest.mark.parametrize("max_bins", [256, 257])
def test_codes_widen_only_when_they_must(backend, n_values, rare, max_bins):
    X = np.arange(40_000.0).reshape(-1, 2) // 2 % [7, n_values]
    X[unsampled_rows(len(X))[0], 1] = rare
    checked_bins(X, max_bins, backend=backend)


def test_auto_loses_nothing_on_small_tables():
    X = np.random.default_rng(0).random((4097, 2))
    assert bin_table(X[:-1]).lossless
    assert np.diff(bin_table(X).bins.edges.starts).tolist() == [255, 255]


@pytest.mark.parametrize("period", [2, 8, 1000, 4096, 2**17])
def test_sorted_and_periodic_rows_get_even_bins(period):
    rows = np.arange(2**17)
    x = rows % period + (np.random.default_rng(0).random(len(rows)))
    counts = np.bincount(bin_table(x[:, None], 32).bins.codes[:, 0])
    assert counts.max() < 1.2 * counts.mean()


def fit_on_codes(model, x, y):
    codes = bin_table(x[:, None]).bins.codes
    return model.fit(codes, y).score(codes, y)


@pytest.mark.parametrize("seed", range(4))
def test_a_heavy_tail_keeps_its_bins(seed):
    x = np.r_[np.linspace(0, 1, 9990), 1000 * np.arange(1, 11)] * (-1) ** seed
    np.random.default_rng(seed).shuffle(x)
    assert fit_on_codes(DecisionTreeRegressor(max_depth=8), x, x) > 0.9999


@pytest.mark.parametrize("sigma", [1.5, 2])
def test_a_log_normal_feature_is_nearly_as_good_as_its_raw_values(sigma):
    random, ratios = np.random.default_rng(0), []
    for _ in range(4):
        x = random.lognormal(0, sigma, (2, 60_000, 1)).astype(np.float32)
        y = x[..., 0] + random.normal(size=x.shape[:2])
        edges = bin_table(x[0]).bins.edges
        exact, binned = (
            (DecisionTreeRegressor(max_depth=8).fit(X[0], y[0]).predict(X[1]) - y[1]) ** 2
            for X in (x, edges.centres[edges.uppers.searchsorted(x)])
        )
        ratios.append(binned.mean() / exact.mean())
    assert np.mean(ratios) < 1.03


def test_outliers_that_the_sample_misses_get_bins():
    x = np.linspace(0, 1, 50_000)
    x[unsampled_rows(len(x))[:5]] = -2000, -1000, 1000, 2000, 3000
    assert fit_on_codes(DecisionTreeRegressor(max_depth=8), x, x) > 0.9999


def test_a_dominant_value_takes_one_bin():
    x = np.r_[np.zeros(99_000), np.arange(1, 1001)]
    assert fit_on_codes(DecisionTreeClassifier(max_depth=1), x, x > 420) >= 1 - 4 / len(x)


@pytest.mark.parametrize("special", [0.0, np.inf, -np.inf, 1e308, -9999.0])
def test_a_common_special_value_stays_alone_and_spares_the_rest(special):
    x = np.random.default_rng(0).normal(size=20_000)
    x[::3] = special
    codes = checked_bins(x[:, None]).codes[:, 0]
    assert np.allclose(x[codes == codes[0]], special, atol=0.005)
    assert np.bincount(codes[x != special]).max() < 3 * len(x) / 255


def test_many_common_values_among_rare_ones_leave_no_bin_overfull():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 4000)
    x[500:] = x[500:].round()
    assert np.bincount(checked_bins(x[:, None], 120).codes[:, 0]).max() < 3 * len(x) / 100


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_is_cut_on_all_of_its_values(backend, sign):
    x = np.random.default_rng(0).lognormal(size=50_000)
    beyond = unsampled_rows(len(x))[:3]
    x[beyond] = x.max() * np.array([1.2, 1.5, 1.9])
    codes = checked_bins(sign * x[:, None], backend=backend).codes[:, 0]
    assert np.bincount(codes)[codes[beyond]].tolist() == [1, 1, 1]
