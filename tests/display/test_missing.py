"""Texts say "or missing" for just the columns that had missing values in training."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from scipy import sparse

import fasttree
from fasttree import DecisionTreeRegressor, RandomForestRegressor, export_graphviz, export_text

FULL = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=[*"abc"])
Y = FULL.sum(axis=1).to_numpy()


def with_gaps(name, rows=slice(0, 20)):
    X = FULL.copy()
    X.iloc[rows, X.columns.get_loc(name)] = np.nan
    return X


def marked(model):
    """The features whose conditions say "or missing"."""
    conditions = [condition for rule in model.rules().rule for condition in rule]
    assert {condition.feature for condition in conditions} == {0, 1, 2}
    return {"abc"[each.feature] for each in conditions if "or missing" in str(each)}


def test_every_text_marks_the_same_columns():
    model = DecisionTreeRegressor(max_depth=5, random_state=0).fit(with_gaps("b"), Y)
    explained = "\n".join(str(model.explain(FULL.iloc[row]).rule) for row in range(20))
    exact = "\n".join(model.rules().to_pandas().rule)
    page = model.to_html().replace("&lt;", "<").replace("&gt;", ">")
    for text in (model.rules().to_text(), exact, export_text(model), explained, page):
        assert set(re.findall(r"(\w) (?:<=|>) +\S+ or missing", text)) == {"b"}
    parents = re.findall(r"(\d+) -> \d+ \[label=\" \w+ or missing", export_graphviz(model))
    assert set(model.tree_.feature[list(map(int, parents))]) == {1}
    assert re.search(r"a \S+ \S+ or missing", model.rules(show_missing=True).to_text())
    assert "or missing" in str(model.explain({"a": None, "b": 0.0, "c": None}))


@pytest.mark.parametrize("form", ["frame", "file", "binned", "sparse"])
def test_every_kind_of_table_tells_and_rows_of_weight_0_do_not_count(form, tmp_path):
    X = with_gaps("b").assign(c=with_gaps("c", slice(190, 200))["c"])
    X.to_parquet(tmp_path / "X.parquet", row_group_size=50)
    forms = {"file": tmp_path / "X.parquet", "sparse": sparse.csr_array(X.to_numpy())}
    table = fasttree.bin_table(X) if form == "binned" else forms.get(form, X)
    model = DecisionTreeRegressor(max_depth=6, random_state=0)
    assert marked(model.fit(table, Y)) == {"b", "c"}
    if form != "binned":
        assert marked(model.fit(table, Y, np.arange(200) < 190)) == {"b"}


@pytest.mark.parametrize("kind", [RandomForestRegressor, fasttree.IsolationForest])
def test_a_forest_remembers_through_warm_starts_and_saving(kind, tmp_path):
    forest = kind(n_estimators=2, warm_start=True, random_state=0)
    assert marked(forest.fit(FULL, Y)) == set()
    forest.set_params(n_estimators=3).fit(with_gaps("a"), Y)
    forest.set_params(n_estimators=4).fit(FULL, Y).save(tmp_path / "model")
    copies = fasttree.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest))
    assert [marked(model) for model in (forest, *copies)] == [{"a"}] * 3


def test_joined_and_pruned_forests():
    first, second = (RandomForestRegressor(2, random_state=0).fit(with_gaps(n), Y) for n in "ac")
    first.estimators_ += second.estimators_
    assert marked(first) == marked(first.prune(max_depth=6)) == {"a", "c"}


def test_a_model_that_cannot_know_states_every_side():
    theirs = sklearn.tree.DecisionTreeRegressor(max_depth=5, random_state=0).fit(FULL, Y)
    converted = fasttree.from_sklearn(theirs)
    forest = RandomForestRegressor(2, random_state=0).fit(FULL, Y)
    forest.estimators_ += [converted]
    saved = fasttree.load(Path(__file__).parents[1] / "storage/saved/file-1/classes.fasttree")
    for model in (converted, forest, saved):
        assert model.rules().to_text() == model.rules(show_missing=True).to_text()


def test_a_damaged_list_of_columns_is_refused():
    model = DecisionTreeRegressor(max_depth=1).fit(FULL, Y)
    model._model = model._model._replace(missing_features=np.array([3]))
    with pytest.raises(ValueError, match="missing_features"):
        pickle.loads(pickle.dumps(model))


def test_rare_levels_are_not_called_missing():
    X = pd.DataFrame({"x": ["a"] * 30 + ["b"] * 20 + ["c"] * 9 + ["d", "e", "f"]})
    y = X.x.isin(["a", "b"]) + 3.0 * (X.x == "a")
    model = DecisionTreeRegressor(max_bins=3, backend="reference").fit(X, y)
    for text in (model.rules().to_text(), export_text(model), export_graphviz(model)):
        assert "missing" not in text
    assert "or rare" in export_graphviz(model)
