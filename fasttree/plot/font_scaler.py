"""Keep text and lines the same size in data units. Importing this needs Matplotlib."""

from typing import Any, NamedTuple

from matplotlib.artist import Artist

_SHRINK_FACTOR = 0.94


class TextSpace(NamedTuple):
    """A text's font size, and the width and height that it must stay within. All are in ems."""

    font_size: float
    width: float
    height: float


class FontScaler(Artist):
    """An invisible artist that is drawn first, and sizes the font so that an em is one data unit.

    The texts therefore follow a resize, a change of layout or a zoom.

    Parameters
    ----------
    spaces : dict of Text to TextSpace
        The texts to scale.
    line_widths : dict of Artist to float
        The lines to scale, with their widths in ems.
    max_points : float
        The largest font size, in points.
    """

    zorder = -1

    def __init__(
        self, spaces: dict[Any, TextSpace], line_widths: dict[Any, float], max_points: float
    ) -> None:
        super().__init__()
        self._spaces = spaces
        self._line_widths = line_widths
        self._max_points = max_points
        self._points = 0.0
        self.set_in_layout(False)

    def _set_points(self, points: float) -> None:
        if points == self._points:
            return
        self._points = points
        for text, space in self._spaces.items():
            text.set_fontsize(max(1.0, space.font_size * points))  # Matplotlib has no smaller font.
        for line, width in self._line_widths.items():
            line.set_linewidth(width * points)

    def rescale(self, renderer: Any = None) -> None:
        """Size the font. With a renderer, also shrink text that rounding to pixels has widened."""
        ax: Any = self.axes
        x_pixels, y_pixels = abs(ax.bbox.size / ax.viewLim.size)  # In one data unit.
        points = round(72 * min(x_pixels, y_pixels) / ax.figure.dpi, 2)
        self._set_points(min(self._max_points, points))
        if not renderer:
            return

        def overflows(text: Any, space: TextSpace) -> bool:
            extent = text.get_window_extent(renderer)
            return extent.width > space.width * x_pixels or extent.height > space.height * y_pixels

        while self._points > 1 and any(overflows(*entry) for entry in self._spaces.items()):
            self._set_points(self._points * _SHRINK_FACTOR)

    def draw(self, renderer: Any) -> None:
        self.rescale(renderer)
