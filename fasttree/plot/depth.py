"""Training and validation error against depth."""

from typing import Any, Self

import numpy as np

from fasttree.display.colours import HIGHLIGHT, LINE, class_colours
from fasttree.model_selection.depth_curve import DepthCurve, depth_curve
from fasttree.plot.display import PLAIN, Display, label, matplotlib

_FROM_ONE = {"accuracy": "error rate", "r2": "1 - R²"}
_MOST_MARKERS = 40


def _as_error(scoring: str, scores: Any) -> tuple[str, np.ndarray]:
    """The error that a score stands for. Other scores stay as they are."""
    if scoring in _FROM_ONE:
        return _FROM_ONE[scoring], 1 - scores
    if scoring.startswith("neg_"):
        return scoring.removeprefix("neg_").replace("_", " "), -scores
    return f"{label(scoring)} (higher is better)", scores


class DepthCurveDisplay(Display):
    """The errors of a `curve` from `depth_curve`, with a band of one standard deviation."""

    def __init__(self, curve: DepthCurve) -> None:
        self.curve = curve

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, ax: Any = None, **options: Any
    ) -> Self:
        """Run `depth_curve`, which takes the `options`, and draw its result."""
        return cls(depth_curve(estimator, X, y, **options)).plot(ax)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw the curves, as `lines_`, the baseline and the best depth."""
        curve = self.curve
        (ax,) = self._open(ax, 1, (6, 3.8), margin=(1.6, 0))
        parts = {"training": curve.train_scores, "validation": curve.validation_scores}
        marker = "o" if len(curve) <= _MOST_MARKERS else ""
        self.lines_ = []
        for (part, scores), colour in zip(parts.items(), class_colours(2), strict=True):
            name, errors = _as_error(curve.scoring, scores)
            means = errors.mean(axis=1)
            spread = errors.std(axis=1)
            style = {"color": colour, "marker": marker, "markersize": 4, "label": part} | line_kw
            self.lines_ += ax.plot(curve.depths, means, **style)
            band = {"color": style["color"], "alpha": 0.18, "linewidth": 0}
            ax.fill_between(curve.depths, means - spread, means + spread, **band)
        ring = {"marker": "o", "markersize": 12, "mfc": "none", "mew": 1.8, "color": HIGHLIGHT}
        best = curve.best_depth, _as_error(curve.scoring, curve.best_score)[1]
        marks = ax.plot(*best, linestyle="", label=f"best depth: {curve.best_depth}", **ring)
        if np.isfinite(curve.baseline_score):
            baseline = _as_error(curve.scoring, curve.baseline_score)[1]
            marks.append(ax.axhline(baseline, color=LINE, ls="--", label=curve.baseline_name))
        ax.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(integer=True, min_n_ticks=1))
        ax.set_xlabel("max_depth", **PLAIN)
        ax.set_ylabel(name, **PLAIN)
        handles = self.lines_ + marks
        self._add_legend(ax, handles, [own.get_label() for own in handles])
        return self
