import numpy as np
import probes
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal

from fasttree import RandomForestRegressor


def check(model, X):
    exported = treelite.Model.deserialize_bytes(model.to_treelite().serialize_bytes())
    predicted = treelite.gtil.predict(exported, model.to_numbers(X), nthread=1)
    counts = np.broadcast_to(getattr(model, "n_classes_", 1), model.n_outputs_)
    assert predicted.shape == (len(X), len(counts), max(counts))
    predicted = np.hstack([predicted[:, output, :count] for output, count in enumerate(counts)])
    assert_allclose(predicted, probes.values(model, X), rtol=1e-15, atol=1e-14)
    return exported


def test_rows_around_every_threshold(shaped):
    check(shaped[0], probes.near_thresholds(*shaped))


def test_columns_of_every_kind(on_table):
    attributes = check(*on_table).attributes
    assert attributes["feature_names"] == list(on_table[1])
    assert attributes["levels"]["size"] == ["S", "M", "L", "XL"]


def test_thousands_of_levels(on_many_levels):
    check(*on_many_levels)


def test_tiny_huge_and_infinite_thresholds():
    check(*probes.extremes())


def test_a_deep_chain():
    check(*probes.chain())


def test_nodes_keep_their_sizes():
    model, X = probes.shaped(0)
    exported = model.to_treelite()
    leaves = treelite.gtil.predict_leaf(exported, X).astype(int).ravel()
    counts = exported.get_tree_accessor(0).get_field("data_count")
    assert counts[0] == len(X)
    assert_array_equal(counts[leaves], model.tree_.n_node_samples[model.apply(X)])


def test_targets_whose_sum_overflows_are_refused():
    with pytest.raises(ValueError, match="overflow"):
        RandomForestRegressor(3).fit([[0], [1]], [1e308, 1.5e308]).to_treelite()
