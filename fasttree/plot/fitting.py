"""Text that keeps its size in data units. Importing this needs Matplotlib."""

from typing import Any, NamedTuple

from matplotlib.artist import Artist

_SHRINK = 0.94


class Room(NamedTuple):
    """A text's font `size`, and the most that it may take. In ems."""

    size: float
    width: float
    height: float


class Fitting(Artist):
    """An invisible artist that is drawn first, and makes an em one data unit or `most_points`.

    The texts so follow a resize, a layout or a zoom. `strokes` has the width of each line, in ems.
    """

    zorder = -1

    def __init__(
        self, rooms: dict[Any, Room], strokes: dict[Any, float], most_points: float
    ) -> None:
        super().__init__()
        self._rooms = rooms
        self._strokes = strokes
        self._most_points = most_points
        self._points = 0.0
        self.set_in_layout(False)

    def _set_points(self, points: float) -> None:
        if points != self._points:
            self._points = points
            for text, room in self._rooms.items():
                text.set_fontsize(max(1.0, room.size * points))  # Matplotlib has no smaller font.
            for line, width in self._strokes.items():
                line.set_linewidth(width * points)

    def fit(self, renderer: Any = None) -> None:
        """With a renderer, also shrink text that its rounding to whole pixels has widened."""
        ax: Any = self.axes
        across, down = abs(ax.bbox.size / ax.viewLim.size)
        self._set_points(min(self._most_points, round(72 * min(across, down) / ax.figure.dpi, 2)))

        def overflows(text: Any, room: Room) -> bool:
            extent = text.get_window_extent(renderer)
            return extent.width > room.width * across or extent.height > room.height * down

        while (
            renderer and self._points > 1 and any(map(overflows, self._rooms, self._rooms.values()))
        ):
            self._set_points(self._points * _SHRINK)

    def draw(self, renderer: Any) -> None:
        self.fit(renderer)
