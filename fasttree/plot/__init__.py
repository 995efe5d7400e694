"""Pictures of trees. They need Matplotlib, from the 'plot' extra, only when they are drawn."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fasttree.plot.dependence import PartialDependenceDisplay as PartialDependenceDisplay
    from fasttree.plot.depth import DepthCurveDisplay as DepthCurveDisplay
    from fasttree.plot.gains import SplitGainDisplay as SplitGainDisplay
    from fasttree.plot.importances import ImportanceDisplay as ImportanceDisplay
    from fasttree.plot.regions import RegionDisplay as RegionDisplay
    from fasttree.plot.steps import StepDisplay as StepDisplay
    from fasttree.plot.tree import plot_tree as plot_tree

_MODULES = {
    "DepthCurveDisplay": "depth",
    "ImportanceDisplay": "importances",
    "PartialDependenceDisplay": "dependence",
    "RegionDisplay": "regions",
    "SplitGainDisplay": "gains",
    "StepDisplay": "steps",
    "plot_tree": "tree",
}

__all__ = [*_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
