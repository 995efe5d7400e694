"""`tree_.threshold` of a tree with categorical splits, which have no threshold."""

from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


def _refuse() -> NoReturn:
    raise ValueError(
        "This tree splits a column into sets of categories, and those nodes have no threshold. "
        "Code that knows only thresholds would send rows the wrong way: give it a model that was "
        "fitted on an ordered or one-hot form of the column. Your own code can read the fasttree "
        "model's tree_.threshold_or_nan, tree_.splits_by_level and tree_.levels_go_to_left."
    )


class GuardedThresholds(NDArrayOperatorsMixin):
    """Gives the thresholds of other nodes by index, and raises for those of categorical splits.

    Any number in their place, NaN included, would send all rows one way without an error. This is
    no subclass of ndarray, since NumPy copies those without asking.
    """

    def __init__(self, thresholds: np.ndarray) -> None:
        self._thresholds = thresholds  # NaN at the categorical splits, and nowhere else.
        self.shape = thresholds.shape
        self.dtype = thresholds.dtype

    def __len__(self) -> int:
        return len(self._thresholds)

    def __getitem__(self, nodes: Any) -> Any:
        chosen = self._thresholds[nodes]
        if np.isnan(chosen).any():
            _refuse()
        return chosen

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        _refuse()

    def __array_ufunc__(self, *arguments: Any, **options: Any) -> NoReturn:
        _refuse()

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):  # Such as astype and tolist.
            _refuse()
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"GuardedThresholds({self._thresholds})"
