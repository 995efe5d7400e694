"""Decision trees and random forests on a histogram engine, with scikit-learn's interface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fasttree.data.binned import BinnedTable as BinnedTable
    from fasttree.data.binned import bin_table as bin_table
    from fasttree.estimators.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from fasttree.estimators.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from fasttree.estimators.forests import RandomForestClassifier as RandomForestClassifier
    from fasttree.estimators.forests import RandomForestRegressor as RandomForestRegressor
    from fasttree.estimators.from_sklearn import from_sklearn as from_sklearn
    from fasttree.estimators.loading import load as load
    from fasttree.estimators.trees import DecisionTreeClassifier as DecisionTreeClassifier
    from fasttree.estimators.trees import DecisionTreeRegressor as DecisionTreeRegressor
    from fasttree.estimators.trees import ExtraTreeClassifier as ExtraTreeClassifier
    from fasttree.estimators.trees import ExtraTreeRegressor as ExtraTreeRegressor
    from fasttree.inspection.depth import depth_curve as depth_curve
    from fasttree.inspection.exports import export_graphviz as export_graphviz
    from fasttree.inspection.exports import export_text as export_text
    from fasttree.inspection.splits import candidate_splits as candidate_splits
    from fasttree.inspection.splits import impurity as impurity
    from fasttree.plot.tree import plot_tree as plot_tree
    from fasttree.stages import histograms as histograms

    __version__: str

# Imported on use: scikit-learn and Numba take a second, which `fasttree --help` should not pay.
_HOMES = {
    "BinnedTable": "data.binned",
    "DecisionTreeClassifier": "estimators.trees",
    "DecisionTreeRegressor": "estimators.trees",
    "ExtraTreeClassifier": "estimators.trees",
    "ExtraTreeRegressor": "estimators.trees",
    "ExtraTreesClassifier": "estimators.forests",
    "ExtraTreesRegressor": "estimators.forests",
    "RandomForestClassifier": "estimators.forests",
    "RandomForestRegressor": "estimators.forests",
    "bin_table": "data.binned",
    "candidate_splits": "inspection.splits",
    "depth_curve": "inspection.depth",
    "export_graphviz": "inspection.exports",
    "export_text": "inspection.exports",
    "from_sklearn": "estimators.from_sklearn",
    "histograms": "stages",
    "impurity": "inspection.splits",
    "load": "estimators.loading",
    "plot_tree": "plot.tree",
}

__all__ = [*_HOMES, "__version__"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        value = importlib.import_module("importlib.metadata").version("fasttree")
    elif name in _HOMES:
        value = getattr(importlib.import_module(f"fasttree.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module 'fasttree' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
