import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fasttree import bin_table
from fasttree.data import column_summary
from fasttree.data.parts_schema import infer_schema
from fasttree.data.schema import Schema
from fasttree.data.streams import Stream, StreamedTable
from tests.support.parted import assert_same_bins, awkward_frame


class Listed(Stream):
    def __init__(self, parts):
        labels = getattr(parts[0], "column_names", getattr(parts[0], "columns", None))
        self.untyped_schema = Schema(parts[0].shape[1], None if labels is None else tuple(labels))
        self.parts, self.n_rows, self.n_passes = parts, None, 0

    def _batches(self, features):
        self.n_passes += 1
        return iter(self.parts)


def open_listed(parts, max_bins="auto", categorical_features="from_dtype"):
    stream = Listed(parts)
    return StreamedTable(stream, infer_schema(stream, categorical_features, max_bins))


def bin_parts(parts, max_bins="auto", categorical_features="from_dtype", **options):
    return bin_table(open_listed(parts, max_bins, categorical_features), max_bins, **options)


def cut(X, ends):
    return [X[start:stop] for start, stop in itertools.pairwise([0, *ends, len(X)]) if start < stop]


@pytest.mark.parametrize(("seed", "max_bins"), [(0, "auto"), (1, 16), (2, 256), (3, 3000)])
def test_any_cut_gives_the_bins_of_the_uncut_table(seed, max_bins):
    frame = awkward_frame(seed=seed)
    parts = cut(frame, [1, *np.sort(np.random.default_rng(seed).integers(1, len(frame), 5))])
    parts = [kind(part) for kind, part in zip(itertools.cycle([pd.DataFrame, pa.table]), parts)]
    assert_same_bins(bin_parts(parts, max_bins), bin_table(frame, max_bins))


def test_identifiers_are_counted_a_group_at_a_time(monkeypatch):
    monkeypatch.setattr(column_summary, "_LEVELS_COUNTED", (500, 500))
    numbers = np.random.default_rng(0).integers(0, 5000, 2000)
    frame = pd.DataFrame({"text": numbers.astype(str), "number": numbers, "few": numbers % 9})
    table = open_listed(cut(frame, [300, 900]), 20, list(frame))
    assert table.parts.n_passes == 1 + 2 * 4
    assert_same_bins(bin_table(table, 20), bin_table(frame, 20, categorical_features=list(frame)))


def test_groups_of_levels_break_ties_between_kinds_as_memory_does(monkeypatch):
    monkeypatch.setattr(column_summary, "_LEVELS_COUNTED", (50, 50))
    frame = pd.DataFrame({"mixed": [*range(200), "text"]})
    found = bin_parts(cut(frame, [90]), 5, ["mixed"])
    assert found.schema[0].names == (0, 1, 2, 3, 4)
    assert_same_bins(found, bin_table(frame, 5, categorical_features=["mixed"]))


def test_the_reference_back_end_takes_parts_too():
    frame = awkward_frame()
    assert_same_bins(bin_parts(cut(frame, [5000]), backend="reference"), bin_table(frame))


def test_a_code_for_missing_values_that_only_a_late_part_needs():
    X = np.arange(20_000.0)[:, None] % [256, 7]
    X[-2, 0] = np.nan
    found = bin_parts(cut(X, [9000]), 256)
    assert found.bins.codes.dtype == np.uint16
    assert_same_bins(found, bin_table(X, 256))


def test_chosen_categories_and_text_arrays():
    X = np.sort(np.random.default_rng(0).integers(0, 9, (300, 2)), axis=0)
    for joined, chosen in (
        (X, [1]),
        (X.astype(str), [0]),
        (np.char.add("n", X.astype(str)), [0, 1]),
    ):
        found = bin_parts(cut(joined, [100]), 4, chosen)
        assert_same_bins(found, bin_table(joined, 4, categorical_features=chosen))


def _ordered(values, levels):
    return pd.Categorical(list(values), list(levels), ordered=True)


_DAYS = np.array(["2024-01-01", "2024-03-01"], "M8[D]")


@pytest.mark.parametrize(
    ("parts", "joined"),
    [
        ([np.int8([1, 2]), np.float32([0.5]), [0.1], [None]], [1, 2, 0.5, 0.1, None]),
        ([[np.nan], ["b", "a"], pd.Categorical(["a"], ["z", "a"])], [None, "b", "a", "a"]),
        ([pd.Categorical([7, 3]), pd.Categorical([3.0])], pd.Categorical([7, 3, 3])),
        ([_ordered("c", "bc"), [None], _ordered("a", "ab")], _ordered(["c", None, "a"], "abc")),
        (
            [[np.nan], _DAYS, _DAYS.astype("M8[ms]") + np.timedelta64(1, "ms")],
            [None, *_DAYS, *_DAYS.astype("M8[ms]") + np.timedelta64(1, "ms")],
        ),
        ([[None], [None]], [None, None]),
        ([[None], [np.nan]], [np.nan, np.nan]),
    ],
)
def test_parts_of_other_types(parts, joined):
    frames = [pd.DataFrame({"x": part}) for part in parts]
    assert_same_bins(bin_parts(frames), bin_table(pd.DataFrame({"x": joined})))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([[1], ["a"]], "'x' of X holds numbers in one part and text or categories in another"),
        ([_DAYS, [1]], "dates in one part and numbers"),
        ([_ordered("a", "ab"), _ordered("a", "ba")], "do not settle the order"),
        ([_ordered("a", "ab"), _ordered("a", "ac")], "do not settle the order"),
        ([_DAYS, pd.to_datetime(_DAYS).tz_localize("Asia/Tokyo")], "with and without a time zone"),
    ],
)
def test_parts_that_disagree_are_refused(parts, message):
    with pytest.raises(ValueError, match=message):
        bin_parts([pd.DataFrame({"x": part}) for part in parts])


def test_parts_must_have_the_same_columns():
    with pytest.raises(ValueError, match="A part of X has the columns"):
        bin_parts([pl.DataFrame({"a": [1], "b": [2]}), pl.DataFrame({"b": [2], "a": [1]})])


def test_a_table_that_changes_between_passes_is_refused():
    for change in (list.pop, lambda parts: parts.append(parts[0])):
        table = open_listed(cut(np.eye(9), [4]))
        change(table.parts.parts)
        with pytest.raises(ValueError, match="has changed while it was read"):
            bin_table(table)


def test_rows_take_one_pass_in_nearly_any_order_and_are_right_in_any():
    X = np.random.default_rng(0).random((100, 2))
    table = open_listed(cut(X, range(7, 100, 7)))
    for starts, max_passes in (([10, 0, 30, 20, 40, 50, 70, 60, 80, 90], 1), ([90, 5, 5, 0], 4)):
        table.parts.n_passes = 0
        for start in starts:
            assert np.array_equal(table.rows(start, start + 10), X[start : start + 10])
        assert table.parts.n_passes <= max_passes
