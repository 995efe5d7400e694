"""A model as an ONNX graph: columns to numbers, trees to sums, sums to predictions.

All arithmetic is in float64, which needs `TreeEnsemble` of ai.onnx.ml 5.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.times import NANOSECONDS, NAT, Times
from fasttree.export.float32 import refuse_grids, refuse_too_coarse
from fasttree.export.nodes import Nodes, column_names, count_listed_levels, sum_scale
from fasttree.extras import import_extra
from fasttree.model.model import Model
from fasttree.model.packing import count_trees
from fasttree.model.two_classes import tie_margin

if TYPE_CHECKING:
    import onnx

MAX_BYTES = 2**31 - 1  # The size limit of a protocol buffer.

_ML = "ai.onnx.ml"
_OPSETS = {"": 21, _ML: 5}
_IR_VERSION = 10
_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6
_MAX_BYTES_PER_SPLIT = 48  # This includes one leaf and the NaN that ends a set.
# Unordered levels are numbered from here. ONNX Runtime merges nested sets of numbers up to 64 into
# one mask, even if their leaves add to different sums.
_FIRST_LEVEL = 100
# By dtype kind. The texts are what ONNX Runtime makes of Python's and pandas' nulls.
_MISSING_MARKERS: dict[str, list[Any]] = {"O": ["None", "nan", "<NA>"], "f": [np.nan]}


class _Graph:
    """Builds an ONNX model in place, since protobuf copies whatever is handed to it.

    As in ONNX itself, a value in the graph is known by its name: methods take and return names.
    """

    def __init__(self, input_names: Sequence[str]) -> None:
        self._onnx = import_extra("onnx", "export")
        self.model = self._onnx.ModelProto(ir_version=_IR_VERSION, producer_name="fasttree")
        for domain, version in _OPSETS.items():
            self.model.opset_import.append(self._onnx.helper.make_opsetid(domain, version))
        self._graph = self.model.graph
        self._used_names = set(input_names)
        self._n_names = 0
        self._graph.name = "fasttree"

    def _unique_name(self, name: str = "") -> str:
        self._n_names += 1
        name = name or f"_{self._n_names}"
        while name in self._used_names:
            name += "_"
        self._used_names.add(name)
        return name

    def type_of(self, dtype: DTypeLike) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _declare(
        self, name: str, dtype: DTypeLike, shape: list[int], doc: str = ""
    ) -> "onnx.ValueInfoProto":
        """Describe an input or output. `shape` is that of one row."""
        declare = self._onnx.helper.make_tensor_value_info
        return declare(name, self.type_of(dtype), ["rows", *shape], doc)

    def input(self, name: str, dtype: DTypeLike, shape: list[int], doc: str = "") -> str:
        self._graph.input.append(self._declare(name, dtype, shape, doc))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: list[int]) -> None:
        name = self._unique_name(name)
        self._graph.node.add(op_type="Identity", input=[value], output=[name])
        self._graph.output.append(self._declare(name, dtype, shape))

    def constant(self, value: ArrayLike) -> str:
        tensor = self._onnx.numpy_helper.from_array(np.asarray(value), self._unique_name())
        self._graph.initializer.append(tensor)
        return tensor.name

    def op(self, op_type: str, *inputs: ArrayLike, domain: str = "", **attributes: Any) -> str:
        """Add an operator, and return the name of its result.

        An input that is not a name becomes a constant. An attribute that is an array becomes a
        tensor, and one that is a list must hold integers.
        """
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        node = self._graph.node.add(
            op_type=op_type, domain=domain, input=names, output=[self._unique_name()]
        )
        for name, value in attributes.items():
            if isinstance(value, list):  # `make_attribute` would slowly test each element's type.
                node.attribute.add(name=name, type=self._onnx.AttributeProto.INTS, ints=value)
                continue
            if isinstance(value, np.ndarray):
                value = self._onnx.numpy_helper.from_array(value)
            node.attribute.append(self._onnx.helper.make_attribute(name, value))
        return node.output[0]

    def to_float64(self, value: str) -> str:
        return self.op("Cast", value, to=self.type_of(np.float64))


def _as_tensor(values: Sequence[Any], description: str) -> np.ndarray:
    """Levels or classes as text, bool, int64 or float64, whichever holds them all exactly."""
    types = set(map(type, values))
    if all(issubclass(value_type, str) for value_type in types):
        return np.array(values, object)
    if types <= {bool, int, float}:
        tensor = np.array(values)
        if tensor.dtype.kind in "bif" and tensor.tolist() == list(values):
            return tensor
    raise ValueError(
        f"ONNX has no one type for {description}, such as {values[0]!r:.40}. Make them all text, "
        "or all numbers of 64 bits, and fit again."
    )


# ---- Columns to numbers


def _read_levels(graph: _Graph, name: str, levels: Levels) -> str:
    """Add an input for a column of levels, and look up their numbers."""
    # Without names, a key that no split depends on gives the input its type.
    no_names: list[Any] = [0] if levels.value_kinds == {"numbers"} else [""]
    keys = _as_tensor(levels.names or no_names, f"the levels of column {name!r}")
    if keys.dtype != object and keys.astype(float).tolist() == keys.tolist():
        keys = keys.astype(float)  # So that NaN can stand for a missing value.
    first_number = 0 if levels.ordered else _FIRST_LEVEL
    doc = "A value that is no level is missing."
    numbers = first_number + np.arange(len(keys), dtype=float)
    default = float(first_number + levels.unnamed)
    if levels.pooled:
        # An unknown value counts as a rare level, so missing values need keys too.
        candidates = _MISSING_MARKERS.get(keys.dtype.kind, [NAT])
        markers = [marker for marker in candidates if marker not in levels.names]
        keys = np.append(keys[: len(levels.names)], np.array(markers, keys.dtype))
        numbers = np.append(numbers[: len(levels.names)], [np.nan] * len(markers))
        doc = f"Missing is any of {markers}. Any other value that is no level is a rare one."
    table = {"keys_tensor": keys, "values_tensor": numbers, "default_tensor": np.array([default])}
    return graph.op("LabelEncoder", graph.input(name, keys.dtype, [], doc), domain=_ML, **table)


def _read_times(graph: _Graph, name: str, times: Times) -> str:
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


def _read_columns(graph: _Graph, schema: Schema, names: list[str], dtype: np.dtype) -> str:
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


# ---- Trees to sums


def _write_sets(counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Lists of levels with a NaN after each. An empty one gets a number that no level has."""
    numbers = levels + float(_FIRST_LEVEL)
    numbers = np.insert(numbers, counts.cumsum()[counts == 0], _FIRST_LEVEL - 1)
    return np.insert(numbers, np.maximum(counts, 1).cumsum(), np.nan)


class _Ensemble:
    """Collects trees for one TreeEnsemble operator. Each leaf adds its weight to one sum."""

    def __init__(self, n_sums: int) -> None:
        self._n_sums = n_sums
        self._n_splits = 0
        self._n_leaves = 0
        self._attribute_parts: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, nodes: Nodes, weights: np.ndarray, sum_indices: np.ndarray | int = 0) -> None:
        """Add a tree, given each leaf's weight and the sum that it goes to."""
        attributes = self._tree_attributes(
            nodes, weights, np.broadcast_to(sum_indices, weights.shape)
        )
        for name, part in attributes.items():
            self._attribute_parts[name].append(part)
        self._n_splits += len(attributes["nodes_splits"])
        self._n_leaves += len(attributes["leaf_weights"])

    def _tree_attributes(
        self, nodes: Nodes, weights: np.ndarray, sum_indices: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The next tree's part of each of the operator's attributes."""
        splits = np.flatnonzero(nodes.is_split)
        onnx_ids = np.empty(len(nodes), np.int64)  # ONNX numbers splits and leaves separately.
        onnx_ids[splits] = self._n_splits + np.arange(len(splits))
        # ONNX Runtime 1.23 takes a root for a leaf if its two children have one number. So the
        # root's own leaves come last, where their numbers exceed those of all splits.
        leaf_order = np.isin(nodes.leaves - nodes.left[0], (0, 1)).argsort(kind="stable")
        onnx_ids[nodes.leaves[leaf_order]] = self._n_leaves + np.arange(len(leaf_order))
        weights = weights[leaf_order]
        sum_indices = sum_indices[leaf_order]
        is_single_leaf = not len(splits)
        if is_single_leaf:  # An ONNX tree needs a split, so put one above two copies of the leaf.
            splits = nodes.leaves
            weights = weights.repeat(2)
            sum_indices = sum_indices.repeat(2)
        is_categorical = nodes.is_categorical[splits]
        missing_left = ~nodes.missing_right[splits]
        listed = nodes.listed_levels
        # A categorical test is true for the listed levels.
        true_goes_right = listed.go_right[splits]
        attributes = {
            "tree_roots": np.array([self._n_splits]),
            "nodes_featureids": nodes.features[splits],
            "nodes_modes": np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
            "nodes_splits": np.where(is_categorical, 0.0, nodes.thresholds[splits]),
            "nodes_missing_value_tracks_true": (missing_left != true_goes_right).view(np.uint8),
            "membership_values": _write_sets(listed.counts[nodes.is_categorical], listed.levels),
            "leaf_weights": weights,
            "leaf_targetids": sum_indices,
        }
        for outcome, goes_right in (("true", true_goes_right), ("false", ~true_goes_right)):
            if is_single_leaf:
                child_ids = self._n_leaves + goes_right.astype(np.int64)
                child_is_leaf = np.array([True])
            else:
                children = nodes.left[splits] + goes_right
                child_ids = onnx_ids[children]
                child_is_leaf = ~nodes.is_split[children]
            attributes[f"nodes_{outcome}nodeids"] = child_ids
            attributes[f"nodes_{outcome}leafs"] = child_is_leaf.view(np.uint8)
        return attributes

    def write(self, graph: _Graph, X: str) -> str:
        """Add the operator to `graph`. Its result has shape (n_rows, n_sums)."""
        attributes: dict[str, Any] = {}
        for name, parts in self._attribute_parts.items():
            values = np.concatenate(parts)
            if len(values):
                is_tensor = values.dtype.kind == "f" or name == "nodes_modes"
                attributes[name] = values if is_tensor else values.tolist()
        return graph.op("TreeEnsemble", X, domain=_ML, n_targets=self._n_sums, **attributes)


def _fits_one_ensemble(model: Model) -> bool:
    """Whether each leaf is one number, and no predicted class depends on the order of addition."""
    if not model.output_spec.is_scalar:
        return not len(model.trees.mixed_shares)
    if not model.classes or count_trees(model.trees) == 1:
        return True
    values = model.trees.nodes["value"]
    is_split = model.trees.nodes["link"] > 0
    return bool((is_split | (values == 0) | (values == 1)).all())


def _sum_in_one_ensemble(graph: _Graph, model: Model, X: str, scale: float) -> str:
    """Sum the trees with one operator, in whichever order the runtime likes."""
    ensemble = _Ensemble(model.output_spec.n_sums)
    for tree_index in range(count_trees(model.trees)):
        nodes = Nodes(model, tree_index)
        values = nodes.leaf_values()
        if model.output_spec.is_scalar:
            ensemble.add(nodes, scale * values)
        else:  # Every leaf is pure, and its value is its class.
            ensemble.add(nodes, np.ones(len(values)), values.astype(np.int64))
    return ensemble.write(graph, X)


def _write_tree(graph: _Graph, nodes: Nodes, leaf_values: np.ndarray, X: str) -> str:
    """The value of each row's leaf in one tree, shape (n_rows, 1)."""
    ensemble = _Ensemble(n_sums=1)
    ensemble.add(nodes, leaf_values)
    return ensemble.write(graph, X)


def _write_vector_tree(graph: _Graph, nodes: Nodes, terms: np.ndarray, X: str) -> str:
    """The terms of each row's leaf in one tree, shape (n_rows, n_sums).

    An ONNX leaf holds one number, so here it holds an index into a table of terms.
    """
    # Pure leaves of one class share an entry. Their value is the class, and that of a mixed leaf is
    # an offset, so the former are made negative to keep the two apart.
    leaves = nodes.tree.nodes[nodes.leaves]
    keys = np.where(leaves["link"] == 0, -1 - leaves["value"], leaves["value"])
    _, distinct_leaves, leaf_indices = np.unique(keys, return_index=True, return_inverse=True)
    index = _write_tree(graph, nodes, leaf_indices.astype(float), X)
    index = graph.op("Cast", graph.op("Squeeze", index, [1]), to=graph.type_of(np.int64))
    return graph.op("Gather", terms[distinct_leaves], index)


def _sum_in_order(graph: _Graph, model: Model, X: str, scale: float) -> str:
    """Sum the trees in the order of `predict`, with an operator for each."""
    sums = ""
    for tree_index in range(count_trees(model.trees)):
        nodes = Nodes(model, tree_index)
        terms = scale * nodes.leaf_terms()
        if model.output_spec.n_sums == 1:
            term = _write_tree(graph, nodes, terms[:, 0], X)
        else:
            term = _write_vector_tree(graph, nodes, terms, X)
        sums = graph.op("Add", sums, term) if sums else term
    return sums


# ---- Sums to predictions


def _write_outputs(graph: _Graph, model: Model, sums: str, divisor: float) -> None:
    output_spec = model.output_spec
    if output_spec.is_scalar and output_spec.n_classes:
        # Only the second class has a sum. `fasttree.model.two_classes` explains the ties.
        distance = graph.op("Abs", graph.op("Sub", sums, divisor / 2))
        is_tie = graph.op("LessOrEqual", distance, tie_margin(divisor))
        second = graph.op("Where", is_tie, divisor / 2, sums)
        first = graph.op("Sub", divisor, second)
        sums = first if output_spec.n_classes == 1 else graph.op("Concat", first, second, axis=1)
    means = graph.op("Div", sums, divisor)
    if not model.classes:
        shape = [] if output_spec.is_scalar else [output_spec.width]
        graph.output("prediction", graph.op("Reshape", means, [-1, *shape]), float, shape)
        return
    for output, columns in enumerate(output_spec.class_slices()):
        suffix = f"_{output}" if output_spec.n_outputs > 1 else ""
        shares = graph.op("Slice", means, [columns.start], [columns.stop], [1])
        labels = _as_tensor(model.classes[output].tolist(), "the classes")
        label = graph.op("Gather", labels, graph.op("ArgMax", shares, axis=1, keepdims=0))
        graph.output(f"label{suffix}", label, labels.dtype, [])
        graph.output(f"probabilities{suffix}", shares, float, [len(labels)])


def _check_size(model: Model) -> None:
    trees = model.trees
    width = model.output_spec.width
    n_bytes = _MAX_BYTES_PER_SPLIT * (len(trees.nodes) // 2)
    n_mixed_leaves = int(np.count_nonzero(trees.nodes["link"] < 0))
    if n_mixed_leaves:  # The tables of `_write_vector_tree`.
        n_pure_leaves = int(np.count_nonzero(trees.nodes["link"] == 0))
        n_entries = n_mixed_leaves + min(n_pure_leaves, width * count_trees(trees))
        n_bytes += 8 * width * n_entries
    n_bytes += 8 * count_listed_levels(model, limit=(MAX_BYTES - n_bytes) // 8)
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"This model needs about {n_bytes / 2**30:.1f} GiB in ONNX, whose files hold 2 GiB. "
            "Export to treelite, or fit fewer or smaller trees."
        )


def to_onnx(model: Model, dtype: np.dtype) -> "onnx.ModelProto":
    """Convert `model` to a graph whose numeric inputs have the type `dtype`."""
    schema = model.without_unused_levels().schema
    scale = sum_scale(model)
    _check_size(model)
    if dtype == np.float32:  # Levels and times have inputs of their own types.
        types = schema.column_types
        refuse_too_coarse(model, [feature for feature in types if types[feature].kind != "numbers"])
        refuse_grids(model, "Export as float64, or cast X to float32 before fitting.")
    names = column_names(schema)
    if all(column_type.kind == "numbers" for column_type in schema.column_types.values()):
        graph = _Graph(input_names=["X"])
        X = graph.to_float64(graph.input("X", dtype, [schema.n_features], ", ".join(names)))
    else:
        graph = _Graph(input_names=names)
        X = _read_columns(graph, schema, names, dtype)
    sum_trees = _sum_in_one_ensemble if _fits_one_ensemble(model) else _sum_in_order
    sums = sum_trees(graph, model, X, scale)
    _write_outputs(graph, model, sums, divisor=scale * count_trees(model.trees))
    return graph.model
