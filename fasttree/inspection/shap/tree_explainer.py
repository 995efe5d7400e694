"""fasttree's SHAP values behind the interface of `shap.TreeExplainer`.

shap's own class knows models only by `isinstance`, rounds scikit-learn's input to float32, and has
no form for a split on many levels. This subclass never hands it the trees.
"""

import time
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from fasttree.data.schema import Schema
from fasttree.device import to_host
from fasttree.display.formatting import FeatureFormatter, TextOptions
from fasttree.display.single_row import read_row
from fasttree.extras import import_extra
from fasttree.inspection.expected_value import expected_value
from fasttree.inspection.shap.explainer import Explainer, check_memory
from fasttree.inspection.shap.forest import MeasuredForest
from fasttree.inspection.shap.interventional import InterventionalExplainer, open_background
from fasttree.inspection.shap.path_dependent import InteractionExplainer, PathDependentExplainer
from fasttree.model.model import Model
from fasttree.prediction import Query
from fasttree.validation import choose_threads

shap = import_extra("shap", "shap")

_TOLERANCE = 1e-6
_BYTES_PER_SHOWN_CELL = 48  # A number, a pointer and a Python float.


def _output_names(model: Model) -> list[str] | None:
    """A name for each entry of the last axis, or None if there is no such axis."""
    if len(model.classes) == 1:
        return [str(label) for label in model.classes[0]]
    if model.classes:
        outputs = enumerate(model.classes)
        return [f"Output {output}: {label}" for output, labels in outputs for label in labels]
    n_outputs = model.output_spec.n_outputs
    return [f"Output {output}" for output in range(n_outputs)] if n_outputs > 1 else None


def _cell_text(formatter: FeatureFormatter, number: float) -> str:
    if formatter.levels and formatter.levels.is_withheld:
        return "(not used)"
    if np.isnan(number):
        return formatter.missing_name
    text = formatter.level_texts[int(number)] if formatter.levels else formatter.exact_text(number)
    # shap's bar plot strips the zeros from the end of any label, and would show "A10" as "A1".
    return f"{text} " if text.endswith("0") else text


def _display_data(numbers: np.ndarray, schema: Schema) -> np.ndarray | None:
    """The rows with levels and times as text, or None if there are only numbers."""
    named = {f: each for f, each in schema.column_types.items() if each.kind != "numbers"}
    if not named:
        return None
    cells = numbers.astype(object)
    for feature, column_type in named.items():
        formatter = FeatureFormatter(feature, schema.label(feature), column_type, TextOptions())
        distinct, positions = np.unique(numbers[:, feature], return_inverse=True)
        texts = [_cell_text(formatter, number) for number in distinct.tolist()]
        cells[:, feature] = np.array(texts, object)[positions]
    return cells


def _predict(query: Query) -> np.ndarray:
    """(n_rows, output_spec.width) what the values add up to."""
    return to_host(query.values()).reshape(query.table.shape[0], -1)


def _check_additivity(values: np.ndarray, means: np.ndarray, predictions: np.ndarray) -> None:
    """As shap's check, but with a tolerance that follows the scale of the predictions."""
    errors = np.abs(values.sum(axis=1) + means - predictions)
    scale = max(values.max(), -values.min(), np.abs(means).max(), np.abs(predictions).max())
    if errors.max() > _TOLERANCE * scale:
        raise ArithmeticError(
            f"The SHAP values of row {errors.max(axis=1).argmax()} miss its prediction by "
            f"{errors.max():g}. Pass check_additivity=False to accept that."
        )


def _refuse_options(**options: Any) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise ValueError(
                "fasttree's explainer gives exact values of all trees' predictions, so it has no "
                f"use for `{name}`. If the model has no categorical split, "
                "shap.TreeExplainer(model.to_sklearn()) takes that."
            )


class TreeExplainer(shap.TreeExplainer):  # type: ignore[misc, name-defined]
    """What a model's `shap_explainer` returns. Its methods have the arguments of shap's.

    Parameters
    ----------
    estimator : fitted estimator
        It becomes the attribute `model`.
    open_rows : callable
        Reads rows as that estimator does now.
    model : Model
    forest : MeasuredForest
    background : table or None
        The background rows.
    """

    def __init__(
        self,
        estimator: Any,
        open_rows: Callable[[Any], Query],
        model: Model,
        forest: MeasuredForest,
        background: Any,
    ) -> None:
        schema = model.schema
        names = [str(label) for label in schema.labels] if schema.labels else None
        shap.Explainer.__init__(
            self, estimator, feature_names=names, output_names=_output_names(model)
        )
        self._open_rows = open_rows
        self._schema = schema
        self.model_output = "raw"
        self._explainer: Explainer
        if background is None:
            self.feature_perturbation = "tree_path_dependent"
            self._explainer = PathDependentExplainer(forest)
            means = expected_value(model)
        else:
            self.feature_perturbation = "interventional"
            query = open_background(open_rows, background)
            self._explainer = InterventionalExplainer(forest, query.table)
            predictions = _predict(query)
            means = np.sum(predictions / len(predictions), axis=0)
        self._means = means
        self.expected_value = self._as_shap(means.copy())[()]

    def __call__(
        self,
        X: Any,
        y: None = None,
        interactions: bool = False,
        check_additivity: bool = True,
        approximate: bool = False,
    ) -> Any:
        """A `shap.Explanation` of a table, or of one row."""
        _refuse_options(y=y, approximate=approximate)
        start_time = time.perf_counter()
        query, rows = self._open(X)
        n_rows, n_features = query.table.shape
        check_memory(
            f"The cells of an Explanation of {n_rows:,} rows of {n_features:,} features",
            _BYTES_PER_SHOWN_CELL * n_rows * n_features,
            "Explain fewer rows at a time.",
        )
        values = (
            self._interactions(query) if interactions else self._values(query, check_additivity)
        )
        numbers = np.array(query.table.rows(0, n_rows), np.float64)
        explanation = shap.Explanation(
            values,
            base_values=self._as_shap(np.tile(self._means, (n_rows, 1))),
            data=numbers,
            display_data=_display_data(numbers, self._schema),
            feature_names=self.feature_names,
            output_names=self.output_names,
            compute_time=time.perf_counter() - start_time,
        )
        return explanation if isinstance(rows, slice) else explanation[rows]

    def shap_values(
        self,
        X: Any,
        y: None = None,
        tree_limit: None = None,
        approximate: bool = False,
        check_additivity: bool = True,
    ) -> np.ndarray:
        """The SHAP values of a table, or of one row."""
        _refuse_options(y=y, tree_limit=tree_limit, approximate=approximate)
        query, rows = self._open(X)
        return self._values(query, check_additivity)[rows]

    def shap_interaction_values(
        self, X: Any, y: None = None, tree_limit: None = None
    ) -> np.ndarray:
        """The SHAP interaction values of a table, or of one row."""
        _refuse_options(y=y, tree_limit=tree_limit)
        query, rows = self._open(X)
        return self._interactions(query)[rows]

    def save(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refuse, since shap's format would lose the background."""
        raise TypeError("Pickle this explainer, or save its model and call shap_explainer again.")

    def _open(self, X: Any) -> tuple[Query, int | slice]:
        """The rows, and the index that gives their results as many axes as shap would."""
        if getattr(X, "ndim", None) == 1:
            return self._open_rows(read_row(X, self._schema).X), 0
        return self._open_rows(X), slice(None)

    def _as_shap(self, values: np.ndarray) -> np.ndarray:
        return values if self.output_names else values[..., 0]

    def _values(self, query: Query, check_additivity: bool) -> np.ndarray:
        values = self._explainer.values(query.table, choose_threads(self.model.n_jobs))
        if check_additivity:
            _check_additivity(values, self._means, _predict(query))
        return self._as_shap(values)

    def _interactions(self, query: Query) -> np.ndarray:
        if self.feature_perturbation == "interventional":
            raise ValueError(
                "Interaction values are not computed against background rows. Take them from "
                "model.shap_explainer(), without a background."
            )
        explainer = InteractionExplainer(self._explainer.forest)
        return self._as_shap(explainer.values(query.table, choose_threads(self.model.n_jobs)))
