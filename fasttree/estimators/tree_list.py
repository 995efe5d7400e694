"""A forest's `estimators_`: the list that writes changes back, and the model that it stands for."""

from collections.abc import Callable, Sequence
from itertools import groupby
from operator import attrgetter, is_
from typing import Any, NamedTuple

import numpy as np

from fasttree.bootstrap import Sampling
from fasttree.estimators.base_tree import BaseTree
from fasttree.model.joining import join_models
from fasttree.model.kinds import ModelKind
from fasttree.model.model import Model, TreeBatch
from fasttree.validation import is_integer

_CHANGING_METHODS = (
    *("append", "extend", "insert", "pop", "remove", "clear", "reverse", "sort"),
    *("__setitem__", "__delitem__", "__iadd__", "__imul__"),
)


class Members(NamedTuple):
    """A forest's trees as estimators, and the model of each, which a refit of it would replace."""

    trees: tuple[BaseTree, ...]
    models: tuple[Model, ...]

    def begin(self, trees: tuple[Any, ...]) -> bool:
        """Whether `trees` begins with these, as they were made."""
        if trees[: len(self.trees)] != self.trees:
            return False
        return all(map(is_, map(attrgetter("_model"), self.trees), self.models))


class TreeList(list[Any]):
    """A forest's trees as they were when it was asked. Changing the list changes the forest."""

    def __init__(self, trees: Sequence[BaseTree], forest: Any = None, model: Any = None) -> None:
        super().__init__(trees)
        self._forest = forest
        self._model = model

    def __reduce__(self) -> Any:
        return list, (list(self),)  # A copy belongs to no forest.

    def _change(self, name: str, *arguments: Any, **options: Any) -> Any:
        forest = self._forest
        if forest is None:  # Libraries make their own lists of the type that they were given.
            return getattr(list, name)(self, *arguments, **options)
        if forest._model is not self._model:
            raise ValueError(
                "The forest has changed since this list was taken from it. Change its present "
                "estimators_, or a list(...) of these trees."
            )
        trees = list(self)
        result = getattr(trees, name)(*arguments, **options)
        forest.estimators_ = trees  # If it refuses them, neither changes.
        self.__init__(forest.estimators_, forest, forest._model)  # type: ignore[misc]
        return self if result is trees else result


def _written_back(name: str) -> Callable[..., Any]:
    return lambda self, *arguments, **options: self._change(name, *arguments, **options)


for _name in _CHANGING_METHODS:
    setattr(TreeList, _name, _written_back(_name))


def _check_tree(tree: Any, kind: ModelKind) -> None:
    if not isinstance(tree, BaseTree) or tree._model_kind.is_classifier != kind.is_classifier:
        task = "classification" if kind.is_classifier else "regression"
        raise TypeError(
            f"estimators_ takes fasttree's {task} trees, not {type(tree).__module__}."
            f"{type(tree).__name__}. fasttree.from_sklearn converts those of scikit-learn."
        )
    tree._fitted_model()


def _origin(tree: BaseTree, kind: ModelKind) -> tuple[TreeBatch, int]:
    """The batch that a tree came from, and its seed. A tree that was fitted alone gets its own."""
    if "origin" in tree._derived:
        return tree._derived["origin"]
    given = tree._model_spec().settings
    settings = kind.tree_settings(given) | {"splitter": given["splitter"]}
    seed = int(given["random_state"]) if is_integer(given["random_state"]) else 0
    sampling = Sampling(int(tree.tree_.n_node_samples[0]), None, forgotten=True)
    return TreeBatch(np.array([seed], np.int64), settings, sampling), seed


def forest_of(
    kept: Model | None, trees: Sequence[BaseTree], kind: ModelKind, n_threads: int
) -> Model:
    """The forest of the `kept` trees, if any, and then these."""
    if not (kept or trees):
        raise ValueError("A forest needs at least one tree.")
    for tree in trees:
        _check_tree(tree, kind)
    batches = []
    origins = [_origin(tree, kind) for tree in trees]
    for _, run in groupby(origins, lambda origin: id(origin[0])):
        same_batches, seeds = zip(*run, strict=True)
        batches.append(same_batches[0]._replace(seeds=np.array(seeds, np.int64)))
    models = [tree._model for tree in trees]
    model = join_models([kept, *models] if kept else models, n_threads)
    return model._replace(batches=(kept.batches if kept else ()) + tuple(batches))
