"""A model whose splits list their levels is shown, pruned and saved like any other."""

import json
import pickle

import numpy as np
import probes
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fasttree
from fasttree.model.packing import has_level_set
from fasttree.model.pruning import prune_by_cost
from fasttree_kernels.records import CATEGORICAL, LISTED
from fasttree_kernels.reference.predict import find_leaves


@pytest.fixture(scope="module")
def forest():
    return probes.on_many_levels(65_535)[0]


@pytest.fixture(scope="module")
def rows():
    return probes.on_many_levels(65_535)[1]


def test_every_way_of_predicting_agrees(forest, rows):
    expected = pickle.loads(pickle.dumps(forest)).set_params(backend="reference").predict(rows)
    assert_array_equal(forest.predict(rows), expected)
    assert_array_equal(forest.predict(rows[::80]), expected[::80])
    assert_array_equal(forest.predict(rows[:1]), expected[:1])


def test_rules_name_the_levels_that_reach_a_leaf(forest, rows):
    tree = forest[0]
    known = set(tree.feature_levels_[1].names)
    for row in np.flatnonzero(rows["shop"].isin(known))[:20]:
        (shops,) = (c for c in tree.explain(rows[row : row + 1]).rule if c.name == "shop")
        others = rows.iloc[[row] * len(known)].assign(shop=sorted(known))
        reach_it = tree.apply(others) == tree.apply(rows[row : row + 1])
        assert set(shops.levels) == set(others["shop"][reach_it])


def test_pruning_keeps_the_sets_of_the_splits_that_stay(forest, rows):
    model = forest[0]._model
    trees = model.trees
    pruned = prune_by_cost(trees, model.output_spec, model.tree_params[0].criterion, 2e-3, 1)
    assert (pruned.nodes["feature"][has_level_set(pruned.nodes)] & LISTED).any()
    assert len(pruned.level_sets) < len(trees.level_sets)
    numbers = forest.to_numbers(rows)
    old, new = (find_leaves(each, 0, numbers) for each in (trees, pruned))
    assert len(set(zip(old, new, strict=True))) == len(set(old)) > len(set(new))


def version_of(model, path):
    model.save(path)
    with np.load(path) as archive:
        return json.loads(archive["metadata.json"])["version"]


def test_only_a_model_that_needs_version_2_is_saved_in_it(forest, rows, tmp_path):
    path = tmp_path / "model"
    assert version_of(forest, path) == 2
    assert_array_equal(fasttree.load(path).predict(rows), forest.predict(rows))
    narrow = clone(forest).set_params(max_bins=500).fit(rows, np.arange(len(rows)))
    assert len(narrow._model.trees.level_sets) and version_of(narrow, path) == 1


@pytest.mark.parametrize(
    ("place", "entry", "words"),
    [
        (0, 0xFFFE, "the place of a set of levels"),
        (1, 1999, "out of order"),
        (2, 2000, "unknown level"),
    ],
)
def test_a_damaged_list_is_refused(forest, place, entry, words):
    model = pickle.loads(pickle.dumps(forest))
    trees = model._model.trees
    nodes = trees.nodes[: trees.node_starts[1]]
    firsts = 4 * nodes["value"][has_level_set(nodes) & (nodes["feature"] & LISTED != 0)].astype(int)
    entries = trees.level_sets.view("<u2")
    entries[firsts[entries[firsts] >= 4][0] + place] = entry
    with pytest.raises(ValueError, match=words):
        pickle.loads(pickle.dumps(model))


def test_a_threshold_that_claims_a_list_is_refused(forest):
    model = pickle.loads(pickle.dumps(forest))
    nodes = model._model.trees.nodes
    nodes["feature"][(nodes["link"] > 0) & (nodes["feature"] & CATEGORICAL == 0)] += LISTED
    with pytest.raises(ValueError, match="misreads its column"):
        pickle.loads(pickle.dumps(model))


def test_a_column_of_65_000_levels(tmp_path):
    random = np.random.default_rng(0)
    shops = np.arange(260_000) % 65_000
    y = random.normal(size=65_000)[shops]
    X = np.where(np.arange(len(y)) % 997, shops, np.nan)[:, None]
    model = fasttree.DecisionTreeRegressor(max_bins=65_535, categorical_features=[0], max_depth=12)
    model.fit(X, y).save(tmp_path / "model")
    assert model.score(X, y) > 0.99
    assert model._model.trees.level_sets.nbytes < 2**21  # Bit sets would take 30 MB.
    loaded = fasttree.load(tmp_path / "model").set_params(backend="reference")
    assert_array_equal(loaded.predict(X[:3000]), model.predict(X[:3000]))
