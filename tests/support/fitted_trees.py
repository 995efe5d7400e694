"""`Trees` that no back end grew: scikit-learn's, converted, and chains built by hand."""

import numpy as np
import sklearn.ensemble
import sklearn.tree

from fasttree.criteria import CRITERIA
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees
from fasttree.model.tree_view import TreeView
from fasttree_kernels.records import MISSING_RIGHT, NODE, Trees

REGRESSION = OutputSpec((0,))


def output_spec_of(model):
    class_counts = np.broadcast_to(getattr(model, "n_classes_", 0), model.n_outputs_)
    return OutputSpec(tuple(class_counts.tolist()))


def from_sklearn(model, depthwise=False):
    """A fitted scikit-learn tree or forest, with its nodes depth first by pairs, or depthwise."""
    output_spec = output_spec_of(model)
    has_medians = CRITERIA[model.criterion].uses_medians
    members = getattr(model, "estimators_", [model])
    return join_trees(
        [_convert(member.tree_, output_spec, has_medians, depthwise) for member in members]
    )


def _convert(tree, output_spec, has_medians, depthwise):
    left = tree.children_left
    right = tree.children_right
    splits = np.flatnonzero(left >= 0)
    if depthwise:
        splits = splits[np.argsort(tree.compute_node_depths()[splits], kind="stable")]
    order = np.r_[0, np.column_stack([left[splits], right[splits]]).ravel()]
    positions = np.argsort(order)
    leaves = order[left[order] < 0]

    nodes = np.zeros(len(order), NODE)
    nodes["value"] = tree.threshold
    nodes["feature"] = tree.feature + MISSING_RIGHT * (tree.missing_go_to_left == 0)
    nodes["link"][splits] = positions[left[splits]] - positions[splits]
    nodes["feature"][leaves] = tree.n_node_samples[leaves]
    shares = np.hstack([tree.value[leaves, k, :n] for k, n in enumerate(tree.n_classes)])
    # Which entries each leaf lists. A leaf of one number lists none.
    is_listed = (shares > 0) | (output_spec.n_classes == 0)
    is_listed[(is_listed.sum(axis=1) == 1) | output_spec.is_scalar] = False
    counts = is_listed.sum(axis=1)
    single = shares[:, -1] if output_spec.class_counts in [(0,), (2,)] else shares.argmax(axis=1)
    nodes["value"][leaves] = np.where(counts, counts.cumsum() - counts, single)
    nodes["link"][leaves] = -counts
    trees = Trees(
        nodes=nodes[order],
        node_starts=np.array([0, len(order)]),
        leaf_weights=tree.weighted_n_node_samples[leaves],
        leaf_impurities=np.empty(0) if output_spec.n_classes else tree.impurity[leaves],
        mixed_classes=np.nonzero(is_listed)[1].astype(np.int32),
        mixed_shares=shares[is_listed],
        mixed_starts=np.array([0, counts.sum()]),
        set_starts=np.zeros(2, np.int64),
    )
    medians = {"node_values": tree.value[order].ravel(), "node_impurities": tree.impurity[order]}
    return trees._replace(**medians) if has_medians else trees


def make_problem(criterion, class_counts, n_rows=300):
    """X with NaN, noisy targets and float weights."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    y = np.exp(0.5 * X[:, :1] - 0.4 * X[:, 1:2] + rng.normal(0, 0.5, (n_rows, len(class_counts))))
    X[rng.random(n_rows) < 0.2, 2] = np.nan
    if any(class_counts):
        y = y.argsort(axis=0).argsort(axis=0) * np.array(class_counts) // n_rows
    elif criterion == "poisson":
        y[rng.random(y.shape) < 0.1] = 0
    return X, y.squeeze(), rng.random(n_rows) + 0.1


def fit_sklearn(criterion, class_counts, kind="DecisionTree", **settings):
    """A scikit-learn model of that problem, and its rows."""
    X, y, weights = make_problem(criterion, class_counts)
    name = kind + ("Classifier" if any(class_counts) else "Regressor")
    model = getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name)
    model = model(criterion=criterion, **{"min_samples_split": 5, "random_state": 0} | settings)
    return model.fit(X, y, weights), X


PROBLEMS = [
    *((c, n) for c in ("squared_error", "poisson", "absolute_error") for n in [(0,), (0, 0, 0)]),
    *((c, n) for c in ("gini", "entropy") for n in [(1,), (2,), (3,), (30,), (2, 5, 1), (1, 1)]),
]


def assert_same_view(view, tree):
    """`tree` is scikit-learn's or another view. Only its splits have a side for NaN."""
    names = ["node_count", "n_leaves", "max_depth", "n_features", "n_outputs", "n_classes"]
    names += ["max_n_classes", "children_left", "children_right", "feature", "threshold"]
    for name in [*names, "n_node_samples"]:
        np.testing.assert_array_equal(getattr(view, name), getattr(tree, name), name)
    assert np.array_equal(view.missing_go_to_left, tree.missing_go_to_left * (tree.feature >= 0))
    for name in ("value", "impurity", "weighted_n_node_samples"):
        ours = getattr(view, name)
        theirs = getattr(tree, name)
        np.testing.assert_allclose(ours, theirs, 0, 1e-10, err_msg=name, strict=True)
    for normalize in (True, False):
        expected = tree.compute_feature_importances(normalize)
        np.testing.assert_allclose(view.compute_feature_importances(normalize), expected, 0, 1e-10)


def view_of(tree, model, directions=None):
    """A view of `tree`, which solves the problem of scikit-learn's `model`."""
    criterion = CRITERIA[model.criterion]
    return TreeView(tree, model.n_features_in_, output_spec_of(model), criterion, directions)


def chain(values, weights=None, thresholds=None, features=0):
    """Split i sends x <= thresholds[i] (by default i) to a leaf of one row with values[i]."""
    n_leaves = len(values)
    nodes = np.zeros(2 * n_leaves - 1, NODE)
    nodes["value"][:-1:2] = np.arange(n_leaves - 1) if thresholds is None else thresholds
    nodes["feature"][:-1:2] = features
    nodes["link"][:-1:2] = 1
    leaves = nodes["link"] == 0
    nodes["value"][leaves] = values
    nodes["feature"][leaves] = 1
    weights = np.ones(n_leaves, np.uint8) if weights is None else np.asarray(weights, float)
    return Trees(
        nodes=nodes,
        node_starts=np.array([0, len(nodes)]),
        leaf_weights=weights,
        leaf_impurities=np.zeros(n_leaves),
        mixed_classes=np.empty(0, np.int32),
        mixed_shares=np.empty(0),
        mixed_starts=np.array([0, 0]),
        set_starts=np.zeros(2, np.int64),
    )
