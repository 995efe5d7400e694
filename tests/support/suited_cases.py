"""Seeded combinations that meet the conditions of one of the faster methods of growth.

The tables of `combinations.random_case` seldom do, or never.
"""

import numpy as np
from combinations import Case, Dice, forest_settings, tree_settings
from grow_requests import random_targets, random_weights

import fasttree
from fasttree.grow.cpu import cut_bits, merged

# Each method's name in `CpuContext.count_paths`, and the limits under which small fits take it.
METHODS = {
    "presorted_subtrees": {},
    "lane_searches": {},
    "bit_searches": {"min_cut_bit_rows": 0, "max_mean_cuts": 16, (cut_bits, "_MIN_DEPTHS"): 0},
    "tallied_blocks": {"tally_line_cost": 0, "histogram_bytes": 1 << 26},
    "merged_trees": {"min_merged_rows": 0, (merged, "_MIN_DEPTHS"): 0},
}
_ODD_VALUES = [-np.inf, -1e308, -1.0, -0.0, 0.0, 5e-324, 1.0, 1 + 2.0**-52, 1e308, np.inf]


def _column(dice, n_rows, n_values):
    """The first rows hold different values."""
    values = dice.random.normal(size=n_values)
    if n_values < len(_ODD_VALUES) and dice.chance(0.3):
        values = dice.random.choice(_ODD_VALUES, n_values, replace=False)
    return np.append(values, dice.random.choice(values, n_rows))[:n_rows]


def _table(dice, method, n_rows):
    n_features = dice.pick(1, 2, 3, 8, 9, 17, 33, 65)
    counts = [1, 2, 2, 3, 7, 16, 200]
    if method == "bit_searches":
        counts = [1, 2, 2, 3, 5, 17][: 6 if n_features < 8 else 5 if n_features < 33 else 3]
    if method == "tallied_blocks":
        counts = counts[:-1]
    n_values = [max(2, dice.pick(*counts)), *dice.random.choice(counts, n_features - 1)]
    table = np.column_stack([_column(dice, n_rows, count) for count in n_values])
    if method not in ("presorted_subtrees", "bit_searches"):
        table[dice.random.random(table.shape) < dice.pick(0, 0.1)] = np.nan
    if method == "merged_trees":
        table = table[np.arange(n_rows) % dice.pick(2, 7, 15)]
    return table


def suited_case(method, seed, has_usual_kernels):
    """A case that takes one of `METHODS`. Other tests compile the usual variants of kernels too."""
    dice = Dice([seed, list(METHODS).index(method)])
    is_shallow = method == "tallied_blocks"  # The reference is slow on many nodes.
    sizes = (250, 700) if method in ("tallied_blocks", "merged_trees") else (20, 33, 64)
    n_rows = dice.pick(*sizes)
    table = _table(dice, method, n_rows + dice.pick(1, 9, 140))
    X = table[:n_rows]
    n_classes = dice.pick(2, 3, 7) if method == "merged_trees" or dice.chance(0.5) else 0
    y = random_targets(dice.random, X, n_classes)
    weights = random_weights(dice.random, n_rows)
    if method in ("presorted_subtrees", "merged_trees", "tallied_blocks"):
        weights = dice.pick(None, dice.random.choice([0, 1, 1, 2, 30], n_rows))

    settings = tree_settings(dice, n_rows, X.shape[1]) | forest_settings(dice)
    settings |= {"max_depth": 3 if is_shallow else dice.pick(None, None, 3), "max_samples": None}
    settings["max_bins"] = dice.pick(5, 255, "auto" if n_rows <= 255 else 255)
    settings["min_weight_fraction_leaf"] = dice.pick(0.0, 0.0, 0.05)
    if n_classes and method != "presorted_subtrees" and not has_usual_kernels:
        settings["criterion"] = dice.pick("gini", "entropy")
    if method == "presorted_subtrees":
        settings |= {"min_weight_fraction_leaf": 0.0, "max_features": dice.pick(None, 0.3)}
    if method == "tallied_blocks":
        settings |= {"max_features": None, "min_samples_leaf": 1}
    if method == "merged_trees":
        settings |= {"min_samples_split": 2, "min_samples_leaf": 1}
        if n_classes == 2 and dice.chance(0.3):
            settings["monotonic_cst"] = dice.random.integers(-1, 2, X.shape[1])
    is_extra = method == "lane_searches" or (method == "merged_trees" and dice.chance(0.3))
    kind = "ExtraTrees" if is_extra else "RandomForest"
    estimator = getattr(fasttree, kind + ("Classifier" if n_classes else "Regressor"))
    return Case(X, table[n_rows:], y, weights, estimator(**settings))
