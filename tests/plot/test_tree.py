import io
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from fasttree import DecisionTreeRegressor, plot_tree
from fasttree.display.colours import HIGHLIGHT, VALUE_STOPS
from tests.support.odd_tables import (
    ODD_FEATURE,
    ODD_LEVEL,
    SHOWN_CLASSES,
    bushy_tree,
    mixed_table,
    odd_tree,
)

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def no_figures():
    plt.close("all")
    yield
    plt.close("all")


def axes(*inches):
    return Figure(figsize=inches).add_subplot()


def assert_no_overlap(ax):
    """As Matplotlib measures them, no box or label touches another or leaves the axes."""
    ax.figure.draw_without_rendering()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)


def test_a_new_figure_fits_the_tree():
    boxes = plot_tree(bushy_tree()[0])
    assert_no_overlap(boxes[0].axes)
    assert len(boxes) > 7
    assert boxes[0].get_fontsize() == 10


def test_given_axes_fold_to_stay_legible_and_follow_a_resize():
    model = bushy_tree()[0]
    ax = axes(9, 5)
    boxes = plot_tree(model, ax=ax)
    assert boxes[0].get_fontsize() >= 5
    counts = [
        box.get_text().rpartition("(")[2].split()[0] for box in boxes if "(" in box.get_text()
    ]
    n_terminal = (len(boxes) + 1) // 2
    assert sum(map(int, counts)) + n_terminal - len(counts) == model.get_n_leaves()
    for inches in [(9, 5), (4, 7), (12, 2)]:
        ax.figure.set_size_inches(inches)
        assert_no_overlap(ax)


def test_levels_dates_and_tiny_fonts_do_not_overlap():
    model = DecisionTreeRegressor(max_depth=4, backend="reference", random_state=0)
    model.fit(*mixed_table(100))
    with pytest.warns(UserWarning, match="fits only with a font of"):
        boxes = plot_tree(model, max_depth=None, ax=axes(5, 4), node_ids=True, fontsize=12)
    assert len(boxes) == model.tree_.node_count
    assert_no_overlap(boxes[0].axes)


def test_a_depth_that_cannot_fit_is_folded_with_a_warning():
    with pytest.warns(UserWarning, match="is folded at depth"):
        boxes = plot_tree(bushy_tree()[0], max_depth=None, ax=axes(2, 2))
    assert_no_overlap(boxes[0].axes)


def test_a_path_is_highlighted_below_the_fold():
    model, X = bushy_tree()
    explanation = model.explain(X.iloc[0])
    boxes = plot_tree(model, max_depth=1, highlight=explanation, node_ids=True)
    marked = [box for box in boxes if to_hex(box.get_bbox_patch().get_edgecolor()) == HIGHLIGHT]
    assert [box.get_text().split()[1] for box in marked] == [
        f"#{node}" for node in explanation.path
    ]
    assert len(explanation.path) > 4
    assert_no_overlap(boxes[0].axes)


def test_arguments():
    model = DecisionTreeRegressor().fit([[0.12345], [1], [1], [1]], [0, 4, 4, 4])
    ax = plt.subplots()[1]
    root, low, high = plot_tree(model, fontsize=7, feature_names=["a"], precision=3)
    assert (root.axes, root.get_fontsize()) == (ax, 7)
    assert root.get_text() == "a <= 0.562\nsquared_error = 3.0\nsamples = 4\nvalue = 3.0"
    fills = [to_hex(box.get_bbox_patch().get_facecolor()) for box in (low, high)]
    assert fills == [VALUE_STOPS[0], VALUE_STOPS[-1]]
    options = {"impurity": False, "proportion": True, "precision": 1, "label": "none"}
    root, low, _ = plot_tree(model, filled=False, rounded=False, **options)
    assert root.get_text() == "x[0] <= 0.56\n100.0%\n3.0"
    assert to_hex(low.get_bbox_patch().get_facecolor()) == "#ffffff"
    assert type(low.get_bbox_patch().get_boxstyle()).__name__ == "Square"
    assert [text.get_text() for text in ax.texts][2::2] == ["True", "False"]
    with pytest.raises(ValueError, match="fontsize must"):
        plot_tree(model, fontsize=0)


def test_a_lone_leaf():
    (box,) = plot_tree(DecisionTreeRegressor().fit(np.zeros((2, 1)), [1, 2]))
    assert box.get_text().endswith("value = 1.5")
    assert_no_overlap(box.axes)


def test_names_stay_text():
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plot_tree(odd_tree())[0].figure.savefig(file, format="svg")
    texts = ElementTree.fromstring(file.getvalue()).findall(".//{*}text")
    shown = " ".join(element.text for element in texts)
    for name in (ODD_FEATURE, ODD_LEVEL, *SHOWN_CLASSES):
        assert name in shown
