import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from tests.support.odd_tables import ODD_FEATURE, ODD_LEVEL, chain, mixed_table, odd_tree

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_table(120)
    labels = np.where(y > 0, "up", "down")
    return DecisionTreeClassifier(max_depth=5, backend="reference").fit(X, labels), X


def test_every_form_of_a_row_follows_the_decision_path(fitted):
    model, X = fitted
    paths = model.decision_path(X)
    labels = model.predict(X)
    shares = model.predict_proba(X)
    for number in range(8):
        series = X.iloc[number]
        frame = X.iloc[[number]]
        forms = [
            *(series, series[::-1], series.to_numpy(), list(series), frame, frame.iloc[:, ::-1]),
            *(dict(series) | {"other": 1}, next(frame.itertuples()), pl.from_pandas(frame)),
        ]
        for row in forms:
            explanation = model.explain(row)
            assert explanation.path == paths[number].indices.tolist()
            assert explanation.prediction == labels[number]
            assert list(explanation.probabilities.values()) == shares[number].tolist()
        assert explanation.steps.node.tolist() == explanation.path[:-1]
        rules = model.rules()
        assert str(explanation.rule) == str(rules.rule[rules.leaf == explanation.leaf][0])


def test_print():
    X = pd.DataFrame({"age": [1, 1, 1, 9], "town": ["a", "b", "b", "a"]})
    model = DecisionTreeRegressor(backend="reference").fit(X, [1, 2, 2, 50])
    assert repr(model.explain({"age": None, "town": "new"})).splitlines() == [
        "Prediction: 2, from leaf 3, which holds 2 training rows",
        "node  feature  value         answer                 samples  prediction",
        "   0  age      missing       age <= 5.0 or missing        3       1.667",
        "   1  town     new (unseen)  town != a                    2           2",
    ]


def test_rounding_never_contradicts_the_answer():
    model = DecisionTreeRegressor().fit([[1.0], [2.0]], [0, 1])
    step = model.explain([np.nextafter(1.5, 2)]).steps[0]
    assert (step["value"], step["answer"]) == ("1.5000000000000002", "x[0] > 1.5")
    days = pd.DataFrame({"day": pd.to_datetime(["2024-01-01", "2024-01-02"])})
    step = model.fit(days, [0, 1]).explain({"day": pd.Timestamp("2024-01-01 06:00")}).steps[0]
    assert (step["value"], step["answer"]) == ("2024-01-01 06:00:00", "day <= 2024-01-01 12:00:00")


def test_only_a_pure_leaf_is_certain():
    model = DecisionTreeClassifier().fit([[0.0], [0.0], [1.0]], ["a", "b", "b"], [9999, 1, 1])
    assert "a (99.9%)" in repr(model.explain([0])) and "a (99.9%)" in model.to_html()
    assert "b (100.0%)" in repr(model.explain([1]))


def test_unnamed_rows_and_a_deep_chain():
    model, X = chain()
    deepest = int(model.decision_path(X).sum(axis=1).argmax())
    row = X[deepest]
    for form in (row, row[None], {0: row[0]}, pd.Series(row), scipy.sparse.csr_matrix(row)):
        assert len(model.explain(form).steps) == 1100


def test_a_lone_leaf_with_several_outputs():
    explanation = DecisionTreeClassifier(backend="reference").fit([[0]], [["a", "b"]]).explain([3])
    assert explanation.probabilities == [{"a": 1.0}, {"b": 1.0}]
    assert repr(explanation).startswith("Prediction: a (100.0%), b (100.0%), from leaf 0")
    assert (len(explanation.steps), str(explanation.rule)) == (0, "always")


def test_a_forest():
    X, y = mixed_table(80)
    forest = RandomForestClassifier(5, max_depth=3, backend="reference").fit(X, y > 0)
    explanation = pickle.loads(pickle.dumps(forest.explain(X.iloc[3])))
    assert explanation.trees.leaf.tolist() == forest.apply(X)[3].tolist()
    assert explanation.trees.prediction.tolist() == [tree.predict(X)[3] for tree in forest]
    assert list(explanation.probabilities.values()) == forest.predict_proba(X)[3].tolist()
    asked = [set(tree.explain(X.iloc[3]).steps.feature) for tree in forest]
    counts = {name: sum(name in names for names in asked) for name in set().union(*asked)}
    assert (
        dict(zip(explanation.features.feature, explanation.features.trees, strict=True)) == counts
    )
    assert "from 5 trees, of which" in repr(explanation)


def test_bad_rows(fitted):
    model, X = fitted
    for row, message in [
        (X, "this table has 120"),
        (X.to_numpy(), "this table has 120"),
        ([1, 2], "has 2 values, but the model has 5"),
        (dict(X.iloc[0][1:]), "lacks 'size'"),
        (X.iloc[:1, 1:], "lacks 'size'"),
        (dict(X.iloc[0]) | {"size": "big"}, "Column 'size'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.explain(row)
    with pytest.raises(TypeError, match="A row is a dict"):
        model.explain(3)
    with pytest.raises(NotFittedError):
        DecisionTreeRegressor().explain([1])


def test_names_stay_text():
    explanation = odd_tree().explain({ODD_FEATURE: 0, "kind": "\x1b[31m" + ODD_LEVEL})
    assert "\x1b" not in repr(explanation)
    assert "<script>" not in explanation._repr_html_()
