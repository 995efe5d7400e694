"""Cut a fitted model back without refitting."""

import copy
import warnings
from typing import Any, Self

from fasttree.estimators.fitted import Fitted
from fasttree.model.monotonic import clip_values
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees, take_tree
from fasttree.model.pruning import prune_by_cost, prune_by_depth
from fasttree.threads import run_jobs
from fasttree.training import params as settings
from fasttree.training.growth import TreeParams
from fasttree.validation import choose_threads
from fasttree_kernels.records import MAX_ROWS, Trees


def _tighten(tree_params: TreeParams, limits: dict[str, Any]) -> TreeParams:
    """The stricter of each limit, since the trees of a warm start may differ in theirs."""
    depth = min(tree_params.growth.max_depth, limits.get("max_depth", MAX_ROWS))
    ccp_alpha = max(tree_params.ccp_alpha, limits.get("ccp_alpha", 0.0))
    return tree_params._replace(
        growth=tree_params.growth._replace(max_depth=depth), ccp_alpha=ccp_alpha
    )


def _cut(tree: Trees, output_spec: OutputSpec, tree_params: TreeParams) -> Trees:
    """In a fit's order. What cost took from the deeper tree, it would take from this one too."""
    criterion = tree_params.criterion
    n_nodes = len(tree.nodes)
    if tree_params.growth.max_depth < n_nodes:
        tree = prune_by_depth(tree, output_spec, criterion, tree_params.growth.max_depth)
    tree = prune_by_cost(tree, output_spec, criterion, tree_params.ccp_alpha, 1)
    if tree_params.directions is None or len(tree.nodes) == n_nodes:
        return tree
    return clip_values(tree, output_spec, tree_params.directions, 1)


def _check_limits(
    max_depth: Any, ccp_alpha: Any, all_tree_params: list[TreeParams]
) -> dict[str, Any]:
    """The limits that were given, as plain numbers."""
    limits: dict[str, Any] = {}
    if max_depth is not None:
        limits["max_depth"] = settings.check_limit("max_depth", max_depth, 1)
        if max_depth > (
            most := max(tree_params.growth.max_depth for tree_params in all_tree_params)
        ):
            settings.refuse("max_depth", max_depth, f"at most this model's {most}, or else refit")
        if any(tree_params.max_leaf_nodes for tree_params in all_tree_params):
            message = "A refit could spend the freed max_leaf_nodes on other splits; prune cannot."
            warnings.warn(message, stacklevel=3)
    if ccp_alpha is not None:
        limits["ccp_alpha"] = settings.check_amount("ccp_alpha", ccp_alpha)
        if ccp_alpha < (least := min(tree_params.ccp_alpha for tree_params in all_tree_params)):
            settings.refuse("ccp_alpha", ccp_alpha, f"at least this model's {least}, or else refit")
    if not limits:
        raise TypeError("prune needs max_depth, ccp_alpha or both.")
    return limits


class Pruning(Fitted):
    def prune(self, *, max_depth: int | None = None, ccp_alpha: float | None = None) -> Self:
        """A new, smaller model: the one that a refit with these settings and the same seed gives.

        max_depth  the most splits between a root and a leaf, up to the model's own `max_depth`
        ccp_alpha  the cost of a leaf in cost-complexity pruning, from the model's own up

        The new model's parameters say so. It has no out-of-bag attributes, as those need the
        training rows. With `max_leaf_nodes`, a refit at that depth may have more splits.
        """
        model = self._fitted_model()
        all_tree_params = self._recipes()
        limits = _check_limits(max_depth, ccp_alpha, all_tree_params)

        def cut(number: int) -> Trees:
            tree = take_tree(model.trees, number)
            return _cut(tree, model.output_spec, _tighten(all_tree_params[number], limits))

        n_threads = choose_threads(self.n_jobs)
        trees = join_trees(run_jobs(cut, range(len(all_tree_params)), n_threads), n_threads)
        pruned = copy.copy(self)
        kept = {name: value for name, value in vars(self).items() if name == "source_"}
        pruned._become(model._replace(trees=trees), kept | limits | self._tightened_records(limits))
        return pruned

    def _tightened_records(self, limits: dict[str, Any]) -> dict[str, Any]:
        """The attributes that say how the trees were grown: a tree's recipe, a forest's batches."""
        if "_recipe" in vars(self):
            return {"_recipe": _tighten(vars(self)["_recipe"], limits)}
        batches = []
        for batch in vars(self)["_batches"]:
            tree_params = _tighten(batch.tree_params, limits)
            own = {"max_depth": tree_params.growth.max_depth, "ccp_alpha": tree_params.ccp_alpha}
            parameters = batch.parameters | {name: own[name] for name in limits}
            batches.append(batch._replace(parameters=parameters, tree_params=tree_params))
        return {"_batches": tuple(batches)}
