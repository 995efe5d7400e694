"""Cut a fitted model back without refitting."""

import copy
import warnings
from typing import Any, Self

from fasttree.data.settings import choose_threads
from fasttree.estimators import settings
from fasttree.estimators.fitted import Fitted
from fasttree.estimators.growth import Recipe
from fasttree.model.constraints import clip_values
from fasttree.model.head import Head
from fasttree.model.packing import join_trees, take_tree
from fasttree.model.pruning import prune_by_cost, prune_by_depth
from fasttree.threads import run_jobs
from fasttree_kernels.records import MAX_ROWS, Trees


def _tighten(recipe: Recipe, limits: dict[str, Any]) -> Recipe:
    """The stricter of each limit, since the trees of a warm start may differ in theirs."""
    depth = min(recipe.rules.max_depth, limits.get("max_depth", MAX_ROWS))
    ccp_alpha = max(recipe.ccp_alpha, limits.get("ccp_alpha", 0.0))
    return recipe._replace(rules=recipe.rules._replace(max_depth=depth), ccp_alpha=ccp_alpha)


def _cut(tree: Trees, head: Head, recipe: Recipe) -> Trees:
    """In a fit's order. What cost took from the deeper tree, it would take from this one too."""
    criterion, n_nodes = recipe.rules.criterion, len(tree.nodes)
    if recipe.rules.max_depth < n_nodes:
        tree = prune_by_depth(tree, head, criterion, recipe.rules.max_depth)
    tree = prune_by_cost(tree, head, criterion, recipe.ccp_alpha, 1)
    if recipe.directions is None or len(tree.nodes) == n_nodes:
        return tree
    return clip_values(tree, head, recipe.directions, 1)


def _check_limits(max_depth: Any, ccp_alpha: Any, recipes: list[Recipe]) -> dict[str, Any]:
    """The limits that were given, as plain numbers."""
    limits: dict[str, Any] = {}
    if max_depth is not None:
        limits["max_depth"] = settings.check_limit("max_depth", max_depth, 1)
        if max_depth > (most := max(recipe.rules.max_depth for recipe in recipes)):
            settings.refuse("max_depth", max_depth, f"at most this model's {most}, or else refit")
        if any(recipe.max_leaf_nodes for recipe in recipes):
            message = "A refit could spend the freed max_leaf_nodes on other splits; prune cannot."
            warnings.warn(message, stacklevel=3)
    if ccp_alpha is not None:
        limits["ccp_alpha"] = settings.check_amount("ccp_alpha", ccp_alpha)
        if ccp_alpha < (least := min(recipe.ccp_alpha for recipe in recipes)):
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
        model, recipes = self._fitted_model(), self._recipes()
        limits = _check_limits(max_depth, ccp_alpha, recipes)

        def cut(number: int) -> Trees:
            tree = take_tree(model.trees, number)
            return _cut(tree, model.head, _tighten(recipes[number], limits))

        n_threads = choose_threads(self.n_jobs)
        trees = join_trees(run_jobs(cut, range(len(recipes)), n_threads), n_threads)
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
            recipe = _tighten(batch.recipe, limits)
            own = {"max_depth": recipe.rules.max_depth, "ccp_alpha": recipe.ccp_alpha}
            parameters = batch.parameters | {name: own[name] for name in limits}
            batches.append(batch._replace(parameters=parameters, recipe=recipe))
        return {"_batches": tuple(batches)}
