"""What all Displays share: their axes, and users' names as plain text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fasttree.data.schema import Schema
from fasttree.display.scales import name_feature
from fasttree.display.words import printable, shorten
from fasttree.extras import import_extra
from fasttree.validation import refuse

# Dollar signs in a name would otherwise be typeset as mathematics, or fail to be.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_LEGEND_ROWS = 14
_LINE = 30


def matplotlib(module: str) -> Any:
    return import_extra(f"matplotlib.{module}", "plot")


def name_features(schema: Schema, names: Sequence[Any] | None) -> list[Any]:
    if names is None:
        return [name_feature(schema, feature) for feature in range(schema.n_features)]
    if isinstance(names, str) or len(names) != schema.n_features:
        refuse("feature_names", names, f"a name for each of the {schema.n_features} features")
    return list(names)


def label(name: Any, most: int = 36) -> str:
    return shorten(printable(name), most)


def axis_label(name: Any) -> str:
    """Up to two lines, each narrow enough for a panel."""
    text = label(name, 2 * _LINE)
    if len(text) <= _LINE:
        return text
    space = text.rfind(" ", len(text) - _LINE - 1, _LINE + 1)
    cut = space + 1 if space > 0 else (len(text) + 1) // 2
    return f"{text[:cut].rstrip()}\n{text[cut:]}"


class Display:
    """Holds its numbers, and draws them in `plot`, which may be called again.

    ax_      the Axes; an array of them where there are several panels
    figure_  their Figure
    """

    ax_: Any
    figure_: Any

    def _open(
        self,
        ax: Any,
        n_panels: int,
        size: tuple[float, float],
        margin: tuple[float, float] = (0, 0),
        share_x: bool = True,
    ) -> list[Any]:
        """The caller's axes, or new ones of `size` inches each and a `margin` for the rest."""
        self._owns_figure = ax is None
        if ax is None:
            n_columns = math.ceil(n_panels / math.ceil(n_panels / 4))
            n_rows = math.ceil(n_panels / n_columns)
            inches = size[0] * n_columns + margin[0], size[1] * n_rows + margin[1]
            figure = matplotlib("pyplot").figure(figsize=inches, layout="constrained")
            grid = figure.subplots(n_rows, n_columns, sharex=share_x, sharey=True, squeeze=False)
            ax = grid.ravel()[:n_panels]
            for spare in grid.ravel()[n_panels:]:
                spare.remove()
            for lowest in ax[-n_columns:]:
                lowest.tick_params(labelbottom=True, which="both")
        axes = np.ravel(np.asarray(ax, object))
        if len(axes) != n_panels:
            raise ValueError(f"ax must hold {n_panels} Axes, one for each panel, not {len(axes)}.")
        self.ax_ = axes if n_panels > 1 else axes[0]
        self.figure_ = axes[0].figure
        for own in axes:
            own.spines[["top", "right"]].set_visible(False)
        return list(axes)

    def _name_y(self, axes: Sequence[Any], name: str) -> None:
        for own in axes:
            if not self._owns_figure or own.get_subplotspec().is_first_col():
                own.set_ylabel(name, **PLAIN)

    def _add_legend(self, ax: Any, handles: Sequence[Any], names: Sequence[str]) -> None:
        """Beside a figure of our own, and else within the caller's Axes."""
        owner, place = (self.figure_, "outside right center") if self._owns_figure else (ax, "best")
        # Matplotlib drops a label that begins with an underscore, so the names come afterwards.
        legend = owner.legend(
            handles,
            ["."] * len(names),
            loc=place,
            ncols=math.ceil(len(names) / _LEGEND_ROWS),
            fontsize="small",
            frameon=not self._owns_figure,
            columnspacing=0.8,
            handletextpad=0.4,
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, **PLAIN)


def legend_width(names: Sequence[str]) -> float:
    """About the inches that `_add_legend` takes."""
    return math.ceil(len(names) / _LEGEND_ROWS) * (0.5 + 0.07 * max(map(len, names)))
