"""Converting and exporting a forest."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import treelite
from sklearn.ensemble import RandomForestClassifier

import fasttree
from bench.targets import Row, best_time
from fasttree.datasets import make_table
from fasttree.threads import count_threads


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    n_rows, budget = max(200, int(100_000 * scale)), 2 * scale
    X, y = make_table(2 * n_rows, "classification")
    new_rows = X[n_rows:]
    theirs = RandomForestClassifier(100, n_jobs=count_threads(None), random_state=0)
    ours = fasttree.from_sklearn(theirs.fit(X[:n_rows], y[:n_rows]))
    time = partial(best_time, budget=budget)

    for rows in (new_rows, new_rows[:1]):
        theirs.n_jobs = count_threads(None) if len(rows) > 1 else 1  # Its quicker setting.
        gap = np.abs(ours.predict_proba(rows) - theirs.predict_proba(rows)).max()
        yield Row(
            f"`predict_proba` of {len(rows):,} x {X.shape[1]}, 100 trees from scikit-learn",
            time(partial(ours.predict_proba, rows)),
            "scikit-learn",
            time(partial(theirs.predict_proba, rows)),
            remark=f"shares differ by at most {gap:.0e}",
        )

    importer = time(partial(treelite.sklearn.import_model, theirs))
    n_nodes = sum(tree.tree_.node_count for tree in theirs.estimators_)
    for name, convert in {
        "from_sklearn": partial(fasttree.from_sklearn, theirs),
        "to_sklearn": ours.to_sklearn,
        "to_treelite": ours.to_treelite,
        "to_onnx": ours.to_onnx,
    }.items():
        convert()
        yield Row(f"`{name}`, {n_nodes:,} nodes", time(convert), "treelite's importer", importer)
