import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import sklearn.tree
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

import fasttree
from fasttree import export_graphviz, export_text
from tests.support.odd_tables import (
    ODD_FEATURE,
    ODD_LEVEL,
    SHOWN_CLASSES,
    bushy_tree,
    chain,
    odd_tree,
)

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
NAMES = {"feature_names": ["a", "b", "c"], "class_names": ["p", "q", "r"]}


def run_dot(text, kind):
    done = subprocess.run(["dot", f"-T{kind}"], input=text.encode(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


@pytest.fixture(scope="module", params=["DecisionTreeClassifier", "DecisionTreeRegressor"])
def both_trees(request):
    """Our tree and scikit-learn's. Random weights and large leaves leave no ties.

    `min_impurity_decrease` keeps scikit-learn from splitting a pure node on rounding alone.
    """
    rng = np.random.default_rng(0)
    X = rng.integers(1, 60, (400, 3)) / 2
    y = X @ [1, 2, 3] + rng.normal(0, 9, 400)
    y = np.digitize(y, [75, 105]) if "Class" in request.param else y
    settings = {"max_depth": 4, "min_samples_leaf": 15}
    weights = rng.uniform(1, 2, 400)
    settings |= {"min_impurity_decrease": 1e-9, "random_state": 0}
    models = (getattr(library, request.param)(**settings) for library in (fasttree, sklearn.tree))
    return [model.fit(X, y, weights) for model in models]


@pytest.mark.parametrize(
    "options",
    [
        {},
        NAMES,
        {"max_depth": 0},
        {"max_depth": 2, "spacing": 1},
        {"show_weights": True},
        {"decimals": 4, "spacing": 5},
    ],
)
def test_text_is_scikit_learns(both_trees, options):
    ours, theirs = both_trees
    assert export_text(ours, **options) == sklearn.tree.export_text(theirs, **options)


@needs_dot
@pytest.mark.parametrize(
    "options",
    [
        NAMES | {"node_ids": True, "label": "root"},
        {"class_names": True, "proportion": True, "precision": 2},
        {"class_names": False, "impurity": False, "label": "none"},
    ],
)
def test_boxes_say_what_scikit_learns_say(both_trees, options):
    def boxes(text):
        objects = json.loads(run_dot(text, "dot_json"))["objects"]
        texts = {box["name"]: box["label"].replace("\\n", " ") for box in objects}
        return {node: re.sub(r"-?\b0\.0\b", "0", text) for node, text in texts.items()}

    ours, theirs = both_trees
    their_options = options | {"class_names": options["class_names"] or None}
    expected = boxes(sklearn.tree.export_graphviz(theirs, **their_options))
    assert boxes(export_graphviz(ours, **{"precision": 3} | options)) == expected


def test_thresholds_do_not_mislead():
    def first_lines(x, y):
        return export_text(fasttree.DecisionTreeRegressor().fit(np.c_[x], y)).splitlines()[:2]

    assert first_lines([0.001, 0.002], [1e-9, 1]) == [
        "|--- feature_0 <= 0.0015",
        "|   |--- value: [1e-09]",
    ]
    assert first_lines([1.001, 1.003, 1.005], [0, 1, 9]) == [
        "|--- feature_0 <= 1.004",
        "|   |--- feature_0 <= 1.002",
    ]


def test_missing_values_are_marked_where_they_take_the_smaller_branch():
    model = fasttree.DecisionTreeRegressor().fit(np.c_[[1, 2, 3, 4, np.nan]], [0, 5, 5, 5, 0])
    assert "<= 1.50 or missing" in export_text(model)
    assert "True or missing" in export_graphviz(model)
    assert "missing" not in export_text(model, show_missing=False)
    model.fit(np.c_[[1, 2, 3]], [0, 5, 5])
    assert "missing" not in export_text(model)
    assert ">  1.50 or missing" in export_text(model, show_missing=True)


def test_several_outputs():
    model = fasttree.DecisionTreeClassifier(backend="reference")
    model.fit([[0], [1]], [[0, 0], [1, 0]])
    text = export_text(model, class_names=[["a", "b"], ["c"]], show_weights=True)
    assert "weights: [0.00, 1.00] [1.00] class: [b, c]" in text
    assert "value = [1, 1]; [2]" in export_graphviz(model, filled=True)


def test_a_deep_chain():
    assert export_text(chain()[0], max_depth=None).count("class:") == 1101
    assert export_graphviz(chain()[0]).count("->") == 2200


@needs_dot
@pytest.mark.parametrize("special_characters", [False, True])
def test_names_stay_text(special_characters):
    text = export_graphviz(odd_tree(), special_characters=special_characters, fontname='a"b\\')
    svg = ElementTree.fromstring(run_dot(text.replace('"a\\"b\\\\"', "serif"), "svg"))
    shown = " ".join(element.text for element in svg.findall(".//{*}text"))
    for name in (ODD_FEATURE, ODD_LEVEL, *SHOWN_CLASSES):
        assert name in shown
    assert ("≤" in shown) == special_characters
    assert json.loads(run_dot(text, "dot_json"))["objects"][0]["fontname"].startswith('a"b')


@needs_dot
def test_styles_folding_and_highlight():
    model, X = bushy_tree()
    styles = dict.fromkeys(["filled", "rounded", "rotate", "leaves_parallel"], True)
    text = export_graphviz(model, max_depth=1, highlight=X.iloc[0], **styles)
    objects = json.loads(run_dot(text, "json0"))["objects"]
    boxes = {int(box["name"]): box for box in objects if "pos" in box}
    path = model.explain(X.iloc[0]).path
    assert {node for node, box in boxes.items() if box.get("penwidth") == "3"} == set(path)
    assert all("filled, rounded" in box["style"] and box["fillcolor"] for box in boxes.values())
    x_of = {node: float(box["pos"].split(",")[0]) for node, box in boxes.items()}
    assert {x_of[node] for node in boxes.keys() - path} == {x_of[path[-1]]}
    assert x_of[0] < x_of[path[-1]]


def test_out_file(tmp_path):
    stream = io.StringIO()
    expected = export_graphviz(odd_tree())
    assert export_graphviz(odd_tree(), stream) is None
    export_graphviz(odd_tree(), str(tmp_path / "tree.dot"))
    assert stream.getvalue() == (tmp_path / "tree.dot").read_text("utf-8") == expected


def test_bad_arguments():
    for export, name, value in [
        (export_text, "feature_names", ["a"]),
        (export_text, "feature_names", "ab"),
        (export_text, "class_names", ["a"]),
        (export_text, "spacing", 0),
        (export_text, "decimals", -1),
        (export_text, "show_missing", "yes"),
        (export_graphviz, "max_depth", "auto"),
        (export_graphviz, "label", "some"),
        (export_graphviz, "precision", 1.5),
    ]:
        with pytest.raises(ValueError, match=f"{name} must"):
            export(odd_tree(), **{name: value})
    with pytest.raises(NotFittedError):
        export_text(fasttree.DecisionTreeRegressor())
    with pytest.raises(TypeError, match="from_sklearn"):
        export_text(sklearn.tree.DecisionTreeRegressor())
    with pytest.raises(TypeError, match=r"forest\[0\]"):
        export_text(fasttree.RandomForestRegressor(2, backend="reference").fit([[0]], [0]))


def test_small_thresholds_and_those_of_folded_boxes_do_not_mislead():
    model = fasttree.DecisionTreeRegressor()
    assert "<= 0.012\n" in export_text(model.fit([[0.012], [0.0128]], [0, 1]), decimals=2)
    model.fit([[7.0], [7.0002], [7.0004]], [0, 1, 9])
    assert re.findall(r"<= ([\d.]+)", export_graphviz(model, max_depth=1)) == ["7.0003", "7.0001"]


def test_fill_colors_colour_the_classes_or_the_values():
    X = [[0], [1]]

    def fills(model, **options):
        text = fasttree.export_graphviz(model, filled=True, **options)
        return re.findall('fillcolor="(#......)"', text)

    classifier = fasttree.DecisionTreeClassifier().fit(X, ["a", "b"])
    assert fills(classifier, fill_colors=["red", (0, 0, 1)])[1:] == ["#ff0000", "#0000ff"]
    regressor = fasttree.DecisionTreeRegressor().fit(X, [1, 3])
    assert fills(regressor, fill_colors=["#0000ff"]) == ["#8080ff", "#ffffff", "#0000ff"]
    boxes = fasttree.plot_tree(regressor, fill_colors=["red"], ax=Figure().subplots())
    assert boxes[-1].get_bbox_patch().get_facecolor() == (1, 0, 0, 1)
    for wrong in (["red"], "rb", ["red", "no colour"]):
        with pytest.raises(ValueError, match="fill_colors must be a list of"):
            fills(classifier, fill_colors=wrong)
