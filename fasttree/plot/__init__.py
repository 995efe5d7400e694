"""Pictures of trees. They need Matplotlib, from the 'plot' extra, only when they are drawn."""

import importlib
from typing import TYPE_CHECKING, Any

from fasttree.public import with_plain_signatures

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


def _import_public(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
    return with_plain_signatures(getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})


if not TYPE_CHECKING:  # As in `fasttree` itself.
    __all__ = [*_MODULES]
    __getattr__ = _import_public
