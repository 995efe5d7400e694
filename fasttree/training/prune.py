"""Cut a fitted model back to the one that a refit with stricter limits would give."""

from collections.abc import Sequence
from typing import Any

from fasttree.model.model import Model, TreeBatch, TreeParams
from fasttree.model.monotonic import clip_values
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees, take_tree
from fasttree.model.pruning import prune_by_cost, prune_by_depth
from fasttree.threads import run_jobs
from fasttree.validation import check_amount, check_limit, refuse, warn
from fasttree_kernels.records import MAX_ROWS, Trees


def check_limits(
    max_depth: Any, ccp_alpha: Any, tree_params: Sequence[TreeParams]
) -> dict[str, Any]:
    """The limits that are not None, by name and as plain numbers."""
    limits: dict[str, Any] = {}
    if max_depth is not None:
        limits["max_depth"] = check_limit("max_depth", max_depth, 1)
        deepest = max(params.growth.max_depth for params in tree_params)
        if max_depth > deepest:
            refuse("max_depth", max_depth, f"at most this model's {deepest}, or else refit")
        if any(params.max_leaf_nodes for params in tree_params):
            warn("A refit could spend the freed max_leaf_nodes on other splits; prune cannot.")
    if ccp_alpha is not None:
        limits["ccp_alpha"] = check_amount("ccp_alpha", ccp_alpha)
        lowest = min(params.ccp_alpha for params in tree_params)
        if ccp_alpha < lowest:
            refuse("ccp_alpha", ccp_alpha, f"at least this model's {lowest}, or else refit")
    if not limits:
        raise TypeError("prune needs max_depth, ccp_alpha or both.")
    return limits


def _tighten(params: TreeParams, limits: dict[str, Any]) -> TreeParams:
    """The stricter of each limit, since the trees of a warm start may differ in theirs."""
    max_depth = min(params.growth.max_depth, limits.get("max_depth", MAX_ROWS))
    ccp_alpha = max(params.ccp_alpha, limits.get("ccp_alpha", 0.0))
    return params._replace(growth=params.growth._replace(max_depth=max_depth), ccp_alpha=ccp_alpha)


def _with_limits(batch: TreeBatch, params: TreeParams, limits: dict[str, Any]) -> TreeBatch:
    """The batch, whose settings say what its trees' `params` have become."""
    applied = {"max_depth": params.growth.max_depth, "ccp_alpha": params.ccp_alpha}
    return batch._replace(settings=batch.settings | {name: applied[name] for name in limits})


def _prune_tree(tree: Trees, output_spec: OutputSpec, params: TreeParams) -> Trees:
    """Limit the depth, prune by cost, then clip to the constraints, as a fit does.

    The fit may have pruned the deeper tree by cost already. It would have taken the same
    branches from the shallower one, so none is missing.
    """
    n_nodes = len(tree.nodes)
    if params.growth.max_depth < n_nodes:
        tree = prune_by_depth(tree, output_spec, params.criterion, params.growth.max_depth)
    tree = prune_by_cost(tree, output_spec, params.criterion, params.ccp_alpha, 1)
    if params.directions is None or len(tree.nodes) == n_nodes:
        return tree
    return clip_values(tree, output_spec, params.directions, 1)


def prune_model(model: Model, limits: dict[str, Any], n_threads: int) -> Model:
    """A new model within the `limits` from `check_limits`."""
    tree_params = tuple(_tighten(params, limits) for params in model.tree_params)

    def prune(number: int) -> Trees:
        return _prune_tree(take_tree(model.trees, number), model.output_spec, tree_params[number])

    trees = join_trees(run_jobs(prune, range(model.n_trees), n_threads), n_threads)
    batches = tuple(
        _with_limits(batch, tree_params[first], limits)
        for batch, first in zip(model.batches, model.first_trees(), strict=True)
    )
    return model._replace(trees=trees, tree_params=tree_params, batches=batches)
