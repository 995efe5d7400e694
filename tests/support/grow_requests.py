"""Seeded growth problems, and the comparison of trees that two back ends grew for one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fasttree import bin_table
from fasttree.bootstrap import Bootstrap
from fasttree.criteria import ABSOLUTE_ERROR, ENTROPY, GINI, POISSON, SQUARED_ERROR
from fasttree.grow import cpu, grow_trees
from fasttree.grow.cpu.context import CpuContext
from fasttree.grow.request import CpuTuning, GrowRequest
from fasttree.model.packing import join_trees, take_tree
from fasttree_kernels.records import (
    CATEGORICAL,
    FEATURE_MASK,
    LISTED,
    Bins,
    Edges,
    Features,
    GrowthParams,
    Targets,
)
from fasttree_kernels.reference.level_sets import sides_of_levels

EXTRAS = ("levels", "outputs", "monotonic", "poisson", "absolute")


def random_table(random, n_rows, n_features):
    makers = [
        lambda: random.normal(size=n_rows),
        lambda: random.lognormal(0, 3, n_rows),
        lambda: random.integers(0, 2, n_rows),
        lambda: random.integers(0, 9, n_rows),
        lambda: random.integers(0, 200, n_rows),
        lambda: random.choice([-np.inf, -1.0, 2.0, np.inf], n_rows),
        lambda: np.zeros(n_rows),
    ]
    X = np.column_stack([makers[random.integers(len(makers))]() for _ in range(n_features)])
    X = X.astype(np.float64)
    X[random.random(X.shape) < random.choice([0, 0, 0, 0.05, 0.6], n_features)] = np.nan
    if n_features > 1 and random.random() < 0.3:
        X[:, -1] = X[:, 0]
    return X


def random_targets(random, X, n_classes):
    signal = np.tanh(np.nan_to_num(X[:, :3], nan=1.0)).sum(axis=1) + random.normal(size=len(X))
    if n_classes:
        ranks = signal.argsort().argsort()
        return (ranks * n_classes // len(X)).astype(np.int32)
    outlier = np.where(np.arange(len(X)) == random.integers(len(X)), 1e15, signal)
    kinds = [signal, signal.round(), 1e9 + signal, 1e-200 * signal, np.exp(5 * signal), outlier]
    return kinds[random.integers(len(kinds))]


def random_weights(random, n_rows):
    integers = random.integers(0, 4, n_rows).astype(np.float64)
    integers[0] = 1
    floats = random.random(n_rows) * (integers > 0)
    kinds = [None, None, integers, floats, 1e-200 * floats, np.exp(random.normal(0, 15, n_rows))]
    return kinds[random.integers(len(kinds))]


def random_request(seed, max_rows=300, max_depth=2**31 - 1, max_bins=None, criterion=None):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    n_rows = int(random.integers(1, max_rows) if seed % 8 else random.integers(1, 8))
    n_features = pick(1, 2, 5, 9, 20)
    X = random_table(random, n_rows, n_features)
    if criterion is None:
        criterion = pick(SQUARED_ERROR, SQUARED_ERROR, GINI, GINI, ENTROPY)
    n_classes = 0 if criterion == SQUARED_ERROR else pick(2, 2, 3, 7, 40)
    weights = random_weights(random, n_rows)
    bootstrap = None
    if random.random() < 0.4:
        weights, bootstrap = None, Bootstrap.over(n_rows, pick(n_rows, 3 * n_rows), weights)
    min_leaf = pick(1, 1, 1, 2, 7)
    params = GrowthParams(
        max_features=pick(n_features, n_features, 1, int(random.integers(n_features)) + 1),
        random_thresholds=pick(False, False, True),
        max_depth=min(max_depth, pick(2**31 - 1, 2**31 - 1, 1, 4)),
        min_samples_split=max(2 * min_leaf, pick(2, 2, 9)),
        min_samples_leaf=min_leaf,
        min_weight_fraction=pick(0.0, 0.0, 0.0, 0.03),
        min_impurity_decrease=pick(0.0, 0.0, 0.0, 0.002),
    )
    bins = bin_table(X, max_bins or pick("auto", "auto", 3, 32, 255, 1000)).bins
    targets = Targets(random_targets(random, X, n_classes), n_classes, weights)
    return GrowRequest(
        bins, targets, criterion, params, random.integers(2**31, size=pick(1, 1, 3)), bootstrap
    )


def fine_table(random, n_rows, n_features):
    """Mostly columns of more values than bins, in which nodes zoom and refine."""
    steps = np.arange(n_rows)
    makers = [
        lambda: random.normal(size=n_rows),
        lambda: random.lognormal(0, 5, n_rows),
        lambda: 1.6e9 + 1e6 * random.integers(0, 9, n_rows) + random.integers(0, 900, n_rows),
        lambda: random.random(n_rows) * (random.random(n_rows) < 0.6),
        lambda: random.integers(0, 400, n_rows),
        lambda: steps + random.normal(0, 3, n_rows),
        lambda: np.where(steps % 9, random.random(n_rows), random.choice([-np.inf, 1e308], n_rows)),
        lambda: 5e-324 * random.integers(-300, 300, n_rows),
        lambda: random.integers(0, 9, n_rows),
    ]
    X = np.column_stack([makers[random.integers(len(makers))]() for _ in range(n_features)])
    X = X.astype(np.float64)
    X[random.random(X.shape) < random.choice([0, 0, 0.02, 0.3], n_features)] = np.nan
    return X


def with_lossy_values(request, seed, max_rows=3000):
    """A request of the same settings on a new `fine_table`, whose values it holds.

    The rows of positive weight often lie in a few bins, adjacent or not, so that even a root zooms.
    """
    random = np.random.default_rng([seed, 2])
    n_rows = int(random.integers(400, max_rows))
    X = fine_table(random, n_rows, request.bins.codes.shape[1])
    with np.errstate(over="ignore"):
        X = X.astype(random.choice(["f4", "f8"]), order=random.choice(["C", "F"]))
    bins = bin_table(X, 255).bins
    ranks = X.argsort(axis=0).argsort(axis=0) / n_rows
    signal = np.sin(random.choice([3, 40, 900]) * ranks) * random.choice([1, 100])
    n_classes = request.targets.n_classes
    weights = random_weights(random, n_rows)
    if random.random() < 0.5:
        distances = (ranks[:, 0] - ranks[0, 0]) * (1, 4)[seed % 3 == 0] % 1
        is_near = np.minimum(distances, 1 - distances) < random.choice([0.005, 0.02, 0.1])
        weights = is_near * (1.0 if weights is None else weights)
    bootstrap = request.bootstrap and Bootstrap.over(n_rows, n_rows, weights)
    y = random_targets(random, signal, n_classes)
    return replace(
        request,
        bins=bins,
        targets=Targets(y, n_classes, None if bootstrap else weights),
        bootstrap=bootstrap,
        lossy_values=[None if kept else X[:, f] for f, kept in enumerate(bins.edges.lossless)],
    )


def clustered_request(n_rows=8000):
    """Only the rows of 12 scattered bins have weight, and some with NaN. So the root zooms."""
    random = np.random.default_rng(0)
    X = random.random((n_rows, 2))
    X[::200, 0] = np.nan
    bins = bin_table(X, 255).bins
    is_clustered = np.isin(bins.codes[:, 0], [*range(5, 255, 22), 255])
    y = np.sin(5000 * np.nan_to_num(X[:, 0])) + random.normal(0, 0.1, n_rows)
    params = GrowthParams(2, False, 4, 2, 1, 0.0, 0.0)
    targets = Targets(y, 0, 1.0 * is_clustered)
    return GrowRequest(bins, targets, SQUARED_ERROR, params, np.array([7]), lossy_values=list(X.T))


def with_extras(request, seed, extras=EXTRAS):
    """A request with one or more of `extras`, as far as they suit it and each other."""
    random = np.random.default_rng([seed, 1])
    chosen = {random.choice(extras), *(extra for extra in extras if random.random() < 0.25)}
    codes, edges = request.bins
    y, n_classes, weights = request.targets
    n_features = codes.shape[1]
    if "outputs" in chosen:
        # Two more outputs, of 2 and 4 classes that are numbered on, of which one or both are used.
        more = [random_targets(random, codes * 0.1, k if n_classes else 0) for k in (2, 4)]
        if n_classes:
            more = [more[0] + n_classes, more[1] + n_classes + 2]
        n_more = random.integers(1, 3)
        y = np.column_stack([y, *more[:n_more]])
        if n_classes:
            n_classes += sum((2, 4)[:n_more])
    if not n_classes and "poisson" in chosen:
        y = np.maximum(y, 0)
        request = replace(request, criterion=POISSON)
    elif not n_classes and "absolute" in chosen:
        request = replace(request, criterion=ABSOLUTE_ERROR)
    categorical = np.zeros(n_features, bool)
    directions = np.zeros(n_features, np.int8)
    if "levels" in chosen:
        categorical = (random.random(n_features) < 0.6) & (np.diff(edges.starts) <= 300)
        if request.lossy_values:
            categorical &= edges.lossless
    if "monotonic" in chosen and y.ndim == 1 and n_classes <= 2:
        directions[:] = random.integers(-1, 2, n_features) * ~categorical
    targets = Targets(y, int(n_classes), weights)
    features = Features(categorical, directions)
    return replace(request, targets=targets, features=features)


class Preorder(NamedTuple):
    """A tree in an order that no back end chooses. `shape` has its splits and its leaves' sizes."""

    shape: list
    values: np.ndarray
    weights: np.ndarray
    impurities: np.ndarray
    medians: np.ndarray


def in_preorder(tree, n_bins):
    nodes = tree.nodes.tolist()
    leaf_numbers = np.cumsum(tree.nodes["link"] <= 0) - 1
    shape = []
    values = []
    weights = []
    impurities = []
    medians = []
    waiting = [0]
    while waiting:
        node = waiting.pop()
        value, feature, link = nodes[node]
        medians += tree.node_values.reshape(len(nodes), -1)[node].tolist()
        medians += tree.node_impurities[node : node + 1].tolist()
        if link > 0:
            if feature & CATEGORICAL:
                n_levels = n_bins[feature & FEATURE_MASK]
                goes_right = sides_of_levels(tree.level_sets, tree.nodes[node], n_levels)
                value = np.packbits(goes_right).tobytes()
                feature &= ~LISTED
            shape.append(("split", feature, value))
            waiting += [node + link + 1, node + link]
            continue
        entries = slice(int(value), int(value) - link) if link else slice(0, 0)
        shape.append(("leaf", feature, tree.mixed_classes[entries].tolist()))
        leaf_values = tree.mixed_shares[entries].tolist() if link else [value]
        values += leaf_values
        weights.append(tree.leaf_weights[leaf_numbers[node]])
        impurities += tree.leaf_impurities[leaf_numbers[node] :][:1].tolist() * len(leaf_values)
    assert len(shape) == len(nodes)
    arrays = (np.array(numbers, np.float64) for numbers in (values, weights, impurities, medians))
    return Preorder(shape, *arrays)


def assert_same_trees(actual, expected, request):
    assert actual.node_starts.tolist() == expected.node_starts.tolist()
    n_bins = np.diff(request.bins.edges.starts)
    is_variance = request.criterion == SQUARED_ERROR
    for number in range(len(expected.node_starts) - 1):
        tree = in_preorder(take_tree(actual, number), n_bins)
        wanted = in_preorder(take_tree(expected, number), n_bins)
        assert tree.shape == wanted.shape
        spread = np.sqrt(wanted.impurities) if is_variance else 0
        scale = np.maximum(abs(wanted.values) + spread, 1e-190)
        assert (abs(tree.values - wanted.values) <= 1e-12 * scale).all()
        np.testing.assert_allclose(tree.weights, wanted.weights, rtol=1e-12)
        np.testing.assert_allclose(tree.medians, wanted.medians, rtol=1e-12, atol=1e-300)
        if len(tree.impurities):
            # An impurity is that of all outputs, and inherits the rounding of their values.
            scale = scale.reshape(-1, request.n_outputs).max(axis=1).repeat(request.n_outputs)
            slack = (spread + 1e-12 * scale) * scale if is_variance else scale + wanted.impurities
            assert (abs(tree.impurities - wanted.impurities) <= 1e-12 * slack).all()


def missing_alone_request(copies, criterion=SQUARED_ERROR):
    """Right of the first split, NaN alone would keep the constraint only if it could go left."""
    X = np.repeat([0, 1, 2, np.nan, np.nan], copies)[:, None]
    targets = Targets(np.repeat([-100.0, 5, 5, 0, 0], copies), 0, None)
    params = GrowthParams(1, False, 9, 2, 1, 0.0, 0.0)
    features = Features(np.zeros(1, bool), np.ones(1, np.int8))
    return GrowRequest(
        bin_table(X).bins, targets, criterion, params, np.zeros(1, np.int64), features=features
    )


def many_levels_request(n_rows, n_classes):
    """Mostly the order of the bins wins: the target follows the levels' numbers, with noise."""
    random = np.random.default_rng(n_rows)
    X = np.column_stack([random.integers(60, size=n_rows), random.normal(size=n_rows)])
    X[random.random(n_rows) < 0.2, 0] = np.nan
    bins = bin_table(X, categorical_features=[0]).bins
    y = bins.codes[:, 0] / 20 + random.normal(size=n_rows)
    y = (y.argsort().argsort() * n_classes // n_rows).astype(np.int32) if n_classes else y
    params = GrowthParams(2, False, 5, 2, 1, 0.0, 0.0)
    features = Features(np.array([True, False]), np.zeros(2, np.int8))
    return GrowRequest(
        bins,
        Targets(y, n_classes, None),
        GINI if n_classes else SQUARED_ERROR,
        params,
        np.array([7]),
        features=features,
    )


def wide_column_request(n_levels, n_rows, effects, max_depth=2**31 - 1, max_features=2):
    """A categorical column of which the rows hold any of `n_levels` levels, and a numeric one.

    `effects(random, n)` draws what each level adds to the target.
    """
    random = np.random.default_rng(n_levels)
    levels = random.integers(n_levels + 1, size=n_rows)
    levels[:3] = 0, n_levels - 1, n_levels  # The last code is NaN's.
    numbers = random.integers(200, size=n_rows)
    values = np.r_[np.arange(n_levels), np.arange(200)].astype(np.float64)
    edges = Edges(
        starts=np.array([0, n_levels, n_levels + 200]),
        uppers=values,
        centres=values,
        lossless=np.ones(2, bool),
        missing=np.array([True, False]),
    )
    y = effects(random, n_levels + 1)[levels] + (numbers > 70)
    return GrowRequest(
        Bins(np.column_stack([levels, numbers]).astype(np.uint16), edges),
        Targets(y, 0, None),
        SQUARED_ERROR,
        GrowthParams(max_features, False, max_depth, 2, 1, 0.0, 0.0),
        np.array([7]),
        features=Features(np.array([True, False]), np.zeros(2, np.int8)),
    )


FADING_CRITERIA = [
    (SQUARED_ERROR, 0),
    (POISSON, 0),
    (ABSOLUTE_ERROR, 0),
    (GINI, 2),
    (GINI, 3),
    (ENTROPY, 3),
]


def fading_penalty_request(criterion, n_classes):
    """Levels of a few rows each, which win the root only because their penalty fades."""
    spread = 0.58 if n_classes else 0.72
    request = wide_column_request(600, 3000, lambda random, n: random.normal(0, spread, n), 2)
    y = request.targets.values + 5
    if n_classes:
        y = (y.argsort().argsort() * n_classes // len(y)).astype(np.int32)
    return replace(request, targets=Targets(y, n_classes, None), criterion=criterion)


def check(request, n_threads, **tuning):
    """Compare with the reference, and return how often each fast path ran."""
    context = CpuContext(replace(request, n_threads=n_threads, cpu_tuning=CpuTuning(**tuning)))
    trees = join_trees(cpu.grow_in(context))
    assert_same_trees(trees, grow_trees(request, "reference"), request)
    return context.count_paths()
