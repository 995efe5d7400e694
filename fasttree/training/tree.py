"""Fit a single tree."""

import numpy as np

from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model
from fasttree.model.pruning import pruning_path
from fasttree.training.executor import FitInput
from fasttree.training.growth import Grower
from fasttree.training.params import tree_seeds
from fasttree.training.training_set import read_training_set


def fit_tree(spec: ModelSpec, fit_input: FitInput) -> Model:
    training_set = read_training_set(spec, fit_input)
    grower = Grower(spec.kind, spec.settings, training_set)
    request = grower.request(tree_seeds(spec.settings["random_state"]))
    return grower.model_of(grower.grow(request))


def find_pruning_path(spec: ModelSpec, fit_input: FitInput) -> tuple[np.ndarray, np.ndarray]:
    """Grow the unpruned tree, and return the alpha and total impurity of each step of pruning."""
    training_set = read_training_set(spec, fit_input)
    grower = Grower(spec.kind, spec.settings, training_set)
    request = grower.request(tree_seeds(spec.settings["random_state"]))
    tree = grower.grow_unpruned(request)
    return pruning_path(tree, training_set.output_spec, grower.params.criterion)
