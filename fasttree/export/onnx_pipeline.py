"""A model as a step of a graph that skl2onnx builds, with the outputs of scikit-learn's forests.

Only skl2onnx's calls lead here. It parses each step into an `operator` with named inputs and
outputs, then has their types worked out, and at last has the step written into its `container`.
"""

from typing import Any

import numpy as np
import skl2onnx
from skl2onnx.common import data_types
from sklearn.base import ClassifierMixin

from fasttree.data.levels import Levels
from fasttree.data.schema import Schema
from fasttree.data.times import Times
from fasttree.export.float32 import refuse_grids, refuse_too_coarse
from fasttree.export.nodes import column_names
from fasttree.export.onnx_builder import ML, Graph, as_tensor
from fasttree.export.onnx_graph import check_size, tabulate_levels, write_labels, write_means
from fasttree.export.onnx_trees import OldEnsemble, fits_one_ensemble
from fasttree.model.model import Model
from fasttree.validation import warn

_MIN_OPSET = 13
_ML_VERSIONS = {"LabelEncoder": 2, "TreeEnsembleRegressor": 3, "ZipMap": 1}
_MAX_INT64 = 2.0**63

# ---- Parsing


def _alias(estimator_type: type) -> str:
    return f"fasttree_{estimator_type.__name__}"


def register(estimator_type: type) -> None:
    """Declare a class's options, without which skl2onnx refuses "zipmap" later in this conversion.

    From then on it calls `_parse` in place of the estimator's `onnx_parser`, to the same effect.
    """
    options = {"zipmap": [True, False]} if issubclass(estimator_type, ClassifierMixin) else None
    alias = _alias(estimator_type)
    skl2onnx.update_registered_converter(
        estimator_type, alias, set_output_types, convert, parser=_parse, options=options
    )


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator(_alias(type(model)), model)
    operator.inputs = inputs
    operator.outputs.extend(declare_outputs(model, scope, inputs))
    return operator.outputs


def _labels(model: Model) -> np.ndarray:
    """The classes as text or int64, which are all that skl2onnx and ZipMap know."""
    if len(model.classes) > 1:
        raise ValueError(
            "skl2onnx cannot convert this classifier of several outputs. Use its to_onnx()."
        )
    labels = as_tensor(model.classes[0].tolist(), "the classes")
    if labels.dtype == object:
        return labels
    if not _are_whole(labels):
        raise ValueError(f"skl2onnx needs classes that are text or integers, not {labels!r:.80}.")
    return labels.astype(np.int64)


def _are_whole(numbers: np.ndarray) -> bool:
    if numbers.dtype.kind != "f":
        return True
    return bool(((numbers.round() == numbers) & (np.abs(numbers) < _MAX_INT64)).all())


def _has_float64(inputs: list[Any]) -> bool:
    return any(isinstance(each.type, data_types.DoubleTensorType) for each in inputs)


def _output_types(model: Model, inputs: list[Any], is_zipped: bool) -> list[Any]:
    floats = data_types.DoubleTensorType if _has_float64(inputs) else data_types.FloatTensorType
    values = floats([None, model.output_spec.width])
    if not model.classes:
        return [values]
    is_text = _labels(model).dtype == object
    label_type = data_types.StringTensorType if is_text else data_types.Int64TensorType
    if is_zipped:
        shares = data_types.DictionaryType(label_type([None]), data_types.FloatTensorType())
        values = data_types.SequenceType(shares)
    return [label_type([None]), values]


def declare_outputs(estimator: Any, scope: Any, inputs: list[Any]) -> list[Any]:
    """The estimator's outputs, under the names that skl2onnx gives those of scikit-learn's."""
    model = estimator._fitted_model()
    is_zipped = bool(model.classes) and scope.get_options(estimator, {"zipmap": True})["zipmap"]
    names = ["label", "probabilities"] if model.classes else ["variable"]
    if is_zipped:
        names = ["output_label", "output_probability"]
    types = _output_types(model, inputs, is_zipped)
    return list(map(scope.declare_local_variable, names, types))


def _is_zipped(operator: Any) -> bool:
    return isinstance(operator.outputs[-1].type, data_types.SequenceType)


def set_output_types(operator: Any) -> None:
    """Type the outputs again, now that the earlier steps have typed the inputs."""
    model = operator.raw_operator._fitted_model()
    types = _output_types(model, operator.inputs, _is_zipped(operator))
    for output, output_type in zip(operator.outputs, types, strict=True):
        output.type = output_type


# ---- Inputs to numbers


def _look_up_levels(graph: Graph, column: str, is_text: bool, levels: Levels, name: str) -> str:
    keys, numbers, default, _ = tabulate_levels(levels, name)
    if is_text != (keys.dtype == object):
        kinds = ("numbers", "text")
        raise ValueError(
            f"Column {name!r} held {kinds[not is_text]} during fit, but skl2onnx gives it "
            f"{kinds[is_text]}."
        )
    if not levels.names:  # No split depends on it.
        keys, numbers = keys[:1], np.zeros(1)
    if is_text:
        table = {"keys_strings": tuple(keys), "values_floats": tuple(numbers.tolist())}
        found = graph.op("LabelEncoder", column, domain=ML, default_float=default, **table)
        return graph.to_float64(found)
    # This LabelEncoder has no float64 keys, so it gets integers, and NaN is passed around it.
    is_level = ~np.isnan(keys)
    if keys.dtype.kind != "f" or not _are_whole(keys[is_level]):
        raise ValueError(
            f"skl2onnx needs the categories of column {name!r} to be text, or integers up to 2^53. "
            "Put an OrdinalEncoder before the model."
        )
    column = graph.to_float64(column)
    found = graph.op(
        "LabelEncoder",
        graph.op("Cast", column, to=graph.type_of(np.int64)),
        domain=ML,
        default_float=default,
        keys_int64s=keys[is_level].astype(np.int64).tolist() or [0],
        values_floats=tuple(numbers[is_level].tolist()) or (default,),
    )
    is_whole = graph.op("Equal", graph.op("Floor", column), column)
    found = graph.op("Where", is_whole, graph.to_float64(found), default)
    return graph.op("Where", graph.op("IsNaN", column), np.nan, found)


def _list_columns(schema: Schema, inputs: list[Any]) -> list[tuple[Any, int]]:
    """For each feature, its input and its place there. A frame's columns are matched by name."""
    by_name = {each.raw_name: each for each in inputs}
    names = column_names(schema)
    if len(inputs) == len(names) and by_name.keys() == set(names):
        inputs = [by_name[name] for name in names]
    elif schema.names is not None and len(inputs) > 1 and by_name.keys() & set(names):
        raise ValueError(f"The model was fitted on the columns {names}, not {list(by_name)}.")
    columns = []
    for each in inputs:
        shape = each.type.shape or [None, None]
        if len(shape) != 2:
            raise ValueError(f"Input {each.raw_name!r} must have two dimensions, not {shape}.")
        width = shape[1] or (schema.n_features if len(inputs) == 1 else 1)
        columns += [(each, place) for place in range(width)]
    if len(columns) != schema.n_features:
        raise ValueError(
            f"skl2onnx gives the model {len(columns)} columns, but it has {schema.n_features}."
        )
    return columns


def _read_inputs(graph: Graph, schema: Schema, columns: list[tuple[Any, int]]) -> str:
    """Join the inputs into the float64 matrix that the trees read."""
    parts = []
    has_levels = any(isinstance(each, Levels) for each in schema.column_types.values())
    for feature, name in enumerate(column_names(schema)):
        source, place = columns[feature]
        is_text = isinstance(source.type, data_types.StringTensorType)
        column_type = schema[feature]
        if isinstance(column_type, Times) or (is_text and column_type.kind == "numbers"):
            raise ValueError(
                f"skl2onnx cannot give the model its column {name!r} as {column_type.kind}. Use "
                "the model's to_onnx(), or fit on numbers."
            )
        if not has_levels:  # Then each input is taken whole.
            parts += [] if place else [graph.to_float64(source.full_name)]
            continue
        column = graph.op("Gather", source.full_name, [place], axis=1)
        if isinstance(column_type, Levels):
            parts.append(_look_up_levels(graph, column, is_text, column_type, name))
        else:
            parts.append(graph.to_float64(column))
    return graph.op("Concat", *parts, axis=1)


def _check_float32(model: Model, columns: list[tuple[Any, int]]) -> None:
    exact = [
        feature
        for feature, (source, _) in enumerate(columns)
        if not isinstance(source.type, data_types.FloatTensorType)
        or model.schema[feature].kind != "numbers"
    ]
    if len(exact) == len(columns):
        return
    refuse_too_coarse(model, exact)
    try:
        refuse_grids(model, "Give skl2onnx float64 input.")
    except ValueError as error:  # Any scaler of integers leads here, so it is no refusal.
        warn(str(error))


# ---- Writing


def _write_predictions(graph: Graph, model: Model, operator: Any, X: str) -> list[str]:
    is_float64 = _has_float64(operator.inputs)
    # One operator rounds its sums to float32. The classifier forests that fit it sum whole votes.
    may_round = model.n_trees > 1 if model.classes else not is_float64
    is_one_ensemble = may_round and fits_one_ensemble(model)
    means = write_means(graph, model, X, OldEnsemble, is_one_ensemble)
    dtype = np.float64 if is_float64 and not _is_zipped(operator) else np.float32
    values = graph.op("Cast", means, to=graph.type_of(dtype))
    if not model.classes:
        return [values]
    labels = _labels(model)
    if _is_zipped(operator):
        is_text = labels.dtype == object
        keys = {"classlabels_strings" if is_text else "classlabels_int64s": tuple(labels.tolist())}
        values = graph.op("ZipMap", values, domain=ML, **keys)
    return [write_labels(graph, labels, means), values]


def convert(scope: Any, operator: Any, container: Any) -> None:
    """Write the operator's model into the container."""
    model = operator.raw_operator._fitted_model()
    if container.target_opset_onnx < _MIN_OPSET or container.target_opset_any_domain(ML) < 3:
        raise ValueError(
            f"fasttree's models need a target_opset of at least {{'': {_MIN_OPSET}, '{ML}': 3}}."
        )
    check_size(model, OldEnsemble)
    schema = model.without_unused_levels().schema
    columns = _list_columns(schema, operator.inputs)
    names = {each.full_name: each.full_name for each in operator.inputs}
    graph = Graph(list(names))
    X = _read_inputs(graph, schema, columns)
    _check_float32(model, columns)
    results = _write_predictions(graph, model, operator, X)
    names |= zip(results, (output.full_name for output in operator.outputs), strict=True)

    def rename(name: str) -> str:
        if name not in names:
            names[name] = scope.get_unique_variable_name(f"fasttree{name}")
        return names[name]

    for tensor in graph.model.graph.initializer:
        tensor.name = rename(tensor.name)
        container.initializers.append(tensor)  # Its `add_initializer` drops a tensor's text.
    for node in graph.model.graph.node:
        container.add_node(
            node.op_type,
            list(map(rename, node.input)),
            list(map(rename, node.output)),
            op_domain=node.domain,
            op_version=_ML_VERSIONS.get(node.op_type),
            name=scope.get_unique_operator_name(node.op_type),
        )
        container.nodes[-1].attribute.extend(node.attribute)
