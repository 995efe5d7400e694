"""The model file, beside joblib on scikit-learn's forest"""

import functools
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

import joblib
from sklearn import ensemble

import fasttree
from bench.report import megabytes
from bench.targets import Row, best_time
from fasttree.datasets import make_table

_ROWS = {"classification": 50_000, "regression": 20_000}


def _compare(task: str, scale: float, folder: Path) -> Iterator[Row]:
    X, y = make_table(max(50, int(_ROWS[task] * scale)), task)
    name = "RandomForest" + ("Classifier" if task == "classification" else "Regressor")
    settings = {"max_features": "sqrt", "n_jobs": -1, "random_state": 0}
    ours, theirs = (getattr(own, name)(**settings).fit(X, y) for own in (fasttree, ensemble))
    own_path, their_path = folder / "ours", folder / "theirs"
    timed = functools.partial(best_time, budget=min(1.0, scale))
    work = f"100 trees, {task}, {len(y):,} rows"
    save = timed(lambda: ours.save(own_path)), timed(lambda: joblib.dump(theirs, their_path))
    load = timed(lambda: fasttree.load(own_path)), timed(lambda: joblib.load(their_path))
    yield Row(f"save, {work}", save[0], "joblib", save[1], 2, remark="only ours waits for the disk")
    yield Row(f"load, {work}", load[0], "joblib", load[1], 2, remark="only ours checks the file")
    sizes = own_path.stat().st_size, their_path.stat().st_size
    yield Row(f"size, {work}", sizes[0], "joblib", sizes[1], 3, text=megabytes)
    both = [timed(lambda own=own: pickle.loads(pickle.dumps(own, 5))) for own in (ours, theirs)]
    yield Row(f"pickle and unpickle, {work}", both[0], "scikit-learn", both[1])


def measure(scale: float, data: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for task in _ROWS:
            yield from _compare(task, scale, Path(folder))
