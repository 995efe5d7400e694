"""Open a table for fitting: find what its columns mean, and read them as numbers."""

import numbers
from typing import Any

import numpy as np

from fasttree.data.columns import NUMBERS, Column, ColumnType, learn
from fasttree.data.inputs import Input, open_input
from fasttree.data.levels import Levels, factorize
from fasttree.data.readers import ColumnTable, RecodedTable, Table
from fasttree.data.schema import Schema
from fasttree.data.values import NumberColumn
from fasttree.device import to_host
from fasttree.threads import even_ranges, run_jobs
from fasttree_kernels.records import MAX_BINS, MAX_LEVEL_BINS

__all__ = ["Table", "as_table", "count_bins"]

_AUTO_LOSSLESS_ROWS = 4096
_AUTO_BINS = 255
_LEAST_SHARED_ROWS = 1 << 16
_GATHERED_ROWS = 1 << 14
_MOST_COLUMNS_AT_ONCE = 4  # Each needs copies of all its rows while its levels are found.


def count_bins(max_bins: Any, n_rows: int = _AUTO_LOSSLESS_ROWS + 1) -> int:
    """`max_bins` as a number; by default, for a long table."""
    if isinstance(max_bins, str) and max_bins == "auto":
        return _AUTO_LOSSLESS_ROWS if n_rows <= _AUTO_LOSSLESS_ROWS else _AUTO_BINS
    if isinstance(max_bins, numbers.Integral) and 2 <= int(max_bins) <= MAX_BINS:
        return int(max_bins)
    raise ValueError(f"max_bins must be 'auto' or an integer from 2 to {MAX_BINS}: {max_bins!r}.")


def count_level_bins(max_bins: Any) -> int:
    """The most levels that an unordered category keeps apart."""
    return min(count_bins(max_bins), MAX_LEVEL_BINS)


def _find_named(names: list[str], labels: tuple[Any, ...] | None) -> set[int]:
    if not labels or not isinstance(labels[0], str):
        raise ValueError("categorical_features holds names, but X has no feature names.")
    places = {label: place for place, label in enumerate(labels)}
    if unknown := [name for name in names if name not in places]:
        raise ValueError(f"categorical_features holds {unknown[0]!r}, which is no column of X.")
    return {places[name] for name in names}


def choose_categorical(
    chosen: Any, labels: tuple[Any, ...] | None, n_features: int
) -> set[int] | None:
    """The features that `categorical_features` selects, or None if their types decide."""
    if isinstance(chosen, str) and chosen == "from_dtype":
        return None
    if chosen is None:
        return set()
    if np.iterable(chosen) and not isinstance(chosen, str | bytes | dict):
        items = [item.item() if isinstance(item, np.generic) else item for item in to_host(chosen)]
        types = set(map(type, items))
        if types == {str}:
            return _find_named(items, labels)
        if types == {bool}:
            if len(items) != n_features:
                raise ValueError(
                    f"categorical_features is a mask of {len(items)} entries, but X has "
                    f"{n_features} features."
                )
            return set(np.flatnonzero(items).tolist())
        if types <= {int}:
            if outside := [item for item in items if not 0 <= item < n_features]:
                raise ValueError(
                    f"categorical_features holds {outside[0]}, but the positions of X's features "
                    f"are 0 to {n_features - 1}."
                )
            return set(items)
    raise ValueError(
        "categorical_features must be 'from_dtype', None, or a list of names, of positions or of "
        f"a bool for each feature: {chosen!r}."
    )


def _gather(columns: list[Column], chosen: set[int], n_threads: int) -> None:
    """Make the chosen columns of a block of numbers contiguous, in one pass and not one each."""
    plain = {f: own for f in chosen if type(own := columns[f]) is np.ndarray}
    if not (strided := {f: own for f, own in plain.items() if not own.flags.c_contiguous}):
        return
    first = next(iter(strided.values()))
    copies = np.empty((len(strided), len(first)), first.dtype)

    def copy(block: tuple[int, int]) -> None:
        for own, copied in zip(strided.values(), copies, strict=True):
            copied[slice(*block)] = own[slice(*block)]

    run_jobs(copy, even_ranges(len(first), len(first) // _GATHERED_ROWS), n_threads)
    for feature, copied in zip(strided, copies, strict=True):
        columns[feature] = copied


def _learn(
    source: Input, chosen: set[int] | None, most_levels: int, n_threads: int
) -> tuple[Table, dict[int, ColumnType]]:
    if source.columns is None:
        assert source.numbers is not None
        levels = {}
        for feature in sorted(chosen or ()):
            (column,) = source.numbers.columns(slice(None), slice(feature, feature + 1))
            levels[feature] = Levels.by_frequency(factorize(column), most_levels)
        return RecodedTable(source.numbers, levels), dict(levels)
    labels = source.labels or range(source.shape[1])
    in_frame = source.labels is not None
    columns = source.columns()
    is_long = source.shape[0] >= _LEAST_SHARED_ROWS
    if chosen and is_long and source.numbers is not None:
        _gather(columns, chosen, n_threads)

    def learn_feature(f: int) -> tuple[ColumnType, NumberColumn]:
        categorical = None if chosen is None else f in chosen
        return learn(columns[f], labels[f], categorical, most_levels, in_frame)

    most_threads = _MOST_COLUMNS_AT_ONCE if is_long else 1
    learned = run_jobs(learn_feature, range(len(columns)), min(n_threads, most_threads))
    column_types = {
        f: column_type for f, (column_type, _) in enumerate(learned) if column_type is not NUMBERS
    }
    return ColumnTable([column for _, column in learned], labels, source.shape[0]), column_types


def as_table(
    X: Any,
    categorical_features: Any = "from_dtype",
    max_bins: int | str = "auto",
    n_threads: int = 1,
) -> Table:
    """Validate an array, nested lists, a sparse matrix or a frame. A `Table` is returned as it is.

    `max_bins` limits the levels that an unordered category keeps apart.
    """
    if isinstance(X, Table):
        chosen = choose_categorical(categorical_features, X.schema.labels, X.shape[1])
        if chosen is not None and chosen != X.schema.unordered().keys():
            raise ValueError(
                f"categorical_features selects the features {sorted(chosen)}, but X is already "
                f"binned with {list(X.schema.unordered())}. Give categorical_features to bin_table."
            )
        return X
    source = open_input(X)
    chosen = choose_categorical(categorical_features, source.labels, source.shape[1])
    table = source.numbers
    column_types = dict[int, ColumnType]()
    if table is None or chosen:
        table, column_types = _learn(source, chosen, count_level_bins(max_bins), n_threads)
    table.schema = Schema(source.shape[1], source.labels, column_types)
    return table
