"""Reading a tree builds no table of all nodes and classes, and cannot change what it shows."""

import copy
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier

import fasttree
from fasttree.model import tree_view


def fit(y, weights=None, **settings):
    X = np.arange(len(y), dtype=float)[:, None]
    return fasttree.DecisionTreeClassifier(backend="reference", **settings).fit(X, y, weights)


@pytest.fixture(scope="module")
def many_classes():
    rows = np.arange(3000)
    theirs = DecisionTreeClassifier(criterion="entropy").fit(rows[:, None], rows // 2)
    return fasttree.from_sklearn(theirs)


READINGS = {
    "explain": lambda model: model.explain([7.0]),
    "notebook": lambda model: model._repr_html_(),
    "rules": lambda model: model.rules(max_depth=2),
    "text": lambda model: fasttree.export_text(model, max_depth=2),
    "dot": lambda model: fasttree.export_graphviz(model, max_depth=2, filled=True),
}


@pytest.mark.parametrize("reading", READINGS)
def test_a_few_nodes_take_far_less_memory_than_all(many_classes, reading):
    READINGS[reading](copy.copy(many_classes))  # This imports and compiles.
    tracemalloc.start()
    READINGS[reading](many_classes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * many_classes.tree_.node_count * many_classes.n_classes_ / 3


@pytest.mark.parametrize("shape", [(60,), (60, 2)])
def test_shares_from_the_leaves_are_those_of_the_table(shape, monkeypatch):
    random = np.random.default_rng(0)
    y = random.integers(4, size=shape)
    model = fit(y, random.random(60), min_samples_leaf=3)
    text = fasttree.export_graphviz(model, filled=True)
    monkeypatch.setattr(tree_view, "_MAX_TABLE_CELLS", 0)
    view = model.tree_
    leaves = np.flatnonzero(view.children_left < 0)
    assert_allclose(view.values_of(range(view.node_count)), view.value, atol=1e-15)
    assert_array_equal(view.values_of(leaves), view.value[leaves])
    assert fasttree.export_graphviz(model, filled=True) == text


def test_the_nodes_are_read_only():
    view = fit([0, 1, 2]).tree_
    names = [name for name in dir(view) if not name.startswith("_")]
    arrays = [name for name in names if isinstance(getattr(view, name), np.ndarray)]
    assert {"value", "threshold", "children_left", "impurity", "n_classes"} <= set(arrays)
    for name in arrays:
        with pytest.raises(ValueError, match="read-only"):
            getattr(view, name)[0] = 1
    for name in [*arrays, "node_count", "max_depth"]:
        with pytest.raises(AttributeError, match=f"{name} is read-only"):
            setattr(view, name, 1)
