"""A model as an ONNX graph: columns to numbers, trees to sums, sums to predictions.

All arithmetic is in float64, which needs `TreeEnsemble` of ai.onnx.ml 5.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.times import NANOSECONDS, NAT, Times
from fasttree.export.float32 import refuse_grids, refuse_too_coarse
from fasttree.export.nodes import column_names, count_listed_levels, sum_scale
from fasttree.export.onnx_builder import ML, Graph, as_tensor
from fasttree.export.onnx_trees import (
    FIRST_LEVEL,
    Ensemble,
    fits_one_ensemble,
    sum_in_one_ensemble,
    sum_in_order,
)
from fasttree.model.model import Model
from fasttree.model.packing import count_trees
from fasttree.model.two_classes import tie_margin

if TYPE_CHECKING:
    import onnx

MAX_BYTES = 2**31 - 1  # The size limit of a protocol buffer.

# By dtype kind. The texts are what ONNX Runtime makes of Python's and pandas' nulls.
_MISSING_MARKERS: dict[str, list[Any]] = {"O": ["None", "nan", "<NA>"], "f": [np.nan]}


# ---- Columns to numbers


class LevelTable(NamedTuple):
    """The `numbers` of a column's `keys`, the number of any other value, and words for that."""

    keys: np.ndarray
    numbers: np.ndarray
    default: float
    doc: str


def tabulate_levels(levels: Levels, name: str) -> LevelTable:
    # Without names, a key that no split depends on gives the input its type.
    no_names: list[Any] = [0] if levels.value_kinds == {"numbers"} else [""]
    keys = as_tensor(levels.names or no_names, f"the categories of column {name!r}")
    if keys.dtype != object and keys.astype(float).tolist() == keys.tolist():
        keys = keys.astype(float)  # So that NaN can stand for a missing value.
    first_number = 0 if levels.ordered else FIRST_LEVEL
    doc = "A value that is no category is missing."
    numbers = first_number + np.arange(len(keys), dtype=float)
    default = float(first_number + levels.unnamed)
    if levels.pooled:
        # An unknown value counts as a rare level, so missing values need keys too.
        candidates = _MISSING_MARKERS.get(keys.dtype.kind, [NAT])
        markers = [marker for marker in candidates if marker not in levels.names]
        keys = np.append(keys[: len(levels.names)], np.array(markers, keys.dtype))
        numbers = np.append(numbers[: len(levels.names)], [np.nan] * len(markers))
        doc = f"Missing is any of {markers}. Any other value that is no category is a rare one."
    return LevelTable(keys, numbers, default, doc)


def _read_levels(graph: Graph, name: str, levels: Levels) -> str:
    """Add an input for a column of levels, and look up their numbers."""
    keys, numbers, default, doc = tabulate_levels(levels, name)
    table = {"keys_tensor": keys, "values_tensor": numbers, "default_tensor": np.array([default])}
    return graph.op("LabelEncoder", graph.input(name, keys.dtype, [], doc), domain=ML, **table)


def _read_times(graph: Graph, name: str, times: Times) -> str:
    """Add an input for a column of times. This follows `Times.read`, so that both round alike."""
    tick = "ns" if times.unit == "ns" else "us"
    ticks_per_unit = NANOSECONDS[times.unit] // NANOSECONDS[tick]
    since = {"dates": " since 1970 in UTC", "times of day": " since midnight"}.get(times.kind, "")
    ticks = graph.input(name, np.int64, [], f"In {tick}{since}. The lowest int64 is missing.")
    is_missing = graph.op("Equal", ticks, NAT)
    remainder = graph.op("Mod", ticks, ticks_per_unit)
    units = graph.op("Div", graph.op("Sub", ticks, remainder), ticks_per_unit)
    # Subtracting the origin could overflow int64, so it is done exactly in two halves of 32 bits.
    low = graph.op("Mod", units, 2**32)
    high = graph.op("Div", graph.op("Sub", units, low), 2**32)
    high_origin, low_origin = divmod(times.origin, 2**32)
    high = graph.op("Mul", graph.to_float64(graph.op("Sub", high, high_origin)), 2.0**32)
    since_origin = graph.op("Add", high, graph.to_float64(graph.op("Sub", low, low_origin)))
    fraction = graph.op("Div", graph.to_float64(remainder), float(ticks_per_unit))
    return graph.op("Where", is_missing, np.nan, graph.op("Add", since_origin, fraction))


def _read_columns(graph: Graph, schema: Schema, names: list[str], dtype: np.dtype) -> str:
    """Add an input for each column, and join their numbers into one float64 matrix."""
    if len(set(names)) < len(names) or "" in names:
        raise ValueError("ONNX inputs are named after the columns, so each needs its own name.")
    columns = []
    for feature, name in enumerate(names):
        column_type = schema[feature]
        if isinstance(column_type, Levels):
            column = _read_levels(graph, name, column_type)
        elif isinstance(column_type, Times):
            column = _read_times(graph, name, column_type)
        else:
            column = graph.to_float64(graph.input(name, dtype, []))
        columns.append(graph.op("Unsqueeze", column, [1]))
    return graph.op("Concat", *columns, axis=1)


# ---- Numbers to predictions


def write_means(
    graph: Graph, model: Model, X: str, ensemble_type: type[Ensemble], is_one_ensemble: bool
) -> str:
    """The mean of the trees' values, of shape (n_rows, width)."""
    output_spec = model.output_spec
    scale = sum_scale(model)
    sum_trees = sum_in_one_ensemble if is_one_ensemble else sum_in_order
    sums = sum_trees(graph, model, X, scale, ensemble_type)
    divisor = scale * count_trees(model.trees)
    if output_spec.is_scalar and output_spec.n_classes:
        # Only the second class has a sum. `fasttree.model.two_classes` explains the ties.
        distance = graph.op("Abs", graph.op("Sub", sums, divisor / 2))
        is_tie = graph.op("LessOrEqual", distance, tie_margin(divisor))
        second = graph.op("Where", is_tie, divisor / 2, sums)
        first = graph.op("Sub", divisor, second)
        sums = first if output_spec.n_classes == 1 else graph.op("Concat", first, second, axis=1)
    return graph.op("Div", sums, divisor)


def write_labels(graph: Graph, labels: np.ndarray, shares: str) -> str:
    return graph.op("Gather", labels, graph.op("ArgMax", shares, axis=1, keepdims=0))


def _write_outputs(graph: Graph, model: Model, means: str) -> None:
    output_spec = model.output_spec
    if not model.classes:
        shape = [] if output_spec.is_scalar else [output_spec.width]
        graph.output("prediction", graph.op("Reshape", means, [-1, *shape]), float, shape)
        return
    for output, columns in enumerate(output_spec.class_slices()):
        suffix = f"_{output}" if output_spec.n_outputs > 1 else ""
        shares = graph.op("Slice", means, [columns.start], [columns.stop], [1])
        labels = as_tensor(model.classes[output].tolist(), "the classes")
        graph.output(f"label{suffix}", write_labels(graph, labels, shares), labels.dtype, [])
        graph.output(f"probabilities{suffix}", shares, float, [len(labels)])


def check_size(model: Model, ensemble_type: type[Ensemble]) -> None:
    trees = model.trees
    width = model.output_spec.width
    n_bytes = ensemble_type.MAX_BYTES_PER_SPLIT * (len(trees.nodes) // 2)
    n_mixed_leaves = int(np.count_nonzero(trees.nodes["link"] < 0))
    if n_mixed_leaves:  # The tables of `onnx_trees._write_tree`.
        n_pure_leaves = int(np.count_nonzero(trees.nodes["link"] == 0))
        n_entries = n_mixed_leaves + min(n_pure_leaves, width * count_trees(trees))
        n_bytes += 8 * width * n_entries
    level_bytes = ensemble_type.MAX_BYTES_PER_LEVEL
    n_bytes += level_bytes * count_listed_levels(model, (MAX_BYTES - n_bytes) // level_bytes)
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"This model needs about {n_bytes / 2**30:.1f} GiB in ONNX, whose files hold 2 GiB. "
            "Export to treelite, or fit fewer or smaller trees."
        )


def to_onnx(model: Model, dtype: np.dtype) -> "onnx.ModelProto":
    """Convert `model` to a graph whose numeric inputs have the type `dtype`."""
    schema = model.without_unused_levels().schema
    check_size(model, Ensemble)
    if dtype == np.float32:  # Levels and times have inputs of their own types.
        types = schema.column_types
        refuse_too_coarse(model, [feature for feature in types if types[feature].kind != "numbers"])
        refuse_grids(model, "Export as float64, or cast X to float32 before fitting.")
    names = column_names(schema)
    if all(column_type.kind == "numbers" for column_type in schema.column_types.values()):
        graph = Graph(input_names=["X"])
        X = graph.to_float64(graph.input("X", dtype, [schema.n_features], ", ".join(names)))
    else:
        graph = Graph(input_names=names)
        X = _read_columns(graph, schema, names, dtype)
    _write_outputs(graph, model, write_means(graph, model, X, Ensemble, fits_one_ensemble(model)))
    return graph.model
