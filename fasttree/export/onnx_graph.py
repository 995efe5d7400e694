"""A model as an ONNX graph: columns to numbers, trees to sums, sums to predictions.

All arithmetic is in float64, which needs `TreeEnsemble` of ai.onnx.ml 5.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.times import NANOSECONDS, NAT, Times
from fasttree.export.nodes import Nodes, column_names, count_members, sum_scale
from fasttree.extras import import_extra
from fasttree.model.model import Model
from fasttree.model.packing import count_trees
from fasttree.model.two_classes import tie_margin

MOST_BYTES = 2**31 - 1  # Of a protocol buffer.

_ML = "ai.onnx.ml"
_OPSETS = {"": 21, _ML: 5}
_IR_VERSION = 10
_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6
_BYTES_PER_SPLIT = 48  # At the most, with one leaf and the end of a set.
# ONNX Runtime folds nested sets of numbers up to 64 into one mask, without comparing the targets
# of the leaves. Larger numbers keep clear of that.
_FIRST_LEVEL = 100
_NULL_TEXTS = ("None", "nan", "<NA>")  # What ONNX Runtime makes of Python's and pandas' nulls.


class _Graph:
    """Adds to a model in place, since protobuf copies whatever is handed to it."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.onnx = onnx = import_extra("onnx", "export")
        self.model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="fasttree")
        self.model.opset_import.extend(onnx.helper.make_opsetid(*own) for own in _OPSETS.items())
        self._graph = self.model.graph
        self._taken = set(taken)
        self._count = 0
        self._graph.name = "fasttree"

    def _claim(self, name: str = "") -> str:
        self._count += 1
        name = name or f"_{self._count}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def type_of(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _declare(self, name: str, dtype: Any, shape: list[int], doc: str = "") -> Any:
        declare = self.onnx.helper.make_tensor_value_info
        return declare(name, self.type_of(dtype), ["rows", *shape], doc)

    def input(self, name: str, dtype: Any, shape: list[int], doc: str = "") -> str:
        self._graph.input.append(self._declare(name, dtype, shape, doc))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: list[int]) -> None:
        name = self._claim(name)
        self._graph.node.add(op_type="Identity", input=[value], output=[name])
        self._graph.output.append(self._declare(name, dtype, shape))

    def constant(self, value: Any) -> str:
        tensor = self.onnx.numpy_helper.from_array(np.asarray(value), self._claim())
        self._graph.initializer.append(tensor)
        return tensor.name

    def op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Inputs other than names become constants. Arrays are tensors, and lists are of ints."""
        names = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        node = self._graph.node.add(
            op_type=kind, domain=domain, input=names, output=[self._claim()]
        )
        for name, value in attributes.items():
            if isinstance(value, list):  # `make_attribute` would test each element's type.
                node.attribute.add(name=name, type=self.onnx.AttributeProto.INTS, ints=value)
                continue
            if isinstance(value, np.ndarray):
                value = self.onnx.numpy_helper.from_array(value)
            node.attribute.append(self.onnx.helper.make_attribute(name, value))
        return node.output[0]

    def double(self, value: str) -> str:
        return self.op("Cast", value, to=self.type_of(np.float64))


def _as_tensor(values: Sequence[Any], owner: str) -> np.ndarray:
    """Levels or classes as text, bool, int64 or float64, whichever holds them all exactly."""
    types = set(map(type, values))
    if all(issubclass(own, str) for own in types):
        return np.array(values, object)
    if types <= {bool, int, float}:
        tensor = np.array(values)
        if tensor.dtype.kind in "bif" and tensor.tolist() == list(values):
            return tensor
    raise ValueError(
        f"ONNX has no one type for {owner}, such as {values[0]!r:.40}. Make them all text, or all "
        "numbers of 64 bits, and fit again."
    )


# ---- Columns to numbers


def _read_levels(graph: _Graph, name: str, levels: Levels) -> str:
    keys = _as_tensor(levels.names or [""], f"the levels of column {name!r}")
    if keys.dtype != object and keys.astype(float).tolist() == keys.tolist():
        keys = keys.astype(float)  # So that NaN can stand for a missing value.
    first = 0 if levels.ordered else _FIRST_LEVEL
    note = "A value that is no level is missing."
    numbers = first + np.arange(len(keys), dtype=float)
    default = float(first + levels.unnamed)
    if levels.pooled:
        marks: Any = {"O": _NULL_TEXTS, "f": [np.nan]}.get(keys.dtype.kind, [NAT])
        marks = [mark for mark in marks if mark not in levels.names]
        keys = np.append(keys, np.array(marks, keys.dtype))
        numbers = np.append(numbers, [np.nan] * len(marks))
        note = f"Missing is any of {marks}. Any other value that is no level is a rare one."
    table = {"keys_tensor": keys, "values_tensor": numbers, "default_tensor": np.array([default])}
    return graph.op("LabelEncoder", graph.input(name, keys.dtype, [], note), domain=_ML, **table)


def _read_times(graph: _Graph, name: str, times: Times) -> str:
    """The arithmetic of `Times.read`, so that it rounds alike."""
    unit, ratio = ("ns", 1) if times.unit == "ns" else ("us", NANOSECONDS[times.unit] // 1000)
    since = {"dates": " since 1970 in UTC", "times of day": " since midnight"}.get(times.kind, "")
    ticks = graph.input(name, np.int64, [], f"In {unit}{since}. The lowest int64 is missing.")
    is_missing = graph.op("Equal", ticks, NAT)
    rest = graph.op("Mod", ticks, ratio)
    wholes = graph.op("Div", graph.op("Sub", ticks, rest), ratio)
    # Each half less that of the origin is exact, where the whole difference could overflow.
    low = graph.op("Mod", wholes, 2**32)
    high = graph.op("Div", graph.op("Sub", wholes, low), 2**32)
    high_origin, low_origin = divmod(times.origin, 2**32)
    high = graph.op("Mul", graph.double(graph.op("Sub", high, high_origin)), 2.0**32)
    wholes = graph.op("Add", high, graph.double(graph.op("Sub", low, low_origin)))
    numbers = graph.op("Add", wholes, graph.op("Div", graph.double(rest), float(ratio)))
    return graph.op("Where", is_missing, np.nan, numbers)


def _read_columns(graph: _Graph, schema: Schema, names: list[str], dtype: np.dtype) -> str:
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
            column = graph.double(graph.input(name, dtype, []))
        columns.append(graph.op("Unsqueeze", column, [1]))
    return graph.op("Concat", *columns, axis=1)


# ---- Trees to sums


def _tree_attributes(
    nodes: Nodes, weights: np.ndarray, targets: np.ndarray, n_before: list[int]
) -> dict[str, np.ndarray]:
    """One tree's share of a TreeEnsemble that has `n_before` splits and leaves already."""
    splits = np.flatnonzero(nodes.is_split)
    numbers = np.empty(len(nodes), np.int64)  # Splits and leaves are numbered apart.
    numbers[splits] = n_before[0] + np.arange(len(splits))
    numbers[nodes.leaves] = n_before[1] + np.arange(len(nodes.leaves))
    is_lone = not len(splits)
    if is_lone:  # A tree needs a split, here between two copies of the leaf.
        splits = nodes.leaves
        weights = weights.repeat(2)
        targets = targets.repeat(2)
    by_level = nodes.by_level[splits]
    missing_right = nodes.missing_right[splits]
    true_is_right = by_level & ~missing_right
    counts, levels = nodes.members
    attributes = {
        "tree_roots": np.array(n_before[:1]),
        "nodes_featureids": nodes.features[splits],
        "nodes_modes": np.where(by_level, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
        "nodes_splits": np.where(by_level, 0.0, nodes.thresholds[splits]),
        "nodes_missing_value_tracks_true": (~by_level & ~missing_right).view(np.uint8),
        "membership_values": np.insert(
            levels + float(_FIRST_LEVEL), counts[nodes.by_level].cumsum(), np.nan
        ),
        "leaf_weights": weights,
        "leaf_targetids": targets,
    }
    for side, is_right in (("true", true_is_right), ("false", ~true_is_right)):
        children = splits if is_lone else nodes.left[splits] + is_right
        attributes[f"nodes_{side}nodeids"] = numbers[children] + (is_right & is_lone)
        attributes[f"nodes_{side}leafs"] = (~nodes.is_split[children]).view(np.uint8)
    return attributes


class _Ensemble:
    """Collects trees, whose leaves each add a weight to one of `n_targets` sums."""

    def __init__(self, n_targets: int = 1) -> None:
        self._n_targets = n_targets
        self._n_before = [0, 0]
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, nodes: Nodes, weights: np.ndarray, targets: Any = 0) -> "_Ensemble":
        targets = np.broadcast_to(targets, weights.shape)
        for name, part in _tree_attributes(nodes, weights, targets, self._n_before).items():
            self._parts[name].append(part)
        self._n_before[0] += len(self._parts["nodes_splits"][-1])
        self._n_before[1] += len(self._parts["leaf_weights"][-1])
        return self

    def write(self, graph: _Graph, rows: str) -> str:
        """(n_rows, n_targets) sums."""
        attributes: dict[str, Any] = {}
        for name, parts in self._parts.items():
            whole = np.concatenate(parts)
            if len(whole):
                is_tensor = whole.dtype.kind == "f" or name == "nodes_modes"
                attributes[name] = whole if is_tensor else whole.tolist()
        return graph.op("TreeEnsemble", rows, domain=_ML, n_targets=self._n_targets, **attributes)


def _fits_one_ensemble(model: Model) -> bool:
    """Whether each leaf is one number, and no class depends on the order in which they add up."""
    if not model.output_spec.is_scalar:
        return not len(model.trees.mixed_shares)
    if not model.classes or count_trees(model.trees) == 1:
        return True
    values = model.trees.nodes["value"]
    links = model.trees.nodes["link"]
    return bool(((links > 0) | (values == 0) | (values == 1)).all())


def _add_at_once(graph: _Graph, model: Model, rows: str, scale: float) -> str:
    ensemble = _Ensemble(model.output_spec.n_sums)
    for number in range(count_trees(model.trees)):
        nodes = Nodes(model, number)
        values = nodes.thresholds[nodes.leaves]
        if model.output_spec.is_scalar:
            ensemble.add(nodes, scale * values)
        else:
            ensemble.add(nodes, np.ones(len(values)), values.astype(np.int64))
    return ensemble.write(graph, rows)


def _add_in_order(graph: _Graph, model: Model, rows: str, scale: float) -> str:
    """An operator for each tree. A leaf of several numbers is a row of a table."""
    sums = ""
    width = model.output_spec.n_sums
    for number in range(count_trees(model.trees)):
        nodes = Nodes(model, number)
        terms = scale * nodes.terms()
        if width == 1:
            term = _Ensemble().add(nodes, terms[:, 0]).write(graph, rows)
        else:
            # The leaves of one class share a row.
            leaves = nodes.tree.nodes[nodes.leaves]
            keys = np.where(leaves["link"] == 0, -1 - leaves["value"], leaves["value"])
            _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
            place = _Ensemble().add(nodes, places.astype(float)).write(graph, rows)
            place = graph.op("Cast", graph.op("Squeeze", place, [1]), to=graph.type_of(np.int64))
            term = graph.op("Gather", terms[firsts], place)
        sums = graph.op("Add", sums, term) if sums else term
    return sums


# ---- Sums to predictions


def _write_outputs(graph: _Graph, model: Model, sums: str, total: float) -> None:
    output_spec = model.output_spec
    if output_spec.is_scalar and output_spec.n_classes:
        distance = graph.op("Abs", graph.op("Sub", sums, total / 2))
        is_tie = graph.op("LessOrEqual", distance, tie_margin(total))
        sums = graph.op("Where", is_tie, total / 2, sums)
        rest = graph.op("Sub", total, sums)
        sums = rest if output_spec.n_classes == 1 else graph.op("Concat", rest, sums, axis=1)
    means = graph.op("Div", sums, total)
    if not model.classes:
        shape = [] if output_spec.is_scalar else [output_spec.width]
        graph.output("prediction", graph.op("Reshape", means, [-1, *shape]), float, shape)
        return
    for output, (classes, own) in enumerate(
        zip(model.classes, output_spec.class_slices(), strict=True)
    ):
        suffix = f"_{output}" if output_spec.n_outputs > 1 else ""
        shares = graph.op("Slice", means, [own.start], [own.stop], [1])
        labels = _as_tensor(classes.tolist(), "the classes")
        label = graph.op("Gather", labels, graph.op("ArgMax", shares, axis=1, keepdims=0))
        graph.output(f"label{suffix}", label, labels.dtype, [])
        graph.output(f"probabilities{suffix}", shares, float, [len(labels)])


def _check_size(model: Model) -> None:
    trees = model.trees
    width = model.output_spec.width
    n_bytes = _BYTES_PER_SPLIT * (len(trees.nodes) // 2)
    if n_mixed := int(np.count_nonzero(trees.nodes["link"] < 0)):
        n_pure = min(int(np.count_nonzero(trees.nodes["link"] == 0)), width * count_trees(trees))
        n_bytes += 8 * width * (n_mixed + n_pure)
    n_bytes += 8 * count_members(model, (MOST_BYTES - n_bytes) // 8)
    if n_bytes > MOST_BYTES:
        raise ValueError(
            f"This model needs about {n_bytes / 2**30:.1f} GiB in ONNX, whose files hold 2 GiB. "
            "Export to treelite, or fit fewer or smaller trees."
        )


def to_onnx(model: Model, dtype: np.dtype) -> Any:
    """`dtype` is that of the input's numbers."""
    trees = model.trees
    schema = model.schema
    scale = sum_scale(model)
    _check_size(model)
    names = column_names(schema)
    if all(column_type.kind == "numbers" for column_type in schema.column_types.values()):
        graph = _Graph(["X"])
        rows = graph.double(graph.input("X", dtype, [schema.n_features], ", ".join(names)))
    else:
        graph = _Graph(names)
        rows = _read_columns(graph, schema, names, dtype)
    add_up = _add_at_once if _fits_one_ensemble(model) else _add_in_order
    _write_outputs(graph, model, add_up(graph, model, rows, scale), scale * count_trees(trees))
    return graph.model
