"""The base class of the Displays, which sets up their axes and legends."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fasttree.display.colours import HIGHLIGHT
from fasttree.extras import import_extra
from fasttree.plot.labels import PLAIN_TEXT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The style of the ring around the best point of a curve.
RING: dict[str, Any] = {"markersize": 12, "mfc": "none", "mew": 1.8, "color": HIGHLIGHT}
# A curve of more points than this gets no markers.
MAX_MARKERS = 40

_MAX_PANELS_ACROSS = 4
_MAX_LEGEND_ROWS = 14


def import_matplotlib(module: str) -> Any:
    """Import a module of Matplotlib, such as "ticker"."""
    return import_extra(f"matplotlib.{module}", "plot")


def _new_panels(
    n_panels: int, size: tuple[float, float], margin: tuple[float, float], share_x: bool
) -> np.ndarray:
    """Make a figure with a grid of Axes, in rows that are as even as can be."""
    n_columns = math.ceil(n_panels / math.ceil(n_panels / _MAX_PANELS_ACROSS))
    n_rows = math.ceil(n_panels / n_columns)
    inches = size[0] * n_columns + margin[0], size[1] * n_rows + margin[1]
    figure = import_matplotlib("pyplot").figure(figsize=inches, layout="constrained")
    grid = figure.subplots(n_rows, n_columns, sharex=share_x, sharey=True, squeeze=False).ravel()
    axes = grid[:n_panels]
    for spare in grid[n_panels:]:
        spare.remove()
    for lowest in axes[-n_columns:]:
        lowest.tick_params(labelbottom=True, which="both")
    return axes


class Display:
    """The base of the Displays. Each holds its numbers, and draws them whenever `plot` is called.

    Attributes
    ----------
    ax_ : Axes or ndarray of Axes
        Where `plot` drew. It is an array if there are several panels.
    figure_ : Figure
        The figure of those Axes.
    """

    ax_: Any  # The number of panels decides its type.
    figure_: "Figure"

    def _set_up_axes(
        self,
        ax: Any,
        n_panels: int,
        size: tuple[float, float],
        margin: tuple[float, float] = (0, 0),
        share_x: bool = True,
    ) -> list[Any]:
        """Take the caller's Axes, or make a figure with `size` inches a panel, plus a `margin`."""
        self._made_figure = ax is None
        if ax is None:
            ax = _new_panels(n_panels, size, margin, share_x)
        axes = np.ravel(np.asarray(ax, object))
        if len(axes) != n_panels:
            raise ValueError(f"ax must hold {n_panels} Axes, one for each panel, not {len(axes)}.")
        self.ax_ = axes if n_panels > 1 else axes[0]
        self.figure_ = axes[0].figure
        for panel_ax in axes:
            panel_ax.spines[["top", "right"]].set_visible(False)
        return list(axes)

    def _label_y_axes(self, axes: Sequence[Any], label: str) -> None:
        """Label each of the caller's Axes, but of a new figure only the first column."""
        for ax in axes:
            if not self._made_figure or ax.get_subplotspec().is_first_col():
                ax.set_ylabel(label, **PLAIN_TEXT)

    def _add_legend(self, ax: Any, handles: Sequence[Any], names: Sequence[str]) -> None:
        """Put a legend beside the panels, of which `ax` is the last, where it covers no data."""
        parent: Any = self.figure_
        place: dict[str, Any] = {"loc": "outside right center"}
        if not self._made_figure:
            parent = ax
            place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
            _make_room(ax, legend_width(names))
        # Matplotlib drops a label that begins with an underscore, so the names are set afterwards.
        legend = parent.legend(
            handles,
            ["."] * len(names),
            ncols=_n_legend_columns(names),
            fontsize="small",
            frameon=False,
            columnspacing=0.8,
            handletextpad=0.4,
            **place,
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, **PLAIN_TEXT)


def _make_room(ax: Any, inches: float) -> None:
    """Narrow the caller's Axes for a legend, as a colour bar does. A layout engine overrides it."""
    if ax.get_legend() is None:  # Otherwise an earlier plot has made room.
        left, bottom, width, height = ax.get_position(original=True).bounds
        share = min(inches * ax.figure.dpi / ax.figure.bbox.width, width / 2)
        is_in_layout = ax.get_in_layout()
        ax.set_position((left, bottom, width - share, height))
        ax.set_in_layout(is_in_layout)


def group_digits(axis: Any) -> None:
    """Write the ticks of an XAxis or YAxis as 2,500,000, where Matplotlib would put 1e6 aside."""
    low, high = sorted(axis.get_view_interval())
    if 1e6 <= max(-low, high) < 1e10 and high - low >= 100:
        ticker = import_matplotlib("ticker")
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
        is_x = axis.axis_name == "x"
        axis.set_major_locator(ticker.MaxNLocator(3 if is_x else "auto", steps=[1, 2, 5, 10]))


def _n_legend_columns(names: Sequence[str]) -> int:
    return math.ceil(len(names) / _MAX_LEGEND_ROWS)


def legend_width(names: Sequence[str]) -> float:
    """Estimate the inches that a legend of these names takes."""
    return _n_legend_columns(names) * (0.5 + 0.07 * max(map(len, names)))
