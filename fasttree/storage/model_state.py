"""A `Model` as plain values and arrays, and back with everything checked.

Model files and pickles both hold this state, which names none of the library's own classes.
docs/model-format.md describes its keys. A change to them or to their meaning needs a new
`model_file.VERSION` and a new `pickles.FORMAT`, and the earlier ones must stay readable.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttree.bootstrap import Bootstrap, Sampling
from fasttree.criteria import CRITERIA
from fasttree.model.kinds import ModelKind
from fasttree.model.model import Model, TreeBatch, TreeParams
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import count_trees
from fasttree.sampler import Sampler
from fasttree.storage.container import require
from fasttree.storage.leaf_rows import describe_leaf_rows, restore_leaf_rows
from fasttree.storage.schema_json import describe_schema, field, integer_field, restore_schema
from fasttree.storage.validate import check_trees
from fasttree.threads import count_threads
from fasttree_kernels.formulas import BLOCK_ROWS
from fasttree_kernels.records import MAX_OUTPUTS, MAX_ROWS, GrowthParams, Trees

# Of all distinct bootstraps together, since each allocates a number for every block of rows.
_MAX_SAMPLED_ROWS = BLOCK_ROWS << 23

# The key of each field of `GrowthParams` in a record.
_GROWTH_KEYS = {name: name for name in GrowthParams._fields} | {"max_features": "n_tried"}


class ModelState(NamedTuple):
    """`record` is dicts and lists around the user's own levels, labels and settings."""

    record: dict[str, Any]
    arrays: dict[str, np.ndarray]


def describe_model(model: Model) -> ModelState:
    record: dict[str, Any] = {
        "schema": describe_schema(model.schema),
        "n_outputs": int(model.output_spec.n_outputs),
        "classes": list(model.classes),
        "fingerprint": model.fingerprint,
    }
    if model.output_spec.lists_both:
        record["lists_both"] = True
    if model.is_forest:
        record["batches"] = [
            _describe_batch(batch, model.tree_params[first])
            for batch, first in zip(model.batches, model.first_trees(), strict=True)
        ]
    else:
        record["recipe"] = _describe_params(model.tree_params[0])
    arrays = model.trees._asdict()
    if model.precision is not None:
        arrays["precision"] = np.asarray(model.precision)
    if model.missing_features is not None:
        arrays["missing_features"] = model.missing_features.astype(np.int32)
    if model.leaf_rows:
        record["kept"], kept_arrays = describe_leaf_rows(model.leaf_rows)
        arrays |= kept_arrays
    return ModelState(record, arrays)


def _describe_params(params: TreeParams) -> dict[str, Any]:
    return {
        "criterion": params.criterion.name,
        **dict(zip(_GROWTH_KEYS.values(), params.growth, strict=True)),
        "max_leaf_nodes": params.max_leaf_nodes,
        "ccp_alpha": float(params.ccp_alpha),
        "directions": None if params.directions is None else params.directions.tolist(),
    }


def _describe_batch(batch: TreeBatch, params: TreeParams) -> dict[str, Any]:
    sampling = batch.sampling.without_training_data()
    record = {
        "seeds": batch.seeds.tolist(),
        "settings": dict(batch.settings),
        "recipe": _describe_params(params),
        "n_rows": int(sampling.n_rows),
        "n_draws": int(sampling.bootstrap.n_draws) if sampling.bootstrap else None,
        "draws_forgotten": sampling.forgotten,
    }
    if sampler := sampling.sampler:
        record["subsample"] = {"n_draws": int(sampler.counts[0]), "replace": sampler.replace}
    return record


def restore_model(state: ModelState, kind: ModelKind) -> Model:
    """Anything that does not fit together, or does not suit the `kind`, raises an error."""
    record = state.record
    model = _restore_trees(state)
    require(bool(model.classes) == kind.is_classifier, "the classes do not suit the estimator")
    if kind.is_forest:
        batches = _restore_batches(record["batches"])
        tree_params: list[TreeParams] = []
        for batch, batch_record in zip(batches, record["batches"], strict=True):
            tree_params += [_restore_params(batch_record["recipe"], model)] * len(batch.seeds)
        model = model._replace(tree_params=tuple(tree_params), batches=batches)
    else:
        model = model._replace(tree_params=(_restore_params(record["recipe"], model),))
    has_all_params = model.n_trees == count_trees(model.trees)
    require(has_all_params, "the settings do not match the number of trees")
    if kind.keeps_targets:
        leaf_rows = restore_leaf_rows(field(record, "kept", dict), state.arrays, model)
        model = model._replace(leaf_rows=leaf_rows)
    return model


def _restore_trees(state: ModelState) -> Model:
    """The model, without the record of how it was grown."""
    record = state.record
    schema = restore_schema(record["schema"])
    n_outputs = integer_field(record, "n_outputs", 1, MAX_OUTPUTS)
    classes = record["classes"]
    require(len(classes) in (0, n_outputs), "the classes do not match the outputs")
    for labels in classes:
        is_valid = isinstance(labels, np.ndarray) and labels.ndim == 1 and len(labels)
        require(is_valid, "an output has no list of classes")
    class_counts = tuple(map(len, classes)) or (0,) * n_outputs
    lists_both = record.get("lists_both") is True
    require(class_counts == (2,) or not lists_both, "lists_both needs two classes")
    output_spec = OutputSpec(class_counts, lists_both)

    flags: Any = ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]
    trees = Trees._make(np.require(state.arrays[name], None, flags) for name in Trees._fields)
    check_trees(trees, schema, output_spec, count_threads(None))
    fingerprint = field(record, "fingerprint", str, type(None))
    precision = state.arrays.get("precision")
    if precision is not None:
        suits_columns = precision.dtype == np.int8 and precision.shape == (schema.n_features,)
        require(suits_columns, "precision has the wrong type or shape")
    classes = list(map(np.asarray, classes))
    missing = state.arrays.get("missing_features")
    if missing is not None:
        is_list = missing.dtype == np.int32 and missing.ndim == 1
        are_features = is_list and ((missing >= 0) & (missing < schema.n_features)).all()
        require(are_features, "missing_features is no list of features")
    model = Model(trees, schema, output_spec, classes, fingerprint, ())
    return model._replace(precision=precision, missing_features=missing)


def _restore_params(record: dict[str, Any], model: Model) -> TreeParams:
    criterion = CRITERIA[record["criterion"]]
    output_spec = model.output_spec
    suits_outputs = criterion.is_classification == bool(output_spec.n_classes)
    require(suits_outputs, "the criterion does not suit the outputs")
    has_medians = len(model.trees.node_impurities) > 0
    require(has_medians or not criterion.uses_medians, "the nodes lack their medians")
    growth = GrowthParams._make(
        field(record, key, GrowthParams.__annotations__[name]) for name, key in _GROWTH_KEYS.items()
    )
    directions = field(record, "directions", list, type(None))
    if directions is not None:
        is_valid = len(directions) == model.schema.n_features and set(directions) <= {-1, 0, 1}
        require(is_valid and output_spec.is_scalar, "the constraints do not suit the model")
        directions = np.array(directions, np.int8)
    return TreeParams(
        criterion=criterion,
        growth=growth,
        max_leaf_nodes=field(record, "max_leaf_nodes", int, type(None)),
        ccp_alpha=field(record, "ccp_alpha", float),
        directions=directions,
    )


def _restore_sampler(record: dict[str, Any], n_rows: int) -> Sampler:
    replace = field(record, "replace", bool)
    n_draws = integer_field(record, "n_draws", 1, MAX_ROWS if replace else n_rows)
    return Sampler(n_rows, (n_draws,), replace)


def _restore_batches(records: list[dict[str, Any]]) -> tuple[TreeBatch, ...]:
    batches = []
    bootstraps: dict[tuple[int, int], Bootstrap] = {}  # By n_rows and n_draws.
    n_sampled_rows = 0
    for record in records:
        n_rows = integer_field(record, "n_rows", 1, MAX_ROWS)
        bootstrap = None
        if record["n_draws"] is not None:
            n_draws = integer_field(record, "n_draws", 1, MAX_ROWS)
            if (n_rows, n_draws) not in bootstraps:
                n_sampled_rows += n_rows
                require(n_sampled_rows <= _MAX_SAMPLED_ROWS, "too many rows")
                bootstraps[n_rows, n_draws] = Bootstrap.over(n_rows, n_draws)
            bootstrap = bootstraps[n_rows, n_draws]
        seeds = field(record, "seeds", list)
        are_seeds = all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)
        require(seeds and are_seeds, "a tree has no valid seed")
        sampler = None
        if "subsample" in record:
            require(bootstrap is None, "a tree has two kinds of draws")
            sampler = _restore_sampler(field(record, "subsample", dict), n_rows)
        sampling = Sampling(n_rows, bootstrap, field(record, "draws_forgotten", bool), sampler)
        settings = field(record, "settings", dict)
        batches.append(TreeBatch(np.array(seeds, np.int64), settings, sampling))
    return tuple(batches)
