"""Plot feature importances as bars."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fasttree.display.colours import INK, class_colours
from fasttree.estimators.access import checked_snapshot, model_of
from fasttree.plot.base import Display, group_digits
from fasttree.plot.labels import PLAIN_TEXT, name_features, short_label
from fasttree.validation import check_limit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _bar_texts(values: np.ndarray) -> list[str]:
    """Write all values with the decimals that give the largest three significant digits."""
    largest = np.nan_to_num(np.abs(values).max()) or 1
    decimals = max(0, 2 - int(np.floor(np.log10(largest))))
    return [f"{round(value, decimals) + 0.0:,.{decimals}f}" for value in values]


class ImportanceDisplay(Display):
    """Feature importances of any kind as bars, with the largest on top.

    Parameters
    ----------
    importances : array-like of shape (n_features,) or (n_features, n_repeats)
        The importances. Of repeats, the mean and the standard deviation are drawn.
    feature_names : sequence of shape (n_features,)
        The name of each feature.
    measure : str, default="importance"
        The label of the axis.

    Attributes
    ----------
    bars_ : BarContainer
        The bars, once they are drawn.
    """

    ax_: "Axes"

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
        """Draw an estimator's `feature_importances_`.

        Parameters
        ----------
        estimator : estimator
            A fitted fasttree tree or forest.
        feature_names : sequence of str, default=None
            Names to use in place of those that it was fitted with.
        max_features : int or None, default=20
            How many of the most important features to draw. None draws all.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ImportanceDisplay
            The display, drawn.
        """
        estimator = checked_snapshot(estimator, cls.__name__)
        names = name_features(model_of(estimator).schema, feature_names)
        display = cls(
            estimator.feature_importances_, names, measure="share of the fall in impurity"
        )
        return display.plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int | None = 20, **bar_kw: Any) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw. None makes a new figure.
        max_features : int or None, default=20
            How many of the most important features to draw. None draws all.
        **bar_kw
            Passed to `Axes.barh`.

        Returns
        -------
        ImportanceDisplay
            This display.
        """
        check_limit("max_features", max_features, 1)
        n_features = len(self.importances)
        repeats = self.importances.reshape(n_features, -1)
        shown = (-repeats.mean(axis=1)).argsort(kind="stable")[:max_features]
        names = [short_label(self.feature_names[feature], 40) for feature in shown]
        size = (4.8 + 0.08 * max(map(len, names)), 0.9 + 0.27 * len(shown))
        (ax,) = self._set_up_axes(ax, 1, size)
        style: dict[str, Any] = {"color": class_colours(2)[1], "height": 0.7}
        if repeats.shape[1] > 1:
            style |= {"xerr": repeats[shown].std(axis=1), "ecolor": INK}
        means = repeats[shown].mean(axis=1)
        self.bars_ = ax.barh(range(len(shown)), means, **style | bar_kw)
        ax.bar_label(self.bars_, _bar_texts(means), padding=3, fontsize="small")
        ax.set_yticks(range(len(shown)), names, **PLAIN_TEXT)
        ax.set_ylim(len(shown) - 0.4, -0.6)
        ax.margins(x=0.15)
        group_digits(ax.xaxis)
        label = self.measure
        if len(shown) < n_features:
            label += f" (the top {len(shown)} of {n_features:,})"
        ax.set_xlabel(label, **PLAIN_TEXT)
        return self
