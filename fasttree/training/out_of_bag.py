"""Score a forest on the rows that each of its trees did not draw."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fasttree.data.table import Table
from fasttree.device import to_host
from fasttree.distributed.bootstrap import windows_on_cluster
from fasttree.distributed.cluster import current_client
from fasttree.distributed.predict import lazy_partitions
from fasttree.estimators.tables import check_bins
from fasttree.model.model import Model
from fasttree.model.predict import predict_out_of_bag
from fasttree.training.growth import Training

Metric = Callable[[np.ndarray, np.ndarray], float]
Draws = tuple[Any, int]  # A tree's `Sampling`, or a window on it, and its seed.


def _accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return np.count_nonzero((truth == predicted).reshape(len(truth), -1).all(axis=1)) / len(truth)


def _r2(truth: np.ndarray, predicted: np.ndarray) -> float:
    from sklearn.metrics import r2_score  # Slow to import, and most fits never need it.

    return r2_score(truth, predicted)


def _predict(model: Model, table: Table, draws: list[Draws], n_threads: int = 1) -> Any:
    def row_draws(number: int) -> np.ndarray:
        sampling, seed = draws[number]
        return sampling.row_draws(seed)

    return predict_out_of_bag(model.trees, table, model.output_spec, row_draws, n_threads)


def _predict_on_cluster(model: Model, table: Any, draws: list[Draws]) -> list[np.ndarray]:
    client = current_client()
    parts, lengths = lazy_partitions(table)
    windows = {
        id(own): windows_on_cluster(own.bootstrap, lengths)
        if own.bootstrap
        else [replace(own, n_rows=length) for length in lengths]
        for own in {id(own): own for own, _ in draws}.values()
    }
    step = partial(_predict, model)
    futures = [
        client.submit(step, part, [(windows[id(own)][at], seed) for own, seed in draws], pure=False)
        for at, part in enumerate(client.compute(parts))
        if lengths[at]
    ]
    return list(map(np.concatenate, zip(*client.gather(futures), strict=True)))


def out_of_bag_attributes(
    model: Model, training: Training, draws: list[Draws], oob_score: bool | Metric
) -> dict[str, Any]:
    """`oob_score_` and the predictions behind it. Classes are scored as positions in `classes_`."""
    table = training.table
    truth = to_host(training.targets.values)
    output_spec = model.output_spec
    check_bins(table, model.fingerprint)
    if training.backend == "cluster":
        means, n_votes = _predict_on_cluster(model, table, draws)
        truth = np.asarray(truth)
    else:
        means, n_votes = _predict(model, table, draws, training.n_threads)
    if len(model.classes) > 1:
        means = output_spec.by_output(means).transpose(0, 2, 1).copy()
        truth = truth - output_spec.first_classes
    predicted = means.argmax(axis=1) if model.classes else means
    scored = n_votes > 0
    if not scored.all():
        warnings.warn(
            f"{np.count_nonzero(~scored)} of {len(scored)} rows were never out of bag. Their "
            "out-of-bag prediction is NaN, and oob_score_ leaves them out. Grow more trees; a "
            "row with a large share of the weight may still be drawn by all.",
            stacklevel=3,
        )
        means[~scored] = np.nan
        truth = truth[scored]
        predicted = predicted[scored]
    metric = oob_score if callable(oob_score) else _accuracy if model.classes else _r2
    return {
        "oob_decision_function_" if model.classes else "oob_prediction_": means,
        "oob_score_": metric(truth, predicted) if len(truth) else math.nan,
    }
