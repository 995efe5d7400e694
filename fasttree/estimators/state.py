"""Add how an estimator's trees were grown to its model's `State`, and take it out checked."""

from typing import Any

import numpy as np

from fasttree.data.container import require
from fasttree.data.schema_json import field, whole_field
from fasttree.estimators.growth import Recipe
from fasttree.estimators.sampling import Sampling
from fasttree.grow.bootstrap import Bootstrap
from fasttree.model.fitted import Model
from fasttree.model.packing import count_trees
from fasttree.model.state import State, describe_model, restore_model
from fasttree_kernels import records
from fasttree_kernels.formulas import BLOCK_ROWS
from fasttree_kernels.records import MAX_ROWS, Rules

PRIVATE = ("_model", "_recipe", "_batches", "_built")

_CRITERIA = {
    "squared_error": records.VARIANCE,
    "gini": records.GINI,
    "entropy": records.ENTROPY,
    "poisson": records.POISSON,
    "absolute_error": records.ABSOLUTE,
}
_CRITERION_NAMES = {number: name for name, number in _CRITERIA.items()}
_MOST_SAMPLED_ROWS = BLOCK_ROWS << 23  # Of all distinct bootstraps, which allocate for each block.


def describe(attributes: dict[str, Any]) -> State:
    """The state of an estimator's `vars`."""
    record, arrays = describe_model(attributes["_model"])
    if "_batches" in attributes:
        record["batches"] = list(map(_describe_batch, attributes["_batches"]))
    else:
        record["recipe"] = _describe_recipe(attributes["_recipe"])
    return State(record, arrays)


def _describe_recipe(recipe: Recipe) -> dict[str, Any]:
    return recipe.rules._asdict() | {
        "criterion": _CRITERION_NAMES[recipe.rules.criterion],
        "max_leaf_nodes": recipe.max_leaf_nodes,
        "ccp_alpha": float(recipe.ccp_alpha),
        "directions": None if recipe.directions is None else recipe.directions.tolist(),
    }


def _describe_batch(batch: Any) -> dict[str, Any]:
    sampling = batch.sampling.__getstate__()  # Without the training weights.
    return {
        "seeds": batch.seeds.tolist(),
        "settings": dict(batch.parameters),
        "recipe": _describe_recipe(batch.recipe),
        "n_rows": int(sampling["n_rows"]),
        "n_draws": int(sampling["bootstrap"].n_draws) if sampling["bootstrap"] else None,
        "draws_forgotten": sampling["forgotten"],
    }


def restore(state: State, is_classifier: bool, is_forest: bool) -> dict[str, Any]:
    """The private attributes. Anything that does not fit together raises an error."""
    record, model = state.record, restore_model(state)
    require(bool(model.classes) == is_classifier, "the classes do not suit the estimator")
    attributes: dict[str, Any] = {"_model": model, "_built": {}}
    if is_forest:
        attributes["_batches"] = batches = _restore_batches(record["batches"], model)
        n_trees = sum(len(batch.seeds) for batch in batches)
    else:
        attributes["_recipe"], n_trees = _restore_recipe(record["recipe"], model), 1
    require(n_trees == count_trees(model.trees), "the settings do not match the number of trees")
    return attributes


def _restore_recipe(record: dict[str, Any], model: Model) -> Recipe:
    criterion, head = _CRITERIA[record["criterion"]], model.head
    is_for_classes = criterion in (records.GINI, records.ENTROPY)
    require(is_for_classes == bool(head.n_classes), "the criterion does not suit the outputs")
    has_medians = len(model.trees.node_impurities) > 0
    require(criterion != records.ABSOLUTE or has_medians, "the nodes lack their medians")
    entries = record | {"criterion": criterion}
    rules = Rules(*(field(entries, name, kind) for name, kind in Rules.__annotations__.items()))
    directions = field(record, "directions", list, type(None))
    if directions is not None:
        is_valid = len(directions) == model.schema.n_features and set(directions) <= {-1, 0, 1}
        require(is_valid and head.is_scalar, "the constraints do not suit the model")
        directions = np.array(directions, np.int8)
    most_leaves = field(record, "max_leaf_nodes", int, type(None))
    return Recipe(rules, most_leaves, field(record, "ccp_alpha", float), directions)


def _restore_batches(records: list[dict[str, Any]], model: Model) -> tuple[Any, ...]:
    from fasttree.estimators.base_forest import Batch  # The forests import this module.

    batches, bootstraps, n_sampled = [], {}, 0
    for record in records:
        n_rows, bootstrap = whole_field(record, "n_rows", 1, MAX_ROWS), None
        if record["n_draws"] is not None:
            size = n_rows, whole_field(record, "n_draws", 1, MAX_ROWS)
            if size not in bootstraps:
                require((n_sampled := n_sampled + n_rows) <= _MOST_SAMPLED_ROWS, "too many rows")
                bootstraps[size] = Bootstrap.over(*size)
            bootstrap = bootstraps[size]
        seeds = field(record, "seeds", list)
        are_seeds = all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)
        require(seeds and are_seeds, "a tree has no valid seed")
        sampling = Sampling(n_rows, bootstrap, field(record, "draws_forgotten", bool))
        recipe, settings = _restore_recipe(record["recipe"], model), field(record, "settings", dict)
        batches.append(Batch(np.array(seeds, np.int64), settings, recipe, sampling))
    return tuple(batches)
