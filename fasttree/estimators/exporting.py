"""Methods that turn a fitted model into other libraries' models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fasttree.estimators.fitted import Fitted
from fasttree.training.params import check_choice, check_flag
from fasttree.validation import choose_threads, refuse


def _as_names(setting: str, names: Any) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in listed):
        refuse(setting, names, "a name or a list of names")
    return listed


class Exporting(Fitted):
    def to_numbers(self, X: Any) -> np.ndarray:
        """(n_rows, n_features) float64: X as the trees read it, for `to_sklearn` and `to_treelite`.

        A level is its position in `feature_levels_`, and a date or duration a count of its unit.
        Missing values are NaN. So are unseen levels, unless the column's rare ones are `pooled`:
        then both have the number after the last position.
        """
        table = self._query(self._fitted_model(), X)[1]
        return np.array(table.rows(0, table.shape[0]), np.float64)

    def to_sklearn(self) -> Any:
        """A fitted instance of scikit-learn's class of the same name, for tools that need one.

        It predicts the same on float32 input, to which scikit-learn rounds. If the model has
        ordered categories or dates, give it `to_numbers(X)`. Splits on unordered ones are refused,
        and so are those that float32 is too coarse for, as on timestamps.
        """
        from fasttree.estimators.to_sklearn import to_sklearn

        return to_sklearn(self)

    def to_treelite(self) -> Any:
        """A float64 `treelite.Model`. If there are categories or dates, give it `to_numbers(X)`.

        It predicts (n_rows, n_outputs, n_classes) shares, or (n_rows, n_outputs, 1) values.
        """
        from fasttree.export.treelite_model import to_treelite

        return to_treelite(self._fitted_model(), choose_threads(self.n_jobs))

    def to_onnx(self, dtype: DTypeLike = "float64") -> Any:
        """An `onnx.ModelProto` that takes numbers of `dtype`, float32 or float64.

        Inputs   "X" (n_rows, n_features) if all columns are numbers. Otherwise one (n_rows,) for
                 each column, by its name: levels as their own values, and dates as int64.
        Outputs  "prediction", or a classifier's "label" and "probabilities"
        """
        from fasttree.export.onnx_graph import to_onnx

        if dtype not in ("float32", "float64", np.float32, np.float64):
            refuse("dtype", dtype, "'float32' or 'float64'")
        return to_onnx(self._fitted_model(), np.dtype(dtype))

    def to_sql(
        self,
        table: str | Sequence[str] = "data",
        *,
        dialect: str = "duckdb",
        keep: str | Sequence[str] = (),
        proba: bool = False,
        feature_names: Sequence[str] | None = None,
    ) -> str:
        """A SELECT statement that gives a "prediction" for each row of a table or view.

        table          its name, or the parts of one, such as ("sales", "orders")
        dialect        "duckdb" or "sqlite"
        keep           columns to select beside the prediction, such as a key
        proba          also select each class's share, as "proba_" and the class
        feature_names  the table's column for each feature; by default the fitted names, or x0, x1…
        """
        from fasttree.export.nodes import column_names
        from fasttree.export.sql import to_sql
        from fasttree.export.sql_dialects import DIALECTS

        model = self._fitted_model()
        names = column_names(model.schema) if feature_names is None else feature_names
        names = _as_names("feature_names", names)
        if len(names) != model.schema.n_features:
            refuse("feature_names", feature_names, f"a list of {model.schema.n_features} names")
        return to_sql(
            model,
            DIALECTS[check_choice("dialect", dialect, DIALECTS)],
            _as_names("table", table) or [""],
            names,
            _as_names("keep", keep),
            check_flag("proba", proba),
        )
