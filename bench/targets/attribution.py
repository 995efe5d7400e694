"""SHAP values and out-of-bag permutation importance."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.inspection import permutation_importance

import fasttree
from bench.data import AsItIs, Data, Generated, Real
from bench.targets import Row, best_time

_SHAP_VISITS = 2e7  # Rows times nodes, which keeps shap to seconds.
_REPEATS = 5


def _fit(data: Data, scale: float, n_trees: int, **settings: Any) -> tuple[Any, Any, Any, Any]:
    """A forest, its training X and y, and other rows."""
    arrays = data.load(scale)
    X, y, others, _ = arrays.split()
    kind = fasttree.RandomForestClassifier if arrays.classes else fasttree.RandomForestRegressor
    n_trees = max(1, round(n_trees * min(1, 10 * scale)))
    return kind(n_trees, random_state=0, **settings).fit(X, y), X, y, others


def _shap_explainer(forest: Any) -> Any:
    import shap

    def describe(tree: Any) -> dict[str, np.ndarray]:
        left, right = tree.children_left, tree.children_right
        return {
            "children_left": left,
            "children_right": right,
            "children_default": np.where(tree.missing_go_to_left, left, right),
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": tree.value.reshape(tree.node_count, -1) / len(forest),
            "node_sample_weight": tree.weighted_n_node_samples,
        }

    return shap.TreeExplainer({"trees": [describe(own.tree_) for own in forest]})


def _shap_rows(data: Data, n_trees: int, max_depth: int | None, scale: float) -> Iterator[Row]:
    forest, _, _, others = _fit(data, scale, n_trees, max_depth=max_depth)
    explainer = _shap_explainer(forest.set_params(n_jobs=1))  # shap has one thread.
    forest.shap_values(others[:1])  # Compile and, like shap's explainer, measure the trees.
    n_nodes = sum(own.tree_.node_count for own in forest)
    model = f"{len(forest)} trees" + f" of depth {max_depth}" * bool(max_depth)
    for X in others[: max(32, int(_SHAP_VISITS / n_nodes))], others[:1]:
        found: dict[str, np.ndarray] = {}
        ours = best_time(lambda X=X, f=found: f.update(ours=forest.shap_values(X)), scale)
        theirs = best_time(
            lambda X=X, f=found: f.update(theirs=explainer.shap_values(X, check_additivity=False)),
            scale,
        )
        gap = np.abs(found["ours"] - found["theirs"]).max() / np.abs(found["theirs"]).max()
        work = f"`shap_values` of {len(X):,} row{'s' * (len(X) > 1)}; {data}, {model}"
        yield Row(work, ours, "shap", theirs, 2, remark=f"one thread each; differ by {gap:.0e}")


def _permutation_row(data: Data, n_trees: int, scale: float) -> Row:
    forest, X, y, _ = _fit(data, scale, n_trees)
    settings = {"n_repeats": _REPEATS, "random_state": 0}
    forest.oob_permutation_importance(X, y, n_repeats=1)  # Compile.
    ours = best_time(lambda: forest.oob_permutation_importance(X, y, **settings), scale)
    theirs = best_time(lambda: permutation_importance(forest, X, y, **settings), scale)
    work = f"`oob_permutation_importance`; {data}, {len(forest)} trees"
    remark = f"same forest and rows, {_REPEATS} repeats"
    return Row(work, ours, "`permutation_importance`", theirs, 5, remark=remark)


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    explained: list[tuple[Data, int, int | None]] = [
        (Generated(20_000, 0), 100, 6),
        (Generated(20_000), 100, None),
    ]
    shuffled: list[Data] = [Generated(50_000)]
    if data:
        explained += [
            (Real(data / f"{name}.parquet"), 20, None) for name in ("california", "letter")
        ]
        shuffled += [Real(data / f"{name}.parquet") for name in ("california", "letter")]
        shuffled.append(AsItIs(data / "adult.parquet"))
    for source, n_trees, max_depth in explained:
        yield from _shap_rows(source, n_trees, max_depth, scale)
    for source in shuffled:
        yield _permutation_row(source, 100, scale)
