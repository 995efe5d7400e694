import datetime

import numpy as np
import onnx
import pandas as pd
import probes
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from fasttree.export import onnx_graph


def as_input(column, declared):
    if declared.type == "tensor(string)":
        return column.to_numpy(object)
    if column.dtype.kind in "Mm":
        unit = "ns" if column.name == "_seen" else "us"
        return column.to_numpy(f"{column.dtype.kind}8[{unit}]").view(np.int64)
    return column.to_numpy(np.int64) if "int" in declared.type else column.astype(float).to_numpy()


def check(model, X, dtype="float64"):
    exported = model.to_onnx(dtype)
    onnx.checker.check_model(exported, full_check=True)
    used = {name for node in exported.graph.node for name in node.input}
    assert used >= {tensor.name for tensor in exported.graph.initializer}  # Or the runtime warns.
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    feed = {"X": X}
    if isinstance(X, pd.DataFrame):
        feed = {arg.name: as_input(X[arg.name], arg) for arg in session.get_inputs()}
    results = session.run(None, feed)
    if is_classifier(model):
        labels = np.column_stack(results[::2])
        assert labels.tolist() == model.predict(X).reshape(len(X), -1).tolist()
        assert_array_equal(np.hstack(results[1::2]), probes.values(model, X))
    else:
        assert_allclose(results[0], model.predict(X), rtol=1e-15, atol=1e-15, strict=True)
    return session


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rows_around_every_threshold(shaped, dtype):
    check(shaped[0], probes.near_thresholds(*shaped, dtype), dtype)


def test_columns_of_every_kind(on_table):
    session = check(*on_table)
    assert [arg.name for arg in session.get_inputs()] == list(on_table[1])


def test_thousands_of_levels(on_many_levels):
    check(*on_many_levels)


def test_tiny_huge_and_infinite_thresholds():
    check(*probes.extremes())


def test_a_deep_chain():
    check(*probes.chain())


def test_nested_sets_of_levels_keep_separate_classes():
    X = pd.DataFrame({"label": [*"aaaabbbccdefg", None]})
    session = check(probes.fit(DecisionTreeClassifier, X, X["label"].fillna("z")), X)
    assert [arg.name for arg in session.get_outputs()] == ["label_", "probabilities"]


def test_the_children_of_a_root_never_share_a_number():
    X = np.arange(3.0)[:, None]
    model = RandomForestRegressor(4, bootstrap=False).fit(X, [0, 8, 9])
    (node,) = (node for node in model.to_onnx().graph.node if node.op_type == "TreeEnsemble")
    numbers = {attribute.name: np.array(attribute.ints) for attribute in node.attribute}
    differ = numbers["nodes_truenodeids"] != numbers["nodes_falsenodeids"]
    assert differ[numbers["tree_roots"]].all()
    check(model, X)


def test_a_sum_of_huge_targets_stays_finite():
    X = np.arange(6.0)[:, None]
    check(RandomForestRegressor(5, random_state=0).fit(X, 1.7e308 - 1e307 * X[:, 0]), X)


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical([2**62, 2**62 + 1, -5]),
        pd.Categorical([0.1, 2.0, np.inf, None]),
        pd.Categorical([True, False, None]),
        pd.Categorical([30, 10, 20, None], [30, 10, 20], ordered=True),
        np.array(["0001-01-01", "1969-12-31", "9999-12-31", "NaT"], "M8[s]"),
        pd.to_timedelta([-1500, -1000, -999, 0, 10**10, None], unit="ms"),
    ],
    ids=lambda values: repr(values[0]),
)
def test_other_types_of_column(values):
    X = pd.DataFrame({"c": values})
    check(probes.fit(DecisionTreeClassifier, X, np.arange(len(X)) % 2 == 0), X)


def test_refusals(monkeypatch):
    model = probes.shaped(0)[0]
    with pytest.raises(ValueError, match="dtype"):
        model.to_onnx("float16")
    for levels in (["a", 1], [datetime.date(2020, 1, 1), None]):
        X = pd.DataFrame({"c": pd.Categorical(levels)})
        with pytest.raises(ValueError, match="no one type for the categories of column 'c'"):
            probes.fit(DecisionTreeRegressor, X, [0, 1]).to_onnx()
    monkeypatch.setattr(onnx_graph, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="hold 2 GiB"):
        model.to_onnx()
