"""Dask frames keep their partitions, and their rows stay with their targets."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clusters import assert_same_model
from sklearn.base import clone

import fasttree

FEATURES = ["a", "b"]


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 6)), columns=[*"abcdef"])
    return frame.assign(y=frame["a"] + frame["b"], w=1.0 + frame.index % 2)


@pytest.fixture(scope="module")
def tree(frame):
    tree = fasttree.DecisionTreeRegressor(max_depth=3, random_state=0)
    return tree.fit(frame[FEATURES], frame["y"])


def test_a_few_columns_of_a_parquet_folder(frame, tree, tmp_path):
    """Dask would merge their partitions."""
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path, write_index=False)
    rows = dd.read_parquet(tmp_path)
    X = rows[FEATURES]
    assert_same_model(clone(tree).fit(X, rows["y"]), tree)
    binned = fasttree.bin_table(rows, drop=[*"cdefw"], targets="y")
    assert_same_model(clone(tree).fit(binned, "y"), tree)
    assert tree.score(X, frame["y"]) == pytest.approx(tree.score(frame[FEATURES], frame["y"]))
    rows["predicted"] = tree.predict(X)
    np.testing.assert_array_equal(rows.compute()["predicted"], tree.predict(frame[FEATURES]))


def test_targets_in_another_order_are_refused(frame, tree):
    shuffled = frame.sample(frac=1, random_state=0)
    rows = dd.from_pandas(shuffled, npartitions=2)  # Sorted again.
    X = rows[FEATURES]
    for arguments, message in [
        ((X, shuffled["y"]), "X and y .* different orders"),
        ((X, shuffled["y"].to_numpy()), "X and y .*from_pandas sorted"),
        ((X, rows["y"], shuffled["w"]), "X and sample_weight"),
        ((X, rows.sort_values("c")["y"]), "different orders"),
        ((shuffled[FEATURES], rows["y"]), "different orders"),
        ((fasttree.bin_table(X), shuffled["y"]), "different orders"),
    ]:
        for method in (clone(tree).fit, tree.score):
            with pytest.raises(ValueError, match=message):
                method(*arguments)
    assert_same_model(clone(tree).fit(X, frame["y"]), tree)
    unsorted = dd.from_pandas(shuffled[FEATURES], npartitions=2, sort=False)
    assert_same_model(clone(tree).fit(unsorted, shuffled["y"].to_numpy()), tree)


def test_a_model_knows_the_columns_with_missing_values_in_rows_that_count(frame, tree):
    frame = frame.assign(
        a=frame["a"].where(frame.index < 590),
        b=frame["b"].where(frame.index > 9),
        w=1.0 * (frame.index > 9),
    )
    rows = dd.from_pandas(frame, npartitions=3)
    for weights, expected in ((None, {"a", "b"}), (rows["w"], {"a"})):
        rules = clone(tree).fit(rows[FEATURES], rows["y"], weights).rules().rule
        assert {each.name for rule in rules for each in rule if "missing" in str(each)} == expected
