"""Out-of-bag permutation importance by any scorer of scikit-learn.

A score such as AUC is no sum over rows, so the kernel cannot add it up. It reports the leaves that
shuffled rows move to instead. The out-of-bag rows of several trees are pooled, each with its own
tree's prediction, and the scorer is called on that pool once for each feature and repeat.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fasttree.inspection.permutation import (
    NO_ROWS_TO_SHUFFLE,
    Shuffle,
    TrainingRows,
    leaf_predictions,
    shuffled_leaves,
)
from fasttree.model.model import Model
from fasttree.model.packing import take_tree
from fasttree.model.summary import leaf_entries
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.records import Trees

Scorer = Callable[..., float]

# A pool's trees times the training rows. Fewer would cost calls, and more would cost memory.
_POOL_SIZE = 1 << 19
_MAX_CELLS_PER_ROW = 4  # Up to which counting is faster than sorting.
_ONLY_PREDICTIONS = (
    "The scorer gets a stand-in for the rows, which it may only pass to predict or predict_proba. "
    "Build it with sklearn.metrics.make_scorer."
)


class _Answers:
    """The distinct predictions of some trees, numbered from 0.

    Attributes
    ----------
    numbers : list of ndarray of shape (n_nodes,)
        For each tree, the number of each leaf's answer.
    predictions : ndarray of shape (n_answers, n_outputs)
        Values, or class numbers.
    shares : sparse matrix of shape (n_answers, n_classes), or None
    """

    def __init__(self, model: Model, trees: list[Trees], needs_shares: bool) -> None:
        output_spec = model.output_spec
        is_leaf = [tree.nodes["link"] <= 0 for tree in trees]
        leaves = [tree.nodes[mask] for tree, mask in zip(trees, is_leaf, strict=True)]
        predictions = np.concatenate(
            [leaf_predictions(t, output_spec)[mask] for t, mask in zip(trees, is_leaf, strict=True)]
        )
        if needs_shares or output_spec.n_outputs > 1:
            # A leaf that lists several classes or outputs counts as an answer of its own.
            nodes = np.concatenate(leaves)
            keys = np.where(nodes["link"] == 0, nodes["value"], -1 - np.arange(len(nodes)))
        else:
            keys = predictions[:, 0]
        _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
        self.predictions = predictions[examples]
        self.numbers = [np.zeros(len(mask), np.int32) for mask in is_leaf]
        by_tree = np.split(numbers, np.cumsum(list(map(len, leaves)))[:-1])
        for by_node, mask, by_leaf in zip(self.numbers, is_leaf, by_tree, strict=True):
            by_node[mask] = by_leaf

        self.shares: Any = None
        if needs_shares:
            shares = map(partial(_leaf_shares, model), trees, leaves)
            self.shares = sparse.vstack(list(shares), "csr")[examples]


def _leaf_shares(model: Model, tree: Trees, leaves: np.ndarray) -> Any:
    n_classes = model.output_spec.n_classes
    if model.output_spec.is_scalar:
        seconds = leaves["value"]
        return sparse.csr_array(np.column_stack([1 - seconds, seconds])[:, :n_classes])
    rows, classes, shares = leaf_entries(tree, leaves)
    return sparse.csr_array((shares, (rows, classes)), (len(leaves), n_classes))


class _Rows:
    """What a scorer gets as X: only the number of each row's answer."""

    def __init__(self, numbers: np.ndarray) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, key: Any) -> Any:
        raise TypeError(_ONLY_PREDICTIONS)


def _as_outputs(model: Model, values: np.ndarray) -> np.ndarray:
    """(n, n_outputs) values or class numbers, as `predict` gives them."""
    if model.classes:
        values = model.all_labels()[values.astype(np.intp)]
    return values[:, 0] if values.shape[1] == 1 else values


class _StandIn(BaseEstimator):
    """What a scorer gets as the estimator: it looks up the answers that the trees gave."""

    def __init__(self, model: Model, answers: _Answers) -> None:
        self.model = model
        self.answers = answers
        self._outputs = _as_outputs(model, answers.predictions)

    def predict(self, X: _Rows) -> np.ndarray:
        return self._outputs.take(X.numbers, axis=0)


class _Regressor(RegressorMixin, _StandIn):
    pass


class _Classifier(ClassifierMixin, _StandIn):
    @property
    def classes_(self) -> Any:
        classes = self.model.classes
        return classes[0] if len(classes) == 1 else list(classes)

    def predict_proba(self, X: _Rows) -> Any:
        shares = self.answers.shares[X.numbers].toarray()
        by_output = [shares[:, classes] for classes in self.model.output_spec.class_slices()]
        return by_output[0] if len(by_output) == 1 else by_output


def _takes_tallies(scorer: Scorer) -> bool:
    """Whether equal rows may be passed as one row of their total weight.

    That is known only of scikit-learn's own metrics. If its scorers change, this is just False.
    """
    metric = getattr(scorer, "_score_func", None)
    if metric is None or not getattr(metric, "__module__", "").startswith("sklearn.metrics."):
        return False
    refuses_weights = getattr(scorer, "_kwargs", {}).get("multi_class") == "ovo"
    return "sample_weight" in inspect.signature(metric).parameters and not refuses_weights


class _Pool:
    """The out-of-bag rows of some trees, which are scored together."""

    def __init__(
        self,
        model: Model,
        answers: _Answers,
        rows: TrainingRows,
        pooled: np.ndarray,
        scorer: Scorer,
    ) -> None:
        self._model = model
        self._scorer = scorer
        self._stand_in = (_Classifier if model.classes else _Regressor)(model, answers)
        self._weights = rows.weights[pooled] if (rows.weights != 1).any() else None
        self._n_answers = len(answers.predictions)
        self._is_tallied = len(model.classes) == 1 and _takes_tallies(scorer)
        truth = rows.truth[pooled]
        self._truth = truth[:, 0].astype(np.intp) if self._is_tallied else _as_outputs(model, truth)

    def score(self, numbers: np.ndarray) -> float:
        """The score if each row gets the answer of that number."""
        y, weights = self._truth, self._weights
        if self._is_tallied:
            numbers, y, weights = self._tally(numbers)
        weighting = {} if weights is None else {"sample_weight": weights}
        return float(self._scorer(self._stand_in, _Rows(numbers), y, **weighting))

    def _tally(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct pairs of an answer and a label, and their weights. They are often few."""
        (labels,) = self._model.classes
        cells = numbers * len(labels) + self._truth
        if self._n_answers * len(labels) <= _MAX_CELLS_PER_ROW * len(cells):
            totals = np.bincount(cells, self._weights)
            distinct = np.flatnonzero(totals)
            totals = totals[distinct]
        else:
            distinct, positions = np.unique(cells, return_inverse=True)
            totals = np.bincount(positions, self._weights)
        numbers, classes = np.divmod(distinct, len(labels))
        return numbers, labels[classes], totals


class _Moves(NamedTuple):
    """One tree's answers to its out-of-bag `rows`: the `usual` ones, and the changed ones.

    `changes` gives, for a feature and a repeat, positions in `rows` and their new answers.
    """

    rows: np.ndarray
    usual: np.ndarray
    changes: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]


def _find_moves(
    model: Model,
    rows: TrainingRows,
    shuffle: Shuffle,
    n_repeats: int,
    job: tuple[int, np.ndarray],
) -> _Moves | None:
    number, answer_of_node = job
    order = shuffle(number)
    if len(order) < 2:
        return None
    n_shifts = min(n_repeats, len(order) - 1)
    usual = np.full(len(order), answer_of_node[0])  # That of a tree of one leaf.
    found = []
    for block in shuffled_leaves(model, number, rows, order, n_shifts):
        usual_answers = answer_of_node[block.usual]
        usual[block.start : block.start + len(usual_answers)] = usual_answers
        answers = answer_of_node[block.leaves]
        changed = np.flatnonzero(answers != usual_answers[block.rows])
        keys = block.features[changed] * n_shifts + block.shifts[changed]
        found.append((keys, (block.start + block.rows[changed]).astype(np.int32), answers[changed]))
    changes = {}
    if found:
        keys, positions, answers = map(np.concatenate, zip(*found, strict=True))
        by_key = keys.argsort(kind="stable")  # Each block is sorted, so this merges them.
        starts = np.flatnonzero(np.diff(keys[by_key], prepend=-1))
        for group in np.split(by_key, starts)[1:]:
            feature, shift = divmod(int(keys[group[0]]), n_shifts)
            for repeat in range(shift, n_repeats, n_shifts):
                changes[feature, repeat] = positions[group], answers[group]
    return _Moves(order, usual, changes)


def _add_falls(pool: _Pool, moves: list[_Moves], weight: float, falls: np.ndarray) -> None:
    """Add `weight` times each fall in the pool's score to `falls` (n_features, n_repeats)."""
    usual = np.concatenate([tree.usual for tree in moves], dtype=np.intp)
    usual_score = pool.score(usual)
    by_shuffle = defaultdict(list)
    start = 0
    for tree in moves:
        for key, change in tree.changes.items():
            by_shuffle[key].append((start, *change))
        start += len(tree.rows)
    for key, changes in by_shuffle.items():
        numbers = usual.copy()
        for start, positions, answers in changes:
            numbers[start:][positions] = answers
        falls[key] += weight * (usual_score - pool.score(numbers))


def score_falls(
    model: Model,
    rows: TrainingRows,
    shuffle: Shuffle,
    scorer: Scorer,
    n_repeats: int,
    n_threads: int,
) -> np.ndarray:
    """(n_features, n_repeats) the falls in the score: the mean over the pools, by their weight.

    The scorer runs on the calling thread only, since it may be the user's own code.
    """
    needs_shares = bool(model.classes) and getattr(scorer, "_response_method", "") != "predict"
    find_moves = partial(_find_moves, model, rows, shuffle, n_repeats)
    falls = np.zeros((model.schema.n_features, n_repeats))
    total_weight = 0.0
    for start, stop in even_ranges(model.n_trees, model.n_trees * len(rows.truth) // _POOL_SIZE):
        numbers = range(start, stop)
        answers = _Answers(model, [take_tree(model.trees, n) for n in numbers], needs_shares)
        jobs = list(zip(numbers, answers.numbers, strict=True))
        if moves := list(filter(None, run_jobs(find_moves, jobs, n_threads))):
            pooled = np.concatenate([tree.rows for tree in moves])
            weight = (rows.weights[pooled] / rows.weights.max()).sum()
            _add_falls(_Pool(model, answers, rows, pooled, scorer), moves, weight, falls)
            total_weight += weight
    if not total_weight:
        raise ValueError(NO_ROWS_TO_SHUFFLE)
    return falls / total_weight
