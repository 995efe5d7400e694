"""Text that keeps its size in data units. Importing this needs Matplotlib."""

from typing import Any

from matplotlib.artist import Artist


class Fitting(Artist):
    """An invisible artist that is drawn first, and makes an em one data unit or `most_points`.

    `sizes` has the font size of each text, and `strokes` the width of each line, in ems.
    """

    zorder = -1

    def __init__(
        self, sizes: dict[Any, float], strokes: dict[Any, float], most_points: float
    ) -> None:
        super().__init__()
        self._sizes, self._strokes, self._most_points = sizes, strokes, most_points
        self._points = 0.0
        self.set_in_layout(False)

    def fit(self) -> None:
        ax: Any = self.axes
        pixels = abs(ax.bbox.size / ax.viewLim.size).min()
        points = min(self._most_points, round(72 * pixels / ax.figure.dpi, 2))
        if points != self._points:
            self._points = points
            for text, size in self._sizes.items():
                text.set_fontsize(max(1.0, size * points))  # Matplotlib has no smaller font.
            for line, width in self._strokes.items():
                line.set_linewidth(width * points)

    def draw(self, renderer: Any) -> None:
        self.fit()
