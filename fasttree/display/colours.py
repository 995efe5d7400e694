"""The colours of classes and values, as '#rrggbb', which all pictures and pages share."""

import colorsys
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
_CLASS_COLOURS = (
    *("#e69f00", "#0072b2", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442"),
    *("#7b52c7", "#8c564b", "#8fc93a", "#e0218a", "#7f7f7f"),
)
_GOLDEN_ANGLE = 0.381966  # As a share of the hue circle. Steps of this size spread evenly.

# The stops of the colour map for values: from low to high, and ever darker. All are light enough
# for black text and dark points to stand out.
VALUE_STOPS = ("#ffffd9", "#d6efb3", "#8ed3ba", "#55bfd0", "#6a9be8")
HIGHLIGHT = "#d7191c"
INK = "#1f2937"  # For marks that lie on a fill.
LINE = "#6b7280"


def _channels(colour: str) -> bytes:
    return bytes.fromhex(colour[1:])


def _hex(channels: ArrayLike) -> str:
    return "#" + np.rint(channels).astype(np.uint8).tobytes().hex()


def _generated_colour(number: int) -> str:
    hue = (0.5 + number * _GOLDEN_ANGLE) % 1
    lightness = (0.42, 0.72, 0.6)[number % 3]
    return _hex(np.multiply(colorsys.hls_to_rgb(hue, lightness, 0.62), 255))


def class_colours(n_classes: int) -> list[str]:
    """Return a colour for each class. A class's colour does not depend on how many follow it."""
    n_generated = n_classes - len(_CLASS_COLOURS)
    return [*_CLASS_COLOURS[:n_classes], *map(_generated_colour, range(n_generated))]


@cache
def _colour_map() -> list[str]:
    """Return 256 colours, interpolated between the `VALUE_STOPS`."""
    stops = np.array([list(_channels(stop)) for stop in VALUE_STOPS])
    positions = np.linspace(0, len(stops) - 1, 256)
    channels = [np.interp(positions, range(len(stops)), channel) for channel in stops.T]
    return list(map(_hex, np.column_stack(channels)))


def value_colours(
    values: ArrayLike, lowest: float, highest: float, hue: str | None = None
) -> list[str]:
    """Return each value's colour, from `lowest` to `highest`: on the map, or a tint of `hue`."""
    half_span = highest / 2 - lowest / 2  # The difference of halves cannot overflow.
    fractions = (np.asarray(values, float) / 2 - lowest / 2) / (half_span or 1)
    if hue:
        return [tint(hue, strength) for strength in fractions.clip(0, 1).tolist()]
    steps = np.rint(fractions.clip(0, 1) * 255).astype(int)
    colour_map = _colour_map()
    return [colour_map[step] for step in steps.tolist()]


def tint(colour: str, strength: float) -> str:
    """Mix `colour` with white. A `strength` of 0 is white, and 1 is the colour itself."""
    mixed = (round(255 - strength * (255 - channel)) for channel in _channels(colour))
    return "#" + bytes(mixed).hex()


def text_colour(background: str) -> str:
    """Return black or white, whichever has more contrast with `background`."""
    red, green, blue = ((channel / 255) ** 2.2 for channel in _channels(background))
    luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    return "#000000" if luminance > 0.18 else "#ffffff"
