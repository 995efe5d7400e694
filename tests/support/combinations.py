"""Seeded combinations of a table, the forms that it can take, targets and an estimator."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from grow_requests import random_table, random_targets, random_weights
from scipy import sparse

import fasttree

KINDS = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
DTYPES = ("f8", "f8", "f8", "f4", "f4", "f2", ">f8", ">f4", "i8", "i4", "i2", "u1", "i1", "?")


class Dice:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share):
        return self.random.random() < share


class Case(NamedTuple):
    """`X` and `X_new` are arrays or pandas frames. `model` is not fitted."""

    X: Any
    X_new: Any
    y: np.ndarray
    weights: np.ndarray | None
    model: Any


def _numbers(dice, n_rows, n_features):
    X = random_table(dice.random, n_rows, n_features)
    X[:, 0] = dice.pick(*[X[:, 0]] * 5, 1 + 2.0**-52 * X[:, 0], 5e-324 * X[:, 0], 1e300 * X[:, 0])
    if dice.chance(0.2):
        X[dice.random.random(X.shape) < 0.8] = dice.pick(0.0, -0.0)
    return X


def _as_dtype(X, dtype):
    return (X if np.dtype(dtype).kind == "f" else np.nan_to_num(X).clip(-99, 99)).astype(dtype)


def _column(dice, numbers):
    """A pandas column of some kind, which is missing where `numbers` is, if it can be."""
    codes = pd.Series(numbers).rank(method="dense") % dice.pick(2, 5, 70, 200)
    text = codes.map("level {:.0f}".format, na_action="ignore").astype("string")
    order = dice.random.permutation(text.dropna().unique())
    return dice.pick(
        lambda: _as_dtype(numbers, dice.pick("f8", "f8", "f4", "i8", "i1", "?")),
        lambda: codes.astype(dice.pick("Int64", "UInt8", "Float32")),
        lambda: text,
        lambda: text.astype("category"),
        lambda: text.astype(pd.CategoricalDtype(order, ordered=True)),
        lambda: pd.to_datetime(codes + 20_000, unit=dice.pick("D", "s", "ns")),
        lambda: pd.to_timedelta(codes, unit="s"),
    )()


def _targets(dice, numbers, is_classifier, criterion):
    def output():
        n_classes = dice.pick(1, 2, 2, 2, 3, 7, 20) if is_classifier else 0
        return random_targets(dice.random, numbers, n_classes)

    y = np.column_stack([output() for _ in range(dice.pick(1, 1, 1, 1, 2, 3))])
    if is_classifier:
        y = dice.pick(y, y, 3 * y - 5, y.astype(str), y.astype(float), y > 0)
    elif criterion == "poisson":
        y = np.maximum(y, 0) + (y.max(axis=0) <= 0)
    if not is_classifier and dice.chance(0.2):
        y = y.astype(np.float32) if abs(y).max() > 1e-30 else y
    return y[:, 0] if y.shape[1] == 1 else y


def tree_settings(dice, n_rows, n_features):
    pick = dice.pick
    return {
        # The reference is slow on many nodes.
        "max_depth": pick(None, None, None, 1, 3, 6) if n_rows <= 40 else pick(1, 2, 3, 4),
        "min_samples_split": pick(2, 2, 2, 5, 0.2),
        "min_samples_leaf": pick(1, 1, 1, 1, 3, 0.1),
        "min_weight_fraction_leaf": pick(0.0, 0.0, 0.0, 0.0, 0.1, 0.5),
        "max_features": pick(None, None, "sqrt", "log2", 1, n_features, 0.7),
        "max_leaf_nodes": pick(None, None, None, None, 2, 5, 12),
        "min_impurity_decrease": pick(0.0, 0.0, 0.0, 0.0, 0.0023),
        "ccp_alpha": pick(0.0, 0.0, 0.0, 0.0, 1e-30, 0.0137),
        "random_state": int(dice.random.integers(2**32)),
    }


def forest_settings(dice):
    bootstrap = dice.chance(0.6)
    return {
        "n_estimators": dice.pick(1, 2, 2, 3),
        "bootstrap": bootstrap,
        "oob_score": bootstrap and dice.chance(0.4),
        "max_samples": dice.pick(None, None, 5, 90) if bootstrap else None,
        "warm_start": dice.chance(0.2),
    }


def _feature_settings(dice, X, y, is_classifier):
    if isinstance(X, pd.DataFrame):
        kinds = [getattr(dtype, "ordered", dtype != "string") for dtype in X.dtypes]
        categorical, setting = ~np.array(kinds, bool), "from_dtype"
    else:
        categorical = dice.random.random(X.shape[1]) < dice.pick(0, 0, 0, 0.5)
        categorical &= ~np.isinf(X).any(axis=0)
        setting = dice.pick(categorical, np.flatnonzero(categorical).tolist())
    settings = {"categorical_features": setting}
    if y.ndim == 1 and not (is_classifier and len(np.unique(y)) != 2) and dice.chance(0.25):
        settings["monotonic_cst"] = dice.random.integers(-1, 2, X.shape[1]) * ~categorical
    return settings


def random_case(seed, wide_bins):
    """With `wide_bins`, a feature may need codes of two bytes, which have kernels of their own."""
    dice = Dice(seed)
    sizes = [(1, 8), (8, 20), (8, 20), (20, 41), (41, 250)] * 6 + [(300, 900), (4000, 9000)]
    n_rows = int(dice.random.integers(*dice.pick(*sizes)))
    n_features = dice.pick(1, 2, 2, 3, 3, 5, 9, 19)
    with np.errstate(all="ignore"):
        numbers = _numbers(dice, n_rows + dice.pick(1, 9, 70, 300), n_features)
        if dice.chance(0.35):
            table = pd.DataFrame(
                {f"x{f}": _column(dice, cells) for f, cells in enumerate(numbers.T)}
            )
        else:
            table = _as_dtype(numbers, dice.pick(*DTYPES))
        X, is_classifier = table[:n_rows], dice.chance(0.5)
        regression = ("squared_error", "squared_error", "friedman_mse", "absolute_error", "poisson")
        criteria = ("gini", "gini", "gini", "entropy", "log_loss") if is_classifier else regression
        criterion = dice.pick(*criteria)
        y = _targets(dice, numbers[:n_rows], is_classifier, criterion)
    weights = random_weights(dice.random, n_rows)

    kind = dice.pick(*KINDS)
    settings = tree_settings(dice, n_rows, n_features)
    settings |= _feature_settings(dice, X, y, is_classifier)
    settings["max_bins"] = dice.pick("auto", "auto", "auto", 2, 5, 32, 255, 1000, 65_535)
    if n_rows > 255 and not wide_bins:
        settings["max_bins"] = "auto" if n_rows > 4096 else dice.pick(5, 32, 255)
    is_forest = kind in ("RandomForest", "ExtraTrees")
    settings |= forest_settings(dice) if is_forest else {"splitter": dice.pick("best", "random")}
    if is_classifier and dice.chance(0.3):
        given = [{labels[0].item(): 2.5} for labels in y.reshape(n_rows, -1).T]
        balanced = ["balanced", "balanced_subsample"][: 1 + is_forest]
        settings["class_weight"] = dice.pick(given if y.ndim > 1 else given[0], *balanced)
    estimator = getattr(fasttree, kind + ("Classifier" if is_classifier else "Regressor"))
    return Case(X, table[n_rows:], y, weights, estimator(criterion=criterion, **settings))


def _mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def _array_form(dice, X, folder):
    exact = X.astype(np.float64)
    matrix = dice.pick(sparse.csr_matrix, sparse.csc_array, sparse.coo_array)
    return dice.pick(
        lambda: X,
        lambda: np.asfortranarray(X),
        lambda: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
        lambda: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda: np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
        lambda: np.ma.array(np.where(np.isnan(exact), 7, exact), mask=np.isnan(exact)),
        lambda: dice.pick(exact.tolist(), exact.astype(object), pd.DataFrame(exact)),
        lambda: matrix(X if X.dtype.isnative and X.dtype != np.float16 else exact),
        lambda: _mapped(dice.pick(X, np.asfortranarray(X)), folder),
    )()


def _parquet(dice, table, folder):
    cuts = [0, *sorted(dice.random.integers(len(table) + 1, size=dice.pick(0, 2))), len(table)]
    for part in range(len(cuts) - 1):
        rows = table[cuts[part] : cuts[part + 1]]
        pq.write_table(rows, folder / f"{part}.parquet", row_group_size=1 + len(table) // 3)
    return str(folder)


def _frame_form(dice, X, folder):
    table = pa.Table.from_pandas(X, preserve_index=False)
    ordered = {name: X[name].cat.categories for name in X if getattr(X[name].dtype, "ordered", 0)}
    enums = {name: pl.Enum(list(levels)) for name, levels in ordered.items()}
    return dice.pick(
        lambda: X,
        lambda: pa.concat_tables([table[: len(X) // 2], table[len(X) // 2 :]]),
        lambda: pl.from_arrow(table).cast(dict.fromkeys(enums, pl.String)).cast(enums),
        lambda: _parquet(dice, table, folder),
    )()


def another_form(dice, X, folder):
    """The same values in another container or layout. Its files go to the new `folder`."""
    folder.mkdir()
    return (_frame_form if isinstance(X, pd.DataFrame) else _array_form)(dice, X, folder)
