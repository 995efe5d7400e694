"""Decision trees and random forests on a histogram engine, with scikit-learn's interface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fasttree.data.binned import BinnedTable, bin_table
    from fasttree.estimators.forests import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from fasttree.estimators.trees import (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreeClassifier,
        ExtraTreeRegressor,
    )
    from fasttree.stages import histograms

    __version__: str

__all__ = [
    "BinnedTable",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "__version__",
    "bin_table",
    "histograms",
]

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
    "histograms": "stages",
}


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
