"""Numbers are rounded for reading, and text stands out from its fill."""

import re

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, export_text
from fasttree.display.colours import text_colour


def fit(values, y, dtype=float):
    return DecisionTreeRegressor(backend="reference").fit(np.array(values, dtype)[:, None], y)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([7.19, 7.2], np.float64),
        ([7.19, 7.2], np.float32),
        ([12.3457, 12.3458], np.float64),
        ([-122.419417, -122.419416], np.float64),
        ([0.00012, 0.00013], np.float32),
    ],
)
def test_a_shown_threshold_parts_neighbouring_decimals(values, dtype):
    model = fit(values, [0, 1], dtype)
    for text in (export_text(model), export_graphviz(model), model.rules().to_text()):
        shown = re.search(r"<= ([-.\de]+)", text)[1]
        assert values[0] < float(shown) < values[1]
        assert len(shown) <= len(str(values[0])) + 1


def test_other_thresholds_are_rounded():
    model = fit([1, np.pi], [0, 1])
    assert "<= 2.071\n" in export_text(model)
    assert "<= 2.1\n" in export_text(model, decimals=1)


@pytest.mark.parametrize(
    ("y", "texts"),
    [
        ([779.7021, 14957.5943], ["779.7", "14958"]),
        ([2007.25, 2007.5], ["2007.25", "2007.5"]),
        ([0.000123456, 0.00789012], ["0.0001235", "0.00789"]),
        ([-1.23456e-9, 4.5e20], ["-1.235e-09", "4.5e+20"]),
    ],
)
def test_predictions_keep_four_digits_or_what_tells_them_apart(y, texts):
    model = fit([0, 1], y)
    assert re.findall(r'value = ([^"]+)', export_graphviz(model))[1:] == texts
    assert [line.split()[3] for line in model.rules().to_text().splitlines()[1:]] == texts
    assert model.rules().prediction.tolist() == y


def test_each_output_is_rounded_by_its_own_range():
    model = fit([0, 1], [[1000.125, 5.55555], [1000.25, 900000.4]])
    for text in (model.rules().to_text(), export_graphviz(model).replace("\\n", " ")):
        assert "[1000.125, 5.556]" in text and "[1000.25, 900000]" in text
    assert str(fit([0, 1], [[1, 2], [1, 2]]).explain([0])).startswith("Prediction: 1, 2, from")


def contrast(*colours):
    """The contrast ratio of the Web Content Accessibility Guidelines."""
    channels = np.array([to_rgb(colour) for colour in colours])
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    darker, lighter = np.sort(linear @ [0.2126, 0.7152, 0.0722])
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize(("n_classes", "least"), [(0, 7), (7, 7), (60, 5)])
def test_text_stands_out_from_every_fill(n_classes, least):
    rows = np.arange(180)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    model = kind(backend="reference").fit(rows[:, None], rows * (n_classes or 60) // 180)
    pairs = re.findall(r'fillcolor="(.+?)", fontcolor="(.+?)"', export_graphviz(model, filled=True))
    pairs += re.findall(r"background:(#\w+);color:(#\w+)", model.to_html())
    assert len(pairs) == 2 * model.tree_.node_count
    assert min(contrast(*pair) for pair in pairs) >= least


def test_text_stands_out_from_a_users_own_colour():
    fills = [f"#{number:06x}" for number in np.random.default_rng(0).integers(2**24, size=500)]
    assert min(contrast(fill, text_colour(fill)) for fill in fills) >= 4.4
