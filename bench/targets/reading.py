"""Text and drawings of a tree."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import sklearn.tree
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.datasets import make_classification

import fasttree
from bench.targets import Row, best_time


def _png(plot_tree: Any, model: Any, **options: Any) -> None:
    figure = Figure(figsize=(14, 6))
    FigureCanvasAgg(figure)
    plot_tree(model, ax=figure.add_subplot(), filled=True, rounded=True, **options)
    figure.savefig(io.BytesIO())


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    X, y = make_classification(max(200, int(100_000 * scale)), flip_y=0.2, random_state=0)
    ours = fasttree.DecisionTreeClassifier(random_state=0).fit(X, y)
    theirs = ours.to_sklearn()
    leaves, depth = f"{ours.get_n_leaves():,} leaves", ours.get_depth()
    for work, name, options in [
        (f"export_text, all {leaves}", "export_text", {"max_depth": depth}),
        (f"export_text, depth 3 of {leaves}", "export_text", {"max_depth": 3}),
        (f"export_graphviz, all {leaves}", "export_graphviz", {"filled": True}),
        ("plot_tree to PNG, depth 3", "plot_tree", {"max_depth": 3}),
    ]:
        times = []
        for home, model in ((fasttree, ours), (sklearn.tree, theirs)):
            function = getattr(home, name)
            call = partial(_png, function) if name == "plot_tree" else function
            times.append(best_time(partial(call, model, **options), min(2.0, 20 * scale)))
        yield Row(work, times[0], "scikit-learn", times[1])
