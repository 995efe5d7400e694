"""The public methods of every model. Each imports its work on use, so that importing is quick."""

import copy
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import DTypeLike

from fasttree.data.levels import Levels
from fasttree.estimators.fitted import ModelHolder, SameModel
from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.storage.model_file import SavedModel, write_model
from fasttree.training.prune import check_limits, prune_model
from fasttree.validation import check_choice, check_flag, choose_threads, refuse

if TYPE_CHECKING:
    import onnx
    import treelite
    from scipy.sparse import csr_array
    from sklearn.base import BaseEstimator

    from fasttree.display.description import FittedTree
    from fasttree.display.explanations import Explanation, ForestExplanation
    from fasttree.display.rules import RuleTable
    from fasttree.estimators.attributes import Predicts
    from fasttree.inspection.shap.explainer import Explainer
    from fasttree.inspection.shap.tree_explainer import TreeExplainer

    class SklearnModel(Predicts, BaseEstimator, Any):  # type: ignore[misc]
        """One of scikit-learn's trees or forests. As an `Any`, it is accepted for each of them."""


def _as_predicted(values: np.ndarray, output_spec: OutputSpec) -> Any:
    """Shape the last axis of `values` as `predict_proba` or `predict` has it."""
    if output_spec.n_classes and output_spec.n_outputs > 1:
        return [values[..., classes] for classes in output_spec.class_slices()]
    if output_spec.class_counts == (0,):
        return values[..., 0][()]
    return values


def _as_names(setting: str, names: Any) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in listed):
        refuse(setting, names, "a name or a list of names")
    return listed


class Estimator(ModelHolder):
    """The base of all estimators."""

    @property
    def feature_levels_(self) -> list[Levels | None]:
        """Each feature's category `names`, `ordered`, `n_rare` and `pooled`; None for numbers.

        In `tree_`, category `names[i]` is the number i. If the `n_rare` others are `pooled`, they
        and unseen categories have the next number. Otherwise those count as missing. A model that
        was saved, pickled or copied has no `names` for a feature that no tree splits.
        """
        schema = self._fitted_model().schema
        column_types = (schema[feature] for feature in range(schema.n_features))
        return [levels if isinstance(levels, Levels) else None for levels in column_types]

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """(n_features,) True for each feature of unordered categories; None if there is none."""
        mask = self._fitted_model().schema.categorical
        return mask if mask.any() else None

    def prune(
        self: SameModel, *, max_depth: int | None = None, ccp_alpha: float | None = None
    ) -> SameModel:
        """A new, smaller model: the one that a refit with these settings and the same seed gives.

        With `max_leaf_nodes`, a refit at that depth may have more splits.

        Parameters
        ----------
        max_depth : int, optional
            The most splits between a root and a leaf, up to the model's own `max_depth`.
        ccp_alpha : float, optional
            The cost of a leaf in cost-complexity pruning, from the model's own up.

        Returns
        -------
        estimator
            The new model, whose parameters hold the new limits. It has no out-of-bag attributes,
            as those need the training rows.
        """
        fitted = self._snapshot()
        model = fitted._fitted_model()
        limits = check_limits(max_depth, ccp_alpha, model.tree_params)
        pruned = prune_model(model, limits, choose_threads(self.n_jobs))
        source = {"source_": fitted.source_} if hasattr(fitted, "source_") else {}
        return copy.copy(fitted)._set_fitted(pruned, source | limits)

    # ---- Explanations

    def explain(self, row: Any) -> "Explanation | ForestExplanation":
        """The questions that one row answered, its leaf and the prediction.

        A forest sums up its trees' questions by feature. `forest[0].explain(row)` follows one tree.

        Parameters
        ----------
        row : dict, Series, 1-D array or table of one row
            Named values are matched by name.

        Returns
        -------
        Explanation or ForestExplanation
            It prints itself, and keeps its parts as attributes.
        """
        from fasttree.display.explanations import explain_row

        fitted = self._snapshot()
        return explain_row(fitted._make_predictor(), fitted._fitted_trees(), row)

    def rules(
        self, max_depth: int | None = None, *, show_missing: bool | str = "auto"
    ) -> "RuleTable":
        """A table with a rule for each leaf.

        Parameters
        ----------
        max_depth : int, optional
            List the nodes at this depth in place of the leaves below them.
        show_missing : bool or "auto", default="auto"
            Whether the text says "or missing" where missing values pass. "auto" says it for the
            features that had some in training.

        Returns
        -------
        RuleTable
            It prints with rounded thresholds; `to_pandas()` and `to_dict()` give exact ones.
            `leaf` is the node's id in `tree_`, as `apply` gives it, and a forest adds the number
            of its `tree`. `samples` and `weight` are its training rows and their total weight.
            `prediction` is its class or value, and a classifier's `probability` that class's
            share. `impurity` is by the model's criterion. `rule` has the merged conditions, which
            exactly the rows that reach the leaf meet.
        """
        from fasttree.display.export import check_depth
        from fasttree.display.rules import rule_table

        depth = check_depth(max_depth)
        is_forest = self._model_kind.is_forest
        return rule_table(self._fitted_trees(), depth, show_missing, is_forest)

    def _fitted_trees(self) -> Iterator["FittedTree"]:
        """Each tree, to be put into words. A forest's views are made one by one, to save memory."""
        from fasttree.display.description import FittedTree

        fitted = self._snapshot()
        model = fitted._fitted_model()
        for number, params in enumerate(model.tree_params):
            view = model.view(number) if model.is_forest else fitted._cached("tree_", Model.view)
            criterion = params.criterion
            name = self.criterion if self.criterion in criterion.aliases else criterion.name
            yield FittedTree(model, view, name)

    @overload
    def shap_values(
        self, X: Any, *, background: Any = None, sparse_output: Literal[False] = False
    ) -> np.ndarray: ...
    @overload
    def shap_values(
        self, X: Any, *, background: Any = None, sparse_output: bool
    ) -> "csr_array": ...
    def shap_values(self, X: Any, *, background: Any = None, sparse_output: bool = False) -> Any:
        """Each feature's exact Shapley value in each row's prediction, by TreeSHAP.

        A row's values and `expected_value_` add up to `predict`, or for a classifier to
        `predict_proba`. They are computed on the CPU.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to explain.
        background : table of shape (n_background_rows, n_features), optional
            Give interventional values, for which an unknown feature takes its value from each of
            these rows. Their mean prediction takes the place of `expected_value_`. By default the
            values are path-dependent: an unknown feature follows the training weight.
        sparse_output : bool, default=False
            Return SciPy's CSR arrays, in which a feature that no tree uses takes no memory.

        Returns
        -------
        ndarray of float64, CSR array, or list of those
            A regressor gives (n_rows, n_features), or (n_rows, n_features, n_outputs). A classifier
            gives (n_rows, n_features, n_classes), or a list of those for several outputs. With
            `sparse_output`, a list of arrays of shape (n_rows, n_features) takes the place of a
            third axis.
        """
        sparse_output = check_flag("sparse_output", sparse_output)
        n_threads = choose_threads(self.n_jobs)
        fitted = self._snapshot()
        explainer = fitted._values_explainer(background)
        table = fitted._query(X).table
        output_spec = fitted._model.output_spec
        if not sparse_output:
            return _as_predicted(explainer.values(table, n_threads), output_spec)
        arrays = explainer.sparse_values(table, n_threads)
        if output_spec.n_classes and output_spec.n_outputs > 1:
            return [arrays[classes] for classes in output_spec.class_slices()]
        return arrays[0] if output_spec.class_counts == (0,) else arrays

    def shap_interaction_values(self, X: Any) -> np.ndarray:
        """Each row's path-dependent SHAP values, divided among the pairs of features.

        The entries [i, j] and [j, i] each hold half of the exact Shapley interaction of features i
        and j. The entry [i, i] holds the rest of i's value, so the sums over j are `shap_values`.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to explain.

        Returns
        -------
        ndarray of float64, or list of those
            As from `shap_values`, with (n_features, n_features) in place of n_features.
        """
        from fasttree.inspection.shap.path_dependent import InteractionExplainer

        fitted = self._snapshot()
        forest = fitted._values_explainer().forest
        explainer = fitted._cached("interaction_explainer", lambda _: InteractionExplainer(forest))
        values = explainer.values(fitted._query(X).table, choose_threads(self.n_jobs))
        return _as_predicted(values, fitted._model.output_spec)

    def shap_explainer(self, background: Any = None) -> "TreeExplainer":
        """A `shap.TreeExplainer` for this model. It needs the shap package.

        Use it in place of `shap.TreeExplainer(model)`, which refuses classes that shap does not
        list. It takes the rows that `predict` takes, and a later fit does not change it.

        Parameters
        ----------
        background : table of shape (n_background_rows, n_features), optional
            As in `shap_values`. All its rows are used.

        Returns
        -------
        shap.TreeExplainer
            Call it on rows for a `shap.Explanation`, with the names of features, categories and
            classes. It also has `shap_values`, `shap_interaction_values` and `expected_value`.
        """
        from fasttree.inspection.shap.tree_explainer import TreeExplainer

        fitted = self._snapshot()
        forest = fitted._values_explainer().forest
        open_rows = fitted._snapshot()._query  # Its own, as users can refit `explainer.model`.
        return TreeExplainer(fitted, open_rows, fitted._model, forest, background)

    def _values_explainer(self, background: Any = None) -> "Explainer":
        """The trees are measured once for each fit."""
        from fasttree.inspection.shap.forest import MeasuredForest
        from fasttree.inspection.shap.interventional import InterventionalExplainer, open_background
        from fasttree.inspection.shap.path_dependent import PathDependentExplainer

        def measure(model: Model) -> PathDependentExplainer:
            return PathDependentExplainer(MeasuredForest(model, choose_threads(self.n_jobs)))

        explainer = self._cached("explainer", measure)
        if background is None:
            return explainer
        table = open_background(self._query, background).table
        return InterventionalExplainer(explainer.forest, table)

    @property
    def expected_value_(self) -> np.ndarray:
        """The base of `shap_values`: the mean of the leaves by their training weight.

        A number, (n_outputs,) or (n_classes,); a list for several outputs of classes.
        """
        from fasttree.inspection.expected_value import expected_value

        fitted = self._snapshot()
        values = fitted._cached("expected_value_", expected_value)
        return _as_predicted(values.copy(), fitted._model.output_spec)

    # ---- Saving and exports

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file, which `fasttree.load` opens without running code.

        The file holds the trees, settings, column names, categories, classes and out-of-bag
        results, but no attribute that you added, and no category of a column that no tree splits. A
        subclass, a function as a setting, or a category or class of a type of your own raises
        ValueError before anything is written: pickle such a model.

        Parameters
        ----------
        path : str or path-like
            The file. It takes the place of an existing one only once it is complete.
        """
        fitted = self._snapshot()
        model = fitted._fitted_model()
        is_subclass = "_model_kind" not in vars(type(self))
        if is_subclass:
            raise ValueError(
                f"Cannot save a {type(self).__name__}: a model file holds no code, so it can only "
                "give back one of fasttree's own estimators. Use pickle for a subclass."
            )
        write_model(
            path, SavedModel(self._model_kind, self._model_spec().settings, model, vars(fitted))
        )

    def to_numbers(self, X: Any) -> np.ndarray:
        """X as the trees read it, for the models from `to_sklearn` and `to_treelite`.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Rows as `predict` takes them.

        Returns
        -------
        ndarray of shape (n_rows, n_features), dtype float64
            A category is its position in `feature_levels_`, and a date or duration a count of its
            unit. Missing values are NaN. So are unseen categories, unless the column's rare ones
            are `pooled`: then both have the number after the last position.
        """
        table = self._query(X).table
        return np.array(table.rows(0, table.shape[0]), np.float64)

    def to_sklearn(self, X: Any = None) -> "SklearnModel":
        """The model as scikit-learn's class of the same name, for tools that need one.

        scikit-learn rounds its input to float32. Splits that this is too coarse for, as on
        timestamps, are refused. Those on unordered categories need scikit-learn 1.10.

        Parameters
        ----------
        X : table of shape (n_rows, n_features), optional
            Rows like those that the result will get. They decide which side the values take that
            float32 cannot tell from a threshold. By default those are taken to be short decimals,
            or float32 if the training column was.

        Returns
        -------
        estimator
            If its `is_categorical_` is a mask, it takes the categories themselves. Otherwise, if
            the model has categories or dates, give it `to_numbers(X)`.
        """
        from fasttree.estimators.to_sklearn import to_sklearn

        return to_sklearn(self._snapshot(), X)

    def to_treelite(self) -> "treelite.Model":
        """The model for treelite, in float64.

        Returns
        -------
        treelite.Model
            It predicts (n_rows, n_outputs, n_classes) shares, or (n_rows, n_outputs, 1) values.
            If there are categories or dates, give it `to_numbers(X)`.
        """
        from fasttree.export.treelite_model import to_treelite

        return to_treelite(self._fitted_model(), choose_threads(self.n_jobs))

    def to_onnx(self, dtype: DTypeLike = "float64") -> "onnx.ModelProto":
        """The model as an ONNX graph.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default="float64"
            The type of the numbers that it takes. float32 is refused if it is too coarse for the
            splits of a column.

        Returns
        -------
        onnx.ModelProto
            If all columns are numbers, its input is "X" of shape (n_rows, n_features). Otherwise
            each column is an input of shape (n_rows,), by its name: categories as their own values,
            and dates as int64. Its output is "prediction", or a classifier's "label" and
            "probabilities".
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
        """The model as a SELECT statement.

        Parameters
        ----------
        table : str or sequence of str, default="data"
            The name of a table or view, or the parts of one, such as ("sales", "orders").
        dialect : {"duckdb", "sqlite"}, default="duckdb"
            The database that will run it.
        keep : str or sequence of str, default=()
            Columns to select beside the prediction, such as a key.
        proba : bool, default=False
            Also select each class's share, as "proba_" and the class.
        feature_names : sequence of str, optional
            The table's column for each feature. By default the fitted names, or x0, x1 and so on.

        Returns
        -------
        str
            A statement that gives a "prediction" for each row of the table.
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
