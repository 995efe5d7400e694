"""What `depth_curve` and the Displays need of an estimator beyond its public methods."""

from typing import Any, NamedTuple

from fasttree.data.opening import split_frame
from fasttree.data.readers import Table
from fasttree.estimators.base import Estimator
from fasttree.estimators.sources import column_names, open_scoring
from fasttree.model.model import Model
from fasttree.model.packing import count_trees
from fasttree.training.growth import TreeParams


class PredictionInput(NamedTuple):
    """X as an estimator reads it, and the threads and back end that it would predict with."""

    table: Table
    n_threads: int
    backend: str


def check_estimator(estimator: Any, caller: str) -> None:
    """Raise a TypeError that names the `caller`, unless this is a fasttree tree or forest."""
    if not isinstance(estimator, Estimator):
        kind = type(estimator)
        raise TypeError(
            f"{caller} takes a fasttree tree or forest, not {kind.__module__}.{kind.__name__}."
        )


def model_of(estimator: Any) -> Model:
    """Return an estimator's fitted model, or raise NotFittedError."""
    return estimator._fitted_model()


def first_tree_params(estimator: Any) -> TreeParams:
    """Return the params that an estimator's first tree was grown with."""
    return estimator._recipes()[0]


def greatest_depth(estimator: Any) -> int:
    """Return the depth of an estimator's deepest tree."""
    n_trees = count_trees(model_of(estimator).trees)
    return max(estimator._make_view(tree).max_depth for tree in range(n_trees))


def open_for_prediction(estimator: Any, X: Any) -> PredictionInput:
    """Read and check X as `predict` does."""
    _, table, _, n_threads, backend = estimator._query(model_of(estimator), X)
    return PredictionInput(table, n_threads, backend)


def separate_target(estimator: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """Return X and y as `score` reads them, where y may name a column of X."""
    X, y, _ = open_scoring(estimator, X, y, None)
    return X, y


def drop_target(X: Any, y: Any) -> Any:
    """Return X, in the user's kind of table, without the column that y may name."""
    return split_frame(X, column_names(y), [])[0]
