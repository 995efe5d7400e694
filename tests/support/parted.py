"""A table with every kind of column, and a check that two binnings are the same."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from fasttree.binning.edges import sample_rows


def awkward_frame(n_rows=12_000, seed=0):
    """Sorted, so that parts lack levels or hold only nulls. The sample misjudges some columns."""
    rng = np.random.default_rng(seed)
    hidden = np.setdiff1d(np.arange(n_rows), sample_rows(n_rows, 255))
    rare = np.zeros(n_rows, np.float32)
    rare[hidden[[0, -1]]] = 1, np.nan
    late = np.arange(n_rows) >= n_rows // 2
    return pd.DataFrame(
        {
            "sorted": np.sort(rng.normal(size=n_rows)),
            "long": rng.lognormal(size=n_rows).astype(np.float32),
            "wild": rng.standard_cauchy(n_rows) ** 3,
            "rare": rare,
            "count": rng.poisson(3, n_rows),
            "town": np.where(late, np.sort(rng.choice(list("abcde"), n_rows)), None),
            "id": [f"u{i}" for i in rng.integers(0, n_rows, n_rows)],
            "size": pd.Categorical(np.sort(rng.choice(list("SML"), n_rows)), list("SML"), True),
            "day": pd.to_datetime(np.where(late, 1, 86_400) * np.arange(n_rows), unit="s"),
            "instant": pd.to_datetime(rng.integers(0, 10**17, n_rows) + 10**18),
        }
    )


def assert_same_bins(found, expected):
    assert found.schema == expected.schema
    for feature, levels in expected.schema.unordered().items():
        assert found.schema[feature].n_rare == levels.n_rare
        if levels.n_rare:
            assert found.schema[feature].counts == levels.counts
    assert found.max_bins == expected.max_bins
    for ours, theirs in zip(found.bins.edges, expected.bins.edges, strict=True):
        assert ours.tobytes() == theirs.tobytes()
    assert_array_equal(np.asarray(found.bins.codes), expected.bins.codes, strict=True)
    for ours, theirs in zip(found.lossy_values or (), expected.lossy_values or (), strict=True):
        assert_array_equal(np.asarray(ours), np.asarray(theirs))
