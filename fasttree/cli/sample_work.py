"""Small fits and predictions, which `fasttree compile` runs for the kernels that they call.

They use only the public interface, so they name no kernel and follow every change of one.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pyarrow as pa
import scipy.sparse

import fasttree
from fasttree.criteria import CRITERIA


class _Target(NamedTuple):
    """What a fit is asked to learn. `n_classes` is 0 for regression."""

    criterion: str
    n_classes: int = 0
    n_outputs: int = 1
    has_weights: bool = False


class _Table(NamedTuple):
    """A kind of X. Its codes are wide, two bytes each, if a feature has more than 256 bins."""

    has_levels: bool = False
    has_wide_codes: bool = False
    dtype: str = "float64"


_TWO_CLASSES = _Target("gini", 2)
_MANY_CLASSES = _Target("gini", 3)
_NUMBERS = _Target("squared_error")
_DEFAULT_TARGETS = (_MANY_CLASSES, _NUMBERS, _TWO_CLASSES)
_USUAL_TARGETS = (*_DEFAULT_TARGETS, _Target("entropy", 2), _Target("gini", 2, has_weights=True))

_NUMERIC = _Table()
_MANY_VALUES = _Table(has_wide_codes=True)
_FEW_LEVELS = _Table(has_levels=True)
_MANY_LEVELS = _Table(has_levels=True, has_wide_codes=True)
_TABLES = (_NUMERIC, _MANY_VALUES, _FEW_LEVELS, _MANY_LEVELS)

_MANY_BINS = 300
_SMALL_SHAPE = (_MANY_BINS, 4)  # Each value gets a bin.
_WIDE_SHAPE = (_MANY_BINS, 1000)  # It is ranked, and keeps no edges.
_LARGE_SHAPE = (48_000, 16)  # Threads share one tree on it, and then split some nodes alone.


def _make_rows(table: _Table, shape: tuple[int, int] = _SMALL_SHAPE) -> np.ndarray:
    random = np.random.default_rng(0)
    X = random.normal(size=shape)
    if len(X) <= _MANY_BINS and not table.has_wide_codes:
        X = X.round(1)
    n_levels = _MANY_BINS if table.has_wide_codes and len(X) > _MANY_BINS else 5
    X[:, 0] = random.integers(n_levels, size=len(X))
    return X.astype(table.dtype)


def _make_y(target: _Target, X: np.ndarray) -> np.ndarray:
    """It depends on the first feature most, so that a tree splits on the levels."""
    noise = np.random.default_rng(1).random((len(X), target.n_outputs))
    y = (X[:, :1] % 5 + (X[:, 1:2] > 0) + 1.2 * noise).squeeze()
    return y.astype(int) % target.n_classes if target.n_classes else y


def _fit_forest(target: _Target, table: _Table, X: Any, y: np.ndarray, **settings: Any) -> Any:
    kind = fasttree.RandomForestClassifier if target.n_classes else fasttree.RandomForestRegressor
    forest = kind(
        n_estimators=30,
        criterion=target.criterion,
        categorical_features=[0] if table.has_levels else "from_dtype",
        bootstrap=not target.has_weights,  # A bootstrap would turn the weights into draws.
        random_state=0,
        n_jobs=1,
    )
    weights = np.linspace(0.5, 1.5, len(y)) if target.has_weights else None
    return forest.set_params(**settings).fit(X, y, weights)


def _grow_small_trees(target: _Target, table: _Table) -> None:
    X = _make_rows(table)
    _fit_forest(target, table, X, _make_y(target, X))


def _grow_extra_trees(target: _Target, table: _Table) -> None:
    kind = fasttree.ExtraTreesClassifier if target.n_classes else fasttree.ExtraTreesRegressor
    shapes = [_SMALL_SHAPE, _WIDE_SHAPE] if table.has_wide_codes else [_SMALL_SHAPE]
    for shape in shapes:
        X = _make_rows(table, shape)
        weights = np.linspace(0.5, 1.5, len(X)) if target.has_weights else None
        forest = kind(n_estimators=10, criterion=target.criterion, random_state=0, n_jobs=1)
        forest.fit(X, _make_y(target, X), weights)


def _fit_few_values(target: _Target) -> None:
    """Classes merge the repeated rows of both tables. The first is searched by its cuts' bits."""
    for n_values, n_features in [(2, 11), (8, 3)]:
        X = np.random.default_rng(0).integers(n_values, size=(_LARGE_SHAPE[0], n_features))
        _fit_forest(target, _NUMERIC, X, _make_y(target, X))


def _share_a_large_tree(target: _Target, table: _Table) -> None:
    X = _make_rows(table, _LARGE_SHAPE)
    settings: dict[str, Any] = {"n_estimators": 1, "max_features": None, "n_jobs": 2}
    if table == _MANY_VALUES:
        settings["max_bins"] = _MANY_BINS
    _fit_forest(target, table, X, _make_y(target, X), **settings)


def _predict_and_explain(model: Any, X: np.ndarray) -> None:
    with_missing = X.copy()
    with_missing[::7, 1] = np.nan
    for rows in (X, X[:1], with_missing):
        model.predict(rows)
        model.apply(rows)
        model.shap_values(rows)
    if model.n_outputs_ == 1:
        fasttree.partial_dependence(model, X, [1])


def _use_a_forest(target: _Target, table: _Table) -> None:
    X = _make_rows(table)
    y = _make_y(target, X)
    forest = _fit_forest(target, table, X, y, bootstrap=True, oob_score=True)
    forest.oob_permutation_importance(X, y, n_repeats=1)
    forest.feature_importances_  # noqa: B018 (it is computed on use)
    forest.decision_path(X)
    fasttree.export_text(forest[0])
    _predict_and_explain(forest, X)


def _explain_pairs_and_backgrounds(target: _Target, table: _Table) -> None:
    X = _make_rows(table)
    forest = _fit_forest(target, table, X, _make_y(target, X))
    for rows in (X[:2], X[:1]):
        forest.shap_interaction_values(rows)
        forest.shap_values(rows, background=X[:2])


def _map_a_forest(target: _Target, table: _Table) -> None:
    """joblib maps a large model into its workers, and then its arrays are read-only."""
    X = _make_rows(table)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model")
        joblib.dump(_fit_forest(target, table, X, _make_y(target, X)), path)
        _predict_and_explain(joblib.load(path, mmap_mode="r"), X)


def _limit_trees(target: _Target) -> None:
    X = _make_rows(_NUMERIC)
    y = _make_y(target, X)
    tree = _fit_forest(target, _NUMERIC, X, y, n_estimators=1, max_leaf_nodes=8, ccp_alpha=1e-4)[0]
    tree.cost_complexity_pruning_path(X, y)
    tree.set_params(max_leaf_nodes=None, ccp_alpha=0.0).fit(X, y).prune(max_depth=2)
    fasttree.depth_curve(tree, X, y, cv=2)
    if target.n_classes <= 2 and target.n_outputs == 1:
        _fit_forest(target, _NUMERIC, X, y, monotonic_cst=[0, 1, 0, 0])[0].tree_  # noqa: B018


def _bin_large_tables(table: _Table) -> None:
    """Long tails are cut again, and large bins are copied by column."""
    X = _make_rows(table, (160_000, 16))
    X[:, 1:] = np.exp(X[:, 1:] * np.linspace(0.5, 2, 15))  # Tails of many lengths.
    y = _make_y(_TWO_CLASSES, X)
    _fit_forest(_TWO_CLASSES, table, X, y, n_estimators=4, max_depth=3)


def _rank_a_wide_table(target: _Target) -> None:
    X = _make_rows(_MANY_VALUES, _WIDE_SHAPE)
    _fit_forest(target, _MANY_VALUES, X, _make_y(target, X))


def _read_a_frame(target: _Target) -> None:
    X = _make_rows(_NUMERIC)
    text = pa.array([f"level {level}" for level in X[:, 0]], mask=X[:, 1] > 1)
    frame = pa.table({"text": text, "number": X[:, 1], "count": X[:, 2].astype(int)})
    forest = _fit_forest(target, _NUMERIC, frame, _make_y(target, X))
    for rows in (frame, frame.to_pylist(), frame.to_pylist()[0]):
        forest.predict(rows)


def _read_a_binned_table(target: _Target, table: _Table) -> None:
    X = _make_rows(table)
    y = _make_y(target, X)
    binned = fasttree.bin_table(X, categorical_features=[0] if table.has_levels else None)
    _fit_forest(target, _NUMERIC, binned, y).predict(binned)
    fasttree.histograms(binned, y)
    fasttree.node_histograms(binned, y)


def _read_a_sparse_matrix(target: _Target, table: _Table) -> None:
    """A narrow one gets dense bins. With many columns of rare words, it gets sparse ones."""
    X = _make_rows(table)
    words = scipy.sparse.random(len(X), 2000, density=0.005, random_state=0)
    for blocks in ([X, words], [X, words.tocsc()[:, :1]]):
        matrix = scipy.sparse.hstack(blocks, format="csr", dtype=table.dtype)
        _fit_forest(target, table, matrix, _make_y(target, X)).predict(matrix)


def _all_targets() -> list[_Target]:
    targets = list(_USUAL_TARGETS)
    for criterion, n_outputs in product(CRITERIA.values(), (1, 2)):
        targets.append(_Target(criterion.name, 3 if criterion.is_classification else 0, n_outputs))
    return list(dict.fromkeys(targets))


def list_samples(only_usual: bool) -> list[Callable[[], None]]:
    """Pieces of work that can run side by side. Those that compile most come first."""
    targets = _USUAL_TARGETS if only_usual else _all_targets()
    main_targets = _DEFAULT_TARGETS if only_usual else targets
    typed_tables = [
        table._replace(dtype=dtype) for table, dtype in product(_TABLES, ("float32", "float64"))
    ]
    work: list[tuple[Callable[..., None], Any]] = [
        (_grow_small_trees, product(targets, _TABLES)),
        (_share_a_large_tree, product(targets, [_NUMERIC, _FEW_LEVELS])),
        (_share_a_large_tree, product(main_targets, [_MANY_LEVELS])),
        (_grow_extra_trees, product(main_targets, [_NUMERIC, _MANY_VALUES])),
        (_fit_few_values, product(main_targets)),
        (_use_a_forest, product(main_targets, typed_tables)),
        (_limit_trees, product(main_targets)),
        (_bin_large_tables, product([_FEW_LEVELS, _MANY_LEVELS])),
        (_rank_a_wide_table, product([_TWO_CLASSES])),
        (_read_a_frame, product(main_targets)),
    ]
    if not only_usual:
        work += [
            (_share_a_large_tree, product(targets, [_MANY_VALUES])),
            (_explain_pairs_and_backgrounds, product(_DEFAULT_TARGETS, _TABLES)),
            (_map_a_forest, product(_DEFAULT_TARGETS, typed_tables)),
            (_read_a_binned_table, product(_DEFAULT_TARGETS, _TABLES)),
            (_read_a_sparse_matrix, product(targets, typed_tables)),
        ]
    return [partial(function, *case) for function, cases in work for case in cases]
