"""Seeded sparse tables that are wide enough for sparse bins, with targets and an estimator."""

import numpy as np
from agreement import assert_same_model
from combinations import Case, Dice, random_case
from grow_requests import random_table, random_targets, random_weights
from scipy import sparse
from sklearn.base import clone

from fasttree import bin_table

N_FEATURES = 300


def sparse_table(dice, n_rows):
    """A few columns are full or half full, some hundred are rare, and the others are empty."""
    random = dice.random
    n_used = dice.pick(4, 12, 120)
    densities = np.minimum(1, dice.pick(0.3, 1, 2) / np.arange(1, n_used + 1))
    numbers = random_table(random, n_rows, n_used)
    numbers[:, 0] = dice.pick(numbers[:, 0], random.normal(size=n_rows), random.random(n_rows))
    numbers[:, 2] = dice.pick(numbers[:, 2], random.exponential(size=n_rows))
    numbers[:, 1:] = dice.pick(numbers[:, 1:], numbers[:, 1:].round().clip(-2, 2))
    numbers[random.random(numbers.shape) > densities] = 0
    numbers[:, :3] = numbers[:, random.permutation(3)]
    X = np.zeros((n_rows, N_FEATURES))
    X[:, random.choice(N_FEATURES, n_used, replace=False)] = numbers
    return X, numbers


def random_sparse_case(seed, has_usual_kernels=False):
    """X is dense. The usual kernels are three: most of a test's time goes to compiling others."""
    dice = Dice([seed, 2])
    model = random_case(seed, wide_bins=True).model
    n_rows = dice.pick(5, 30, 200, 200, 900, 4500)
    table, numbers = sparse_table(dice, n_rows + 20)
    X = table[:n_rows]

    is_classifier = hasattr(model, "predict_proba")
    n_classes = dice.pick(2, 2, 3, 20) if is_classifier else 0
    if has_usual_kernels:
        model.criterion = "gini" if is_classifier else "squared_error"
        n_classes = dice.pick(3, 20) if is_classifier else 0
    outputs = [random_targets(dice.random, numbers[:n_rows], n_classes) for _ in range(2)]
    y = dice.pick(outputs[0], outputs[0], outputs[0], np.column_stack(outputs))
    y = outputs[0] if has_usual_kernels else y
    if model.criterion == "poisson":
        y = np.maximum(y, 0) + (y.max(axis=0) <= 0)

    categorical = (dice.random.random(N_FEATURES) < dice.pick(0, 0, 0, 0.2)) & ~np.isinf(X).any(0)
    directions = None
    if y.ndim == 1 and n_classes <= 2 and dice.chance(0.2):
        directions = dice.random.integers(-1, 2, N_FEATURES) * ~categorical
    if has_usual_kernels and is_classifier:
        categorical[:] = False
    model.set_params(
        categorical_features=categorical,
        monotonic_cst=directions,
        max_depth=dice.pick(None, None, 5) if model.criterion != "absolute_error" else 6,
        max_features=dice.pick(None, "sqrt", "sqrt", 1, 0.4),
        max_bins=dice.pick("auto", "auto", "auto", 4, 255, 1000),
        min_weight_fraction_leaf=dice.pick(0.0, 0.0, 0.0, 0.02),
    )
    if is_classifier:
        model.set_params(class_weight=None)
    return Case(X, table[n_rows:], y, random_weights(dice.random, n_rows), model)


def assert_sparse_is_dense(case, dice):
    """The sparse form gives the model of the dense one, as a matrix and as a binned table."""
    model = case.model
    matrix = dice.pick(sparse.csr_matrix, sparse.csc_array, sparse.coo_array)(case.X)
    binned = bin_table(matrix, model.max_bins, categorical_features=model.categorical_features)
    assert binned.is_sparse
    has_zero_weights = case.weights is not None and not case.weights.all()
    X = matrix if has_zero_weights else dice.pick(matrix, binned)
    found = clone(model).fit(X, case.y, case.weights)
    expected = clone(model).fit(case.X, case.y, case.weights)
    assert_same_model(found, expected, max(abs(case.y).max(), 1e-300))
