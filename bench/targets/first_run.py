"""The first run of each common path, with no kernel compiled.

Each is a whole process, imports included, beside the same process once the kernels are cached.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from bench.targets import Row
from fasttree.datasets import make_table

_MOST_SECONDS = 15
_OPENING = """
import fasttree, pandas
frame = pandas.read_parquet("table.parquet")
y, town = frame.pop("y"), frame.pop("town")
"""
_SCRIPTS = {
    "a forest of two classes, and predict": (
        "fasttree.RandomForestClassifier(10).fit(frame, y > 0).predict(frame)"
    ),
    "a regression tree, and predict": (
        "fasttree.DecisionTreeRegressor().fit(frame, y).predict(frame)"
    ),
    "a forest of many classes, with a column of text": (
        "fasttree.RandomForestClassifier(10).fit(frame.assign(town=town), y.round())"
    ),
    "a tree, its text and SHAP values": (
        "tree = fasttree.DecisionTreeClassifier(max_depth=4).fit(frame, y > 0)\n"
        "fasttree.export_text(tree), tree.shap_values(frame)"
    ),
}
_COMMANDS = {
    "fasttree demo": ["demo"],
    "fasttree fit, 10 trees": ["fit", "table.csv", "--target", "y", "--trees", "10", "-o", "m.ft"],
    "fasttree predict": ["predict", "m.ft", "table.csv", "-o", "out.csv"],
}


def _run(arguments, folder, cache):
    start, env = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=env, check=True, capture_output=True
    )
    return time.perf_counter() - start


def measure(scale, data):
    X, y = make_table(max(1000, int(20_000 * scale)), "regression")
    frame = (
        pd.DataFrame(X).add_prefix("x").assign(y=y, town=[f"town {n % 9}" for n in range(len(y))])
    )
    paths = {name: ["-m", "fasttree", *own] for name, own in _COMMANDS.items()}
    paths |= {name: ["-c", _OPENING + script] for name, script in _SCRIPTS.items()}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(Path(folder, "table.parquet"))
        frame.drop(columns="town").to_csv(Path(folder, "table.csv"), index=False)
        for name, arguments in paths.items():
            cache = tempfile.mkdtemp(dir=folder)
            first, later = (_run(arguments, folder, cache) for _ in range(2))
            remark = f"{later:.1f} s from the cache"
            yield Row(name, first, "the limit", _MOST_SECONDS, 1, True, remark=remark)
