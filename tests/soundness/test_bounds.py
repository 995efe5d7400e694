"""Every stage on a few variants of the kernels: few enough to compile again with bounds checks.

Run it with NUMBA_BOUNDSCHECK=1. NUMBA_OPT=0 compiles sooner.
"""

import numba
import numpy as np
import pytest
from agreement import LARGE_PATHS, assert_agrees, assert_close, outputs, scale_of
from combinations import Case, Dice
from grow_requests import fine_table, random_table, random_targets, random_weights
from sklearn.base import clone
from sparse_cases import assert_sparse_is_dense, random_sparse_case

import fasttree
from fasttree_kernels.cpu.grow.roots import fill_entries
from fasttree_kernels.cpu.node.records import ROW_ENTRY


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="it would write outside an array")
def test_the_checks_are_on():
    with pytest.raises(IndexError):
        fill_entries(np.zeros(9), np.empty(0, np.uint32), 0, 9, np.empty(2, ROW_ENTRY))


@pytest.mark.parametrize("seed", range(24))
def test_every_stage(seed, tmp_path, monkeypatch):
    dice = Dice(seed)
    n_rows = dice.pick(9, 30, 33, 64, 200, 5000)
    n_features = dice.pick(1, 2, 9, 17)
    table = random_table(dice.random, n_rows + dice.pick(1, 70), n_features)
    model = (fasttree.RandomForestClassifier, fasttree.RandomForestRegressor)[seed % 2](
        2,
        max_depth=None if n_rows < 40 else 4,
        max_features=dice.pick(1, None),
        max_leaf_nodes=dice.pick(None, None, 6),
        max_bins=dice.pick(4, 255),
        random_state=seed,
    )
    if seed % 2:
        table[:, 0] = dice.random.integers(dice.pick(3, 70), size=len(table))
        model.set_params(categorical_features=[0])
    X = table[:n_rows]
    y = random_targets(dice.random, X, 0 if seed % 2 else dice.pick(3, 9))
    case = Case(X, table[n_rows:], y, random_weights(dice.random, n_rows), model)
    model = assert_agrees(case, dice, LARGE_PATHS, tmp_path, monkeypatch)

    rows = case.X_new
    scale = scale_of(model, case)
    pairs = model.shap_interaction_values(rows)
    assert_close(pairs.sum(axis=2), model.shap_values(rows), scale)
    totals = model.shap_values(rows, background=X[:70]).sum(axis=1)
    wanted = outputs(model, rows) - outputs(model, X[:70]).mean(axis=0)
    assert_close(totals.reshape(wanted.shape), wanted, scale)

    grid = {0: table[:5, 0], n_features - 1: table[:5, -1]}
    options = {"custom_values": grid, "kind": "both"}
    curves = fasttree.partial_dependence(model, X, list(grid), **options)
    assert_close(curves.individual.mean(axis=1), curves.average, scale)
    means = fasttree.partial_dependence(model, X, 0, custom_values=grid, method="recursion")
    assert np.isfinite(means.average).all()

    limits = {"ccp_alpha": 0.0137} | ({} if model.max_leaf_nodes else {"max_depth": 2})
    refitted = clone(model).set_params(**limits).fit(X, y, case.weights)
    np.testing.assert_allclose(outputs(model.prune(**limits), X), outputs(refitted, X), atol=1e-12)
    model.fit(X, y)  # With weights, two trees leave too many rows unscored.
    importances = model.oob_permutation_importance(X, y, n_repeats=2).importances
    unused = np.setdiff1d(range(n_features), [f for tree in model for f in tree.tree_.feature])
    assert not importances[unused].any()
    by_scorer = model.oob_permutation_importance(
        X, y, scoring=lambda trees, rows, truth: np.mean(trees.predict(rows) == truth), n_repeats=2
    )
    assert not by_scorer.importances[unused].any()


@pytest.mark.parametrize("seed", range(6))
def test_looking_inside_bins(seed, tmp_path, monkeypatch):
    dice = Dice(seed)
    table = fine_table(dice.random, 4200, 4)
    model = (fasttree.RandomForestClassifier, fasttree.RandomForestRegressor)[seed % 2](
        1, max_features=dice.pick(2, None), max_samples=300, random_state=seed
    )
    if seed % 2:
        table[:, 3] = dice.random.integers(3, size=len(table))
        model.set_params(categorical_features=[3])
    X = table[:4100]
    y = random_targets(dice.random, np.sin(X.argsort(axis=0).argsort(axis=0)), 5 * (1 - seed % 2))
    assert_agrees(Case(X, table[4100:], y, None, model), dice, LARGE_PATHS, tmp_path, monkeypatch)


@pytest.mark.parametrize("seed", range(8))
def test_extra_trees(seed, tmp_path, monkeypatch):
    dice = Dice(seed)
    n_rows = dice.pick(33, 4100)
    table = fine_table(dice.random, n_rows + 20, dice.pick(1, 9, 40, 70))
    model = fasttree.ExtraTreesRegressor(
        1, max_features=dice.pick(1, None), bootstrap=True, random_state=seed
    )
    model.set_params(max_samples=min(n_rows, 60 + 240 * (table.shape[1] < 40)))
    X = table[:n_rows]
    case = Case(X, table[n_rows:], random_targets(dice.random, X, 0), None, model)
    assert_agrees(case, dice, LARGE_PATHS, tmp_path, monkeypatch)


@pytest.mark.parametrize("n_features", [1, 64, 128])
def test_a_bit_for_each_cut(n_features, tmp_path, monkeypatch):
    dice = Dice(n_features)
    table = dice.random.integers(2, size=(1020, n_features)).astype(float)
    model = fasttree.RandomForestRegressor(2, max_samples=20, random_state=0)
    case = Case(table[:1001], table[1001:], dice.random.normal(size=1001), None, model)
    assert_agrees(case, dice, LARGE_PATHS, tmp_path, monkeypatch)


@pytest.mark.parametrize("seed", range(2))
def test_repeated_rows(seed, tmp_path, monkeypatch):
    dice = Dice(seed)
    table = dice.random.choice([0, 1, 2, np.nan][: 3 + seed], (4120, 3))
    model = fasttree.RandomForestClassifier(4, random_state=seed)
    case = Case(table[:4100], table[4100:], dice.random.integers(5, size=4100), None, model)
    assert_agrees(case, dice, LARGE_PATHS, tmp_path, monkeypatch)


@pytest.mark.parametrize("n_features", [1, 16, 17])
def test_presorted_subtrees(n_features, tmp_path, monkeypatch):
    dice = Dice(n_features)
    table = dice.random.lognormal(0, 5, (4200, n_features))
    model = fasttree.RandomForestClassifier(1, max_samples=70, random_state=0)
    X = table[:4100]
    y = random_targets(dice.random, X, 5)
    assert_agrees(Case(X, table[4100:], y, None, model), dice, LARGE_PATHS, tmp_path, monkeypatch)


@pytest.mark.parametrize("n_values", [[200] * 8, [200] * 9 + [3, 2], [2] * 67])
def test_tallies(n_values, tmp_path, monkeypatch):
    dice = Dice(len(n_values))
    table = dice.random.integers(0, n_values, (5100, len(n_values))).astype(float)
    model = fasttree.RandomForestClassifier(1, max_depth=2, max_features=None, random_state=0)
    X = table[:5000]
    y = random_targets(dice.random, X, 3)
    case = Case(X, table[5000:], y, None, model)
    assert_agrees(case, dice, [], tmp_path, monkeypatch, always={"tally_line_cost": 0})


@pytest.mark.parametrize("seed", [6, 15, 17, 27])  # They share one variant of the kernel.
def test_sparse_bins(seed):
    case = random_sparse_case(seed, has_usual_kernels=True)
    assert_sparse_is_dense(case, Dice(seed))
