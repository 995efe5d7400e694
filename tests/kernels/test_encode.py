"""The compiled encoder against np.searchsorted, on edges that were placed for other values."""

import numpy as np
import pytest

from fasttree import bin_table
from fasttree.binning.edges import choose_edges, sample_rows
from fasttree.binning.encoders import encode_on_cpu, encode_on_reference
from fasttree.data.in_memory import table_from_memory

LARGEST = np.finfo(float).max
EXTREMES = [-np.inf, -LARGEST, -1e-300, -0.0, 0.0, 5e-324, 1e-323, 1e300, LARGEST, np.inf, np.nan]


def hard_columns(rng, n):
    normal = rng.normal(size=n)
    return np.column_stack(
        [
            normal,
            np.exp(8 * normal),
            1.76e9 + rng.integers(0, 1000, n),
            normal * 1e-6 + 1e3 * rng.integers(0, 5, n),
            normal * 1e-320,
            rng.uniform(-1, 1, n) * LARGEST,
            np.where(rng.random(n) < 0.2, rng.choice(EXTREMES, n), normal),
            np.where(rng.random(n) < 0.5, np.nan, normal),
            rng.choice(EXTREMES, n),
            rng.choice([-np.inf, np.inf], n),
            *(rng.integers(0, k, n) for k in (1, 2, 3, 4, 5, 40)),
            np.full(n, np.inf),
            np.full(n, -np.inf),
            np.full(n, np.nan),
        ]
    )


def encode(encoder, X, known, max_bins):
    placement = choose_edges(table_from_memory(known), np.arange(X.shape[1]), max_bins, 1)
    placement.edges.missing[:] = False
    codes = np.zeros(X.shape, np.uint8 if max_bins < 256 else np.uint16)
    missed = encoder(table_from_memory(X), placement, codes, 3)
    for feature, value, _ in missed[placement.edges.lossless[missed[:, 0].astype(int)]]:
        codes[X[:, int(feature)] == value, int(feature)] = 0
    return codes, placement.edges.missing, missed[np.lexsort(missed.T)]


def assert_encoders_agree(X, known, max_bins):
    ours, theirs = (encode(e, X, known, max_bins) for e in (encode_on_cpu, encode_on_reference))
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("max_bins", [2, 5, 255, 256, 3000])
@pytest.mark.parametrize("n_rows", [1, 7, 8, 257, 2000])
def test_hard_columns(n_rows, max_bins):
    rng = np.random.default_rng(n_rows + max_bins)
    X = hard_columns(rng, n_rows)
    assert_encoders_agree(X, X, max_bins)
    assert_encoders_agree(X, hard_columns(rng, 600), max_bins)
    assert_encoders_agree(X, rng.permuted(hard_columns(rng, 600), axis=1), max_bins)
    assert_encoders_agree(X, hard_columns(rng, 600)[:, ::-1], max_bins)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_bins", [3, 255, 1000])
def test_values_on_and_beside_every_edge(dtype, max_bins):
    for column in hard_columns(np.random.default_rng(0), 3000).T:
        known = column[:, None]
        with np.errstate(over="ignore"):
            on = choose_edges(
                table_from_memory(known), np.arange(1), max_bins, 1
            ).edges.uppers.astype(dtype)
            X = np.r_[on, np.nextafter(on, dtype(np.inf)), np.nextafter(on, dtype(-np.inf))]
        assert_encoders_agree(X[:, None], known, max_bins)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4"])
def test_every_type_over_its_range(dtype):
    bits = np.random.default_rng(0).integers(-(2**52), 2**52, (700, 3))
    X = bits > 0 if dtype == "?" else bits.astype(dtype)
    X = X >> 12 << 12 if dtype == "u8" else X
    assert_encoders_agree(X, X, 100)


@pytest.mark.parametrize("stray", EXTREMES)
@pytest.mark.parametrize("n_values", [0, 1, 2, 3, 4, 5, 300])
def test_one_stray_in_a_block_that_is_otherwise_foreseen(n_values, stray):
    known = (np.arange(512.0) % n_values if n_values else np.full(512, np.nan))[:, None]
    X = np.nan_to_num(known)
    X[100] = stray
    assert_encoders_agree(X, known, 255)


def test_an_infinity_outside_the_sample_gets_its_own_bin():
    X = (np.arange(20_000) % 2.0)[:, None]
    row = np.setdiff1d(np.arange(len(X)), sample_rows(len(X), 255))[0]
    X[row] = np.inf
    codes, edges = bin_table(X).bins
    assert (edges.uppers.tolist(), codes[row, 0]) == ([0, 1, np.inf], 2)


def test_tiles_cover_a_wide_and_long_table():
    X = np.random.default_rng(0).normal(size=(3001, 150))
    assert_encoders_agree(X, X[:500], 255)
    assert_encoders_agree(X[::-1, ::-2], X[:500, :75], 255)
