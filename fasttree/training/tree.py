"""Fit a single tree."""

import numpy as np

from fasttree.grow.request import GrowRequest
from fasttree.model.kinds import ModelSpec
from fasttree.model.model import Model
from fasttree.model.pruning import pruning_path
from fasttree.training.executor import FitInput
from fasttree.training.growth import Grower, make_tree_params
from fasttree.training.params import tree_seeds
from fasttree.training.training_set import read_training_set


def _prepare(spec: ModelSpec, fit_input: FitInput) -> tuple[Grower, GrowRequest]:
    """Read the input, check the settings, and bin the table."""
    training_set = read_training_set(spec, fit_input)
    params = make_tree_params(spec.kind, spec.settings, training_set)
    seeds = tree_seeds(spec.settings["random_state"])
    grower = Grower(params, training_set, spec.settings["max_bins"])
    return grower, grower.request(seeds)


def fit_tree(spec: ModelSpec, fit_input: FitInput) -> Model:
    grower, request = _prepare(spec, fit_input)
    return grower.model_of(grower.grow(request))


def find_pruning_path(spec: ModelSpec, fit_input: FitInput) -> tuple[np.ndarray, np.ndarray]:
    """Grow the unpruned tree, and return the alpha and total impurity of each step of pruning."""
    grower, request = _prepare(spec, fit_input)
    model = grower.model_of(grower.grow_unpruned(request))
    return pruning_path(model.trees, model.output_spec, grower.params.criterion)
