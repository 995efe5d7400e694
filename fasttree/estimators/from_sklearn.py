"""Make one of our estimators from a fitted one of scikit-learn's."""

from itertools import groupby
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fasttree.data.schema import Schema
from fasttree.estimators import forests, trees
from fasttree.estimators.base_forest import BaseForest, Batch
from fasttree.estimators.to_sklearn import SKLEARN_CLASSES, out_of_bag_results, shared_parameters
from fasttree.export.sklearn_trees import needs_both_shares, read_tree
from fasttree.model.model import Model
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees
from fasttree.threads import count_threads, run_jobs
from fasttree.training import params as settings
from fasttree.training.growth import TreeParams
from fasttree.training.sampling import Sampling
from fasttree.validation import is_integer


def _recipe(tree: Any, criteria: Any) -> TreeParams:
    """Without directions, since scikit-learn has clipped the leaves already."""
    shape = int(tree.tree_.n_node_samples[0]), tree.n_features_in_
    rules = settings.make_growth_params(vars(tree), shape, None)
    rules = rules._replace(max_features=int(tree.max_features_))
    max_leaf_nodes = settings.check_limit("max_leaf_nodes", tree.max_leaf_nodes, 2)
    criterion = criteria[settings.check_choice("criterion", tree.criterion, criteria)]
    return TreeParams(criterion, rules, max_leaf_nodes, float(tree.ccp_alpha), None)


def _batches(
    ours: BaseForest, members: list[Any], all_tree_params: list[TreeParams]
) -> tuple[Batch, ...]:
    """One for each run of trees with the same settings, which warm starts may have changed."""
    batches = []
    for _, run in groupby(
        zip(members, all_tree_params, strict=True), lambda pair: _settings_of(pair[0])
    ):
        own, (tree_params, *_) = zip(*run, strict=True)
        parameters = ours._tree_parameters()
        given = shared_parameters(own[0], ours._tree_class)
        parameters |= {name: given[name] for name in parameters.keys() & given.keys()}
        seeds = [tree.random_state if is_integer(tree.random_state) else 0 for tree in own]
        # Our bootstrap draws other rows from the same seeds.
        sampling = Sampling(int(own[0].tree_.n_node_samples[0]), None, forgotten=True)
        batches.append(Batch(np.array(seeds, np.int64), parameters, tree_params, sampling))
    return tuple(batches)


def _settings_of(tree: Any) -> list[Any]:
    names = (name for name in vars(tree) if not name.endswith("_") and name != "random_state")
    return [np.asarray(getattr(tree, name), object).tolist() for name in names]


def from_sklearn(model: Any) -> Any:
    """A fitted scikit-learn tree or forest, as fasttree's estimator of the same name.

    Every row reaches the same leaves as in scikit-learn. That rounds X to float32 and fasttree
    does not, so each threshold moves to the last float64 that rounding would have sent left.
    The result shares nothing with `model`. A forest has no `estimators_samples_`.
    """
    name = type(model).__name__
    if SKLEARN_CLASSES.get(name) is not type(model):  # A subclass may predict in its own way.
        raise TypeError(
            f"from_sklearn takes scikit-learn's {', '.join(SKLEARN_CLASSES)}, not "
            f"{type(model).__module__}.{name}. Of a pipeline or a search, pass the model inside."
        )
    check_is_fitted(model)
    is_forest = hasattr(model, "estimators_")
    kind = getattr(forests if is_forest else trees, name)
    ours = kind(**shared_parameters(model, kind))
    classes = []
    if is_classifier(model):
        classes = [
            np.array(own) for own in ([model.classes_], model.classes_)[model.n_outputs_ > 1]
        ]
    members = list(model.estimators_) if is_forest else [model]
    counts = tuple(map(len, classes)) or (0,) * model.n_outputs_
    output_spec = OutputSpec(
        counts, counts == (2,) and any(needs_both_shares(own.tree_) for own in members)
    )
    labels = tuple(map(str, getattr(model, "feature_names_in_", ()))) or None
    schema = Schema(int(model.n_features_in_), labels)
    n_threads = count_threads(ours.n_jobs)
    all_tree_params = [_recipe(member, ours._criteria) for member in members]
    parts = run_jobs(
        lambda at: read_tree(
            members[at], schema.n_features, output_spec, all_tree_params[at].criterion
        ),
        range(len(members)),
        n_threads,
    )
    fitted = Model(join_trees(parts, n_threads), schema, output_spec, classes, None)
    if not is_forest:
        return ours._become_tree(fitted, all_tree_params[0])
    attributes = {
        "_batches": _batches(ours, members, all_tree_params),
        "n_estimators": len(members),
    }
    ours._become(fitted, attributes | out_of_bag_results(model))
    return ours
