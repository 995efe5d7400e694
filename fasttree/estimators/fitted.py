"""An estimator's fitted state, which all its methods read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fasttree.criteria import Criterion
from fasttree.data.table import Table
from fasttree.estimators.parameters import Parameters
from fasttree.estimators.sources import open_rows
from fasttree.estimators.tables import check_bins
from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import take_tree
from fasttree.model.predict import find_leaves
from fasttree.model.tree_view import TreeView
from fasttree.training import params as settings
from fasttree.training.growth import TreeParams
from fasttree.validation import choose_threads
from fasttree_kernels.records import Trees

# Attributes that only some fits set, and that a refit must not leave behind.
_OPTIONAL = (
    "feature_names_in_",
    "oob_score_",
    "oob_prediction_",
    "oob_decision_function_",
    "source_",
)


class Fitted(Parameters):
    _criteria: ClassVar[Mapping[str, Criterion]]
    _list_counts: ClassVar[Any]  # n_classes_ is an array in scikit-learn's trees, else a list.

    criterion: str
    random_state: settings.Seed
    categorical_features: ArrayLike
    max_bins: int | str
    backend: str
    n_jobs: int | None

    _model: Model
    _built: dict[str, Any]  # Views of the model, made on first use and never pickled.

    def _recipes(self) -> list[TreeParams]:
        """The checked settings that each fitted tree was grown with."""
        raise NotImplementedError

    def _make_view(self, number: int = 0, tree_params: TreeParams | None = None) -> TreeView:
        """A new view of one tree. Giving its `tree_params` spares listing all."""
        model = self._fitted_model()
        tree_params = tree_params or self._recipes()[number]
        tree = take_tree(model.trees, number)
        n_features = model.schema.n_features
        return TreeView(
            tree, n_features, model.output_spec, tree_params.criterion, tree_params.directions
        )

    def _describe(self, model: Model) -> dict[str, Any]:
        """scikit-learn's attributes for the columns and outputs."""
        attributes: dict[str, Any] = {
            "n_features_in_": model.schema.n_features,
            "n_outputs_": model.output_spec.n_outputs,
        }
        if (names := model.schema.names) is not None:
            attributes["feature_names_in_"] = names
        if len(model.classes) == 1:
            attributes |= {"classes_": model.classes[0], "n_classes_": len(model.classes[0])}
        elif model.classes:
            counts = self._list_counts(model.output_spec.class_counts)
            attributes |= {"classes_": list(model.classes), "n_classes_": counts}
        return attributes

    def _become(self, model: Model, attributes: dict[str, Any]) -> None:
        """Replace the fitted state in one step, which Ctrl-C cannot cut in two."""
        kept = {name: value for name, value in vars(self).items() if name not in _OPTIONAL}
        self.__dict__ = {
            **kept,
            **self._describe(model),
            **attributes,
            "_model": model,
            "_built": {},
        }

    def _fitted_model(self) -> Model:
        try:
            return self._model
        except AttributeError:
            from sklearn.exceptions import NotFittedError

            message = f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            raise NotFittedError(message) from None

    def _query(
        self, model: Model, X: Any, check_input: bool = True
    ) -> tuple[Trees, Table, OutputSpec, int, str]:
        """The checked arguments of `predict_values`."""
        schema = model.schema
        if not check_input and isinstance(X, np.ndarray):
            schema = replace(schema, labels=None)
        table = open_rows(self, X, schema)
        backend = settings.choose_predicting_backend(self.backend, table.on_device)
        check_bins(table, model.fingerprint)
        n_threads = 1 if table.shape[0] == 1 else choose_threads(self.n_jobs)
        return model.trees, table, model.output_spec, n_threads, backend

    def _find_leaves(self, X: Any, check_input: bool = True) -> np.ndarray:
        trees, table, _, n_threads, backend = self._query(self._fitted_model(), X, check_input)
        return find_leaves(trees, table, n_threads, backend)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__
