"""Make one of our estimators from a fitted one of scikit-learn's."""

from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fasttree.bootstrap import Sampling
from fasttree.data.schema import Schema
from fasttree.estimators.base_forest import BaseForest
from fasttree.estimators.loading import estimator_class
from fasttree.estimators.to_sklearn import SKLEARN_CLASSES, out_of_bag_results, shared_parameters
from fasttree.export.sklearn_levels import read_levels
from fasttree.export.sklearn_trees import needs_both_shares, read_tree
from fasttree.model.kinds import MODEL_KINDS, ModelKind
from fasttree.model.model import Model, TreeBatch, TreeParams
from fasttree.model.output_spec import OutputSpec
from fasttree.model.packing import join_trees
from fasttree.threads import count_threads, run_jobs
from fasttree.training.params import make_growth_params
from fasttree.validation import check_choice, check_limit, is_integer
from fasttree_kernels.records import Trees

if TYPE_CHECKING:
    from fasttree.estimators.loading import AnyModel


def _count_rows(tree: Any) -> int:
    return int(tree.tree_.n_node_samples[0])


def _tree_params(tree: Any, kind: ModelKind) -> TreeParams:
    growth = make_growth_params(vars(tree), (_count_rows(tree), tree.n_features_in_), None)
    return TreeParams(
        criterion=kind.criteria[check_choice("criterion", tree.criterion, kind.criteria)],
        growth=growth._replace(max_features=int(tree.max_features_)),
        max_leaf_nodes=check_limit("max_leaf_nodes", tree.max_leaf_nodes, 2),
        ccp_alpha=float(tree.ccp_alpha),
        directions=None,  # scikit-learn has clipped the leaves already.
    )


def _comparable_settings(tree: Any) -> list[Any]:
    names = (name for name in vars(tree) if not name.endswith("_") and name != "random_state")
    return [np.asarray(getattr(tree, name), object).tolist() for name in names]


def _group_by_settings(trees: list[Any]) -> list[list[Any]]:
    """Consecutive trees with the same settings, which warm starts may have changed."""
    return [list(group) for _, group in groupby(trees, _comparable_settings)]


def _batch(forest: BaseForest, trees: list[Any]) -> TreeBatch:
    settings = forest._model_kind.tree_settings(vars(forest))
    given = shared_parameters(trees[0], forest._tree_class)
    settings |= {name: given[name] for name in settings.keys() & given.keys()}
    seeds = [tree.random_state if is_integer(tree.random_state) else 0 for tree in trees]
    # Our bootstrap draws other rows from the same seeds.
    sampling = Sampling(_count_rows(trees[0]), None, forgotten=True)
    return TreeBatch(np.array(seeds, np.int64), settings, sampling)


def _read_model(theirs: Any, groups: list[list[Any]], kind: ModelKind, n_threads: int) -> Model:
    trees = [tree for group in groups for tree in group]
    tree_params: list[TreeParams] = []
    for group in groups:
        tree_params += [_tree_params(group[0], kind)] * len(group)
    classes = []
    if kind.is_classifier:
        by_output = theirs.classes_ if theirs.n_outputs_ > 1 else [theirs.classes_]
        classes = [np.array(labels) for labels in by_output]
    class_counts = tuple(map(len, classes)) or (0,) * theirs.n_outputs_
    lists_both = class_counts == (2,) and any(needs_both_shares(tree.tree_) for tree in trees)
    output_spec = OutputSpec(class_counts, lists_both)
    names = tuple(map(str, getattr(theirs, "feature_names_in_", ()))) or None
    schema = Schema(int(theirs.n_features_in_), names, read_levels(theirs, names))

    def read(number: int) -> Trees:
        criterion = tree_params[number].criterion
        return read_tree(trees[number], schema, output_spec, criterion)

    joined = join_trees(run_jobs(read, range(len(trees)), n_threads), n_threads)
    return Model(joined, schema, output_spec, classes, None, tuple(tree_params))


def from_sklearn(model: Any) -> "AnyModel":
    """A fitted scikit-learn tree or forest, as fasttree's estimator of the same name.

    Every row reaches the same leaves as in scikit-learn. That rounds X to float32 and fasttree
    does not, so each threshold moves to the last float64 that rounding would have sent left.
    The categorical features of scikit-learn 1.10 keep their categories.

    Parameters
    ----------
    model : estimator
        One of scikit-learn's eight tree and forest classes, fitted.

    Returns
    -------
    estimator
        It shares nothing with `model`. A forest has no `estimators_samples_`.
    """
    name = type(model).__name__
    if SKLEARN_CLASSES.get(name) is not type(model):  # A subclass may predict in its own way.
        raise TypeError(
            f"from_sklearn takes scikit-learn's {', '.join(sorted(SKLEARN_CLASSES))}, not "
            f"{type(model).__module__}.{name}. Of a pipeline or a search, pass the model inside."
        )
    check_is_fitted(model)
    kind = MODEL_KINDS[name]
    our_class = estimator_class(kind)
    ours = our_class(**shared_parameters(model, our_class))
    if getattr(model, "is_categorical_", None) is not None:
        ours.set_params(categorical_features=np.flatnonzero(model.is_categorical_).tolist())
    groups = _group_by_settings(list(model.estimators_)) if kind.is_forest else [[model]]
    fitted = _read_model(model, groups, kind, count_threads(ours.n_jobs))
    if not kind.is_forest:
        return ours._set_fitted(fitted)
    fitted = fitted._replace(batches=tuple(_batch(ours, group) for group in groups))
    return ours._set_fitted(fitted, {"n_estimators": fitted.n_trees} | out_of_bag_results(model))
