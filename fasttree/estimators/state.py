"""Add how an estimator's trees were grown to its model's `State`, and take it out checked."""

from typing import Any

import numpy as np

from fasttree.criteria import CRITERIA
from fasttree.grow.bootstrap import Bootstrap
from fasttree.model.model import Model
from fasttree.model.packing import count_trees
from fasttree.storage.container import require
from fasttree.storage.model_state import State, describe_model, restore_model
from fasttree.storage.schema_json import field, integer_field
from fasttree.training.growth import TreeParams
from fasttree.training.sampling import Sampling
from fasttree_kernels.formulas import BLOCK_ROWS
from fasttree_kernels.records import MAX_ROWS, GrowthParams

PRIVATE = ("_model", "_recipe", "_batches", "_built")

_MOST_SAMPLED_ROWS = BLOCK_ROWS << 23  # Of all distinct bootstraps, which allocate for each block.


def describe(attributes: dict[str, Any]) -> State:
    """The state of an estimator's `vars`."""
    record, arrays = describe_model(attributes["_model"])
    if "_batches" in attributes:
        record["batches"] = list(map(_describe_batch, attributes["_batches"]))
    else:
        record["recipe"] = _describe_recipe(attributes["_recipe"])
    return State(record, arrays)


def _describe_recipe(tree_params: TreeParams) -> dict[str, Any]:
    growth = tree_params.growth._asdict()
    growth["n_tried"] = growth.pop("max_features")
    return growth | {
        "criterion": tree_params.criterion.name,
        "max_leaf_nodes": tree_params.max_leaf_nodes,
        "ccp_alpha": float(tree_params.ccp_alpha),
        "directions": None if tree_params.directions is None else tree_params.directions.tolist(),
    }


def _describe_batch(batch: Any) -> dict[str, Any]:
    sampling = batch.sampling.__getstate__()  # Without the training weights.
    return {
        "seeds": batch.seeds.tolist(),
        "settings": dict(batch.parameters),
        "recipe": _describe_recipe(batch.tree_params),
        "n_rows": int(sampling["n_rows"]),
        "n_draws": int(sampling["bootstrap"].n_draws) if sampling["bootstrap"] else None,
        "draws_forgotten": sampling["forgotten"],
    }


def restore(state: State, is_classifier: bool, is_forest: bool) -> dict[str, Any]:
    """The private attributes. Anything that does not fit together raises an error."""
    record = state.record
    model = restore_model(state)
    require(bool(model.classes) == is_classifier, "the classes do not suit the estimator")
    attributes: dict[str, Any] = {"_model": model, "_built": {}}
    if is_forest:
        attributes["_batches"] = batches = _restore_batches(record["batches"], model)
        n_trees = sum(len(batch.seeds) for batch in batches)
    else:
        attributes["_recipe"] = _restore_recipe(record["recipe"], model)
        n_trees = 1
    require(n_trees == count_trees(model.trees), "the settings do not match the number of trees")
    return attributes


def _restore_recipe(record: dict[str, Any], model: Model) -> TreeParams:
    criterion = CRITERIA[record["criterion"]]
    output_spec = model.output_spec
    is_for_classes = criterion.is_classification
    require(
        is_for_classes == bool(output_spec.n_classes), "the criterion does not suit the outputs"
    )
    has_medians = len(model.trees.node_impurities) > 0
    require(not criterion.uses_medians or has_medians, "the nodes lack their medians")
    entries = record | {"max_features": record["n_tried"]}
    rules = GrowthParams(
        *(field(entries, name, kind) for name, kind in GrowthParams.__annotations__.items())
    )
    directions = field(record, "directions", list, type(None))
    if directions is not None:
        is_valid = len(directions) == model.schema.n_features and set(directions) <= {-1, 0, 1}
        require(is_valid and output_spec.is_scalar, "the constraints do not suit the model")
        directions = np.array(directions, np.int8)
    most_leaves = field(record, "max_leaf_nodes", int, type(None))
    return TreeParams(criterion, rules, most_leaves, field(record, "ccp_alpha", float), directions)


def _restore_batches(records: list[dict[str, Any]], model: Model) -> tuple[Any, ...]:
    from fasttree.estimators.base_forest import Batch  # The forests import this module.

    batches = []
    bootstraps = {}
    n_sampled = 0
    for record in records:
        n_rows = integer_field(record, "n_rows", 1, MAX_ROWS)
        bootstrap = None
        if record["n_draws"] is not None:
            size = n_rows, integer_field(record, "n_draws", 1, MAX_ROWS)
            if size not in bootstraps:
                require((n_sampled := n_sampled + n_rows) <= _MOST_SAMPLED_ROWS, "too many rows")
                bootstraps[size] = Bootstrap.over(*size)
            bootstrap = bootstraps[size]
        seeds = field(record, "seeds", list)
        are_seeds = all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)
        require(seeds and are_seeds, "a tree has no valid seed")
        sampling = Sampling(n_rows, bootstrap, field(record, "draws_forgotten", bool))
        tree_params = _restore_recipe(record["recipe"], model)
        settings = field(record, "settings", dict)
        batches.append(Batch(np.array(seeds, np.int64), settings, tree_params, sampling))
    return tuple(batches)
