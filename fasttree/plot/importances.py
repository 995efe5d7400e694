"""Feature importances as bars."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fasttree.display.colours import LINE, class_colours
from fasttree.model_selection.depth_curve import check_estimator
from fasttree.plot.display import PLAIN, Display, label, name_features
from fasttree.training.params import check_limit


class ImportanceDisplay(Display):
    """Any importances as bars, the largest on top.

    importances    (n_features,), or (n_features, n_repeats) for their mean and standard deviation
    feature_names  (n_features,)
    measure        the name of the axis
    """

    def __init__(
        self, importances: ArrayLike, feature_names: Sequence[Any], *, measure: str = "importance"
    ) -> None:
        self.importances = np.asarray(importances, np.float64)
        self.feature_names = list(feature_names)
        self.measure = measure
        if self.importances.ndim not in (1, 2) or len(self.importances) != len(self.feature_names):
            raise ValueError(
                f"importances must have a row for each of the {len(self.feature_names)} "
                f"feature_names, not the shape {self.importances.shape}."
            )

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        feature_names: Sequence[str] | None = None,
        max_features: int | None = 20,
        ax: Any = None,
    ) -> Self:
        """Draw the `feature_importances_` of a fitted tree or forest."""
        check_estimator(estimator, cls.__name__)
        names = name_features(estimator._fitted_model().schema, feature_names)
        display = cls(
            estimator.feature_importances_, names, measure="share of the fall in impurity"
        )
        return display.plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int | None = 20, **bar_kw: Any) -> Self:
        """Draw the largest `max_features`, or all for None. `bar_kw` goes to `Axes.barh`."""
        check_limit("max_features", max_features, 1)
        repeats = self.importances.reshape(len(self.importances), -1)
        shown = (-repeats.mean(axis=1)).argsort(kind="stable")[:max_features]
        names = [label(self.feature_names[feature], 40) for feature in shown]
        (ax,) = self._open(ax, 1, (4.8 + 0.08 * max(map(len, names)), 0.9 + 0.27 * len(shown)))
        style: dict[str, Any] = {"color": class_colours(2)[1], "height": 0.7}
        if repeats.shape[1] > 1:
            style |= {"xerr": repeats[shown].std(axis=1), "ecolor": LINE}
        means = repeats[shown].mean(axis=1)
        self.bars_ = ax.barh(range(len(shown)), means, **style | bar_kw)
        decimals = max(0, 2 - int(np.floor(np.log10(np.nan_to_num(np.abs(means).max()) or 1))))
        texts = [f"{round(mean, decimals) + 0.0:,.{decimals}f}" for mean in means]
        ax.bar_label(self.bars_, texts, padding=3, fontsize="small")
        ax.set_yticks(range(len(shown)), names, **PLAIN)
        ax.set_ylim(len(shown) - 0.4, -0.6)
        ax.margins(x=0.15)
        rest = f" (the top {len(shown)} of {len(repeats):,})" * (len(shown) < len(repeats))
        ax.set_xlabel(self.measure + rest, **PLAIN)
        return self
