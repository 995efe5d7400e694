"""The methods of single trees."""

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from fasttree import distributed
from fasttree.estimators.estimator import Estimator
from fasttree.estimators.fitted import NOT_METADATA
from fasttree.model.model import Model
from fasttree.model.tree_view import TreeView
from fasttree.training.tree import find_pruning_path, fit_tree
from fasttree.validation import check_flag

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

    from fasttree.display.explanations import Explanation

Tree = TypeVar("Tree", bound="BaseTree")


class PruningPath(Bunch):
    """The result of `cost_complexity_pruning_path`."""

    ccp_alphas: np.ndarray
    impurities: np.ndarray


class BaseTree(Estimator):
    """The base of the four single trees."""

    __metadata_request__fit = NOT_METADATA

    splitter: str
    max_features_: int

    if TYPE_CHECKING:

        def explain(self, row: Any) -> Explanation: ...

    def fit(
        self: Tree, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True
    ) -> Tree:
        """Grow the tree. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, frame, sparse matrix, `BinnedTable` or Dask collection, or the path of files.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
            Labels or numbers, or the name of a column of X, which is then no feature.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Weights from 0, or the name of a column of X. Rows of weight 0 take no part.
        check_input : bool, default=True
            False allows skipping checks, but the kernels rely on all those of a fit.

        Returns
        -------
        self
            The fitted tree.
        """
        check_flag("check_input", check_input)
        fit_input = distributed.locate_fit(X, y, sample_weight)
        return self._set_fitted(fit_tree(self._model_spec(), fit_input))

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> PruningPath:
        """Grow the unpruned tree, and return the steps of its pruning. The estimator is unchanged.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            As in `fit`.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
            As in `fit`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            As in `fit`.

        Returns
        -------
        Bunch
            `ccp_alphas` has, rising, the lowest `ccp_alpha` that prunes each step's branch.
            `impurities` has the leaves' total weighted impurity after each step.
        """
        spec = clone(self)._model_spec()  # With a copy of a RandomState, which growth advances.
        alphas, impurities = find_pruning_path(spec, distributed.locate_fit(X, y, sample_weight))
        return PruningPath(ccp_alphas=alphas, impurities=impurities)

    @property
    def tree_(self) -> TreeView:
        """The tree's nodes as a `TreeView`, with scikit-learn's array names and order."""
        return self._cached("tree_", Model.view)

    @property
    def feature_importances_(self) -> np.ndarray:
        """(n_features,) each feature's share of the fall in impurity; zeros for a lone leaf."""
        return self.tree_.compute_feature_importances()

    def get_depth(self) -> int:
        """The depth of the tree.

        Returns
        -------
        int
            The most splits between the root and a leaf.
        """
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The size of the tree.

        Returns
        -------
        int
            The number of leaves.
        """
        return self.tree_.n_leaves

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Any kind of table that `fit` takes, a dict for one row, or a list of dicts.
        check_input : bool, default=True
            With False, an array needs no names although the model has them.

        Returns
        -------
        ndarray of shape (n_rows,)
            The index in `tree_` of each row's leaf.
        """
        if distributed.is_distributed(X):
            return self._map_partitions(BaseTree.apply, X)
        tree = self._snapshot()
        return tree.tree_.node_ids(tree._query(X, check_input).leaves()[:, 0])

    def decision_path(self, X: Any, check_input: bool = True) -> "csr_matrix":
        """Find the nodes that each row passes.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Rows as `predict` takes them, but not on a cluster.
        check_input : bool, default=True
            With False, an array needs no names although the model has them.

        Returns
        -------
        CSR matrix of shape (n_rows, n_nodes)
            It has a 1 for each node that a row passes.
        """
        distributed.check_local(X, "decision_path")
        tree = self._snapshot()
        return tree.tree_.decision_path(tree.apply(X, check_input))

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        max_depth: int | str | None = "auto",
        feature_names: Any = None,
        class_names: Any = None,
        show_missing: bool | str = "auto",
        highlight: Any = None,
    ) -> str | None:
        """The tree as one web page with folding nodes.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write the page to.
        max_depth : int, "auto" or None, default="auto"
            The deepest nodes that the page holds. "auto" stops before 50,000 nodes.
        feature_names : sequence of str, optional
            As in `export_text`.
        class_names : sequence, optional
            As in `export_text`.
        show_missing : bool or "auto", default="auto"
            As in `export_text`.
        highlight : row or Explanation, optional
            A row whose path is marked and unfolded.

        Returns
        -------
        str or None
            The page, unless it was written to `path`.
        """
        from fasttree.display.export import check_depth, describe, highlighted_nodes
        from fasttree.display.formatting import TextOptions
        from fasttree.display.html import page_html
        from fasttree.display.output import write_or_return

        fitted = self._snapshot()
        tree = describe(fitted, TextOptions(feature_names, class_names, show_missing=show_missing))
        depth = check_depth(max_depth, allows_auto=True)
        page = page_html(tree, type(self).__name__, depth, highlighted_nodes(fitted, highlight))
        return write_or_return(page, path)

    # ---- In a notebook, a fitted tree shows its nodes in place of scikit-learn's diagram.

    def _nodes_html(self) -> str:
        from fasttree.display.export import describe
        from fasttree.display.html import NOTEBOOK_OPTIONS, notebook_html

        return notebook_html(describe(self, NOTEBOOK_OPTIONS), repr(self))

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # An AttributeError if the user has chosen plain text.
        return self._nodes_html if self.__sklearn_is_fitted__() else diagram

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if self.__sklearn_is_fitted__() and hasattr(self, "_repr_html_"):
            return {"text/plain": repr(self), "text/html": self._nodes_html()}
        return super()._repr_mimebundle_(**options)
