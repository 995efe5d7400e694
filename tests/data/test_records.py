"""Dicts and frames of one row are read as the rows of a long frame are."""

import copy
import datetime
import pickle
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fasttree

N_ROWS = 40
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def sales():
    rows = np.arange(N_ROWS)
    return pd.DataFrame(
        {
            "town": np.array(["Ely", "Rye", None, "Bath"])[rows % 4],
            "price": rows * 1.5,
            "area": np.where(rows % 7, rows / 3, np.nan),
            "rooms": (rows % 5).astype(np.int8),
            "is_new": rows % 3 == 0,
            "zone": pd.Categorical(rows % 3),
            "weight": 1.0 + rows % 2,
        }
    )


def fit(frame, *arguments, kind=fasttree.DecisionTreeRegressor, **settings):
    return kind(backend="reference", random_state=0, **settings).fit(frame, *arguments)


@pytest.fixture(scope="module")
def model(sales):
    return fit(sales, "price", "weight")


def test_every_form_of_a_row_gives_the_same_numbers(model, sales):
    expected = model.to_numbers(sales.drop(columns=["price", "weight"]))
    records = [dict(reversed(row.items())) | {"id": [1]} for row in sales.to_dict("records")]
    polars_frame = pl.from_pandas(sales)
    assert_array_equal(model.to_numbers(records), expected)
    assert_array_equal(model.to_numbers(tuple(records[:3])), expected[:3])
    for row in range(12):
        rows = slice(row, row + 1)
        for X in (records[row], MappingProxyType(records[row]), sales[rows], polars_frame[rows]):
            assert_array_equal(model.to_numbers(X), expected[rows])


def test_every_method_takes_dicts(sales):
    frame = sales.assign(price=sales["price"] > 20)
    forest = fit(frame, "price", "weight", kind=fasttree.RandomForestClassifier, n_estimators=2)
    records = frame.to_dict("records")
    for name in ("predict", "predict_proba", "predict_log_proba", "apply", "shap_values"):
        method = getattr(forest, name)
        assert_array_equal(method(records), method(frame))
        assert_array_equal(method(records[5]), method(frame)[5:6])
    assert (forest.decision_path(records)[0] != forest.decision_path(frame)[0]).nnz == 0
    assert forest.score(records, "price", "weight") == forest.score(frame, frame["price"], "weight")


def test_a_model_predicts_from_the_frame_of_its_fit(model, sales, tmp_path):
    model.save(tmp_path / "model")
    copies = fasttree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for each in (model, *copies, model.prune(max_depth=30)):
        for X in (sales, pa.table(sales), sales.drop(columns="weight"), sales.assign(price=None)):
            assert_array_equal(each.predict(X), sales["price"])
    assert model.score(sales, "price") == 1
    for rows in (sales, sales[:1]):
        with pytest.raises(ValueError, match="unseen at fit time:\n- other\n"):
            model.predict(rows.assign(other=1))
        with pytest.raises(ValueError, match="same order"):
            model.predict(rows[rows.columns[::-1]])


@pytest.mark.parametrize("n_rows", [1, 20])
def test_text_in_a_dict_may_spell_numbers_and_dates(n_rows):
    days = pd.date_range("2024-01-01", periods=3)
    X = pd.DataFrame({"day": days, "utc": days.tz_localize("UTC"), "size": [1.0, 2.0, 3.0]})
    model = fit(X.assign(share=["1%", "2%", "3%"]), [1, 2, 3])
    text = {"day": "2024-01-02", "utc": "2024-01-02T01:00:00+01:00", "size": " 2", "share": "2%"}
    typed = {
        "day": datetime.date(2024, 1, 2),
        "utc": X["utc"][1],
        "size": Decimal(2),
        "share": 0.02,
    }
    numbers = model.to_numbers([text, typed, dict.fromkeys(text, ""), dict.fromkeys(text)] * n_rows)
    assert_array_equal(numbers[:2], [[19724, 19724, 2, 0.02]] * 2)
    assert np.isnan(numbers[2:4]).all()
    with pytest.raises(ValueError, match=r"'day'.*hours apart"):
        model.predict([text | {"day": text["utc"]}] * n_rows)


@pytest.mark.parametrize("n_rows", [1, 20])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"area": "big"}, "'area'.*'big'"),
        ({"area": 2**53 + 1}, "'area'.*cannot hold exactly"),
        ({"area": [1, 2]}, "'area' is a list"),
        ({"town": 3}, "'town'.*holds numbers"),
    ],
)
def test_a_bad_cell_is_named(model, sales, change, message, n_rows):
    with pytest.raises(ValueError, match=message):
        model.predict([sales.iloc[1].to_dict() | change] * n_rows)


def test_a_bad_row_is_named(model, sales):
    record = sales.iloc[1].to_dict()
    with pytest.raises(ValueError, match="Row 1 lacks 'rooms', 'is_new', 'zone'"):
        model.predict([record, {"town": "Ely", "area": 1}])
    with pytest.raises(TypeError, match="Row 1 of X is a list"):
        model.predict([record, [1, 2]])
    with pytest.raises(ValueError, match="fitted without column names"):
        fit([[1], [2]], [1, 2]).predict(record)


def test_a_frame_of_one_row_does_not_round_an_integer():
    model = fit(pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}), [1, 2])
    with pytest.raises(ValueError, match="cannot hold exactly"):
        model.predict(pd.DataFrame({"a": [2**53 + 1], "b": [0.5]}))


@pytest.mark.parametrize("town", ["ELY", " Ely", "ely\t"])
def test_a_level_in_another_spelling_is_matched(model, sales, town, tmp_path):
    frame = sales.assign(town=sales["town"].mask(sales.index == 0, town))
    records = frame.to_dict("records")
    forms = [frame, frame[:1], records, records[0], frame.astype({"town": "category"})]
    if town == "ELY":
        frame.to_parquet(tmp_path / "rows.parquet")
        forms.append(tmp_path / "rows.parquet")
    expected = model.to_numbers(sales.assign(town=frame["town"].replace(town, "Ely")))
    for X in forms:
        with pytest.warns(UserWarning, match="'town'.*read as the category 'Ely'"):
            numbers = model.to_numbers(X)
        assert_array_equal(numbers, expected[: len(numbers)])
    unused = frame.astype({"town": "category"})[1:]
    assert_array_equal(model.predict(unused), sales["price"][1:])
    assert np.isnan(model.to_numbers(records[0] | {"town": "York"})[0, 0])


def test_a_spelling_that_fits_two_levels_is_refused():
    model = fit(pd.DataFrame({"c": ["Yes", "yes", "No"]}), [1, 2, 3])
    assert_array_equal(model.predict([{"c": "yes"}, {"c": "Yes"}]), [2, 1])
    with pytest.raises(
        ValueError, match="'YES', which differs from both the categories 'Yes' and 'y"
    ):
        model.predict({"c": "YES"})


def test_a_form_may_spell_booleans():
    model = fit(pd.DataFrame({"member": [False, True]}), [1, 2])
    rows = [{"member": "true"}, {"member": "False"}, {"member": "1"}]
    assert_array_equal(model.predict(rows), [2, 1, 2])
    assert_array_equal(model.predict(rows * 9), [2, 1, 2] * 9)
    with pytest.raises(ValueError, match="a dict is one row"):
        model.predict({"member": pd.Series([True, False])})


def test_a_copy_reads_a_column_that_it_never_splits():
    model = copy.deepcopy(fit(pd.DataFrame({"x": [1, 2], "mail": "a@b"}), [1, 2]))
    assert_array_equal(model.to_numbers({"x": 2, "mail": "a@b"}), [[2, np.nan]])
    with pytest.raises(ValueError, match="'mail' of X holds numbers"):
        model.predict({"x": 2, "mail": 5})
