"""Quantile forests beside the quantile-forest package, at equal settings."""

import pickle
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import mean_pinball_loss

import fasttree
from bench.figures import Bytes, Excess, Figures, Lead
from bench.libraries import Skipped
from bench.trial import Trial, best_time

PEER = "quantile-forest"
_INTERVAL = [0.05, 0.95]
_SEEDS = 3  # One forest's loss varies by about 0.6%.


def _both_forests(trial: Trial, seed: int = 0) -> list[Any]:
    """fasttree's and the peer's, unfitted."""
    try:
        import quantile_forest
    except ImportError:
        raise Skipped(f"{PEER} is not installed") from None
    if not hasattr(fasttree, "RandomForestQuantileRegressor"):
        raise Skipped("this checkout has no quantile forests")
    model = trial.library.model
    settings = dict(model.settings, min_samples_leaf=model.min_samples_leaf)
    settings |= {"n_jobs": trial.library.n_threads, "random_state": seed}
    return [
        module.RandomForestQuantileRegressor(model.n_trees, **settings)
        for module in (fasttree, quantile_forest)
    ]


def speed(trial: Trial, n_rows: int) -> Figures:
    """The time to fit, the time to predict an interval for `n_rows`, and the pickle's size."""
    ours, theirs = _both_forests(trial)
    X, y = trial.training_rows()
    new = trial.held_out_rows(n_rows)
    pairs = {
        "fit": (trial.seconds(partial(ours.fit, X, y)), best_time(partial(theirs.fit, X, y))[0]),
        "predict": (
            trial.seconds(partial(ours.predict, new, _INTERVAL)),
            best_time(partial(theirs.predict, new, _INTERVAL), trial.budget)[0],
        ),
        "size": (Bytes(len(pickle.dumps(ours))), Bytes(len(pickle.dumps(theirs)))),
    }
    figures: Figures = {}
    for work, (our, their) in pairs.items():
        figures |= {work: our, f"peer's {work}": their, f"{work} lead": Lead(their / our)}
    return figures


def intervals(trial: Trial, n_rows: int) -> Figures:
    """The held-out coverage and pinball loss of 90% intervals, from at most `n_rows` a side."""
    X, y, new, truth = (part[:n_rows] for part in trial.arrays.split())

    def score(forest: Any) -> tuple[float, float]:
        bounds = forest.fit(X, y).predict(new, _INTERVAL).T
        pairs = zip(bounds, _INTERVAL, strict=True)
        loss = np.mean([mean_pinball_loss(truth, q, alpha=level) for q, level in pairs])
        return np.mean((bounds[0] <= truth) & (truth <= bounds[1])), loss

    seeds = range(1 if trial.is_smoke else _SEEDS)
    scores = [list(map(score, _both_forests(trial, seed))) for seed in seeds]
    coverages, losses = np.mean(scores, axis=0).T
    return {
        "coverage": f"{coverages[0]:.1%}",
        "peer's coverage": f"{coverages[1]:.1%}",
        "gap in points": round(float(100 * abs(coverages[0] - coverages[1])), 2),
        "pinball loss": float(losses[0]),
        "excess loss": Excess(losses[0] / losses[1] - 1),
    }
