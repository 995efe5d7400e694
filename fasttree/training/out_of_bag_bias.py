"""Whether the rows that a forest left out of bag can speak for all of its training rows.

A bootstrap draws rows in proportion to their weights, so heavy rows are seldom or never out of bag.
A figure from the others then describes another table, such as one without its rare class. The same
holds if the trees draw nearly all rows of some class.
"""

from collections import Counter
from typing import Any, NamedTuple, Self

import numpy as np

from fasttree.model.model import Model

# The most that the scored rows may lack of a class, of the rows or of the variance of y.
_MAX_SHARE_LOST = 0.02
_MAX_WEIGHT_LOST = 0.1
# Rows need the votes of this many trees, or of this share of a small forest, to be predicted about
# as the forest would predict them. An ordinary bootstrap gives them 37% of the trees.
_MIN_VOTES = 10
_MIN_VOTE_SHARE = 0.1
_GROWTH_FACTORS = (2, 3, 5, 10, 20, 50)


class Coverage(NamedTuple):
    """What a forest's bootstraps leave of each row, on average over the seeds.

    Attributes
    ----------
    n_trees : int
    votes : ndarray of shape (n_rows,)
        The number of trees that do not draw the row.
    always_drawn : ndarray of shape (n_rows,)
        The chance that every tree draws it.
    draws : ndarray of shape (n_rows,)
        How often it is drawn in all, which is in proportion to its weight.
    """

    n_trees: int
    votes: np.ndarray
    always_drawn: np.ndarray
    draws: np.ndarray

    @classmethod
    def of(cls, model: Model) -> Self:
        """All of the model's fits must have had the same rows."""
        samplings = {id(batch.sampling): batch.sampling for batch in model.batches}
        tree_counts = Counter(id(batch.sampling) for batch, _ in model.batches_and_seeds())
        n_rows = model.batches[0].sampling.n_rows
        votes = np.zeros(n_rows)
        always_drawn = np.ones(n_rows)
        draws = np.zeros(n_rows)
        for key, n_trees in tree_counts.items():
            if method := samplings[key].method:
                mean_draws, missed = method.expected_draws()
                votes += n_trees * missed
                always_drawn *= (1 - missed) ** n_trees
                draws += n_trees * mean_draws
        return cls(model.n_trees, votes, always_drawn, draws)

    def take(self, rows: np.ndarray) -> "Coverage":
        return Coverage(self.n_trees, self.votes[rows], self.always_drawn[rows], self.draws[rows])

    def grown(self, factor: int) -> "Coverage":
        """That of a forest with `factor` times as many trees."""
        votes = factor * self.votes
        return Coverage(factor * self.n_trees, votes, self.always_drawn**factor, self.draws)

    def fair_counts(self) -> np.ndarray | None:
        """How often each row should count in a tree that leaves it out, for all to count alike.

        None if all rows are out of bag equally often.
        """
        if np.allclose(self.votes, self.votes[0], rtol=1e-6, atol=0):
            return None
        # A row that is ever out of bag has one vote at least, which bounds its count.
        chances = np.maximum(1 - self.always_drawn, np.finfo(float).eps)
        return self.votes.mean() / np.maximum(self.votes / chances, 1)


def check_same_groups(groups_by_fit: list[np.ndarray | None]) -> None:
    """A tree that drew single rows, or other groups, has seen part of a group that is scored."""
    first: Any = groups_by_fit[0]
    others: Any = {id(groups): groups for groups in groups_by_fit}.values()
    if not all(np.array_equal(first, groups) for groups in others):
        raise ValueError("Out-of-bag rows need the same groups in every fit of a warm start.")


def _has_sampler(model: Model) -> bool:
    return any(batch.sampling.sampler for batch in model.batches)


def _mean_by_group(model: Model, truth: np.ndarray, values: np.ndarray) -> dict[str, float]:
    """The mean of `values` in each class, or over all rows of a regression, by the rows' name."""
    if not model.classes:
        return {"the rows": values.mean()}
    means = {}
    outputs = zip(model.classes, truth.T, model.output_spec.first_classes, strict=True)
    for output, (classes, numbers, first) in enumerate(outputs):
        positions = numbers.astype(np.intp) - first
        counts = np.bincount(positions)
        sums = np.bincount(positions, values)
        place = f" in output {output}" if len(model.classes) > 1 else ""
        for position in np.flatnonzero(counts):
            name = f"the rows of class '{classes[position]}'{place}"
            means[name] = sums[position] / counts[position]
    return means


def _variance_shares(truth: np.ndarray) -> np.ndarray:
    """(n_rows, n_outputs) each row's share of the variance. Zeros for a constant output."""
    scaled = truth / np.maximum(np.abs(truth).max(axis=0), np.finfo(float).tiny)
    squares = np.square(scaled - scaled.mean(axis=0))
    return squares / np.maximum(squares.sum(axis=0), np.finfo(float).tiny)


def find_lost_rows(model: Model, truth: np.ndarray, coverage: Coverage) -> str | None:
    """Name the rows that the out-of-bag ones lack, beyond what a random sample would lack."""
    chances = 1 - coverage.always_drawn
    if not chances.any():
        return "every tree draws every row"
    lost = np.maximum(1 - chances / chances.mean(), 0)
    shares = _mean_by_group(model, truth, lost)
    if not model.classes:
        shares["the variance of y"] = (lost @ _variance_shares(truth)).max()
    name = max(shares, key=shares.__getitem__)
    share = shares[name]
    if share <= _MAX_SHARE_LOST:
        name = "the weight"
        share = lost @ coverage.draws / (coverage.draws.sum() or 1)
        if share <= _MAX_WEIGHT_LOST:
            return None
    cause = "class or weight" if _has_sampler(model) else "weight"
    return f"rows are drawn by {cause}, and about {share:.0%} of {name} would be left unscored"


def find_few_votes(model: Model, truth: np.ndarray, coverage: Coverage) -> str | None:
    """Name the rows that so few trees predict that their score is not the forest's."""
    votes = _mean_by_group(model, truth, coverage.votes)
    name = min(votes, key=votes.__getitem__)
    if votes[name] >= min(_MIN_VOTES, _MIN_VOTE_SHARE * coverage.n_trees):
        return None
    return (
        f"{name} are drawn so often that only {votes[name]:.1f} of the {coverage.n_trees:,} trees "
        "leave one out, on average"
    )


def remedy(model: Model, truth: np.ndarray, coverage: Coverage, class_weight: object) -> str:
    """The changes to a fit that would give an honest out-of-bag figure."""
    steps = []
    if class_weight not in (None, "balanced_subsample") and not _has_sampler(model):
        steps.append('use class_weight="balanced_subsample"')
    for factor in _GROWTH_FACTORS:
        larger = coverage.grown(factor)
        if not (find_lost_rows(model, truth, larger) or find_few_votes(model, truth, larger)):
            steps.append(f"grow {larger.n_trees:,} trees")
            break
    steps.append("draw fewer rows" if _has_sampler(model) else "lower max_samples")
    return f"To get a figure, {', '.join(steps)}, or score on held-out rows."
