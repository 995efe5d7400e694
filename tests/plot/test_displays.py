import importlib
import sys
from unittest import mock

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.dates import date2num
from matplotlib.text import Text

import fasttree
from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from fasttree.plot import (
    DepthCurveDisplay,
    ImportanceDisplay,
    RegionDisplay,
    SplitGainDisplay,
    StepDisplay,
)

matplotlib.use("agg")
random = np.random.default_rng(0)
ODD_NAME = r"_cost $\frac{ in $"
FRAME = pd.DataFrame(
    {
        "number": random.choice([np.nan, -np.inf, *range(9)], 80),
        ODD_NAME: random.choice(["_a", r"$\b{$", "c", None], 80),
        "size": pd.Categorical(random.choice(list("SLX"), 80), list("SMLX"), ordered=True),
        "day": np.datetime64("2024-01-01") + random.integers(0, 90, 80).astype("m8[D]"),
        "wait": random.integers(0, 9000, 80).astype("m8[s]"),
    }
)
Y = random.normal(size=80)
LABELS = random.choice(["_low", r"$\top{$", "mid"], 80)
REFERENCE = {"backend": "reference", "max_depth": 4, "random_state": 0}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def texts(display):
    display.figure_.draw_without_rendering()
    return {text.get_text() for text in display.figure_.findobj(Text)}


def under_points(panel, points):
    """What the panel shows at each point."""
    x, y = points
    if hasattr(panel, "corners"):
        left, right, bottom, top = panel.corners.T[:, :, None]
        holds = (left < x) & (x <= right) & (bottom < y) & (y <= top)
        assert (holds.sum(axis=0) == 1).all()
        return panel.values[holds.argmax(axis=0)]
    return panel.values[panel.y_edges[1:].searchsorted(y), panel.x_edges[1:].searchsorted(x)]


def in_drawn_order(values):
    return np.asarray(values)[np.random.default_rng(0).permutation(80)]


@pytest.mark.parametrize("columns", [["number", ODD_NAME], ["day", "size"], [ODD_NAME, "wait"]])
def test_the_region_under_each_point_is_its_prediction(columns):
    X = FRAME[columns]
    for model in (DecisionTreeRegressor(**REFERENCE), RandomForestRegressor(2, **REFERENCE)):
        display = RegionDisplay.from_estimator(model.fit(X, Y), X, Y, depths=(2, None))
        np.testing.assert_array_equal(display.truth, in_drawn_order(Y))
        for panel, pruned in zip(display.panels, (model.prune(max_depth=2), model), strict=True):
            np.testing.assert_allclose(
                under_points(panel, display.points), in_drawn_order(pruned.predict(X))
            )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_another_model_gets_the_users_kind_of_table_and_names_stay_text(library):
    X = library(FRAME[["number", ODD_NAME]])
    model = DecisionTreeClassifier(**REFERENCE).fit(X, LABELS)
    display = RegionDisplay.from_estimator(model, X, LABELS, beside={ODD_NAME: model})
    for panel in display.panels:
        shown = model.classes_[under_points(panel, display.points).astype(int)]
        np.testing.assert_array_equal(shown, in_drawn_order(model.predict(X)))
    assert {ODD_NAME, "_a", r"$\b{$", "missing", *LABELS} <= texts(display)
    assert f"{(model.predict(X) != LABELS).sum()} of 80 rows wrong" in display.ax_[1].get_title()


def test_steps_are_exact_and_dates_lie_on_a_date_axis():
    X = FRAME[["day"]]
    model = DecisionTreeRegressor().fit(X, Y)
    _, axes = plt.subplots(2)
    display = StepDisplay.from_estimator(model, X, Y, depths=(2, None), ax=axes)
    assert list(display.ax_) == list(axes) and len(display.panels[0].values) == 4
    np.testing.assert_allclose(display.points[0], in_drawn_order(date2num(X.day)))
    values, edges, _ = display.steps_[1].get_data()
    np.testing.assert_allclose(values[edges[1:].searchsorted(date2num(X.day))], model.predict(X))
    assert "Feb" in texts(display)


def test_steps_of_a_classifier_are_one_classs_share():
    X = FRAME[[ODD_NAME]]
    model = DecisionTreeClassifier(**REFERENCE).fit(X, LABELS)
    with pytest.raises(ValueError, match="pos_label must be one of"):
        StepDisplay.from_estimator(model, X, LABELS)
    display = StepDisplay.from_estimator(model, X, LABELS, pos_label="mid")
    assert display.panels[0].values[0] == pytest.approx(
        (LABELS[X[ODD_NAME].isna()] == "mid").mean()
    )


def test_importances_are_ranked():
    model = DecisionTreeRegressor(**REFERENCE).fit(FRAME, Y)
    display = ImportanceDisplay.from_estimator(model, max_features=3)
    assert display.bars_.datavalues.tolist() == sorted(model.feature_importances_)[:1:-1]
    display = ImportanceDisplay([[0, 2], [4, 2]], ["a", ODD_NAME]).plot()
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == [ODD_NAME, "a"]
    assert {"3.00", "1.00"} <= texts(display)


def test_depth_errors_and_gains(monkeypatch):
    display = DepthCurveDisplay.from_estimator(DecisionTreeRegressor(), FRAME[["day"]], Y, cv=2)
    np.testing.assert_allclose(display.lines_[1].get_ydata(), 1 - display.curve.validation)
    assert {"mean", f"best depth: {display.curve.best_depth}"} <= texts(display)
    monkeypatch.setattr("fasttree.training.executor.choose_backend", lambda *_: "reference")
    display = SplitGainDisplay.from_data(FRAME, Y, "squared_error")
    table = display.candidates
    ring = display.ax_[0].lines[-1]
    assert ring.get_ydata().tolist() == [table.winner["gain"]]
    for ax, feature in zip(display.ax_, display.features_, strict=True):
        gains = set(table.gain[table.feature_index == feature])
        drawn = {gain for line in ax.lines for gain in line.get_ydata()}
        assert max(gains) in drawn <= gains
        assert drawn == gains or table.schema.categorical[feature]
    assert "missing go left" in texts(display)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_gain_stands_between_the_levels_that_its_split_parts(n_classes):
    rng = np.random.default_rng(0)
    town = pd.Series(rng.choice([*"abcdefg", "missing"], 300))
    y = (town.map(lambda name: ord(name[0]) % 5) + rng.integers(0, 2, 300)) % n_classes
    X = pd.DataFrame({"town": pd.Categorical(town.where(town != "missing"), [*"abcdefg", "empty"])})
    ax = SplitGainDisplay.from_data(X, y).ax_
    names = [label.get_text() for label in ax.get_xticklabels()]
    assert sorted(names) == sorted(set(town))
    assert ax.lines[0].get_xdata().tolist() == [place + 0.5 for place in range(7)]
    for n_left, gain in enumerate(ax.lines[0].get_ydata(), 1):
        sides = y.groupby(town.isin(names[:n_left]))
        left_over = sum(len(side) * fasttree.impurity(side, "gini") for _, side in sides) / 300
        assert gain == pytest.approx(fasttree.impurity(y, "gini") - left_over)


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_a_legend_lies_beside_the_callers_axes_and_in_the_figure(layout):
    X = FRAME[["number", "wait"]]
    labels = np.arange(len(X)) % 20
    figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout=layout)
    model = DecisionTreeClassifier(max_depth=2).fit(X, labels)
    RegionDisplay.from_estimator(model, X, labels, ax=axes[0])
    SplitGainDisplay.from_data(X[["number"]], labels, ax=axes[1])
    figure.draw_without_rendering()
    for ax in axes:
        legend = ax.get_legend().get_window_extent()
        assert not any(legend.overlaps(other.bbox) for other in axes)
        assert legend.x1 <= figure.bbox.x1


def test_what_cannot_be_drawn_is_refused():
    X = FRAME[["number", "wait"]]
    model = DecisionTreeRegressor().fit(X, Y)
    with pytest.raises(ValueError, match="model of 1 feature, but this one has 2"):
        StepDisplay.from_estimator(model, X)
    wrong = {"output": 1, "depths": (), "feature_names": ["a"], "ax": plt.subplots(2)[1]}
    for name, value in wrong.items():
        with pytest.raises(ValueError, match=name):
            RegionDisplay.from_estimator(model, X, **{name: value})


def test_only_drawing_needs_matplotlib(monkeypatch):
    monkeypatch.setattr(fasttree, "plot", fasttree.plot)  # Importing it again rebinds this.
    with mock.patch.dict(sys.modules):
        for name in list(sys.modules):
            if name.startswith("fasttree.plot"):
                del sys.modules[name]
            elif name.startswith("matplotlib"):
                sys.modules[name] = None
        plot = importlib.import_module("fasttree.plot")
        assert all(callable(getattr(plot, name)) for name in plot.__all__)
        with pytest.raises(ModuleNotFoundError, match="fasttree's 'plot' extra"):
            plot.ImportanceDisplay([1], ["a"]).plot()


def test_rare_levels_are_not_called_missing_and_y_may_be_named():
    frame = pd.DataFrame({"x": list("aaabbbcdef"), "y": range(10)})
    tree = DecisionTreeRegressor(max_bins=2, **REFERENCE).fit(frame, "y")
    display = StepDisplay.from_estimator(tree, frame, "y")
    assert [text.get_text() for text in plt.gca().get_xticklabels()] == ["rare/missing", "a", "b"]
    assert display.target == "y" and sorted(display.points[1]) == list(range(10))
