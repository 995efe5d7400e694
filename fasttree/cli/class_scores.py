"""Score a classifier beside the baseline: over all classes, and class by class."""

import math
from typing import Any, NamedTuple

import numpy as np

from fasttree.cli import metrics
from fasttree.cli.metrics import Weights
from fasttree.training.labels import encode_labels

_MAX_SHARES_KEPT = 1 << 25  # AUC needs every row's share of every class, at 8 bytes each.


class _Scores(NamedTuple):
    """`predicted` is (n_rows,), and the later arrays are (n_classes,)."""

    scores: dict[str, float]
    predicted: np.ndarray
    totals: np.ndarray
    recalls: np.ndarray
    precisions: np.ndarray
    aucs: np.ndarray


class ClassScorer:
    """Scores predictions of the labels `y`, by a model that was fitted on `train_y`.

    Classes are numbered as in the model. Those that it has not seen come after its own.
    """

    def __init__(self, y: Any, train_y: Any, train_weights: Weights) -> None:
        known, train_numbers = encode_labels(train_y, len(train_y), 1)
        totals = np.bincount(train_numbers, train_weights)
        self._priors = totals / totals.sum()
        present, numbers = encode_labels(y, len(y), 1)
        self._labels = list(dict.fromkeys([*known.tolist(), *present.tolist()]))
        number_of = {label: number for number, label in enumerate(self._labels)}
        self._truth = np.array([number_of[label] for label in present.tolist()], np.int32)[numbers]
        self._has_two_classes = len(known) == len(self._labels) == 2
        self._keeps_shares = len(known) <= 2 or len(y) * len(known) <= _MAX_SHARES_KEPT
        self.width = 2 + self._keeps_shares * len(known)  # Of what `condense` returns.

    def condense(self, shares: np.ndarray, first_row: int) -> np.ndarray:
        """What `score` needs of the `shares` (n, n_classes) of the rows from `first_row` on.

        The columns are the predicted class, the true class's share, and all shares if they fit.
        """
        truth = self._truth[first_row : first_row + len(shares)]
        return self._columns(shares.argmax(axis=1), shares, truth)

    def _columns(self, predicted: np.ndarray, shares: np.ndarray, truth: np.ndarray) -> np.ndarray:
        is_known = truth < shares.shape[1]
        true_shares = shares[np.arange(len(truth)), truth * is_known] * is_known
        kept = shares if self._keeps_shares else shares[:, :0]
        return np.column_stack([predicted, true_shares, kept])

    def score(self, condensed: np.ndarray, weights: Weights, rows: Any) -> dict[str, Any]:
        """The report on the `rows`, which are a mask or a slice."""
        truth = self._truth[rows]
        weights = None if weights is None else weights[rows]
        found = self._evaluate(truth, condensed[rows], weights)

        # The baseline treats all rows of a class alike, so one row can stand for them.
        present = np.flatnonzero(found.totals)
        priors = np.broadcast_to(self._priors, (len(present), len(self._priors)))
        guesses = self._columns(np.full(len(present), self._priors.argmax()), priors, present)
        baseline = self._evaluate(present, guesses, found.totals[present])

        n_rows = np.bincount(truth, minlength=len(self._labels))
        classes = [
            {
                "class": label,
                "n_rows": int(n_rows[number]),
                "share": float(found.totals[number] / found.totals.sum()),
                "recall": float(found.recalls[number]),
                "precision": float(found.precisions[number]),
                "auc": float(found.aucs[number]),
                "is_unseen": number >= len(self._priors),
            }
            for number, label in enumerate(self._labels)
        ]
        return {
            "scores": found.scores,
            "baseline_scores": baseline.scores,
            "positive_class": self._labels[self._rarer] if self._has_two_classes else None,
            "class_scores": classes,
            "confusion": self._confusion(truth, found.predicted, weights),
        }

    @property
    def _rarer(self) -> int:
        """The rarer of two classes in training, or the second if they tie."""
        return int(self._priors[1] <= self._priors[0])

    def _evaluate(self, truth: np.ndarray, condensed: np.ndarray, weights: Weights) -> _Scores:
        n_classes = len(self._labels)
        predicted = condensed[:, 0].astype(np.intp)
        shares = condensed[:, 2:]
        totals = np.bincount(truth, weights, n_classes)
        is_right = truth == predicted
        hits = np.bincount(truth, is_right if weights is None else is_right * weights, n_classes)
        with np.errstate(invalid="ignore"):
            recalls = hits / totals
            precisions = hits / np.bincount(predicted, weights, n_classes)

        def rank(number: int) -> tuple[float, float]:
            column = shares[:, number] if number < len(self._priors) else np.zeros(len(truth))
            return metrics.auc_and_average_precision(truth == number, column, weights)

        scores = {}
        aucs = np.full(n_classes, math.nan)
        if self._has_two_classes:
            scores["auc"], scores["average_precision"] = rank(self._rarer)
            aucs[:] = scores["auc"]
        elif self._keeps_shares:
            present = np.flatnonzero(totals)
            aucs[present] = [rank(number)[0] for number in present.tolist()]
            scores["auc"] = float(aucs[present].mean())
        scores["log_loss"] = metrics.log_loss(condensed[:, 1], weights)
        scores["balanced_accuracy"] = float(np.nanmean(recalls))
        scores["accuracy"] = float(hits.sum() / totals.sum())
        return _Scores(scores, predicted, totals, recalls, precisions, aucs)

    def _confusion(
        self, truth: np.ndarray, predicted: np.ndarray, weights: Weights
    ) -> list[dict[str, Any]]:
        """The cells of the confusion table that hold any rows."""
        n_classes = len(self._labels)
        cells, totals = metrics.tally(truth.astype(np.int64) * n_classes + predicted, weights)
        return [
            {
                "class": self._labels[cell // n_classes],
                "predicted": self._labels[cell % n_classes],
                "weight": total,
            }
            for cell, total in zip(cells.tolist(), totals.tolist(), strict=True)
        ]
