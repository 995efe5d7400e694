"""The colours of classes and values, as '#rrggbb', which all pictures and pages share."""

import colorsys
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
_CLASSES = (
    *("#e69f00", "#0072b2", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442"),
    *("#7b52c7", "#8c564b", "#8fc93a", "#e0218a", "#7f7f7f"),
)
_GOLDEN_TURN = 0.381966

# From low to high, ever darker: the stops of a Matplotlib colour map.
VALUE_STOPS = ("#ffffd9", "#d6efb3", "#8ed3ba", "#41b6c4", "#1d80b8", "#24479d")
HIGHLIGHT = "#d7191c"
LINE = "#6b7280"


def _channels(colour: str) -> bytes:
    return bytes.fromhex(colour[1:])


def _hex(channels: ArrayLike) -> str:
    return "#" + np.rint(channels).astype(np.uint8).tobytes().hex()


def class_colours(n_classes: int) -> list[str]:
    """A colour for each class. A class's colour does not depend on how many follow it."""
    further = (
        colorsys.hls_to_rgb((0.5 + i * _GOLDEN_TURN) % 1, (0.42, 0.72, 0.6)[i % 3], 0.62)
        for i in range(n_classes - len(_CLASSES))
    )
    return [*_CLASSES[:n_classes], *(_hex(np.multiply(own, 255)) for own in further)]


@cache
def _value_scale() -> list[str]:
    stops = np.array([list(_channels(stop)) for stop in VALUE_STOPS])
    places = np.linspace(0, len(stops) - 1, 256)
    scale = np.column_stack([np.interp(places, range(len(stops)), own) for own in stops.T])
    return list(map(_hex, scale))


def value_colours(values: ArrayLike, lowest: float, highest: float) -> list[str]:
    """The colour of each of `values` (n,) on the scale from `lowest` to `highest`."""
    half_span = highest / 2 - lowest / 2  # Halves cannot overflow.
    places = (np.asarray(values, float) / 2 - lowest / 2) / (half_span or 1)
    scale = _value_scale()
    return [scale[step] for step in np.rint(places.clip(0, 1) * 255).astype(int).tolist()]


def tint(colour: str, strength: float) -> str:
    """`colour` mixed with white: a `strength` of 0 is white, and 1 the colour itself."""
    return "#" + bytes(round(255 - strength * (255 - own)) for own in _channels(colour)).hex()


def ink(background: str) -> str:
    """Black or white, whichever has more contrast with `background`."""
    red, green, blue = ((own / 255) ** 2.2 for own in _channels(background))
    return "#000000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else "#ffffff"
