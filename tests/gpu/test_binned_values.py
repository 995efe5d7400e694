"""The values of lossy features, where X or its bins are in GPU memory."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fasttree import BinnedTable, bin_table, candidate_splits
from fasttree.binning.build import bin_in_process
from fasttree.device import is_on_device, to_host

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(size=5000), np.arange(5000) % 3, np.arange(5000.0)])
X[::9, 2] = np.nan


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_a_fit_reads_the_values_where_it_runs(device, backend):
    rows = device.upload(X)
    vector = bin_in_process(rows, "auto", n_threads=1, backend=backend).lossy_values[0]
    assert_array_equal(to_host(vector), X[:, 0])
    assert is_on_device(vector) == (backend == "cuda")
    assert vector.strides == (rows.strides[0] if backend == "cuda" else 8,)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_table_on_the_device_gives_back_its_rows(device, on_device, tmp_path):
    rows = device.upload(X) if on_device else X.copy()
    table = bin_table(rows, backend="cuda")
    rows[:] = 0
    first, _, last = table.lossy_values
    assert (first.dtype, last.dtype, is_on_device(last)) == (np.float64, np.float32, on_device)
    assert_array_equal(to_host(table.rows_for_device(10, 99)), X[10:99])
    assert_array_equal(to_host(table[[7, 0, -1]].rows_for_device(0, 3)), X[[7, 0, -1]])
    table.save(tmp_path / "rows.bins")
    for copy in (
        table,
        pickle.loads(pickle.dumps(table)),
        BinnedTable.open(tmp_path / "rows.bins"),
    ):
        assert_array_equal(copy.rows(0, len(X)), X)


def test_candidate_splits_look_inside_the_bins_of_a_table_on_the_device(device):
    y = X[:, 0] > 0.123
    found, expected = (candidate_splits(rows, y, "gini").winner for rows in (device.upload(X), X))
    assert found["threshold"] == expected["threshold"] == pytest.approx(0.123, abs=0.002)
