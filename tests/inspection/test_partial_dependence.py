import copy
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import probes
import pytest
import sklearn.ensemble
import sklearn.tree
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats.mstats import mquantiles
from sklearn import inspection
from sklearn.base import is_classifier

import fasttree
from fasttree import RandomForestClassifier, RandomForestRegressor, partial_dependence
from fasttree.inspection import dependence
from fasttree.plot import PartialDependenceDisplay

RANDOM = np.random.default_rng(0)
N_ROWS = 120
X = RANDOM.normal(size=(N_ROWS, 4))
SIGNAL = X[:, 0] * X[:, 1] + X[:, 2] + RANDOM.normal(size=N_ROWS) / 3
WEIGHTS = RANDOM.integers(4, size=N_ROWS) / 3
FRAME = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(N_ROWS) < 0.2, np.nan, X[:, 0]),
        "town": RANDOM.choice(np.array([*"edcba", "$x^$", None], object), N_ROWS),
        "grade": pd.Categorical.from_codes(np.digitize(X[:, 2], [-1, 1]), [*"LMH"], ordered=True),
        "day": np.datetime64("2024-01-01", "s") + np.timedelta64(1, "D") * X[:, 1].argsort(),
        "count": RANDOM.integers(30, size=N_ROWS),
    }
)
FRAME_SIGNAL = SIGNAL + 2 * FRAME["town"].isin(["a", "d"]) + FRAME["count"] / 20
TARGETS = {
    "number": lambda signal: signal,
    "two numbers": lambda signal: np.column_stack([signal, X[:, 3]]),
    "two classes": lambda signal: np.where(signal > 0.5, "yes", "no"),
    "four classes": lambda signal: np.digitize(signal, [-1, 0, 1]),
}


def fit(table, signal, target="number", **settings):
    forest = RandomForestClassifier if "classes" in target else RandomForestRegressor
    settings = {"max_depth": 6, "backend": "reference", "random_state": 0} | settings
    return forest(3, **settings).fit(table, TARGETS[target](signal)).set_params(backend="cpu")


@pytest.fixture(scope="module", params=TARGETS)
def on_numbers(request):
    return fit(X, SIGNAL, request.param)


@pytest.fixture(scope="module", params=["number", "four classes"])
def on_frame(request):
    return fit(FRAME, FRAME_SIGNAL, request.param)


def by_predicting(model, features, axes):
    """(n_curves, n_rows, *grid), from a copy of the frame for each point."""
    points = [dict(zip(features, point, strict=True)) for point in itertools.product(*axes)]
    rows = pd.concat([FRAME.assign(**point) for point in points])
    predicted = (model.predict_proba if is_classifier(model) else model.predict)(rows)
    return predicted.reshape(len(points), N_ROWS, -1).T.reshape(-1, N_ROWS, *map(len, axes))


@pytest.mark.parametrize("features", [[2], [1, 0], [3, 0, 2]])
def test_it_equals_scikit_learns_brute_force(on_numbers, features):
    options = {"kind": "both", "sample_weight": WEIGHTS, "grid_resolution": 7 - len(features)}
    options["percentiles"] = (0, 1)  # Between these, scikit-learn's versions differ.
    ours = partial_dependence(on_numbers, X, features, **options)
    theirs = inspection.partial_dependence(on_numbers, X, features, **options)
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert_allclose(ours[name], theirs[name], atol=1e-13, strict=True)


@pytest.mark.parametrize(
    "features", [["size"], ["town"], ["day"], ["count", "grade"], ["town", "size"]], ids=str
)
def test_columns_of_every_kind(on_frame, features):
    result = partial_dependence(on_frame, FRAME, features, kind="both", grid_resolution=4)
    expected = by_predicting(on_frame, features, result.grid_values)
    assert_allclose(result.individual, expected, atol=1e-13, strict=True)
    assert_allclose(result.average, expected.mean(axis=1), atol=1e-13, strict=True)


def test_the_points(on_frame):
    def points(feature, **options):
        return partial_dependence(on_frame, FRAME, feature, **options).grid_values[0]

    ends = mquantiles(FRAME["size"].dropna(), [0.05, 0.95])
    assert_allclose(points("size", grid_resolution=9), np.linspace(*ends, 9))
    assert points("town", grid_resolution=2).tolist() == ["$x^$", *"abcde"]
    assert points("grade").tolist() == [*"LMH"]
    assert_array_equal(points("day", grid_resolution=200), np.sort(FRAME["day"]))
    assert_array_equal(points(4), np.unique(FRAME["count"]))
    assert_array_equal(points(4, grid_resolution=3, categorical_features=["count"]), points(4))


def test_given_points_may_be_unsorted_missing_or_unseen(on_frame):
    given = {"town": ["d", None, "new", "a"], "size": [1.0, np.nan, -np.inf, 0.2, 1.0]}
    result = partial_dependence(on_frame, FRAME, list(given), custom_values=given)
    expected = by_predicting(on_frame, list(given), list(given.values())).mean(axis=1)
    assert_allclose(result.average, expected, atol=1e-13)


def test_thousands_of_levels():
    model, rows = probes.on_many_levels(1900)
    rows = rows[::5]
    for feature in rows:  # The levels are first those of the rows, and then those of the grid.
        result = partial_dependence(model, rows, feature, kind="individual")
        for place in range(0, len(result.grid_values[0]), 1 if feature == "x" else 20):
            changed = rows.assign(**{feature: result.grid_values[0][place]})
            assert_allclose(result.individual[0, :, place], model.predict(changed), atol=1e-13)


def test_blocks_threads_and_the_form_of_the_table_change_nothing(on_numbers, monkeypatch):
    def compute(table, n_jobs):
        model = copy.copy(on_numbers).set_params(n_jobs=n_jobs)
        return partial_dependence(model, table, [0, 2], kind="both", grid_resolution=5)

    whole = compute(X, 1)
    monkeypatch.setattr(dependence, "_MAX_BLOCK_ROWS", 50)
    monkeypatch.setattr(dependence, "_MIN_NODES_PER_GROUP", 1)
    alone = compute(X, 1)
    for name in ("average", "individual"):
        assert_allclose(alone[name], whole[name], atol=1e-13)
        for table in (X, sparse.csr_array(X)):
            assert_array_equal(compute(table, 3)[name], alone[name])


def test_a_kernel_call_that_stops_early_is_resumed():
    line = np.arange(40.0)[:, None]
    grid = np.linspace(0, 39, 6_000_000)  # Partitioning it takes more steps than a call may.
    model = fasttree.DecisionTreeRegressor(backend="reference").fit(line, 4 ** line[:, 0])
    means = dependence.Dependence(model._model, [0], [grid], 1).mean_by_training_weight()
    assert_array_equal(means[0], 4 ** np.ceil(grid - 0.5))


def test_one_class_and_no_split():
    model = fasttree.DecisionTreeClassifier(backend="reference").fit(X, np.zeros(N_ROWS))
    assert_allclose(partial_dependence(model, X, 0).average, np.ones((1, 100)), strict=True)


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ("colour", {}, "A feature must be .* 'colour'"),
        (-1, {}, "from 0 to 4"),
        ([0, "size"], {}, "different"),
        (0, {"grid_resolution": 1}, "grid_resolution"),
        (0, {"percentiles": (0.9, 0.1)}, "percentiles"),
        (0, {"custom_values": {0: []}}, "custom_values of 'size'"),
        (0, {"custom_values": {0: ["big"]}}, "'size'"),
        (0, {"sample_weight": -WEIGHTS}, "Negative"),
        (0, {"method": "recursion", "kind": "both"}, "reads no rows"),
        (0, {"response_method": "decision_function"}, "response_method"),
        (0, {"feature_names": [*"aabcd"]}, "5 different names"),
    ],
)
def test_refusals(on_frame, features, options, message):
    with pytest.raises(ValueError, match=message):
        partial_dependence(on_frame, FRAME, features, **options)


# ---- scikit-learn's own function


@pytest.mark.parametrize(
    "theirs", [sklearn.ensemble.RandomForestRegressor(3), sklearn.tree.DecisionTreeRegressor()]
)
@pytest.mark.parametrize("features", [[0], [2, 1]])
def test_the_default_call_predicts_nothing_and_gives_what_their_regressor_gives(
    theirs, features, monkeypatch
):
    theirs.set_params(random_state=0).fit(X, SIGNAL, WEIGHTS)
    expected = inspection.partial_dependence(theirs, X, features, grid_resolution=9)
    ours = fasttree.from_sklearn(theirs)
    monkeypatch.setattr(type(ours), "predict", lambda *_: pytest.fail("It used brute force."))
    result = inspection.partial_dependence(ours, X, features, grid_resolution=9)
    assert_allclose(result.average, expected.average, atol=1e-13, strict=True)
    given = dict(zip(features, result.grid_values, strict=True))
    native = partial_dependence(ours, X, features, custom_values=given, method="recursion")
    assert_array_equal(native.average, result.average)
    assert not isinstance(ours, type(theirs))  # Other tools would take it for theirs.


def test_the_default_call_reads_levels_by_name_and_every_output():
    frame = FRAME[["town", "count"]].dropna().astype({"count": float})
    y = np.column_stack([FRAME_SIGNAL, SIGNAL])[frame.index]
    model = fasttree.DecisionTreeRegressor(backend="reference").fit(frame, y)
    options = {"categorical_features": ["town"], "grid_resolution": 3}
    # With no other feature, both methods give the predictions at the points.
    default = inspection.partial_dependence(model, frame, [0, 1], **options)
    brute = inspection.partial_dependence(model, frame, [0, 1], method="brute", **options)
    assert_allclose(default.average, brute.average, strict=True)


# ---- Pictures


def test_the_display_draws_the_numbers_of_its_target():
    model = fit(FRAME, FRAME_SIGNAL, "four classes")
    figure = Figure()
    panels = ["size", "town", "day", ("size", "count"), ("town", "grade")]
    kinds = ["both", *["average"] * 4]
    display = PartialDependenceDisplay.from_estimator(
        model, FRAME, panels, target=2, kind=kinds, subsample=3, ax=figure.subplots()
    )
    figure.draw_without_rendering()  # This fails if the level "$x^$" is taken for mathematics.
    size, town, _, _, heat_map = display.axes_.ravel()[:5]
    assert len(size.lines) == 4
    assert_array_equal(size.lines[-1].get_ydata(), partial_dependence(model, FRAME, 0).average[2])
    heights = [bar.get_height() for bar in town.patches]
    assert_array_equal(heights, partial_dependence(model, FRAME, "town").average[2])
    assert [label.get_text() for label in heat_map.get_xticklabels()] == [*"LMH"]
    for features, options, message in (
        (["size"], {}, "target must be one of"),
        ([("size", "town")], {"target": 0}, "both categorical"),
        (["town"], {"target": 0, "kind": "both"}, "Only kind='average'"),
    ):
        with pytest.raises(ValueError, match=message):
            PartialDependenceDisplay.from_estimator(model, FRAME, features, **options)


def test_the_display_says_that_dates_with_a_zone_are_in_utc():
    frame = pd.DataFrame({"day": FRAME["day"].dt.tz_localize("Asia/Tokyo")})
    model = fasttree.DecisionTreeRegressor(max_depth=2, backend="reference").fit(frame, SIGNAL)
    options = {"percentiles": (0, 1), "grid_resolution": 3, "ax": Figure().subplots()}
    display = PartialDependenceDisplay.from_estimator(model, frame, ["day"], **options)
    assert display.axes_[0, 0].get_xlabel() == "day (UTC)"
    assert display.pd_results[0].grid_values[0][0] == np.datetime64("2023-12-31T15:00")


def test_a_new_figure_has_room_for_every_panel_and_its_labels():
    frame = FRAME.assign(job=[f"a long name of job {row % 20}" for row in range(N_ROWS)])
    model = fasttree.DecisionTreeRegressor(max_depth=2, backend="reference").fit(
        frame, FRAME_SIGNAL
    )
    display = PartialDependenceDisplay.from_estimator(model, frame, ["job", "size", "town", "job"])
    figure = display.figure_
    figure.draw_without_rendering()
    panels = [ax.get_tightbbox() for ax in display.axes_.ravel()[:4]]
    names = [label.get_window_extent() for label in display.axes_[0, 0].get_xticklabels()]
    plt.close(figure)
    assert all(label.get_text() for label in display.axes_[0, 1].get_yticklabels())
    for boxes in (panels, names):
        assert all(figure.bbox.contains(*box.min) for box in boxes)
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
