"""What `depth_curve` and the Displays need of an estimator beyond its public methods."""

from typing import Any

from fasttree.data.open_table import split_frame
from fasttree.estimators.estimator import Estimator
from fasttree.model.model import Model
from fasttree.prediction import Query
from fasttree.training.targets import column_names


def check_estimator(estimator: Any, caller: str) -> None:
    """Raise a TypeError that names the `caller`, unless this is a fasttree tree or forest."""
    if not isinstance(estimator, Estimator):
        kind = type(estimator)
        raise TypeError(
            f"{caller} takes a fasttree tree or forest, not {kind.__module__}.{kind.__name__}."
        )
    if estimator._model_kind.keeps_targets:
        raise TypeError(f"{caller} works on means, not quantiles. Pass it to_mean_forest().")


def checked_snapshot(estimator: Any, caller: str) -> Any:
    """Return the estimator as it is now, whatever another thread fits next."""
    check_estimator(estimator, caller)
    return estimator._snapshot()


def model_of(estimator: Any) -> Model:
    """Return an estimator's fitted model, or raise NotFittedError."""
    return estimator._fitted_model()


def open_for_prediction(estimator: Any, X: Any) -> Query:
    """Read and check X as `predict` does."""
    return estimator._query(X)


def separate_target(estimator: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """Return X and y as `score` reads them, where y may name a column of X."""
    X, y, _ = estimator._make_predictor().take_named_columns(X, y, None)
    return X, y


def drop_target(X: Any, y: Any) -> Any:
    """Return X, in the user's kind of table, without the column that y may name."""
    return split_frame(X, column_names(y), [])[0]
