import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from fasttree import bin_table
from fasttree.data.conform import conform_table
from fasttree.data.in_memory import table_from_memory

CELLS = ["pear", "fig", None, "pear", "Ölbaum", "", "fig", "apple", "pear"]
NAMES = ("pear", "fig", "", "apple", "Ölbaum")
NUMBERS = [0, 1, nan, 0, 4, 2, 1, 3, 0]


def chunks(cells, make):
    return pa.table({"c": pa.chunked_array([make(cells[:2]), make(cells[2:])])})


def with_unused(cells):
    return pd.Categorical(cells, ["unused", *sorted(set(cells) - {None}, reverse=True)])


def polars_categories(cells):
    frame = pl.DataFrame({"other": "elsewhere", "c": pl.Series(cells, dtype=pl.String)})
    return frame.cast(pl.Categorical).select("c")


TEXT = {
    "objects": lambda cells: pd.DataFrame({"c": cells}, dtype=object),
    "python strings": lambda cells: pd.DataFrame({"c": cells}, dtype="string[python]"),
    "arrow strings": lambda cells: pd.DataFrame({"c": cells}, dtype="string[pyarrow]"),
    "pandas categories": lambda cells: pd.DataFrame({"c": with_unused(cells)}),
    "pandas dictionary": lambda cells: TEXT["dictionaries"](cells).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "polars": lambda cells: pl.DataFrame({"c": cells}, {"c": pl.String}),
    "polars categories": polars_categories,
    "chunks": lambda cells: chunks(cells, lambda part: pa.array(part, pa.large_string())),
    "views": lambda cells: pa.table({"c": pa.array(cells, pa.string_view())}),
    "dictionaries": lambda cells: chunks(
        cells, lambda part: pa.array(part, pa.string()).dictionary_encode()
    ),
}
SIZES = ["small", "medium", "large"]
ORDERED = [
    lambda cells, order: pd.DataFrame({"c": pd.Categorical(cells, order, ordered=True)}),
    lambda cells, order: pl.DataFrame({"c": cells}, {"c": pl.Enum(order)}),
    lambda cells, order: pa.table({"c": pa.array(pd.Categorical(cells, order, ordered=True))}),
]


def read(table, feature=0):
    return table.rows(0, len(table))[:, feature]


@pytest.mark.parametrize("make", TEXT.values(), ids=TEXT)
def test_levels_go_by_frequency_then_value_in_every_library(make):
    table, turned = table_from_memory(make(CELLS)), table_from_memory(make(CELLS[::-1]))
    assert table.schema[0].names == NAMES
    assert table.schema == turned.schema
    assert table.schema.categorical.tolist() == [True]
    assert_array_equal(read(table), NUMBERS)


@pytest.mark.parametrize("make", TEXT.values(), ids=TEXT)
def test_levels_are_matched_by_value(make):
    schema = pickle.loads(pickle.dumps(table_from_memory(TEXT["objects"](CELLS)).schema))
    assert_array_equal(
        read(conform_table(schema, make(["new", None, "fig", ""]), "m")), [nan, nan, 1, 2]
    )
    assert_array_equal(read(conform_table(schema, make([None] * 3), "m")), [nan] * 3)


@pytest.mark.parametrize("fitted", ORDERED)
@pytest.mark.parametrize("given", ORDERED)
def test_ordered_levels_keep_their_order_and_names(fitted, given):
    table = table_from_memory(fitted(["large", None, "small", "large"], SIZES))
    assert (table.schema[0].names, table.schema[0].ordered) == (tuple(SIZES), True)
    assert not table.schema.categorical.any()
    assert_array_equal(read(table), [2, nan, 0, 2])
    later = given(["medium", "huge", "small"], ["huge", *SIZES[::-1]])
    assert_array_equal(read(conform_table(table.schema, later, "m")), [1, nan, 0])


def test_intervals_are_levels():
    frame = pd.DataFrame({"c": pd.cut([9, 1, 5], [0, 2, 6, 10])})
    assert_array_equal(
        read(conform_table(table_from_memory(frame).schema, frame[::-1], "m")), [1, 0, 2]
    )


def test_chunks_that_disagree_on_the_order_are_refused():
    parts = [ORDERED[2](SIZES, order) for order in (SIZES, SIZES[::-1])]
    with pytest.raises(ValueError, match="'c' of X order its categories differently"):
        table_from_memory(pa.concat_tables(parts))


@pytest.mark.parametrize(("max_bins", "n_bins"), [(255, 255), (2, 2), (256, 256), (4096, 4096)])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_levels_that_do_not_fit_the_bins_share_the_last(max_bins, n_bins, backend):
    X = np.r_[np.arange(5000.0), [4999] * 3, nan][:, None]
    table = bin_table(X, max_bins, categorical_features=[0], backend=backend)
    expected = np.r_[np.minimum(np.arange(1, 5000), n_bins - 1), [0] * 4, n_bins]
    assert_array_equal(table.bins.codes[:, 0], expected)
    assert_array_equal(table.bins.edges.uppers, np.arange(n_bins))
    assert table.lossless and table.bins.edges.missing[0]
    assert table.schema[0].n_rare == 5001 - n_bins
    found = read(conform_table(table.schema, [[4999], [4998], [5000], [nan]], "m"))
    assert_array_equal(found, [0, n_bins - 1, n_bins - 1, nan])


def test_a_rare_level_of_another_kind_is_no_retyping():
    X = np.array(["a", "a", "b", "b", 7], object)[:, None]
    schema = pickle.loads(pickle.dumps(table_from_memory(X, [0], 2).schema))
    assert_array_equal(read(conform_table(schema, X, "m")), [0, 0, 1, 1, nan])


def test_a_bin_holds_its_number_whichever_levels_the_rows_have():
    X = np.column_stack([np.arange(9000) % 7, np.arange(9000)])
    schema = table_from_memory(X, [0]).schema
    table = bin_table(conform_table(schema, X[5::7], "m"), 3)
    assert_array_equal(table.bins.edges.uppers[:7], range(7))
    assert set(table.bins.codes[:, 0]) == {5}
    assert_array_equal(table.bins.codes[:, 1], bin_table(X[5::7], 3).bins.codes[:, 1])


@pytest.mark.parametrize(
    "chosen", [["b"], [1], np.array([1]), [False, True], np.array([False, True]), pd.Index(["b"])]
)
def test_categorical_features_by_name_position_or_mask(chosen):
    table = table_from_memory(pd.DataFrame({"a": [7, 5, 5], "b": [7, 5, 5]}), chosen)
    assert_array_equal(table.rows(0, 3), [[7, 1], [5, 0], [5, 0]])


@pytest.mark.parametrize("chosen", ["b", ["z"], [2], [-1], [True], [0.0], [0, "b"], 1, [[0]]])
def test_bad_categorical_features(chosen):
    with pytest.raises(ValueError, match="categorical_features"):
        table_from_memory(pd.DataFrame({"a": [1], "b": [2]}), chosen)


def test_categorical_features_overrides_the_types():
    frame = pd.DataFrame({"n": pd.Categorical([30, 10, None]), "t": ["a", "b", "b"]})
    frame["o"] = pd.Categorical(["large", "large", "small"], SIZES, ordered=True)
    assert_array_equal(
        table_from_memory(frame, ["t"]).rows(0, 3), [[30, 1, 2], [10, 0, 2], [nan, 0, 0]]
    )
    assert table_from_memory(frame, ["t", "o"]).schema[2].names == ("large", "small")
    with pytest.raises(ValueError, match="'t' of X holds text such as 'a'"):
        table_from_memory(frame, None)


@pytest.mark.parametrize(
    "column",
    [
        np.array([5, -3, -3, 9], "i1"),
        np.array([5, -3, -3, 9], ">f4"),
        np.array([0.5, -np.inf, -np.inf, 0.75]),
        np.array([2**63 + 1, 2**63, 2**63, 2**64 - 1], "u8"),
        np.array([2**70 + 1, 2**70, 2**70, 2**70 + 2], object),
        np.array(["b", "a", "a", "c"]),
        np.array([b"b", b"a", b"a", b"c"]),
        np.array(["b", "a", "a", "c"], "T"),
        np.array([1, "a", "a", "b"], object),
    ],
)
def test_arrays_of_any_type_hold_levels(column):
    table = table_from_memory(column[:, None], [0])
    assert_array_equal(read(table), [1, 0, 0, 2])
    masked = np.ma.MaskedArray(column, [0, 0, 1, 0])[:, None]
    assert_array_equal(read(conform_table(table.schema, masked, "m")), [1, 0, nan, 2])


def test_integers_match_whatever_their_type():
    schema = table_from_memory(pd.DataFrame({"c": pd.Categorical([4, 4, 2])})).schema
    for column in ([2.0, nan, 4.0], pd.array([2, 3, 4], "Int8"), pd.Categorical([2.0, 2.5, 4.0])):
        assert_array_equal(
            read(conform_table(schema, pd.DataFrame({"c": column}), "m")), [1, nan, 0]
        )


def test_text_beside_numbers_in_an_array():
    rows = [[1.5, "b"], [nan, "a"], [-2, "a"]]
    expected = [[1.5, 1], [nan, 0], [-2, 0]]
    for table in (
        table_from_memory(rows),
        table_from_memory(np.array(rows, object)),
        table_from_memory(np.array(rows), [1]),
        table_from_memory(np.array(rows)),
    ):
        assert_array_equal(table.rows(0, 3), expected)
        assert_array_equal(conform_table(table.schema, np.array(rows), "m").rows(0, 3), expected)


def test_text_among_numbers_is_refused():
    with pytest.raises(
        ValueError, match=r"'c' of X holds numbers such as 1\.5 and text such as 'x'"
    ):
        table_from_memory(pd.DataFrame({"c": [1.5, "x"]}))
