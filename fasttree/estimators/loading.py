"""Open a model file as an estimator."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from fasttree.model.kinds import ModelKind
from fasttree.storage.model_file import read_model

if TYPE_CHECKING:
    from fasttree.estimators.attributes import Predicts
    from fasttree.estimators.estimator import Estimator

    class AnyModel(Predicts, Estimator, Any):  # type: ignore[misc]
        """One of fasttree's estimators. As an `Any`, it is accepted for each of them."""


def estimator_class(kind: ModelKind) -> Any:
    return getattr(importlib.import_module("fasttree"), kind.name)


def load(path: str | os.PathLike[str]) -> "AnyModel":
    """Open the model that `model.save(path)` or `fasttree fit -o path` wrote.

    Nothing in the file is run, and every checksum, size, index and link is checked first. A file
    that is damaged, of another kind or from a newer version raises ValueError.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        A fitted estimator of the class that was saved.
    """
    saved = read_model(path)
    estimator = estimator_class(saved.kind)(**saved.settings)
    return estimator._set_fitted(saved.model, dict(saved.attributes))
