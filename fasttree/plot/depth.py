"""Plot training and validation error against depth."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fasttree.display.colours import LINE, class_colours
from fasttree.model_selection.depth_curve import DepthCurve, depth_curve
from fasttree.plot.base import MAX_MARKERS, RING, Display, group_digits, import_matplotlib
from fasttree.plot.labels import PLAIN_TEXT, short_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The scorings whose error is 1 - score, and that error's name.
_COMPLEMENT_NAMES = {"accuracy": "error rate", "r2": "1 - R²"}


def _error_name(scoring: str) -> str:
    if scoring in _COMPLEMENT_NAMES:
        return _COMPLEMENT_NAMES[scoring]
    if scoring.startswith("neg_"):
        return scoring.removeprefix("neg_").replace("_", " ")
    return f"{short_label(scoring)} (higher is better)"


def _as_errors(scoring: str, scores: Any) -> Any:
    """Return the errors that scores stand for. Scores that stand for none stay as they are."""
    if scoring in _COMPLEMENT_NAMES:
        return 1 - scores
    return -scores if scoring.startswith("neg_") else scores


class DepthCurveDisplay(Display):
    """Training and validation error against depth, each with a band of one standard deviation.

    Parameters
    ----------
    curve : DepthCurve
        The result of `depth_curve`.

    Attributes
    ----------
    lines_ : list of Line2D
        The training and the validation curve, once they are drawn.
    """

    ax_: "Axes"

    def __init__(self, curve: DepthCurve) -> None:
        self.curve = curve

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, ax: Any = None, **options: Any
    ) -> Self:
        """Run `depth_curve` and draw its result.

        Parameters
        ----------
        estimator : estimator
            A fasttree tree or forest, or a Pipeline that ends in one.
        X : table of shape (n_rows, n_features)
            The rows to cross-validate on.
        y : array-like or str
            Their targets, or the name of a column of X.
        ax : Axes, default=None
            Where to draw. None makes a new figure.
        **options
            Passed to `depth_curve`.

        Returns
        -------
        DepthCurveDisplay
            The display, drawn.
        """
        return cls(depth_curve(estimator, X, y, **options)).plot(ax)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw the two curves, the baseline and the best depth.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw. None makes a new figure.
        **line_kw
            Passed to `Axes.plot` for both curves.

        Returns
        -------
        DepthCurveDisplay
            This display.
        """
        curve = self.curve
        (ax,) = self._set_up_axes(ax, 1, size=(6, 3.8), margin=(1.6, 0))
        scores_by_name = {"training": curve.train_scores, "validation": curve.validation_scores}
        marker = "o" if len(curve) <= MAX_MARKERS else ""
        self.lines_ = []
        for (name, scores), colour in zip(scores_by_name.items(), class_colours(2), strict=True):
            errors = _as_errors(curve.scoring, scores)
            means = errors.mean(axis=1)
            spread = errors.std(axis=1)
            style = {"color": colour, "marker": marker, "markersize": 4, "label": name} | line_kw
            self.lines_ += ax.plot(curve.depths, means, **style)
            band = {"color": style["color"], "alpha": 0.18, "linewidth": 0}
            ax.fill_between(curve.depths, means - spread, means + spread, **band)
        best_error = _as_errors(curve.scoring, curve.best_score)
        label = f"best depth: {curve.best_depth}"
        handles = self.lines_ + ax.plot(curve.best_depth, best_error, "o", label=label, **RING)
        if np.isfinite(curve.baseline_score):
            baseline = _as_errors(curve.scoring, curve.baseline_score)
            handles.append(ax.axhline(baseline, color=LINE, ls="--", label=curve.baseline_name))
        ticker = import_matplotlib("ticker")
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        ax.set_xlabel("max_depth", **PLAIN_TEXT)
        ax.set_ylabel(_error_name(curve.scoring), **PLAIN_TEXT)
        group_digits(ax.yaxis)
        self._add_legend(ax, handles, [handle.get_label() for handle in handles])
        return self
