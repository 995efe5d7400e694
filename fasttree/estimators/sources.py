"""Open the X of a fit or a prediction, wherever its rows lie."""

from typing import Any

from fasttree.data.schema import Schema
from fasttree.data.table import Table, as_table


def open_training(
    estimator: Any, X: Any, y: Any, sample_weight: Any, schema: Schema | None, n_threads: int
) -> tuple[Table, Any, Any]:
    """The table, y and the weights. With a `schema`, X is read as the earlier trees read it."""
    if schema is None:
        table = as_table(X, estimator.categorical_features, estimator.max_bins, n_threads)
    else:
        table = schema.conform(X, type(estimator).__name__)
    return table, y, sample_weight


def open_rows(X: Any, schema: Schema, owner: str) -> Table:
    """The rows to predict. `owner` names the model in errors."""
    return schema.conform(X, owner)
