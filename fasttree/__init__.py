"""Decision trees and random forests on a histogram engine, with scikit-learn's interface."""

import gc
import importlib
from typing import TYPE_CHECKING, Any

from fasttree import old_pickles
from fasttree.public import new_instance as new_instance
from fasttree.public import with_plain_signatures

if TYPE_CHECKING:
    from fasttree import datasets as datasets
    from fasttree import plot as plot
    from fasttree.binning.binned_table import BinnedTable as BinnedTable
    from fasttree.display.export import export_graphviz as export_graphviz
    from fasttree.display.export import export_text as export_text
    from fasttree.estimators.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from fasttree.estimators.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from fasttree.estimators.forests import RandomForestClassifier as RandomForestClassifier
    from fasttree.estimators.forests import RandomForestRegressor as RandomForestRegressor
    from fasttree.estimators.from_nodes import from_nodes as from_nodes
    from fasttree.estimators.from_sklearn import from_sklearn as from_sklearn
    from fasttree.estimators.loading import load as load
    from fasttree.estimators.partial_dependence import partial_dependence as partial_dependence
    from fasttree.estimators.quantile_forests import (
        ExtraTreesQuantileRegressor as ExtraTreesQuantileRegressor,
    )
    from fasttree.estimators.quantile_forests import (
        RandomForestQuantileRegressor as RandomForestQuantileRegressor,
    )
    from fasttree.estimators.trees import DecisionTreeClassifier as DecisionTreeClassifier
    from fasttree.estimators.trees import DecisionTreeRegressor as DecisionTreeRegressor
    from fasttree.estimators.trees import ExtraTreeClassifier as ExtraTreeClassifier
    from fasttree.estimators.trees import ExtraTreeRegressor as ExtraTreeRegressor
    from fasttree.estimators.unsupervised import IsolationForest as IsolationForest
    from fasttree.estimators.unsupervised import RandomTreesEmbedding as RandomTreesEmbedding
    from fasttree.inspection.candidate_splits import candidate_splits as candidate_splits
    from fasttree.inspection.candidate_splits import impurity as impurity
    from fasttree.model.tree_view import TreeView as TreeView
    from fasttree.model_selection.depth_curve import depth_curve as depth_curve
    from fasttree.plot.tree import plot_tree as plot_tree
    from fasttree.stages import bin_table as bin_table
    from fasttree.stages import histograms as histograms
    from fasttree.stages import node_histograms as node_histograms

    __version__: str

# Imported on use: scikit-learn and Numba take a second, which `fasttree --help` should not pay.
_HOMES = {
    "BinnedTable": "binning.binned_table",
    "DecisionTreeClassifier": "estimators.trees",
    "DecisionTreeRegressor": "estimators.trees",
    "ExtraTreeClassifier": "estimators.trees",
    "ExtraTreeRegressor": "estimators.trees",
    "ExtraTreesClassifier": "estimators.forests",
    "ExtraTreesQuantileRegressor": "estimators.quantile_forests",
    "ExtraTreesRegressor": "estimators.forests",
    "IsolationForest": "estimators.unsupervised",
    "RandomForestClassifier": "estimators.forests",
    "RandomForestQuantileRegressor": "estimators.quantile_forests",
    "RandomForestRegressor": "estimators.forests",
    "RandomTreesEmbedding": "estimators.unsupervised",
    "TreeView": "model.tree_view",
    "bin_table": "stages",
    "candidate_splits": "inspection.candidate_splits",
    "depth_curve": "model_selection.depth_curve",
    "export_graphviz": "display.export",
    "export_text": "display.export",
    "from_nodes": "estimators.from_nodes",
    "from_sklearn": "estimators.from_sklearn",
    "histograms": "stages",
    "impurity": "inspection.candidate_splits",
    "load": "estimators.loading",
    "node_histograms": "stages",
    "partial_dependence": "estimators.partial_dependence",
    "plot_tree": "plot.tree",
}
_SUBMODULES = ("datasets", "plot")

old_pickles.install()


def _import_quickly(module: str) -> Any:
    """Imports make many objects that stay, and searching them for cycles slows a start by 8%."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        if was_enabled:
            gc.enable()


def _import_public(name: str) -> Any:
    if name == "__version__":
        value = importlib.import_module("importlib.metadata").version("fasttree")
    elif name in _HOMES:
        value = with_plain_signatures(getattr(_import_quickly(f"fasttree.{_HOMES[name]}"), name))
    elif name in _SUBMODULES:
        value = _import_quickly(f"fasttree.{name}")
    else:
        raise AttributeError(f"module 'fasttree' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBMODULES, "__version__"})


# Type checkers cannot read a computed `__all__`, and accept any misspelt name for a `__getattr__`.
if not TYPE_CHECKING:
    __all__ = [*_HOMES, "__version__"]
    __getattr__ = _import_public
